#!/bin/sh
# R CMD check, without the tests (`make test` runs those) and without a network. Fails on a warning.
set -eu
source=$PWD
rm -rf build/check
mkdir -p build/check/repository/src/contrib
cd build/check
touch repository/src/contrib/PACKAGES
echo "options(repos = c(CRAN = 'file://$PWD/repository'))" >profile.R

R CMD build "$source"
R_PROFILE_USER=$PWD/profile.R R CMD check --no-tests --no-manual limpid_*.tar.gz
! grep -E '^Status:.*(WARNING|ERROR)' limpid.Rcheck/00check.log
