# What follows Decipher's training, on known biology and on a known truth.

readExperiment <- function(set) {
  counts <- readSet(set)
  rownames(counts) <- make.unique(readTable(set, "features.tsv.gz", header = FALSE)[[2L]])
  colnames(counts) <- paste0("cell", seq_len(ncol(counts)))
  SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = readTable(set, "cells.tsv")[-1L])
}

benchTrajectoryPancreas <- function() {
  stages <- c("Ductal", "Ngn3 low EP", "Ngn3 high EP", "Pre-endocrine", "Beta")
  reportTable("Pancreas: median Decipher time, from Ductal to Beta by the tree", c("Seed", stages, "Spearman", "Path"))
  cells <- readExperiment("pancreas_endo")
  for (seed in 1:3) {
    x <- runTrajectory(runDecipher(cells, seed = seed), "cell_type", start = "Ductal", end = "Beta", verbose = FALSE)
    agreement <- stats::cor(x$trajectory.time, match(x$cell_type, stages), use = "complete.obs", method = "spearman")
    medians <- tapply(x$trajectory.time, x$cell_type, stats::median)[stages]
    path <- S4Vectors::metadata(x)$limpid.trajectories$trajectory$path
    reportRow(seed, figure(medians, 2L), figure(agreement), toString(path))
  }
}

benchTrajectoryLeukaemia <- function() {
  columns <- c("Seed", "Healthy: Spearman", "Malignant: Spearman", "Most disrupted", "Of the first seed's top 100")
  reportTable("AML: time against stage, from HSC to monocyte, and the disrupted genes", columns)
  cells <- readExperiment("aml_vangalen")
  stages <- c("HSC", "Prog", "GMP", "ProMono", "Mono")
  paths <- list(healthy = stages, malignant = paste0(stages, "-like"))
  for (seed in 1:3) {
    x <- runDecipher(cells, seed = seed, verbose = FALSE)
    agreement <- c()
    for (name in names(paths)) {
      x <- runTrajectory(
        x,
        "CellType",
        paths[[name]],
        cells = (x$condition == "AML") == (name == "malignant"),
        name = name
      )
      time <- x[[paste0(name, ".time")]]
      agreement[name] <- stats::cor(time, match(x$CellType, paths[[name]]), use = "complete.obs", method = "spearman")
    }
    top <- utils::head(disruptionScores(x, seed = seed)$gene, 100L)
    if (seed == 1L) {
      first <- top
    }
    reportRow(seed, figure(agreement, 2L), toString(top[1:8]), sum(top %in% first))
  }
}

benchTrajectoryDisruption <- function() {
  scores <- c("logRatio", "scale", "shape", "combined")
  reportTable("mockCells(): of 20 disrupted genes, how many rank in the first 20", c("Seed", scores))
  for (seed in 1:5) {
    x <- runDecipher(mockCells(nCells = 3000, nDisrupted = 20, seed = seed), seed = seed)
    for (name in levels(x$condition)) {
      x <- runTrajectory(x, "cellType", c("stem", "fateB"), cells = x$condition == name, name = name)
    }
    found <- disruptionScores(x, seed = seed)
    isDisrupted <- SummarizedExperiment::rowData(x)[found$gene, "disrupted"]
    reportRow(seed, vapply(found[scores], function(score) sum(isDisrupted[order(-score)[1:20]]), 0))
  }
}
