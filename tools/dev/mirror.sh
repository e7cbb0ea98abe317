#!/bin/sh
# Usage: mirror.sh NAME COMMAND...
# Runs a command in a lasting copy of the Rust sources, which has its own compiled crates. Cargo judges a file by its
# time, and here a file is new exactly when its content is, whichever checkout or tarball it came from.
set -eu
. "$(dirname "$0")/files.sh"
mirror=$LIMPID_TARGET_DIR/mirrors/$1
shift
mkdir -p "$mirror/source"
exec 9>"$mirror/lock"
flock 9

list_files DESCRIPTION src/rust tools/build-rust.sh tools/find-rust.sh >"$mirror/files"
while read -r file; do
  if ! cmp -s "$file" "$mirror/source/$file"; then
    mkdir -p "$(dirname "$mirror/source/$file")"
    cp "$file" "$mirror/source/$file"
  fi
done <"$mirror/files"
cd "$mirror/source"
list_files * | LC_ALL=C comm -23 - ../files | while read -r file; do rm "$file"; done

CARGO_TARGET_DIR=$mirror/target LIMPID_TARGET_DIR=$mirror/target "$@" 9>&-
