# Counts that are too many for memory. Rust keeps them in a scratch file that has no name, so the system frees it when
# R drops the handle or ends. A store never goes into a result; see .portable().

# `origin` is the LimpidOnDisk from which the same counts can be read again.
setClass("LimpidStore", slots = c(Dim = "integer", handle = "externalptr", origin = "ANY"))

#' @rdname limpid-large
#' @usage NULL
#' @export
setMethod("dim", "LimpidStore", function(x) x@Dim)

# The non-zeros that were written to stores since the last collection.
.uncollected <- list2env(list(nonZeros = 0))

.newStore <- function(nGenes, session) {
  folder <- path.expand(.checkString(getOption("limpid.scratch", tempdir(check = TRUE)), "options(limpid.scratch)"))
  # R cannot see how large the stores are that it has yet to free.
  if (.uncollected$nonZeros > 1e7) {
    gc()
    .uncollected$nonZeros <- 0
  }
  path <- .asUtf8(tempfile("limpid-", folder))
  new("LimpidStore", Dim = c(nGenes, 0L), handle = .native(native_new_store, session, "", path = path, nGenes = nGenes))
}

# Joins the dgCMatrix parts that `nextParts()` gives, until it gives none. They end in a store if they have more than
# `most` non-zeros.
.collect <- function(nextParts, session, most = .sizeOption("limpid.maxSparse", 5e7)) {
  held <- list()
  store <- NULL
  while (length(parts <- nextParts()) > 0L) {
    held <- c(held, parts)
    nonZeros <- sum(vapply(held, function(part) as.double(length(part@x)), 0))
    if (is.infinite(most)) {
      .checkNonZeros(nonZeros, "In memory, `x` would have at least")
    } else if (!is.null(store) || nonZeros > min(most, .Machine$integer.max)) {
      store <- store %||% .newStore(nrow(held[[1L]]), session)
      for (part in held) {
        .native(native_append, session, "", handle = store@handle, counts = part)
        store@Dim[2L] <- store@Dim[2L] + ncol(part)
      }
      .uncollected$nonZeros <- .uncollected$nonZeros + nonZeros
      held <- list()
    }
  }
  store %||% .bindColumns(held)
}

# Some genes (which must rise) and cells of any counts, as a dgCMatrix without names.
.gather <- function(counts, session, rows = seq_len(nrow(counts)), cells = seq_len(ncol(counts))) {
  slots <- .native(
    native_gather,
    session,
    "Reading",
    counts = counts,
    genes = as.integer(rows),
    cells = as.integer(cells)
  )
  .checkNonZeros(sum(slots$lengths))
  .sparseFromSlots(slots$i, c(0L, as.integer(cumsum(slots$lengths))), slots$x, length(rows))
}

# The same for genes in any order, and with repeats.
.gatherGenes <- function(counts, session, rows, cells = seq_len(ncol(counts))) {
  rising <- sort(unique(rows))
  .gather(counts, session, rising, cells)[match(rows, rising), , drop = FALSE]
}

# Runs of positions that can be held in memory at once.
.cellRuns <- function(counts, nCells = ncol(counts)) {
  width <- max(2e8 %/% nrow(counts), 1)
  unname(split(seq_len(nCells), (seq_len(nCells) - 1L) %/% width))
}

# New counts from old, a run of cells at a time. `change(part, cells)` gives a dgCMatrix for each run of `cells`.
.mapCells <- function(counts, session, change, rows = seq_len(nrow(counts)), cells = seq_len(ncol(counts))) {
  if (!is(counts, "LimpidStore")) {
    isWhole <- length(rows) == nrow(counts) && length(cells) == ncol(counts)
    return(change(if (isWhole) counts else .gather(counts, session, rows, cells), cells))
  }
  runs <- .cellRuns(counts, length(cells))
  run <- 0L
  .collect(session = session, function() {
    run <<- run + 1L
    if (run <= length(runs)) list(change(.gather(counts, session, rows, cells[runs[[run]]]), cells[runs[[run]]]))
  })
}

# The results of `summarize(part)` for each run of cells.
.overCells <- function(counts, session, summarize) {
  if (!is(counts, "LimpidStore")) {
    return(list(summarize(counts)))
  }
  lapply(.cellRuns(counts), function(cells) summarize(.gather(counts, session, cells = cells)))
}

# Some genes (which must rise) and cells, without a copy if that is all of them.
.subsetCounts <- function(counts, session, rows = seq_len(nrow(counts)), cells = seq_len(ncol(counts))) {
  isWhole <- length(rows) == nrow(counts) && length(cells) == ncol(counts)
  if (isWhole) counts else .mapCells(counts, session, function(part, cells) part, rows, cells)
}

# Any counts as a dgCMatrix.
.inMemory <- function(counts, nonZeros, session) {
  if (!is(counts, "LimpidStore")) {
    return(counts)
  }
  .checkNonZeros(nonZeros)
  .gather(counts, session)
}
