test_that("the default method and the comparison give the same on every container", {
  counts <- smallCounts()
  samples <- smallSeurat()$sample
  expected <- linear(counts, "local", groups = samples)
  sce <- smallCells()
  sce$sample <- unname(samples)
  sce <- denoise(sce, scale = "counts", verbose = FALSE)
  seurat <- denoise(withEmbedding(smallSeurat()), scale = "counts", verbose = FALSE)
  expect_identical(assayOf(sce), expected)
  expect_identical(unname(as.matrix(layerOf(seurat))), unname(expected))

  seurat <- denoise(seurat, dimred = "xy", block = "sample", name = "corrected", verbose = FALSE)
  expect_length(getFit(seurat, "corrected")$blocks, 3L)
  gains <- function(x, ...) compareDenoisers(x, list("local", getFit(sce)), seed = 1L, ...)$gain
  expect_identical(gains(seurat), gains(counts, groups = samples))
  expect_identical(gains(sce), gains(seurat))
})

test_that("split layers are the default groups, in the order of the cells", {
  skipUnlessSeurat5()
  seurat <- smallSeurat()
  runs <- rep_len(c("y", "x"), ncol(seurat))
  seurat[["RNA"]] <- split(seurat[["RNA"]], runs)
  groups <- fitLocal(seurat, verbose = FALSE)$settings$groups
  expect_identical(groups, list2DF(list("split layers" = factor(paste0("counts.", runs)))))
})
