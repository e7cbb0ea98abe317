# The local denoiser against its peers.

byLimpid <- function(method, ...) {
  function(counts) denoise(counts, method, scale = "counts", output = "dense", seed = 1L, verbose = FALSE, ...)
}

toDepth <- function(values, counts) {
  sweep(values, 2L, Matrix::colSums(counts) / stats::median(Matrix::colSums(counts)), "*")
}
byMagic <- function(counts) toDepth(measurePython("magic", counts, pins = "dewakss")$values, counts)
byPrototype <- function(counts) measurePython("prototype", counts, pins = "dewakss")$values

# Each method's shares at the held-out molecules. A repaired peer smooths the normalised counts themselves, and is
# blended with 5% of the cell's own shares and 5% of the gene means.
commonShares <- function(split) {
  at <- function(values) sharesAtHeldOut(values, split)
  repaired <- function(values) 0.9 * at(values) + 0.05 * at(split$train) + 0.05 * sharesOfGeneMeans(split)
  shares <- list(local = at(byLimpid("local")(split$train)), prototype = at(byPrototype(split$train)))
  shares$posterior <- at(byLimpid("posterior")(split$train))
  peer <- measurePython("magic", split$train, linear = TRUE, pins = "dewakss")
  shares[c("MAGIC", "repaired")] <- list(at(peer$values), repaired(peer$valuesLinear))
  rm(peer)
  fit <- fitDewakss(split$train, seed = 1L, verbose = FALSE)
  roots <- denoise(split$train, fit, scale = "input", output = "dense") + 1
  c(shares, list(DEWAKSS = at(((roots - 1 / roots) / 2)^2), repaired = repaired(byLimpid(fit)(split$train))))
}

# The gains, and the lead of the first over the best of the rest but the prototype, with its paired standard error.
reportGains <- function(set, shares, split) {
  gains <- vapply(shares, gainsByCell, double(ncol(split$train)), split)
  peers <- gains[, !colnames(gains) %in% c("local", "prototype")]
  lead <- gains[, "local"] - peers[, which.max(colSums(peers))]
  rounded <- function(value) format(round(value, 1L), nsmall = 1L, trim = TRUE)
  reportRow(
    set,
    rounded(colSums(gains)),
    paste0(rounded(sum(lead)), " (", rounded(stats::sd(lead) * sqrt(nrow(gains))), ")")
  )
}

gainColumns <- c("Data", "Local", "Prototype", "Posterior", "MAGIC", "repaired", "DEWAKSS", "repaired")

benchLocalGain <- function() {
  reportTable("Local: held-out gain", c(gainColumns, "Lead (se)"))
  for (set in chosenSets(setdiff(allSets(), "ercc_zheng"))) {
    split <- holdOut(readSet(set, leastCells = 10L))
    reportGains(set, commonShares(split), split)
  }
}

benchLocalSlowPeers <- function() {
  reportTable("Local: held-out gain, 1,000 cells x 2,000 genes", c(gainColumns, "SAVER", "scVI", "Lead (se)"))
  for (set in chosenSets(c("paul15", "pbmc3k"))) {
    counts <- readSet(set)
    set.seed(1L)
    counts <- counts[, sample(ncol(counts), 1000L)]
    split <- holdOut(counts[order(Matrix::rowSums(counts), decreasing = TRUE)[1:2000], ])
    slow <- list(measureSaver(split$train), measurePython("scvi_means", split$train, pins = "scvi"))
    reportGains(set, c(commonShares(split), lapply(slow, function(peer) sharesAtHeldOut(peer$values, split))), split)
  }
}

benchLocalChecks <- function() {
  denoisers <- list(none = identity, local = byLimpid("local"), prototype = byPrototype, MAGIC = byMagic)
  draws <- list(
    byLimpid("local", summary = "sample"),
    # Molecules do not grow with the depth, so they are scaled as counts are.
    function(counts) toDepth(drawCounts(counts, fitLocal(counts), seed = 1L, verbose = FALSE)[[1L]], counts)
  )
  bed <- testBed()
  reportTable(
    "Local: gene pairs that correlate above 0.2 (%)",
    c("Null", names(denoisers), "Drawn rate", "drawCounts()")
  )
  nulls <- nullSets(bed)
  for (null in names(nulls)) {
    reportRow(null, round(vapply(c(denoisers, draws), falseCorrelation, 0, null = nulls[[null]]), 2L))
  }
  reportTable("Local: the largest correlation of a PC with thinning", names(denoisers))
  reportRow(round(vapply(denoisers, depthStructure, 0, bed), 2L))
}

benchLocalRare <- function() {
  reportTable(
    "Local: share of the log fold change kept",
    c("Cells", "Fold", "Markers' rank", "Local (8 seeds)", "F1 of its program", "Prototype (1 seed)", "MAGIC (1 seed)")
  )
  bed <- testBed()
  for (case in list(c(20, 8, 300), c(10, 8, 300), c(20, 4, 300), c(20, 8, 950))) {
    kept <- function(denoiser, seeds) round(markersKept(denoiser, bed, case[1L], case[2L], case[3L], seeds), 2L)
    found <- double()
    local <- kept(seeds = 3:10, function(counts, rare) {
      fit <- fitLocal(counts, verbose = FALSE)
      f1 <- function(cells) 2 * length(intersect(cells, rare)) / length(c(cells, rare))
      found <<- c(found, max(0, vapply(rarePrograms(fit)$cells, f1, 0)))
      byLimpid(fit)(counts)
    })
    peers <- vapply(c(byPrototype, byMagic), function(peer) kept(function(counts, rare) peer(counts), 3L), 0)
    reportRow(case + c(0, 0, 50), local, round(mean(found), 2L), peers)
  }
}

benchLocalShuffled <- function() {
  reportTable("Local: rare programs in shuffled counts", c("Data", "Cells", "Runs", "Runs with a program"))
  sets <- list("pbmc_facs, 3,000 genes" = asSparse(testBed()), aml_vangalen = readSet("aml_vangalen"))
  set.seed(1L)
  for (case in list(c(1, 500, 20), c(1, 2000, 20), c(2, 500, 20), c(1, 1e4, 5), c(2, 12811, 2), c(1, 1e5, 1))) {
    found <- replicate(case[3L], nrow(rarePrograms(fitLocal(shuffled(sets[[case[1L]]], case[2L]), verbose = FALSE))))
    reportRow(names(sets)[case[1L]], figure(case[2:3], 5L), sum(found > 0))
  }
}

benchLocalCalibration <- function() {
  reportTable("Local: held-out counts within 90% intervals (%)", c("Data", "All", "Predicted above 3"))
  for (set in chosenSets(c("paul15", "pbmc_facs", "pbmc3k", "cellbench_5lines", "pancreas_endo"))) {
    reportRow(set, round(coverage(readSet(set, leastCells = 10L)), 1L))
  }
}

benchLocalTruth <- function() {
  denoisers <- list(none = as.matrix, local = byLimpid("local"), MAGIC = byMagic)
  reportTable("Local: outside truth", c("Data", "Figure", names(denoisers)))
  compare <- function(set, judge) {
    counts <- readSet(set)
    rownames(counts) <- readTable(set, "features.tsv.gz", header = FALSE)[[2L]]
    counts <- counts[Matrix::rowSums(counts > 0) >= 10L, ]
    figures <- sapply(denoisers, function(denoiser) {
      shares <- prop.table(denoiser(counts), 2L)
      judge(`rownames<-`(shares, rownames(counts)), readTable(set, "cells.tsv"), counts)
    })
    for (name in rownames(figures)) {
      reportRow(set, name, figure(figures[name, ]))
    }
  }
  compare("cellbench_rnamix_celseq2", againstMixture)
  compare("cellbench_rnamix_sortseq", againstMixture)
  compare("adipo_scrbseq", againstBulk)
  compare("grun_mesc", againstFish)
}

benchLocalSpeed <- function() {
  reportRatios("Local: fit and dense output", gainColumn)
  for (set in chosenSets(c("pbmc_facs", "aml_vangalen"))) {
    split <- holdOut(readSet(set, leastCells = 10L))
    peer <- measurePython("magic", split$train, pins = "dewakss")
    peer$score <- heldOutGain(peer$values, split)
    peer$values <- NULL
    local <- measure(
      split,
      function(split) denoise(split$train, scale = "counts", output = "dense"),
      heldOutGain,
      repeats = 3L
    )
    reportRatio("MAGIC", set, peer, local, 8)
    reportRatio("SAVER (extrapolated from 4 genes)", set, c(measureSaver(split$train, 4L), score = NA), local, 500)
  }
}

benchLocalCompare <- function() {
  reportTable(
    "compareDenoisers() against its three methods",
    c("Data", "Fits (s)", "With output (s)", "Comparison (s)")
  )
  for (set in chosenSets(c("pbmc_facs", "pancreas_endo"))) {
    counts <- readSet(set, leastCells = 10L)
    seconds <- function(input, work) measure(input, work, repeats = 3L)$seconds
    train <- holdOut(counts)$train
    fits <- seconds(train, function(x) {
      lapply(list(fitLocal, fitPosterior, fitDewakss), function(fit) fit(x, seed = 1L))
    })
    outputs <- seconds(train, function(x) {
      for (method in c("local", "posterior", "dewakss")) {
        denoise(x, method, scale = "counts", seed = 1L)
      }
    })
    reportRow(set, figure(c(fits, outputs, seconds(counts, function(x) compareDenoisers(x, seed = 1L)))))
  }
}

benchLocalLazy <- function() reportLazy("local", 1e5L, 2e4L)

benchLocalInterfaces <- function() reportInterfaces("local")
