test_that("cross-validation finds a planted rank", {
  withr::local_seed(1L)
  profiles <- matrix(stats::rgamma(300L * 5L, 2), 300L)
  counts <- matrix(stats::rpois(300L * 400L, 3 * profiles[, rep(1:5, 80L)]), 300L)
  losses <- choosePCs(counts, 15L, seed = 1L)
  expect_identical(coef(losses), 4L)
  expect_identical(losses$pcs[losses$best], 4L)
  expect_identical(choosePCs(counts, 15L, seed = 1L, threads = 1L), losses)
  expect_equal(ggplot2::layer_data(plot(losses), 2L)$y, losses$loss)
  expect_message(choosePCs(counts, 3L), "still falls")
  expectRefusal(choosePCs(counts, 300L), "Use at most 299")
})

test_that("halves are binomial and add up to the counts", {
  counts <- methods::as(matrix(rep(c(3, 200), 20000L), 2L), "CsparseMatrix")
  halves <- splitMolecules(counts, 0.3, seed = 1L)
  expect_identical(halves$train + halves$test, counts)
  for (row in 1:2) {
    size <- counts[row, 1L]
    # Kolmogorov-Smirnov, at the level 1e-4.
    expect_lt(max(abs(stats::ecdf(halves$train[row, ])(0:size) - stats::pbinom(0:size, size, 0.3))), 2.23 / sqrt(20000))
  }
})

test_that("the spectrum is that of svd(), on either side and by blocks", {
  values <- rbind(as.matrix(freemanTukey(smallCounts())), constant = 0.1)
  for (rows in list(1:121, c(1:30, 121L))) {
    varying <- rows[apply(values[rows, ], 1L, stats::sd) > 0]
    expected <- utils::head(svd(scale(t(values[varying, ])))$d * sqrt(90 / 89), 89L)
    found <- varianceSpectrum(values, subsetRow = rows, maxCells = 90L)
    expect_equal(found$singular, expected, tolerance = 1e-8)
    expect_equal(found$ratio, expected / min(expected), tolerance = 1e-8)
    expect_identical(coef(found)[["90%"]], which(cumsum(expected^2) >= 0.9 * sum(expected^2))[1L])
  }
  expect_message(varianceSpectrum(values, maxCells = 40L), "40 evenly spaced cells")
  expect_identical(nrow(ggplot2::layer_data(plot(found, again = found), 2L)), 2L * nrow(found))
  expectRefusal(varianceSpectrum(matrix(1, 3L, 3L)), "constant")
  expectRefusal(varianceSpectrum(replace(values, 1L, NA)), "missing")
})

test_that("by default PCs are added until the loss rises", {
  withr::local_seed(1L)
  means <- exp(matrix(stats::rnorm(300L * 70L), 300L) %*% matrix(stats::rnorm(70L * 400L, sd = 0.04), 70L) + 5)
  expect_equal(coef(choosePCs(matrix(stats::rpois(length(means), means), 300L), seed = 1L)), 70, tolerance = 0.05)
})
