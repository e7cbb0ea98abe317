test_that("a mixture's first guess rests on at most limpid.exactCells cells", {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 300L, nGenes = 120L, depth = 400, seed = 1L))
  fitWith <- function(exactCells) {
    withr::local_options(limpid.exactCells = exactCells)
    coef(fitPosterior(counts, components = 8L, seed = 1L, verbose = FALSE))
  }
  exact <- fitWith(Inf)
  expect_identical(fitWith(300), exact)
  expect_false(identical(fitWith(100), exact))
})
