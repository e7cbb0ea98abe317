# The recipes of a posterior fit.

.recipe.limpidPosterior <- function(fit, input, rows, request, session, ...) {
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

.drawer.limpidPosterior <- function(fit, input, rows, request, session, n, preserveCorrelations) {
  if (preserveCorrelations && is.null(fit$uncertainty) && !is.null(fit$data)) {
    fit <- .addLaplace(fit, input, session, "set `preserveCorrelations = FALSE`")
  }
  aligned <- .alignPosterior(fit, input, rows, session)
  .remarkOnScale(fit, request, session)
  .warnOfReuse(fit, n, session)
  function(draw) {
    isDrawn <- !is.null(fit$uncertainty) && (preserveCorrelations || draw > 1L)
    .recipeAt(fit, aligned, if (isDrawn) .drawParameters(fit, draw, request$seed, session), request, draw)
  }
}

# `draws` are sets of the fit's parameters; NULL stands for its point estimate.
.recipeAt <- function(fit, aligned, draws, request, draw = 1L) {
  list(
    method = "posterior",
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
    .warn(session, "Model \"nbdm\" assumes that every molecule was captured, so the true counts are the input itself.
      Use \"nbvcp\" to correct for capture.")
  } else if (request$scale == "molecules" && .isAnchored(fit)) {
    .remarkOnAnchor(fit$settings, session)
  }
}
