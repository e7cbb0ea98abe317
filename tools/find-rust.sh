#!/bin/sh
# Prints the folder of a Rust that is new enough, or says how to get one and fails.
set -eu
least=$(sed -n 's/.*rustc (>= \([0-9.]*\)).*/\1/p' "$(dirname "$0")/../DESCRIPTION")

# Takes the output of --version.
is_new_enough() {
  echo "$1" | awk -v least="$least" '{
    split($2, have, "."); split(least, need, ".")
    exit !(have[1] * 1000 + have[2] >= need[1] * 1000 + need[2])
  }'
}

# R started from a desktop seldom has rustup's or Homebrew's folder on its path, and may have an old system Rust there.
# On Windows, R's HOME is not the folder that rustup uses.
on_path=$(command -v cargo || true)
profile=$(cygpath "${USERPROFILE:-}" 2>/dev/null || true)
passed_over=
for folder in "${on_path%/*}" "${HOME:-}/.cargo/bin" "${profile:+$profile/.cargo/bin}" /opt/homebrew/bin; do
  [ -n "$folder" ] && [ -x "$folder/cargo" ] || continue
  cargo=$("$folder/cargo" --version 2>/dev/null) || cargo="a cargo that does not run"
  rustc=$(PATH="$folder:$PATH" rustc --version 2>/dev/null) || rustc="no rustc that runs"
  if is_new_enough "$cargo" && is_new_enough "$rustc"; then
    echo "$folder"
    exit
  fi
  passed_over="$passed_over
  $folder has $cargo and $rustc"
done

cat >&2 <<END
limpid needs Rust $least or later.${passed_over:- There is no cargo on the path or in ~/.cargo/bin.}
Install Rust from https://rustup.rs, which needs no administrator, or run "rustup update stable" if you have rustup.
Then install limpid again. The file INSTALL has more.
END
exit 1
