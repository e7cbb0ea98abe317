#!/bin/sh
# Builds liblimpid.a. Run from src/ by Makevars.
#   LIMPID_TARGET_DIR       an absolute path at which to keep compiled crates between installs
#   LIMPID_VENDORED=false   take crates from cargo's own store, even if the package carries them
set -eu
rust=$(sh ../tools/find-rust.sh)
PATH=$rust:$PATH
cargo --version
rustc --version

scratch=rust/target
target=${LIMPID_TARGET_DIR:-$scratch}
set -- --release --locked --manifest-path rust/Cargo.toml

if [ -f rust/vendor.tar.xz ] && [ "${LIMPID_VENDORED:-true}" != false ]; then
  # Cargo compiles a crate again when its source moves, so these get a lasting path and a target of their own.
  target=$target/vendored
  rm -rf "$target/vendor"
  mkdir -p "$target"
  xz -dc rust/vendor.tar.xz | (cd "$target" && tar -xf -)
  # CRAN allows no writing to the home folder.
  export CARGO_HOME="$PWD/$scratch/cargo-home"
  set -- "$@" --offline --config 'source.crates-io.replace-with="vendored"' \
    --config "source.vendored.directory='$target/vendor'"
fi
mkdir -p "$target"
set -- "$@" --target-dir "$target"

# extendr is compiled for one version of R, and cargo cannot see when that changes.
version=$("$R_HOME/bin/R" --version 2>&1 | grep '^R ' | head -n 1)
if [ -f "$target/r-version" ] && [ "$(cat "$target/r-version")" != "$version" ]; then
  cargo clean -p extendr-ffi -p extendr-api "$@"
fi
echo "$version" >"$target/r-version"

# Two jobs are the most that CRAN allows unasked.
cargo build -j "${CARGO_BUILD_JOBS:-2}" -p limpid "$@"
cp "$target/${CARGO_BUILD_TARGET:-.}/release/liblimpid.a" .
rm -rf "$scratch"
