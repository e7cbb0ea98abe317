# All that shared code asks of a denoising method. A *method* is a fit that is still to be made: it has the fit's
# classes but for "limpidFit", so these generics serve both. They are not registered, so call them by name.

.sharedArguments <- c("x", "assay", "layer", "depth", "block", "assumeCounts", "seed", "threads", "verbose", "BPPARAM")

# The `export` holds the defaults, and `given` is a list of the settings that the user gave.
.newMethod <- function(name, class, export, given) {
  defaults <- formals(export)
  defaults <- lapply(defaults[setdiff(names(defaults), .sharedArguments)], eval, baseenv())
  settings <- replace(defaults, names(given), given)
  structure(list(method = name, settings = settings, defaults = defaults, given = given), class = class)
}

# For a fit*() function, from its match.call().
.settingsIn <- function(call) setdiff(names(call)[-1L], .sharedArguments)

# The settings, checked against the opened input.
.checkSettings <- function(method, input) UseMethod(".checkSettings")

# Refuses settings that were given, but would have no effect.
.checkIdle <- function(method, input) UseMethod(".checkIdle")

.checkMethod <- function(method, input) {
  method$settings <- .checkSettings(method, input)
  .checkIdle(method, input)
  method
}

# The fit, from a checked method and loaded input.
.fit <- function(method, input, session) UseMethod(".fit")

.fitCounts <- function(method, input, session, assumeCounts) {
  method <- .checkMethod(method, input)
  .fit(method, .loadCounts(input, session, assumeCounts, .traits(method)$reads), session)
}

.traits <- function(method) UseMethod(".traits")

# scales         the first is the default for means
# reads          the kind of input, as .loadCounts() takes it
# perCell        the settings that may hold a value for each cell
# holdsCells     a fit describes the expression of each of its cells, and applies to those alone
# pairs          a second summary may be given, for zeros
# fitsSomeGenes  genes outside `subsetRow` are not denoised
# applies        further arguments of .recipe(), which users may give with a fit
.newTraits <- function(
  summaries,
  scales,
  perCell,
  reads = "whole",
  holdsCells = FALSE,
  pairs = FALSE,
  fitsSomeGenes = FALSE,
  applies = NULL
) {
  mget(names(formals()))
}

# The recipe of a fit for a loaded input: see counts-lazy.R. `request` has the summary, the scale and the seed.
.recipe <- function(fit, input, rows, request, session, ...) UseMethod(".recipe")

# For drawCounts(): a function from the number of a data set, up to `n`, to its recipe.
.drawer <- function(fit, input, rows, request, session, n, preserveCorrelations) UseMethod(".drawer")

# For the report: the method as a `sentence`, its `sources` in inst/CITATION, and what its plot's `figure` shows.
.describeMethod <- function(method) UseMethod(".describeMethod")

# The stored fit that serves a method without settings, should it recognise the counts; or NULL.
.reusableFit <- function(method, ledger, name, input, seed) UseMethod(".reusableFit")
.reusableFit.default <- function(method, ledger, name, input, seed) NULL
