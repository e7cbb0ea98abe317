#' Draw data sets of true counts
#'
#' Each data set is one draw of every true count from its posterior. Unlike means, draws keep the noise that the counts
#' could not remove. So draws from a local fit are the input for **networks and other measures of dependence**: run
#' the analysis on each, and see what varies between them. For plain correlations use [geneCorrelations()].
#'
#' A posterior fit with one component takes genes to be
#' independent, so its draws correlate less than the raw counts do. **Tests between groups belong on the raw counts**,
#' since draws share information between cells just as means do.
#'
#' @inheritParams limpid-arguments
#' @inheritParams denoise
#' @param fit A fit of a method that can sample, or the name of one that is stored in `x`. It may be left out if `x`
#'   holds one fit.
#' @param n The number of data sets.
#' @param preserveCorrelations For a posterior fit: give each data set its own draw of the parameters, which all its
#'   entries share. A MAP fit takes those from Laplace's approximation, which needs `x` to be the fitted counts. With
#'   `FALSE` the first data set uses [coef()], and for a MAP fit so do all. These correlations come from the
#'   uncertainty of the parameters and fade as cells are added; they are not co-expression. Local fits and known
#'   parameters have no such uncertainty, so there it has no effect.
#' @param cells The cells to return: names, positions, or a logical vector or column. This never changes a value, so it
#'   is the way to draw for some cells from a local fit, which needs all of them as `x`.
#' @param output As in [denoise()]. The limits apply to all data sets together.
#' @return A list of `n` genes x cells matrices of whole numbers of molecules, whatever the class of `x`. Its
#'   attribute `made` says how they were made, for [exportH5AD()].
#' @examples
#' sce <- mockCells(nCells = 200, nGenes = 300)
#' draws <- drawCounts(sce, fitLocal(sce), n = 3)
#' vapply(draws, function(molecules) cor(molecules[1, ], molecules[2, ]), 0)
#' @export
drawCounts <- function(
  x,
  fit = NULL,
  n = 1,
  preserveCorrelations = TRUE,
  genes = NULL,
  output = "auto",
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  cells = NULL
) {
  session <- .session(threads, verbose, seed)
  n <- .checkWhole(n, 1L, .mostDraws)
  .checkFlag(preserveCorrelations)
  .checkFitArgument(fit)
  chosen <- if (.isFit(fit)) .chooseMethod(x, fit, NULL, list()) else .chooseStoredFit(x, fit, "fit")
  fit <- chosen$method
  if (!"sample" %in% .traits(fit)$summaries) {
    .stop("A {quoted(fit$method)} fit gives only means, so it cannot be drawn from. Use a local or posterior fit.")
  }
  input <- .openFor(chosen, x, session, assay, layer, depth, block)
  rows <- .resolveGenes(genes, input, "genes")
  cells <- .resolveCells(cells, input, "cells")
  output <- .chooseDrawsOutput(output, n, length(rows), length(cells), input)
  input <- .loadFor(chosen, input, session, assumeCounts)
  drawnFrom <- list(
    dim = c(input$nGenes, input$nCells),
    at = list(rows, cells),
    totals = input$unrounded$cellTotals[cells]
  )
  made <- list(method = fit$method, source = input$source, checksum = input$unrounded$checksum, counts = drawnFrom)

  lined <- .lineUp(fit, input, session)
  input <- lined$input
  rows <- lined$genes[rows]
  request <- list(summary = "sample", scale = "molecules", seed = session$seed())
  recipeOf <- .drawer(fit, input, rows, request, session, n, preserveCorrelations)
  sources <- vector("list", n)
  draws <- .eachDataSet(n, session, "Drawing", function(draw, session) {
    recipe <- recipeOf(draw)
    sources[draw] <<- list(recipe[["parameterSource"]])
    .realize(recipe, input$counts, .namesOf(input), rows, lined$cells[cells], output, session)
  })
  structure(draws, made = c(request, made, list(parameterSource = unlist(sources), marks = lapply(draws, .markOf))))
}
