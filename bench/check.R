# checkDenoised() under labels that mean nothing: it should flag under three genes on 99% of them.

benchCheckRandomLabels <- function(nLabels = c(2L, 16L, 200L), each = 8L) {
  reportTable(
    paste0("Genes flagged under random labels: ", each, " labellings each, of ", toString(nLabels), " labels"),
    c("Data", "Method", "Labellings", "With any flag", "With three genes or more", "Most genes")
  )
  methods <- list(local = list(), posterior = list(), dewakss = list(), vae = list(epochs = 20L))
  methods$decipher <- methods$vae
  for (set in chosenSets(c("kang_2cond", "tal1_chimera", "paul15", "cellbench_3lines", "pbmc_facs"))) {
    x <- SingleCellExperiment::SingleCellExperiment(list(counts = readSet(set)))
    for (method in names(methods)) {
      arguments <- c(list(x, method, output = "dense", seed = 1L, verbose = FALSE), methods[[method]])
      denoised <- suppressWarnings(do.call(denoise, arguments))
      set.seed(1L)
      flagged <- vapply(rep(nLabels, each), FUN.VALUE = 0L, function(n) {
        check <- suppressWarnings(checkDenoised(denoised, sample(rep_len(seq_len(n), ncol(x)))))
        length(unique(check$gene[check$flagged]))
      })
      reportRow(set, method, length(flagged), sum(flagged > 0L), sum(flagged >= 3L), max(flagged))
    }
  }
}
