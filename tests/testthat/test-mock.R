test_that("counts are Poisson around the truth", {
  sce <- mockCells(1500L, 800L, seed = 1L)
  counts <- as.matrix(assayOf(sce, "counts"))
  truth <- assayOf(sce, "truth")
  expect_true(methods::validObject(assayOf(sce, "counts")))
  expect_equal(stats::median(colSums(counts)), 2000, tolerance = 0.05)
  for (entries in split(seq_along(truth), cut(truth, c(0, 0.1, 1, 10, Inf)))) {
    expect_lt(abs(sum(counts[entries] - truth[entries])) / sqrt(sum(truth[entries])), 4)
    expect_equal(mean((counts[entries] - truth[entries])^2 / truth[entries]), 1, tolerance = 0.05)
  }
  expect_equal(mean(counts == 0), mean(exp(-truth)), tolerance = 0.005)
})

test_that("there are types, a forked trajectory, and samples within two conditions", {
  sce <- mockCells(4000L, 300L, seed = 2L)
  expect_identical(is.na(sce$pseudotime), sce$cellType %in% c("common", "rare"))
  expect_true(all(rowSums(table(sce$sample, sce$condition) > 0) == 1))
  shares <- prop.table(table(sce$cellType, sce$condition), 2L)
  expect_gt(shares["fateB", "treated"] / shares["fateB", "control"], 1.4)

  logShares <- log(prop.table(assayOf(sce, "truth"), 2L))
  centre <- function(fate, from) {
    rowMeans(logShares[, which(sce$cellType == fate & abs(sce$pseudotime - from - 0.025) < 0.025)])
  }
  apart <- function(from) sum((centre("fateA", from) - centre("fateB", from))^2)
  expect_gt(apart(0.95), 10 * apart(0.5))
})

test_that("a seed fixes the cells, and the truth may be lazy", {
  expect_identical(withr::with_seed(1L, mockCells(20L, 30L)), withr::with_seed(1L, mockCells(20L, 30L)))
  expect_false(identical(smallCounts(1L), smallCounts(2L)))
  truth <- function(output) assayOf(mockCells(20L, 30L, output = output, seed = 1L), "truth")
  expect_identical(as.matrix(truth("lazy")[c(9L, 2L), ]), truth("dense")[c(9L, 2L), ])
})

test_that("impossible sizes are refused at once", {
  expectRefusal(mockCells(0L), "`nCells` must be")
  expectRefusal(mockCells(1e6, 2e4, depth = 1e5), "the limit is 2^31 - 1")
})

test_that("disruption changes only its genes, and only along the treated trajectory", {
  plain <- mockCells(nCells = 300, nGenes = 400, seed = 1)
  x <- mockCells(nCells = 300, nGenes = 400, nDisrupted = 10, seed = 1)
  ratios <- assayOf(x, "truth") / assayOf(plain, "truth")
  expect_true(all(ratios[, x$condition == "control" | is.na(x$pseudotime)] == 1))
  folds <- rowMeans(log(ratios[, x$condition == "treated" & x$cellType == "fateB"], 8))
  disrupted <- SummarizedExperiment::rowData(x)$disrupted
  expect_equal(unname(sort(folds[disrupted])), rep(c(-1, 1), each = 5L), tolerance = 0.05)
  expect_lt(max(abs(folds[!disrupted])), 0.05)
  expectRefusal(mockCells(nGenes = 100, nDisrupted = 26), "from 0 to 25")
})
