# From a recipe to values: the tile function, and the dense and lazy matrices built on it.
#
# A recipe is plain data that, with the counts, fixes every value of a result: the method, its parameters lined up with
# the input's genes and cells, the summary, the scale and the seed.

.tile <- function(recipe, counts, genes, cells, session, dimnames = NULL) {
  .native(
    native_tile,
    session,
    "Denoising",
    recipe = recipe,
    counts = counts,
    genes = as.integer(genes),
    cells = as.integer(cells),
    dimnames = dimnames
  )
}

# The file for output = "hdf5", and otherwise NULL.
.checkOutputPath <- function(output, path) {
  isHdf5 <- .checkChoice(output, c("auto", "dense", "lazy", "hdf5")) == "hdf5"
  if (isHdf5 == is.null(path)) {
    .stop(
      "`output = \"hdf5\"` and `path` go together, since a temporary file would not outlive R. Give both or neither."
    )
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
    .checkDense(
      bytes,
      c("A dense result of ", .counted(dim[1L], "gene"), " x ", .counted(dim[2L], "cell")),
      c("Ask for fewer `genes`", if (holdsLazy) " or for `output = \"lazy\"`")
    )
  }
  output
}

.tileOnWorker <- function(cells, recipe, counts, rows, session) {
  .tile(recipe, .reopen(counts, session), rows, cells, session)
}

.realize <- function(recipe, input, rows, output, session) {
  dimnames <- if (!is.null(input$genes) || !is.null(input$cells)) list(input$genes[rows], input$cells)
  if (output == "dense" && .countWorkers(session) > 1L) {
    parts <- .onWorkers(session, .shareCells(input, session), .tileOnWorker, recipe, .portable(input), rows)
    return(`dimnames<-`(do.call(cbind, parts), dimnames))
  }
  if (output == "dense") {
    return(.tile(recipe, input$counts, rows, seq_len(input$dim[2L]), session, dimnames))
  }
  DelayedArray(new(
    "LimpidSeed",
    formatVersion = .formatVersion,
    recipe = recipe,
    counts = .portable(input),
    rows = rows,
    labels = dimnames
  ))
}

#' Lazy results
#'
#' A lazy result is a `DelayedMatrix` that holds the sparse counts and the fitted parameters, and computes whichever
#' values are read. It equals the dense result bit for bit, draws included, and takes almost no memory of its own.
#'
#' * Subsetting, `rowMeans()`, `%*%`, scater's and scran's functions and Seurat 5's plots work on it, and plots read
#'   only their genes. For functions that need a plain matrix, such as `cor()`, use `as.matrix(values[genes, ])`.
#' * It survives [saveRDS()], but the file then holds the counts twice, and **a subset still carries the counts of all
#'   cells**. Reading the file needs limpid. Before sharing, use [materialize()].
#' * Over large input on disk it holds only the name of that file; see [limpid-large].
#' * Reads use `getOption("limpid.threads")`, or else all cores.
#'
#' @param x The seed behind a lazy result.
#' @param index A list of row and column indices; `NULL` stands for all.
#' @return `extract_array()` gives a plain matrix of the values at `index`.
#' @examples
#' counts <- SingleCellExperiment::counts(mockCells(nCells = 200, nGenes = 300))
#' lazy <- denoise(counts, "posterior", output = "lazy")
#' as.matrix(lazy[1:3, 1:4])
#' @importFrom DelayedArray DelayedArray extract_array type
#' @name limpid-lazy
#' @aliases LimpidSeed-class
#' @exportClass LimpidSeed
setClass(
  "LimpidSeed",
  slots = c(formatVersion = "integer", recipe = "list", counts = "ANY", rows = "integer", labels = "ANY")
)

#' @rdname limpid-lazy
#' @export
setMethod("dim", "LimpidSeed", function(x) c(length(x@rows), x@counts@Dim[2L]))

#' @rdname limpid-lazy
#' @export
setMethod("dimnames", "LimpidSeed", function(x) x@labels)

#' @rdname limpid-lazy
#' @export
setMethod("type", "LimpidSeed", function(x) "double")

#' @rdname limpid-lazy
#' @export
setMethod("extract_array", "LimpidSeed", function(x, index) {
  genes <- if (is.null(index[[1L]])) x@rows else x@rows[index[[1L]]]
  cells <- index[[2L]] %||% seq_len(x@counts@Dim[2L])
  if (length(genes) == 0L || length(cells) == 0L) {
    return(matrix(0, length(genes), length(cells)))
  }
  .checkFormat(x@formatVersion, "lazy assay")
  # In a pass over blocks, R would let spent ones pile up to the size of the counts. A minor collection is quick.
  if (8 * length(genes) * length(cells) > 5e7) {
    gc(full = FALSE)
  }
  session <- .session(verbose = FALSE)
  .tile(x@recipe, .reopen(x@counts, session), genes, cells, session)
})
