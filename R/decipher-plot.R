#' Plot Decipher's map with its trajectories
#'
#' @inheritParams rotateDecipher
#' @param trajectory The names of the trajectories to draw; by default all that lie in this map, if there are any.
#' @param colorBy Per cell: a number or a label. By default a single trajectory's time.
#' @return A ggplot of the first two axes of `v`. Each trajectory is an arrow through its labelled clusters.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 400, nGenes = 200), epochs = 30)
#' plotTrajectory(runTrajectory(sce, "cellType", path = c("stem", "fateA")))
#' @export
plotTrajectory <- function(x, trajectory = NULL, colorBy = NULL, from = NULL) {
  if (!is.null(trajectory)) {
    found <- .findTrajectories(x, trajectory, "trajectory")
    from <- found$fitName
  }
  space <- .decipherSpace(x, from)
  if (ncol(space$v) < 2L) {
    .stop("A map needs two axes, but this `v` has one. Fit with `dimV = 2`.")
  }
  shown <- if (is.null(trajectory)) .storedTrajectories(x) else found$trajectories
  shown <- Filter(function(one) one$fit == space$name, shown)
  if (is.null(colorBy) && length(shown) == 1L && .timeColumn(names(shown)) %in% names(space$input$cellColumns)) {
    colorBy <- .timeColumn(names(shown))
  }
  cells <- data.frame(v1 = space$v[, 1L], v2 = space$v[, 2L])
  cells$colour <- if (!is.null(colorBy)) .perCell(colorBy, space$input, "colorBy")
  size <- min(1.5, 60 / sqrt(nrow(cells)))
  ggplot2::ggplot(cells, ggplot2::aes(.data$v1, .data$v2)) +
    list(
      if (is.null(colorBy)) {
        ggplot2::geom_point(colour = "grey70", size = size, shape = 16)
      } else {
        ggplot2::geom_point(ggplot2::aes(colour = .data$colour), size = size, shape = 16)
      },
      if (is.numeric(cells$colour)) {
        ggplot2::scale_colour_viridis_c(na.value = "grey85")
      } else {
        ggplot2::guides(colour = ggplot2::guide_legend(override.aes = list(size = 3)))
      },
      if (length(shown) > 0L) .pathLayers(shown, space$fit$rotation$matrix),
      ggplot2::coord_equal(),
      ggplot2::labs(x = "Decipher 1", y = "Decipher 2", colour = if (.isString(colorBy)) colorBy),
      .subsetNote(space$record, space$input),
      ggplot2::theme_bw()
    )
}

.subsetNote <- function(record, input) {
  if (record$nCells != input$dim[2L]) {
    ggplot2::labs(
      caption = paste0("Embedded with ", .counted(record$nCells, "cell"), "; ", .number(input$dim[2L]), " are shown.")
    )
  }
}

.pathLayers <- function(trajectories, turn) {
  stops <- do.call(
    rbind,
    unname(Map(trajectories, names(trajectories), f = function(one, name) {
      places <- .turn(one$centroids, turn)
      data.frame(trajectory = name, cluster = one$path, v1 = places[, 1L], v2 = places[, 2L])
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
    ggplot2::geom_text(ggplot2::aes(label = .data$cluster), stops, size = 3, vjust = -1, check_overlap = TRUE)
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
      ggplot2::facet_wrap("gene", scales = "free_y"),
      ggplot2::expand_limits(y = 0),
      ggplot2::labs(x = "Decipher time", y = "counts per 10,000", caption = "Bands: quartiles of cells near the path"),
      ggplot2::theme_bw()
    )
}
