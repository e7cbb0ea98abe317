# Compiled crates, the second R and the peers are kept here, so that they outlive a checkout.
export LIMPID_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/limpid
export LIMPID_TARGET_DIR ?= $(LIMPID_CACHE)/target
export LIMPID_SHARED ?= $(abspath ../shared)
export CARGO_TARGET_DIR := $(LIMPID_TARGET_DIR)
export R_LIBS := $(abspath build/library)$(if $(R_LIBS),:$(R_LIBS))
export PATH := $(PATH):$(HOME)/.cargo/bin

CARGO := --manifest-path src/rust/Cargo.toml
R_FOLDERS := R tests bench tools
TOOLS := $(LIMPID_CACHE)/linters/bin

.PHONY: demo test test-current-r lint format dist check check-current-r bench generate install
.NOTPARALLEL:

demo: install
	Rscript tools/dev/demo.R build/demo.png

test: install
	sh tools/dev/setup.sh test
	cargo test --locked $(CARGO) -p limpid-core
	Rscript tools/dev/test.R $(ONLY)

# The container tests again, on a current R with Seurat 5. Crates are built outside first, since build scripts
# that were compiled against the newer C library would not run here.
test-current-r: install
	sh tools/dev/current-r.sh 'build test' \
	  'R CMD INSTALL --preclean --clean -l "$$R_LIBS" . && Rscript tools/dev/test.R container'

lint: install
	sh tools/dev/setup.sh test lint
	sh tools/dev/venv.sh linters tools/dev/requirements.txt
	cargo fmt --all --check $(CARGO)
	cargo check --locked $(CARGO)
	cargo clippy --locked --all-targets $(CARGO) -- -D warnings
	$(TOOLS)/air format --check $(R_FOLDERS)
	Rscript tools/dev/lint.R
	$(TOOLS)/ruff check bench
	$(TOOLS)/ruff format --check bench
	$(TOOLS)/mypy --config-file bench/pyproject.toml bench
	Rscript tools/dev/generate.R --check

format:
	sh tools/dev/venv.sh linters tools/dev/requirements.txt
	cargo fmt --all $(CARGO)
	$(TOOLS)/air format $(R_FOLDERS)
	$(TOOLS)/ruff format bench

dist:
	sh tools/dev/setup.sh build test lint
	sh tools/dev/dist.sh

check: dist
	sh tools/dev/check.sh build/check $(CHECK_FLAGS)

check-current-r: dist
	sh tools/dev/current-r.sh 'build test lint' 'sh tools/dev/check.sh build/check-current $(CHECK_FLAGS)'

bench: install
	sh tools/dev/setup.sh bench
	Rscript bench/run.R $(ONLY)

# After a change to the binding's routines or to a help comment.
generate: install
	Rscript tools/dev/generate.R

install:
	sh tools/dev/setup.sh build
	mkdir -p build/library
	R CMD INSTALL --preclean --clean -l build/library .
