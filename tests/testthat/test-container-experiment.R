test_that("a result is one new assay, with the numbers of the bare matrix", {
  sce <- smallCells()
  result <- expect_silent(denoise(sce, "posterior"))
  expect_identical(assayOf(result), denoise(smallCounts(), "posterior"))
  expect_identical(getFit(result, "posterior"), fitPosterior(sce))
  expect_identical(
    S4Vectors::metadata(result)$limpid.results$denoised[c("scale", "logBase", "cells")],
    list(scale = "log", logBase = 2, cells = colnames(sce))
  )
  SummarizedExperiment::assay(result, "denoised") <- NULL
  S4Vectors::metadata(result) <- list()
  expect_identical(result, sce)
})

test_that("subclasses, parents and objects without names keep their form", {
  subclass <- methods::setClass("MyExperiment", contains = "SingleCellExperiment", where = environment())
  expect_s4_class(denoise(subclass(smallCells()), "posterior"), "MyExperiment")
  plain <- SummarizedExperiment::SummarizedExperiment(list(counts = unname(as.matrix(smallCounts()))))
  expect_identical(assayOf(linear(plain)), unname(linear(smallCounts())))
  expectRefusal(linear(plain, genes = 1:2), "cannot hold")
})

test_that("the log scale is that of logNormCounts()", {
  skip_if_not_installed("scater")
  sce <- smallCells()
  for (factors in list(NULL, seq(0.5, 1.5, length.out = ncol(sce)))) {
    SingleCellExperiment::sizeFactors(sce) <- factors
    used <- SingleCellExperiment::sizeFactors(scater::logNormCounts(sce))
    expected <- scater::normalizeCounts(assayOf(linear(sce)), size.factors = used)
    expect_equal(assayOf(denoise(sce, "posterior")), expected, tolerance = 1e-12)
  }
  SingleCellExperiment::sizeFactors(sce)[3L] <- 0
  expectRefusal(denoise(sce, "posterior"), "`sizeFactors(x)` must be positive")
})

test_that("some genes go to an alternative experiment, which later results replace", {
  whole <- denoise(smallCells(), "posterior")
  expect_message(some <- denoise(whole, from = "posterior", genes = c("gene007", "gene002")), "altExp")
  expect_identical(assayOf(SingleCellExperiment::altExp(some, "denoised")), assayOf(whole)[c(7L, 2L), ])
  expect_false("denoised" %in% SummarizedExperiment::assayNames(some))
  again <- denoise(some, "posterior")
  expect_identical(assayOf(again), assayOf(whole))
  expect_length(SingleCellExperiment::altExpNames(again), 0L)
})

test_that("only limpid's own results are replaced", {
  sce <- smallCells()
  expectRefusal(denoise(sce, "posterior", name = "counts"), "Choose another `name`")
  first <- denoise(sce, "posterior")
  expect_silent(denoise(first, "posterior", scale = "counts"))
  expect_message(second <- denoise(first, "posterior", sharedP = TRUE), "other settings")
  expect_length(coef(getFit(second))$p, 1L)

  both <- expect_silent(denoise(first, "posterior", sharedP = TRUE, name = "shared"))
  expect_identical(assayOf(both), assayOf(first))
  expect_identical(getFit(both, "shared"), getFit(second))
  expect_identical(getFit(both, "denoised"), getFit(first))
  expectRefusal(getFit(both), "2 fits: \"posterior\", \"shared\"")
  expectRefusal(denoise(both, from = "other"), "no fit named \"other\"")
  expectRefusal(getFit(sce), "holds no fit")
})

test_that("a fit follows subsets, and combined objects do not pass off one fit as the other's", {
  sce <- linear(smallCells())
  expect_identical(assayOf(denoise(sce[, 9:3], from = "posterior", scale = "counts")), assayOf(sce)[, 9:3])
  expect_identical(getFit(SingleCellExperiment::cbind(sce[, 1:5], sce[, 6:9])), getFit(sce))
  combined <- SingleCellExperiment::cbind(sce, linear(smallCells(2L)))
  expectRefusal(getFit(combined), "2 different fits")
  expect_length(coef(getFit(linear(combined)))$capture, 180L)
})

test_that("the input assay is never guessed, and antibodies do not replace the RNA", {
  sce <- SingleCellExperiment::SingleCellExperiment(list(X = smallCounts()))
  expectRefusal(denoise(sce, "posterior"), "no assay \"counts\" (it has: \"X\")")
  expectRefusal(denoise(sce, "posterior", layer = "X"), "`layer` is for Seurat")
  sce <- linear(sce, assay = "X")
  SingleCellExperiment::altExps(sce) <- list(ADT = smallCells(2L)[1:30, ])
  both <- linear(sce, assay = "ADT")
  expect_identical(assayOf(both), linear(smallCounts()))
  expect_identical(
    assayOf(SingleCellExperiment::altExp(both, "ADT.denoised"), "ADT.denoised"),
    linear(smallCounts(2L)[1:30, ])
  )
  expect_identical(getFit(both, "posterior"), getFit(sce))
  # A stored fit goes back to its own assay.
  for (from in c("posterior", "ADT.posterior")) {
    again <- denoise(both, from = from, scale = "counts", verbose = FALSE)
    expect_identical(assayOf(again), assayOf(both))
    expect_identical(SingleCellExperiment::altExps(again), SingleCellExperiment::altExps(both))
  }
})

test_that("a failed call leaves the object as it was", {
  counts <- smallCounts()
  counts@x[1L] <- 0.5
  counts@x[seq(counts@p[2L] + 1L, counts@p[3L])] <- 0
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  before <- serialize(sce, NULL)
  expect_warning(expectRefusal(denoise(sce, "posterior"), "Matrix::colSums(assay(x, \"counts\")) > 0"), "fractional")
  expect_identical(serialize(sce, NULL), before)
})

test_that("the quick routes to embeddings and size factors agree with the accessors, which subclasses use", {
  sce <- smallCells()
  SingleCellExperiment::sizeFactors(sce) <- seq(0.5, 2, length.out = 90L)
  subclass <- methods::setClass("Subclass", contains = "SingleCellExperiment", where = environment())
  withr::defer(methods::removeClass("Subclass", environment()))
  run <- function(x) denoise(runVae(x, epochs = 2L, seed = 1L, verbose = FALSE), dimred = "vae", verbose = FALSE)
  quick <- run(sce)
  usual <- run(subclass(sce))
  expect_true(methods::validObject(quick))
  expect_identical(SingleCellExperiment::reducedDims(quick), SingleCellExperiment::reducedDims(usual))
  expect_identical(assayOf(quick), assayOf(usual))
})
