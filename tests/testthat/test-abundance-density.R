cells <- plantedStates(samples = 4L, cells = 40L)
densityOf <- function(...) sampleDensity(cells$points, cells$sample, ...)

test_that("without variances, the bandwidth comes from the 15th nearest cell", {
  variance <- stats::median(apply(as.matrix(stats::dist(cells$points)), 1L, sort)[16L, ]^2) / 3
  expected <- t(vapply(seq_len(160L), FUN.VALUE = double(4L), function(cell) {
    gaps <- (t(cells$points[-cell, ]) - cells$points[cell, ]) / sqrt(variance)
    log(tapply(apply(stats::dt(gaps, 3) / sqrt(variance), 2L, prod), cells$sample[-cell], mean))
  }))
  rownames(expected) <- rownames(cells$points)
  expect_equal(densityOf(), expected, tolerance = 1e-6)
})

test_that("a variance may be given for all cells, for each, or for each dimension", {
  expect_equal(densityOf(0.5), densityOf(matrix(0.5, 160L, 3L)), tolerance = 1e-6)
  expect_equal(densityOf(1:3), densityOf(matrix(1:3, 160L, 3L, byrow = TRUE)), tolerance = 1e-6)
  named <- stats::setNames(1:160, rownames(cells$points))
  expect_equal(densityOf(rev(named)), densityOf(matrix(1:160, 160L, 3L)), tolerance = 1e-6)
})

test_that("`at` gives the same rows, and a density integrates to one", {
  whole <- densityOf()
  expect_identical(densityOf(at = c(9, 2, 9)), whole[c(9L, 2L, 9L), ])
  expect_identical(densityOf(at = "c7"), whole["c7", , drop = FALSE])
  expect_identical(densityOf(at = cells$state == 2L), whole[cells$state == 2L, ])
  expect_identical(densityOf(at = cells$points), densityOf(leaveOut = FALSE))
  line <- sampleDensity(cells$points[, 1L, drop = FALSE], cells$sample, dof = Inf, at = cbind(seq(-10, 50, 0.02)))
  expect_equal(unname(colSums(exp(line)) * 0.02), rep(1, 4L), tolerance = 1e-5)
})

test_that("subsampling is seeded, and draws only when it cuts", {
  expect_identical(densityOf(maxCells = 10, seed = 1L), densityOf(maxCells = 10, seed = 1L, threads = 1L))
  expect_false(identical(densityOf(maxCells = 10, seed = 1L), densityOf(maxCells = 10, seed = 2L)))
  withr::local_seed(1L)
  before <- .Random.seed
  expect_identical(densityOf(maxCells = 40), densityOf())
  expect_identical(.Random.seed, before)
})

test_that("identical cells, two cells and lone cells have an answer", {
  expect_true(all(is.finite(sampleDensity(matrix(1, 40L, 2L), rep(1:2, 20L)))))
  lone <- sampleDensity(cbind(0:1), factor(c("z", "a"), c("z", "unused", "a")), 1, Inf)
  expected <- matrix(c(NA, 1, 1, NA) * stats::dnorm(1, log = TRUE), 2L, dimnames = list(NULL, c("z", "a")))
  expect_equal(lone, expected, tolerance = 1e-6)
})

test_that("bad input is refused by name", {
  expectRefusal(sampleDensity(cells$points), "`sample` is needed")
  expectRefusal(sampleDensity(t(cells$points), cells$sample), "cells in rows")
  expectRefusal(sampleDensity(1:5, 1:5), "`x` must be an embedding")
  expectRefusal(sampleDensity(replace(cells$points, 3L, NA), cells$sample), "`x` is missing, infinite")
  expectRefusal(sampleDensity(cells$points, replace(cells$sample, 4L, NA)), "missing or empty for 1 cell: \"c4\"")
  expectRefusal(sampleDensity(cells$points * 1e-25, cells$sample), "Rescale")
  expectRefusal(densityOf(dimred = "PCA"), "Leave it out")
  expectRefusal(densityOf(0), "from 1e-30")
  expectRefusal(densityOf(1:2), "`variance` must be")
  expectRefusal(densityOf(matrix(1, 160L, 2L)), "has 2 columns")
  expectRefusal(densityOf(dof = 0), "`dof`")
  expectRefusal(densityOf(maxCells = 0), "`maxCells`")
  expectRefusal(densityOf(at = "nobody"), "\"nobody\"")
  expectRefusal(densityOf(at = 161), "positions from 1 to 160")
  expectRefusal(densityOf(at = integer()), "no cell")
  expectRefusal(densityOf(at = matrix(0, 1L, 2L)), "3 dimensions")
  withr::local_options(limpid.maxDense = 1000)
  expectRefusal(densityOf(), "above the limit")
})
