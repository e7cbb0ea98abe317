# Functions on the content of files, for the other scripts to source.

# The files at or below the given paths, without what builds and tests leave behind.
list_files() {
  find "$@" \( -path ./build -o -name .git -o -path '*/rust/target' -o -name '.*_cache' -o -name __pycache__ \
    -o -name _snaps \) -prune -o ! -type d ! -name '*.o' ! -name '*.so' ! -name '*.a' ! -name Rplots.pdf \
    ! -name vendor.tar.xz -print | LC_ALL=C sort
}

# Copies the files that standard input names into a folder.
copy_files() {
  mkdir -p "$1"
  tar -cf - -T - | tar -xf - -C "$1"
}

# The name and hash of each file that standard input names.
hash_files() {
  tr '\n' '\0' | xargs -0 sha256sum
}

digest() {
  sha256sum | cut -c1-32
}

# All but the sources that decides what cargo builds.
describe_rust() {
  "$(sh tools/find-rust.sh)/cargo" --version
  PATH=$(sh tools/find-rust.sh):$PATH rustc --version --verbose
  cat "${CARGO_HOME:-$HOME/.cargo}"/config* 2>/dev/null || true
  env | grep -E '^(RUSTFLAGS|RUSTC|CARGO_(BUILD|ENCODED|INCREMENTAL|PROFILE|TARGET))' |
    grep -vE '^CARGO_(BUILD_JOBS|TARGET_DIR)=' | LC_ALL=C sort
}
