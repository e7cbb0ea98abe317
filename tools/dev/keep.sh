#!/bin/sh
# Usage: keep.sh KIND KEY OUTPUT COMMAND...
# Runs a command that makes the file or folder OUTPUT, or else restores what it made and printed for the same key.
# The key must cover all that the command reads. A failure is never kept.
set -eu
shelf=$LIMPID_TARGET_DIR/kept/$1
entry=$shelf/$2
output=$3
shift 3
mkdir -p "$shelf"
exec 9>"$shelf/.lock"
flock 9

rm -rf "$output"
if [ -d "$entry" ]; then
  echo "Reusing $entry, whose making printed:"
  cat "$entry/log"
  cp -R "$entry/output" "$output"
  touch "$entry"
  exit
fi

draft=$shelf/.draft
rm -rf "$draft"
mkdir "$draft"
# A pipe hides its first command's status.
{ "$@" 2>&1 9>&- && touch "$draft/made"; } | tee "$draft/log"
[ -e "$draft/made" ]
cp -R "$output" "$draft/output"
mv "$draft" "$entry"
# Enough for two versions of R on a few branches.
ls -t "$shelf" | tail -n +9 | while read -r old; do
  mv "$shelf/$old" "$draft"
  rm -rf "$draft"
done
