#' Expression along a trajectory
#'
#' Decodes each point of a trajectory into the expression of every fitted gene, in counts per 10,000.
#'
#' A point of `v` gives a normal law of `z`. `mean` is the expression at that law's mean, and `q25` and `q75` are
#' quartiles over draws from it. So the band shows **how cells near the path vary, not how uncertain the fit is**, and
#' `mean` can lie outside it.
#'
#' The map may mix cells that `z` tells apart. So for a trajectory of some `cells`, the law is moved by how far those
#' cells' `z` lies from it, on average near that time.
#'
#' @inheritParams limpid-arguments
#' @param x A `SingleCellExperiment` or `Seurat` object, after [runTrajectory()].
#' @param trajectory The names of one or more trajectories; by default all.
#' @param genes The genes to return, among those that were fitted; by default all of those. This never changes a value.
#' @param draws The draws behind each band, from 2 to 1,000.
#' @return `genePatterns()` gives a data frame with a row for each trajectory, gene and point: `trajectory`, `gene`,
#'   `time`, `mean`, `q25` and `q75`. `plotGenePatterns()` gives a ggplot with a panel for each gene.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 400, nGenes = 200), epochs = 30)
#' sce <- runTrajectory(sce, "cellType", path = c("stem", "fateA"), name = "toA")
#' sce <- runTrajectory(sce, "cellType", path = c("stem", "fateB"), name = "toB")
#' head(genePatterns(sce, "toA"))
#' plotGenePatterns(sce, head(disruptionScores(sce)$gene, 4))
#' @export
genePatterns <- function(x, trajectory = NULL, genes = NULL, draws = 100, seed = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose, seed)
  found <- .findTrajectories(x, .readLedger(x), trajectory, "trajectory", session)
  chosen <- .patternGenes(genes, found$fit, x, session)
  numbers <- chosen$numbers
  draws <- .checkWhole(draws, 2L, 1000L)
  times <- lapply(found$trajectories, `[[`, "times")
  .checkPatternSize(sum(lengths(times)), length(numbers))
  tables <- lapply(found$trajectories, function(one) {
    .decodePoints(found$fit, one, TRUE, numbers, session, draws = draws, seed = session$seed())
  })
  stacked <- function(parts) unlist(parts, use.names = FALSE)
  column <- function(part) stacked(lapply(tables, `[[`, part))
  data.frame(
    trajectory = rep(names(times), lengths(times) * length(numbers)),
    gene = stacked(lapply(lengths(times), function(each) rep(chosen$names, each = each))),
    time = stacked(lapply(times, rep, length(numbers))),
    mean = column(1L),
    q25 = column(2L),
    q75 = column(3L)
  )
}

#' Rank genes by how their patterns differ between trajectories
#'
#' Writes each gene's pattern on each trajectory as a scale times a mixture of five curves that all genes share, and
#' measures how far the scales and the mixtures differ.
#'
#' * `scale` is the absolute difference of the log scales.
#' * `shape` is the distance between the mixtures' weights.
#' * `combined` is the distance between the logs of scale times weights.
#' * `logRatio` is the root mean square, over time, of the natural log of the two fitted patterns' ratio.
#'
#' The first three are the paper's. `shape` and `combined` are averaged over posterior draws of the weights, so equal
#' patterns score above zero, and `combined` can be large just because a weight is near zero. Rows are therefore sorted
#' by `logRatio`.
#'
#' The scores rank genes; **they are not tests**, and know nothing of replicates. To compare conditions, give
#' [runTrajectory()] the `cells` of each.
#'
#' @inheritParams genePatterns
#' @param trajectories The names of two or more trajectories; by default all.
#' @param genes The genes to decompose, among those that were fitted; by default all of those.
#' @param align How trajectories of different lengths are lined up. `"time"`: from their starts, with all cut to the
#'   shortest. `"stretch"`: from start to end.
#' @return A data frame with a row for each pair of trajectories and each gene, the most disrupted first: `gene`,
#'   `first`, `second`, `scale`, `shape`, `combined` and `logRatio`. Its attribute `"decomposition"` holds the `time`s,
#'   the `basis` (times x curves), the `scales` (genes x trajectories) and the mean `weights` (genes x trajectories x
#'   curves).
#' @examples
#' sce <- runDecipher(mockCells(nCells = 400, nGenes = 200, nDisrupted = 10), epochs = 30)
#' for (condition in levels(sce$condition)) {
#'   own <- sce$condition == condition
#'   sce <- runTrajectory(sce, "cellType", c("stem", "fateB"), cells = own, name = condition)
#' }
#' head(disruptionScores(sce, c("control", "treated")))
#' @export
disruptionScores <- function(
  x,
  trajectories = NULL,
  genes = NULL,
  align = "time",
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  found <- .findTrajectories(x, .readLedger(x), trajectories, "trajectories", session)
  names <- names(found$trajectories)
  if (length(names) < 2L) {
    .stop("Disruption compares at least two trajectories, but there is only {quoted(names)}. Add another.")
  }
  stretch <- .checkChoice(align, c("time", "stretch")) == "stretch"
  chosen <- .patternGenes(genes, found$fit, x, session)
  numbers <- chosen$numbers
  nPoints <- min(vapply(found$trajectories, function(one) length(one$times), 1L))
  .checkPatternSize(nPoints * length(names), length(numbers))
  .checkDense(
    56 * choose(length(names), 2L) * length(numbers),
    "The scores of all pairs",
    "Ask for fewer `trajectories` or `genes`"
  )
  kept <- function(one) if (stretch) .evenlySpaced(length(one$times), nPoints) else seq_len(nPoints)
  patterns <- lapply(found$trajectories, function(one) {
    .decodePoints(found$fit, one, kept(one), numbers, session)
  })
  times <- found$trajectories[[1L]]$times[kept(found$trajectories[[1L]])]
  pairs <- utils::combn(length(names), 2L)
  result <- .native(
    native_decompose,
    session,
    "Decomposing the patterns",
    patterns = unlist(patterns, use.names = FALSE),
    times = times,
    nTrajectories = length(names),
    nGenes = length(numbers),
    pairs = as.integer(pairs),
    seed = session$seed()
  )
  genes <- chosen$names
  pair <- rep(seq_len(ncol(pairs)), each = length(genes))
  scores <- data.frame(gene = genes, first = names[pairs[1L, pair]], second = names[pairs[2L, pair]], result$scores)
  if (!all(is.finite(scores$combined + scores$logRatio))) {
    .stop("The patterns are too extreme to decompose. Look at them with plotGenePatterns(), and choose other `genes`.")
  }
  weights <- array(result$weights, c(ncol(result$basis), length(genes), length(names)), list(NULL, genes, names))
  structure(
    `rownames<-`(scores[order(pair, -scores$logRatio), ], NULL),
    decomposition = list(
      time = times,
      basis = result$basis,
      scales = `dimnames<-`(result$scales, list(genes, names)),
      weights = aperm(weights, c(2L, 3L, 1L))
    )
  )
}

# The network's `numbers` of `genes`, and their `names`. `genes` are names or positions in `x` as it is now, or else
# names in the fit.
.patternGenes <- function(genes, fit, x, session) {
  input <- .openSource(x, .originOf(.readLedger(x), fit), session)
  names <- .genesNow(fit, input, session)
  rows <- if (is.null(genes)) {
    fit$rows
  } else if (is.character(genes) || is.factor(genes)) {
    areFormer <- !all(genes %in% names) && all(genes %in% fit$data$genes)
    .pickFittedGenes(genes, if (areFormer) fit$data$genes else names, fit, rownames(x))
  } else if (is.null(input)) {
    .stop("`x` no longer holds the counts that were fitted, so positions mean nothing. Give `genes` by name.")
  } else {
    .fittedRows(fit, names, input, .resolveGenes(genes, input, "genes"), session)
  }
  numbers <- match(unique(rows), fit$rows)
  if (anyNA(numbers)) {
    .stop("`genes` has {counted(sum(is.na(numbers)), 'gene')} that the network was not fitted on:
      {listedAt(unique(rows)[is.na(numbers)], names)}. Leave them out, or fit again with them in `subsetRow`.")
  }
  list(numbers = numbers, names = .fittedGenes(fit, names)[numbers])
}

.pickFittedGenes <- function(genes, names, fit, held) {
  lost <- intersect(genes[is.na(.matchNames(as.character(genes), names, "genes", "gene"))], held)
  if (length(lost) > 0L && length(names) > 0L) {
    .stop("The fit does not know {listed(lost)}: genes were added since, or were both renamed and moved. Use the names
      that were fitted, such as {listed(names, 3L)}, or fit again.")
  }
  .pickGenes(genes, names, fit$data$dim[1L], "genes")
}

# Genes without names may have been reordered, so then the counts must vouch for their positions.
.fittedRows <- function(fit, names, input, rows, session) {
  if (!is.null(input$genes)) {
    return(if (identical(input$genes, names)) rows else .pickFittedGenes(input$genes[rows], names, fit, input$genes))
  }
  .genesInFit(fit, input, session)[rows] %||%
    .stop("The genes of `x` have no names, and are no longer as they were fitted. Leave out `genes`, or fit again.")
}

.checkPatternSize <- function(nPoints, nGenes) {
  .checkDense(
    48 * nPoints * nGenes,
    .say("The patterns of {counted(nGenes, 'gene')} at {counted(nPoints, 'point')}"),
    "Ask for fewer `genes`"
  )
}

# A list of points x genes matrices: the means and, given `draws` and a `seed`, the two quartiles.
.decodePoints <- function(fit, trajectory, kept, numbers, session, ...) {
  if (isTRUE(trajectory[["isOffNetwork"]])) {
    .stop("This trajectory was drawn on an edited embedding, which the network cannot decode. Call runDecipher() with a
      new `name`, and draw it there.")
  }
  path <- lapply(trajectory[intersect(c("points", "shifts"), names(trajectory))], `[`, kept, TRUE, drop = FALSE)
  .callNative(native_gene_patterns, session, "Decoding", c(path, list(network = fit$network, genes = numbers, ...)))
}
