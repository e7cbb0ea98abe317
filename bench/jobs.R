# Jobs that are the same for every denoiser.

reportLazy <- function(method, nCells, nGenes) {
  title <- paste0(method, ": ", figure(nCells), " cells x ", figure(nGenes), " genes, lazy")
  reportTable(title, c("Step", "Seconds", "Peak GB", "Against its target"))
  sce <- mockCells(nCells, nGenes, seed = 1L, threads = threads)
  inputBytes <- as.double(utils::object.size(SingleCellExperiment::counts(sce)))
  whole <- measure(
    list(sce = sce, method = method),
    work = function(input) denoise(input$sce, input$method, seed = 1L, verbose = FALSE),
    score = function(sce, input) {
      values <- SummarizedExperiment::assay(sce, "denoised")
      strongest <- which.max(Matrix::rowSums(SingleCellExperiment::counts(sce)))
      vapply(c(12345L, 12346L, strongest), function(gene) system.time(values[gene, ])[["elapsed"]], 0)
    },
    repeats = 1L
  )
  target <- paste0(
    "peak ",
    figure(whole$peak / inputBytes),
    "x the input of ",
    figure(inputBytes / 1e9),
    " GB (under 3x)"
  )
  reportRow("Fit and denoise", figure(whole$seconds), figure(whole$peak / 1e9), target)
  reportRow("One gene, slowest of three", figure(max(whole$score)), "", "")
}

reportInterfaces <- function(method) {
  reportTable(paste0(method, ": fit and dense output through each interface"), c("Data", "Input", "Seconds", "Peak GB"))
  wrappers <- list(
    dgCMatrix = identity,
    matrix = function(counts) as.matrix(counts),
    SingleCellExperiment = function(counts) SingleCellExperiment::SingleCellExperiment(list(counts = counts)),
    Seurat = function(counts) SeuratObject::CreateSeuratObject(counts)
  )
  for (set in c("tal1_chimera", "pbmc_facs")) {
    counts <- readSet(set)
    dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0("cell", seq_len(ncol(counts))))
    for (kind in names(wrappers)) {
      result <- measure(
        list(x = counts, wrap = `environment<-`(wrappers[[kind]], globalenv()), method = method),
        work = function(input) denoise(input$x, input$method, output = "dense", verbose = FALSE),
        prepare = function(input) list(x = input$wrap(input$x), method = input$method),
        repeats = 3L
      )
      reportRow(set, kind, figure(result$seconds), figure(result$peak / 1e9, 2L))
    }
  }
}
