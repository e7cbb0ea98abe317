#' Simulate data sets from a posterior fit
#'
#' Posterior predictive data sets: fresh cells from the fitted model, which owe nothing to any one observed count.
#'
#' Each data set has its own draw of the parameters, if the fit holds their uncertainty; a MAP fit uses [coef()]. In a
#' mixture, each cell draws its component from the weights. To compare simulated with observed counts, use
#' [plot(fit, counts)][limpidPosterior].
#'
#' @inheritParams limpid-arguments
#' @inheritParams drawCounts
#' @param object A result of [fitPosterior()] or [knownPosterior()].
#' @param nsim The number of data sets.
#' @param biological `TRUE` gives true numbers of molecules. `FALSE` gives counts as they would be observed, after each
#'   fitted cell's capture and each gene's gate.
#' @param ... Unused.
#' @return A list of `nsim` matrices of whole numbers, with the fit's genes and cells.
#' @examples
#' fit <- fitPosterior(mockCells(nCells = 200, nGenes = 300))
#' simulate(fit)[[1]][1:3, 1:4]
#' simulate(fit, biological = FALSE)[[1]][1:3, 1:4]
#' @importFrom stats simulate
#' @export
simulate.limpidPosterior <- function(
  object,
  nsim = 1,
  seed = NULL,
  biological = TRUE,
  genes = NULL,
  output = "auto",
  ...,
  threads = NULL,
  verbose = NULL
) {
  .checkFit(object)
  .checkNoExtras(list(...), c("nsim", "seed", "biological", "genes", "output"), "simulate()")
  session <- .session(threads, verbose, seed)
  nsim <- .checkWhole(nsim, 1L, .mostDraws)
  .checkFlag(biological)
  input <- .blankInput(object)
  rows <- .resolveGenes(genes, input, "genes")
  output <- .chooseDrawsOutput(output, nsim, length(rows), input$nCells, input)
  .replicates(object, input, rows, nsim, biological, output, session)
}

# Simulates the input's cells, and returns `reduce()` of each data set.
.replicates <- function(fit, input, rows, nsim, biological, output, session, reduce = identity) {
  aligned <- .alignPosterior(fit, input, rows, session)
  if (!is.null(aligned$responsibilities)) {
    weights <- matrix(fit$weights, nrow(fit$responsibilities))
    aligned$responsibilities <- weights[, rep_len(as.integer(aligned$block %||% 1L), input$nCells), drop = FALSE]
  }
  .warnOfReuse(fit, nsim, session)
  request <- list(summary = "sample", scale = "replicate", seed = session$seed())
  blank <- .emptySparse(c(input$nGenes, input$nCells))
  .eachDataSet(nsim, session, "Simulating", function(draw, session) {
    draws <- if (!is.null(fit$uncertainty)) .drawParameters(fit, draw, request$seed, session)
    recipe <- .recipeAt(fit, aligned, draws, request, draw)
    if (biological) {
      recipe$parameters[[1L]]$capture[] <- 1
      recipe$parameters[[1L]]$blocks <- lapply(recipe$parameters[[1L]]$blocks, replace, "gate", list(NULL))
    }
    reduce(.realize(recipe, blank, .namesOf(input), rows, seq_len(input$nCells), output, session))
  })
}

.plotPredictive <- function(fit, input, genes, nsim, session) {
  nsim <- .checkWhole(nsim, 2L, .mostDraws)
  rows <- unique(if (is.null(genes)) .genesToCheck(input) else .resolveGenes(genes, input, "genes"))
  if (length(rows) > 100L) {
    .stop("`genes` has {counted(length(rows), 'gene')}, but the plot has room for 100. Choose fewer.")
  }
  .checkDense(8 * length(rows) * input$nCells, "Each simulation", "Choose fewer `genes`")
  # Genes x bins. The bins are 0, 1, 2, 3-4, 5-8 and so on, up to the largest count that the input may hold.
  edges <- c(0, 1, 2^(0:32) + 1)
  cellsByBin <- function(values) {
    bins <- findInterval(values, edges)
    tabulate(seq_along(rows) + length(rows) * (bins - 1L), length(rows) * length(edges))
  }
  simulated <- do.call(cbind, .replicates(fit, input, rows, nsim, FALSE, "dense", session, cellsByBin))
  band <- apply(simulated, 1L, stats::quantile, c(0.025, 0.5, 0.975))
  names <- make.unique(input$genes[rows] %||% paste("Gene", rows))
  table <- data.frame(
    gene = factor(names, names),
    bin = rep(seq_along(edges), each = length(rows)),
    observed = cellsByBin(as.matrix(.gatherGenes(input$counts, session, rows))),
    lower = band[1L, ],
    median = band[2L, ],
    upper = band[3L, ]
  )
  lastBin <- stats::ave(table$bin * (table$observed + table$upper > 0), table$gene, FUN = max)
  ggplot2::ggplot(table[table$bin <= pmax(lastBin, 2L), ], ggplot2::aes(.data$bin)) +
    ggplot2::geom_ribbon(ggplot2::aes(ymin = .data$lower, ymax = .data$upper), fill = .palette[["sky"]], alpha = 0.5) +
    ggplot2::geom_line(ggplot2::aes(y = .data$median), colour = .palette[["blue"]]) +
    ggplot2::geom_point(ggplot2::aes(y = .data$observed), size = 1) +
    ggplot2::scale_x_continuous(breaks = seq_along(edges), labels = .number(edges), minor_breaks = NULL) +
    ggplot2::scale_y_sqrt(n.breaks = 3L) +
    ggplot2::facet_wrap("gene", scales = "free") +
    ggplot2::labs(
      x = "count, in bins that start at these values",
      y = "cells, square-root scale",
      title = "Predictive check",
      subtitle = paste0("Points: observed. Line and band: median and 95% of ", .counted(nsim, "simulation"), ".")
    ) +
    .plotTheme() +
    ggplot2::theme(axis.text.x = ggplot2::element_text(angle = 45, hjust = 1))
}

# Nine genes, at ranks of abundance that are evenly spaced on the log scale.
.genesToCheck <- function(input) {
  ranks <- exp(seq(0, log(max(sum(input$geneTotals > 0) / 2, 1)), length.out = 9L))
  order(-input$geneTotals)[pmin(pmax(round(ranks), 1:9), input$nGenes)]
}

# An input with the fit's genes and cells, but no counts.
.blankInput <- function(fit) {
  names <- fit$data[c("genes", "cells")]
  size <- fit$data$dim
  if (is.null(fit$data)) {
    genes <- fit$blocks[[1L]]
    size <- c(max(lengths(genes)), length(fit$capture))
    named <- Find(Negate(is.null), lapply(genes[lengths(genes) == size[1L]], names))
    names <- list(genes = named, cells = names(fit$capture))
  }
  input <- .newInput(c(names, counts = .emptySparse(size)))
  .with(input, known = list(genes = seq_len(size[1L]), cells = seq_len(size[2L])))
}
