# The posterior denoiser against its peers.

posteriorSets <- c("pbmc3k", "aml_vangalen")

benchPosteriorFit <- function() {
  reportRatios("Posterior: fit, against glmGamPoi", gainColumn)
  for (set in posteriorSets) {
    split <- holdOut(readSet(set, leastCells = 3L))
    peer <- measure(
      split,
      prepare = function(split) c(split, list(dense = as.matrix(split$train), loadNamespace("glmGamPoi"))),
      work = function(split) glmGamPoi::glm_gp(split$dense, ~1, on_disk = FALSE),
      # Its model has the same conjugate update.
      score = function(fit, split) {
        heldOutGain(fit$Mu * (1 + fit$overdispersions * split$dense) / (1 + fit$overdispersions * fit$Mu), split)
      },
      repeats = 1L
    )
    reportRatio("Default", set, peer, measure(split, function(split) fitPosterior(split$train), gainOfFit), 100)
    shared <- measure(split, function(split) fitPosterior(split$train, sharedP = TRUE), gainOfFit)
    reportRatio("Shared p", set, peer, shared, 500)
  }
}

benchPosteriorSvi <- function() {
  reportRatios("Posterior: shared p, against dense SVI in NumPyro (extrapolated)", paste(gainColumn, "(on a slice)"))
  counts <- readSet("pbmc3k", leastCells = 3L)
  slice <- holdOut(counts[order(-Matrix::rowSums(counts))[seq(1L, 500L, by = 10L)], 1:100])
  for (model in c("nbvcp", "zinbvcp", "zinb")) {
    peer <- measurePython("numpyro", counts, model = model, steps = 7L)
    peer$seconds <- 50000 * peer$seconds
    # Only a slice can be run for all 50,000 steps. NumPyro's p is the complement of R's.
    finished <- measurePython("numpyro", slice$train, model = model, steps = 50000L)
    capture <- if (is.null(finished$capture)) 1 else finished$capture
    peer$score <- gainOfFit(knownPosterior(finished$r, 1 - finished$p, capture, finished$gate), slice)

    fit <- function(input) fitPosterior(input$counts, input$model, sharedP = TRUE, capture = "flat")
    ours <- measure(list(counts = counts, model = model), fit)
    ours$score <- gainOfFit(fit(list(counts = slice$train, model = model)), slice)
    reportRatio(model, "pbmc3k", peer, ours, if (model == "nbvcp") 5000 else 1000)
  }
}

benchPosteriorMeans <- function() {
  reportRatios("Posterior: dense means, against matrix(0, genes, cells)", "Largest relative error")
  for (set in posteriorSets) {
    counts <- readSet(set)
    peer <- measure(counts, function(counts) matrix(0, nrow(counts), ncol(counts)))
    for (scale in c("log", "counts", "molecules")) {
      ours <- measure(
        list(counts = counts, fit = fitPosterior(counts), scale = scale),
        function(input) denoise(input$counts, input$fit, scale = input$scale, output = "dense", verbose = FALSE),
        function(values, input) errorOfMeans(values, input$counts, input$fit, input$scale)
      )
      reportRatio(scale, set, peer, ours, 1 / 1.5, digits = 1L)
    }
  }
}

benchPosteriorDraws <- function() {
  reportRatios("Posterior: dense draws, against rnbinom()", "Standardised variance: peer, limpid")
  for (set in posteriorSets) {
    # Empty genes would be free for limpid, and an error for rnbinom().
    counts <- readSet(set, leastCells = 1L)
    input <- list(counts = counts, fit = fitPosterior(counts))
    peer <- measure(
      input,
      prepare = function(input) missedMolecules(input$counts, input$fit),
      work = function(law) stats::rnbinom(length(law$size), law$size, law$prob),
      score = varianceOfDraws,
      repeats = 1L
    )
    ours <- measure(
      input,
      function(input) denoise(input$counts, input$fit, summary = "sample", output = "dense", verbose = FALSE),
      function(draws, input) varianceOfDraws(draws - as.matrix(input$counts), missedMolecules(input$counts, input$fit))
    )
    reportRatio("One draw of each count", set, peer, ours, 10)
  }
}

benchPosteriorLazy <- function() {
  reportTable("Posterior: 100,000 cells x 20,000 genes, lazy", c("Step", "Seconds", "Peak GB", "Against its target"))
  seconds <- system.time(sce <- mockCells(1e5, 2e4, seed = 1L, threads = threads))[["elapsed"]]
  inputBytes <- as.double(utils::object.size(SingleCellExperiment::counts(sce)))
  reportRow(paste0("mockCells(): ", figure(inputBytes / 1e9), " GB of counts"), figure(seconds), "", "")
  whole <- measure(sce, function(sce) denoise(sce, "posterior"), repeats = 1L)
  lazy <- function(sce) SummarizedExperiment::assay(denoise(sce, "posterior"), "denoised")
  pass <- measure(sce, function(values) DelayedArray::colSums(values), prepare = lazy, repeats = 1L)
  gene <- measure(sce, function(values) values[12345L, ], prepare = lazy)
  row <- function(step, result, target) reportRow(step, figure(result$seconds), figure(result$peak / 1e9), target)
  row("Fit and denoise", whole, paste0("peak ", figure(whole$peak / inputBytes), "x the input (under 2x)"))
  row("Full pass (colSums)", pass, paste0("peak ", figure(pass$peak / inputBytes), "x the input (under 2x)"))
  row("One gene", gene, paste0(figure(100 * gene$seconds / pass$seconds, 2L), "% of a full pass (under 1%)"))
}

benchPosteriorInterfaces <- function() reportInterfaces("posterior")
