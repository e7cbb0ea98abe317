# The one question about anything in the ledger: how does it stand to the object as that is now?
#
#   foreign    absent, or not as limpid made it
#   stale      what it was made from has been replaced
#   combined   it has cells from several results, or cells twice
#   subset     it has lost cells or genes
#   current    none of these; order and names do not matter

# The holding, with its `state`, what has `changed` of its sources, and `notes` that say so in words.
.standing <- function(x, ledger, kind, name, session) {
  if (kind == "fits") {
    return(.fitStanding(x, ledger, name, session))
  }
  holding <- .holding(x, ledger, kind, name, session)
  records <- .recordsIn(holding)
  isReplaced <- function(record) is.null(.fitOf(ledger, record)) && any(names(ledger$fits) %in% record[["fit"]])
  changed <- if (any(vapply(records, isReplaced, NA))) "fit"
  if (holding$isOwn && (kind == "results" || !is.null(records[[1L]][["counts"]]))) {
    holding$pairing <- .pairWithCounts(x, holding, session)
    changed <- c(changed, if (is.null(holding$pairing)) "counts")
  } else if (kind != "results" && length(records) == 1L) {
    changed <- c(changed, .changedParts(x, records[[1L]], holding$own, session))
  }
  .judge(.with(holding, changed = changed))
}

.judge <- function(standing) {
  if (!standing$isOwn) {
    return(.with(standing, state = "foreign", notes = NULL))
  }
  claim <- standing$claims[[1L]]
  now <- c(length(claim$genes$places), length(claim$cells$places))
  before <- c(claim$record[["nGenes"]] %||% 0L, claim$record$nCells)
  isCombined <- length(standing$claims) > 1L || anyNA(claim$cells$places) || anyDuplicated(claim$cells$places) > 0L
  isSubset <- !isCombined & now < before
  changed <- sub("^[a-z]+:(.*)", "\"\\1\"", standing$changed)
  notes <- c(
    if (length(changed) > 0L) .say("What this was made from has been replaced since: {toString(changed)}."),
    if (length(standing$claims) > 1L) {
      .say("Combined from {length(standing$claims)} results that were made apart.")
    } else if (isCombined) {
      .say("Made from {counted(before[2L], 'cell')}; the {numeral(now[2L])} here are not each one of them.")
    },
    if (isSubset[2L]) .subsetNote(now[2L], before[2L]),
    if (isSubset[1L]) .say("The genes were subset since: {numeral(now[1L])} of {numeral(before[1L])} remain.")
  )
  states <- c(stale = length(changed) > 0L, combined = isCombined, subset = any(isSubset), current = TRUE)
  .with(standing, state = names(which(states))[1L], notes = notes)
}

.subsetNote <- function(now, before) {
  if (now < before) .say("The object was subset since: {numeral(now)} of {counted(before, 'cell')} remain.")
}

# For one that is about to be read. `maker` is the call that would make it again.
.requireOwn <- function(standing, maker) {
  if (!standing$isOwn) {
    what <- if (is.null(standing$records[[1L]][["made"]])) "the assay" else "the values of"
    cure <- if (standing$isAbsent) {
      ". Call"
    } else {
      " as limpid made it: it was edited or replaced. Remove it or choose a new `name`, and call"
    }
    .stop("`x` no longer holds {what} {quoted(standing$name)}{cure} {maker} again.")
  }
  standing
}

# The embeddings and columns that a record read, and that no longer hold those values for its cells.
.changedParts <- function(x, record, own, session) {
  now <- .keysOf(x, unique(c(own, names(record[["read"]]))))
  own <- intersect(own, names(record$made))
  Filter(x = names(record[["read"]]), function(part) {
    recorded <- c(record$made[own], record$read[part])
    is.null(now[[part]]) || anyNA(.matchAllKeys(now[c(own, part)], recorded, session))
  })
}

# The counts behind an assay or embedding of limpid's: list(input, rows, cells), with the places in them of its genes
# and cells. NULL if they are gone, or are no longer those that it was made from.
.pairWithCounts <- function(x, holding, session, surveyOf = .sourceSurveyor(x, session)) {
  first <- holding$claims[[1L]]
  source <- surveyOf(first$record)
  input <- source$input
  survey <- source$survey
  names <- holding$held %||% list(cells = colnames(x))
  cells <- if (!is.null(input)) .placesByName(names$cells, length(first$cells$has), input$cells, input$nCells)
  if (is.null(cells) || anyNA(cells)) {
    return(NULL)
  }
  rows <- .placesByName(names$genes, length(first$genes$has), input$genes, input$nGenes)
  for (claim in Filter(function(claim) !is.null(claim$record[["counts"]]), holding$claims)) {
    counts <- claim$record$counts
    places <- claim$cells$places[match(source$sampled, cells)]
    # The keys follow the order of the genes, so they vouch for it.
    if (length(holding$claims) == 1L && identical(survey$cellKeys, counts$cellKeys[places])) {
      rows <- ifelse(is.na(claim$genes$places), rows, counts$rows[claim$genes$places])
    }
    if (!.countsAgree(survey, claim, places, rows)) {
      return(NULL)
    }
  }
  if (length(rows) == 0L || !all(is.na(rows))) list(input = input, rows = rows, cells = cells)
}

# A function from a record to .surveySource(), which reads the same counts only once.
.sourceSurveyor <- function(x, session) {
  origins <- surveys <- list()
  function(record) {
    origin <- list(source = record[["source"]], layer = record[["layer"]])
    isSame <- function(other) identical(other, origin)
    if (is.na(Position(isSame, origins))) {
      surveys <<- c(surveys, list(.surveySource(x, origin, session)))
      origins <<- c(origins, list(origin))
    }
    surveys[[Position(isSame, origins)]]
  }
}

# The opened `input`, and the `survey` of its `sampled` cells; NULL if `x` has lost it.
.surveySource <- function(x, origin, session) {
  input <- .openSource(x, origin, session)
  if (is.null(input)) {
    return(NULL)
  }
  # On disk a sample of cells must do.
  isSampled <- .isOnDisk(input$matrix) && input$nCells > 2000L
  sampled <- if (isSampled) .evenlySpaced(input$nCells, 2000L) else seq_len(input$nCells)
  counts <- .asCounts(if (isSampled) input$matrix[, sampled] else input$matrix, session)
  list(input = input, sampled = sampled, survey = .survey(counts, session))
}

# `places` are those of the surveyed cells in the claim's record, and `rows` those of its genes in the survey.
.countsAgree <- function(survey, claim, places, rows) {
  counts <- claim$record$counts
  # A part says nothing of a sum that has negative terms.
  agree <- function(now, before, isWhole) (counts$hasNegatives && !isWhole) || .totalsAgree(now, before, isWhole)
  added <- length(survey$geneTotals) - counts$nGenes
  areOwnCells <- !anyNA(places) && !anyDuplicated(places)
  hasAllCells <- length(places) == claim$record$nCells
  (added > 0L || agree(survey$cellTotals, counts$cellTotals[places], added == 0L)) &&
    (!areOwnCells || agree(survey$geneTotals[rows], counts$geneTotals[claim$genes$places], hasAllCells))
}

# What a record keeps of the loaded input, for a result of these `rows`.
.signCounts <- function(input, rows) {
  given <- input$unrounded
  own <- list(nGenes = input$nGenes, rows = rows, geneTotals = given$geneTotals[rows])
  c(own, given[c("cellKeys", "cellTotals")], hasNegatives = given$negative$count > 0)
}

# The opened counts that a record or a fit's data came from; NULL if `x` has lost them.
.openSource <- function(x, origin, session) {
  if (isTRUE(origin[["source"]] %in% .namesInUse(x))) {
    # Their warnings were given when the result was made.
    suppressWarnings(.openInput(x, .session(session$threads, FALSE), origin$source, origin[["layer"]], leastCells = 1L))
  }
}

# NA for a name that is absent or repeated.
.placesByName <- function(names, size, among, total) {
  if (identical(names, among) && size == total) {
    return(seq_len(size))
  }
  match(names %||% rep(NA, size), among, incomparables = c(NA, among[duplicated(among)]))
}

# A fit stands to the counts as a result does to its assay.
.fitStanding <- function(x, ledger, name, session) {
  fits <- lapply(unique(ledger$fits[names(ledger$fits) == name]), .checkFit)
  fitted <- Filter(function(fit) !is.null(fit$data), fits)
  input <- if (length(fitted) > 0L) .openSource(x, .originOf(ledger, fitted[[1L]]), session)
  if (!is.null(input)) {
    input <- .loadCounts(input, session, assumeCounts = TRUE, reads = "values")
  }
  claims <- .fewestClaims(lapply(if (!is.null(input)) fitted, function(fit) {
    found <- .findInFit(fit, input, session)
    record <- list(nGenes = fit$data$dim[1L], nCells = fit$data$dim[2L])
    if (!is.null(found)) list(record = record, fit = fit, genes = .placed(found$genes), cells = .placed(found$cells))
  }))
  standing <- list(name = name, records = fits, claims = claims, isOwn = TRUE, changed = NULL)
  # A fit from given parameters has no counts that could change.
  state <- if (length(claims) > 0L) .judge(standing)$state else c("current", "stale")[1L + (length(fitted) > 0L)]
  .with(
    standing,
    state = state,
    notes = if (state != "current") "A fit describes all the counts that it was made from."
  )
}

# The assay and layer that a stored fit was last applied to.
.originOf <- function(ledger, fit) {
  isUser <- function(record) identical(record[["fitId"]], fit$id)
  Find(isUser, c(ledger$embeddings, ledger$results), right = TRUE) %||% fit$data
}
