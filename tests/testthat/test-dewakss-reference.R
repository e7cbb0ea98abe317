# Against dewakss 0.99rc2020 on fixed inputs, within the tolerances that come with its output, and against the paper.

readTable <- function(file, ...) utils::read.delim(sharedPath("reference", "dewakss", file), check.names = FALSE, ...)

expressed <- function(counts, repeated) {
  seen <- Matrix::rowSums(counts > 0)
  counts[seen > 10 & (!repeated | 10 * Matrix::rowSums(counts) > 11 * seen), ]
}

referenceInput <- function(name) {
  if (name == "rnamix") {
    expressed(readShared("cellbench_rnamix_sortseq"), TRUE)
  } else {
    expressed(readShared("paul15")[, 1:600], FALSE)
  }
}

for (name in c("rnamix", "paul15")) {
  rowsOf <- function(file) {
    table <- readTable(file)
    table[table$input == name, ]
  }
  slice <- list(rnamix = list(pcs = 4, k = 80), paul15 = list(pcs = 20, k = 30))[[name]]

  test_that(paste(name, "has the reference's input and PCA"), {
    counts <- referenceInput(name)
    values <- freemanTukey(counts)
    expected <- rowsOf("inputs.tsv")
    expect_identical(dim(values), c(expected$genes, expected$cells))
    expect_equal(
      c(sum(values), sum(values^2) / length(values)),
      c(expected$sum, expected$mean_square),
      tolerance = 1e-6
    )
    variances <- fitDewakss(counts, pcs = 20, k = 10, steps = 1)$variances
    expect_lt(largestRelativeError(variances, rowsOf("pca_variance.tsv")$variance), 1e-5)
  })

  test_that(paste(name, "has the reference's MSEs"), {
    counts <- referenceInput(name)
    for (expected in split(rowsOf("mse_grid.tsv"), ~symmetrize)) {
      search <- function(rows, ...) {
        fitDewakss(
          counts,
          rows$n_pcs,
          rows$n_neighbors,
          rows$mode,
          rows$decay,
          symmetrize = rows$symmetrize[1L],
          verbose = FALSE,
          ...
        )
      }
      found <- merge(
        expected,
        as.data.frame(search(expected, steps = 1:2, exhaustive = TRUE)),
        by.x = c("n_pcs", "n_neighbors", "mode", "decay", "iteration"),
        by.y = c("pcs", "k", "mode", "decay", "steps")
      )
      expect_identical(nrow(found), sum(expected$iteration <= 2L))
      expect_lt(largestRelativeError(found$mse.y, found$mse.x), 1e-5)

      # The reference's third iteration squares the two-step graph.
      for (row in split(expected[expected$iteration == 3L, ], ~ n_pcs + n_neighbors + mode + decay)) {
        graph <- getGraph(search(row, steps = 1))
        expect_lt(largestRelativeError(coef(fitDewakss(counts, graph = graph %*% graph, steps = 2))$mse, row$mse), 1e-5)
      }
    }
  })

  test_that(paste(name, "has the reference's graphs and output"), {
    counts <- referenceInput(name)
    for (expected in split(rowsOf("graph_rows.tsv"), ~mode)) {
      found <- getGraph(fitDewakss(counts, slice$pcs, slice$k, expected$mode[1L], steps = 1))[1:10, ]
      expect_identical(Matrix::nnzero(found), nrow(expected))
      expect_lt(max(abs(found[cbind(expected$cell, expected$neighbor)] - expected$weight)), 1e-5)
    }
    expected <- as.matrix(readTable(paste0("denoised_", name, ".tsv"), row.names = 1L))
    found <- denoise(counts, "dewakss", pcs = slice$pcs, k = slice$k, steps = 1, scale = "input", genes = 1:200)
    expect_lt(max(abs(found[, 1:40] - expected)), 1e-4)
  })
}

rnamix <- function(protocol) expressed(readShared(paste0("cellbench_rnamix_", protocol)), TRUE)

test_that("the eight RNAmix optima are found on the paper's grid", {
  optima <- data.frame(
    protocol = rep(c("celseq2", "sortseq"), each = 4L),
    input = c("ftt", "logCpm", "deseq2", "raw"),
    mode = c("distances", "distances", "distances", "connectivities", rep("distances", 4L)),
    mse = c(0.848436, 4.567989, 0.466183, 4.428523, 1.017467, 4.684752, 0.513253, 5.321780),
    global = c(0.848717, 4.570836, 0.466557, 4.476778, 1.018136, 4.686977, 0.513761, 5.301860),
    connectivities = c(0.860172, 4.641139, 0.475076, 4.428523, 1.031017, 4.743189, 0.522586, 5.326923)
  )
  grid <- c(1:20, seq(30, 150, by = 10), 200)
  for (ofProtocol in split(optima, ~protocol)) {
    counts <- as.matrix(rnamix(ofProtocol$protocol[1L]))
    logs <- log(counts[rowSums(counts == 0) == 0, ])
    ratios <- exp(apply(logs - rowMeans(logs), 2L, stats::median))
    inputs <- list(
      ftt = freemanTukey(counts),
      logCpm = log2(1e6 * prop.table(counts, 2L) + 1),
      deseq2 = log2(sweep(counts, 2L, ratios / mean(ratios), "/") + 1),
      raw = counts
    )
    for (optimum in split(ofProtocol, ~input)) {
      isRaw <- optimum$input == "raw"
      search <- function(...) {
        suppressWarnings(
          classes = "limpid_warning",
          as.data.frame(fitDewakss(
            inputs[[optimum$input]],
            if (isRaw) grid else 1:20,
            grid[if (isRaw) grid > 1 & grid <= 30 else grid >= 20],
            steps = 1,
            transform = "none",
            exhaustive = TRUE,
            verbose = FALSE,
            ...
          ))
        )
      }
      scores <- search(mode = c("distances", "connectivities"))
      expect_identical(scores$mode[scores$best], optimum$mode)
      found <- c(
        min(scores$mse),
        min(search(bandwidth = "global")$mse),
        min(scores$mse[scores$mode == "connectivities"])
      )
      expect_lt(largestRelativeError(found, unlist(optimum[c("mse", "global", "connectivities")])), 1e-5)
    }
  }
})

test_that("one step is best once k is tuned, and wells of a mixture then agree", {
  for (protocol in c("celseq2", "sortseq")) {
    counts <- rnamix(protocol)
    fit <- fitDewakss(
      counts,
      c(celseq2 = 5, sortseq = 4)[[protocol]],
      c(10, 30, 70, 90, 120),
      steps = 1:8,
      exhaustive = TRUE
    )
    bestSteps <- vapply(split(as.data.frame(fit), ~k), function(rows) rows$steps[which.min(rows$mse)], 1L)
    expect_identical(unlist(coef(fit)[c("k", "steps")]), c(k = 90L, steps = 1L))
    expect_true(bestSteps[["10"]] >= 6L && bestSteps[["30"]] == 3L && bestSteps[["70"]] == 1L)

    wells <- utils::read.delim(sharedPath("data", paste0("cellbench_rnamix_", protocol), "cells.tsv"))
    mixture <- paste(wells$H2228_prop, wells$H1975_prop)
    pairs <- outer(mixture, mixture, "==") & upper.tri(diag(length(mixture)))
    expect_lt(mean(stats::cor(as.matrix(freemanTukey(counts)))[pairs]), 0.85)
    expect_gt(mean(stats::cor(denoise(counts, fit, scale = "input"))[pairs]), 0.99)
  }
})

test_that("the variance collapses under oversmoothing", {
  counts <- referenceInput("paul15")
  smoothed <- function(steps) {
    denoise(counts, "dewakss", pcs = 20, k = 30, steps = steps, scale = "input", output = "lazy")
  }
  found <- lapply(list(freemanTukey(counts), smoothed(1), smoothed(4)), function(values) {
    unname(coef(varianceSpectrum(values)))
  })
  expect_identical(found, list(c(431L, 573L), c(74L, 311L), c(3L, 9L)))
})

test_that("cross-validation picks few PCs on paul15", {
  counts <- readShared("paul15")
  expect_true(coef(choosePCs(counts[Matrix::rowSums(counts > 0) >= 10, ], seed = 1L)) %in% 7:9)
})
