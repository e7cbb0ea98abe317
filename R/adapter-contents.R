# The adapters' `contents`: all that a container holds, for handing it over whole.
#
#   matrices     by name, the counts first: a function to fetch list(values, genes, cells, geneColumns, scale, logBase)
#   usual        the names of those that are handed over unless others are asked for
#   countsOf     from a result's record, the name of the matrix that it was made from
#   cells, cellColumns, notes

.matrixContents <- function(x, session) {
  read <- .matrixAdapter()$read(x, NULL, NULL, session)
  values <- if (is.table(read$counts)) unclass(read$counts) else read$counts
  if (length(dim(values)) != 2L) {
    .refuse("x", "a matrix, a SingleCellExperiment, a Seurat object or a list of those", x)
  }
  fetch <- function(name) list(values = values, genes = read$genes, cells = read$cells)
  list(matrices = .fetchers("X", fetch), usual = "X", countsOf = function(record) NULL, cells = read$cells)
}

.experimentContents <- function(x, session) {
  own <- as.character(SummarizedExperiment::assayNames(x))
  own <- own[order(own != "counts")]
  others <- setdiff(.altExpNames(x), own)
  fetch <- function(name) {
    holder <- if (name %in% own) x else SingleCellExperiment::altExp(x, name, withDimnames = FALSE)
    assay <- c(intersect(c(name, "counts"), SummarizedExperiment::assayNames(holder)), list(1L))[[1L]]
    list(
      values = SummarizedExperiment::assay(holder, assay, withDimnames = FALSE),
      genes = rownames(holder),
      cells = colnames(x),
      # rowData() fails on a name that is NA.
      geneColumns = SummarizedExperiment::rowData(`rownames<-`(holder, NULL)),
      scale = switch(as.character(assay), counts = "counts", logcounts = "log"),
      logBase = if (assay == "logcounts") 2
    )
  }
  list(
    matrices = .fetchers(c(own, others), fetch),
    usual = c(own, intersect(others, names(.storedResults(x)))),
    countsOf = function(record) record$source,
    cells = colnames(x),
    cellColumns = SummarizedExperiment::colData(x),
    notes = S4Vectors::metadata(x)
  )
}

# "counts" and "data" are the layers of the raw assay. An assay's name stands for its counts or, for a result or an
# assay without counts, its data.
.seuratContents <- function(x, session) {
  raw <- .rawAssay(x, session)
  results <- intersect(.seuratAssays(x), names(.storedResults(x)))
  partsOf <- function(assay, layer) .layerParts(x[[assay]], layer)
  # Before it is normalised, Seurat 4 holds the counts as the data too.
  isNormalised <- length(partsOf(raw, "data")) > 0L && !identical(partsOf(raw, "data"), partsOf(raw, "counts"))
  # Other methods, and conversions, put other scales there.
  command <- methods::slot(x, "commands")[[paste0("NormalizeData.", raw)]]
  isLogged <- identical(attr(command, "params")[["normalization.method"]], "LogNormalize")
  layers <- setdiff(c("counts", if (isNormalised) "data"), .seuratAssays(x))
  fetch <- function(name) {
    assay <- if (name %in% layers) raw else name
    hasCounts <- !name %in% c("data", results) && length(partsOf(assay, "counts")) > 0L
    found <- .joinLayers(partsOf(assay, if (hasCounts) "counts" else "data"), rownames(x[[assay]]), colnames(x))
    list(
      values = found$counts,
      genes = found$genes,
      cells = found$cells,
      geneColumns = x[[assay]][[]][match(found$genes, rownames(x[[assay]])), , drop = FALSE],
      scale = if (hasCounts) {
        "counts"
      } else if (name == "data" && isLogged) {
        "log"
      },
      logBase = if (name == "data" && isLogged) exp(1)
    )
  }
  list(
    matrices = .fetchers(c(layers, .seuratAssays(x)), fetch),
    usual = c(layers, results),
    countsOf = function(record) if (identical(record$source, raw)) "counts" else record$source,
    cells = colnames(x),
    cellColumns = .seuratCellColumns(x),
    notes = SeuratObject::Misc(x)
  )
}
