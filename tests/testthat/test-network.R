quickly <- function(fit, x, ..., seed = 1L) fit(x, epochs = 20L, ..., seed = seed, verbose = FALSE)

for (method in c("decipher", "vae")) {
  fitOf <- list(decipher = fitDecipher, vae = fitVae)[[method]]

  test_that(paste(method, "gives the same bits on any threads, and others for another seed"), {
    fit <- quickly(fitOf, smallCounts(), threads = 1)
    expect_identical(quickly(fitOf, smallCounts(), threads = 3), fit)
    expect_identical(quickly(fitOf, as.matrix(smallCounts()))$network, fit$network)
    expect_false(identical(quickly(fitOf, smallCounts(), seed = 2)$network, fit$network))
    expect_identical(predict(fit, smallCounts(), threads = 3), predict(fit, smallCounts(), threads = 1))
  })

  test_that(paste(method, "matches genes by name, and embeds each cell on its own"), {
    counts <- smallCounts()
    fit <- quickly(fitOf, counts, subsetRow = 11:120)
    spaces <- predict(fit, counts)
    expect_named(spaces, c(if (method == "decipher") "v", "z", "zVar"))
    expect_true(all(spaces$zVar > 0))
    other <- rbind(counts[120:11, c(70, 3, 3)], extra = 5)
    expect_identical(predict(fit, other), lapply(spaces, function(space) space[c(70, 3, 3), ]))
    expect_identical(predict(fit, counts[, 5, drop = FALSE])$z, spaces$z[5, , drop = FALSE])
    expectRefusal(predict(fit, counts[-fit$rows[2:3], ]), "`x` lacks 2 of the network's")
    expectRefusal(predict(fit, unname(as.matrix(counts[, 1:5]))), "no names to match by")
    expectRefusal(predict(fit, newdata = counts), "as `x`")
    counts[11:120, 4] <- 0
    expectRefusal(predict(fit, counts), "1 cell without any count in the network's")
  })

  test_that(paste(method, "imputes its genes at their depth, and keeps the others"), {
    counts <- smallCounts()
    fit <- quickly(fitOf, counts, subsetRow = 11:120)
    impute <- function(x, ...) {
      expect_warning(values <- linear(x, fit, ...), "observed values are kept", class = "limpid_warning")
      values
    }
    values <- impute(counts)
    expect_identical(values[1:10, ], as.matrix(counts[1:10, ]))
    expect_equal(colSums(values[11:120, ]), Matrix::colSums(counts[11:120, ]), tolerance = 1e-5)
    lazy <- impute(counts, output = "lazy")
    expect_identical(as.matrix(lazy), values)
    expect_identical(as.matrix(lazy[c(90, 2, 90, 15), c(40, 1, 40)]), values[c(90, 2, 90, 15), c(40, 1, 40)])
    expect_identical(impute(counts[120:1, 9:5]), values[120:1, 9:5])
    expect_identical(impute(counts, genes = 3), values[3, , drop = FALSE])
    expectRefusal(linear(counts, fit, genes = c("gene020", "gene003")), "would leave as observed: \"gene003\"")
    expect_identical(linear(counts, fit, genes = "gene020"), values[20L, , drop = FALSE])
    # Before any training, which would diverge.
    expectRefusal(linear(counts, method, genes = "gene003", subsetRow = 11:120, learningRate = 1e3), "`subsetRow`")
    expect_warning(logs <- denoise(counts, fit), "not fitted on \\d+ genes")
    depth <- Matrix::colSums(counts)
    expect_equal(logs, log2(1 + sweep(values, 2L, mean(depth) / depth, "*")))
  })

  test_that(paste(method, "stops early, keeps its best epoch, and comes nearer the truth than gene means"), {
    x <- mockCells(nCells = 600, nGenes = 150, depth = 600, seed = 2)
    expect_silent(fit <- fitOf(x, seed = 1))
    training <- fit$training
    expect_true(training$stoppedEarly)
    expect_length(training$validation, 60L)
    expect_identical(training$keptEpoch, which.min(training$losses))
    # The VAE's warm-up depends on `epochs`.
    if (method == "decipher") {
      expect_identical(fitOf(x, epochs = training$keptEpoch, seed = 1, verbose = FALSE)$network, fit$network)
    }
    error <- function(values) mean((sqrt(values) - sqrt(assayOf(x, "truth")))^2)
    counts <- SingleCellExperiment::counts(x)
    means <- outer(Matrix::rowSums(counts), Matrix::colSums(counts)) / sum(counts)
    expect_lt(error(assayOf(linear(x, fit))), 0.6 * error(means))
    expect_output(print(fit), "stopped early")
    expect_equal(ggplot2::layer_data(plot(fit))$y, training$losses)
  })

  test_that(paste(method, "recovers the simulation's noise, a Gamma of shape 8, from few cells or many"), {
    for (nCells in c(400, 3000)) {
      counts <- SingleCellExperiment::counts(mockCells(nCells, nGenes = 100, nSamples = 1, depth = 600, seed = 2))
      theta <- coef(fitOf(counts, seed = 1))$theta
      expect_equal(stats::median(theta[Matrix::rowMeans(counts)[names(theta)] > 3]), 8, tolerance = 0.25)
    }
  })

  test_that(paste(method, "refuses bad input before training"), {
    counts <- smallCounts()
    expectRefusal(fitOf(log1p(counts)), "are not counts")
    expectRefusal(fitOf(scale(as.matrix(counts))), "negative value")
    expectRefusal(fitOf(cbind(counts, empty = 0)), "1 cell without any count: \"empty\"")
    expectRefusal(fitOf(counts[, 1:9]), "needs at least 10")
    expectRefusal(fitOf(counts, subsetRow = 1), "at least 2 genes")
    expectRefusal(fitOf(counts, subsetRow = order(Matrix::rowSums(counts))[1:20]), "without any count in the network")
    expectRefusal(denoise(counts, method, block = rep(1:2, 45)), "takes no `block`")
    bad <- list(dimZ = 0, epochs = 1.5, layersZ = -1, learningRate = 0, batchSize = 1, patience = NA, validation = 0.9)
    for (name in names(bad)) {
      expectRefusal(do.call(fitOf, c(list(counts), bad[name])), paste0("`", name, "` must be"))
    }
    expectRefusal(fitOf(counts, validation = rep(TRUE, 90)), "at most half")
  })

  test_that(paste(method, "copes with few cells, identical cells, huge counts and no validation"), {
    counts <- as.matrix(smallCounts())
    for (odd in list(counts[, 1:10], counts[, rep(1L, 30L)], counts * 1e6, counts[order(-rowSums(counts))[1:2], ])) {
      fit <- quickly(fitOf, odd, assumeCounts = TRUE)
      expect_true(all(is.finite(c(unlist(predict(fit, odd)), linear(odd, fit)))))
    }
    expect_silent(fit <- fitOf(counts, epochs = 7, validation = 0))
    expect_identical(fit$training[c("keptEpoch", "validation")], list(keptEpoch = 7L, validation = integer()))
    expect_identical(quickly(fitOf, rbind(none = 0, counts))$network, quickly(fitOf, counts)$network)
  })
}

test_that("a loss that is not finite is an error with a cure", {
  expectRefusal(fitVae(smallCounts(), learningRate = 1000, seed = 1), "Lower `learningRate`")
})

test_that("damaged fits are refused", {
  fit <- quickly(fitDecipher, smallCounts())
  damage <- function(...) predict(utils::modifyList(fit, list(network = list(...))), smallCounts())
  expectRefusal(damage(weights = list(decoder.logSizes = NaN)), "damaged")
  expectRefusal(damage(weights = list(decoder.output.bias = 1)), "damaged")
  expectRefusal(damage(dimZ = 2e9), "damaged")
  fit$network$weights <- lapply(fit$network$weights, `*`, 1e30)
  expectRefusal(predict(.sealFit(fit), smallCounts()), "overflows")
})

test_that("a saved fit gives the same embedding in a new process, on shuffled genes", {
  skip_if_not_installed("callr")
  x <- rotateDecipher(smallDecipher(), "pseudotime")
  vae <- quickly(fitVae, x, batch = "sample")
  file <- withr::local_tempfile()
  saveRDS(list(fits = list(getFit(x), vae), counts = smallCounts()[sample(120), ]), file)
  found <- callr::r(args = list(file), function(file) {
    loadNamespace("limpid")
    saved <- readRDS(file)
    lapply(saved$fits, stats::predict, saved$counts)
  })
  expect_identical(unname(found[[1L]]), lapply(paste0("decipher", c("V", "Z", "ZVar")), spaceOf, x = x))
  expect_identical(found[[2L]], predict(vae, x))
})

test_that("a whole transcriptome is cut to its variable genes, and no cell is left empty", {
  x <- mockCells(nCells = 300, nGenes = 7000, depth = 2e4, seed = 1)
  counts <- SingleCellExperiment::counts(x)
  expect_message(fit <- fitDecipher(counts, epochs = 1, validation = 0), "the 2,000 most variable")
  shares <- log(sweep(assayOf(x, "truth"), 2L, Matrix::colSums(counts), "/"))
  spread <- apply(rowsum(t(shares), x$cellType) / tabulate(x$cellType), 2L, stats::sd)
  expect_gt(mean(which(spread > 0.5 & Matrix::rowMeans(counts) > 1) %in% fit$rows), 0.9)

  dull <- setdiff(order(Matrix::rowSums(counts)), fit$rows)[1000L]
  counts[, 1L] <- as.double(seq_len(7000L) == dull)
  expect_true(dull %in% fitDecipher(counts, epochs = 1, verbose = FALSE)$rows)
})

test_that("the VAE's batch covariate mixes batches, and is needed only to decode", {
  x <- mockCells(nCells = 600, nGenes = 150, depth = 600, seed = 3)
  x$run <- rep(c("one", "two"), 300L)
  counts <- as.matrix(SingleCellExperiment::counts(x))
  shifted <- order(-rowSums(counts))[1:10]
  counts[shifted, x$run == "two"] <- withr::with_seed(1L, stats::rbinom(3000L, counts[shifted, x$run == "two"], 0.3))
  SingleCellExperiment::counts(x) <- counts
  expect_gt(voteAccuracy(runVae(counts, seed = 1)$z, x$run), 0.95)
  x <- runVae(x, batch = "run", seed = 1)
  expect_lt(voteAccuracy(spaceOf(x, "vae"), x$run), 0.7)
  expect_gt(voteAccuracy(spaceOf(x, "vae"), x$cellType), 0.85)

  fit <- getFit(x)
  values <- linear(counts, fit)
  expect_identical(linear(counts[, 8:3], fit), values[, 8:3])
  inTwo <- linear(counts, fit, batch = "two")
  expect_identical(inTwo[, x$run == "two"], values[, x$run == "two"])
  expect_lt(sum(inTwo[shifted, x$run == "one"]), 0.7 * sum(values[shifted, x$run == "one"]))

  colnames(x) <- colnames(counts) <- paste0("new", 1:600)
  expect_identical(unname(predict(fit, counts[, 1:4])$z), unname(spaceOf(x, "vae")[1:4, ]))
  expect_identical(unname(assayOf(linear(x[, 1:4], fit))), unname(values[, 1:4]))
  expect_identical(unname(linear(counts[, 1:4], fit, batch = x$run[1:4])), unname(values[, 1:4]))
  expectRefusal(linear(counts[, 1:4], fit), "Give their batches with `batch`")
  expectRefusal(linear(counts[, 1:2], fit, batch = c("one", "three")), "that the fit lacks: \"three\"")
  expectRefusal(fitVae(x, batch = "plate"), "not a cell column")
  expectRefusal(fitVae(x, batch = replace(x$run, 2L, NA)), "missing or empty")
  expectRefusal(linear(counts, quickly(fitVae, counts), batch = x$run), "has no batches")
})

test_that("denoise() reuses a stored network only on its counts and without settings", {
  x <- smallDecipher()
  fit <- getFit(x)
  expect_identical(getFit(linear(x, "decipher")), fit)
  expect_identical(getFit(linear(x, "decipher", seed = 1)), fit)
  expect_identical(assayOf(linear(x, "decipher")), linear(smallCounts(), fit))
  fitFor <- function(x, ...) getFit(linear(x, "decipher", ...), "denoised")
  expect_identical(fitFor(x, epochs = 2)$settings$epochs, 2L)
  expect_identical(fitFor(x[, 1:20]), fit)
  expect_identical(fitFor(x[1:100, 1:20])$data$dim, c(100L, 20L))
  expect_identical(fitFor(withAssay(x, "counts", smallCounts(2L))[, 1:20])$data$dim, c(120L, 20L))
  expect_identical(fitFor(x, seed = 2)$training$seed, 2L)

  SingleCellExperiment::counts(x)[1:5, ] <- SingleCellExperiment::counts(x)[1:5, ] / 2
  expect_warning(x <- smallDecipher(x), "fractional")
  expect_warning(expect_identical(getFit(linear(x, "decipher")), getFit(x)), "fractional")
})

test_that("only an embedding's network is reused, and with the depth that it was given", {
  x <- linear(smallCells(), "vae", epochs = 1L)
  expect_identical(getFit(linear(x, "vae"))$settings$epochs, 400L)
  x <- runVae(smallCells(), epochs = 1L, depth = seq(400, 900, length.out = 90L), verbose = FALSE)
  expect_identical(assayOf(denoise(x, "vae")), assayOf(denoise(x, from = "vae")))
})
