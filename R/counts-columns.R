# A 10x or .h5ad file holds a dgCMatrix's own slots, which HDF5Array would turn into triplets and sort again, at many
# times the cost. So they are read directly, through any delayed naming, subsetting and binding of cells.

# A dgCMatrix; NULL if `x` is made in any other way.
.readCompressed <- function(x, cells = seq_len(ncol(x))) {
  if (is.unsorted(cells, strictly = TRUE)) {
    rising <- sort(unique(cells))
    .readCompressed(x, rising)[, match(cells, rising), drop = FALSE]
  } else if (is(x, "DelayedArray") || is(x, "DelayedSetDimnames")) {
    .readCompressed(x@seed, cells)
  } else if (is(x, "DelayedSubset") && length(x@index) == 2L) {
    whole <- .readCompressed(x@seed, x@index[[2L]][cells] %||% cells)
    if (is.null(x@index[[1L]])) whole else whole[x@index[[1L]], , drop = FALSE]
  } else if (is(x, "DelayedAbind") && x@along == 2L) {
    before <- cumsum(c(0L, vapply(x@seeds, ncol, 1L)))
    owner <- findInterval(cells - 1L, before)
    parts <- lapply(unique(owner), function(part) .readCompressed(x@seeds[[part]], cells[owner == part] - before[part]))
    if (!any(vapply(parts, is.null, NA))) .bindColumns(parts)
  } else if (is(x, "CSC_H5SparseMatrixSeed") && is.null(x@subdata)) {
    .readColumns(x, cells)
  }
}

.readColumns <- function(seed, cells) {
  # Newer releases import it from a package of its own.
  h5mread <- get("h5mread", asNamespace("HDF5Array"))
  read <- function(name, ...) {
    values <- h5mread(seed@filepath, paste0(seed@group, "/", name), ...)
    dim(values) <- NULL
    values
  }
  starts <- read("indptr", list(cells))
  lengths <- read("indptr", list(cells + 1L)) - starts
  entries <- function(name, ...) read(name, list(starts[lengths > 0] + 1), list(lengths[lengths > 0]), ...)
  offsets <- c(0L, as.integer(cumsum(lengths)))
  genes <- as.integer(entries("indices", as.integer = TRUE))
  counts <- .sparseFromSlots(genes, offsets, as.double(entries("data")), nrow(seed))
  if (!is.character(methods::validObject(counts, test = TRUE))) {
    return(counts)
  }
  # Some writers leave a cell's genes unsorted.
  Matrix::sparseMatrix(genes, p = offsets, x = counts@x, dims = dim(counts), index1 = FALSE)
}
