#!/bin/sh
# Builds the static library into the folder given. Run from src/ by Makevars.
set -eu

if ! command -v cargo >/dev/null; then
  echo "limpid needs Rust 1.89 or later, and cargo was not found. See https://rustup.rs" >&2
  exit 1
fi
cargo --version
rustc --version
cargo build --release --locked -j 2 -p limpid --manifest-path rust/Cargo.toml --target-dir "$1"
