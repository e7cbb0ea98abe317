#' Fit the Bayesian posterior denoiser
#'
#' Learns how each gene is expressed and how well each cell was captured. From these, Bayes' rule gives the
#' distribution of every true count, which [denoise()] summarises.
#'
#' The true count of a gene is negative binomial, with `size = r` and `prob = p` as in [dnbinom()]. A cell keeps each
#' molecule with probability `capture`. In gated models the count is then lost altogether with probability `gate`.
#' By default the fit is the joint mode of the posterior, and is deterministic.
#'
#' The method shrinks each count towards its gene's mean, more so for weak genes and shallow cells. It does not look at
#' similar cells, so it does not recover a marker in a cell that shows none. It models molecules, so read counts are
#' scaled to those first; see [limpid-arguments].
#'
#' **Counts cannot tell how many molecules were missed.** Doubling all true counts and halving all captures explains
#' them equally well, so the size of values on the `"molecules"` scale rests on `capture` and `totalMolecules`. The
#' `"counts"` and `"log"` scales barely depend on either.
#'
#' A setting that would have no effect, such as `chains` without MCMC, is refused.
#'
#' @section Uncertainty of the parameters:
#' Any `inference` but `"map"` also finds how uncertain the parameters are. [denoise()] then averages means and
#' variances over `draws` sets of them, and takes a fresh set for a sample; a mode uses [coef()]. [parameterDraws()],
#' [drawCounts()] and [simulate()][simulate.limpidPosterior] draw from it too. This matters for a few hundred cells or
#' fewer, and for rare genes.
#'
#' * `"laplace"` expands the posterior around its mode, and allows for each gene's skew. It is quick and deterministic.
#' * `"svi"` refines that by stochastic variational inference. At `rank = 0` genes and cells are independent, which
#'   **understates what they share**, above all the ridge between `p` and the captures. The default rank restores it.
#'   With `capture = "flat"`, only MCMC gets the spread of the captures' mean right.
#' * `"mcmc"` runs the No-U-Turn sampler. It is exact in the limit, and the slowest by far. It warns of divergences,
#'   an R-hat above 1.05, or an effective sample size below 100; `fit$diagnostics` has them for each parameter.
#'
#' What is learned across genes or cells is held fixed: the priors of gene-specific `p` and of the tails, and a
#' mixture's weights and responsibilities. With `subsetRow`, so are the captures.
#'
#' @section Heavy tails and mixtures:
#' With `tails = "bnb"` counts are beta negative binomial: the mean is the same, and the variance is `1 + tail` times
#' as large. A rare, high count is then believed more, and shrunk less.
#'
#' In a mixture each component has its own genes, and each cell belongs to one component. A cell is denoised with each
#' in proportion to its responsibility, the probability that the cell belongs there, so that it is shrunk towards
#' cells of its own kind. `coef(fit)$responsibilities` has them. The fit is by EM, which finds a local optimum.
#'
#' @inheritParams limpid-arguments
#' @param model `"nbvcp"` learns a capture for each cell, and `"nbdm"` takes it to be 1. `"zinbvcp"` and `"zinb"` add
#'   a gate for each gene, which UMI counts rarely need.
#' @param sharedP One `p` for all genes, as in SCRIBE's default model. That shrinks all genes alike and leaks markers
#'   into cells that lack them, so by default each gene has its own, under a prior that is learned across genes.
#' @param inference `"map"`, the joint mode; or `"laplace"`, `"svi"` or `"mcmc"`, described below.
#' @param capture For models that have one. `"anchor"`: log-normal around the cell's depth over `totalMolecules`.
#'   `"flat"`: uniform, which puts the deepest cell near 1. Or known values, above 0 and at most 1: one for all cells,
#'   or per cell.
#' @param totalMolecules The number of mRNA molecules in a cell: about 200,000 in human and mouse, 60,000 in yeast and
#'   3,000 in *E. coli*. If it is not given, it is raised if need be, to 1.25 times the largest depth. A depth above
#'   half of the value in use gives a warning.
#' @param rank For `"svi"`: the number of directions in which genes and cells vary together, up to 64. By default
#'   4 for each component.
#' @param tails `"nb"`, negative binomial, or `"bnb"`, beta negative binomial.
#' @param components The number of components of a mixture, up to 100, started from k-means on principal components.
#'   Or per cell: a label, which may be `NA`. Each label is then a component.
#' @param labelConfidence What a label adds to the log odds that its cell is in its component. A cell's counts often
#'   weigh hundreds, so at the default labels do little more than start the fit.
#' @param tailIntegral Denoise heavy tails by SCRIBE's integral, which puts the tail on the true counts. The fit puts
#'   it on the observed counts; the default, a closed form, agrees with that and is far quicker.
#' @param draws The number of draws of the parameters that [denoise()] averages over. Its time grows in proportion.
#' @param steps For `"svi"`: the number of steps.
#' @param chains,warmup,samples For `"mcmc"`: the number of chains, and the iterations that each spends tuning and then
#'   keeps. The fit holds every sample, at 8 bytes a parameter.
#' @param acceptance For `"mcmc"`: the acceptance rate to tune for. A higher one is slower, and avoids divergences.
#' @param keepEmpty Fit genes without a count too, as SCRIBE does; their prior then gives them a few molecules. By
#'   default they take no part, get an `r` of 0, and stay zero.
#' @return A fit; see [limpidPosterior] for its methods. It is plain data that survives [saveRDS()].
#' @references The model is that of SCRIBE, by Razo-Mejia and Chure: <https://github.com/mrazomej/scribe>.
#' @examples
#' sce <- mockCells(nCells = 300, nGenes = 400)
#' fit <- fitPosterior(sce)
#' fit
#' sce <- denoise(sce, fit)
#'
#' fitPosterior(sce, inference = "laplace")
#' head(coef(fitPosterior(sce, components = 3))$responsibilities)
#' @export
fitPosterior <- function(
  x,
  model = "nbvcp",
  sharedP = FALSE,
  inference = "map",
  capture = "anchor",
  totalMolecules = 2e5,
  rank = NULL,
  tails = "nb",
  components = 1,
  labelConfidence = 3,
  tailIntegral = FALSE,
  draws = 100,
  steps = 1000,
  chains = 4,
  warmup = 300,
  samples = 500,
  acceptance = 0.9,
  keepEmpty = FALSE,
  subsetRow = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  session <- .session(threads, verbose, seed, BPPARAM)
  method <- .posteriorMethod(mget(.settingsIn(match.call()), environment()))
  .fitCounts(method, .openInput(x, session, assay, layer, depth, block), session, assumeCounts)
}

.posteriorMethod <- function(given = list()) .newMethod("posterior", "limpidPosterior", fitPosterior, given)

.traits.limpidPosterior <- function(method) {
  summaries <- c("mean", "mode", "sample", "variance")
  .newTraits(summaries, c("log", "counts", "molecules"), perCell = c("capture", "components"), pairs = TRUE)
}

.describeMethod.limpidPosterior <- function(method) {
  list(
    sentence = "A negative-binomial model of true transcript counts and their capture was fitted, after SCRIBE",
    sources = "scribe",
    figure = "The fitted parameters of the genes and of the cells."
  )
}

.fit.limpidPosterior <- function(method, input, session) {
  depth <- .depthOf(input)
  settings <- .with(method$settings, totalMolecules = .totalMoleculesFor(method, depth))
  cellsByBlock <- .blocksToFit(input)
  .checkBlocksHaveCounts(cellsByBlock, input, settings$subsetRow, session)
  .checkComponentsFit(settings$components, cellsByBlock)
  .checkSamplesFit(settings, input)
  known <- if (!.hasCapture(settings)) {
    1
  } else if (is.numeric(settings$capture)) {
    settings$capture
  }
  if (!is.null(known)) {
    known <- rep_len(known, input$nCells)
  }
  anchors <- if (is.null(known)) .anchors(settings, depth, session)
  nComponents <- .nComponents(settings)
  labels <- if (is.factor(settings$components)) as.integer(settings$components)

  fits <- .nativeByBlock(
    native_fit_posterior,
    session,
    "Fitting the posterior",
    input,
    cellsByBlock,
    function(cells, block) {
      list(
        gated = startsWith(settings$model, "zinb"),
        tailed = settings$tails == "bnb",
        sharedP = settings$sharedP,
        components = nComponents,
        labels = labels[cells],
        confidence = settings$labelConfidence,
        seed = if (nComponents > 1L && is.null(labels)) session$seed(),
        keepEmpty = settings$keepEmpty,
        capture = known[cells],
        anchors = anchors[cells],
        informsCapture = if (!is.null(settings$subsetRow)) tabulate(settings$subsetRow, input$nGenes)
      )
    }
  )
  each <- function(field) unlist(lapply(fits, `[[`, field), use.names = FALSE)
  if (!all(each("converged"))) {
    .warn(session, "The posterior fit stopped before it converged. Check that `x` holds UMI counts, or try a model
      without gates.")
  }
  parameters <- .joinParameters(lapply(fits, `[[`, "parameters"), cellsByBlock)
  fit <- .newFit(
    method,
    input,
    settings,
    blocks = parameters$blocks,
    weights = parameters$weights,
    capture = parameters$capture,
    responsibilities = if (nComponents > 1L) .joinResponsibilities(fits, cellsByBlock),
    priors = do.call(c, unname(lapply(fits, `[[`, "priors"))),
    logLik = sum(each("logLik")),
    sweeps = max(each("sweeps")),
    converged = all(each("converged"))
  )
  if (settings$inference == "map") fit else .sealFit(.addUncertainty(fit, input, session, settings$inference))
}

.checkSettings.limpidPosterior <- function(method, input) {
  settings <- method$settings
  checked <- list(
    model = .checkChoice(settings$model, c("nbvcp", "nbdm", "zinbvcp", "zinb"), "model"),
    sharedP = .checkFlag(settings$sharedP, "sharedP"),
    inference = .checkChoice(settings$inference, c("map", "laplace", "svi", "mcmc"), "inference"),
    capture = .checkCaptureSetting(settings$capture, input),
    totalMolecules = .checkTotalMolecules(method),
    rank = NULL,
    tails = .checkChoice(settings$tails, c("nb", "bnb"), "tails"),
    components = .checkComponents(settings$components, input),
    labelConfidence = .checkNumber(settings$labelConfidence, 0, 1e9, "labelConfidence"),
    tailIntegral = .checkFlag(settings$tailIntegral, "tailIntegral"),
    draws = .checkWhole(settings$draws, 1L, .mostDraws, "draws"),
    steps = .checkWhole(settings$steps, 2L, 1e7, "steps"),
    chains = .checkWhole(settings$chains, 1L, 1000L, "chains"),
    warmup = .checkWhole(settings$warmup, 20L, 1e6, "warmup"),
    samples = .checkWhole(settings$samples, 4L, 1e6, "samples"),
    acceptance = .checkNumber(settings$acceptance, 0.1, 0.999, "acceptance"),
    keepEmpty = .checkFlag(settings$keepEmpty, "keepEmpty"),
    subsetRow = .resolveSubset(settings$subsetRow, input)
  )
  # Each component has a ridge of its own.
  needed <- if (checked$inference == "svi") 4L * .nComponents(checked) else 0L
  checked$rank <- .checkWhole(settings$rank %||% needed, 0L, max(needed, 64L), "rank")
  if (!.hasCapture(checked) && is.numeric(checked$capture) && any(checked$capture != 1)) {
    .stop("Model {quoted(checked$model)} takes every capture to be 1. Leave out `capture`, or use \"nbvcp\" or
      \"zinbvcp\".")
  }
  # A component scores each cell at some twenty captures.
  .checkMemory(170 * .nComponents(checked) * input$nCells, "This fit", "Use fewer `components` or cells")
  if (checked$inference != "map") {
    .checkDrawsFit(checked$draws * .bytesOfDraw(checked, input$block, input$nGenes, input$nCells))
  }
  checked
}

.checkIdle.limpidPosterior <- function(method, input) {
  settings <- method$settings
  refuse <- function(isSkipped, idle, ...) .refuseIdle(isSkipped, idle, method$given, ...)
  inference <- settings$inference
  refuse(inference == "map", "draws", "uncertain parameters", "choose another `inference`")
  refuse(inference != "svi", c("steps", if (settings$rank > 0L) "rank"), "SVI", "use `inference = \"svi\"`")
  refuse(inference != "mcmc", c("chains", "warmup", "samples", "acceptance"), "MCMC", "use `inference = \"mcmc\"`")
  refuse(settings$tails != "bnb" && settings$tailIntegral, "tailIntegral", "heavy tails", "use `tails = \"bnb\"`")
  refuse(!is.factor(settings$components), "labelConfidence", "labels", "give those as `components`")
  ofCapture <- c(
    "totalMolecules",
    if (is.character(settings$capture)) "capture",
    if (length(settings$subsetRow)) "subsetRow"
  )
  refuse(!.hasCapture(settings), ofCapture, "the captures", "use a model that has them")
  .refuseIdleAnchor(method)
}

#' A posterior denoiser with known parameters
#'
#' Makes a fit from parameters that come from elsewhere, such as a simulation or SCRIBE. They are used as given, and
#' never estimated again.
#'
#' Each argument is one value, or one for each gene or cell. It is matched by name, or else by position.
#'
#' @param r The genes' shapes, 0 or more.
#' @param p The genes' probabilities, between 0 and 1, as in `dnbinom(prob = )`: the mean is `r*(1-p)/p`. SCRIBE's
#'   code reports `1 - p`.
#' @param capture The cells' capture probabilities, above 0 and at most 1.
#' @param gate The genes' dropout probabilities, from 0 to 1, or `NULL` for none.
#' @param tail For heavy tails, how much each gene's variance exceeds the negative binomial's, as a multiple of it:
#'   SCRIBE's omega, 0 or more. `NULL` for none.
#' @inheritParams fitPosterior
#' @return A fit for [denoise()]; see [limpidPosterior].
#' @examples
#' counts <- matrix(c(0, 1, 5, 0, 2, 9), nrow = 3)
#' fit <- knownPosterior(r = c(0.5, 1, 4), p = 0.05, capture = c(0.1, 0.2))
#' denoise(counts, fit, scale = "molecules")
#' @export
knownPosterior <- function(r, p, capture = 1, gate = NULL, tail = NULL, tailIntegral = FALSE) {
  if (.checkFlag(tailIntegral) && is.null(tail)) {
    .stop("`tailIntegral` belongs to heavy tails. Leave it out, or give `tail`.")
  }
  given <- list(r = r, p = p, capture = capture, gate = gate, tail = tail)
  for (argument in names(given)[vapply(given, NCOL, 1L) > 1L]) {
    .refuse(argument, "a vector", given[[argument]])
  }
  p <- .checkValues(p, function(p) p >= 1e-30 & p < 1, "above 0 and below 1", "p")
  genes <- list(
    shape = .checkValues(r, function(r) r >= 0 & r <= 1e30, "from 0 to 1e30", "r"),
    odds = (1 - p) / p,
    gate = if (!is.null(gate)) .checkValues(gate, function(gate) gate >= 0 & gate <= 1, "from 0 to 1", "gate"),
    tail = if (!is.null(tail)) .checkValues(tail, function(tail) tail >= 0 & tail <= 1e6, "from 0 to 1e6", "tail")
  )
  perGene <- genes[lengths(genes) > 1L]
  if (length(unique(lengths(perGene))) > 1L) {
    .stop("`r`, `p`, `gate` and `tail` must each have one value or one for each gene, not {listed(lengths(perGene))}.")
  }
  .newFit(
    .posteriorMethod(),
    NULL,
    list(
      model = if (is.null(gate)) "nbvcp" else "zinbvcp",
      sharedP = length(p) == 1L,
      inference = "map",
      tails = if (is.null(tail)) "nb" else "bnb",
      components = 1L,
      tailIntegral = tailIntegral
    ),
    blocks = list(genes),
    weights = 1,
    capture = .checkValues(capture, .isCapture, "above 0 and at most 1", "capture")
  )
}
