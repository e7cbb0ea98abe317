# The files behind a matrix.

# Replaces each path behind a matrix, however deep, by `change(path)`. The slots are those of HDF5Array and BPCells.
.mapFiles <- function(x, change) {
  if (is.list(x) && !is.object(x)) {
    return(lapply(x, function(item) if (isS4(item)) .mapFiles(item, change) else item))
  }
  for (name in if (isS4(x) && !is(x, "Matrix")) setdiff(names(attributes(x)), "class")) {
    value <- attr(x, name)
    if (name %in% c("filepath", "path", "dir") && .isString(value) && !grepl("^[a-z0-9]+://", value)) {
      attr(x, name) <- change(value)
    } else if (.holdsObjects(value)) {
      attr(x, name) <- .mapFiles(value, change)
    }
  }
  x
}

.holdsObjects <- function(value) isS4(value) || (is.list(value) && any(vapply(value, isS4, NA)))

.filesOf <- function(x) {
  files <- character()
  .mapFiles(x, function(path) {
    files <<- union(files, path)
    path
  })
  files
}

.checkFilesExist <- function(x, before, after) {
  gone <- Filter(Negate(file.exists), .filesOf(x))
  if (length(gone) > 0L) .stop("{before}{listed(gone)}{after}")
}

.checkInputExists <- function(x) {
  .checkFilesExist(x, "`x` is read from ", ", which is gone. Open the file again from where it is now.")
}

.checkValuesExist <- function(x) {
  .checkFilesExist(
    x,
    "`x` is read from ",
    ", which is gone. If it has moved, give the new path to materialize(source = )."
  )
}

# What changes whenever the files are written to. BPCells keeps a matrix in a folder.
.fileStamp <- function(files) {
  info <- file.info(c(files[!dir.exists(files)], list.files(files, full.names = TRUE)), extra_cols = FALSE)
  c(info$size, as.double(info$mtime))
}
