# A trajectory's record has its `path` of clusters, its `centroids`, `points` and `times`, and perhaps `shifts` of z.
# Places are in the network's own coordinates, so a rotation leaves them valid.

.timeColumn <- function(name) paste0(name, ".time")

# A cluster needs more cells than this to be on a path that is found, not given.
.smallCluster <- 10L
.leastLinks <- 5L
.pointsPerUnit <- 50
# Departures are averaged over this share of the line, and shrunk as if by this many more cells without any.
.departureWidth <- 0.125
.departureDoubt <- 5
.departureBins <- 64

#' Draw a trajectory through Decipher's map
#'
#' A trajectory is a line through the centroids of some clusters in `v`. Each cell of those clusters gets a *Decipher
#' time*: its distance along that line.
#'
#' List the clusters in `path`, or give `start` and `end`. The path is then the one that joins them in the minimum
#' spanning tree of the centroids, among clusters of more than 10 cells. The tree joins clusters whose cells touch on
#' the map before it crosses empty space. An end is a cluster or a marker gene, which stands for the cluster with its
#' highest mean count; a name that is both is taken as the cluster.
#'
#' The line has 50 evenly spaced points for each unit of its length. A cell's time is the mean over the 10 nearest, so
#' it never quite reaches either end. Lengths in `v` have no biological unit, and the tree knows only distances on the
#' map: check the path with [plotTrajectory()].
#'
#' @inheritParams rotateDecipher
#' @inheritParams limpid-arguments
#' @param clusters Per cell: a label, such as a cluster or a cell type. Cells without one are on no path.
#' @param path The clusters to pass through, in order.
#' @param start,end In place of `path`: each a cluster or a gene.
#' @param cells The cells to use, such as those of one condition: a logical vector or column, names or positions. They
#'   alone make the centroids and get a time, and [genePatterns()] follows them even where the map mixes in others.
#' @param name The name of the trajectory. It replaces an earlier one of that name.
#' @return `x`, with the trajectory stored for [genePatterns()], and the times in the cell column `<name>.time`. Cells
#'   off the path have `NA`.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 400, nGenes = 200), epochs = 30)
#' sce <- runTrajectory(sce, "cellType", path = c("stem", "fateA"), name = "toA")
#' plot(sce$pseudotime, sce$toA.time)
#' plotTrajectory(sce, colorBy = "cellType")
#' @export
runTrajectory <- function(
  x,
  clusters,
  path = NULL,
  start = NULL,
  end = NULL,
  cells = NULL,
  name = "trajectory",
  from = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose)
  ledger <- .readLedger(x)
  space <- .decipherSpace(x, ledger, from, session, mayBeEdited = TRUE)
  input <- space$input
  column <- .timeColumn(.checkString(name))
  .checkAnnotationsAreFree(x, columns = column, own = .holding(x, ledger, "trajectories", name, session)$own)
  if (missing(clusters)) {
    .stop("Give `clusters`: a cell column with cluster labels, or a label for each cell.")
  }
  if (is.null(path) == (is.null(start) && is.null(end)) || is.null(start) != is.null(end)) {
    .stop("Give either `path`, or both `start` and `end`.")
  }
  arguments <- list(clusters = clusters, path = path, start = start, end = end, cells = cells, name = name)
  isChosen <- seq_len(input$nCells) %in% .resolveCells(cells, input, "cells")
  labels <- .asLabels(.perCell(clusters, input, "clusters"))
  isUsed <- isChosen & !is.na(labels)
  if (sum(isUsed) < 2L) {
    .stop("`clusters` labels {counted(sum(isUsed), 'cell')} of those in `cells`. A path needs at least two.")
  }
  labels <- droplevels(labels[isUsed])
  spaces <- lapply(.unturn(space)[c("v", "z")], function(values) values[isUsed, , drop = FALSE])
  centroids <- rowsum(spaces$v, labels) / tabulate(labels)

  if (is.null(path)) {
    large <- levels(labels)[tabulate(labels) > .smallCluster]
    findEnd <- function(value, argument) .findEnd(value, argument, labels, large, isUsed, space, session)
    ends <- c(findEnd(start, "start"), findEnd(end, "end"))
    touching <- .touchingClusters(spaces$v, factor(labels, large), session)
    path <- .treePath(centroids[large, , drop = FALSE], touching, ends[1L], ends[2L])
    .inform(session, "The path is {listed(path, Inf)}.")
  }
  path <- .checkPath(path, levels(labels), is.null(cells))
  line <- .spacePoints(centroids[path, , drop = FALSE])

  isOn <- labels %in% path
  spaces <- lapply(spaces, function(values) values[isOn, , drop = FALSE])
  ownTimes <- .native(native_decipher_time, session, "Timing", v = spaces$v, points = line$points, times = line$times)
  times <- replace(rep(NA_real_, input$nCells), which(isUsed)[isOn], ownTimes)
  if (!all(isChosen) && !space$isEdited) {
    line$shifts <- .departures(space$fit, spaces, ownTimes, line$times, session)
  }
  x <- .setCellColumns(x, input, stats::setNames(list(times), column))
  record <- .newRecord(
    input,
    session,
    c(arguments, from = space$name),
    path = path,
    isOffNetwork = space$isEdited,
    made = .keysOf(x, .parts(columns = column)),
    read = .keysOf(x, .parts(space$record$embeddings[["v"]]))
  )
  .writeLedger(x, .putEntry(ledger, "trajectories", name, .withFit(c(record, line), space$name, space$fit)))
}

# How far the cells' z lies from what their v predicts, smoothed along the line: points x dimensions. Two dimensions
# often have no room to part the conditions, and the patterns of both would then be the same.
.departures <- function(fit, spaces, cellTimes, lineTimes, session) {
  gaps <- spaces$z - .native(native_means_of_z, session, "Decoding", network = fit$network, points = spaces$v)
  total <- max(lineTimes)
  sums <- rowsum(cbind(1, gaps), round(.departureBins * cellTimes / total))
  weights <- exp(-(outer(lineTimes / total, as.double(rownames(sums)) / .departureBins, "-") / .departureWidth)^2 / 2)
  smoothed <- weights %*% sums
  unname(smoothed[, -1L, drop = FALSE] / (smoothed[, 1L] + .departureDoubt))
}

.checkPath <- function(path, known, usesAll) {
  if (!is.atomic(path) || length(path) < 2L || anyNA(path) || anyDuplicated(path)) {
    .refuse("path", "two or more different clusters, in order", path)
  }
  path <- .labelText(path)
  holder <- if (usesAll) "`clusters`" else "`clusters`, among `cells`,"
  .refuseUnknown(path, known, "path", "cluster", holder, "Check the labels.")
  path
}

# The cluster that an end names, directly or by a marker.
.findEnd <- function(value, argument, labels, large, isUsed, space, session) {
  if (!is.atomic(value) || length(value) != 1L || is.na(value)) {
    .refuse(argument, "one cluster or one gene", value)
  }
  value <- .labelText(value)
  if (value %in% large) {
    return(value)
  }
  if (value %in% levels(labels) || length(large) == 0L) {
    .stop("`{argument}` must lead to a cluster of more than {numeral(.smallCluster)} cells, and {quoted(value)} does
      not. List the clusters with `path`, or merge small ones.")
  }
  input <- .openInput(space$input$container, session, space$record$source, space$record[["layer"]])
  row <- .matchNames(value, input$genes, argument, "gene")
  if (is.na(row)) {
    .stop("`{argument}` is {quoted(value)}, which is neither a gene of `x` nor a cluster of the cells in use (they have:
      {listed(levels(labels), 10L)}). Check its spelling.")
  }
  counts <- c(.denseValues(input$matrix, row, seq_len(input$nCells)))
  if (!identical(input$cells, space$input$cells)) {
    counts <- counts[match(space$input$cells, input$cells)]
  }
  means <- tapply(counts[isUsed], labels, mean)[large]
  if (!isTRUE(max(means) > 0)) {
    .stop("`{argument}` is the gene {quoted(value)}, which these clusters do not express. Use another marker.")
  }
  large[which.max(means)]
}

# Which clusters have several of each other's cells among their cells' nearest neighbours. `labels` may be NA.
.touchingClusters <- function(v, labels, session) {
  codes <- as.integer(labels)[!is.na(labels)]
  nearest <- .native(
    native_neighbors,
    session,
    "Finding which clusters touch",
    embedding = v[!is.na(labels), , drop = FALSE],
    others = .smallCluster,
    metric = "euclidean",
    search = "exact"
  )$index
  links <- Matrix::sparseMatrix(
    rep(codes, each = .smallCluster),
    codes[nearest],
    x = 1,
    dims = rep(nlevels(labels), 2L)
  )
  links >= .leastLinks & Matrix::t(links) >= .leastLinks
}

# Prim's algorithm from `start`: each cluster joins the tree at its `parent`, so the path is read back from `end`.
.treePath <- function(centroids, touching, start, end) {
  if (start == end) {
    .stop("`start` and `end` both lead to the cluster {quoted(start)}. Choose ends that differ.")
  }
  places <- t(centroids)
  path <- match(end, colnames(places))
  newest <- match(start, colnames(places))
  parent <- rep(NA_integer_, ncol(places))
  # A jump across empty space is the last resort, since the ends of a bent map can lie close.
  farthest <- sum(apply(places, 1L, function(axis) diff(range(axis)))^2)
  # The squared distance to the tree; NA within it.
  gap <- rep(Inf, ncol(places))
  while (newest != path) {
    gap[newest] <- NA
    distances <- colSums((places - places[, newest])^2) + farthest * !touching[, newest]
    closer <- which(distances < gap)
    gap[closer] <- distances[closer]
    parent[closer] <- newest
    newest <- which.min(gap)
  }
  while (!is.na(parent[path[1L]])) {
    path <- c(parent[path[1L]], path)
  }
  colnames(places)[path]
}

# list(centroids, points, times): points evenly spaced along the line through the centroids, and their distances on it.
.spacePoints <- function(centroids) {
  reached <- c(0, cumsum(sqrt(rowSums(diff(centroids)^2))))
  total <- reached[length(reached)]
  if (!(total * .pointsPerUnit >= 2 && total * .pointsPerUnit <= 1e5)) {
    .stop("The path has a length of {format(total, digits = 2L)} in `v`, but must be from 0.04 to 2,000 long. Choose
      other clusters, or look at plot() of the fit to see whether it has trained.")
  }
  times <- seq(0, total, length.out = floor(.pointsPerUnit * total))
  along <- function(places) stats::approx(reached, places, times, ties = "ordered", rule = 2L)$y
  list(centroids = centroids, points = unname(apply(centroids, 2L, along)), times = times)
}

# list(trajectories, standings, fit, fitName) for the `wanted` names, by default all, which must share a fit.
.findTrajectories <- function(x, ledger, wanted, argument, session) {
  .readCells(x)
  stored <- .recordNames(x, ledger, "trajectories", session)
  if (length(stored) == 0L) {
    .stop("`x` holds no trajectory. Make one with runTrajectory().")
  }
  if (!is.null(wanted) && (!is.character(wanted) || length(wanted) == 0L)) {
    .refuse(argument, "the names of trajectories", wanted)
  }
  .refuseUnknown(wanted, stored, argument, "name", "`x`", "Name a trajectory from runTrajectory().")
  names <- stats::setNames(nm = unique(wanted %||% stored))
  standings <- lapply(names, function(name) .standing(x, ledger, "trajectories", name, session))
  records <- lapply(standings, .soleRecord, "Call runTrajectory() on the whole of it.")
  fits <- unique(vapply(records, `[[`, "", "fit"))
  if (length(fits) > 1L || length(unique(lapply(records, `[[`, "fitId"))) > 1L) {
    .stop("These trajectories lie in different embeddings: {listed(fits)}. Choose some with `{argument}`.")
  }
  fit <- .fitOf(ledger, records[[1L]]) %||%
    .stop("The fit behind {listed(unname(names))} was replaced or removed. Call runDecipher() and runTrajectory()
      again.")
  list(trajectories = records, standings = standings, fit = .checkFit(fit), fitName = fits)
}
