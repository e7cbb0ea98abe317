#!/bin/sh
# R CMD check --as-cran on the tarball in build/dist, without the tests (`make test` runs those) and without a network.
# Takes a folder for its output, then further options for the check. Fails on a warning.
set -eu
tarball=$(ls "$PWD"/build/dist/limpid_*.tar.gz)
rm -rf "$1"
mkdir -p "$1/repository/src/contrib"
cd "$1"
shift

# An empty repository stands in for CRAN and Bioconductor. Steps that skip the profile read the table instead.
touch repository/src/contrib/PACKAGES
mkdir -p repository/web/packages
Rscript -e 'saveRDS(data.frame(Package = character(), Maintainer = character()), "repository/web/packages/packages.rds")'
repository=file://$PWD/repository
echo "options(repos = c(CRAN = '$repository'))" >profile.R
printf 'menu_name\tURL\tdefault\tsource\twin.binary\tmac.binary\n' >repositories
for name in CRAN BioCsoft BioCann BioCexp; do
  printf '%s\t%s\t%s\tTRUE\tTRUE\tFALSE\tFALSE\n' $name $name "$repository" >>repositories
done
export R_PROFILE_USER="$PWD/profile.R" R_REPOSITORIES="$PWD/repositories"
export R_CRAN_WEB="$repository" R_CRAN_SRC="$repository"
export _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false
# Some suggested packages exist only for a newer R.
export _R_CHECK_FORCE_SUGGESTS_=false
export CARGO_NET_OFFLINE=true

R CMD check --as-cran --no-tests --no-manual "$@" "$tarball"
! grep -E '^Status:.*(WARNING|ERROR)' limpid.Rcheck/00check.log
