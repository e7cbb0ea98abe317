counts <- smallCounts()
fit <- fitLocal(counts, verbose = FALSE)

closedForm <- function(x, fit, genes, cells = seq_len(ncol(x)), depth = Matrix::colSums(x)) {
  rates <- function(summary, power) t(linear(x, fit, summary = summary)[genes, cells]) / depth[cells]^power
  means <- rates("mean", 1)
  covariances <- stats::cov.wt(means, method = "ML")$cov
  spreads <- sqrt(diag(covariances) + colMeans(rates("variance", 2)))
  structure(`diag<-`(covariances / outer(spreads, spreads), 1), cv = spreads / colMeans(means))
}

test_that("correlations are the closed form of the posterior's means and variances", {
  found <- geneCorrelations(counts, 30:1, fit = fit, threads = 1L)
  expect_equal(found, closedForm(counts, fit, 30:1))
  expect_identical(class(found), c("matrix", "array"))
  expect_identical(found, t(found))
  expect_identical(geneCorrelations(counts, 30:1, 90:1, fit, threads = 3L), found)
  expect_equal(geneCorrelations(counts, 1:9, c(5L, 5L, 40:60), fit), closedForm(counts, fit, 1:9, c(5L, 5L, 40:60)))

  depth <- Matrix::colSums(counts) * rep_len(2:3, 90L)
  blocked <- fitLocal(counts, depth = depth, block = rep_len(1:2, 90L), verbose = FALSE)
  expect_equal(geneCorrelations(counts, 1:9, fit = blocked), closedForm(counts, blocked, 1:9, depth = depth))
  mixture <- fitPosterior(counts, components = 2, seed = 1L, verbose = FALSE)
  expect_equal(geneCorrelations(counts[, 1:50], 1:9, fit = mixture), closedForm(counts[, 1:50], mixture, 1:9))
})

test_that("they are nearer to the truth than those of counts or of means", {
  x <- mockCells(nCells = 400L, nGenes = 200L, depth = 400, seed = 1L)
  counts <- assayOf(x, "counts")
  genes <- order(-Matrix::rowSums(counts))[1:80]
  ofShares <- function(values) stats::cor(t(as.matrix(values[genes, ])) / Matrix::colSums(values))
  error <- function(found) sqrt(mean((found - ofShares(assayOf(x, "truth")))^2))
  expect_lt(error(geneCorrelations(x, genes)), min(error(ofShares(counts)), error(ofShares(linear(counts, "local")))))
})

test_that("the fit is the one given, the one stored, or else the default", {
  genes <- c("gene009", "gene002")
  expected <- geneCorrelations(counts, genes, fit = fit)
  expect_identical(geneCorrelations(counts, genes, verbose = FALSE), expected)
  x <- denoised(smallCells(), fit)
  expect_identical(geneCorrelations(x[120:1, 90:1], genes), expected)
  x$isFirst <- seq_len(90L) <= 40L
  expect_identical(geneCorrelations(x[, 90:1], genes, "isFirst"), geneCorrelations(counts, genes, 1:40, fit))
  expectRefusal(geneCorrelations(x[, 1:40], genes), "choose with `cells`")
  x <- denoised(x, "dewakss", pcs = 5, k = 10, name = "smooth")
  expect_identical(geneCorrelations(x, genes, fit = "local"), expected)
  expectRefusal(geneCorrelations(x, genes), "Choose one with `fit`")
  expectRefusal(geneCorrelations(x, genes, fit = "smooth"), "need variances")
})

test_that("one gene, a repeated gene and a gene without counts each get a matrix", {
  expect_identical(c(geneCorrelations(counts, 3L, fit = fit)), 1)
  repeated <- geneCorrelations(counts, c(3L, 4L, 3L), fit = fit)
  expect_equal(unname(repeated[3L, ]), c(1, repeated[1L, 2L], 1))
  unseen <- rbind(counts, unseen = 0)
  for (fit in list(NULL, fitPosterior(unseen))) {
    expect_warning(
      found <- geneCorrelations(unseen, c(121L, 1:2), fit = fit, verbose = FALSE),
      "without any count: \"unseen\""
    )
    expect_identical(unname(found[1L, ]), c(1, 0, 0))
    expect_identical(is.na(attr(found, "cv")), c(unseen = TRUE, gene001 = FALSE, gene002 = FALSE))
  }
})

test_that("what has no answer, or no room, is refused", {
  expectRefusal(geneCorrelations(counts), "Give `genes`")
  expectRefusal(geneCorrelations(counts, 1:2, c(7L, 7L), fit), "`cells` selects one")
  # These counts would be refused too, if they were read.
  expectRefusal(geneCorrelations(-counts, rep(1L, 3e4)), "The correlations of 30,000 genes would take 7.2 GB")
  withr::local_options(limpid.maxMemory = 2e5)
  expectRefusal(geneCorrelations(counts, 1:120, fit = fit), "of working memory")
})
