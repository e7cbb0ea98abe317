smoothed <- function(x, ...) linear(x, "dewakss", k = c(5, 15), seed = 1L, ...)

test_that("lazy values equal dense ones bit for bit, after any number of steps", {
  counts <- smallCounts()
  for (steps in c(1L, 3L)) {
    fit <- fitDewakss(counts, 8, 10, steps = steps, block = rep(1:2, 45L))
    for (scale in c("log", "counts", "input")) {
      dense <- denoise(counts, fit, scale = scale)
      lazy <- denoise(counts, fit, scale = scale, output = "lazy")
      expect_identical(as.matrix(lazy), dense)
      expect_identical(as.matrix(lazy[c(5L, 2L, 2L), c(9L, 1L, 1L)]), dense[c(5L, 2L, 2L), c(9L, 1L, 1L)])
    }
  }
})

test_that("a SingleCellExperiment gives its embeddings and takes the graph", {
  sce <- smallCells()
  points <- cbind(sin(1:90), cos((1:90)^2))
  SingleCellExperiment::reducedDim(sce, "xy") <- points
  result <- smoothed(sce, dimred = "xy", steps = 1)
  expected <- smoothed(smallCounts(), dimred = points, steps = 1)
  expect_identical(assayOf(result), expected)
  expect_identical(varianceSpectrum(result), varianceSpectrum(expected))
  expect_identical(freemanTukey(sce), freemanTukey(smallCounts()))
  expectRefusal(getGraph(result[, -1L]), "have changed since the fit")

  SingleCellExperiment::colPair(sce, "graph") <- getGraph(result)
  expect_equal(assayOf(linear(sce, "dewakss", graph = "graph", steps = 1)), expected, tolerance = 1e-12)
})

test_that("a Seurat object gives its embeddings, graphs and layers, and takes the graph", {
  object <- Seurat::NormalizeData(withEmbedding(smallSeurat()), verbose = FALSE)
  expect_identical(layerOf(smoothed(object, pcs = 8)), smoothed(smallCounts(), pcs = 8))
  result <- smoothed(object, dimred = "xy", steps = 1)
  expected <- smoothed(smallCounts(), dimred = cbind(sin(1:90), cos((1:90)^2)), steps = 1)
  expect_identical(layerOf(result), expected)
  expect_identical(varianceSpectrum(result), varianceSpectrum(expected))

  object[["graph"]] <- getGraph(result)
  expect_equal(layerOf(linear(object, "dewakss", graph = "graph", steps = 1)), expected, tolerance = 1e-12)
  object <- suppressMessages(Seurat::FindNeighbors(
    object,
    "xy",
    dims = 1:2,
    k.param = 15L,
    nn.method = "rann",
    return.neighbor = TRUE
  ))
  expect_equal(layerOf(smoothed(object, graph = "RNA.nn", steps = 1)), expected, tolerance = 1e-5)

  onData <- function(x, ...) denoise(x, "dewakss", pcs = 8, k = 10, steps = 1, transform = "none", verbose = FALSE, ...)
  expect_identical(layerOf(onData(object, layer = "data")), onData(layerOf(object, "RNA")))
})
