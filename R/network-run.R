# Networks' embeddings in a container, and what depends on them.

# The body of runDecipher() and runVae(). `suffixes` name the embeddings, and `arguments` are those of the call.
.runNetwork <- function(x, method, fit, suffixes, arguments, session) {
  extras <- arguments[-seq_len(4L)]
  if (is.null(fit)) {
    .checkNoExtras(extras, c(names(method$defaults), "depth"), "This function")
  } else {
    .checkNoExtras(extras, character(), "With a finished fit, this function")
    if (!.isFit(fit) || (fit <- .checkFit(fit))$method != method$method) {
      .refuse("fit", paste("a fit of the method", .quote(method$method)), fit)
    }
  }
  leastCells <- if (is.null(fit)) 2L else 1L
  input <- .openInput(x, session, arguments$assay, arguments[["layer"]], extras[["depth"]], leastCells = leastCells)
  x <- input$container
  name <- paste0(if (.checkString(arguments$name, "name") == method$method) input$prefix, arguments$name)
  embeddings <- stats::setNames(paste0(name, suffixes), names(suffixes))
  ledger <- .readLedger(x)
  own <- .holding(x, ledger, "embeddings", name, session)$own
  if (.isContainer(x)) {
    .checkAnnotationsAreFree(x, embeddings, own = own)
  }
  if (is.null(fit)) {
    method <- .checkMethod(method, input)
  }

  input <- .loadCounts(input, session, arguments$assumeCounts, fit = fit)
  fit <- fit %||% .fit(method, input, session)
  if (.isStoredAs(ledger, name, fit)) {
    input <- .recognize(fit, input, session)
  }
  spaces <- .embed(fit, input, session)
  if (!.isContainer(x)) {
    return(spaces)
  }
  if (.isStoredAs(ledger, name, fit)) {
    x <- .turnEmbeddings(x, ledger, input, embeddings, spaces, own)
    ledger <- .putEntry(.readLedger(x), "fits", name, fit)
  } else {
    x <- .removeTrajectories(x, ledger, name, session)
    x <- .writeSpaces(.removeParts(x, input, setdiff(own, .parts(embeddings))), input, embeddings, spaces)
    ledger <- .replaceFit(.readLedger(x), name, fit, session)
  }
  record <- .newRecord(
    input,
    session,
    .with(arguments, layer = input$layer, seed = session$seedSoFar()),
    method = method$method,
    embeddings = embeddings,
    unordered = embeddings[["z"]],
    counts = if (input$nCells == ncol(x)) .signCounts(input, integer()),
    made = .keysOf(x, .parts(embeddings))
  )
  ledger <- .noteFiles(ledger, input$matrix, input$unrounded$checksum)
  .writeLedger(x, .putEntry(ledger, "embeddings", name, .withFit(record, name, fit)))
}

.writeSpaces <- function(x, input, embeddings, spaces) {
  .setEmbeddings(x, input, stats::setNames(spaces[names(embeddings)], embeddings))
}

# Writes the same network's embeddings in another rotation. What was made from those that are limpid's `own` stays
# valid.
.turnEmbeddings <- function(x, ledger, input, embeddings, spaces, own) {
  before <- .keysOf(x, own)
  x <- .writeSpaces(x, input, embeddings, spaces)
  ledger[.recordKinds] <- lapply(ledger[.recordKinds], lapply, .renewKeys, before, .keysOf(x, own))
  .writeLedger(x, ledger)
}

# Those of the fit `name`, which is being replaced. A column that the user has changed is theirs, and stays.
.removeTrajectories <- function(x, ledger, name, session) {
  spent <- unique(names(Filter(function(record) identical(record$fit, name), ledger$trajectories)))
  if (length(spent) == 0L) {
    return(x)
  }
  .warn(session, "Trajectories of the old fit were removed: {listed(spent)}. Set `name` to keep both fits.")
  own <- unlist(lapply(spent, function(one) .holding(x, ledger, "trajectories", one, session)$own))
  .writeLedger(.removeParts(x, .readCells(x), own), .putEntry(ledger, "trajectories", spent, NULL))
}

# The network behind the embedding of this name, unless the caller asks for another seed.
.reusableFit.limpidNetwork <- function(method, ledger, name, input, seed) {
  records <- ledger$embeddings[names(ledger$embeddings) == name]
  fits <- unique(lapply(records, .fitOf, ledger = ledger))
  if (length(fits) == 1L && identical(fits[[1L]]$method, method$method) && is.null(input$block)) {
    fit <- .checkFit(fits[[1L]])
    if (!isTRUE(seed != fit$training$seed)) fit
  }
}
