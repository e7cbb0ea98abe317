# Writing files whole or not at all.

.checkPaths <- function(paths, overwrite) {
  folder <- dirname(paths[1L])
  if (!dir.exists(folder) || file.access(folder, 2L) != 0L) {
    .stop("`path` is in {quoted(folder)}, which is not a folder that can be written to. Choose another.")
  }
  if (any(dir.exists(paths))) {
    .stop("`path` names a folder: {listed(paths[dir.exists(paths)])}. Name a file.")
  }
  if (!overwrite && any(file.exists(paths))) {
    .stop("This exists already: {listed(paths[file.exists(paths)])}. Set `overwrite = TRUE` to replace it.")
  }
}

.checkNewFile <- function(path) {
  path <- path.expand(.checkString(path))
  if (file.exists(path)) {
    .stop("`path` is {quoted(path)}, which exists already. Choose a new file, or remove that one.")
  }
  .checkPaths(path, overwrite = FALSE)
  path
}

# Has `write(drafts)` fill temporary files, and gives them their names once all are whole.
.writeWhole <- function(paths, overwrite, write) {
  drafts <- tempfile(rep(".limpid-", length(paths)), dirname(paths), ".part")
  on.exit(unlink(drafts))
  withCallingHandlers(write(drafts), error = function(error) {
    if (!inherits(error, "limpid_error")) {
      .stop("Writing {listed(paths)} failed, and no file was changed. Check that the disk has room. The cause:
        {conditionMessage(error)}")
    }
  })
  .checkPaths(paths, overwrite)
  renamed <- suspendInterrupts(suppressWarnings(file.rename(drafts, paths)))
  if (!all(renamed)) {
    .stop("A finished file could not be given the name {listed(paths[!renamed])}. Choose another `path`.")
  }
  invisible(paths)
}

# writeBin() only warns of a full disk.
.writeBytes <- function(bytes, path) {
  suppressWarnings(writeBin(bytes, path))
  if (!isTRUE(file.size(path) == length(bytes))) {
    stop("not even ", .bytes(length(bytes)), " could be written", call. = FALSE)
  }
}
