# From a recipe to values: the tile function, and the lazy matrix that is built on it.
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

# Whether `values` rests on a lazy result whose recipe passes the `test`.
.hasSeed <- function(values, test) {
  isSuch <- function(seed) is(seed, "LimpidSeed") && test(seed@recipe)
  is(values, "DelayedArray") && any(unlist(DelayedArray::seedApply(values, isSuch)))
}

.isLazy <- function(values) .hasSeed(values, function(recipe) TRUE)

.isReadByGenes <- function(values) .hasSeed(values, function(recipe) isTRUE(recipe$byGenes))

# Where the rows and columns of `x` are in the lazy result whose recipe has this `id`: list(genes, cells), NA for those
# from elsewhere. NULL if none are, or if anything but naming, subsetting and binding was done to them.
.placesInSeed <- function(x, id, index = lapply(dim(x), seq_len)) {
  if (is(x, "LimpidSeed")) {
    if (!is.null(id) && identical(attr(x@recipe, "id"), id)) index
  } else if (is(x, "DelayedArray") || is(x, "DelayedSetDimnames")) {
    .placesInSeed(x@seed, id, index)
  } else if (is(x, "DelayedSubset") && length(x@index) == 2L) {
    .placesInSeed(x@seed, id, Map(function(own, wanted) own[wanted] %||% wanted, x@index, index))
  } else if (is(x, "DelayedAbind")) {
    .placesInBound(x, id, index)
  }
}

.placesInBound <- function(x, id, index) {
  along <- index[[x@along]]
  before <- cumsum(c(0L, vapply(x@seeds, function(seed) dim(seed)[x@along], 1L)))
  owner <- findInterval(along - 1L, before)
  places <- rep(NA_integer_, length(along))
  across <- NULL
  for (part in unique(owner)) {
    found <- .placesInSeed(x@seeds[[part]], id, replace(index, x@along, list(along[owner == part] - before[part])))
    across <- across %||% found[[3L - x@along]]
    if (!is.null(found) && identical(found[[3L - x@along]], across)) {
      places[owner == part] <- found[[x@along]]
    }
  }
  if (!is.null(across)) replace(list(across, across), x@along, list(places))
}
