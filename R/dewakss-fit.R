#' Fit DEWAKSS: self-supervised smoothing over neighbours
#'
#' Replaces each cell by a weighted mean of *other* cells. The mean squared error (MSE) between the two is then a
#' prediction error, and the graph with the smallest is chosen from a grid.
#'
#' Each cell is scaled to the median depth and transformed by [freemanTukey()]. For each number of PCs and of
#' neighbours, distances become weights, and the graph is applied for one or more steps; after each step a cell's weight
#' on itself is removed. Every combination of `pcs`, `k`, `mode`, `decay` and `steps` is tried. Ties go to fewer steps,
#' then fewer PCs, then fewer neighbours. With `block`, each block has a median and a search of its own,
#' so values on the `"input"` scale cannot be compared between blocks.
#'
#' @section Counts and logs:
#' `scale = "input"` gives the paper's values. For `"counts"` and `"log"` the graph averages the scaled counts, and each
#' average is drawn towards its gene's mean: the more so, the fewer molecules the neighbours hold and the less the gene
#' varies. On shallow cells a plain average is often zero, and predicts new molecules far worse than the gene's mean.
#'
#' @section The race:
#' By default all settings are scored on the same 128 random cells. Those that are worse than the leader by three paired
#' standard errors are dropped, and the sample doubles, until the winner has been scored on every cell.
#' With over 50,000 cells it ends on a sample, at one step; see [limpid-large].
#'
#' Without `steps`, the grid is searched at one step, and the winner then takes steps until its MSE rises, up to
#' 50. If its `k` is
#' the grid's largest, so do all settings with its PCs. Give `steps` to search them for every setting. Steps beyond the
#' first take time that grows with the square of the number of cells, and their lazy result is slow to read by cells:
#' read it by genes.
#'
#' @section What the MSE cannot tell:
#' The graph is built from the values that it is scored on, so it picks neighbours whose *noise* resembles the cell's.
#' The MSE is therefore too low, and more so with more PCs: on pure noise it still seems to beat the gene means. It
#' serves to choose among settings, and is **no evidence that denoising helped**. MSEs of different normalisations or
#' genes cannot be compared. Smoothing also discards each cell's own counts, blurs populations smaller than `k`, and
#' creates correlation between genes; [varianceSpectrum()] shows whether it went too far.
#'
#' @inheritParams limpid-arguments
#' @param pcs Numbers of PCs, or of leading columns of `dimred`, up to 1,000. By default ten from 10 to 200, evenly
#'   spaced in log.
#' @param k Numbers of neighbours, **counting the cell itself**, up to 10,000. By default ten from 5 to 200. On small
#'   inputs both defaults shrink, and so does `k` above half a million cells, since a search takes about 40 bytes for
#'   each cell and neighbour.
#' @param mode How distances become weights. `"distances"`: `exp(-(distance / bandwidth)^decay)`. `"connectivities"`:
#'   UMAP's fuzzy graph, to the power `decay`. `"unweighted"`: all alike.
#' @param decay Larger values favour the nearest neighbours.
#' @param steps Numbers of steps, up to 1,000. By default they run to the best.
#' @param symmetrize Let a cell also draw on the cells that list it. A matrix in `graph` is never symmetrised.
#' @param bandwidth `"neighbor"`: the neighbour's mean distance to its own neighbours, as in the code behind the paper.
#'   `"global"`: the mean of all distances, as the paper prints it.
#' @param transform `"ftt"` for counts, or `"none"` for values that are already normalised; choose those with `assay`
#'   or `layer`. They may be negative.
#' @param exhaustive Score every setting on every cell.
#' @param metric `"euclidean"`, `"manhattan"`, or `"cosine"` or `"correlation"`: the Euclidean distance between points
#'   scaled to unit length, for the latter after centring.
#' @param search `"exact"`, or `"hnsw"` for an approximate search. `"auto"` is exact up to 50,000 cells, and above
#'   that approximate; see [limpid-large]. All are repeatable.
#' @param graph A graph to use in place of the search, or the name of one in `x` (a `colPair`, or a Seurat graph or
#'   `Neighbor`). A cells x cells matrix is taken as affinities, each cell's in its row, and only `steps` is searched. A
#'   list of the cells x neighbours matrices `index` and `distance` replaces only the PCA and the neighbour search.
#' @return A fit; see [limpidDewakss] for its methods. It applies only to the values that it was made from, in any
#'   order.
#' @references Tjärnberg et al. (2021). Optimal tuning of weighted kNN- and diffusion-based methods for denoising single
#'   cell genomics data. *PLOS Computational Biology* 17(1), e1008569.
#' @examples
#' sce <- mockCells(nCells = 400, nGenes = 400)
#' fit <- fitDewakss(sce, pcs = c(5, 10, 20), k = c(10, 30, 90))
#' coef(fit)
#' sce <- denoise(sce, fit)
#' @export
fitDewakss <- function(
  x,
  pcs = NULL,
  k = NULL,
  mode = "distances",
  decay = 1,
  steps = NULL,
  symmetrize = TRUE,
  bandwidth = "neighbor",
  transform = "ftt",
  exhaustive = FALSE,
  metric = "euclidean",
  search = "auto",
  graph = NULL,
  dimred = NULL,
  subsetRow = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  session <- .session(threads, verbose, seed, BPPARAM)
  method <- .dewakssMethod(mget(.settingsIn(match.call()), environment()))
  .fitCounts(method, .openInput(x, session, assay, layer, depth, block), session, assumeCounts)
}

.dewakssMethod <- function(given = list()) .newMethod("dewakss", "limpidDewakss", fitDewakss, given)

.traits.limpidDewakss <- function(method) {
  takesCounts <- .takesCounts(method$settings)
  .newTraits(
    "mean",
    if (takesCounts) c("log", "counts", "input") else "input",
    perCell = c("dimred", "graph"),
    reads = if (takesCounts) "counts" else "values",
    holdsCells = TRUE
  )
}

.describeMethod.limpidDewakss <- function(method) {
  list(
    sentence = "Cells were averaged with their neighbours, on the graph that DEWAKSS found to predict them best",
    sources = "dewakss",
    figure = "The search surface. It ranks the graphs, and does not show that denoising helped."
  )
}

.takesCounts <- function(settings) .checkChoice(settings$transform, c("ftt", "none"), "transform") == "ftt"

.fit.limpidDewakss <- function(method, input, session) {
  settings <- method$settings
  if (!.takesCounts(settings) && input$isWhole) {
    .warn(session, "`transform = \"none\"` expects normalised values, but those of `x` are all whole numbers. For counts
      leave out `transform`; otherwise choose the values with `assay` or `layer`.")
  }
  if (settings$exhaustive || any(settings$steps > 1L)) {
    # The packed copy of the counts.
    .checkMemory(6 * input$nonZeros, "Scoring every cell, or several steps,", "Leave out `exhaustive` and `steps`")
  }
  cellsByBlock <- .blocksToFit(input)
  factors <- if (.takesCounts(settings)) .depthFactors(.depthOf(input), input$block) else rep(1, input$nCells)
  if (.takesCounts(settings)) {
    .checkBlocksHaveCounts(cellsByBlock, input, settings$subsetRow, session)
  }
  plans <- lapply(cellsByBlock, .planDewakss, settings, input)
  shrunk <- unique(unlist(lapply(plans, `[[`, "shrunk")))
  if (length(shrunk) > 0L) {
    .inform(session, "The default grid was cut to suit the input: {paste(shrunk, collapse = '; ')}.")
  }

  fits <- .nativeByBlock(
    native_fit_dewakss,
    session,
    "Searching the grid",
    input,
    cellsByBlock,
    function(cells, block) {
      plan <- plans[[block]]
      list(
        factors = factors[cells],
        freemanTukey = .takesCounts(settings),
        grid = .nativeGrid(plan$grid, settings),
        steps = settings$steps,
        embedded = if (!is.null(settings$subsetRow)) tabulate(settings$subsetRow, input$nGenes),
        embedding = plan$embedding,
        neighbors = plan$neighbors,
        affinities = plan$affinities,
        metric = settings$metric,
        search = settings$search,
        exhaustive = settings$exhaustive,
        seed = if (settings$exhaustive) 0L else session$seed()
      )
    }
  )
  tables <- Map(.scoreTable, fits, plans)
  fit <- .newFit(
    method,
    input,
    settings,
    scores = .stackBlocks(tables),
    edges = unique(unlist(Map(.gridEdges, tables, plans))),
    factors = factors,
    graph = .joinGraphs(lapply(fits, `[[`, "graph"), cellsByBlock),
    powers = .joinPowers(lapply(fits, `[[`, "powers"), cellsByBlock),
    priors = if (.takesCounts(settings)) unname(Map(.genePriors, fits, tables)),
    cellErrors = stats::setNames(.unblock(lapply(fits, `[[`, "cellErrors"), cellsByBlock), input$cells),
    variances = if (is.null(input$block)) fits[[1L]]$variances else lapply(fits, `[[`, "variances")
  )
  if (any(unlist(fit$variances) == 0)) {
    .inform(session, "Some PCs have no variance to speak of beside the first, so they were left at zero and add
      nothing.")
  }
  if (length(fit$edges) > 0L) {
    .inform(session, "{(.describeEdges(fit$edges))}")
  }
  fit
}

.checkSettings.limpidDewakss <- function(method, input) {
  settings <- method$settings
  wholeNumbers <- function(argument, least, most) {
    if (!is.null(settings[[argument]])) {
      valid <- function(values) values == round(values) & values >= least & values <= most
      expected <- paste("whole numbers from", least, "to", .number(most))
      sort(unique(as.integer(.checkValues(settings[[argument]], valid, expected, argument))))
    }
  }
  modes <- c("distances", "connectivities", "unweighted")
  if (!is.character(settings$mode) || length(settings$mode) == 0L) {
    .checkChoice(settings$mode, modes, "mode")
  }
  checked <- list(
    pcs = wholeNumbers("pcs", 1, 1000),
    k = wholeNumbers("k", 2, 1e4),
    mode = unique(vapply(settings$mode, .checkChoice, "", modes, "mode", USE.NAMES = FALSE)),
    decay = sort(unique(.checkValues(
      settings$decay,
      function(decay) decay > 0 & decay <= 100,
      "above 0 and at most 100",
      "decay"
    ))),
    steps = wholeNumbers("steps", 1, 1000),
    symmetrize = .checkFlag(settings$symmetrize, "symmetrize"),
    bandwidth = .checkChoice(settings$bandwidth, c("neighbor", "global"), "bandwidth"),
    transform = if (.takesCounts(settings)) "ftt" else "none",
    exhaustive = .checkFlag(settings$exhaustive, "exhaustive"),
    metric = .checkChoice(settings$metric, c("euclidean", "cosine", "correlation", "manhattan"), "metric"),
    search = .checkChoice(settings$search, c("auto", "exact", "hnsw"), "search"),
    graph = if (!is.null(settings$graph)) .readGraph(settings$graph, input),
    dimred = if (!is.null(settings$dimred)) .readEmbedding(settings$dimred, input),
    subsetRow = .resolveSubset(settings$subsetRow, input)
  )
  .checkGrid(checked, input$nCells)
  checked
}

# Grids are often passed whole, so a setting that is given at its default does not count.
.checkIdle.limpidDewakss <- function(method, input) {
  settings <- method$settings
  given <- settings[!mapply(identical, settings, method$defaults[names(settings)])]
  given$depth <- input$givenDepth
  refuse <- function(isSkipped, idle, ...) .refuseIdle(isSkipped, idle, given, ...)
  ofWeights <- if (!is.list(settings$graph)) c("k", "mode", "decay", "bandwidth", "symmetrize")
  ofGraph <- c("subsetRow", "dimred", "pcs", "metric", "search", ofWeights)
  refuse(!is.null(settings$graph), ofGraph, "the making of a graph", "leave out `graph`")
  refuse(!is.null(settings$dimred), "subsetRow", "the PCA", "leave out `dimred`")
  refuse(all(settings$mode == "unweighted"), "decay", "weighted graphs", "use another `mode`")
  refuse(!"distances" %in% settings$mode, "bandwidth", "weights from distances", "use `mode = \"distances\"`")
  refuse(!.takesCounts(settings), "depth", "the transform", "leave out `transform`")
}

# A gamma prior for each gene of a block. Neighbours were chosen for sharing a cell's noise, so they say less than their
# molecules suggest: the prior counts twice in deep cells, and up to six times in shallow ones. Further steps reach more
# cells, and it then counts for less.
.genePriors <- function(fit, table) {
  weight <- (2 + 4 / (1 + sum(fit$geneMeans) / 100)) / table$steps[table$best]
  list(means = fit$geneMeans, shapes = weight / pmax(fit$geneVariations, 0.05))
}

# One graph for all cells, with each cell's row in its column.
.joinGraphs <- function(parts, cellsByBlock) {
  nCells <- sum(lengths(cellsByBlock))
  graphs <- Map(parts, cellsByBlock, f = function(slots, cells) {
    .sparseFromSlots(if (length(cells) == nCells) slots$i else (cells - 1L)[slots$i + 1L], slots$p, slots$x, nCells)
  })
  if (length(graphs) == 1L) graphs[[1L]] else .bindColumns(graphs)[, order(unlist(cellsByBlock, use.names = FALSE))]
}

# For each cell, the coefficients of the graph's powers 0, 1, 2, ...; NULL if every block takes one step.
.joinPowers <- function(parts, cellsByBlock) {
  if (all(lengths(parts) == 0L)) {
    return(NULL)
  }
  powers <- matrix(0, max(vapply(parts, NROW, 1L)), sum(lengths(cellsByBlock)))
  for (block in seq_along(parts)) {
    part <- parts[[block]] %||% c(0, 1)
    powers[seq_len(NROW(part)), cellsByBlock[[block]]] <- part
  }
  powers
}

# The graph averages depth-normalised counts, which then go back to the cell's own depth. Undoing the transform after
# averaging instead would starve weak genes. A fit without priors gives the plain average.
.recipe.limpidDewakss <- function(fit, input, rows, request, session, ...) {
  onInput <- request$scale == "input"
  list(
    method = "dewakss",
    graph = fit$graph,
    powers = fit$powers,
    # Smoothing over several steps computes all cells of the genes that are read.
    byGenes = !is.null(fit$powers),
    factors = fit$factors,
    freemanTukey = onInput && .takesCounts(fit$settings),
    rescale = if (onInput) rep(1, input$nCells) else 1 / fit$factors,
    priors = if (!onInput) fit[["priors"]],
    blockOf = if (!is.null(fit$data$block)) as.integer(fit$data$block) - 1L
  )
}
