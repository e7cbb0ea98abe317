hasSeurat5 <- function() utils::packageVersion("SeuratObject") >= "5.0.0"

skipUnlessSeurat5 <- function() {
  testthat::skip_if_not_installed("SeuratObject")
  if (!hasSeurat5() && nzchar(Sys.getenv("LIMPID_NEEDS_SEURAT_5"))) {
    stop("This run is meant to have Seurat 5.")
  }
  testthat::skip_if_not(hasSeurat5(), "needs Seurat 5")
}

smallSeurat <- function(counts = smallCounts()) {
  testthat::skip_if_not_installed("Seurat")
  object <- SeuratObject::CreateSeuratObject(counts)
  object$sample <- rep_len(c("a", "b", "c"), ncol(counts))
  object
}

layerOf <- function(x, assay = "denoised", layer = "data") {
  # On the older class, LayerData() would drop a single row to a vector.
  if (inherits(x[[assay]], "Assay5")) {
    SeuratObject::LayerData(x[[assay]], layer = layer)
  } else {
    methods::slot(x[[assay]], layer)
  }
}

withEmbedding <- function(x) {
  embedding <- cbind(xy_1 = sin(seq_len(ncol(x))), xy_2 = cos(seq_len(ncol(x))^2))
  rownames(embedding) <- colnames(x)
  x[["xy"]] <- SeuratObject::CreateDimReducObject(embedding, key = "xy_", assay = "RNA")
  x
}
