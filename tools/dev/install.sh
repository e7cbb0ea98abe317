#!/bin/sh
# Installs the package into a library, unless the same content has been installed on the same R and packages before.
set -eu
. tools/dev/files.sh
mkdir -p "$1"
installed=$(cd "$1" && pwd)/limpid

# From a copy, so that an edit during the install cannot be kept under the old key, and two installs can run at once.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
list_files . | grep -vE '^\./(\.|bench/|docs/|tests/|tools/dev/|vignettes/|Makefile$|(CONTRIBUTING|README)\.md$)' |
  copy_files "$copy"

# An installed package holds copies of the S4 classes that it extends.
packages=$(Rscript -e 'files <- Sys.glob(file.path(.libPaths(), "*", "DESCRIPTION"))' \
  -e 'writeLines(tools::md5sum(files[basename(dirname(files)) != "limpid"]))')
key=$({
  (cd "$copy" && list_files . | hash_files)
  describe_rust
  echo "$packages"
  env | grep -E '^R_(KEEP_PKG|COMPILE_PKGS)' | LC_ALL=C sort
  cat "${R_MAKEVARS_USER:-$HOME/.R/Makevars}" 2>/dev/null || true
  cat "$0"
} | digest)

[ "$(cat "$installed/key" 2>/dev/null)" != "$key" ] || exit 0
sh tools/dev/keep.sh install "$key" "$installed" R CMD INSTALL -l "$1" "$copy"
echo "$key" >"$installed/key"
