# The ledger: all that limpid keeps in a container, as plain lists by kind and by name. After cbind() names repeat.
#
# A record holds
#   fit, fitId              the name and the id of the fit that it was made from, if any
#   source, layer           the counts that it was made from
#   cells, nCells           the cells that it was made for
#   arguments, warnings     the call that made it, and what that call warned of
#   signature               for an assay: see ledger-signature.R
#   made, read              otherwise: the keys of the embeddings and columns that it wrote and read; see ledger-keys.R

.ledgerKeys <- c(
  fits = "limpid",
  results = "limpid.results",
  embeddings = "limpid.embeddings",
  trajectories = "limpid.trajectories",
  abundance = "limpid.abundance",
  files = "limpid.files"
)

.recordKinds <- c("results", "embeddings", "trajectories", "abundance")

.readLedger <- function(x) {
  ledger <- lapply(.ledgerKeys, function(key) .getState(x, key))
  for (kind in .recordKinds) {
    for (record in ledger[[kind]]) {
      .checkFormat(if (is.list(record)) record[["formatVersion"]], "result")
    }
  }
  .upgradeLedger(ledger, .recordKinds)
}

.writeLedger <- function(x, ledger) {
  for (kind in names(.ledgerKeys)) {
    if (!identical(ledger[[kind]], .getState(x, .ledgerKeys[[kind]]))) {
      x <- .setState(x, .ledgerKeys[[kind]], if (length(ledger[[kind]]) > 0L) ledger[[kind]])
    }
  }
  if (.losesState(x)) {
    .remember(ledger[.recordKinds])
  }
  x
}

# In place of all entries of that name; NULL removes them.
.putEntry <- function(ledger, kind, name, entry) {
  others <- ledger[[kind]][!names(ledger[[kind]]) %in% name]
  ledger[[kind]] <- c(others, if (!is.null(entry)) stats::setNames(list(entry), name))
  ledger
}

# To be called once the work is done. `arguments` are those of the export, less the object, and `...` the other fields.
.newRecord <- function(input, session, arguments, ...) {
  list(
    formatVersion = .formatVersion,
    packageVersion = unname(getNamespaceVersion("limpid")),
    source = input[["source"]],
    layer = input[["layer"]],
    cells = input$cells,
    nCells = input$nCells,
    arguments = .tieToCells(Filter(Negate(is.null), arguments), input),
    exactCells = .exactCells(),
    warnings = session$warningsSoFar(),
    ...
  )
}

# Arguments that went by the order of the cells get their names, so that they still apply after a reordering.
.tieToCells <- function(arguments, input) {
  cells <- input$cells
  if (length(cells) < 2L || !.areDistinctNames(cells)) {
    return(arguments)
  }
  perCell <- c("sample", "condition", "clusters", "block", "batch", "components", "validation", "depth", "capture")
  tie <- function(value, name) {
    if (name == "groups" && is.list(value) && is.null(.givenRowNames(value))) {
      lapply(value, tie, name)
    } else if (name %in% c("cells", "at") && (is.numeric(value) || is.logical(value))) {
      cells[.resolveCells(value, input, name)]
    } else if (!name %in% c(perCell, "groups", "dimred", "v1", "v2") || NROW(value) != length(cells)) {
      value
    } else if (is.null(dim(value))) {
      stats::setNames(.perCell(value, input, name), cells)
    } else {
      `rownames<-`(value, if (any(rownames(value) %in% cells)) rownames(value) else cells)
    }
  }
  Map(tie, arguments, names(arguments))
}

# The records that may describe what `x` holds under this name.
.recordsOf <- function(x, ledger, kind, name) {
  records <- ledger[[kind]][names(ledger[[kind]]) == name]
  unname(if (length(records) == 0L && .losesState(x)) .recalled(kind, name) else records)
}

# The stored fit that made a record, unchecked; NULL if it is gone. Copies may differ in their rotation.
.fitOf <- function(ledger, record) {
  isSame <- function(fit, field, value) is.list(fit) && !is.null(value) && identical(fit[[field]], value)
  copies <- Filter(function(fit) isSame(fit, "id", record[["fitId"]]), ledger$fits)
  isTurned <- !vapply(copies, isSame, NA, "seal", record[["fitSeal"]])
  if (length(copies) > 0L) copies[[order(isTurned, names(copies) != record[["fit"]])[1L]]]
}
