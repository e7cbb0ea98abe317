# The loss, the gradients and the optimiser are compared with the same reference in the core's tests.

readFixture <- function(name) jsonlite::fromJSON(sharedPath("reference", "decipher", name))

# The reference's weights, in a fit of the same shape. Its matrices are outputs x inputs.
referenceFit <- function(counts) {
  theirs <- readFixture("step.json")$weights
  weights <- list(
    encoderZ.genes.weights = theirs$E1.linear0.weight,
    encoderV.genes.weights = theirs$E2.linear0.weight[, -(1:3)],
    encoderV.latent.weights = t(theirs$E2.linear0.weight[, 1:3]),
    prior.hidden1.weights = t(theirs$D1.linear0.weight),
    decoder.output.weights = t(theirs$D2.linear0.weight),
    decoder.output.bias = theirs$D2.linear0.bias,
    decoder.logSizes = theirs$t
  )
  hidden <- c(E1 = "encoderZ.hidden", E2 = "encoderV.hidden", D1 = "prior.hidden1")
  parts <- c(
    bias = "linear0.bias",
    scale = "bn.weight",
    shift = "bn.bias",
    mean = "bn.running_mean",
    variance = "bn.running_var"
  )
  for (net in names(hidden)) {
    weights[paste0(hidden[[net]], ".", names(parts))] <- theirs[paste0(net, ".", parts)]
    output <- sub("hidden.?", "output.", hidden[[net]])
    weights[[paste0(output, "weights")]] <- t(theirs[[paste0(net, ".linear1.weight")]])
    weights[[paste0(output, "bias")]] <- theirs[[paste0(net, ".linear1.bias")]]
  }
  fit <- fitDecipher(counts, dimZ = 3, layersV = 5, epochs = 1, verbose = FALSE)
  testthat::expect_setequal(names(weights), names(fit$network$weights))
  fit$network$weights <- weights
  .sealFit(fit)
}

# The reference is in single precision; its tolerance is relative to an array's largest value.
expectReference <- function(found, expected) {
  testthat::expect_identical(c(is.na(unname(found))), c(is.na(expected)))
  testthat::expect_lt(max(abs(found - expected), na.rm = TRUE), 1e-5 * max(abs(expected), na.rm = TRUE))
}

test_that("all that follows training matches scvi-tools", {
  expected <- readFixture("downstream.json")
  x <- SingleCellExperiment::SingleCellExperiment(list(counts = t(expected$x)))
  x <- runDecipher(x, referenceFit(x))
  expectReference(spaceOf(x, "decipherV"), expected$v)
  expectReference(spaceOf(x, "decipherZ"), expected$z)
  expectReference(t(assayOf(linear(x, "decipher"))), expected$imputed)
  expectReference(as.matrix(geneCovariances(x)[c("v1", "v2")]), expected$cov_v)
  expectReference(as.matrix(geneCovariances(x)[c("z1", "z2", "z3")]), expected$cov_z)

  rotated <- rotateDecipher(x, expected$y1, expected$y2)
  expectReference(getFit(rotated)$rotation$matrix, expected$rotation)
  expectReference(spaceOf(rotated, "decipherV"), expected$v_rotated)
  expectReference(spaceOf(rotated, "decipherZ"), expected$z_flipped)

  # The reference's trajectory lies in the unrotated space, and rotating must change neither times nor patterns.
  for (object in list(x, rotated)) {
    object <- runTrajectory(object, expected$cluster, expected$path)
    expectReference(S4Vectors::metadata(object)$limpid.trajectories$trajectory$points, expected$points)
    expectReference(object$trajectory.time, expected$decipher_time)
    patterns <- genePatterns(object)
    expectReference(patterns$time, rep(expected$times, 12L))
    expectReference(patterns$mean, c(expected$pattern_mean))
  }
})

test_that("Decipher fits paul15 as well as the authors' package", {
  counts <- readShared("paul15")
  held <- scan(sharedPath("reference", "decipher", "paul15_validation_rows.txt"), quiet = TRUE)
  clusters <- utils::read.delim(sharedPath("data", "paul15", "cells.tsv"))$cluster
  fit <- fitDecipher(counts, validation = seq_len(ncol(counts)) %in% held, seed = 1)
  spaces <- predict(fit, counts)
  # The authors' package reaches 1966.3, 0.659 and 0.728.
  expect_lt(min(fit$training$losses), 1972)
  expect_gt(voteAccuracy(spaces$v, clusters), 0.62)
  expect_gt(voteAccuracy(spaces$z, clusters), 0.71)
})

test_that("from the ducts of the pancreas to its beta cells, stages and markers fall in order", {
  x <- SingleCellExperiment::SingleCellExperiment(list(counts = readShared("pancreas_endo")))
  x$stage <- utils::read.delim(sharedPath("data", "pancreas_endo", "cells.tsv"))$cell_type
  stages <- c("Ductal", "Ngn3 low EP", "Ngn3 high EP", "Pre-endocrine", "Beta")
  x <- runTrajectory(runDecipher(x, seed = 1), "stage", start = "Ductal", end = "Beta", verbose = FALSE)
  expect_false(is.unsorted(tapply(x$trajectory.time, x$stage, stats::median)[stages], strictly = TRUE))
  patterns <- genePatterns(x, genes = c("Spp1", "Neurog3", "Fev", "Ins2"))
  peaks <- vapply(split(patterns, patterns$gene), function(gene) gene$time[which.max(gene$mean)], 0)
  expect_identical(names(sort(peaks)), c("Spp1", "Neurog3", "Fev", "Ins2"))
})
