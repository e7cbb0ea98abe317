# The files that a container's counts were read from. Names and cell columns stay in memory, so a file that is saved
# again would lend them other cells' counts.

# `checksum` is that of `matrix`, if it was read. The handle is kept as bytes, since saveRDS() refuses a live one.
.noteFiles <- function(ledger, matrix, checksum = NULL) {
  files <- .filesOf(matrix)
  if (length(files) == 0L) {
    return(ledger)
  }
  note <- list(files = files, stamp = .fileStamp(files), matrix = serialize(matrix, NULL), checksum = checksum)
  .putEntry(ledger, "files", paste(files, collapse = ", "), note)
}

# A file that was only copied, touched or added to still has its counts.
.checkFilesUnchanged <- function(x, values, session) {
  for (note in .getState(x, .ledgerKeys[["files"]])) {
    isRead <- any(note$files %in% .filesOf(values)) && all(file.exists(note$files))
    if (isRead && !identical(.fileStamp(note$files), note$stamp)) {
      read <- function() .survey(.asCounts(unserialize(note$matrix), session), session)$checksum
      if (is.null(note$checksum) || !identical(tryCatch(read(), error = function(error) NULL), note$checksum)) {
        .stop("`x` reads its counts from {listed(note$files)}, which has changed since. Restore the file, or read it
          into a new object.")
      }
    }
  }
}

.moveNotedFiles <- function(ledger, move) {
  notes <- ledger$files
  ledger$files <- list()
  for (note in notes) {
    note$files <- vapply(note$files, move, "", USE.NAMES = FALSE)
    note$matrix <- serialize(.mapFiles(unserialize(note$matrix), move), NULL)
    ledger <- .putEntry(ledger, "files", paste(note$files, collapse = ", "), note)
  }
  ledger
}
