library(testthat)
library(limpid)

test_check("limpid")
