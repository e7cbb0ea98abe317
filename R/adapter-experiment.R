# The adapter for SingleCellExperiment, and for its parent, which lacks size factors and alternative experiments.

.experimentAdapter <- function() {
  list(
    read = .readExperiment,
    logScale = .log2Scale,
    embeddings = function(x) .fetchers(.reducedDimNames(x), function(name) .getReducedDim(x, name)),
    graphs = function(x) {
      names <- if (.isSingleCell(x)) SingleCellExperiment::colPairNames(x)
      .fetchers(names, function(name) SingleCellExperiment::colPair(x, name, asSparse = TRUE))
    },
    asGraph = function(x, graph) {
      edges <- Matrix::mat2triplet(graph)
      S4Vectors::SelfHits(edges$i, edges$j, nrow(graph), x = edges$x)
    },
    holdsLazy = function() TRUE,
    namesInUse = function(x) c(SummarizedExperiment::assayNames(x), .altExpNames(x)),
    checkTarget = .checkExperimentTarget,
    asStored = identity,
    write = .writeExperiment,
    contents = .experimentContents,
    mapMatrices = .mapExperimentMatrices,
    mapInner = .mapAltExps,
    getState = function(x, key) {
      # cbind() leaves one entry for each of its inputs.
      metadata <- S4Vectors::metadata(x)
      as.list(do.call(c, unname(metadata[names(metadata) %in% key])))
    },
    setState = function(x, key, value) {
      metadata <- S4Vectors::metadata(x)
      metadata[which(names(metadata) == key)[-1L]] <- NULL
      metadata[[key]] <- value
      S4Vectors::metadata(x) <- metadata
      x
    },
    readCells = function(x) list(cells = colnames(x), cellColumns = SummarizedExperiment::colData(x), dim = dim(x)),
    checkAnnotations = function(x, embeddings, columns) {
      if (length(embeddings) > 0L && !.isSingleCell(x)) {
        .stop("A SummarizedExperiment cannot hold an embedding. Convert it with `as(x, \"SingleCellExperiment\")`.")
      }
    },
    setEmbeddings = .setReducedDims,
    setCellColumns = function(x, input, columns) {
      table <- SummarizedExperiment::colData(x)
      for (name in names(columns)) {
        table[[name]] <- unname(columns[[name]])
      }
      SummarizedExperiment::colData(x) <- table
      x
    }
  )
}

.readExperiment <- function(x, assay, layer, session) {
  if (!is.null(layer)) {
    .stop("`layer` is for Seurat objects. Choose the input of this object with `assay`.")
  }
  input <- list(cells = colnames(x), cellColumns = SummarizedExperiment::colData(x), source = assay %||% "counts")
  holder <- "x"
  assay <- input$source
  if (!assay %in% SummarizedExperiment::assayNames(x) && assay %in% .altExpNames(x)) {
    input$prefix <- paste0(assay, ".")
    holder <- paste0("altExp(x, ", .quote(assay), ")")
    x <- SingleCellExperiment::altExp(x, assay, withDimnames = FALSE)
    if (!assay %in% SummarizedExperiment::assayNames(x)) assay <- "counts"
  }
  available <- as.character(SummarizedExperiment::assayNames(x))
  if (!assay %in% available) {
    .stop(
      "`",
      holder,
      "` has no assay ",
      .quote(assay),
      " (it has: ",
      .listSome(c(available, .altExpNames(x)), 10L),
      "). Name the one that holds raw counts with `assay`."
    )
  }
  c(
    input,
    list(
      counts = SummarizedExperiment::assay(x, assay, withDimnames = FALSE),
      genes = rownames(x),
      sizeFactors = unname(.sizeFactorsOf(x)),
      totalsCode = paste0("Matrix::colSums(assay(", holder, ", ", .quote(assay), "))")
    )
  )
}

.fillsAnAssay <- function(x, input, rows) is.null(input$prefix) && identical(rows, seq_len(nrow(x)))

.checkExperimentTarget <- function(x, input, name, rows) {
  if (!.isSingleCell(x) && !.fillsAnAssay(x, input, rows)) {
    .stop(
      "A result for some `genes` is stored as an alternative experiment, which a SummarizedExperiment cannot hold. ",
      "Convert it with `as(x, \"SingleCellExperiment\")`."
    )
  }
}

.writeExperiment <- function(x, input, name, values, rows, record, session) {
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
  SingleCellExperiment::altExp(x, name) <- SingleCellExperiment::SingleCellExperiment(stats::setNames(
    list(values),
    name
  ))
  .inform(session, "The result has other rows than `x`, so it is in `altExp(x, ", .quote(name), ")`.")
  x
}
