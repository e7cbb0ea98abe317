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

# The record of a result, with the file that holds its `values`, if any.
.withFile <- function(record, values) {
  files <- .filesOf(values)
  .with(record, file = if (length(files) > 0L) files, fileStamp = if (length(files) > 0L) .fileStamp(files))
}

# The last file that was found to hold its counts although its stamp had changed.
.lastVerified <- new.env()

# A file that was only copied, touched or added to still has its values.
.checkFilesUnchanged <- function(x, values, session) {
  read <- .filesOf(values)
  wasWritten <- function(files, stamp) {
    any(files %in% read) && all(file.exists(files)) && !identical(.fileStamp(files), stamp)
  }
  for (note in .getState(x, .ledgerKeys[["files"]])) {
    if (wasWritten(note$files, note$stamp) && !.stillHasCounts(note, session)) {
      .stop("`x` reads its counts from {listed(note$files)}, which has changed since. Restore the file, or read it into
        a new object.")
    }
  }
  ledger <- if (length(read) > 0L) .readLedger(x)
  written <- Filter(function(record) wasWritten(record[["file"]], record[["fileStamp"]]), ledger$results)
  for (name in unique(names(written))) {
    holding <- .holding(x, ledger, "results", name, session)
    if (!holding$isOwn && any(written[[name]]$file %in% .filesOf(holding$held$values))) {
      .stop("{quoted(name)} is read from {listed(written[[name]]$file)}, which has changed since. Restore the file, or
        remove that assay and call denoise() again.")
    }
  }
}

.stillHasCounts <- function(note, session) {
  state <- list(note$files, .fileStamp(note$files), note$checksum)
  read <- function() .survey(.asCounts(unserialize(note$matrix), session), session)$checksum
  if (!identical(state, .lastVerified$state) && !is.null(note$checksum)) {
    .lastVerified$state <- if (identical(tryCatch(read(), error = function(error) NULL), note$checksum)) state
  }
  identical(state, .lastVerified$state)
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
