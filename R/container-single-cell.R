# What a SingleCellExperiment holds beyond its parent class.

.isSingleCell <- function(x) is(x, "SingleCellExperiment")

# The accessors of reduced dimensions, alternative experiments and size factors update and validate the whole object, at
# 20 ms a call. So the columns behind them are used, unless the object is old or of a subclass.
.isPlainSingleCell <- function(x) {
  identical(class(x)[1L], "SingleCellExperiment") && SingleCellExperiment::objectVersion(x) >= "1.11.3"
}

.innerNames <- function(x, column, accessor) {
  if (.isPlainSingleCell(x)) {
    names(SingleCellExperiment::int_colData(x)[[column]])
  } else if (.isSingleCell(x)) {
    accessor(x)
  }
}

.altExpNames <- function(x) .innerNames(x, "altExps", SingleCellExperiment::altExpNames)

.reducedDimNames <- function(x) .innerNames(x, "reducedDims", SingleCellExperiment::reducedDimNames)

.sizeFactorsOf <- function(x) {
  if (.isPlainSingleCell(x)) {
    x[["sizeFactor"]]
  } else if (.isSingleCell(x)) {
    SingleCellExperiment::sizeFactors(x)
  }
}

.getReducedDim <- function(x, name) {
  values <- if (.isPlainSingleCell(x)) SingleCellExperiment::int_colData(x)[["reducedDims"]][[name]]
  if (is.matrix(values)) `rownames<-`(values, colnames(x)) else SingleCellExperiment::reducedDim(x, name)
}

.setReducedDims <- function(x, embeddings) {
  embeddings <- lapply(embeddings, function(values) if (!is.null(values)) `rownames<-`(values, colnames(x)))
  if (!.isPlainSingleCell(x)) {
    for (name in names(embeddings)) {
      SingleCellExperiment::reducedDim(x, name, withDimnames = FALSE) <- embeddings[[name]]
    }
    return(x)
  }
  inner <- SingleCellExperiment::int_colData(x)
  for (name in names(embeddings)) {
    inner[["reducedDims"]][[name]] <- embeddings[[name]]
  }
  SingleCellExperiment::`int_colData<-`(x, value = inner)
}
