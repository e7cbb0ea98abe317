test_that("the default method and the comparison give the same on every container", {
  counts <- smallCounts()
  expected <- linear(counts, "local")
  sce <- denoise(smallCells(), scale = "counts", verbose = FALSE)
  seurat <- denoise(withEmbedding(smallSeurat()), scale = "counts", verbose = FALSE)
  expect_identical(assayOf(sce), expected)
  expect_identical(unname(as.matrix(layerOf(seurat))), unname(expected))

  seurat <- denoise(seurat, dimred = "xy", block = "sample", name = "corrected", verbose = FALSE)
  expect_length(getFit(seurat, "corrected")$blocks, 3L)
  gains <- function(x) compareDenoisers(x, list("local", getFit(sce)), seed = 1L)$gain
  expect_identical(gains(seurat), gains(counts))
  expect_identical(gains(sce), gains(counts))
})
