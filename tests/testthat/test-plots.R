cells <- denoise(smallCells(), "posterior", verbose = FALSE)
counts <- as.matrix(assayOf(cells, "counts"))

test_that("observed counts are put on the scale of the result", {
  logs <- log2(1 + sweep(counts, 2L, colSums(counts) / mean(colSums(counts)), "/"))
  plot <- plotDenoised(cells, c(7L, 3L))
  expect_equal(shownValues(plot, 1L), unname(logs[c(7L, 3L), ]))
  expect_identical(shownValues(plot, 2L), unname(assayOf(cells)[c(7L, 3L), ]))

  part <- plotDenoised(cells[3:7, 40:11], "gene007")
  expect_equal(c(shownValues(part, 1L)), unname(logs[7L, 40:11]))
  expect_match(part$labels$caption, "subset since: 30 of 90 cells")

  given <- denoise(SingleCellExperiment::`sizeFactors<-`(cells, value = 1:90 / 30), "posterior", verbose = FALSE)
  expect_equal(c(shownValues(plotDenoised(given, 7L), 1L)), unname(log2(1 + counts[7L, ] / (1:90 / 30))))

  other <- denoise(smallCells(2L)[, 1:50], getFit(cells), verbose = FALSE)
  depth <- Matrix::colSums(assayOf(other, "counts"))
  expected <- log2(1 + assayOf(other, "counts")[7L, ] / depth * mean(depth))
  expect_equal(c(shownValues(plotDenoised(other, 7L), 1L)), unname(expected))

  smoothed <- denoise(smallCells(), "dewakss", pcs = 5, k = 10, scale = "input", genes = 9:5, verbose = FALSE)
  expect_equal(c(shownValues(plotDenoised(smoothed, "gene008"), 1L)), unname(freemanTukey(smallCounts())[8L, ]))

  drawn <- plotDenoised(denoise(cells, from = "posterior", summary = "sample", verbose = FALSE), 7L)
  expect_equal(c(shownValues(drawn, 1L)), unname(counts[7L, ]))
  expect_identical(levels(drawn$data$state), c("observed counts", "denoised: molecules"))
})

test_that("pairs, variables and embeddings show each cell's own values", {
  pair <- plotDenoised(cells, 1:2, against = "gene009", colorBy = "cellType")
  after <- pair$data[pair$data$state == "denoised", ]
  expect_identical(after$x, rep(unname(assayOf(cells)[9L, ]), 2L))
  expect_identical(after$colour, rep(cells$cellType, 2L))
  overTime <- expect_silent(ggplot2::layer_data(plotDenoised(cells, 1L, against = "pseudotime")))
  expect_identical(overTime$x, rep(cells$pseudotime[!is.na(cells$pseudotime)], 2L))
  points <- cbind(1:90, sin(1:90), 90:1 * 2)
  expect_identical(ggplot2::layer_data(plotDenoised(cells, 1L, dimred = points))$y, rep(points[, 2L], 2L))
})

test_that("a network's z is drawn by the dimensions that vary most", {
  x <- runVae(cells, dimZ = 3L, epochs = 2L, verbose = FALSE)
  SingleCellExperiment::reducedDim(x, "vae") <- cbind(1:90, sin(1:90), 90:1 * 2)
  map <- plotDenoised(x, 1L, dimred = "vae")
  expect_identical(ggplot2::layer_data(map)$y, rep(90:1 * 2, 2L))
  expect_identical(map$labels$y, "vae 3")
})

test_that("a lazy result is drawn as a dense one is, by default for the genes that vary most", {
  lazy <- denoise(cells, from = "posterior", output = "lazy", verbose = FALSE)
  expect_identical(plotDenoised(lazy)$data, plotDenoised(cells)$data)
  expect_identical(levels(plotDenoised(cells)$data$gene), names(sort(-apply(assayOf(cells), 1L, var)))[1:3])
})

test_that("plotDenoised() refuses what it cannot draw", {
  expectRefusal(plotDenoised(counts), "a SingleCellExperiment or a Seurat object")
  expectRefusal(plotDenoised(smallCells()), "holds no result")
  expectRefusal(plotDenoised(cells, 1:13), "room for 12")
  expectRefusal(plotDenoised(cells, "absent"), "not among the genes")
  expectRefusal(plotDenoised(cells, against = "absent"), "`against` has 1 name")
  expectRefusal(plotDenoised(cells, against = rep(NA_real_, 90L)), "missing for every cell")
  expectRefusal(plotDenoised(cells, against = "sample", dimred = "PCA"), "not both")
  expectRefusal(plotDenoised(cells, colorBy = "sample"), "Give `against`")
  expectRefusal(plotDenoised(denoise(cells, name = "two", verbose = FALSE)), "Choose one with `from`")
})

test_that("a large map is thinned evenly, keeps rare cells and outliers, and says so", {
  n <- 2e5
  points <- cbind(sin(seq_len(n)), cos(seq_len(n)^2))
  points[1234L, ] <- 5
  kinds <- replace(rep_len(c("a", "b"), n), 777L, "rare")
  plot <- .cellMap(points, kinds, .rowsAsCells(points))
  expect_lt(nrow(plot$data), 32000L)
  expect_true(all(c("777", "1234") %in% rownames(plot$data)))
  # Every tenth cell would all be of one kind.
  expect_equal(mean(plot$data$colour == "a"), 0.5, tolerance = 0.01)
  expect_match(plot$labels$caption, "of 200,000 cells")
})

test_that("any number of labels gets different colours", {
  for (n in c(1L, 8L, 9L, 45L)) {
    plot <- plotDenoised(cells, 1L, against = "gene002", colorBy = factor(rep_len(seq_len(n), 90L)))
    expect_length(unique(ggplot2::layer_data(plot)$colour), n)
  }
})
