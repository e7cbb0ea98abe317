#!/bin/sh
# Runs a command in a cached Debian 13 root, which has R 4.5 with both Seurat 5 and Bioconductor. Needs root.
# Takes the groups of setup.sh to install there, then the command.
set -eu
root=$LIMPID_CACHE/debian-13

if [ "$1" != --inside ]; then
  if [ "$(id -u)" != 0 ]; then
    echo "The current R lives in a chroot, so this needs root." >&2
    exit 1
  fi
  packages=$(sh tools/dev/setup.sh --list $1)
  if ! chroot "$root" dpkg-query --status $packages >/dev/null 2>&1 || [ ! -e "$root/packages.txt" ]; then
    echo "Installing Debian 13 and its R into $root"
    if [ ! -e "$root/packages.txt" ]; then
      command -v debootstrap >/dev/null || { apt-get update -qq || true; apt-get install -y -qq debootstrap; }
      rm -rf "$root"
      mkdir -p "$root"
      debootstrap --variant=minbase trixie "$root" >/dev/null
    fi
    chroot "$root" apt-get update -qq
    DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y -qq --no-install-recommends $packages >/dev/null
    echo "$packages" >"$root/packages.txt"
  fi
  # The mounts below belong to a namespace of their own, and end with it.
  exec unshare --mount sh "$0" --inside "$2"
fi

# Each folder keeps its path, so that cargo finds its earlier work up to date.
toolchain=$(rustc --print sysroot)
cargo_home=${CARGO_HOME:-$HOME/.cargo}
mkdir -p "$LIMPID_TARGET_DIR" build/library-current
for folder in /proc /dev "$PWD" "$LIMPID_TARGET_DIR" "$LIMPID_SHARED" "$cargo_home" "$toolchain"; do
  [ -d "$folder" ] || continue
  mkdir -p "$root$folder"
  mount --rbind "$folder" "$root$folder"
done
cargo fetch --locked --manifest-path src/rust/Cargo.toml

PATH=$toolchain/bin:/usr/sbin:/usr/bin:/sbin:/bin CARGO_HOME=$cargo_home CARGO_NET_OFFLINE=true LC_ALL=C.UTF-8 \
  TMPDIR=/tmp R_LIBS=$PWD/build/library-current LIMPID_NEEDS_SEURAT_5=true \
  chroot "$root" env --chdir="$PWD" sh -ec "$2"
