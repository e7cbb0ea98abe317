# Differential abundance: its calibration, its power against Milo and MELD, and its speed.

testExperiment <- function(experiment, ...) {
  covariates <- if (!is.null(experiment$donor)) data.frame(donor = experiment$donor)
  runAbundance(experiment$points, experiment$sample, experiment$group, covariates = covariates, ..., verbose = FALSE)
}

# The test does not use the densities, so simulations cut them short.
testAlone <- function(experiment, ...) testExperiment(experiment, ..., variance = 1, maxCells = 2L)

overRuns <- function(runs, run) {
  do.call(
    rbind,
    lapply(seq_len(runs), function(seed) {
      set.seed(seed)
      run()
    })
  )
}

fixed <- function(values, digits = 2L) formatC(values, digits, format = "f")

# `designs` are functions from the study to an experiment without a difference.
reportNulls <- function(set, designs, study = readStudy(set), runs = 100L) {
  reportTable(
    paste0("Abundance: no true difference, ", set, ", ", runs, " runs a row"),
    c("Design", "Share of p < 0.05", "Runs with any discovery at FDR 0.1")
  )
  for (name in names(designs)) {
    found <- overRuns(runs, function() {
      result <- suppressWarnings(testAlone(designs[[name]](study)))
      c(mean(result$p < 0.05), any(result$fdr < 0.1))
    })
    reportRow(name, fixed(mean(found[, 1L]), 3L), fixed(mean(found[, 2L])))
  }
}

versus <- function(...) function(study) unpaired(study, c(...))

benchAbundanceNullDonors <- function() {
  reportNulls(
    "kang_8donors_ctrl",
    list(
      "4 v 4 donors" = versus(4L, 4L),
      "3 v 3" = versus(3L, 3L),
      "2 v 2 (warns)" = versus(2L, 2L),
      "4 v 4, one group thinned to a quarter" = function(study) quarterOfB(unpaired(study, c(4L, 4L))),
      "cells dealt at random, sizes 4 : 1" = function(study) dealt(study, 4),
      "cells dealt at random, 560 : 56 cells a sample" = function(study) dealt(thinned(study, 0.2), 10)
    )
  )
}

benchAbundanceNullPairs <- function() {
  reportNulls(
    "kang_8donors_ctrl",
    list(
      "8 pairs" = paired,
      "8 pairs, one group thinned to a quarter" = function(study) quarterOfB(paired(study)),
      "3 pairs" = function(study) paired(study, 3L),
      "150 cells a sample, 4 v 4" = function(study) cellsPerSample(unpaired(study, c(4L, 4L)), 150L),
      "150 cells a sample, 3 v 3" = function(study) cellsPerSample(unpaired(study, c(3L, 3L)), 150L),
      "150 cells a sample, 8 pairs" = function(study) cellsPerSample(paired(study), 150L)
    )
  )
}

benchAbundanceNullTumours <- function() {
  reportNulls("melanoma", list("24 v 24" = versus(24L, 24L), "5 v 5" = versus(5L, 5L), "3 v 3" = versus(3L, 3L)))
  quartered <- function(study) quarterOfB(unpaired(study, c(9L, 9L)))
  reportNulls(
    "aml_vangalen",
    list("9 v 9" = versus(9L, 9L), "3 v 15" = versus(3L, 15L), "9 v 9, one group thinned to a quarter" = quartered)
  )
}

benchAbundanceOwnGroup <- function() {
  reportTable(
    "Abundance: cells dealt at random, AUROC of the log ratio for a cell's own group, 10 runs (mean, least, most)",
    c("Sizes", "Left out", "Included")
  )
  study <- readStudy("kang_8donors_ctrl")
  for (ratio in c(1, 4)) {
    found <- overRuns(10L, function() {
      experiment <- dealt(study, ratio)
      ownGroup <- function(leaveOut) {
        auroc(testExperiment(experiment, leaveOut = leaveOut)$logRatio, experiment$group == "b")
      }
      c(ownGroup(TRUE), ownGroup(FALSE))
    })
    reportRow(
      paste(ratio, ": 1"),
      apply(found, 2L, function(values) toString(fixed(c(mean(values), range(values)), 3L)))
    )
  }
}

meld <- function(experiment) {
  measurePython(
    "meld",
    methods::as(t(experiment$points), "CsparseMatrix"),
    sample = experiment$sample,
    group = experiment$group,
    replicate = if (is.null(experiment$donor)) rep("all", length(experiment$sample)) else experiment$donor
  )$likelihood
}

# MELD is slow, and gives no p-values: it is compared by AUROC on the first runs.
reportPlanted <- function(set, design, experimentOf, runs, meldRuns = 4L) {
  study <- readStudy(set)
  reportTable(
    paste0("Abundance: planted changes, ", set, ", ", design, ", ", runs, " runs"),
    c("Method", "AUROC of t", "Power", "FDP by cell label", "FDP far from planted cells")
  )
  drawn <- overRuns(runs, function() list(experimentOf(study)))
  scores <- lapply(drawn, function(experiment) {
    experiment$distant <- isDistant(experiment)
    ours <- testAlone(experiment)
    peer <- milo(experiment$points, factor(experiment$sample), designOf(experiment))
    rbind(
      "limpid, all cells" = scorePlanted(ours, experiment),
      "limpid with k = 20 x samples" = scorePlanted(testAlone(experiment, k = usualK(experiment)), experiment),
      "limpid, at Milo's index cells" = scorePlanted(ours[peer$cell, ], experiment, peer$cell),
      "Milo (re-implemented), at its index cells" = scorePlanted(peer, experiment, peer$cell)
    )
  })
  means <- Reduce(`+`, scores) / runs
  for (method in rownames(means)) {
    reportRow(method, fixed(means[method, ]))
  }
  first <- seq_len(meldRuns)
  aurocs <- vapply(drawn[first], FUN.VALUE = double(3L), function(experiment) {
    scores <- cbind(testAlone(experiment)[c("t", "effect")], meld(experiment) - 0.5)
    vapply(abs(scores), auroc, 0, experiment$planted != 0)
  })
  reportRow(
    paste("First", meldRuns, "runs: limpid's t, its effect, MELD"),
    toString(fixed(rowMeans(aurocs))),
    "",
    "",
    ""
  )
}

plantedIn <- function(design, fold) function(study) plant(design(study), fold)

benchAbundancePlantedDonors <- function() {
  reportPlanted("kang_8donors_ctrl", "4 v 4, 4-fold", plantedIn(versus(4L, 4L), 4), 30L)
}

benchAbundancePlantedPairs <- function() {
  reportPlanted("kang_8donors_ctrl", "8 pairs, 3-fold", plantedIn(paired, 3), 30L)
}

benchAbundancePlantedHaber <- function() {
  reportPlanted("haber", "5 v 5, 4-fold", plantedIn(versus(5L, 5L), 4), 12L)
  reportPlanted("haber", "8 pairs, 3-fold", plantedIn(paired, 3), 12L)
}

benchAbundancePlantedMelanoma <- function() {
  reportPlanted("melanoma", "12 v 12, 4-fold", plantedIn(versus(12L, 12L), 4), 12L)
  reportPlanted("melanoma", "8 pairs, 3-fold", plantedIn(paired, 3), 12L)
}

benchAbundancePlantedAml <- function() {
  reportPlanted("aml_vangalen", "8 pairs, 3-fold", plantedIn(paired, 3), 12L)
}

benchAbundanceSpeedDensities <- function() {
  reportRatios("Abundance: densities, against scvi-tools", "Largest relative difference")
  cells <- mockCells(nCells = 10000L, nGenes = 200L, nSamples = 10L, seed = 1L)
  sample <- as.character(cells$sample)
  peer <- measurePython("scvi_abundance", SingleCellExperiment::counts(cells), sample = sample, pins = "scvi")
  for (run in 1:2) {
    input <- c(peer[c("mean", "variance")], list(sample = sample, dof = c(3, Inf)[run], peer = peer$densities[run, , ]))
    ours <- measure(
      input,
      function(input) sampleDensity(input$mean, input$sample, input$variance, input$dof, leaveOut = FALSE),
      function(found, input) {
        # This release of scvi-tools takes the variance for the components' scale; 1.5.0 takes its root.
        same <- sampleDensity(input$mean, input$sample, input$variance^2, input$dof, leaveOut = FALSE)
        max(abs(same - input$peer) / pmax(abs(input$peer), 1))
      }
    )
    timed <- list(seconds = peer$seconds[run], peak = peer$peak)
    reportRatio(c("t(3)", "Normal")[run], "10,000 cells x 10 samples", timed, ours, 50, 2L)
  }
}

benchAbundanceSpeedTest <- function() {
  reportRatios("Abundance: the whole test with densities, against Milo (re-implemented)", "AUROC: peer, limpid")
  sizes <- list(kang_8donors_ctrl = c(4L, 4L), aml_vangalen = c(9L, 9L), melanoma = c(24L, 24L))
  for (set in names(sizes)) {
    study <- readStudy(set)
    set.seed(1L)
    experiment <- plant(unpaired(study, sizes[[set]]), 4)
    load <- function(experiment) {
      lapply(paste0("bench/abundance", c("", "-designs", "-milo"), ".R"), source)
      lapply(c("edgeR", "BiocNeighbors", "statmod"), loadNamespace)
      experiment
    }
    # Forking does not always pay, so the peer gets the better of one process and several.
    peers <- lapply(c(1L, threads), function(workers) {
      measure(
        c(experiment, workers = workers),
        function(input) milo(input$points, factor(input$sample), designOf(input), workers = input$workers),
        function(found, input) auroc(abs(found$t), input$planted[found$cell] != 0),
        load,
        repeats = 3L
      )
    })
    peer <- peers[[which.min(vapply(peers, `[[`, 0, "seconds"))]]
    ours <- measure(
      experiment,
      function(input) testExperiment(input),
      function(found, input) auroc(abs(found$t), input$planted != 0),
      load
    )
    reportRatio(paste(figure(length(experiment$sample), 6L), "cells"), set, peer, ours, 10, 2L)
  }
}

benchAbundanceSpeedScale <- function() {
  reportTable(
    "Abundance: 20 samples in 10 dimensions",
    c("Cells", "Input", "Neighbourhood", "Seconds", "Peak GB: before, during", "Largest error of 20 cells' densities")
  )
  for (nCells in c(1e4, 1e5)) {
    cells <- mockCells(nCells, nGenes = 200L, nSamples = 20L, depth = 300, output = "lazy", seed = 1L)
    input <- list(
      points = logPcs(SingleCellExperiment::counts(cells), 10L),
      sample = cells$sample,
      condition = cells$condition
    )
    for (job in list(list("matrix"), list("matrix", 400L), list("SingleCellExperiment"), list("Seurat"))) {
      input[c("kind", "k")] <- job[1:2]
      ours <- measure(
        input,
        prepare = prepareScale,
        repeats = 1L,
        work = function(input) {
          runAbundance(
            input$x,
            input$sample,
            input$condition,
            dimred = input$dimred,
            k = input[["k"]],
            variance = 0.1,
            verbose = FALSE
          )
        },
        score = function(found, input) {
          c(input$before, if (input$kind == "SingleCellExperiment") densityError(found, input))
        }
      )
      reportRow(
        figure(nCells),
        input$kind,
        if (is.null(input[["k"]])) "walk" else paste("k =", input[["k"]]),
        figure(ours$seconds),
        toString(figure(c(ours$score[1L], ours$peak) / 1e9, 2L)),
        if (length(ours$score) > 1L) figure(ours$score[2L], 2L) else ""
      )
    }
  }
}

# Puts the embedding in its container, and notes the memory in use before the work.
prepareScale <- function(input) {
  source("bench/abundance.R")
  points <- input$points
  dimnames(points) <- list(paste0("cell", seq_len(nrow(points))), paste0("PC_", seq_len(ncol(points))))
  counts <- Matrix::Matrix(1, 3L, nrow(points), sparse = TRUE, dimnames = list(c("a", "b", "c"), rownames(points)))
  input$x <- switch(
    input$kind,
    matrix = points,
    SingleCellExperiment = SingleCellExperiment::SingleCellExperiment(
      list(counts = counts),
      reducedDims = list(pca = points)
    ),
    Seurat = `[[<-`(
      SeuratObject::CreateSeuratObject(counts),
      "pca",
      value = SeuratObject::CreateDimReducObject(points, key = "PC_", assay = "RNA")
    )
  )
  input$dimred <- if (input$kind != "matrix") "pca"
  gc()
  input$before <- processStatus("VmRSS")
  input
}

# Against the formula in double precision.
densityError <- function(found, input) {
  errors <- vapply(round(seq(1, nrow(input$points), length.out = 20L)), FUN.VALUE = 0, function(cell) {
    gaps <- (t(input$points[-cell, ]) - input$points[cell, ]) / sqrt(0.1)
    terms <- exp(colSums(stats::dt(gaps, 3, log = TRUE) - log(0.1) / 2))
    max(abs(
      log(tapply(terms, input$sample[-cell], mean)) - SingleCellExperiment::reducedDim(found, "abundance")[cell, ]
    ))
  })
  max(errors)
}
