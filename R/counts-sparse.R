# Every kind of matrix in memory, as a dgCMatrix.

# BPCells is known by its class alone.
.isOnDisk <- function(x) (is(x, "DelayedArray") && length(dim(x)) == 2L) || inherits(x, "IterableMatrix")

.isSparse <- function(values) inherits(values, "IterableMatrix") || DelayedArray::is_sparse(values)

.sparseInMemory <- function(x) {
  if (is(x, "dgCMatrix")) {
    return(x)
  }
  if (inherits(x, "SparseArray") && length(dim(x)) == 2L) {
    x <- as(x, "CsparseMatrix")
  }
  if (is.table(x) || (is.matrix(x) && inherits(x, "AsIs"))) {
    x <- unclass(x)
  }
  .checkNumericMatrix(x)
  # Converting trusts the slots, so an edited matrix could crash it.
  if (isS4(x)) {
    .checkSlots(x)
  }
  .generalSparse(x)
}

.generalSparse <- function(x) {
  # On its way to a sparse class, a square base matrix would be made symmetric if it nearly is.
  if (is.matrix(x) && nrow(x) == ncol(x)) {
    x <- as(x, "generalMatrix")
  }
  as(as(as(x, "CsparseMatrix"), "generalMatrix"), "dMatrix")
}

.checkNumericMatrix <- function(x) {
  if (is(x, "dMatrix") || (is.matrix(x) && is.numeric(x))) {
    return(invisible())
  }
  if (is(x, "Matrix") || is.matrix(x)) {
    kind <- if (is.matrix(x)) typeof(x) else "logical or pattern"
    .stop("`x` is a {kind} matrix. Pass numeric counts, with genes in rows and cells in columns.")
  }
  .refuse("x", "a numeric matrix, a SingleCellExperiment, a Seurat object or a path", x)
}

.checkSlots <- function(x, argument = "x") {
  tryCatch(methods::validObject(x), error = function(error) .stopMalformed(conditionMessage(error), argument))
}

.frameAsMatrix <- function(x) {
  other <- names(x)[!vapply(x, is.numeric, NA)]
  if (length(other) > 0L) {
    .stop("`x` has {counted(length(other), 'column')} that are not numeric: {listed(other)}. Move gene names to the row
      names, and drop other such columns.")
  }
  if (any(dim(x) == 0L)) matrix(0, nrow(x), ncol(x)) else as.matrix(as.data.frame(x, optional = TRUE))
}

.emptySparse <- function(dim, dimnames = list(NULL, NULL)) {
  Matrix::sparseMatrix(integer(), integer(), x = double(), dims = dim, dimnames = dimnames)
}

# Skips the validity check, which would read every entry.
.sparseFromSlots <- function(i, p, x, nGenes) {
  matrix <- .emptySparse(c(nGenes, length(p) - 1L))
  matrix@i <- i
  matrix@p <- p
  matrix@x <- x
  matrix
}

# Binds in one step: cbind() would copy the growing result once for each part.
.bindColumns <- function(parts) {
  lengths <- unlist(lapply(parts, function(part) diff(part@p)), use.names = FALSE)
  .checkNonZeros(sum(as.double(lengths)), "`x` has")
  slots <- function(name) unlist(lapply(parts, methods::slot, name), use.names = FALSE)
  .sparseFromSlots(slots("i"), c(0L, cumsum(lengths)), slots("x"), nrow(parts[[1L]]))
}
