# A row for each free parameter, on the scale that it is fitted on.
onFittedScale <- function(draws) {
  gate <- if (!is.null(draws$gate)) stats::qlogis(draws$gate)
  values <- rbind(log(draws$r), stats::qlogis(draws$capture), -stats::qlogis(draws$p), gate)
  values[is.finite(values[, 1L]), , drop = FALSE]
}

referenceCounts <- function() {
  as.matrix(utils::read.delim(sharedPath("reference", "posterior", "counts.tsv"), row.names = 1L, check.names = FALSE))
}

tinyCounts <- function() smallCounts()[order(-Matrix::rowSums(smallCounts()))[seq(1L, 60L, by = 4L)], 1:30]

quickFit <- function(x, inference, ...) {
  quick <- switch(inference, svi = list(steps = 200L), mcmc = list(chains = 2L, warmup = 100L))
  do.call(
    fitPosterior,
    c(list(x, inference = inference, seed = 1L, ...), quick, if (inference != "map") list(draws = 7L))
  )
}

for (model in c("nbvcp", "zinbvcp")) {
  test_that(paste(model, "has the posterior of SCRIBE's NUTS"), {
    counts <- referenceCounts()[seq(1L, 191L, by = 10L), 1:40]
    expected <- utils::read.delim(sharedPath("reference", "posterior", "nuts.tsv"))
    expected <- expected[expected$model == model, ]
    fit <- fitPosterior(counts, model, TRUE, "mcmc", totalMolecules = 2000, keepEmpty = TRUE, seed = 1L)
    found <- onFittedScale(parameterDraws(fit, 2000L))
    expect_lt(max(abs(rowMeans(found) - expected$mean) / expected$sd), 0.2)
    expect_lt(max(abs(apply(found, 1L, stats::sd) / expected$sd - 1)), 0.15)
    expect_identical(nrow(fit$diagnostics$parameters), nrow(expected))
    expect_output(print(fit), "2,000 samples; 0 divergences, R-hat up to 1.0")
  })
}

test_that("Laplace and the default SVI have the spread of NUTS on real counts, along the ridge too", {
  counts <- referenceCounts()[seq(2L, 200L, by = 6L), 41:100]
  counts <- counts[rowSums(counts) > 0, ]
  settings <- expand.grid(model = c("nbvcp", "zinbvcp", "nbdm", "zinb"), sharedP = c(TRUE, FALSE))
  Map(as.character(settings$model), settings$sharedP, f = function(model, sharedP) {
    spreads <- function(...) {
      anchor <- if (endsWith(model, "vcp")) list(totalMolecules = 2e4)
      fit <- do.call(fitPosterior, c(list(counts, model, sharedP, ..., seed = 1L), anchor))
      draws <- parameterDraws(fit, 2000L, seed = 1L)
      ridge <- c(stats::sd(colMeans(stats::qlogis(draws$p))), stats::sd(colMeans(log(draws$capture))))
      list(each = apply(onFittedScale(draws), 1L, stats::sd), ridge = ridge[ridge > 0])
    }
    exact <- spreads("mcmc")
    for (found in list(spreads("laplace"), spreads("svi"))) {
      expect_gte(mean(abs(found$each / exact$each - 1) < 0.15), 0.95)
      expect_lt(max(abs(found$ridge / exact$ridge - 1)), 0.15)
    }
    if (model == "nbvcp") {
      expect_lt(spreads("svi", rank = 0L)$ridge[2L] / exact$ridge[2L], 0.7)
    }
  })
})

test_that("streamed means and variances are those of the stored draws", {
  counts <- tinyCounts()
  for (fit in list(
    quickFit(counts, "laplace"),
    quickFit(counts, "svi", model = "zinbvcp", rank = 2L, tails = "bnb"),
    quickFit(counts, "mcmc", sharedP = TRUE)
  )) {
    draws <- parameterDraws(fit, fit$settings$draws, seed = fit$seed)
    known <- lapply(1:7, function(draw) do.call(knownPosterior, lapply(draws, function(values) values[, draw])))
    for (scale in c("molecules", "counts")) {
      of <- function(fit, summary, ...) denoise(counts, fit, summary, scale, ..., verbose = FALSE)
      means <- simplify2array(lapply(known, of, "mean"))
      within <- Reduce(`+`, lapply(known, of, "variance")) / 7
      expect_equal(of(fit, "mean"), rowMeans(means, dims = 2L), tolerance = 1e-10)
      expect_equal(of(fit, "variance"), within + apply(means, 1:2, stats::var) * 6 / 7, tolerance = 1e-10)
    }
    lazy <- of(fit, "variance", output = "lazy")
    expect_identical(as.matrix(lazy[c(9L, 2L), 5:3]), of(fit, "variance", threads = 1L)[c(9L, 2L), 5:3])
    mode <- function(fit) denoise(counts, fit, "mode", verbose = FALSE)
    expect_identical(mode(fit), mode(do.call(knownPosterior, coef(fit))))
  }
})

test_that("draws are shaped and named as the coefficients are, and follow the seed", {
  counts <- rbind(tinyCounts(), none = 0)
  fit <- quickFit(counts, "laplace", model = "zinbvcp", sharedP = TRUE)
  draws <- withr::with_seed(1L, parameterDraws(fit, 5L))
  expect_identical(lapply(draws, dim), lapply(coef(fit), function(values) c(length(values), 5L)))
  expect_identical(lapply(draws, rownames), lapply(coef(fit), names))
  expect_identical(unname(draws$r["none", ]), double(5L))
  expect_identical(withr::with_seed(1L, parameterDraws(fit, 5L, threads = 1L)), draws)
  expect_false(identical(parameterDraws(fit, 5L, seed = 2L), draws))
  map <- fitPosterior(counts, "zinbvcp", TRUE)
  expect_identical(parameterDraws(map, 3L, counts, seed = 2L), parameterDraws(fit, 3L, seed = 2L))
  expect_identical(unserialize(serialize(fit, NULL)), fit)

  known <- quickFit(counts, "svi", capture = 0.1, rank = 3L)
  expect_true(all(parameterDraws(known, 3L)$capture == 0.1))
  expect_output(print(known), "SVI of rank 3; ELBO -")
})

test_that("blocks and components each have their own uncertainty", {
  counts <- tinyCounts()
  twice <- cbind(counts, `colnames<-`(counts, paste0("copy", 1:30)))
  fit <- quickFit(twice, "laplace", block = rep(c("a", "b"), each = 30L), components = rep(c("x", "y"), 30L))
  draws <- parameterDraws(fit, 500L, seed = 1L)
  expect_identical(dimnames(draws$r), list(rownames(counts), c("a.x", "a.y", "b.x", "b.y"), NULL))
  expect_equal(
    apply(log(draws$r[, "a.x", ]), 1L, stats::sd),
    apply(log(draws$r[, "b.x", ]), 1L, stats::sd),
    tolerance = 0.1
  )
  expect_lt(abs(stats::cor(draws$r[1L, "a.x", ], draws$r[1L, "b.x", ])), 0.2)
  expect_equal(
    linear(twice, fit),
    linear(twice, quickFit(twice, "map", block = fit$data$block, components = rep(c("x", "y"), 30L))),
    tolerance = 0.1
  )
  chains <- quickFit(twice, "mcmc", sharedP = TRUE, block = fit$data$block)
  expect_identical(c(table(chains$diagnostics$parameters$parameter)), c(capture = 60L, p = 2L, r = 30L))
})

test_that("new cells follow each draw along the ridge", {
  counts <- smallCounts()
  fit <- fitPosterior(counts[, 1:10], inference = "laplace", seed = 1L)
  new <- counts[rev(seq_len(nrow(counts))), 61:90]
  renamed <- `colnames<-`(counts[, 1:10], letters[1:10])
  expect_equal(unname(linear(renamed[120:1, ], fit)), unname(linear(counts[120:1, 1:10], fit)), tolerance = 0.01)
  expect_true(all(is.finite(linear(new, fit, summary = "variance"))))
})

test_that("preserving correlations gives each data set parameters of its own", {
  counts <- tinyCounts()
  map <- fitPosterior(counts)
  fit <- quickFit(counts, "laplace")
  draw <- function(...) drawCounts(counts, ..., seed = 3L, verbose = FALSE)
  expect_identical(draw(map, 3L), draw(fit, 3L))
  expect_identical(draw(fit)[[1L]], denoise(counts, fit, "sample", seed = 3L, verbose = FALSE))
  expect_identical(draw(fit, 2L, FALSE)[1:2], c(draw(map, 1L, FALSE), draw(fit, 2L)[2L]))
  expect_identical(attr(draw(fit, 2L, FALSE), "made")$parameterSource, c("map", "posterior_sample_1"))
  # Each total follows its own draw's captures; at fixed parameters the totals vary less.
  totals <- function(...) vapply(draw(map, 200L, ...), sum, 0)
  captures <- colMeans(log(parameterDraws(fit, 200L, seed = 3L)$capture))
  expect_lt(stats::cor(totals(TRUE), captures), -0.7)
  expect_lt(stats::sd(totals(FALSE)), stats::sd(totals(TRUE)) / 1.5)
  expectRefusal(drawCounts(counts[, 1:5], map), "set `preserveCorrelations = FALSE`")
  expect_identical(dim(drawCounts(counts[, 1:5], fit, verbose = FALSE)[[1L]]), c(15L, 5L))
})

test_that("chains that are too short or too bold are reported", {
  counts <- tinyCounts()
  expect_warning(
    short <- quickFit(counts, "mcmc", samples = 10L),
    "R-hat up to .* an effective sample size of",
    class = "limpid_warning"
  )
  expect_warning(parameterDraws(short, 21L), "20 MCMC samples, so some are used more than once")
  expect_false(anyDuplicated(parameterDraws(short, 20L)$r[1L, ]) > 0L)
  expect_warning(quickFit(counts, "mcmc", model = "zinbvcp", acceptance = 0.1), "divergences in .* `acceptance`")
})

test_that("bad requests are refused by name, and damaged fits noticed", {
  counts <- tinyCounts()
  expectRefusal(fitPosterior(counts, rank = 2L), "`rank` belongs to SVI")
  expectRefusal(fitPosterior(counts, inference = "svi", rank = 65L), "`rank` must be")
  expectRefusal(fitPosterior(counts, inference = "mcmc", chains = 1000L, samples = 1e6), "above the limit")
  expectRefusal(parameterDraws(fitPosterior(counts)), "Give its counts as `x`")
  expectRefusal(parameterDraws(knownPosterior(1, 0.5)), "no uncertainty")
  expectRefusal(parameterDraws(counts), "`fit` must be")
  fit <- quickFit(counts, "laplace")
  withr::with_options(list(limpid.maxDense = 1000), expectRefusal(parameterDraws(fit, 100L), "above the limit"))
  fit$uncertainty[[1L]]$guide$frame <- 1
  expectRefusal(parameterDraws(fit), "damaged")
})
