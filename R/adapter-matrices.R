# The adapters' `mapMatrices`: replaces each matrix of a container by `change(values, name)`.

# All of them, by name.
.matricesOf <- function(x) {
  found <- list()
  .adapterFor(x)$mapMatrices(x, function(values, name) {
    found <<- c(found, stats::setNames(list(values), name))
    values
  })
  found
}

.mapExperimentMatrices <- function(x, change) {
  names <- SummarizedExperiment::assayNames(x)
  for (index in seq_along(SummarizedExperiment::assays(x, withDimnames = FALSE))) {
    values <- SummarizedExperiment::assay(x, index, withDimnames = FALSE)
    changed <- change(values, names[index] %||% "assay")
    if (!identical(changed, values)) {
      SummarizedExperiment::assay(x, index, withDimnames = FALSE) <- changed
    }
  }
  .mapAltExps(x, function(inner) .mapExperimentMatrices(inner, change))
}

.mapAltExps <- function(x, change) {
  for (index in seq_along(.altExpNames(x))) {
    inner <- SingleCellExperiment::altExp(x, index, withDimnames = FALSE)
    changed <- change(inner)
    if (!identical(changed, inner)) {
      SingleCellExperiment::altExp(x, index, withDimnames = FALSE) <- changed
    }
  }
  x
}

# Only an Assay5 can hold anything but plain matrices.
.mapSeuratMatrices <- function(x, change) {
  for (name in .seuratAssays(x)) {
    assay <- methods::slot(x, "assays")[[name]]
    if (inherits(assay, "Assay5")) {
      methods::slot(assay, "layers") <- lapply(methods::slot(assay, "layers"), change, name)
      methods::slot(x, "assays")[[name]] <- assay
    }
  }
  x
}
