# What follows Decipher's training, on known biology and on a known truth; and time and memory through each interface.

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

benchNetworksInterfaces <- function() {
  reportTable("Networks: through each interface", c("Call", "Data", "Input", "Seconds", "Peak GB"))
  report <- function(call, data, kind, timing) {
    reportRow(call, data, kind, figure(timing$seconds, 2L), figure(timing$peak / 1e9, 2L))
  }
  counts <- SingleCellExperiment::counts(readExperiment("pbmc3k"))
  kinds <- list(
    matrix = identity,
    SingleCellExperiment = function(counts) SingleCellExperiment::SingleCellExperiment(list(counts = counts)),
    Seurat = function(counts) suppressWarnings(SeuratObject::CreateSeuratObject(counts))
  )
  runs <- list(
    "runDecipher()" = function(x) runDecipher(x, seed = 1L, verbose = FALSE),
    "runVae()" = function(x) runVae(x, seed = 1L, verbose = FALSE)
  )
  for (call in names(runs)) {
    for (kind in names(kinds)) {
      report(call, "pbmc3k", kind, measure(counts, runs[[call]], prepare = kinds[[kind]], repeats = 1L))
    }
    for (size in c(1e4, 1e5)) {
      simulate <- function(size) mockCells(size, 2e4, depth = 3000, seed = 1L)
      timing <- measure(size, runs[[call]], prepare = simulate, repeats = 1L)
      report(call, paste(figure(size), "x 20,000, simulated"), "SingleCellExperiment", timing)
    }
  }

  x <- runDecipher(readExperiment("aml_vangalen"), seed = 1L, verbose = FALSE)
  x <- runTrajectory(x, "CellType", c("HSC", "Prog", "GMP", "ProMono", "Mono"), name = "healthy")
  x <- runTrajectory(x, "CellType", paste0(c("HSC", "Prog", "GMP", "ProMono", "Mono"), "-like"), name = "malignant")
  after <- list(
    "predict()" = function(x) predict(getFit(x), x),
    "denoise(), lazy" = function(x) denoise(x, "decipher", verbose = FALSE),
    "geneCovariances()" = function(x) geneCovariances(x),
    "runTrajectory()" = function(x) runTrajectory(x, "CellType", start = "HSC", end = "CD14", verbose = FALSE),
    "genePatterns()" = function(x) genePatterns(x),
    "disruptionScores()" = function(x) disruptionScores(x, seed = 1L)
  )
  for (call in names(after)) {
    report(call, "aml_vangalen", "SingleCellExperiment", measure(x, after[[call]], repeats = 2L))
  }
}
