#' Choose the number of PCs by molecular cross-validation
#'
#' Deals each molecule at random to one of two halves, runs a PCA on one, and finds the number of PCs whose
#' reconstruction best predicts the other. Both halves are transformed by [freemanTukey()].
#'
#' A half is shallower than the data, so this errs towards few PCs. It picks far fewer than [fitDewakss()], whose
#' question is which PCs find good neighbours. It uses at most
#' `getOption("limpid.exactCells")` cells.
#'
#' @inheritParams limpid-arguments
#' @param maxPcs The largest number to try, up to 1,000. By default 50, doubled while the loss still falls.
#' @param subsetRow The genes to use; all by default.
#' @param object A result of `choosePCs()`, as is `x` for `plot()`.
#' @param ... Unused.
#' @return A data frame with `pcs`, `loss` (the mean squared error on the other half) and `best`. `coef()` gives the
#'   best number, and `plot()` a ggplot of the loss.
#' @references Batson, Royer and Webber (2019), molecular cross-validation, as used by Tjärnberg et al. (2021),
#'   *PLOS Computational Biology* 17(1), e1008569.
#' @examples
#' losses <- choosePCs(mockCells(nCells = 400, nGenes = 400), maxPcs = 20)
#' coef(losses)
#' plot(losses)
#' @export
choosePCs <- function(
  x,
  maxPcs = NULL,
  subsetRow = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  if (!is.null(maxPcs)) {
    maxPcs <- .checkWhole(maxPcs, 1L, 1000L)
  }
  input <- .readInput(x, session, assay, layer, depth, assumeCounts = assumeCounts)
  rows <- .resolveSubset(subsetRow, input) %||% seq_len(input$nGenes)
  .checkBlocksHaveCounts(.blocksToFit(input), input, if (!is.null(subsetRow)) rows, session)
  cells <- .evenlySpaced(input$nCells, .exactCells())
  size <- paste("the PCA has", .counted(length(cells), "cell"), "and", .counted(length(rows), "gene"))
  most <- min(max(min(length(cells), length(rows)) - 1L, 1L), 1000L)
  pcs <- .fitWithin(maxPcs, 50L, most, "maxPcs", size)
  if (is.null(maxPcs) && pcs < 50L) {
    .inform(session, "`maxPcs` was cut to {pcs}, since {size}.")
  }

  halves <- .transformedHalves(input, cells, session)
  genes <- rows[input$geneTotals[rows] > 0]
  asked <- list(genes = genes, pcs = pcs, mostPcs = if (is.null(maxPcs)) most else pcs)
  sums <- .callNative(native_cross_validate, session, "Cross-validating", c(halves, asked))
  losses <- sums[-1L] / length(rows) / ncol(halves$train)
  pcs <- length(losses)
  if (which.min(losses) == pcs && pcs > 1L && pcs < most) {
    .inform(session, "The loss still falls at {pcs} PCs. A larger `maxPcs` may do better.")
  }
  table <- data.frame(pcs = seq_len(pcs), loss = losses, best = seq_len(pcs) == which.min(losses))
  structure(table, class = c("limpidPCs", "data.frame"))
}

# list(train, test) of some cells.
.transformedHalves <- function(input, cells, session) {
  counts <- .subsetCounts(input$counts, session, cells = cells)
  perCount <- (.depthOf(input) / pmax(input$cellTotals, 1))[cells]
  lapply(.splitCounts(counts, input$cellTotals[cells], 0.5, session), function(half) {
    .rewrite(half, "freemanTukey", session, factors = .depthFactors(.survey(half, session)$cellTotals * perCount))
  })
}

#' @rdname choosePCs
#' @export
coef.limpidPCs <- function(object, ...) object$pcs[which.min(object$loss)]

#' @rdname choosePCs
#' @export
plot.limpidPCs <- function(x, ...) {
  ggplot2::ggplot(as.data.frame(x), ggplot2::aes(.data$pcs, .data$loss)) +
    ggplot2::geom_vline(xintercept = coef(x), colour = "grey60") +
    ggplot2::geom_point(colour = .palette[["blue"]]) +
    ggplot2::labs(
      x = "PCs",
      y = "mean squared error on held-out molecules",
      title = paste("Molecular cross-validation: best at", .counted(coef(x), "PC"))
    ) +
    .plotTheme()
}
