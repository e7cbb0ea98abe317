#!/bin/sh
# Keeps a Python environment, $LIMPID_CACHE/<name>, in step with a file of pinned requirements.
set -eu
folder=$LIMPID_CACHE/$1

cmp -s "$2" "$folder/requirements.txt" && exit
echo "Installing $2 from PyPI into $folder"
python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check -r "$2"
cp "$2" "$folder/requirements.txt"
