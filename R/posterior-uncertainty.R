#' Draw the parameters of a posterior fit
#'
#' Joint draws from the posterior of the parameters, so that anything computed from each draw has its uncertainty.
#'
#' After MCMC the draws are the stored samples, in a random order. The draws that [denoise()] averages over are
#' `parameterDraws(fit, fit$settings$draws, seed = fit$seed)`.
#'
#' @inheritParams limpid-arguments
#' @param fit A result of [fitPosterior()].
#' @param n The number of draws.
#' @param x For a MAP fit, which holds no uncertainty: the counts that it was fitted to. The draws then come from
#'   Laplace's approximation.
#' @param ... With `x`: `assay`, `layer` and `assumeCounts`; see [limpid-arguments].
#' @return A list of matrices with one column for each draw, named as in [coef()][limpidPosterior]: `r`, `p`,
#'   `capture`, `gate` and, with heavy tails, `tail`. With blocks or components, those of the genes are arrays of genes
#'   x groups x draws.
#' @examples
#' fit <- fitPosterior(mockCells(nCells = 200, nGenes = 300), inference = "laplace")
#' draws <- parameterDraws(fit, 200)
#' meanMolecules <- draws$r * (1 - draws$p) / draws$p
#' apply(meanMolecules[1:3, ], 1, quantile, c(0.025, 0.975))
#' @export
parameterDraws <- function(fit, n = 100, x = NULL, ..., seed = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose, seed)
  if (!inherits(fit, "limpidPosterior")) {
    .refuse("fit", "a result of fitPosterior()", fit)
  }
  fit <- .checkFit(fit)
  n <- .checkWhole(n, 1L, .mostDraws)
  .checkNoExtras(list(...), c("assay", "layer", "assumeCounts"), "parameterDraws()")
  if (is.null(fit$data)) {
    .stop("Known parameters have no uncertainty to draw from. Use coef(), or fit with `inference = \"laplace\"`.")
  }
  if (is.null(fit$uncertainty)) {
    if (is.null(x)) {
      .stop("A MAP fit holds no uncertainty. Give its counts as `x`, or fit with `inference = \"laplace\"`.")
    }
    fit <- .addLaplace(fit, .readInput(x, session, ..., fit = fit), session, "give those as `x`")
  }
  .warnOfReuse(fit, n, session)
  draws <- lapply(.drawParameters(fit, seq_len(n), session$seed(), session), .asCoefficients, fit = fit)
  lapply(stats::setNames(nm = names(draws[[1L]])), function(name) {
    first <- draws[[1L]][[name]]
    if (!is.null(first)) {
      first <- as.array(first)
      labels <- if (!is.null(dimnames(first))) c(dimnames(first), list(NULL))
      array(unlist(lapply(draws, `[[`, name), use.names = FALSE), c(dim(first), n), labels)
    }
  })
}

# What the core needs to lay out the parameters of one block.
.layoutOf <- function(fit, cells, block) {
  c(
    .componentsOf(fit, block),
    list(
      capture = fit$capture[cells],
      sharedP = fit$settings$sharedP,
      learnsCapture = .learnsCapture(fit$settings),
      block = block
    )
  )
}

.addLaplace <- function(fit, input, session, otherwise) {
  if (!identical(fit$data$checksum, input$checksum)) {
    .stop("The uncertainty of a MAP fit comes from the counts that it was fitted to, and those of `x` differ. Fit with
      `inference = \"laplace\"`, or {otherwise}.")
  }
  .addUncertainty(fit, input, session, "laplace")
}

# `input` holds the fitted counts.
.addUncertainty <- function(fit, input, session, inference) {
  cellsByBlock <- .cellsByBlock(fit$data$block, input$nCells)
  anchors <- .anchors(fit$settings, fit$data$givenDepth %||% fit$data$cellTotals)
  fit$seed <- session$seed()
  ofBlock <- function(cells, block) {
    responsibilities <- if (is.null(fit$responsibilities)) matrix(1, 1L, input$nCells) else fit$responsibilities
    c(
      .layoutOf(fit, cells, block),
      fit$settings[switch(inference, svi = c("rank", "steps"), mcmc = c("chains", "warmup", "samples", "acceptance"))],
      list(
        inference = inference,
        priors = fit$priors[.groupsOf(fit, block)],
        responsibilities = responsibilities[, cells, drop = FALSE],
        anchors = anchors[cells],
        seed = fit$seed
      )
    )
  }
  task <- c(laplace = "Laplace's approximation", svi = "SVI", mcmc = "MCMC")[[inference]]
  found <- unname(.nativeByBlock(native_infer, session, task, input, cellsByBlock, ofBlock))
  fit$uncertainty <- lapply(found, function(each) each[names(each) %in% c("guide", "samples")])
  if (inference == "laplace") {
    return(fit)
  }
  centre <- .joinParameters(lapply(found, `[[`, "centre"), cellsByBlock)
  fit[names(centre)] <- centre
  fit$logLik <- .assign(fit, input, centre, fit$data$block, session)$logLik
  each <- function(field) unlist(lapply(found, `[[`, field))
  fit$diagnostics <- switch(
    inference,
    svi = .diagnoseSvi(each, session),
    mcmc = .diagnoseChains(fit, cellsByBlock, each, session)
  )
  fit
}

.diagnoseSvi <- function(each, session) {
  if (!all(each("converged"))) {
    .warn(session, "SVI ended with a worse bound than it began with. Raise `steps`, or use `inference = \"mcmc\"`.")
  }
  list(elbo = sum(each("elbo")), elboError = sqrt(sum(each("elboError")^2)), converged = all(each("converged")))
}

.diagnoseChains <- function(fit, cellsByBlock, each, session) {
  table <- do.call(rbind, unname(Map(.describeLayout, list(fit), cellsByBlock, seq_along(cellsByBlock))))
  table$rHat <- each("rHat")
  table$effectiveSize <- each("effectiveSize")
  worst <- function(row) {
    paste0(table$parameter[row], if (!is.na(table$name[row])) paste(" of", .quote(table$name[row])))
  }
  divergences <- sum(each("divergences"))
  rHat <- max(table$rHat)
  size <- min(table$effectiveSize)
  faults <- c(
    if (divergences > 0) .say("{counted(divergences, 'divergence')} in {counted(.storedSamples(fit), 'sample')}"),
    if (rHat > 1.05) .say("R-hat up to {signif(rHat, 3L)} ({worst(which.max(table$rHat))})"),
    if (size < 100) .say("an effective sample size of {floor(size)} ({worst(which.min(table$effectiveSize))})")
  )
  if (length(faults) > 0L) {
    raised <- paste0(if (divergences > 0) "`acceptance`, ", "`warmup` and `samples`")
    .warn(session, "The MCMC draws may be unreliable: {paste(faults, collapse = '; ')}. Raise {raised}.")
  }
  list(divergences = divergences, gradients = sum(each("gradients")), parameters = table)
}

# A row for each coordinate of one block's layout.
.describeLayout <- function(fit, cells, block) {
  groups <- .groupsOf(fit, block)
  labels <- .groupNames(fit)[groups] %||% NA_character_
  genes <- which(fit$blocks[[groups[1L]]]$shape > 0)
  rows <- function(parameter, name, group) {
    expand.grid(
      parameter = parameter,
      name = as.character(name),
      group = group,
      KEEP.OUT.ATTRS = FALSE,
      stringsAsFactors = FALSE
    )
  }
  rbind(
    rows(.ownParameters(fit$settings), fit$data$genes[genes] %||% genes, labels),
    if (fit$settings$sharedP) rows("p", NA, labels),
    if (.learnsCapture(fit$settings)) {
      rows("capture", fit$data$cells[cells] %||% cells, levels(fit$data$block)[block] %||% NA_character_)
    }
  )
}

.describeUncertainty <- function(fit) {
  found <- fit$diagnostics
  switch(
    fit$settings$inference,
    laplace = "Laplace's approximation",
    svi = paste0(
      "SVI of rank ",
      fit$settings$rank,
      if (!found$converged) ", NOT converged",
      "; ELBO ",
      .number(round(found$elbo))
    ),
    mcmc = paste0(
      "MCMC, ",
      .counted(.storedSamples(fit), "sample"),
      "; ",
      .counted(found$divergences, "divergence"),
      ", R-hat up to ",
      format(round(max(found$parameters$rHat), 3L), nsmall = 3L),
      ", effective sample size from ",
      .number(floor(min(found$parameters$effectiveSize)))
    )
  )
}

# A list with a set of parameters for each of the numbers in `draws`.
.drawParameters <- function(fit, draws, seed, session) {
  .checkDrawsFit(length(draws) * .bytesOfDraw(fit$settings, fit$data$block, fit$data$dim[1L], fit$data$dim[2L]))
  cellsByBlock <- .cellsByBlock(fit$data$block, length(fit$capture))
  byBlock <- Map(cellsByBlock, seq_along(cellsByBlock), f = function(cells, block) {
    arguments <- c(.layoutOf(fit, cells, block), fit$uncertainty[[block]], list(draws = draws, seed = seed))
    .callNative(native_draw_parameters, session, "Drawing parameters", arguments)
  })
  lapply(seq_along(draws), function(draw) .joinParameters(lapply(byBlock, `[[`, draw), cellsByBlock))
}

.warnOfReuse <- function(fit, n, session) {
  if (n > .storedSamples(fit)) {
    .warn(session, "The fit holds {counted(.storedSamples(fit), 'MCMC sample')}, so some are used more than once for
      {counted(n, 'draw')}. Fit with more `samples`.")
  }
}

# Refuses, before the fit, samples that could not be held after it.
.checkSamplesFit <- function(settings, input) {
  if (settings$inference == "mcmc") {
    bytes <- .bytesOfDraw(settings, input$block, sum(settings$keepEmpty | input$geneTotals > 0), input$nCells)
    .checkDrawsFit(bytes * settings$chains * settings$samples, "`samples`")
  }
}
