# geneCorrelations(): its error against held-out molecules, and its time against the fit's.

# list(genes, correlations), for up to 300 random genes with more signal than noise in `counts`. Poisson noise adds to
# the variances alone, so dividing it out leaves an estimate that owes nothing to a denoiser.
heldOutCorrelations <- function(counts) {
  depth <- Matrix::colSums(counts)
  rates <- counts %*% Matrix::Diagonal(x = 1 / depth)
  noise <- as.vector(rates %*% (1 / depth)) / length(depth)
  reliability <- 1 - noise / (Matrix::rowMeans(rates^2) - Matrix::rowMeans(rates)^2)
  set.seed(1L)
  genes <- utils::head(sample(which(reliability > 0.5)), 300L)
  observed <- stats::cor(t(as.matrix(rates[genes, ])))
  list(genes = genes, correlations = observed / sqrt(outer(reliability[genes], reliability[genes])))
}

benchCorrelationsError <- function(shares = c(0.1, 0.2, 0.3)) {
  reportTable(
    "Correlations between genes: RMS error against the molecules that were left out",
    c("Data", "Molecules used", "Genes", "Raw counts", "Local means", "One draw", "`geneCorrelations()`")
  )
  for (set in chosenSets(c("cellbench_5lines", "paul15", "pancreas_endo", "zeisel_1000genes"))) {
    all <- readSet(set)
    for (share in shares) {
      parts <- holdOut(all, share)
      truth <- heldOutCorrelations(parts$test)
      counts <- parts$train
      fit <- fitLocal(counts, verbose = FALSE)
      ofRates <- function(values) stats::cor(t(as.matrix(values)) / Matrix::colSums(counts))
      estimates <- list(
        ofRates(counts[truth$genes, ]),
        ofRates(denoise(counts, fit, scale = "counts", genes = truth$genes)),
        stats::cor(t(drawCounts(counts, fit, genes = truth$genes, seed = 1L, verbose = FALSE)[[1L]])),
        geneCorrelations(counts, truth$genes, fit = fit)
      )
      error <- function(found) sqrt(mean((found - truth$correlations)[upper.tri(found)]^2))
      reportRow(set, paste0(100 * share, "%"), length(truth$genes), sprintf("%.3f", vapply(estimates, error, 0)))
    }
  }
}

benchCorrelationsTime <- function() {
  reportTable(
    "The correlations of the 2,000 strongest genes, against the local fit",
    c("Data", "Fit (s)", "Correlations (s)", "Ratio (at most 1)", "Peak GB: fit, correlations")
  )
  for (set in chosenSets(c("pbmc_facs", "aml_vangalen"))) {
    counts <- readSet(set)
    fitting <- measure(counts, function(counts) fitLocal(counts), function(fit, counts) fit, repeats = 3L)
    correlating <- measure(
      list(x = counts, genes = order(-Matrix::rowSums(counts))[1:2000], fit = fitting$score),
      function(input) geneCorrelations(input$x, input$genes, fit = input$fit),
      repeats = 3L
    )
    seconds <- c(fitting$seconds, correlating$seconds)
    peaks <- toString(figure(c(fitting$peak, correlating$peak) / 1e9, 2L))
    reportRow(set, figure(seconds), figure(seconds[2L] / seconds[1L], 2L), peaks)
  }
}
