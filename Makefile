# Compiled crates, finished builds, the second R and the peers are kept here, so that they outlive a checkout.
export LIMPID_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/limpid
export LIMPID_TARGET_DIR ?= $(LIMPID_CACHE)/target
export LIMPID_SHARED ?= $(abspath ../shared)
export LIMPID_RUST_BUILDER := $(abspath tools/dev/library.sh)
export R_LIBS := $(abspath build/library)$(if $(R_LIBS),:$(R_LIBS))
export PATH := $(PATH):$(HOME)/.cargo/bin

# The flags of a parallel run are not for the make that R starts, nor for cargo.
unexport MAKEFLAGS MFLAGS

CARGO := --manifest-path src/rust/Cargo.toml
R_FOLDERS := R tests bench tools
TOOLS := $(LIMPID_CACHE)/linters/bin
# On its default heap, R spends a third of the time that Bioconductor takes to load in collecting garbage.
ROOMY := R_NSIZE=8M R_VSIZE=256M

.PHONY: demo test test-rust test-r test-current-r lint lint-rust lint-r lint-python lint-generated format dist check \
  check-current-r bench generate install setup-build setup-test setup-lint linters current-r

demo: install
	Rscript tools/dev/demo.R build/demo.png

test: test-rust test-r

test-rust: setup-build
	sh tools/dev/mirror.sh test cargo test --locked $(CARGO) -p limpid-core -- --quiet

test-r: install setup-test
	Rscript tools/dev/test.R $(ONLY)

# The container tests again, on a current R with Seurat 5. Crates are built outside first, since build scripts
# that were compiled against the newer C library would not run here.
test-current-r: install current-r
	sh tools/dev/current-r.sh 'build test' \
	  '$(ROOMY) sh tools/dev/install.sh "$$R_LIBS" && Rscript tools/dev/test.R $(or $(ONLY),container)'

lint: lint-rust lint-r lint-python lint-generated

lint-rust: setup-build
	cargo fmt --all --check $(CARGO)
	sh tools/dev/mirror.sh lint cargo check --locked $(CARGO)
	sh tools/dev/mirror.sh lint cargo clippy --locked --all-targets $(CARGO) -- -D warnings

lint-r: install setup-lint linters
	$(TOOLS)/air format --check $(R_FOLDERS)
	$(ROOMY) Rscript tools/dev/lint.R

lint-python: setup-lint linters
	$(TOOLS)/ruff check bench
	$(TOOLS)/ruff format --check bench
	$(TOOLS)/mypy --config-file bench/pyproject.toml bench

lint-generated: install setup-lint
	$(ROOMY) Rscript tools/dev/generate.R --check

format: linters
	cargo fmt --all $(CARGO)
	$(TOOLS)/air format $(R_FOLDERS)
	$(TOOLS)/ruff format bench

dist: setup-lint
	$(ROOMY) sh tools/dev/dist.sh

# `dist` has just built the vignettes, on this R.
check: dist
	$(ROOMY) sh tools/dev/check.sh build/check --no-vignettes $(CHECK_FLAGS)

check-current-r: dist
	sh tools/dev/current-r.sh 'build test lint' 'sh tools/dev/check.sh build/check-current $(CHECK_FLAGS)'

bench: install
	sh tools/dev/setup.sh bench
	Rscript bench/run.R $(ONLY)

# After a change to the binding's routines or to a help comment.
generate: install
	Rscript tools/dev/generate.R

install: setup-build
	$(ROOMY) sh tools/dev/install.sh build/library

# A chain, since apt-get runs one at a time.
setup-test: setup-build
setup-lint: setup-test
setup-build setup-test setup-lint:
	sh tools/dev/setup.sh $(@:setup-%=%)

linters:
	sh tools/dev/venv.sh linters tools/dev/requirements.txt

current-r:
	sh tools/dev/current-r.sh 'build test' true
