# Reads a ledger of format 1. Its records have no keys or signatures, so what they name is taken on trust.

.upgradeLedger <- function(ledger, recordKinds) {
  isOld <- function(entry) is.list(entry) && identical(entry[["formatVersion"]], 1L)
  # A damaged fit is refused when it is used.
  ledger$fits[] <- lapply(ledger$fits, function(fit) {
    if (isOld(fit)) tryCatch(.checkFit(fit), limpid_error = function(error) fit) else fit
  })
  for (kind in recordKinds) {
    ledger[[kind]][] <- Map(ledger[[kind]], names(ledger[[kind]]), f = function(record, name) {
      if (isOld(record)) .linkToFit(.addParts(record, kind, name), ledger$fits) else record
    })
  }
  ledger
}

.linkToFit <- function(record, fits) {
  named <- unique(fits[names(fits) %in% record[["fit"]]])
  # After cbind() each part has brought a fit of that name.
  if (length(named) > 1L) {
    named <- Filter(function(fit) is.list(fit) && identical(fit$data$cells, record[["cells"]]), named)
  }
  fit <- if (length(named) == 1L && !isFALSE(record[["current"]])) named[[1L]]
  isOwn <- !is.null(fit) && identical(fit$method, record[["method"]] %||% fit$method)
  .with(record, formatVersion = .formatVersion, isUnsigned = TRUE, fitId = if (isOwn) fit[["id"]])
}

.addParts <- function(record, kind, name) {
  unkeyed <- function(...) lapply(stats::setNames(nm = .parts(...)), function(part) NULL)
  switch(
    kind,
    results = record,
    embeddings = .with(record, fit = name, unordered = record$embeddings[["z"]], made = unkeyed(record$embeddings)),
    trajectories = .with(record, made = unkeyed(columns = paste0(name, ".time"))),
    abundance = .with(record, nCells = sum(record$samples$cells), made = unkeyed(name, record$columns))
  )
}
