# Runs the R tests against the installed package; an argument picks test files by name.

filter <- commandArgs(trailingOnly = TRUE)
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0L) paste(filter, collapse = "|"),
  package = "limpid",
  load_package = "installed",
  reporter = "summary",
  stop_on_failure = FALSE
))
# A warning that no test asked for has leaked.
failed <- sum(results$failed > 0L | results$error | results$warning > 0L)
cat(sum(results$passed), " passed, ", failed, " failed, ", sum(results$skipped), " skipped\n", sep = "")
quit(status = as.integer(failed > 0L))
