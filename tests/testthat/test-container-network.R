test_that("a matrix, a SingleCellExperiment and a Seurat object get the same embeddings", {
  bare <- smallDecipher(smallCounts())
  experiment <- smallDecipher()
  expect_silent(seurat <- smallDecipher(smallSeurat()))
  names <- c(v = "decipherV", z = "decipherZ", zVar = "decipherZVar")
  for (part in names(names)) {
    expect_identical(spaceOf(experiment, names[[part]]), bare[[part]])
    expect_identical(unname(SeuratObject::Embeddings(seurat, names[[part]])), unname(bare[[part]]))
  }
  expect_identical(layerOf(linear(seurat, "decipher")), assayOf(linear(experiment, "decipher")))

  vae <- function(x) runVae(x, batch = seurat$sample, epochs = 5, seed = 1, verbose = FALSE)
  expect_identical(spaceOf(vae(experiment), "vaeVar"), vae(smallCounts())$zVar)
  expect_identical(unname(SeuratObject::Embeddings(vae(seurat), "vae")), unname(vae(smallCounts())$z))
})

test_that("all that follows training works on Seurat as on a SingleCellExperiment", {
  truth <- smallCells()
  marker <- rownames(truth)[which.max(
    rowMeans(assayOf(truth, "truth")[, truth$cellType == "common"]) / rowMeans(assayOf(truth, "truth"))
  )]
  follow <- function(x) {
    x <- rotateDecipher(smallDecipher(x), truth$pseudotime)
    x <- runTrajectory(x, truth$cellType, start = "stem", end = marker, name = "one", verbose = FALSE)
    x <- runTrajectory(x, truth$cellType, c("stem", "fateB"), name = "two")
    expect_warning(refitted <- smallDecipher(x, seed = 2), "were removed")
    list(
      unname(x$one.time),
      geneCovariances(x),
      genePatterns(x, genes = 5:6, seed = 1),
      disruptionScores(x, genes = 1:30, seed = 1),
      ggplot2::layer_data(plotTrajectory(x, "one"))[c("x", "y", "colour")],
      grep("time$", names(.readCells(refitted)$cellColumns), value = TRUE)
    )
  }
  expect_silent(found <- follow(smallSeurat()))
  expect_equal(found, follow(SingleCellExperiment::SingleCellExperiment(list(counts = smallCounts()))))
})

test_that("a user's own embedding is never replaced", {
  x <- smallCells()
  SingleCellExperiment::reducedDim(x, "vaeVar") <- matrix(1, 90L, 2L)
  expectRefusal(runVae(x), "no record of making")
  x <- runVae(x, epochs = 2, name = "mine", verbose = FALSE)
  expect_identical(SingleCellExperiment::reducedDimNames(x), c("vaeVar", "mine", "mineVar"))
  expectRefusal(runDecipher(x, getFit(x, "mine")), "`fit` must be")
  expectRefusal(runVae(x, getFit(x, "mine"), epochs = 3), "With a finished fit")
})

test_that("the genes that a network left as observed are marked, for as long as its result stands", {
  impute <- function(x, ...) suppressWarnings(linear(x, "vae", subsetRow = 11:120, epochs = 1L, ...))
  marksOf <- function(x) SummarizedExperiment::rowData(x)[["denoised.fitted"]]
  expected <- unname(1:120 > 10L & Matrix::rowSums(smallCounts()) > 0)
  x <- impute(smallCells())
  expect_identical(marksOf(x), expected)
  expect_null(marksOf(linear(x)))
  some <- impute(x, genes = 20:5)
  expect_null(marksOf(some))
  expect_identical(marksOf(SingleCellExperiment::altExp(some, "denoised")), expected[20:5])
  expect_identical(marksOf(impute(some)), expected)

  mine <- smallCells()
  SummarizedExperiment::rowData(mine)$denoised.fitted <- TRUE
  expectRefusal(impute(mine), "no record of making")
  expect_identical(marksOf(linear(mine)), marksOf(mine))

  object <- impute(smallSeurat())
  expect_identical(object[["denoised"]][[]][["denoised.fitted"]], expected)
  expect_null(linear(object)[["denoised"]][[]][["denoised.fitted"]])
})
