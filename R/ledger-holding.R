# What of limpid's a container holds under a name, judged by content. A holding has
#
#   records   all that were considered
#   claims    the fewest of them that account for what is there, each as list(record, cells, genes) with both margins
#             as .locateMatrix() gives them
#   isOwn     whether some of it is there, and all of that is limpid's
#   isAbsent  whether none of it is there
#   own       for embeddings and columns: the parts that are limpid's, even if others are not
#   held      for an assay: what .assayIn() gives
#   asCounts  for an assay with a layer of counts: the holding of that layer

.holding <- function(x, ledger, kind, name, session) {
  records <- unique(.recordsOf(x, ledger, kind, name))
  found <- if (length(records) == 0L) {
    list(claims = list(), isOwn = FALSE, isAbsent = TRUE)
  } else if (kind == "results") {
    .holdLayers(.assayIn(x, name), records, session)
  } else {
    .holdAnnotations(x, records, session)
  }
  .with(
    found,
    name = name,
    records = records,
    own = found[["own"]],
    held = found[["held"]],
    asCounts = found[["asCounts"]]
  )
}

# The names in the ledger and, after a merge, those that are recognised without it.
.recordNames <- function(x, ledger, kind, session) {
  recalled <- if (.losesState(x)) setdiff(names(.recalled(kind)), names(ledger[[kind]]))
  isFound <- function(name) .holding(x, ledger, kind, name, session)$isOwn
  as.character(c(unique(names(ledger[[kind]])), Filter(isFound, recalled)))
}

# A draw fills the counts too, and lives on there when it is normalised.
.holdLayers <- function(held, records, session) {
  found <- .holdAssay(held, records, session)
  asCounts <- if (!is.null(held[["asCounts"]])) .holdAssay(held$asCounts, records, session)
  if (isTRUE(asCounts$isOwn) && held$isNormalised) {
    found <- asCounts
  } else if (isFALSE(asCounts$isOwn)) {
    found$held$others <- c(held$others, "counts")
  }
  .with(found, asCounts = asCounts)
}

.holdAssay <- function(held, records, session) {
  claims <- if (length(held$values) > 0) .fewestClaims(lapply(records, .claimAssay, held, session))
  isOwn <- length(claims) > 0L && all(.covered(claims, "cells"), .covered(claims, "genes"))
  list(claims = claims, isOwn = isOwn, isAbsent = is.null(held), held = held)
}

.claimAssay <- function(record, held, session) {
  files <- .filesOf(held$values)
  # Values whose file is gone can only be known by that file.
  if (isTRUE(record[["isUnsigned"]]) || (identical(files, record[["file"]]) && !file.exists(files))) {
    return(.claimByName(record, held$cells, ncol(held$values), nrow(held$values)))
  }
  # What cannot be read is not limpid's.
  found <- tryCatch(error = function(error) NULL, {
    if (is(held$values, "Matrix")) {
      .checkSlots(held$values)
    }
    .locateMatrix(record$signature, held, session)
  })
  if (!is.null(found)) list(record = record, genes = found[[1L]], cells = found[[2L]])
}

.claimByName <- function(record, cells, nCells, nGenes = 0L) {
  isUnmoved <- identical(cells, record[["cells"]]) && nCells == record$nCells
  places <- if (isUnmoved) seq_len(nCells) else .matchKeys(cells %||% rep(NA, nCells), record[["cells"]])
  trusted <- function(places) list(places = places, has = rep(TRUE, length(places)))
  list(record = record, genes = trusted(rep(NA_integer_, nGenes)), cells = trusted(places))
}

.covered <- function(claims, margin) Reduce(`|`, lapply(claims, function(claim) claim[[margin]]$has), FALSE)

.fewestClaims <- function(claims) {
  claims <- Filter(length, claims)
  isTrusted <- vapply(claims, function(claim) isTRUE(claim$record[["isUnsigned"]]), NA)
  kept <- list()
  for (claim in claims[order(isTrusted, -vapply(claims, function(claim) sum(claim$cells$has), 0))]) {
    isNew <- function(margin) any(claim[[margin]]$has & !.covered(kept, margin))
    if (isNew("cells") || isNew("genes")) {
      kept <- c(kept, list(claim))
    }
  }
  kept
}

.holdAnnotations <- function(x, records, session) {
  now <- .keysOf(x, unique(unlist(lapply(records, function(record) names(record$made)))))
  own <- Filter(x = names(Filter(length, now)), function(part) {
    makers <- Filter(function(record) part %in% names(record$made), records)
    recorded <- lapply(makers, function(record) record$made[[part]])
    any(lengths(recorded) == 0L) || all(is.na(now[[part]]) | now[[part]] %in% unlist(recorded))
  })
  table <- .cellTable(x)
  claims <- .fewestClaims(lapply(records, function(record) {
    parts <- intersect(own, names(record$made))
    if (length(parts) == 0L) {
      NULL
    } else if (isTRUE(record[["isUnsigned"]])) {
      .claimByName(record, rownames(table), nrow(table))
    } else {
      list(record = record, cells = .placed(.matchAllKeys(now[parts], record$made[parts], session)))
    }
  }))
  # Each part may hold only known values, and yet no longer those of one cell. merge() leaves cells without any.
  isBlank <- Reduce(`&`, lapply(now[own], is.na), TRUE)
  if (length(claims) == 0L || !all(.covered(claims, "cells") | isBlank)) {
    return(list(claims = list(), isOwn = FALSE, isAbsent = all(lengths(now) == 0L)))
  }
  made <- unlist(lapply(claims, function(claim) names(claim$record$made)))
  list(claims = claims, isOwn = all(intersect(made, names(Filter(length, now))) %in% own), isAbsent = FALSE, own = own)
}

# The records of its claims.
.recordsIn <- function(holding) lapply(holding$claims, `[[`, "record")

# What a record says of how its assay was made: the fields that give the values their meaning, and then the rest.
.meaningFields <- c("method", "summary", "scale", "logBase")
.madeFields <- c(.meaningFields, "fit", "seed", "source", "parameterSource")

# The one record behind a holding.
.soleRecord <- function(holding, cure) {
  records <- if (length(holding$claims) > 0L) .recordsIn(holding) else holding$records
  if (length(records) > 1L) {
    .stop("`x` was combined from objects whose {quoted(holding$name)} were made apart. {cure}")
  }
  records[[1L]]
}

# These two come before the work: limpid replaces only what it made.
.checkAssayIsFree <- function(x, ledger, name, session) {
  if (name %in% .namesInUse(x)) {
    holding <- .holding(x, ledger, "results", name, session)
    .refuseToReplace(if (!holding$isOwn && !.isOwnWhereFilled(holding, session)) name)
    if (length(holding$held$others) > 0L) {
      .stop("{quoted(name)} also holds {listed(holding$held$others)}, which limpid did not make. Choose another `name`,
        or remove that first.")
    }
  }
}

# merge() gives zeros to the cells of an object that lacked the assay.
.isOwnWhereFilled <- function(holding, session) {
  held <- holding$held
  filled <- if (is(held$values, "dgCMatrix")) which(diff(held$values@p) > 0L)
  if (length(filled) %in% c(0L, ncol(held$values))) {
    return(FALSE)
  }
  held <- .with(held, values = held$values[, filled, drop = FALSE], cells = held$cells[filled])
  .holdAssay(held, holding$records, session)$isOwn
}

.checkAnnotationsAreFree <- function(x, embeddings = NULL, columns = NULL, own = NULL) {
  .checkAnnotationTargets(x, embeddings, columns)
  taken <- .parts(intersect(embeddings, .embeddingNames(x)), intersect(columns, names(.cellTable(x))))
  .refuseToReplace(.partNames(setdiff(taken, own)))
}

.refuseToReplace <- function(names) {
  if (length(names) > 0L) {
    .stop("`x` already holds something named {listed(names)} that limpid has no record of making, or that was changed
      since. Choose another `name`, or remove it first.")
  }
}

.removeParts <- function(x, input, parts) {
  absent <- function(type) lapply(stats::setNames(nm = .partNames(parts, type)), function(name) NULL)
  if (length(absent("embedding")) > 0L) {
    x <- .setEmbeddings(x, input, absent("embedding"))
  }
  if (length(absent("column")) > 0L) .setCellColumns(x, input, absent("column")) else x
}

# For .countsIn() and .contents().
.sourceFinder <- function(x, session) {
  function(assay) {
    holding <- .holding(x, .readLedger(x), "results", assay, session)
    own <- Find(function(layer) isTRUE(layer$isOwn), list(holding, holding$asCounts))
    if (!is.null(own)) own$claims[[1L]]$record$source
  }
}
