#!/bin/sh
# Stands in for build-rust.sh in every install that the Makefile starts, and runs it only for sources that are new to
# this version of R. The sources are those of the package being installed, so a tarball that lacks one still fails.
set -eu
dev=$(dirname "$0")
. "$dev/files.sh"
library=$PWD/liblimpid.a
cd ..

key=$({
  list_files src/rust tools/build-rust.sh tools/find-rust.sh | hash_files
  describe_rust
  "$R_HOME/bin/R" --version
} | digest)
sh "$dev/keep.sh" library "$key" "$library" \
  sh "$dev/mirror.sh" release sh -ec 'cd src; sh ../tools/build-rust.sh; mv liblimpid.a "$0"' "$library"
