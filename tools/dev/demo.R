# Denoises simulated cells, says how near the result is to their known truth, and draws it.

library(limpid)
library(ggplot2)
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
print(compareDenoisers(sce, seed = 1)[c("method", "gain", "se", "seconds")], digits = 3L)

shown <- seq(1L, length(truth), by = 199L)
points <- data.frame(
  truth = truth[shown],
  estimate = unlist(lapply(estimates, `[`, shown)),
  kind = factor(rep(names(estimates), each = length(shown)), names(estimates))
)
plot <- ggplot(points, aes(truth, estimate)) +
  geom_abline(colour = "grey60") +
  geom_point(size = 0.3, alpha = 0.25, colour = "#0072B2") +
  facet_wrap("kind") +
  labs(x = "true log2 expression", y = "estimate") +
  theme_bw()
ggsave(figure, plot, width = 8, height = 4, dpi = 120)
cat("\nFigure:", figure, "\n")
