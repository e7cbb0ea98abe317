# Weak and strong genes, with counts beyond a byte.
variedCounts <- function() {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 180L, nGenes = 120L, depth = 400, seed = 1L))
  counts[1:3, ] <- counts[1:3, ] * 90 + 1
  counts[4:30, -(1:4)] <- 0
  counts[Matrix::rowSums(counts) > 0, ]
}

test_that("means, variances and modes equal the dense definition", {
  counts <- variedCounts()
  fit <- fitLocal(counts, capture = 0.2, verbose = FALSE)
  parts <- densePosterior(counts, fit)
  mean <- mixed(parts, function(part) part$shape * part$scale)
  variance <- mixed(parts, function(part) part$shape * (part$shape + 1) * part$scale^2) - mean^2
  expect_lt(largestRelativeError(linear(counts, fit), mean), 1e-3)
  expect_lt(largestRelativeError(linear(counts, fit, summary = "variance"), variance), 1e-2)
  expect_lt(largestRelativeError(denoise(counts, fit, scale = "molecules"), as.matrix(counts) + 4 * mean), 1e-3)
  expect_lt(largestRelativeError(denoise(counts, fit, summary = "variance"), 4 * mean + 16 * variance), 1e-2)

  mass <- function(missed) mixed(parts, function(part) stats::dnbinom(missed, part$shape, 1 / (1 + 4 * part$scale)))
  highest <- Reduce(pmax, lapply(0:40, mass))
  expect_gt(min(mass(denoise(counts, fit, summary = "mode") - as.matrix(counts)) / highest), 0.999)
})

test_that("draws follow the posterior, on both scales", {
  counts <- variedCounts()
  fit <- fitLocal(counts, capture = 0.2, verbose = FALSE)
  parts <- densePosterior(counts, fit)
  rates <- linear(counts, fit, summary = "sample", seed = 1L)
  quantiles <- mixed(parts, function(part) stats::pgamma(rates, part$shape, scale = part$scale))
  expect_gt(suppressWarnings(stats::ks.test(quantiles, "punif"))$p.value, 1e-3)

  draws <- drawCounts(counts, fit, n = 2L, seed = 1L)
  expect_false(identical(draws[[1L]], draws[[2L]]))
  expect_identical(drawCounts(counts, fit, n = 2L, seed = 1L, preserveCorrelations = FALSE), draws)
  missed <- as.matrix(draws[[2L]]) - as.matrix(counts)
  below <- function(k) mixed(parts, function(part) stats::pnbinom(k, part$shape, 1 / (1 + 4 * part$scale)))
  quantiles <- withr::with_seed(1L, stats::runif(length(missed), below(missed - 1), below(missed)))
  expect_gt(suppressWarnings(stats::ks.test(quantiles, "punif"))$p.value, 1e-3)
})

test_that("it is the default, and nearer to the truth than the other methods", {
  sce <- mockCells(nCells = 600L, nGenes = 500L, seed = 1L)
  sce <- denoise(sce)
  expect_s3_class(getFit(sce, "local"), "limpidLocal")
  error <- function(method) mean((log1p(linear(assayOf(sce, "counts"), method)) - log1p(assayOf(sce, "truth")))^2)
  expect_lt(error(getFit(sce)), 0.9 * min(error("posterior"), error("dewakss")))
})

test_that("a gene plays no part in its own neighbours", {
  counts <- smallCounts()
  block <- function(counts) fitLocal(counts, depth = rep(400, 90L), verbose = FALSE)$blocks[[1L]]
  before <- block(counts)
  own <- which(before$foldOf == 0L)
  counts[own, ] <- counts[own, 90:1]
  after <- block(counts)
  expect_identical(after$folds[[1L]], before$folds[[1L]])
  expect_false(identical(after$folds[[2L]], before$folds[[2L]]))
})

test_that("no value depends on the tile, the threads or the output", {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 120L, nGenes = 4500L, seed = 2L))
  fit <- fitLocal(counts, threads = 1L, verbose = FALSE)
  expect_identical(fitLocal(counts, threads = 2L, verbose = FALSE), fit)
  genes <- c(4500L, 7L, 7L, 1L, 2000:2100)
  for (summary in c("mean", "variance", "mode", "sample")) {
    values <- function(...) denoise(counts, fit, summary, seed = 3L, verbose = FALSE, ...)
    dense <- values(threads = 2L)
    expect_identical(values(genes = genes, threads = 1L), dense[genes, ])
    expect_identical(as.matrix(values(output = "lazy")[genes, c(9L, 120L, 9L)]), dense[genes, c(9L, 120L, 9L)])
  }
})

test_that("blocks share nothing", {
  counts <- smallCounts()
  block <- rep_len(c("b", "a", "a"), 90L)
  values <- linear(counts, "local", block = block)
  expect_identical(values[, block == "b"], linear(counts[, block == "b"], "local"))
  expect_identical(values[, block == "a"], linear(counts[, block == "a"], "local"))
  expect_identical(unique(as.character(coef(fitLocal(counts, block = block, verbose = FALSE))$block)), c("a", "b"))
})

test_that("`dimred` and `subsetRow` choose the neighbours", {
  counts <- smallCounts()
  fit <- fitLocal(counts, dimred = cbind(rep(c(0, 1000), 45L) + seq_len(90L)), verbose = FALSE)
  edges <- Matrix::summary(fit$blocks[[1L]]$folds[[1L]]$near)
  expect_true(all((edges$i - edges$j) %% 2L == 0L))
  expectRefusal(fitLocal(counts, dimred = cbind(1:90), subsetRow = 1:9), "would have no effect")

  folds <- function(counts, ...) fitLocal(counts, depth = rep(400, 90L), verbose = FALSE, ...)$blocks[[1L]]$folds
  expect_identical(folds(counts, subsetRow = 1:60), folds(counts[1:60, ]))
})

test_that("tiny and degenerate inputs give finite values, and empty genes stay zero", {
  withr::local_seed(1L)
  shapes <- list(c(1L, 2L), c(1L, 40L), c(2L, 3L), c(3L, 9L), c(50L, 2L), c(70L, 33L))
  inputs <- lapply(shapes, function(dim) matrix(stats::rpois(prod(dim), 0.7), dim[1L]) + c(1, rep(0, dim[1L] - 1L)))
  inputs <- c(inputs, list(matrix(1:8, 8L, 30L), diag(20L), replace(matrix(1, 6L, 25L), 9L, 2^32)))
  for (counts in inputs) {
    counts <- rbind(counts, 0)
    fit <- fitLocal(counts, capture = 0.5, verbose = FALSE)
    for (summary in c("mean", "variance", "mode", "sample")) {
      values <- denoise(counts, fit, summary)
      expect_true(all(is.finite(values) & values >= 0) && all(values[nrow(values), ] == 0))
    }
    expect_output(print(fit), "Local posterior")
    expect_s3_class(ggplot2::ggplot_build(plot(fit)), "ggplot_built")
  }
  expect_equal(linear(matrix(1:8, 8L, 30L), "local"), matrix(1:8, 8L, 30L), tolerance = 1e-4)
  expect_message(fitLocal(inputs[[6L]]), "3 components and up to 16 neighbours")
})

test_that("bad arguments, other counts and damaged fits are refused", {
  counts <- smallCounts()
  fit <- fitLocal(counts, verbose = FALSE)
  expectRefusal(fitLocal(counts, folds = 0), "`folds`")
  expectRefusal(fitLocal(counts, capture = "flat"), "says nothing about capture")
  expectRefusal(denoise(counts, fit, c("mean", "sample")), "has none")
  expectRefusal(denoise(counts[, -1L], fit), "Denoise the whole input and then subset")
  edits <- list(
    function(block) replace(block, "shape", list(-block$shape)),
    function(block) replace(block, "foldOf", list(block$foldOf + 3L)),
    function(block) replace(block, "cells", list(block$cells[-1L])),
    function(block) replace(block, "folds", list(NULL)),
    function(block) replace(block, "slopes", list(block$slopes[-1L, ])),
    function(block) replace(block, "corrections", list(NULL))
  )
  for (edit in edits) {
    expectRefusal(denoise(counts, replace(fit, "blocks", list(lapply(fit$blocks, edit)))), "damaged")
  }
})

test_that("on real counts, rare cells keep their markers and unrelated genes stay unrelated", {
  withr::local_seed(11L)
  rare <- split(sample(2000L, 60L), 1:3)
  # Strong markers, which the PCA sees; modest ones; and weakly expressed ones.
  markers <- list(200L + sample(100L, 30L), 300L + sample(100L, 30L), 950L + sample(100L, 30L))
  counts <- realBed()
  for (type in 1:3) {
    counts <- raised(counts, markers[[type]], rare[[type]], c(8, 4, 8)[type])
  }
  unrelated <- setdiff(seq(101L, 2991L, 10L), unlist(markers))
  for (gene in unrelated) {
    counts[gene, ] <- stats::rmultinom(1L, sum(counts[gene, ]), colSums(counts[-unrelated, ]))
  }
  fit <- fitLocal(unname(counts), verbose = FALSE)
  values <- linear(unname(counts), fit)
  for (type in 1:3) {
    expect_gt(changeKept(values[markers[[type]], ], counts, markers[[type]], rare[[type]]), 0.85)
  }
  programs <- rarePrograms(fit)
  overlap <- function(found, truth) 2 * length(intersect(found, truth)) / length(c(found, truth))
  for (type in 2:3) {
    best <- which.max(vapply(programs$cells, overlap, 0, rare[[type]]))
    expect_gt(overlap(programs$cells[[best]], rare[[type]]), 0.9)
    expect_gt(overlap(programs$genes[[best]], markers[[type]]), 0.9)
  }
  correlations <- stats::cor(t(values[unrelated, ]) / colSums(counts))
  expect_lt(mean(abs(correlations[upper.tri(correlations)]) > 0.2), 0.005)
})

test_that("cells deeper than the default number of molecules still have some that were missed", {
  counts <- SingleCellExperiment::counts(mockCells(60L, 50L, depth = 4e5, seed = 1L))
  expect_warning(variances <- denoise(counts, summary = "variance", verbose = FALSE), "totalMolecules")
  expect_gt(min(colSums(variances)), 0)
})
