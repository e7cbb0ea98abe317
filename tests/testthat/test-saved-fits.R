# Each file holds tinyFits(), their counts and some of their values, as one format version saved them. Never make one
# again: add a file for each new format.

test_that("fits and lazy assays of every format still open, and give what they gave", {
  files <- list.files(test_path("fixtures"), "^format-.*[.]rds$", full.names = TRUE)
  expect_length(files, .formatVersion)
  for (saved in lapply(files, readRDS)) {
    for (kind in names(saved$fits)) {
      fit <- saved$fits[[kind]]
      found <- denoise(saved$counts, fit, seed = 1L, verbose = FALSE)
      # Other CPUs round single precision in another order.
      expect_equal(found[, 1:3], saved$values[[kind]], tolerance = 1e-4, label = kind)
      expect_output(print(fit))
      expect_gt(length(coef(fit)), 0L)
    }
    expect_equal(as.matrix(saved$lazy)[, 1:3], saved$values$lazy)
  }
})
