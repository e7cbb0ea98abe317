#' Plot Decipher's map with its trajectories
#'
#' @inheritParams rotateDecipher
#' @param trajectory The names of the trajectories to draw; by default all that lie in this map, if there are any.
#' @param colorBy Per cell: a number or a label. By default a single trajectory's time.
#' @return A ggplot of the first two axes of `v`. Each trajectory is an arrow through its labelled clusters. Above
#'   30,000 cells the map is thinned, but keeps a cell wherever it has any.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 400, nGenes = 200), epochs = 30)
#' plotTrajectory(runTrajectory(sce, "cellType", path = c("stem", "fateA")))
#' @export
plotTrajectory <- function(x, trajectory = NULL, colorBy = NULL, from = NULL) {
  session <- .session(verbose = FALSE)
  ledger <- .readLedger(x)
  if (!is.null(trajectory)) {
    from <- .findTrajectories(x, ledger, trajectory, "trajectory", session)$fitName
  }
  space <- .decipherSpace(x, ledger, from, session, mayBeEdited = TRUE)
  if (ncol(space$v) < 2L) {
    .stop("A map needs two axes, but this `v` has one. Fit with `dimV = 2`.")
  }
  names <- trajectory %||% names(Filter(function(record) record$fit == space$name, ledger$trajectories))
  found <- if (length(names) > 0L) .findTrajectories(x, ledger, names, "trajectory", session)
  if (is.null(found) && space$isEdited) {
    .requireOwn(space$standing, "runDecipher()")
  }
  for (name in names(found$trajectories)) {
    .checkOnMap(x, name, found$trajectories[[name]], found$standings[[name]], space, session)
  }
  if (is.null(colorBy) && length(found$standings) == 1L && found$standings[[1L]]$isOwn) {
    colorBy <- .timeColumn(names(found$standings))
  }
  .cellMap(space$v, colorBy, space$input, space$standing$notes) +
    list(
      if (!is.null(found)) .pathLayers(found$trajectories, space$fit$rotation$matrix),
      .mapAxes(if (space$isEdited) space$record$embeddings[["v"]] else "Decipher"),
      ggplot2::ggtitle(if (space$isEdited) "An edited map" else "Decipher: the map")
    )
}

.checkOnMap <- function(x, name, record, standing, space, session) {
  isOnMap <- if (space$isEdited || isTRUE(record[["isOffNetwork"]])) {
    !is.null(record[["read"]]) && length(.changedParts(x, record, standing$own, session)) == 0L
  } else {
    identical(record$fitId, space$fit$id)
  }
  if (!isOnMap) {
    .stop("The map that {quoted(name)} was drawn on has been replaced since. Call runTrajectory() again.")
  }
}

.pathLayers <- function(trajectories, turn) {
  stops <- do.call(
    rbind,
    unname(Map(trajectories, names(trajectories), f = function(one, name) {
      places <- .turn(one$centroids, turn)
      # Labels go below and above in turn, since neighbouring stops may be close.
      side <- rep_len(c(1.4, -0.4), length(one$path))
      data.frame(trajectory = name, cluster = one$path, side, x = places[, 1L], y = places[, 2L])
    }))
  )
  stops$trajectory <- factor(stops$trajectory, unique(stops$trajectory))
  list(
    ggplot2::geom_path(
      ggplot2::aes(linetype = .data$trajectory),
      stops,
      arrow = ggplot2::arrow(length = ggplot2::unit(3, "mm"), type = "closed")
    ),
    ggplot2::geom_point(data = stops),
    ggplot2::geom_label(
      ggplot2::aes(label = .data$cluster, vjust = .data$side),
      stops[!duplicated(stops[c("cluster", "x", "y")]), ],
      size = 3,
      alpha = 0.8,
      label.padding = ggplot2::unit(0.6, "mm")
    )
  )
}

#' @rdname genePatterns
#' @param ... Passed to `genePatterns()`.
#' @export
plotGenePatterns <- function(x, genes, trajectory = NULL, ...) {
  if (missing(genes) || is.null(genes) || (if (is.logical(genes)) sum(genes, na.rm = TRUE) else length(genes)) > 100L) {
    .stop("Choose up to 100 `genes` to plot, such as the first of disruptionScores().")
  }
  patterns <- genePatterns(x, trajectory, genes, ...)
  patterns[c("trajectory", "gene")] <- lapply(patterns[c("trajectory", "gene")], function(ids) factor(ids, unique(ids)))
  ggplot2::ggplot(patterns, ggplot2::aes(.data$time)) +
    list(
      ggplot2::geom_ribbon(ggplot2::aes(ymin = .data$q25, ymax = .data$q75, fill = .data$trajectory), alpha = 0.25),
      ggplot2::geom_line(ggplot2::aes(y = .data$mean, colour = .data$trajectory)),
      .colourScale(patterns$trajectory, c("colour", "fill")),
      ggplot2::facet_wrap("gene", scales = "free_y"),
      ggplot2::expand_limits(y = 0),
      ggplot2::labs(x = "Decipher time", y = "counts per 10,000", title = "Decipher: genes along the path"),
      .caption("Bands: quartiles of cells near the path."),
      .plotTheme()
    )
}
