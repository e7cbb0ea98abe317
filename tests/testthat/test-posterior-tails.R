# The prior of the latent odds, on a fine grid of their logarithm: list(odds, weights).
latentOdds <- function(r, mean, tail) {
  concentration <- 2 + (r + 1) / tail
  z <- seq(-120, 14, by = 0.04)
  log <- mean * (concentration - 1) * z - (mean * (concentration - 1) + concentration) * log1p(exp(z))
  list(odds = exp(z), weights = exp(log - max(log)) / sum(exp(log - max(log))))
}

# Bayes' rule by brute force: the posterior of the true count, as negative binomials above the count seen.
bayesTails <- function(u, r, theta, capture, tail, gate, integral) {
  latent <- latentOdds(r, if (integral) theta else theta * capture, tail)
  odds <- if (integral) latent$odds else latent$odds / capture
  weights <- c((1 - gate) * stats::dnbinom(u, r, mu = r * odds * capture), rep(gate * (u == 0), length(odds)))
  weights <- weights * latent$weights / sum(weights * latent$weights)
  odds <- c(odds * (1 - capture) / (1 + odds * capture), odds)
  size <- r + u
  mean <- sum(weights * size * odds)
  kept <- weights > 1e-9
  list(
    mean = u + mean,
    variance = sum(weights * (size * odds * (1 + odds) + (size * odds - mean)^2)),
    mass = function(m) {
      vapply(m - u, function(k) sum(weights[kept] * stats::dnbinom(k, size, mu = size * odds[kept])), 0)
    },
    cdf = function(m) vapply(m - u, function(k) sum(weights[kept] * stats::pnbinom(k, size, mu = size * odds[kept])), 0)
  )
}

test_that("the integral has the reference values", {
  cases <- utils::read.delim(sharedPath("reference", "posterior", "bnb.tsv"))
  fit <- knownPosterior(cases$r, 1 / (1 + cases$theta), cases$nu, tail = cases$omega, tailIntegral = TRUE)
  for (summary in c("mean", "variance")) {
    expect_lt(largestRelativeError(diag(denoise(diag(cases$u), fit, summary, "molecules")), cases[[summary]]), 1e-4)
  }
})

test_that("every summary follows from Bayes' rule, in closed form and by the integral", {
  withr::local_seed(1L)
  for (case in 1:40) {
    u <- sample(c(0, 0, 0, 1, 3, 20), 1L)
    given <- list(
      r = exp(stats::runif(1L, -1, 2.5)),
      theta = exp(stats::runif(1L, 0, 2.5)),
      capture = stats::runif(1L, 0.05, 0.5)
    )
    given <- c(given, tail = exp(stats::runif(1L, -3, 0)), gate = sample(c(0, 0.2), 1L), integral = case %% 2L == 0L)
    exact <- do.call(bayesTails, c(list(u), given))
    fit <- with(given, knownPosterior(r, 1 / (1 + theta), capture, if (gate > 0) gate, tail, integral))
    of <- function(summary, cells = 1L) c(denoise(matrix(u, 1L, cells), fit, summary, "molecules", seed = case))
    expect_equal(of("mean"), exact$mean, tolerance = 1e-4)
    expect_equal(of("variance"), exact$variance, tolerance = 1e-4)
    # Neighbouring counts can be all but tied, so it is the mode's probability that must be the largest.
    expect_equal(exact$mass(of("mode")), max(exact$mass(u:ceiling(1.5 * exact$mean))), tolerance = 1e-4)
    draws <- of("sample", 4000L)
    at <- unique(stats::quantile(draws, c(0.1, 0.3, 0.5, 0.7, 0.9, 0.99), type = 1L))
    # Kolmogorov-Smirnov at the level 1e-4.
    expect_lt(max(abs(stats::ecdf(draws)(at) - exact$cdf(at))), 2.23 / sqrt(4000))
  }
})

test_that("a vanishing tail is the negative binomial", {
  counts <- smallCounts()
  given <- coef(fitPosterior(counts, "zinbvcp"))
  for (integral in c(FALSE, TRUE)) {
    fit <- do.call(knownPosterior, c(given, tail = 0, tailIntegral = integral))
    for (summary in c("mean", "variance")) {
      expect_equal(
        linear(counts, fit, summary),
        linear(counts, do.call(knownPosterior, given), summary),
        tolerance = 1e-4
      )
    }
  }
})

test_that("planted tails are recovered, and none are found where there are none", {
  withr::local_seed(3L)
  r <- exp(stats::rnorm(120L, 1, 0.5))
  theta <- exp(stats::rnorm(120L, 4, 0.7))
  tail <- rep(c(1e-6, 1.5), 60L)
  odds <- outer(theta, stats::runif(2000L, 0.03, 0.2))
  concentration <- 2 + (r + 1) / tail
  latent <- stats::rgamma(length(odds), odds * (concentration - 1)) / stats::rgamma(length(odds), concentration)
  counts <- matrix(stats::rnbinom(length(odds), r, mu = r * latent), 120L)
  fitTails <- function(counts) fitPosterior(counts, tails = "bnb", totalMolecules = sum(r * theta))
  fit <- fitTails(counts)
  found <- coef(fit)
  expect_equal(stats::median(found$tail[tail > 1]), 1.5, tolerance = 0.15)
  expect_lt(stats::median(found$tail[tail < 1]), 0.1)
  expect_gt(mean((found$tail > 0.5) == (tail > 1)), 0.97)
  expect_lt(stats::median(abs(log(found$r / r))), 0.12)
  expect_lt(max(coef(fitTails(counts[tail < 1, ]))$tail), 0.05)

  alpha <- outer((1 / found$p - 1) * (1 + (found$r + 1) / found$tail), found$capture)
  concentration <- 2 + (found$r + 1) / found$tail
  masses <- lchoose(found$r + counts - 1, counts) +
    lbeta(alpha + counts, concentration + found$r) -
    lbeta(alpha, concentration)
  expect_equal(c(logLik(fit)), sum(masses), tolerance = 1e-8)
  expect_equal(logLik(fit, counts), logLik(fit), tolerance = 1e-8)
  expect_output(print(fit), "heavy tails")
  expectRefusal(fitPosterior(counts, tails = "t"), "`tails` must be one of")
  expectRefusal(fitPosterior(counts, tailIntegral = TRUE), "`tailIntegral` belongs to heavy tails")
  expectRefusal(knownPosterior(1, 0.5, tail = -1), "`tail` must be")
})
