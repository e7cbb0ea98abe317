test_that("simulated counts follow the model, with and without capture and gate", {
  r <- c(a = 0.4, b = 3, c = 20)
  p <- c(0.02, 0.1, 0.5)
  gate <- c(0, 0.3, 0.1)
  fit <- knownPosterior(r, p, rep(c(0.1, 0.4), 5000L), gate)
  expectLaw <- function(draws, cdf) {
    # Kolmogorov-Smirnov at the level 1e-4.
    expect_lt(max(abs(stats::ecdf(draws)(unique(draws)) - cdf(unique(draws)))), 2.23 / sqrt(length(draws)))
  }
  true <- simulate(fit, 2L, seed = 1L)
  seen <- simulate(fit, seed = 1L, biological = FALSE)[[1L]]
  for (gene in 1:3) {
    expectLaw(true[[2L]][gene, ], function(k) stats::pnbinom(k, r[gene], p[gene]))
    mean <- 0.4 * r[gene] * (1 / p[gene] - 1)
    expectLaw(seen[gene, c(FALSE, TRUE)], function(k) {
      gate[gene] + (1 - gate[gene]) * stats::pnbinom(k, r[gene], mu = mean)
    })
  }
  expect_identical(dimnames(seen), list(names(r), NULL))
  expect_lt(abs(stats::cor(true[[1L]][2L, ], true[[2L]][2L, ])), 0.04)
  lazy <- simulate(fit, 2L, 1L, genes = c("c", "a"), output = "lazy", threads = 1L)
  expect_identical(as.matrix(lazy[[2L]]), true[[2L]][c("c", "a"), ])
  expect_identical(withr::with_seed(1L, simulate(fit)), withr::with_seed(1L, simulate(fit)))
  expectRefusal(simulate(fit, 0L), "`nsim` must be")
  expectRefusal(simulate(fit, capture = 1), "cannot use \"capture\"")
})

test_that("heavy tails keep the mean and multiply the variance", {
  fit <- knownPosterior(4, 0.2, rep(0.5, 1e5), tail = 0.5)
  for (odds in c(4, 2)) {
    draws <- c(simulate(fit, seed = 1L, biological = odds == 4)[[1L]])
    expect_equal(mean(draws), 4 * odds, tolerance = 0.01)
    expect_equal(stats::var(draws), 1.5 * 4 * odds * (1 + odds), tolerance = 0.04)
  }
})

test_that("a mixture draws components from its weights, and a posterior fit draws its parameters", {
  withr::local_seed(1L)
  isFirst <- rep(c(TRUE, FALSE), c(300L, 100L))
  counts <- matrix(stats::rpois(20L * 400L, ifelse(outer(1:20 <= 10L, isFirst, "=="), 20, 1)), 20L)
  simulated <- simulate(fitPosterior(counts, components = isFirst), biological = FALSE)[[1L]]
  looksFirst <- colSums(simulated[1:10, ]) > colSums(simulated[11:20, ])
  expect_equal(mean(looksFirst), 0.75, tolerance = 0.1)
  expect_lt(abs(stats::cor(looksFirst, isFirst)), 0.2)

  fit <- fitPosterior(counts[, 1:10], inference = "laplace")
  draws <- parameterDraws(fit, 100L, seed = 2L)
  expect_gt(stats::cor(vapply(simulate(fit, 100L, 2L), sum, 0), colSums(draws$r * (1 / draws$p - 1))), 0.9)
})

test_that("the predictive check covers counts from the model, and shows a gene that is not", {
  withr::local_seed(2L)
  counts <- matrix(stats::rnbinom(40L * 600L, 2, mu = 1:40 / 2), 40L, dimnames = list(paste0("g", 1:40), NULL))
  counts["g1", ] <- rep(c(1, 40), 300L)
  fit <- fitPosterior(counts)
  inside <- function(table) mean(table$observed >= table$lower & table$observed <= table$upper)
  usual <- plot(fit, counts, genes = 2:40)
  expect_gt(inside(usual$data), 0.93)
  expect_identical(
    c(tapply(usual$data$observed, usual$data$gene, sum)),
    stats::setNames(rep(600L, 39L), paste0("g", 2:40))
  )
  expect_lt(inside(plot(fit, counts, "g1")$data), 0.3)
  expect_identical(nlevels(ggplot2::layer_data(plot(fit, counts, nsim = 5L))$PANEL), 9L)
  expectRefusal(plot(fit, genes = "g1"), "needs counts")
})
