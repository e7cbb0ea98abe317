#!/bin/sh
# Builds the source tarball into build/dist, from a copy of the checkout to which the crates are added.
set -eu
. tools/dev/files.sh
limit=10000000 # CRAN's

least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' src/rust/Cargo.toml)
if ! grep -qF "rustc (>= $least)" DESCRIPTION; then
  echo "DESCRIPTION must ask for rustc (>= $least), as src/rust/Cargo.toml does." >&2
  exit 1
fi

rm -rf build/dist
list_files . | copy_files build/dist/limpid
cd build/dist

key=$(cd limpid && {
  list_files src/rust tools/dev/vendor.R | grep -E '/(Cargo\.(toml|lock)|vendor\.R)$' | hash_files
  cargo --version
} | digest)
sh ../../tools/dev/keep.sh vendor "$key" crates Rscript limpid/tools/dev/vendor.R limpid crates
mv crates/vendor.tar.xz limpid/src/rust
mv crates/AUTHORS limpid/inst
rmdir crates

# The vignettes are built only here, so they are held to the check's limit on cores.
_R_CHECK_LIMIT_CORES_=true R CMD build limpid
rm -rf limpid

tarball=$(ls limpid_*.tar.gz)
size=$(wc -c <"$tarball")
echo "build/dist/$tarball: $size bytes"
if [ "$size" -gt "$limit" ]; then
  echo "That is above the limit of $limit." >&2
  exit 1
fi
