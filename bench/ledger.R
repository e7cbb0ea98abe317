# What the ledger adds to a dense denoise(). Whole calls vary by more than that, so its steps are timed within them.

ledgerShare <- function(input) {
  clock <- list2env(list(total = 0))
  tick <- function(sign) bquote(assign("total", .(clock)$total + .(sign) * as.double(Sys.time()), .(clock)))
  # None of these calls another, once its arguments are forced.
  for (step in c(".readLedger", ".checkAssayIsFree", ".sealFit", ".recordResult", ".enterResult", ".writeLedger")) {
    start <- bquote({
      mget(ls(), environment())
      .(tick(-1))
    })
    suppressMessages(trace(step, start, tick(1), print = FALSE, where = asNamespace("limpid")))
  }
  runs <- replicate(6L, {
    clock$total <- 0
    c(timed(denoise(input$x, input$method, output = "dense", verbose = FALSE))$seconds, clock$total)
  })
  apply(runs[, -1L], 1L, stats::median)
}

benchProductLedger <- function() {
  reportTable("The ledger in a dense denoise() of 10,000 cells", c("Data", "Method", "Call (s)", "Ledger (s)", "Added"))
  sets <- list(
    `mock, 4,000 genes` = SingleCellExperiment::counts(mockCells(1e4, 4000, output = "lazy", seed = 1L)),
    aml_vangalen = readSet("aml_vangalen")[, 1:1e4]
  )
  for (set in names(sets)) {
    x <- SingleCellExperiment::SingleCellExperiment(list(counts = sets[[set]]))
    for (method in c("local", "posterior")) {
      found <- measure(list(x = x, method = method), ledgerShare, function(found, input) found, repeats = 1L)$score
      reportRow(set, method, figure(found, 2L), paste0(figure(100 * found[2L] / (found[1L] - found[2L]), 2L), "%"))
    }
  }
}
