#' Inspect a local fit
#'
#' Methods for the result of [fitLocal()].
#'
#' @param object,x A fit.
#' @param ... Unused.
#' @return `coef()` gives a data frame with a row for each gene and block: `block` (if any), `gene` (its name, or else
#'   its position), `meanCount`, `shape`, and the weights `geneMean`, `near`, `wide` and `regression`, which sum to 1.
#'   A count varies around its prior mean with a coefficient of variation of `1 / sqrt(shape)`, beyond Poisson noise;
#'   the smaller the shape, the more a cell's own count is believed. Genes without a count have `NA`.
#'
#'   `plot()` gives a ggplot of the weights, from the weakest genes to the strongest.
#' @examples
#' fit <- fitLocal(mockCells(nCells = 400, nGenes = 400))
#' head(coef(fit))
#' plot(fit)
#' @name limpidLocal
NULL

.localSources <- c(geneMean = "gene's mean", near = "near neighbours", wide = "wide neighbours", regression = "PCs")

#' @rdname limpidLocal
#' @export
coef.limpidLocal <- function(object, ...) {
  data <- .checkFit(object)$data
  .stackBlocks(lapply(object$blocks, function(block) {
    weights <- t(rowsum(block$coefficients, pmin(seq_len(nrow(block$coefficients)), length(.localSources))))
    parameters <- cbind(block$shape, weights / rowSums(weights))
    parameters[block$slopes[1L, ] == 0, ] <- NA
    colnames(parameters) <- c("shape", names(.localSources))
    gene <- data$genes %||% seq_len(data$dim[1L])
    data.frame(gene = gene, meanCount = block$slopes[1L, ] / length(block$cells), parameters, row.names = NULL)
  }))
}

#' @rdname limpidLocal
#' @export
print.limpidLocal <- function(x, ...) {
  genes <- stats::na.omit(coef(x))
  shares <- colSums(genes[names(.localSources)] * genes$meanCount) / sum(genes$meanCount)
  span <- function(get) paste(unique(range(vapply(x$blocks, get, 0))), collapse = " to ")
  cat(
    "Local posterior on ",
    .describeData(x),
    "\nNeighbours: ",
    span(function(block) block$others[1L]),
    " near and ",
    span(function(block) block$others[2L]),
    " wide, in ",
    span(function(block) nrow(block$slopes) - 1L),
    if (is.null(x$settings$dimred)) c(" PCs; ", .counted(x$settings$folds, "gene fold")) else " dimensions of `dimred`",
    "\nDifferences kept: ",
    if (is.null(x$settings[["groups"]])) "no `groups`" else .describeGroups(x$settings$groups),
    if (!is.null(x$blocks[[1L]][["programs"]])) {
      c("; ", .counted(sum(lengths(lapply(x$blocks, `[[`, "programs"))), "rare program"))
    },
    "\nThe prior of a typical molecule: ",
    paste0(round(100 * shares), "% ", .localSources, collapse = ", "),
    "\nMedian shape: ",
    format(stats::median(genes$shape), digits = 3L),
    "\nWhether this helped: compareDenoisers().\n",
    sep = ""
  )
  invisible(x)
}

#' @rdname limpidLocal
#' @export
plot.limpidLocal <- function(x, ...) {
  genes <- stats::na.omit(coef(x))
  bin <- ceiling(20 * rank(genes$meanCount) / nrow(genes))
  means <- rowsum(cbind(log(genes$meanCount), as.matrix(genes[names(.localSources)])), bin) / c(table(bin))
  lines <- data.frame(
    meanCount = exp(unname(means[, 1L])),
    weight = c(means[, -1L]),
    source = factor(rep(unname(.localSources), each = nrow(means)), .localSources)
  )
  ggplot2::ggplot(lines, ggplot2::aes(.data$meanCount, .data$weight, colour = .data$source)) +
    list(
      if (nrow(means) > 1L) ggplot2::geom_line(),
      ggplot2::geom_point(ggplot2::aes(shape = .data$source)),
      .logAxis("x"),
      .colourScale(lines$source),
      ggplot2::labs(
        x = "mean count of the gene, log scale",
        y = "mean weight in the prior",
        colour = "source",
        shape = "source"
      ),
      ggplot2::ggtitle("Local posterior: what the prior rests on"),
      .plotTheme()
    )
}
