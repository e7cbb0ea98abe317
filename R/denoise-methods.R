# The only table from names to methods, and the choice among them.

.methods <- function() {
  list(
    local = .localMethod,
    posterior = .posteriorMethod,
    dewakss = .dewakssMethod,
    decipher = .decipherMethod,
    vae = .vaeMethod
  )
}

# list(method, applied, storedAs, origin), where `method` may be a fit. `applied` are the arguments that came with one,
# and `origin` holds the assay and layer that a stored one belongs to.
.chooseMethod <- function(x, method, from, arguments) {
  chosen <- list(method = method %||% "local", applied = NULL, storedAs = NULL, origin = NULL)
  if (!is.null(from)) {
    if (!is.null(method)) {
      .stop("`from` names a stored fit, so `method` is not needed. Give one of the two.")
    }
    chosen <- .chooseStoredFit(x, from, "from")
  } else if (.isFit(method)) {
    chosen$method <- .checkFit(method)
  }
  if (.isFit(chosen$method)) {
    .checkNoExtras(arguments, .traits(chosen$method)$applies, "With a finished fit, denoise()")
    return(.with(chosen, applied = arguments))
  }
  if (!.isString(chosen$method) || !chosen$method %in% names(.methods())) {
    .refuse("method", paste("a fit, or one of", .listSome(names(.methods()))), method)
  }
  method <- .methods()[[chosen$method]]
  .checkNoExtras(arguments, names(method()$defaults), "denoise()")
  .with(chosen, method = method(arguments))
}

.checkFitArgument <- function(fit) {
  if (!.isFit(fit) && !is.null(fit) && !.isString(fit)) {
    .refuse("fit", "a fit, or the name of one that is stored in `x`", fit)
  }
}

.chooseStoredFit <- function(x, name, argument) {
  ledger <- .readLedger(x)
  found <- .findFit(x, ledger, name, argument)
  list(method = found$fit, applied = NULL, storedAs = found$name, origin = .originOf(ledger, found$fit))
}

# By default a stored fit reads the assay that it came from.
.openFor <- function(chosen, x, session, assay, layer, depth, block) {
  if (is.null(assay) && is.null(layer)) {
    assay <- chosen$origin[["source"]]
    layer <- chosen$origin[["layer"]]
  }
  .openInput(x, session, assay, layer, depth, block, leastCells = if (.isFit(chosen$method)) 1L else 2L)
}

# For a chosen fit.
.loadFor <- function(chosen, input, session, assumeCounts) {
  input <- .loadCounts(input, session, assumeCounts, .traits(chosen$method)$reads, chosen$method)
  if (is.null(chosen$storedAs)) {
    return(input)
  }
  x <- input$container
  .recognize(chosen$method, input, session, .formerNames(x, .readLedger(x), chosen$method, session))
}

# list(fit, input): the chosen fit, or else a stored network that knows these cells, or else a new fit.
.obtainFit <- function(chosen, input, ledger, session, assumeCounts) {
  method <- chosen$method
  if (.isFit(method)) {
    return(list(fit = method, input = .loadFor(chosen, input, session, assumeCounts)))
  }
  name <- paste0(input$prefix, method$method)
  stored <- if (length(method$given) == 0L) .reusableFit(method, ledger, name, input, session$seedSoFar())
  if (is.null(stored)) {
    method <- .checkMethod(method, input)
  }
  loaded <- .loadCounts(input, session, assumeCounts, .traits(method)$reads, stored)
  if (!is.null(stored)) {
    recognized <- .recognize(stored, loaded, session)
    if (all(stored$rows %in% recognized$known$genes)) {
      return(list(fit = stored, input = recognized))
    }
    method <- .checkMethod(method, input)
    # A new fit judges its counts for itself.
    if (loaded$isScreened == assumeCounts || !is.null(stored$data[["fromReads"]])) {
      loaded <- .loadCounts(input, session, assumeCounts, .traits(method)$reads)
    }
  }
  list(fit = .fit(method, loaded, session), input = loaded)
}
