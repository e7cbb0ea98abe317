standingOf <- function(x, name = "denoised", kind = "results") {
  .standing(x, .readLedger(x), kind, name, .session(verbose = FALSE))$state
}

denoised <- function(x, method = "posterior", ...) denoise(x, method, ..., verbose = FALSE)

withAssay <- function(x, name, values) {
  if (inherits(x, "Seurat")) {
    suppressWarnings(x[[name]] <- SeuratObject::CreateAssayObject(data = values))
    return(x)
  }
  SummarizedExperiment::`assay<-`(x, name, withDimnames = FALSE, value = values)
}

withSpace <- function(x, name, values) .setEmbeddings(x, .readCells(x), stats::setNames(list(values), name))

# A plot's values of one state (1 for observed, 2 for denoised), as genes x cells.
shownValues <- function(plot, state) {
  t(matrix(plot$data$value[as.integer(plot$data$state) == state], ncol = nlevels(plot$data$gene)))
}

# How an export describes its first assay.
exportedAs <- function(x, name = "denoised", ...) {
  path <- withr::local_tempfile(fileext = ".h5ad")
  lapply(rhdf5::h5read(exportH5AD(x, path, name, ..., verbose = FALSE), "uns/limpid/assays/X"), c)
}
