#' Inspect a posterior fit
#'
#' Methods for the results of [fitPosterior()] and [knownPosterior()].
#'
#' @param object,x A fit. For `logLik()`, `x` is counts to score in place of those that were fitted.
#' @param y Counts to check the fit against.
#' @param genes The genes to check; by default nine, from the most abundant to rare ones.
#' @param nsim The number of simulated data sets to check against.
#' @param ... With counts, `assay`, `layer`, `depth`, `block` and `assumeCounts`; see [limpid-arguments]. Otherwise
#'   unused.
#' @inheritParams limpid-arguments
#' @return `coef()` gives a list: `r`, `p` (as in `dnbinom(prob = )`; one value if shared) and `gate` (`NULL` without
#'   one) for the genes, and `capture` for the cells. Heavy tails add `tail`. A mixture adds `weights`, and
#'   `responsibilities` with cells in rows. With blocks or components, the genes' parameters have a column for each.
#'   The values are the joint mode or, after SVI or MCMC, the posterior mean on the log or logit scale.
#'
#'   `logLik()` gives the log-likelihood at `coef()`, over the genes whose `r` is not zero.
#'
#'   `plot()` gives a ggplot of each gene's shape against its mean, and each cell's capture against its depth. Given
#'   counts, it gives a **predictive check**: how many cells have each count of a gene, against the range of 95% of the
#'   data sets that the fit simulates for those cells. Points far outside their band are what the model cannot explain.
#' @examples
#' sce <- mockCells(nCells = 300, nGenes = 400)
#' fit <- fitPosterior(sce)
#' str(coef(fit))
#' logLik(fit)
#' plot(fit)
#' plot(fit, sce)
#' @name limpidPosterior
NULL

#' @rdname limpidPosterior
#' @export
coef.limpidPosterior <- function(object, ...) {
  .checkFit(object)
  mixture <- if (!is.null(object$responsibilities)) {
    list(
      weights = stats::setNames(object$weights, .groupNames(object)),
      responsibilities = `dimnames<-`(t(object$responsibilities), list(object$data$cells, .componentNames(object)))
    )
  }
  c(.asCoefficients(object, object), mixture)
}

#' @rdname limpidPosterior
#' @export
logLik.limpidPosterior <- function(object, x = NULL, ..., seed = NULL, threads = NULL, verbose = NULL) {
  .checkFit(object)
  .checkNoExtras(list(...), .inputArguments, "logLik()")
  if (is.null(x) && is.null(object$data)) {
    .stop("Known parameters were fitted to no counts. Give the counts to score as `x`.")
  }
  value <- object$logLik
  size <- object$data$dim
  if (!is.null(x)) {
    session <- .session(threads, verbose, seed)
    input <- .readInput(x, session, ..., fit = object)
    size <- c(input$nGenes, input$nCells)
    aligned <- .alignPosterior(object, input, seq_len(size[1L]), session)
    value <- .assign(object, input, aligned$point, aligned$block, session)$logLik
  }
  structure(value, df = .freeParameters(object), nobs = prod(size), class = "logLik")
}

.freeParameters <- function(fit) {
  if (is.null(fit$data)) {
    return(0)
  }
  ofGenes <- vapply(fit$blocks, FUN.VALUE = 0, function(genes) {
    sum(genes$shape > 0) * length(.ownParameters(fit$settings)) + fit$settings$sharedP
  })
  ofWeights <- length(fit$weights) * (1 - 1 / .nComponents(fit$settings))
  sum(ofGenes) +
    ofWeights +
    if (.hasCapture(fit$settings) && is.character(fit$settings$capture)) length(fit$capture) else 0
}

#' @rdname limpidPosterior
#' @export
print.limpidPosterior <- function(x, ...) {
  parameters <- coef(x)
  spread <- function(name) {
    values <- parameters[[name]]
    if (!name %in% c("capture", "weights") && length(values) == length(parameters$r)) {
      values <- values[parameters$r > 0]
    }
    shown <- vapply(stats::quantile(values, c(0.5, 0.05, 0.95)), format, "", digits = 3L)
    paste0(shown[1L], if (shown[2L] != shown[3L]) paste0(" (90% from ", shown[2L], " to ", shown[3L], ")"))
  }
  present <- setdiff(names(parameters)[lengths(parameters) > 0L], "responsibilities")
  rows <- c(
    model = paste0(
      x$settings$model,
      if (x$settings$sharedP) ", one p for all genes" else ", a p for each gene",
      if (x$settings$tails == "bnb") ", heavy tails",
      if (!is.null(x$responsibilities)) paste0(", ", .counted(nrow(x$responsibilities), "component"))
    ),
    if (!is.null(x$data)) .describePosteriorFit(x),
    vapply(present, spread, "")
  )
  cat("Posterior denoiser", if (is.null(x$data)) " with known parameters", "\n", sep = "")
  cat(paste0("  ", format(names(rows)), "  ", rows, "\n"), sep = "")
  if (.isAnchored(x)) {
    cat(
      "Numbers of molecules rest on the assumed",
      .number(x$settings$totalMolecules),
      "in a cell (`totalMolecules`).\n"
    )
  } else if (.hasCapture(x$settings) && identical(x$settings$capture, "flat")) {
    cat("Under the flat prior on capture, numbers of molecules are relative, not absolute.\n")
  }
  invisible(x)
}

.describePosteriorFit <- function(fit) {
  c(
    data = .describeData(fit),
    fit = paste0(
      "MAP, ",
      if (fit$converged) "converged in " else "NOT converged after ",
      .counted(fit$sweeps, "sweep"),
      "; log-likelihood ",
      .number(round(fit$logLik))
    ),
    inference = .describeUncertainty(fit)
  )
}

#' @rdname limpidPosterior
#' @export
plot.limpidPosterior <- function(
  x,
  y = NULL,
  genes = NULL,
  nsim = 100,
  ...,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  .checkFit(x)
  if (!is.null(y)) {
    .checkNoExtras(list(...), .inputArguments, "plot()")
    session <- .session(threads, verbose, seed)
    return(.plotPredictive(x, .readInput(y, session, ..., fit = x), genes, nsim, session))
  }
  if (!is.null(genes)) {
    .stop("`genes` chooses the genes of a predictive check, which needs counts. Use `plot(fit, counts, genes)`.")
  }
  ofCells <- if (is.null(x$data)) "position" else "depth"
  panels <- c("Genes: shape r against mean molecules", paste("Cells: capture against", ofCells))
  genes <- Map(x$blocks, .groupNames(x) %||% "", f = function(genes, group) {
    data.frame(panel = panels[1L], x = unname(genes$shape * genes$odds), y = unname(genes$shape), group = group)
  })
  cells <- data.frame(
    panel = panels[2L],
    x = x$data$givenDepth %||% x$data$cellTotals %||% seq_along(x$capture),
    y = unname(x$capture),
    group = (.groupNames(x) %||% "")[.likeliestGroup(x)]
  )
  drawn <- .thinCells(nrow(cells), cells$group)
  points <- do.call(rbind, c(unname(genes), list(cells[drawn, ])))
  points$panel <- factor(points$panel, panels)
  points$colour <- if (!is.null(.groupNames(x))) factor(points$group, .groupNames(x))
  ggplot2::ggplot(points[points$x > 0, ], ggplot2::aes(.data$x, .data$y)) +
    .cellPoints(nrow(points), points$colour) +
    .logAxis("x") +
    .logAxis("y") +
    .colourScale(points$colour) +
    ggplot2::facet_wrap("panel", scales = "free") +
    ggplot2::labs(
      x = paste0("mean molecules of a gene; ", ofCells, " of a cell (log scales)"),
      y = "shape r; capture (log scales)",
      colour = "group",
      title = paste("Posterior denoiser:", x$settings$model)
    ) +
    .caption(.thinningNote(length(drawn), nrow(cells))) +
    .plotTheme()
}
