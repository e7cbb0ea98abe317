#' Inspect and apply a network
#'
#' Methods for the results of [fitDecipher()] and [fitVae()].
#'
#' A fit is plain data, so [saveRDS()] keeps it. `predict()` takes any cells. Their genes are matched by name, in any
#' order; all of the network's genes must be there, and others are ignored.
#'
#' The fit's `training` holds the `losses` after each epoch, the `keptEpoch`, whether training `stoppedEarly`, and the
#' positions of the `validation` cells. A loss is minus the evidence lower bound of a validation cell, in nats, with
#' every term at full weight and the same noise in each epoch. Without validation cells, every tenth cell is watched.
#'
#' @inheritParams limpid-arguments
#' @param object A fit.
#' @param x For `predict()`, raw counts: a matrix, a `SingleCellExperiment` or a `Seurat` object. Otherwise a fit.
#' @param ... Unused.
#' @return `predict()` gives a list of matrices with cells in rows: for Decipher `v`, and for both `z` and `zVar`, the
#'   posterior means and variances. `coef()` gives a list of `theta`, each fitted gene's inverse dispersion, and
#'   `weights`, all the network's parameters by name. `plot()` gives a ggplot of the loss.
#' @examples
#' sce <- mockCells(nCells = 400, nGenes = 200)
#' fit <- fitDecipher(sce[, 1:300], epochs = 30)
#' fit
#' plot(fit)
#' head(predict(fit, sce[, 301:400])$v)
#' @name limpidNetwork
NULL

#' @rdname limpidNetwork
#' @importFrom stats predict
#' @export
predict.limpidNetwork <- function(
  object,
  x,
  ...,
  assay = NULL,
  layer = NULL,
  assumeCounts = FALSE,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  if (missing(x) || ...length() > 0L) {
    .stop("predict() takes the cells to embed as `x`, and besides only `assay`, `layer` and the like. See its help.")
  }
  session <- .session(threads, verbose, workers = BPPARAM)
  fit <- .checkFit(object)
  .embed(fit, .readInput(x, session, assay, layer, assumeCounts = assumeCounts, fit = fit), session)
}

#' @rdname limpidNetwork
#' @export
coef.limpidNetwork <- function(object, ...) {
  weights <- .checkFit(object)$network$weights
  list(theta = stats::setNames(exp(c(weights$decoder.logSizes)), object$data$genes[object$rows]), weights = weights)
}

#' @rdname limpidNetwork
#' @export
print.limpidNetwork <- function(x, ...) {
  network <- .checkFit(x)$network
  training <- x$training
  cat(
    .describeMethod(x)$title,
    " on ",
    .counted(network$nGenes, "gene"),
    " of ",
    .describeData(x),
    if (network$nBatches > 0L) c(", with ", .counted(network$nBatches, "batch label")),
    "\nDimensions: ",
    if (!is.null(network$dimV)) c(network$dimV, " in v, "),
    network$dimZ,
    " in z\nKept epoch ",
    training$keptEpoch,
    " of ",
    length(training$losses),
    if (training$stoppedEarly) " (stopped early)" else " (the limit)",
    ", with a loss of ",
    sprintf("%.1f", training$losses[training$keptEpoch]),
    " for a ",
    .watchedCells(x),
    " cell\n",
    sep = ""
  )
  invisible(x)
}

.watchedCells <- function(fit) if (length(fit$training$validation) > 0L) "validation" else "training"

#' @rdname limpidNetwork
#' @export
plot.limpidNetwork <- function(x, ...) {
  losses <- .checkFit(x)$training$losses
  history <- data.frame(epoch = seq_along(losses), loss = losses)
  ggplot2::ggplot(history, ggplot2::aes(.data$epoch, .data$loss)) +
    list(
      if (length(losses) > 1L) ggplot2::geom_line(colour = .palette[["blue"]]),
      ggplot2::geom_point(data = history[x$training$keptEpoch, ], size = 3),
      # The first epochs would flatten the rest.
      ggplot2::coord_cartesian(ylim = range(utils::tail(losses, ceiling(0.9 * length(losses))), min(losses))),
      ggplot2::labs(y = paste0("minus the ELBO of a\n", .watchedCells(x), " cell (nats)")),
      ggplot2::ggtitle(paste0(.describeMethod(x)$title, ": the loss"), "The point marks the weights that were kept"),
      .plotTheme()
    )
}
