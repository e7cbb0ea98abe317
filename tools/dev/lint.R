# Lints every R file of the project, and fails on any finding.

# The benchmarks and the tests share definitions between files, which lintr must be able to see.
library(testthat)
for (file in setdiff(Sys.glob(c("bench/*.R", "tests/testthat/helper-*.R")), "bench/run.R")) {
  source(file)
}

files <- list.files(c("R", "tests", "bench", "tools", "vignettes"), "[.]R(md)?$", recursive = TRUE, full.names = TRUE)
findings <- Filter(length, lapply(setdiff(files, "R/extendr-wrappers.R"), lintr::lint))
for (finding in findings) {
  print(finding)
}
quit(status = as.integer(length(findings) > 0L))
