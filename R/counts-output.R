# The form of a result: dense, lazy or in a file.

# The file for output = "hdf5", and otherwise NULL.
.checkOutputPath <- function(output, path) {
  isHdf5 <- .checkChoice(output, c("auto", "dense", "lazy", "hdf5")) == "hdf5"
  if (isHdf5 == is.null(path)) {
    .stop("`output = \"hdf5\"` and `path` go together, since a temporary file would not outlive R. Give both or
      neither.")
  }
  if (isHdf5) .checkNewFile(path)
}

# Settles on "dense" or "lazy", and refuses what cannot be held, before any long work.
.chooseOutput <- function(output, dim, holdsLazy = TRUE) {
  .checkChoice(output, c("auto", "dense", "lazy"))
  bytes <- 8 * prod(dim)
  if (output == "auto") {
    output <- if (holdsLazy && bytes > min(5e8, .denseLimit())) "lazy" else "dense"
  }
  if (output == "lazy" && !holdsLazy) {
    .stop("Seurat 4 cannot hold a lazy assay. Ask for a dense one, of some `genes` if need be, or upgrade to Seurat 5.")
  }
  if (output == "dense") {
    cure <- paste0("Ask for fewer `genes`", if (holdsLazy) " or for `output = \"lazy\"`")
    .checkDense(bytes, .say("A dense result of {counted(dim[1L], 'gene')} x {counted(dim[2L], 'cell')}"), cure)
  }
  output
}

# A lazy data set has parameters of its own, for each gene and each cell of the input.
.chooseDrawsOutput <- function(output, n, nGenes, nCells, input) {
  output <- .chooseOutput(output, c(nGenes, as.double(n) * nCells))
  if (output == "lazy") {
    .checkMemory(16 * n * (as.double(input$nGenes) + input$nCells), .counted(n, "lazy data set"), "Ask for fewer")
  }
  output
}

.tileOnWorker <- function(cells, recipe, counts, rows, session) {
  .tile(recipe, .reopen(counts, session), rows, cells, session)
}

# The values of a recipe at some `rows` and `cells` of its counts, whose `names` are those of all genes and cells.
.realize <- function(recipe, counts, names, rows, cells, output, session) {
  labels <- function(cells) if (any(lengths(names) > 0L)) list(names[[1L]][rows], names[[2L]][cells])
  if (output == "dense" && .countWorkers(session) > 1L) {
    parts <- .onWorkers(session, .shareCells(cells, session), .tileOnWorker, recipe, .portable(counts), rows)
    return(`dimnames<-`(do.call(cbind, parts), labels(cells)))
  }
  if (output == "dense") {
    return(.tile(recipe, counts, rows, cells, session, labels(cells)))
  }
  all <- seq_len(ncol(counts))
  lazy <- DelayedArray(new(
    "LimpidSeed",
    formatVersion = .formatVersion,
    recipe = recipe,
    counts = .portable(counts),
    rows = rows,
    labels = labels(all)
  ))
  if (identical(cells, all)) lazy else lazy[, cells, drop = FALSE]
}
