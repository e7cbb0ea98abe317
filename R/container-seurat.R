# Reading Seurat 4 and 5.

.countsIn.Seurat <- function(x, assay, layer, sourceOf, session) {
  if (!.isSeurat5() && any(vapply(methods::slot(x, "assays"), .isClass, NA, "Assay5"))) {
    .stop("`x` was made by Seurat 5, but SeuratObject 4 is installed. Upgrade SeuratObject.")
  }
  assays <- .seuratAssays(x)
  layer <- layer %||% "counts"
  if (is.null(assay)) {
    assay <- if (layer == "counts") .rawAssay(x, sourceOf, session) else SeuratObject::DefaultAssay(x)
  } else if (!assay %in% assays) {
    .stop("`x` has no assay {quoted(assay)} (it has: {listed(assays, 10L)}). Name one with `assay`.")
  } else if (layer == "counts" && .isClass(x[[assay]], "SCTAssay")) {
    .warn(session, "The counts of assay {quoted(assay)} were corrected by SCTransform. Leave out `assay` to use the raw
      ones.")
  }
  found <- .readLayer(x, assay, layer) %||%
    .stop("Assay {quoted(assay)} has no {quoted(layer)} layer. Point `assay` and `layer` at raw counts.")
  isRna <- assay == "RNA" || (!"RNA" %in% assays && assay == assays[1L])
  .with(
    found,
    cellColumns = .cellTable(x)[match(found$cells, colnames(x)), , drop = FALSE],
    source = assay,
    prefix = if (!isRna) paste0(assay, "."),
    totalsCode = paste0("x$nCount_", assay)
  )
}

# The default assay or, if that is derived, the assay that it came from.
.rawAssay <- function(x, sourceOf, session) {
  assays <- .seuratAssays(x)
  default <- SeuratObject::DefaultAssay(x)
  isRaw <- function(assay) {
    hasCounts <- assay %in% assays && length(.layerParts(x[[assay]], "counts")) > 0L
    hasCounts && !.isClass(x[[assay]], "SCTAssay") && is.null(sourceOf(assay))
  }
  if (isRaw(default)) {
    return(default)
  }
  models <- attr(x[[default]], "SCTModel.list")
  origins <- c(sourceOf(default), lapply(models, attr, "umi.assay"), attr(x[[default]], "assay.orig"), "RNA")
  origin <- Find(isRaw, Filter(.isString, origins))
  if (is.null(origin)) {
    .stop("The default assay of `x`, {quoted(default)}, holds no raw counts, and none were found behind it (assays:
      {listed(assays, 10L)}). Point `assay` and `layer` at raw counts.")
  }
  .inform(session, "The default assay, {quoted(default)}, holds no raw counts, so {quoted(origin)} was used.")
  origin
}

# Seurat 4 does not require the table to be in the order of the cells.
.cellTable.Seurat <- function(x) {
  table <- x[[]]
  rows <- match(colnames(x), rownames(table))
  if (anyNA(rows) || identical(rows, seq_len(nrow(table)))) table else table[rows, , drop = FALSE]
}

.partsOfCells.Seurat <- function(x, input) {
  parts <- .layerParts(x[[input$source]], input$layer %||% "counts")
  cells <- lapply(parts, `[[`, "cells")
  if (length(parts) > 1L) rep(vapply(parts, `[[`, "", "layer"), lengths(cells))[match(input$cells, unlist(cells))]
}

# As NormalizeData().
.logConvention.Seurat <- function(x) list(logBase = exp(1), depth = 1e4)

.embeddingNames.Seurat <- function(x) as.character(names(methods::slot(x, "reductions")))

# Seurat names a reduction's columns by its key, so their own names are kept in its `misc`.
.embeddingIn.Seurat <- function(x, name) {
  values <- SeuratObject::Embeddings(x[[name]])
  columns <- SeuratObject::Misc(x[[name]])[["limpid.columns"]]
  if (length(columns) == ncol(values)) `colnames<-`(values, columns) else values
}

.graphNames.Seurat <- function(x) as.character(c(SeuratObject::Graphs(x), SeuratObject::Neighbors(x)))

.graphIn.Seurat <- function(x, name) .plainGraph(x[[name]])

.plainGraph <- function(graph) {
  if (!.isClass(graph, "Neighbor")) {
    return(graph)
  }
  list(index = SeuratObject::Indices(graph), distance = SeuratObject::Distances(graph))
}

.namesInUse.Seurat <- function(x) c(names(x), colnames(x[[]]))

.assayIn.Seurat <- function(x, name) {
  found <- if (name %in% .seuratAssays(x)) .readLayer(x, name, "data")
  if (!is.null(found)) {
    layers <- names(attr(x[[name]], "layers"))
    others <- grep("^(counts|data|scale[.]data)([.]|$)", layers, value = TRUE, invert = TRUE)
    asHeld <- function(read) list(values = read$counts, genes = read$genes, cells = read$cells, others = others)
    counts <- .readLayer(x, name, "counts")
    isNormalised <- paste0("NormalizeData.", name) %in% names(methods::slot(x, "commands"))
    .with(asHeld(found), asCounts = if (!is.null(counts)) asHeld(counts), isNormalised = isNormalised)
  }
}

.getState.Seurat <- function(x, key) as.list(methods::slot(x, "misc")[[key]])

.losesState.Seurat <- function(x) TRUE

# "counts" and "data" are the layers of the raw assay. An assay's name stands for its counts or, for a result or an
# assay without counts, its data.
.contents.Seurat <- function(x, results, sourceOf, session) {
  raw <- .rawAssay(x, sourceOf, session)
  partsOf <- function(assay, layer) lapply(.layerParts(x[[assay]], layer), `[[`, "counts")
  # Before it is normalised, Seurat 4 holds the counts as the data too.
  isNormalised <- length(partsOf(raw, "data")) > 0L && !identical(partsOf(raw, "data"), partsOf(raw, "counts"))
  # Other methods, and conversions, put other scales there.
  command <- methods::slot(x, "commands")[[paste0("NormalizeData.", raw)]]
  isLogged <- identical(attr(command, "params")[["normalization.method"]], "LogNormalize")
  layers <- setdiff(c("counts", if (isNormalised) "data"), .seuratAssays(x))
  fetch <- function(name) {
    assay <- if (name %in% layers) raw else name
    hasCounts <- !name %in% c("data", results) && length(partsOf(assay, "counts")) > 0L
    found <- .readLayer(x, assay, if (hasCounts) "counts" else "data") %||%
      .stop("Assay {quoted(assay)} has neither counts nor data. Leave it out of `assays`.")
    isLog <- name == "data" && isLogged
    list(
      values = found$counts,
      genes = found$genes,
      cells = found$cells,
      geneColumns = x[[assay]][[]][match(found$genes, rownames(x[[assay]])), , drop = FALSE],
      scale = c(if (hasCounts) "counts", if (isLog) "log"),
      logBase = if (isLog) exp(1)
    )
  }
  list(
    names = c(layers, .seuratAssays(x)),
    usual = c(layers, results),
    fetch = fetch,
    nameOf = function(assay) if (identical(assay, raw)) "counts" else assay,
    cells = colnames(x),
    cellColumns = .cellTable(x),
    notes = methods::slot(x, "misc")
  )
}
