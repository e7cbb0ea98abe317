# SAVER at its defaults, on two workers. It replaces the list in the file that is named on the command line.
#
# With `sample`, the time is a lower bound, from that many genes. SAVER's fast mode cross-validates 100 genes, then
# about 100 more that pass a cutoff, and fits a single lasso or none for each of the rest. The bound counts 200
# cross-validations, and no lasso at all for the rest.

file <- commandArgs(trailingOnly = TRUE)[1L]
input <- readRDS(file)
counts <- Matrix::sparseMatrix(input$i, p = input$p, x = input$x, dims = input$dim, index1 = FALSE)
rownames(counts) <- paste0("gene", seq_len(nrow(counts)))
doParallel::registerDoParallel(2L)
set.seed(1L)
saver <- function(...) suppressMessages(SAVER::saver(counts, ncores = 2L, ...))

if (is.null(input$sample)) {
  seconds <- system.time(values <- saver(estimates.only = TRUE))[["elapsed"]]
} else {
  times <- saver(pred.genes = sample(nrow(counts), input$sample), pred.genes.only = TRUE)$info
  seconds <- (200 * mean(times$pred.time) + nrow(counts) * min(times$var.time)) / 2
  values <- NULL
}
peak <- 1024 * as.double(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)))
saveRDS(list(seconds = seconds, values = values, peak = peak), file, compress = FALSE)
