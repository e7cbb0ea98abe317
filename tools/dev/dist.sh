#!/bin/sh
# Builds the source tarball into build/dist, from a copy of the checkout to which the crates are added.
set -eu
limit=10000000 # CRAN's

least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' src/rust/Cargo.toml)
if ! grep -qF "rustc (>= $least)" DESCRIPTION; then
  echo "DESCRIPTION must ask for rustc (>= $least), as src/rust/Cargo.toml does." >&2
  exit 1
fi

rm -rf build/dist
mkdir -p build/dist/limpid
tar -cf - --exclude=./build --exclude=./.git --exclude=./src/rust/target . | tar -xf - -C build/dist/limpid
Rscript tools/dev/vendor.R build/dist/limpid

cd build/dist
# The vignettes need an install, which would compile every crate again from its vendored path.
LIMPID_VENDORED=false R CMD build limpid
rm -rf limpid

tarball=$(ls limpid_*.tar.gz)
size=$(wc -c <"$tarball")
echo "build/dist/$tarball: $size bytes"
if [ "$size" -gt "$limit" ]; then
  echo "That is above the limit of $limit." >&2
  exit 1
fi
