# The table of methods, and the choice among them.

# Each method gives:
#   export                                        its fit*() function, whose own arguments hold the defaults
#   check(settings, input)                        a list of those arguments, checked before the counts are loaded
#   fit(input, session, settings)                 the fit, from loaded input and checked settings
#   recipe(fit, input, rows, request, session)    its part of the recipe
#   drawer(...)                                   optional; see .drawerOf()
#   reads(settings)                               the kind of input, as .readInput() takes it
#   summaries, scales(settings)                   what it can report; the first scale is the default for means
#   perCell                                       the settings that may hold a value for each cell
#   figure, sentence, sources                     for the report: what plot() shows, the method, its CITATION keys
# and perhaps:
#   holdsCells                                    TRUE if a fit describes the expression of each of its cells
#   pairs                                         TRUE if a second summary may be given, for zeros
#   fitsSomeGenes                                 TRUE if genes outside `subsetRow` are not denoised
#   applies                                       further arguments of recipe(), which users may give with a fit
#   reuse(x, name, method, input, seed)           a stored fit that serves a call without settings, or NULL
#   identity                                      the field by which a stored fit, though rotated since, is the same
#   release(x, adapter, name, session)            removes what depended on a stored fit that is being replaced
.denoisers <- function() {
  list(
    local = .localDenoiser(),
    posterior = .posteriorDenoiser(),
    dewakss = .dewakssDenoiser(),
    decipher = .decipherDenoiser(),
    vae = .vaeDenoiser()
  )
}

# list(method, applied, settings, fit, storedAs, origin), where `fit` is NULL if one is still to be made. `origin`
# holds the assay and layer that a stored fit belongs to, and `applied` the arguments that came with a finished fit.
.chooseMethod <- function(x, method, from, arguments) {
  storedAs <- NULL
  origin <- NULL
  if (!is.null(from)) {
    if (!is.null(method)) {
      .stop("`from` names a stored fit, so `method` is not needed. Give one of the two.")
    }
    stored <- .findFit(x, from, "from")
    method <- stored[[1L]]
    storedAs <- names(stored)
    origin <- Find(function(result) identical(result$fit, storedAs), .storedResults(x), right = TRUE) %||% method$data
  }
  method <- method %||% formals(denoise)$method
  if (inherits(method, "limpidFit")) {
    if (is.null(from)) {
      .checkFit(method)
    }
    .checkNoExtras(arguments, .denoisers()[[method$method]]$applies, "With a finished fit, denoise()")
    return(list(
      method = method$method,
      applied = arguments,
      settings = method$settings,
      fit = method,
      storedAs = storedAs,
      origin = origin
    ))
  }
  if (!.isString(method) || !method %in% names(.denoisers())) {
    .refuse("method", paste("a fit, or one of", .listSome(names(.denoisers()))), method)
  }
  settings <- .defaultSettings(.denoisers()[[method]]$export)
  .checkNoExtras(arguments, names(settings), "denoise()")
  settings[names(arguments)] <- arguments
  list(method = unname(method), settings = settings)
}

# As .chooseMethod(), for an argument that is a finished fit or names a stored one.
.chooseFit <- function(x, fit) {
  if (inherits(fit, "limpidFit")) {
    return(.chooseMethod(x, fit, NULL, list()))
  }
  if (!is.null(fit) && !.isString(fit)) {
    .refuse("fit", "a fit, or the name of one that is stored in `x`", fit)
  }
  .chooseMethod(x, NULL, names(.findFit(x, fit, "fit")), list())
}

# The opened input for a method from .chooseMethod(). By default a stored fit reads the assay that it came from.
.openForMethod <- function(chosen, x, session, assay, layer, depth, block) {
  if (is.null(assay) && is.null(layer)) {
    assay <- chosen$origin$source
    layer <- chosen$origin[["layer"]]
  }
  .openInput(x, session, assay, layer, depth, block, chosen$fit)
}
