#' Inspect a posterior fit
#'
#' Methods for the results of [fitPosterior()] and [knownPosterior()].
#'
#' @param object,x A fit. For `logLik()`, `x` is counts to score in place of those that were fitted.
#' @param ... For `logLik()`, `assay`, `layer`, `depth`, `block` and `assumeCounts`; see [limpid-arguments]. Otherwise
#'   unused.
#' @inheritParams limpid-arguments
#' @return `coef()` gives a list: `r`, `p` (as in `dnbinom(prob = )`; one value if shared) and `gate` (`NULL` without
#'   one) for the genes, and `capture` for the cells. With blocks, the genes' parameters have a column for each block.
#'
#'   `logLik()` gives the log-likelihood, over the genes whose `r` is not zero.
#'
#'   `plot()` gives a ggplot of each gene's shape against its mean, and each cell's capture against its depth.
#' @examples
#' fit <- fitPosterior(mockCells(nCells = 300, nGenes = 400))
#' str(coef(fit))
#' logLik(fit)
#' plot(fit)
#' @name limpidPosterior
NULL

#' @rdname limpidPosterior
#' @export
coef.limpidPosterior <- function(object, ...) {
  .checkFit(object)
  ofGenes <- function(field, shared = FALSE) {
    columns <- lapply(object$blocks, function(genes) {
      values <- genes[[field]]
      if (shared) {
        values[1L]
      } else if (!is.null(values)) {
        stats::setNames(values, object$data$genes %||% names(values))
      }
    })
    if (is.null(object$data$block)) columns[[1L]] else do.call(cbind, columns)
  }
  list(
    r = ofGenes("shape"),
    p = 1 / (1 + ofGenes("odds", object$settings$sharedP)),
    capture = stats::setNames(object$capture, object$data$cells %||% names(object$capture)),
    gate = ofGenes("gate")
  )
}

#' @rdname limpidPosterior
#' @export
logLik.limpidPosterior <- function(object, x = NULL, ..., seed = NULL, threads = NULL, verbose = NULL) {
  .checkFit(object)
  .checkNoExtras(list(...), c("assay", "layer", "depth", "block", "assumeCounts"), "logLik()")
  if (is.null(x) && is.null(object$data)) {
    .stop("Known parameters were fitted to no counts. Give the counts to score as `x`.")
  }
  value <- object$logLik
  size <- object$data$dim
  if (!is.null(x)) {
    session <- .session(threads, verbose, seed)
    input <- .readInput(x, session, ..., fit = object)
    size <- input$dim
    parameters <- .alignPosterior(object, input, seq_len(size[1L]), session)
    cellsByBlock <- .cellsByBlock(parameters$block, size[2L])
    ofBlock <- function(cells, block) list(genes = parameters$blocks[[block]], capture = parameters$capture[cells])
    value <- sum(unlist(.nativeByBlock(native_log_likelihood, session, "Scoring", input, cellsByBlock, ofBlock)))
  }
  structure(value, df = .freeParameters(object), nobs = prod(size), class = "logLik")
}

.freeParameters <- function(fit) {
  if (is.null(fit$data)) {
    return(0)
  }
  ofGenes <- vapply(fit$blocks, FUN.VALUE = 0, function(genes) {
    sum(genes$shape > 0) * (2 - fit$settings$sharedP + !is.null(genes$gate)) + fit$settings$sharedP
  })
  sum(ofGenes) + if (.hasCapture(fit$settings) && is.character(fit$settings$capture)) length(fit$capture) else 0
}

#' @rdname limpidPosterior
#' @export
print.limpidPosterior <- function(x, ...) {
  parameters <- coef(x)
  spread <- function(name) {
    values <- parameters[[name]]
    if (name != "capture" && length(values) == length(parameters$r)) {
      values <- values[parameters$r > 0]
    }
    shown <- vapply(stats::quantile(values, c(0.5, 0.05, 0.95)), format, "", digits = 3L)
    paste0(shown[1L], if (shown[2L] != shown[3L]) paste0(" (90% from ", shown[2L], " to ", shown[3L], ")"))
  }
  present <- names(parameters)[lengths(parameters) > 0L]
  rows <- c(
    model = paste0(x$settings$model, if (x$settings$sharedP) ", one p for all genes" else ", a p for each gene"),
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
    )
  )
}

#' @rdname limpidPosterior
#' @export
plot.limpidPosterior <- function(x, ...) {
  .checkFit(x)
  panels <- c(
    "Genes: shape r against mean molecules",
    paste("Cells: capture against", if (is.null(x$data)) "position" else "depth")
  )
  genes <- Map(x$blocks, names(x$blocks) %||% "", f = function(genes, block) {
    data.frame(panel = panels[1L], x = unname(genes$shape * genes$odds), y = unname(genes$shape), block = block)
  })
  cells <- data.frame(
    panel = panels[2L],
    x = x$data$givenDepth %||% x$data$cellTotals %||% seq_along(x$capture),
    y = unname(x$capture),
    block = as.character(x$data$block %||% "")
  )
  points <- do.call(rbind, c(unname(genes), list(cells)))
  points$panel <- factor(points$panel, panels)
  colour <- if (!is.null(x$data$block)) ggplot2::aes(colour = .data$block)
  ggplot2::ggplot(points[points$x > 0, ], ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_point(colour, size = 0.5, alpha = 0.4) +
    ggplot2::scale_x_log10() +
    ggplot2::scale_y_log10() +
    ggplot2::scale_colour_viridis_d(end = 0.9) +
    ggplot2::facet_wrap("panel", scales = "free") +
    ggplot2::labs(x = NULL, y = NULL, title = paste("Posterior denoiser:", x$settings$model)) +
    ggplot2::theme_bw()
}
