# SingleCellExperiment and its parent, which lacks size factors, embeddings and alternative experiments.

.countsIn.SummarizedExperiment <- function(x, assay, layer, sourceOf, session) {
  if (!is.null(layer)) {
    .stop("`layer` is for Seurat objects. Choose the input of this object with `assay`.")
  }
  assay <- assay %||% "counts"
  found <- list(cells = colnames(x), cellColumns = .cellTable(x), source = assay)
  holder <- "x"
  if (!assay %in% SummarizedExperiment::assayNames(x) && assay %in% .altExpNames(x)) {
    found$prefix <- paste0(assay, ".")
    holder <- paste0("altExp(x, ", .quote(assay), ")")
    x <- SingleCellExperiment::altExp(x, assay, withDimnames = FALSE)
    if (!assay %in% SummarizedExperiment::assayNames(x)) assay <- "counts"
  }
  if (!assay %in% SummarizedExperiment::assayNames(x)) {
    held <- .namesInUse(x)
    .stop("`{holder}` has no assay {quoted(assay)} (it has: {listed(held, 10L)}). Name the one that holds raw counts
      with `assay`.")
  }
  .with(
    found,
    counts = SummarizedExperiment::assay(x, assay, withDimnames = FALSE),
    genes = rownames(x),
    sizeFactors = unname(.sizeFactorsOf(x)),
    totalsCode = paste0("Matrix::colSums(assay(", holder, ", ", .quote(assay), "))")
  )
}

.cellTable.SummarizedExperiment <- function(x) SummarizedExperiment::colData(x)

.embeddingNames.SingleCellExperiment <- function(x) as.character(.reducedDimNames(x))

.embeddingIn.SingleCellExperiment <- function(x, name) .getReducedDim(x, name)

.graphNames.SingleCellExperiment <- function(x) as.character(SingleCellExperiment::colPairNames(x))

.graphIn.SingleCellExperiment <- function(x, name) SingleCellExperiment::colPair(x, name, asSparse = TRUE)

.asGraph.SummarizedExperiment <- function(x, graph) {
  edges <- Matrix::mat2triplet(graph)
  S4Vectors::SelfHits(edges$i, edges$j, nrow(graph), x = edges$x)
}

.namesInUse.SummarizedExperiment <- function(x) as.character(c(SummarizedExperiment::assayNames(x), .altExpNames(x)))

.assayIn.SummarizedExperiment <- function(x, name) {
  holder <- x
  others <- intersect(name, .altExpNames(x))
  if (length(others) > 0L && !name %in% SummarizedExperiment::assayNames(x)) {
    holder <- SingleCellExperiment::altExp(x, name, withDimnames = FALSE)
    others <- c(setdiff(.namesInUse(holder), name), .embeddingNames(holder))
  }
  if (name %in% SummarizedExperiment::assayNames(holder)) {
    values <- SummarizedExperiment::assay(holder, name, withDimnames = FALSE)
    list(values = values, genes = rownames(holder), cells = colnames(x), others = others)
  }
}

.fillsAnAssay <- function(x, input, rows) is.null(input$prefix) && identical(rows, seq_len(nrow(x)))

.checkAssayTarget.SummarizedExperiment <- function(x, input, name, rows) {
  if (!.isSingleCell(x) && !.fillsAnAssay(x, input, rows)) {
    .stop("A result for some `genes` is stored as an alternative experiment, which a SummarizedExperiment cannot hold.
      Convert it with `as(x, \"SingleCellExperiment\")`.")
  }
  # The columns of an earlier result go to the new one, where they can.
  old <- if (name %in% .altExpNames(x)) SingleCellExperiment::altExp(x, name, withDimnames = FALSE)
  isGone <- .fillsAnAssay(x, input, rows)
  lost <- if (!is.null(old)) {
    hasNames <- !is.null(rownames(old)) && !is.null(input$genes)
    c(if (isGone) names(.cellTable(old)), if (isGone || !hasNames) names(S4Vectors::mcols(old, use.names = FALSE)))
  }
  if (length(lost) > 0L) {
    .stop("{quoted(name)} also holds {listed(lost)}, which the new result has no place for. Choose another `name`, or
      remove that first.")
  }
}

.keepColumns <- function(new, old) {
  genes <- S4Vectors::mcols(old, use.names = FALSE)
  if (length(genes) > 0L) {
    rows <- if (identical(rownames(new), rownames(old))) seq_len(nrow(new)) else match(rownames(new), rownames(old))
    SummarizedExperiment::rowData(new) <- genes[rows, , drop = FALSE]
  }
  S4Vectors::metadata(new) <- S4Vectors::metadata(old)
  SummarizedExperiment::`colData<-`(new, value = `rownames<-`(.cellTable(old), colnames(new)))
}

.putAssay.SummarizedExperiment <- function(x, input, name, values, rows, scale, areCounts, session) {
  if (.fillsAnAssay(x, input, rows)) {
    if (name %in% .altExpNames(x)) {
      SingleCellExperiment::altExp(x, name) <- NULL
    }
    SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- values
    return(x)
  }
  if (name %in% SummarizedExperiment::assayNames(x)) {
    SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- NULL
  }
  inner <- SingleCellExperiment::SingleCellExperiment(stats::setNames(list(values), name))
  if (name %in% .altExpNames(x)) {
    inner <- .keepColumns(inner, SingleCellExperiment::altExp(x, name, withDimnames = FALSE))
  }
  SingleCellExperiment::altExp(x, name) <- inner
  .inform(session, "The result has other rows than `x`, so it is in `altExp(x, {quoted(name)})`.")
  x
}

.geneColumnNames.SummarizedExperiment <- function(x, name) {
  inner <- if (name %in% .altExpNames(x)) SingleCellExperiment::altExp(x, name, withDimnames = FALSE)
  c(names(S4Vectors::mcols(x, use.names = FALSE)), .geneColumnNames(inner, NA))
}

.setGeneColumn.SummarizedExperiment <- function(x, name, column, values) {
  if (name %in% .altExpNames(x)) {
    inner <- SingleCellExperiment::altExp(x, name, withDimnames = FALSE)
    SingleCellExperiment::altExp(x, name, withDimnames = FALSE) <- .setGeneColumn(inner, NA, column, values)
    return(x)
  }
  table <- S4Vectors::mcols(x, use.names = FALSE)
  table[[column]] <- values
  S4Vectors::`mcols<-`(x, value = table)
}

.checkAnnotationTargets.SummarizedExperiment <- function(x, embeddings, columns) {
  if (length(embeddings) > 0L && !.isSingleCell(x)) {
    .stop("A SummarizedExperiment cannot hold an embedding. Convert it with `as(x, \"SingleCellExperiment\")`.")
  }
}

.setEmbeddings.SingleCellExperiment <- function(x, input, embeddings) .setReducedDims(x, embeddings)

.setCellColumns.SummarizedExperiment <- function(x, input, columns) {
  table <- .cellTable(x)
  for (name in names(columns)) {
    table[[name]] <- unname(columns[[name]])
  }
  SummarizedExperiment::`colData<-`(x, value = table)
}

.mapMatrices.SummarizedExperiment <- function(x, change) {
  names <- SummarizedExperiment::assayNames(x)
  for (index in seq_along(SummarizedExperiment::assays(x, withDimnames = FALSE))) {
    values <- SummarizedExperiment::assay(x, index, withDimnames = FALSE)
    changed <- change(values, names[index] %||% "assay")
    if (!identical(changed, values)) {
      SummarizedExperiment::assay(x, index, withDimnames = FALSE) <- changed
    }
  }
  .mapInner(x, function(inner) .mapMatrices(inner, change))
}

.mapInner.SingleCellExperiment <- function(x, change) {
  for (index in seq_along(.altExpNames(x))) {
    inner <- SingleCellExperiment::altExp(x, index, withDimnames = FALSE)
    changed <- change(inner)
    if (!identical(changed, inner)) {
      SingleCellExperiment::altExp(x, index, withDimnames = FALSE) <- changed
    }
  }
  x
}

# cbind() leaves one entry for each of its inputs.
.getState.SummarizedExperiment <- function(x, key) {
  metadata <- S4Vectors::metadata(x)
  as.list(do.call(c, unname(metadata[names(metadata) %in% key])))
}

.setState.SummarizedExperiment <- function(x, key, value) {
  metadata <- S4Vectors::metadata(x)
  metadata[which(names(metadata) == key)[-1L]] <- NULL
  metadata[[key]] <- value
  S4Vectors::`metadata<-`(x, value = metadata)
}

.contents.SummarizedExperiment <- function(x, results, sourceOf, session) {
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
    names = c(own, others),
    usual = c(own, intersect(others, results)),
    fetch = fetch,
    nameOf = identity,
    cells = colnames(x),
    cellColumns = .cellTable(x),
    notes = S4Vectors::metadata(x)
  )
}
