#!/bin/sh
# Builds the static library into the folder given. Run from src/ by Makevars.
set -eu
target=$1

if ! command -v cargo >/dev/null; then
  echo "limpid needs Rust 1.89 or later, and cargo was not found. Install it from https://rustup.rs" >&2
  exit 1
fi
cargo --version
rustc --version
set -- --release --locked --manifest-path rust/Cargo.toml --target-dir "$target"

# extendr is compiled for one version of R, and cargo cannot see when that changes.
version=$("$R_HOME/bin/R" --version | head -n 1)
if [ -f "$target/r-version" ] && [ "$(cat "$target/r-version")" != "$version" ]; then
  cargo clean -p extendr-ffi -p extendr-api "$@"
fi
mkdir -p "$target"
echo "$version" >"$target/r-version"

cargo build -j 2 -p limpid "$@"
