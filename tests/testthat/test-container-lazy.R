test_that("lazy values equal dense ones bit for bit, however they are read", {
  counts <- smallCounts()
  requests <- list(
    list("mean", "log"),
    list("mean", "counts"),
    list("mean", "molecules"),
    list("variance", "molecules"),
    list("mode", "molecules"),
    list("sample", "molecules"),
    list("sample", "log"),
    list(c("mean", "sample"), "molecules")
  )
  for (fit in list(fitPosterior(counts), fitPosterior(counts, "zinbvcp", block = rep(1:2, 45L)))) {
    for (request in requests) {
      of <- function(...) denoise(counts, fit, request[[1L]], request[[2L]], seed = 1L, verbose = FALSE, ...)
      dense <- of(output = "dense")
      lazy <- of(output = "lazy")
      expect_identical(as.matrix(lazy), dense)
      expect_identical(as.matrix(lazy[c(5L, 2L, 2L), c(9L, 1L, 1L, 4L)]), dense[c(5L, 2L, 2L), c(9L, 1L, 1L, 4L)])
      expect_identical(lazy["gene077", ], dense["gene077", ])
      expect_identical(as.matrix(of(output = "lazy", genes = c(8L, 3L))[2:1, -1L]), dense[c(3L, 8L), -1L])
    }
  }
  expect_identical(dim(as.matrix(lazy[0L, ])), c(0L, 90L))
})

test_that("a lazy assay opens in a new R process", {
  file <- withr::local_tempfile()
  sce <- denoise(smallCells(), "posterior", "sample", output = "lazy", verbose = FALSE)
  saveRDS(sce[, 5:30], file)
  read <- function(file) DelayedArray::as.matrix(SummarizedExperiment::assay(readRDS(file), "denoised"))
  expect_identical(callr::r(read, list(file)), as.matrix(assayOf(sce))[, 5:30])
})

test_that("scater plots and reduces a lazy assay", {
  skip_if_not_installed("scater")
  results <- lapply(c(dense = "dense", lazy = "lazy"), function(output) {
    sce <- denoise(smallCells(), "posterior", output = output)
    sce <- scater::runPCA(sce, exprs_values = "denoised", ncomponents = 2L, BSPARAM = BiocSingular::ExactParam())
    list(
      pca = abs(c(SingleCellExperiment::reducedDim(sce))),
      violin = scater::plotExpression(sce, "gene007", x = "cellType", exprs_values = "denoised")$data$Y,
      colour = scater::plotReducedDim(sce, "PCA", colour_by = "gene007", by_exprs_values = "denoised")$data$colour_by
    )
  })
  expect_equal(results$lazy, results$dense, tolerance = 1e-8)
  expect_equal(results$lazy$colour, denoise(smallCounts(), "posterior")["gene007", ], ignore_attr = TRUE)
})

test_that("a damaged or newer lazy assay is an error", {
  lazy <- denoise(smallCounts(), "posterior", output = "lazy")
  newer <- lazy
  newer@seed@formatVersion <- 99L
  expect_error(as.matrix(newer), "newer limpid")
  lazy@seed@recipe$summary <- NULL
  expect_error(as.matrix(lazy), "damaged")
})
