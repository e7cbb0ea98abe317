#' Correlations between genes, with the counting noise taken out
#'
#' Counting noise pulls the correlations of raw counts towards zero, and smoothing pushes those of denoised means away
#' from it. This estimates the correlation between the true expression of each pair of genes, from the posterior's
#' means and variances. Nothing is drawn or tuned.
#'
#' Let `m` be a gene's posterior mean count over the cell's depth, and `v` the posterior variance of that ratio. The
#' gene's total variance is `T = var(m) + mean(v)`, the correlation of two genes is `cov(m1, m2) / sqrt(T1 * T2)`, and
#' the coefficient of variation is `sqrt(T) / mean(m)`. All of these average over `cells`, and divide by their number.
#'
#' * These are Pearson correlations on a linear scale, and **not tests**.
#' * Whatever differs among the cells counts: types, samples and blocks too. Choose `cells` to look within one. Among
#'   cells that are much alike, little can be told.
#' * A posterior fit with one component takes genes to be independent, so it gives correlations that are too weak.
#'   DEWAKSS and the networks have no variances, and are refused.
#'
#' Cells are read a tile at a time, so beside the counts and the fit, memory hardly grows with their number. The result
#' may take `getOption("limpid.maxDense")` bytes, which by default is 22,000 genes.
#'
#' @inheritParams limpid-arguments
#' @param genes The genes to correlate.
#' @param cells The cells to correlate over, at least two: names, positions, or a logical vector or column. All by
#'   default. Use this in place of subsetting `x`, since a local fit needs all its cells.
#' @param fit A local or posterior fit, or the name of one that is stored in `x`. It may be left out if `x` holds one
#'   fit, or none; then [fitLocal()] is run with its defaults.
#' @return A symmetric genes x genes matrix with a unit diagonal. Its attribute `cv` holds each gene's coefficient of
#'   variation. A gene without counts has correlations of zero, and `NA` there.
#' @seealso [drawCounts()], for any other measure of dependence.
#' @examples
#' sce <- denoise(mockCells(nCells = 300, nGenes = 300, seed = 1))
#' correlations <- geneCorrelations(sce, 1:30)
#' round(correlations[1:4, 1:4], 2)
#' head(attr(correlations, "cv"))
#'
#' # Within one type of cell.
#' geneCorrelations(sce, c("gene001", "gene002"), cells = sce$cellType == "stem")
#' @export
geneCorrelations <- function(
  x,
  genes,
  cells = NULL,
  fit = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  if (missing(genes) || is.null(genes)) {
    .stop("Give `genes`: the names or positions of the genes to correlate.")
  }
  chosen <- .chooseFitWithVariances(x, fit)
  input <- .openFor(chosen, x, session, assay, layer, depth, block)
  rows <- .resolveGenes(genes, input, "genes")
  cells <- .resolveCells(cells, input, "cells")
  .checkCorrelationSizes(chosen$method, input, rows, cells)

  fitted <- .obtainFit(chosen, input, .readLedger(input$container), session, assumeCounts)
  lined <- .lineUp(fitted$fit, fitted$input, session)
  names <- input$genes[rows]
  found <- .correlate(fitted$fit, lined$input, lined$genes[rows], lined$cells[cells], names, session)
  isUnseen <- fitted$input$geneTotals[rows] == 0
  if (any(isUnseen)) {
    unseen <- unique(rows[isUnseen])
    lack <- if (is.null(fitted$input$fromReads)) "any count" else "the reads of a whole molecule"
    .warn(session, "`genes` has {counted(length(unseen), 'gene')} without {lack}: {listedAt(unseen, input$genes)}.
      Their correlations are zero, and their `cv` is NA.")
  }
  structure(found$matrix, cv = stats::setNames(replace(found$cv, isUnseen | !is.finite(found$cv), NA), names))
}

# As .chooseMethod() gives it.
.chooseFitWithVariances <- function(x, fit) {
  .checkFitArgument(fit)
  isStored <- .isString(fit) || (is.null(fit) && length(.readLedger(x)$fits) > 0L)
  chosen <- if (isStored) .chooseStoredFit(x, fit, "fit") else .chooseMethod(x, fit, NULL, list())
  if (!"variance" %in% .traits(chosen$method)$summaries) {
    .stop("A {quoted(chosen$method$method)} fit gives only means, and correlations need variances too. Use
      `fit = fitLocal(x)`.")
  }
  chosen
}

.checkCorrelationSizes <- function(method, input, rows, cells) {
  if (length(unique(cells)) < 2L) {
    .stop("A correlation needs at least 2 cells, but {if (input$nCells == 1L) '`x` has' else '`cells` selects'} one. Use
      more cells.")
  }
  isCut <- if (.isFit(method) && .traits(method)$holdsCells) c(input$nGenes, input$nCells) < method$data$dim
  if (any(isCut)) {
    margin <- max(which(isCut))
    noun <- c("gene", "cell")[margin]
    .stop("The fit needs all its {counted(method$data$dim[margin], noun)}, but `x` has
      {numeral(c(input$nGenes, input$nCells)[margin])}. Give the whole as `x` and choose with `{noun}s`, or use
      `fit = fitLocal(x)`.")
  }
  .checkDense(8 * length(rows)^2, .say("The correlations of {counted(length(rows), 'gene')}"), "Ask for fewer `genes`")
}

# list(matrix, cv), for an input that is lined up with the fit.
.correlate <- function(fit, input, rows, cells, names, session) {
  recipe <- function(summary) .recipe(fit, input, rows, list(summary = summary, scale = "counts"), session)
  means <- recipe("mean")
  # Its warnings have just been given.
  variances <- suppressWarnings(recipe("variance"))
  .native(
    native_correlations,
    session,
    "Correlating",
    means = means,
    variances = variances,
    counts = input$counts,
    depth = .depthOf(input),
    genes = rows,
    cells = cells,
    dimnames = if (!is.null(names)) list(names, names)
  )
}
