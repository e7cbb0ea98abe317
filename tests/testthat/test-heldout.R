test_that("the parts add up, are binomial, and do not depend on the threads", {
  counts <- matrix(rep(c(1, 5, 60), each = 4000L), 3L, byrow = TRUE, dimnames = list(c("a", "b", "c"), NULL))
  parts <- splitMolecules(counts, 0.7, seed = 1L, threads = 1L)
  expect_identical(as.matrix(parts$train + parts$test), counts)
  expect_identical(splitMolecules(counts, 0.7, seed = 1L, threads = 2L), parts)
  train <- as.matrix(parts$train)
  expect_lt(max(abs(rowMeans(train) - 0.7 * counts[, 1L]) / sqrt(0.21 * counts[, 1L] / 4000)), 4)
  expect_lt(largestRelativeError(apply(train, 1L, stats::var), 0.21 * counts[, 1L]), 0.1)
  expectRefusal(splitMolecules(counts / 2), "only whole molecules")
  expectRefusal(splitMolecules(counts, 1), "`prop`")
})

test_that("a part can be split again with the same seed", {
  train <- splitMolecules(smallCounts(), 0.5, seed = 1L)$train
  expect_equal(sum(splitMolecules(train, 0.5, seed = 1L)$test) / sum(train), 0.5, tolerance = 0.03)
})

# The scores by their definitions.
denseScores <- function(counts, denoiser, seed) {
  parts <- lapply(splitMolecules(counts, seed = seed), as.matrix)
  rows <- Matrix::rowSums(counts > 0) >= 10L & rowSums(parts$train) > 0
  cells <- colSums(parts$train[rows, ]) > 0
  train <- parts$train[rows, cells]
  test <- parts$test[rows, cells]
  shares <- function(values) prop.table(pmax(as.matrix(values), 0), 2L)
  losses <- function(values) {
    expected <- t(t(shares(values)) * colSums(train)) / 9
    expected - test * log(expected + 1e-6)
  }
  values <- denoiser(train)
  gains <- 1000 * colSums(losses(row(train) * 0 + rowSums(train)) - losses(values)) / sum(test)
  list(
    gain = sum(gains),
    se = stats::sd(gains) * sqrt(length(gains)),
    poissonLoss = mean(losses(values)),
    logMse = mean((log1p(1e4 * shares(values)) - log1p(1e4 * shares(test)))^2)
  )
}

test_that("scores equal their definitions, for every kind of method and result", {
  counts <- smallCounts()
  counts[5L, -(1:4)] <- 0
  counts[, 8L] <- 0
  shifted <- function(counts) as.matrix(counts) + Matrix::rowMeans(counts) - 0.3
  methods <- list(
    "local",
    "posterior",
    dense = shifted,
    sparse = function(counts) sqrt(counts),
    delayed = function(counts) DelayedArray::DelayedArray(shifted(counts)),
    reordered = function(counts) shifted(counts)[rev(rownames(counts)), rev(colnames(counts))]
  )
  table <- compareDenoisers(counts, methods, seed = 2L)
  expect_identical(table$method, c("none", "gene means", "local", "posterior", names(methods)[-(1:2)]))
  truths <- list(
    identity,
    function(counts) counts * 0 + rowSums(counts),
    function(counts) linear(counts, "local"),
    linear
  )
  for (row in seq_len(nrow(table))) {
    expected <- denseScores(counts, c(truths, shifted, sqrt, shifted, shifted)[[row]], 2L)
    expect_equal(as.list(table[row, names(expected)]), expected, tolerance = 1e-8)
  }
  expect_identical(table$seToBest == 0, table$method == "local")
})

test_that("a fit is made again from the training molecules, with its settings", {
  sce <- smallCells()
  counts <- assayOf(sce, "counts")
  counts[5L, -(1:4)] <- 0
  genes <- rownames(counts)[1:60]
  settings <- list(folds = 2, pcs = 5, block = sce$condition, verbose = FALSE)
  fit <- do.call(fitLocal, c(list(counts, subsetRow = genes), settings))
  byHand <- function(train) {
    do.call(linear, c(list(train, "local", subsetRow = intersect(genes, rownames(train))), settings[1:3]))
  }
  embedded <- fitLocal(counts, dimred = cbind(sin(1:90), cos(1:90)), verbose = FALSE)
  table <- compareDenoisers(counts, list(fit, byHand, embedded, "local"), seed = 1L)
  expect_identical(table$method[-(1:2)], c("local", "function", "local 1", "local 2"))
  expect_equal(table$gain[3L], table$gain[4L])
  expect_gt(abs(table$gain[3L] - table$gain[6L]), 0.1)
  expect_identical(table$heldOut, table$method != "local 1")
})

test_that("a method that fails is reported, and the others run", {
  methods <- list(
    crashes = function(counts) stop("100% {broken}"),
    transposed = Matrix::t,
    missing = function(counts) as.matrix(counts) * NA,
    known = knownPosterior(1, 0.5),
    "posterior"
  )
  warnings <- testthat::capture_warnings(table <- compareDenoisers(smallCells(), methods, seed = 1L))
  expect_length(warnings, 4L)
  expect_identical(is.na(table$gain), table$method %in% names(methods))
  reasons <- c("100% {broken}", "numeric matrix of", "NA, NaN", "cannot be fitted again")
  expect_true(all(mapply(grepl, reasons, table$error[3:6], fixed = TRUE)))
  expect_silent(ggplot2::ggplot_build(plot(table)))
  expectRefusal(compareDenoisers(smallCells(), "magic"), "`methods`")
  expectRefusal(compareDenoisers(matrix(1, 3L, 5L)), "too small")
})

test_that("the plot says whether denoising helped", {
  title <- function(x) plot(compareDenoisers(x, seed = 1L))$labels$title
  expect_identical(title(mockCells(nCells = 300L, nGenes = 300L, seed = 1L)), "Denoising helped; \"local\" did best")
  expect_identical(title(withr::with_seed(1L, matrix(stats::rpois(4e4, 2), 200L))), "Denoising did not help")
})

test_that("a local fit's captures follow the cells that are scored", {
  counts <- smallCounts()
  fit <- fitLocal(counts, capture = 0.1, verbose = FALSE)
  expect_true(all(is.finite(compareDenoisers(counts[, 1:70], list(fit), seed = 1L, verbose = FALSE)$gain)))
})
