#!/bin/sh
# Installs whatever is missing of the named groups: build, test, lint, bench. With --list, only prints their packages.
set -eu

# Debian's names. Elsewhere r-cran-X and r-bioc-X stand for the R package X.
packages_of() {
  case $1 in
    build) echo r-base-core r-base-dev r-cran-cli r-cran-ggplot2 r-cran-jsonlite r-cran-matrix r-bioc-delayedarray \
      r-bioc-biocparallel r-bioc-hdf5array r-bioc-rhdf5 r-bioc-singlecellexperiment coreutils util-linux ;;
    test) echo r-cran-testthat r-cran-callr r-cran-withr r-cran-seurat r-bioc-scater \
      r-bioc-biocsingular r-bioc-limma r-cran-knitr r-cran-rmarkdown pandoc ;;
    lint) echo r-cran-lintr r-cran-roxygen2 qpdf devscripts python3-venv ;;
    bench) echo r-cran-callr r-bioc-glmgampoi r-cran-seuratobject r-cran-irlba \
      r-bioc-biocneighbors r-bioc-edger python3-venv ;;
    *) echo "unknown group: $1" >&2; exit 2 ;;
  esac
}

list_only=
if [ "$1" = --list ]; then list_only=yes; shift; fi
wanted=$(for group in "$@"; do packages_of "$group"; done)
if [ "$list_only" ]; then echo $wanted; exit; fi

sh tools/find-rust.sh >/dev/null

# An R package counts as present wherever it came from.
in_r=$(Rscript -e 'cat(tolower(.packages(all.available = TRUE)), sep = "\n")' 2>/dev/null || true)
is_present() {
  case $1 in
    r-cran-* | r-bioc-*) echo "$in_r" | grep -qx "${1#r-????-}" ;;
    r-base-core) [ -n "$in_r" ] ;;
    r-base-dev) [ -n "$in_r" ] && command -v "$(R CMD config CC | cut -d' ' -f1)" >/dev/null ;;
    coreutils) command -v sha256sum >/dev/null ;;
    util-linux) command -v flock >/dev/null ;;
    devscripts) command -v checkbashisms >/dev/null ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}
missing=
for package in $wanted; do is_present "$package" || missing="$missing $package"; done
[ -n "$missing" ] || exit 0

if ! grep -qx 'ID=debian' /etc/os-release 2>/dev/null; then
  echo "Please install these, then run make again. R packages come from BiocManager::install(), spelled as" >&2
  echo "DESCRIPTION spells them; r-base is R 4.2 or later, with a C compiler." >&2
  for package in $missing; do echo "  $package" | sed -E 's/r-(cran|bioc)-(.*)/\2 (R package)/' >&2; done
  exit 1
fi

echo "Installing from Debian, with apt-get:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
# One unreachable third-party source should not stop the install; a missing package still does.
$as_root apt-get update -qq || true
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
