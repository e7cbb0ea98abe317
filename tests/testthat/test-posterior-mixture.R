# Three kinds of cell, each with 15 markers among 90 genes: list(counts, kind, means, expected).
plantKinds <- function(nCells, fold = 6) {
  withr::local_seed(4L)
  kind <- sample(3L, nCells, TRUE, c(0.5, 0.3, 0.2))
  means <- exp(stats::rnorm(90L, 3, 0.5)) * fold^outer(0:89 %/% 15L, 1:3, "==")
  means <- 3000 * prop.table(means, 2L)
  expected <- sweep(means[, kind], 2L, stats::runif(nCells, 0.03, 0.12), "*")
  counts <- matrix(stats::rnbinom(length(expected), 3, mu = expected), 90L)
  dimnames(counts) <- list(paste0("gene", 1:90), paste0("cell", seq_len(nCells)))
  list(counts = counts, kind = kind, means = means, expected = expected)
}

fitKinds <- function(counts, components, ...) {
  fitPosterior(counts, components = components, totalMolecules = 3000, seed = 1L, ...)
}

test_that("planted components are recovered, in the fitted cells and in new ones", {
  planted <- plantKinds(900L)
  fit <- fitKinds(planted$counts[, 1:600], 3L)
  found <- coef(fit)
  agreement <- table(planted$kind[1:600], max.col(found$responsibilities))
  order <- max.col(agreement)
  expect_gt(sum(agreement[cbind(1:3, order)]), 595L)
  expect_equal(unname(found$weights[order]), tabulate(planted$kind[1:600]) / 600, tolerance = 0.01)
  expect_lt(stats::median(abs(log((found$r * (1 / found$p - 1))[, order] / planted$means))), 0.08)
  expect_identical(dimnames(found$responsibilities), list(colnames(planted$counts)[1:600], c("1", "2", "3")))
  expect_identical(fitKinds(planted$counts[, 1:600], 3L, threads = 1L), fit)

  new <- planted$counts[, 601:900]
  # The posterior mean at the planted parameters.
  exact <- (3 + new) / (1 + 3 / planted$expected[, 601:900])
  error <- function(fit) mean(log(linear(new, fit) / exact)^2)
  expect_lt(error(fit), error(fitKinds(planted$counts[, 1:600], 1L)) / 4)
  expect_output(print(fit), "3 components")
  expect_identical(nrow(ggplot2::layer_data(plot(fit))), 3L * 90L + 600L)
})

test_that("responsibilities are Bayes' rule, and weigh the components' posteriors", {
  # Weak markers leave many cells in doubt.
  planted <- plantKinds(300L, fold = 1.5)
  counts <- planted$counts
  labels <- replace(letters[planted$kind], 201:300, NA)
  fit <- fitKinds(counts, labels, model = "zinbvcp", labelConfidence = 2)
  found <- coef(fit)
  each <- lapply(1:3, function(k) knownPosterior(found$r[, k], found$p[, k], found$capture, found$gate[, k]))
  joint <- vapply(1:3, FUN.VALUE = double(300L), function(k) {
    mass <- stats::dnbinom(counts, found$r[, k], mu = outer(found$r[, k] * (1 / found$p[, k] - 1), found$capture))
    found$weights[k] * exp(colSums(log((1 - found$gate[, k]) * mass + found$gate[, k] * (counts == 0))))
  })
  expect_equal(c(logLik(fit)), sum(log(rowSums(joint))), tolerance = 1e-8)
  expect_equal(logLik(fit, counts), logLik(fit), tolerance = 1e-8)
  shares <- prop.table(joint * exp(2 * vapply(letters[1:3], function(k) labels %in% k, logical(300L))), 1L)
  expect_equal(unname(found$responsibilities), unname(shares), tolerance = 1e-6)
  expect_gt(sum(apply(shares, 1L, max) < 0.9), 10L)

  of <- function(fit, summary, ...) denoise(counts, fit, summary, "molecules", verbose = FALSE, ...)
  weigh <- function(value) Reduce(`+`, lapply(1:3, function(k) sweep(value(each[[k]]), 2L, shares[, k], "*")))
  mean <- weigh(function(one) of(one, "mean"))
  expect_equal(of(fit, "mean"), mean, tolerance = 1e-6)
  expect_equal(
    of(fit, "variance"),
    weigh(function(one) of(one, "variance") + (of(one, "mean") - mean)^2),
    tolerance = 1e-6
  )

  # A mode takes a cell's likeliest component, and a draw takes one component for the whole cell.
  matches <- function(...) vapply(each, function(one) colSums(of(one, ...) != of(fit, ...)) == 0, logical(300L))
  expect_true(all(matches("mode")[cbind(1:300, max.col(shares))]))
  chosen <- Reduce(`+`, lapply(1:40, function(seed) matches("sample", seed = seed)))
  expect_true(all(rowSums(chosen) == 40L))
  expect_lt(max(abs(chosen / 40 - shares)), 0.3)
})

test_that("labels come from a column, and blocks are mixed apart", {
  planted <- plantKinds(200L)
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = planted$counts))
  sce$type <- factor(c("T/NK", "B", "5% mono")[planted$kind], c("T/NK", "unused", "B", "5% mono"))
  block <- rep(1:2, 100L)
  fit <- fitKinds(sce, "type", block = block)
  expect_identical(colnames(coef(fit)$responsibilities), c("T/NK", "B", "5% mono"))
  expect_identical(
    linear(planted$counts, fit)[, block == 2L],
    linear(planted$counts[, block == 2L], fitKinds(sce[, block == 2L], "type"))
  )
  # One block lacks a label altogether.
  lacking <- fitKinds(sce, "type", block = planted$kind == 1L, inference = "laplace", draws = 3L)
  expect_identical(unname(coef(lacking)$weights[4:6]), c(1, 0, 0))
  expect_true(all(is.finite(linear(planted$counts, lacking))))

  expectRefusal(fitKinds(sce, 0L), "`components` must be")
  expectRefusal(fitKinds(sce, "kind"), "not a cell column")
  expectRefusal(fitKinds(sce, rep("a", 200L)), "has 1 distinct label")
  expectRefusal(fitKinds(sce[, 1:4], 5L), "more than the cells of `x`")
  expectRefusal(fitKinds(sce, replace(sce$type, block == 2L, NA), block = block), "labels no cell of block \"2\"")
})
