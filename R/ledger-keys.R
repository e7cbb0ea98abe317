# Embeddings and cell columns are known by a key for each cell, which follows the cell through any subset or renaming.

.parts <- function(embeddings = NULL, columns = NULL) {
  c(paste0("embedding:", embeddings, recycle0 = TRUE), paste0("column:", columns, recycle0 = TRUE))
}

.partNames <- function(parts, type = "[a-z]+") {
  prefix <- paste0("^", type, ":")
  sub(prefix, "", grep(prefix, parts, value = TRUE))
}

# The keys of each part as `x` holds it now; NULL for one that it lacks. A cell without a value has NA.
.keysOf <- function(x, parts) {
  table <- .cellTable(x)
  lapply(stats::setNames(nm = parts), function(part) {
    name <- .partNames(part)
    if (startsWith(part, "column:")) {
      if (name %in% names(table)) .columnKeys(table[[name]])
    } else if (name %in% .embeddingNames(x)) {
      .embeddingKeys(.embeddingIn(x, name), rownames(table), nrow(table))
    }
  })
}

# Labels go by their text, since merge() turns factors into it.
.columnKeys <- function(values) {
  if (is(values, "Rle")) {
    values <- S4Vectors::decode(values)
  }
  if (!is.atomic(values) || NCOL(values) != 1L) {
    rep(Inf, NROW(values))
  } else if (is.numeric(values) && !is.object(values)) {
    as.double(values)
  } else {
    .labelText(values)
  }
}

# A weighted sum of each row, in steps that round alike on every platform. Seurat's may lack cells, or reorder them.
.embeddingKeys <- function(values, cells, nCells) {
  values <- if (length(dim(values)) == 2L) DelayedArray::as.matrix(values)
  if (!is.numeric(values)) {
    return(rep(Inf, nCells))
  }
  keys <- rep(as.double(ncol(values)), nrow(values))
  for (axis in seq_len(ncol(values))) {
    keys <- keys + sqrt(axis + 0.1) * replace(unname(values[, axis]), !is.finite(values[, axis]), 0)
  }
  isAligned <- is.null(rownames(values)) || is.null(cells) || identical(rownames(values), cells)
  if (isAligned) keys else keys[match(cells, rownames(values))]
}

# Where each of the keys `now` is among those `recorded`, or NA. Ties go by `guess` if that is right throughout, and are
# otherwise dealt in order.
.matchKeys <- function(now, recorded, guess = NULL) {
  places <- match(now, recorded)
  if (!anyDuplicated(recorded)) {
    return(places)
  }
  firsts <- match(recorded, recorded)
  if (identical(firsts[guess], places)) {
    return(guess)
  }
  numbered <- function(places) {
    sorted <- order(places)
    places[sorted] <- places[sorted] + length(recorded) * (sequence(rle(places[sorted])$lengths) - 1)
    places
  }
  dealt <- match(numbered(places), numbered(firsts))
  ifelse(is.na(dealt), places, dealt)
}

.rowKeys <- function(values, session) .native(native_row_keys, session, "", values = values)

# The same for cells with several keys each: two lists of the same parts.
.matchAllKeys <- function(now, recorded, session) {
  joined <- function(keys) .rowKeys(do.call(cbind, unname(Map(match, keys, recorded))) + 0, session)
  .matchKeys(joined(now), joined(recorded))
}

# After limpid has turned its own embeddings from the keys `before` to those `after`, records still know them.
.renewKeys <- function(record, before, after) {
  for (field in intersect(c("made", "read"), names(record))) {
    for (part in intersect(names(Filter(length, record[[field]])), names(before))) {
      renewed <- after[[part]][match(record[[field]][[part]], before[[part]], incomparables = NA)]
      record[[field]][[part]] <- ifelse(is.na(renewed), record[[field]][[part]], renewed)
    }
  }
  record
}
