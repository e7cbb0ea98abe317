test_that("densities are those of scvi-tools, with and without each cell's own component", {
  cells <- readFixture("input")
  means <- as.matrix(cells[paste0("mean", 1:4)])
  variances <- as.matrix(cells[paste0("var", 1:4)])
  own <- cbind(seq_len(nrow(cells)), as.integer(factor(cells$sample)))
  # The fixtures' tolerance for single precision.
  expectClose <- function(found, expected) {
    expect_identical(is.na(found), is.na(expected))
    expect_lte(max(abs(found - expected) - 1e-5 * abs(expected), na.rm = TRUE), 1e-3)
  }
  for (dof in c(Inf, 3, 7.5)) {
    form <- if (is.finite(dof)) paste0("t", dof) else "normal"
    expected <- as.matrix(readFixture(paste0("logq_", form))[paste0("s", 1:5)])
    expectClose(sampleDensity(means, cells$sample, variances, dof, leaveOut = FALSE), expected)
    expectClose(sampleDensity(means, cells$sample, variances, dof, at = means), expected)
    expected[own] <- readFixture(paste0("loo_", form))$logq_own_sample
    expectClose(sampleDensity(means, cells$sample, variances, dof), expected)
  }
})

test_that("with `k`, the test is limma's on the counts of nearest cells", {
  cells <- readFixture("replicates_input")
  samples <- readFixture("replicates_samples")
  design <- samples[match(cells$sample, samples$sample), ]
  for (pairing in c("unpaired", "paired")) {
    covariates <- if (pairing == "paired") design["donor"]
    found <- runAbundance(
      cells[-1L],
      cells$sample,
      design$group,
      c("b", "a"),
      NULL,
      covariates,
      k = 160,
      verbose = FALSE
    )
    expected <- readFixture(paste0("replicates_", pairing))
    for (field in c("effect", "t", "p", "fdr")) {
      expect_lt(largestRelativeError(found[[field]], expected[[field]]), 1e-7)
    }
  }
})

test_that("moderation is limma's, also when the variances are equal or mostly zero", {
  skip_if_not_installed("limma")
  withr::local_seed(1L)
  spread <- stats::rchisq(300L, 4) * exp(stats::rnorm(300L))
  for (variances in list(spread, stats::runif(300L, 1, 1.1), replace(spread, 1:200, 0), replace(spread, 1:5, 0))) {
    expected <- suppressWarnings(limma::squeezeVar(variances, 4))
    found <- .moderateVariances(variances, 4L)
    expect_equal(rep_len(found$variances, 300L), expected$var.post, tolerance = 1e-7)
    expect_equal(found$df, min(4 + expected$df.prior, 1200), tolerance = 1e-7)
  }
})

test_that("Salmonella raises enterocytes, and ten days of worms raise tuft cells", {
  cells <- utils::read.delim(sharedPath("data", "embeddings", "haber.tsv.gz"))
  summaryOf <- function(infection, type) {
    points <- cells[startsWith(names(cells), "PC_")]
    result <- runAbundance(points, cells$sample, cells$condition, c(infection, "Control"), verbose = FALSE)
    summary <- summarizeAbundance(result, cells$cell_type)
    expect_identical(as.character(summary$group[which.max(summary$effect)]), type)
    summary[summary$group == type, ]
  }
  expect_gt(summaryOf("Salmonella", "Enterocyte")$up, 0.5)
  expect_gt(summaryOf("Hpoly.Day10", "Tuft")$up, 0.5)
})

test_that("blood progenitors are depleted without Tal1", {
  cells <- utils::read.delim(sharedPath("data", "tal1_chimera", "cells.tsv"))
  points <- stats::prcomp(log1p(t(as.matrix(readShared("tal1_chimera"))) / cells$size_factor), rank. = 20L)$x
  expect_warning(
    result <- runAbundance(points, cells$sample, cells$condition, c("Tal1_KO", "WT"), verbose = FALSE),
    "two samples against two"
  )
  blood <- result[startsWith(cells$cell_type, "Blood"), ]
  expect_true(all(blood$fdr < 0.1 & blood$effect < -1 & blood$logRatio < 0))
})
