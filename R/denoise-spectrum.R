#' The variance spectrum: a check for oversmoothing
#'
#' Standardises each gene and finds how the variance spreads over principal components. Smoothing concentrates it; if
#' a handful of components hold 90%, nearly all structure has been averaged away.
#'
#' Constant genes are left out, as are singular values below `max(dim) * 1.19e-7` of the largest. Compare spectra only
#' on the same genes and cells. Values are read in blocks, so a lazy assay is never dense as a whole.
#'
#' @inheritParams limpid-arguments
#' @param x Genes x cells values on any scale, or a container; for `plot()`, a result of `varianceSpectrum()`.
#' @param from The result of [denoise()] to read from a container. It may be left out if there is one.
#' @param assay,layer Other values of a container to read instead.
#' @param subsetRow The genes to use; all by default.
#' @param maxCells If there are more cells than this, evenly spaced cells stand in for them. Time
#'   grows with its cube, and the last step cannot be interrupted.
#' @param object A result of `varianceSpectrum()`.
#' @param ... For `plot()`, more spectra to draw, named for the legend.
#' @return A data frame with a row for each component: its `singular` value, its `share` of the variance, the
#'   `cumulative` share, and its `ratio` to the smallest singular value kept. `coef()` gives the numbers of components
#'   that reach 90% and 99%, and `plot()` a ggplot of the cumulative share.
#' @examples
#' sce <- denoise(mockCells(nCells = 300, nGenes = 300), "dewakss", pcs = 10, k = 30, scale = "input")
#' before <- varianceSpectrum(freemanTukey(sce))
#' after <- varianceSpectrum(sce)
#' rbind(before = coef(before), after = coef(after))
#' plot(after, before = before)
#' @export
varianceSpectrum <- function(
  x,
  from = NULL,
  assay = NULL,
  layer = NULL,
  subsetRow = NULL,
  maxCells = 3000,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose)
  maxCells <- .checkWhole(maxCells, 2L, 2e4)
  input <- .openValues(x, from, assay, layer, session)
  rows <- .resolveSubset(subsetRow, input) %||% seq_len(input$nGenes)
  cells <- .evenlySpaced(input$nCells, maxCells)
  if (input$nCells > maxCells) {
    .inform(session, "The spectrum is that of {numeral(maxCells)} evenly spaced cells (`maxCells`).")
  }

  .checkMemory(40 * length(cells) * min(length(rows), length(cells)), "The spectrum", "Lower `maxCells`")

  # Inner products of cells add up over blocks of genes. Those of genes are for a single, narrow block.
  ofCells <- length(rows) >= length(cells)
  gram <- 0
  varying <- 0
  for (block in split(rows, if (ofCells) (seq_along(rows) - 1L) %/% maxCells else 1L)) {
    values <- .denseValues(input$matrix, block, cells)
    if (!is.finite(sum(values^2))) {
      .stop("`x` has missing, infinite or huge values. Remove those genes or cells.")
    }
    part <- .native(native_standardized_gram, session, "Finding the spectrum", values = values, ofCells = ofCells)
    gram <- gram + part$gram
    varying <- varying + part$varying
  }
  if (varying == 0) {
    .stop("Every gene of `x` is constant, so it has no variance to share out.")
  }
  singular <- sqrt(pmax(.native(native_eigenvalues, session, "Finding the spectrum", gram = gram), 0))
  singular <- singular[singular > singular[1L] * max(length(cells), varying) * 1.19e-7]
  share <- singular^2 / sum(singular^2)
  table <- data.frame(
    component = seq_along(singular),
    singular,
    share,
    cumulative = cumsum(share),
    ratio = singular / min(singular)
  )
  structure(table, class = c("limpidSpectrum", "data.frame"))
}

#' @rdname varianceSpectrum
#' @export
coef.limpidSpectrum <- function(object, ...) {
  vapply(c("90%" = 0.9, "99%" = 0.99), function(share) object$component[match(TRUE, object$cumulative >= share)], 1L)
}

#' @rdname varianceSpectrum
#' @export
plot.limpidSpectrum <- function(x, ...) {
  spectra <- list(x, ...)
  typed <- vapply(as.list(substitute(list(x, ...)))[-1L], function(code) deparse(code, nlines = 1L), "")
  labels <- make.unique(ifelse(nzchar(names(spectra) %||% character(length(spectra))), names(spectra), typed))
  if (!all(vapply(spectra, inherits, NA, "limpidSpectrum"))) {
    .stop("plot() draws only results of varianceSpectrum() here.")
  }
  table <- .stackBlocks(stats::setNames(lapply(spectra, as.data.frame), labels))
  ggplot2::ggplot(table, ggplot2::aes(.data$component, .data$cumulative, colour = .data$block)) +
    ggplot2::geom_hline(yintercept = c(0.9, 0.99), colour = "grey60", linetype = "dashed") +
    ggplot2::geom_step() +
    .logAxis("x") +
    .colourScale(table$block) +
    ggplot2::guides(colour = if (length(spectra) > 1L) "legend" else "none") +
    ggplot2::labs(x = "components, log scale", y = "cumulative share of the variance", colour = NULL) +
    ggplot2::ggtitle("The variance spectrum", "Dashed: 90% and 99%") +
    .plotTheme()
}

# Any numeric values, opened: by default a container's stored result.
.openValues <- function(x, from, assay, layer, session) {
  isChosen <- !is.null(assay) || !is.null(layer)
  if (!is.null(from) && isChosen) {
    .stop("`from` already names the values. Leave out `assay` and `layer`.")
  }
  if (is.null(from) && (isChosen || length(.recordNames(x, .readLedger(x), "results", session)) == 0L)) {
    input <- .openInput(x, session, assay, layer)
  } else {
    input <- .openResult(x, .findResult(x, from, session)$held)
    .checkShape(input, 2L)
  }
  .checkOrientation(input, isRefused = FALSE, session)
  if (is(input$matrix, "dgCMatrix")) {
    .checkSlots(input$matrix)
  }
  input
}
