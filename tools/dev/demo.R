# Denoises simulated cells, says how near the result is to their known truth, and draws it and its report.

library(limpid)
figure <- commandArgs(trailingOnly = TRUE)[1L]

sce <- mockCells(nCells = 2000, nGenes = 2000, seed = 1)
seconds <- system.time(sce <- denoise(sce))[["elapsed"]]
print(getFit(sce))

assay <- function(name) as.matrix(SummarizedExperiment::assay(sce, name))
sizeFactors <- colSums(assay("counts")) / mean(colSums(assay("counts")))
logNormalize <- function(counts) log2(1 + sweep(counts, 2L, sizeFactors, "/"))
truth <- logNormalize(assay("truth"))
estimates <- list("raw counts" = logNormalize(assay("counts")), denoised = assay("denoised"))

cat("\nDenoised 2,000 genes x 2,000 cells in", format(seconds, digits = 2L), "s. Against the truth, in log2:\n")
print(
  digits = 3L,
  t(vapply(estimates, FUN.VALUE = c(0, 0), function(values) {
    c("RMS error" = sqrt(mean((values - truth)^2)), correlation = cor(c(values), c(truth)))
  }))
)

cat("\nWithout the truth, judged on held-out molecules:\n")
comparison <- compareDenoisers(sce, seed = 1)
print(comparison[c("method", "gain", "se", "seconds")], digits = 3L)

# Of the genes with under two counts a cell, the pair whose true values are most opposed.
weak <- truth[rowMeans(assay("counts")) < 2, ]
weak <- weak[head(order(-apply(weak, 1L, var)), 20L), ]
opposition <- cor(t(weak))
genes <- rownames(which(opposition == min(opposition), arr.ind = TRUE))
plot <- plotDenoised(sce, genes[1L], against = genes[2L], colorBy = "cellType")
ggplot2::ggsave(figure, plot, width = 8, height = 3.6, dpi = 90)
report <- writeReport(sce, sub("png$", "html", figure), comparison, by = "cellType", overwrite = TRUE, verbose = FALSE)
cat("\nFigure: ", figure, "\nReport: ", report, "\n", sep = "")
