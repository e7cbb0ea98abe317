test_that("every model's log-likelihood is the sum of dnbinom() at its coefficients", {
  counts <- as.matrix(smallCounts())
  for (model in c("nbvcp", "nbdm", "zinbvcp", "zinb")) {
    for (sharedP in c(FALSE, TRUE)) {
      fit <- fitPosterior(counts, model, sharedP)
      found <- coef(fit)
      expect_named(found, c("r", "p", "capture", "gate"))
      expect_length(found$p, if (sharedP) 1L else nrow(counts))
      expect_identical(is.null(found$gate), !startsWith(model, "zinb"))
      expect_identical(all(found$capture == 1), !endsWith(model, "vcp"))
      gate <- if (is.null(found$gate)) 0 else found$gate
      mass <- stats::dnbinom(counts, found$r, mu = outer(found$r * (1 / found$p - 1), found$capture))
      expect_equal(c(logLik(fit)), sum(log((1 - gate) * mass + gate * (counts == 0))), tolerance = 1e-8)
      expect_equal(logLik(fit, counts), logLik(fit), tolerance = 1e-8)
    }
  }
})

test_that("parameters planted with R's own samplers are recovered", {
  withr::local_seed(2L)
  r <- exp(stats::rnorm(300L, 0.5, 0.6))
  p <- stats::plogis(stats::rnorm(300L, -3.5, 0.7))
  capture <- stats::runif(2000L, 0.03, 0.2)
  molecules <- stats::rnbinom(300L * 2000L, r, p)
  counts <- matrix(stats::rbinom(length(molecules), molecules, rep(capture, each = 300L)), 300L)
  found <- coef(fitPosterior(counts, totalMolecules = sum(r * (1 - p) / p)))
  # About twice the sampling error at this size.
  expect_lt(stats::median(abs(log(found$r / r))), 0.07)
  expect_lt(stats::median(abs(log(found$p / p))), 0.07)
  expect_lt(stats::median(abs(log(found$capture / capture))), 0.07)
})

test_that("the three kinds of capture set the scale", {
  sce <- smallCells()
  totals <- function(...) {
    mean(colSums(denoise(assayOf(sce, "counts"), "posterior", scale = "molecules", verbose = FALSE, ...)))
  }
  expect_equal(totals(), 2e5, tolerance = 0.02)
  expect_equal(totals(totalMolecules = 6e4), 6e4, tolerance = 0.02)
  # Only the priors act on the overall scale. Their slopes cancel, and that of p lies within 1 of zero.
  flat <- coef(fitPosterior(sce, capture = "flat"))$capture
  expect_lt(abs(sum(1 - flat / (1 - flat))), 1)

  sce$known <- seq(0.05, 0.3, length.out = ncol(sce))
  named <- stats::setNames(sce$known, colnames(sce))
  for (capture in list("known", sce$known, rev(named))) {
    expect_identical(coef(fitPosterior(sce, capture = capture))$capture, named)
  }
  expect_true(all(coef(fitPosterior(sce, capture = 0.1))$capture == 0.1))
  expect_warning(fitPosterior(sce, totalMolecules = 500), "totalMolecules", class = "limpid_warning")
})

test_that("depth anchors the captures of selected genes, and stays with the fit", {
  counts <- smallCounts()
  depth <- 4 * Matrix::colSums(counts) + seq_len(ncol(counts))
  fit <- fitPosterior(counts, depth = depth)
  expect_equal(mean(log(coef(fit)$capture)), mean(log(depth / 2e5)), tolerance = 1e-3)
  expected <- log2(1 + sweep(linear(counts, fit), 2L, depth / mean(depth), "/"))
  expect_equal(denoise(counts, fit), expected, tolerance = 1e-12)
  expect_identical(denoise(counts, "posterior", depth = depth), denoise(counts, fit))
})

test_that("subsetRow picks the genes behind the captures, and all genes are still fitted", {
  counts <- smallCounts()
  fit <- fitPosterior(counts, subsetRow = 1:60)
  alone <- fitPosterior(counts[1:60, ], depth = Matrix::colSums(counts))
  expect_equal(coef(fit)$capture, coef(alone)$capture, tolerance = 1e-10)
  expect_equal(coef(fit)$r, coef(fitPosterior(counts, capture = coef(alone)$capture))$r, tolerance = 1e-8)
  expect_identical(coef(fitPosterior(counts, subsetRow = rownames(counts)[60:1])), coef(fit))
})

test_that("blocks are fitted as if apart", {
  counts <- smallCounts()
  block <- factor(rep_len(c("z", "a"), ncol(counts)), c("z", "unused", "a"))
  fit <- fitPosterior(counts, "zinbvcp", block = block)
  expect_identical(colnames(coef(fit)$r), c("z", "a"))
  for (level in c("z", "a")) {
    expect_identical(linear(counts, fit)[, block == level], linear(counts[, block == level], model = "zinbvcp"))
  }
  expect_identical(linear(counts, block = 10L * as.integer(block)), linear(counts, block = block))
})

test_that("a fit prints what it assumed, plots, and survives saveRDS()", {
  sce <- smallCells()
  fit <- fitPosterior(sce)
  expect_output(print(fit), "assumed 200,000")
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  expect_identical(readRDS(file), fit)
  others <- list(fitPosterior(sce, "zinb", TRUE, block = "condition"), knownPosterior(1:3, 0.1, c(0.5, 0.6), 0.1))
  for (each in c(list(fit), others)) {
    expect_output(print(each), "capture")
    found <- coef(each)
    expect_identical(nrow(ggplot2::layer_data(plot(each))), sum(found$r > 0) + length(found$capture))
  }
})

test_that("known parameters are matched by name, else by position", {
  counts <- smallCounts()
  fit <- fitPosterior(counts, "zinbvcp")
  expect_equal(linear(counts, do.call(knownPosterior, lapply(coef(fit), rev))), linear(counts, fit), tolerance = 1e-10)
  expect_equal(
    linear(counts, do.call(knownPosterior, lapply(coef(fit), unname))),
    linear(counts, fit),
    tolerance = 1e-10
  )
  expect_equal(
    linear(counts[5:1, 3:2], do.call(knownPosterior, coef(fit))),
    linear(counts, fit)[5:1, 3:2],
    tolerance = 1e-10
  )
  expect_equal(c(denoise(matrix(0), knownPosterior(2, 0.25, 0.5), scale = "molecules")), 2 * 3 * 0.5 / 2.5)
  expectRefusal(denoise(counts, knownPosterior(1:7, 0.5)), "`r` has 7 values, but `x` has 120 genes")
  expectRefusal(denoise(counts, knownPosterior(coef(fit)$r[-2L], 0.5)), "lacks 1 gene of `x`: \"gene002\"")
})

test_that("bad settings are refused by name", {
  counts <- smallCounts()
  expectRefusal(fitPosterior(counts, model = "poisson"), "`model` must be one of")
  expectRefusal(fitPosterior(counts, sharedP = NA), "`sharedP` must be TRUE or FALSE")
  expectRefusal(fitPosterior(counts, inference = "guess"), "`inference` must be")
  expectRefusal(fitPosterior(counts, capture = "anchored"), "`capture` must be")
  expectRefusal(fitPosterior(counts, capture = 1.5), "`capture` must be above 0 and at most 1")
  expectRefusal(fitPosterior(counts, "nbdm", capture = 0.5), "takes every capture to be 1")
  expectRefusal(fitPosterior(counts, totalMolecules = 0), "`totalMolecules` must be")
  expectRefusal(fitPosterior(counts, depth = rep(1, 90L)), "not a size factor")
  expectRefusal(fitPosterior(counts, block = c("alone", rep("rest", 89L))), "1 level with one cell: \"alone\"")
  expectRefusal(fitPosterior(rbind(counts, none = 0), subsetRow = "none"), "`subsetRow` have no counts")
  expectRefusal(knownPosterior(-1, 0.5), "`r` must be")
  expectRefusal(knownPosterior(1, c(0.5, 1)), "`p` must be")
  expectRefusal(knownPosterior(1:2, c(0.1, 0.2, 0.3)), "one for each gene")
})
