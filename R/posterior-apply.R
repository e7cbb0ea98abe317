# Lines a posterior fit up with an input.

.posteriorRecipe <- function(fit, input, rows, request, session) {
  aligned <- .alignPosterior(fit, input, rows, session)
  .remarkOnScale(fit, request, session)
  recipe <- function(draws) .recipeAt(fit, aligned, draws, request)
  if (is.null(fit$uncertainty) || identical(request$summary, "mode")) {
    return(recipe(NULL))
  }
  if (!any(c("mean", "variance") %in% request$summary)) {
    return(recipe(.drawParameters(fit, 1L, request$seed, session)))
  }
  recipe(.drawParameters(fit, seq_len(min(fit$settings$draws, .storedSamples(fit))), fit$seed, session))
}

# For drawCounts(): a function from the number of a data set, up to `n`, to its recipe.
.posteriorDrawer <- function(fit, input, rows, request, session, n, preserveCorrelations) {
  if (preserveCorrelations && is.null(fit$uncertainty) && !is.null(fit$data)) {
    fit <- .addLaplace(fit, input, session, "set `preserveCorrelations = FALSE`")
  }
  aligned <- .alignPosterior(fit, input, rows, session)
  .remarkOnScale(fit, request, session)
  .warnOfReuse(fit, n)
  function(draw) {
    isDrawn <- !is.null(fit$uncertainty) && (preserveCorrelations || draw > 1L)
    .recipeAt(fit, aligned, if (isDrawn) .drawParameters(fit, draw, request$seed, session), request, draw)
  }
}

# `draws` are sets of the fit's parameters; NULL stands for its point estimate.
.recipeAt <- function(fit, aligned, draws, request, draw = 1L) {
  list(
    parameters = if (is.null(draws)) list(aligned$point) else lapply(draws, aligned$carry),
    parameterSource = .parameterSource(fit, length(draws), draw),
    blockOf = if (!is.null(aligned$block)) as.integer(aligned$block) - 1L,
    responsibilities = aligned$responsibilities,
    integral = fit$settings$tailIntegral,
    scale = request$scale,
    summary = request$summary[1L],
    zeroSummary = request$summary[length(request$summary)],
    seed = request$seed,
    draw = draw - 1L
  )
}

# In SCRIBE's words, which have none for an average over draws or for known parameters.
.parameterSource <- function(fit, nDraws, draw) {
  inference <- fit$settings$inference
  if (nDraws > 1L) {
    "posterior_average"
  } else if (nDraws == 1L) {
    paste0(if (inference == "mcmc") "mcmc" else "posterior", "_sample_", draw - 1L)
  } else if (is.null(fit$data)) {
    "known"
  } else if (inference %in% c("svi", "mcmc")) {
    "posterior_mean"
  } else {
    "map"
  }
}

.remarkOnScale <- function(fit, request, session) {
  if (fit$settings$model == "nbdm") {
    .warn(
      "Model \"nbdm\" assumes that every molecule was captured, so the true counts are the input itself. ",
      "Use \"nbvcp\" to correct for capture."
    )
  } else if (request$scale == "molecules" && .isAnchored(fit)) {
    .remarkOnAnchor(fit$settings, session)
  }
}

.isAnchored <- function(fit) .hasCapture(fit$settings) && identical(fit$settings$capture, "anchor")

# The fit, for the input's genes and cells. The genes in `rows` must be in the fit. It gives:
#   point                    list(blocks, capture) at the point estimate
#   carry(draw)              the same for a draw of the fit's parameters
#   block, responsibilities  of the input's cells; NULL if the fit has none
.alignPosterior <- function(fit, input, rows, session) {
  if (is.null(fit$data)) {
    return(.alignKnown(fit, input))
  }
  found <- .matchFit(fit, input)
  unknown <- rows[is.na(found$genes[rows])]
  if (length(unknown) > 0L) {
    .stop(
      "`x` has ",
      .counted(length(unknown), "gene"),
      " that the fit lacks: ",
      .listAt(unknown, input$genes),
      ". Leave them out of `x` or of `genes`, or fit `x` afresh."
    )
  }
  pickGenes <- function(blocks) {
    if (identical(found$genes, seq_len(fit$data$dim[1L]))) {
      return(unname(blocks))
    }
    lapply(unname(blocks), lapply, function(values) {
      if (!is.null(values)) replace(values[found$genes], is.na(found$genes), 0)
    })
  }
  point <- list(blocks = pickGenes(fit$blocks))
  block <- .matchBlocks(fit, input, found$cells)
  if (!is.null(found$cells)) {
    point$capture <- fit$capture[found$cells]
    responsibilities <- if (!is.null(fit$responsibilities)) fit$responsibilities[, found$cells, drop = FALSE]
    captureAt <- function(draw) draw$capture[found$cells]
  } else {
    point$capture <- if (.hasCapture(fit$settings)) {
      .estimateCapture(fit, input, found$genes, point$blocks, block, session)
    } else {
      rep(1, input$dim[2L])
    }
    responsibilities <- if (!is.null(fit$responsibilities)) .assign(fit, input, point, block, session)$responsibilities
    # A draw trades p against all captures at once, and the new cells must go along.
    captureAt <- function(draw) {
      moves <- log(draw$capture / fit$capture)
      shifts <- vapply(.cellsByBlock(fit$data$block, length(moves)), function(cells) mean(moves[cells]), 0)
      pmin(point$capture * exp(unname(shifts)[as.integer(block %||% 1L)]), 1)
    }
  }
  carry <- function(draw) list(blocks = pickGenes(draw$blocks), capture = captureAt(draw))
  list(point = point, carry = carry, block = block, responsibilities = responsibilities)
}

.alignKnown <- function(fit, input) {
  spread <- function(values, argument, margin = 1L) {
    if (length(values) > 1L) .align(values, input, margin, argument) else rep(unname(values), input$dim[margin])
  }
  genes <- Map(spread, fit$blocks[[1L]], c("r", "p", "gate", "tail"))
  point <- list(blocks = list(genes), capture = spread(fit$capture, "capture", 2L))
  list(point = point, block = .matchBlocks(fit, input, NULL))
}

# list(responsibilities, logLik) of the input, at aligned parameters.
.assign <- function(fit, input, point, block, session) {
  cellsByBlock <- .cellsByBlock(block, input$dim[2L])
  found <- .nativeByBlock(native_assign, session, "Scoring", input, cellsByBlock, function(cells, block) {
    c(.componentsOf(fit, block, point$blocks), list(capture = point$capture[cells]))
  })
  list(responsibilities = .joinResponsibilities(found, cellsByBlock), logLik = sum(vapply(found, `[[`, 0, "logLik")))
}

.estimateCapture <- function(fit, input, genes, blocks, block, session) {
  .depthOf(input)
  shared <- which(!is.na(genes))
  informs <- !is.na(genes) & genes %in% (fit$settings$subsetRow %||% genes)
  if (sum(fit$data$geneTotals[genes[informs]]) == 0) {
    .stop("`x` has none of the genes behind the fit's captures, so its own cannot be estimated. Fit `x` afresh.")
  }
  # The shared genes hold only part of a cell's molecules; the fitted cells say which part.
  share <- sum(fit$data$geneTotals[genes[shared]]) / sum(fit$data$givenDepth %||% fit$data$cellTotals)
  anchors <- .anchors(fit$settings, input$givenDepth %||% (pmax(.cellTotalsOver(input, shared), 1) / share))
  blocks <- lapply(blocks, function(genes) replace(genes, "shape", list(genes$shape * informs)))

  cellsByBlock <- .cellsByBlock(block, input$dim[2L])
  captures <- .nativeByBlock(
    native_estimate_capture,
    session,
    "Estimating captures",
    input,
    cellsByBlock,
    function(cells, block) c(.componentsOf(fit, block, blocks), list(anchors = anchors[cells]))
  )
  .unblock(captures, cellsByBlock)
}
