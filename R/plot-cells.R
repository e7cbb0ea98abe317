# Drawing a point for each cell, at any number of cells.

# More points than this only overprint, and take seconds to draw.
.mostPoints <- 30000L

# The positions of the cells to draw: about `most`, and besides the first of each stratum, so that rare kinds of cell
# stay. `strata` is evaluated only if there are too many cells.
.thinCells <- function(nCells, strata = NULL, most = .mostPoints) {
  if (nCells <= most) {
    return(seq_len(nCells))
  }
  # Multiples of the golden ratio spread evenly without falling in step with any pattern in the order of the cells,
  # and leave R's generator alone.
  isDrawn <- (seq_len(nCells) * (sqrt(5) - 1) / 2) %% 1 < most / nCells
  which(if (is.null(strata)) isDrawn else isDrawn | !duplicated(strata))
}

# Strata for a map: the squares of a 60 x 60 grid, and if `kinds` are a few labels, each kind within each square.
.mapStrata <- function(points, kinds = NULL) {
  squares <- function(values) findInterval(values, seq(min(values), max(values), length.out = 61L), all.inside = TRUE)
  strata <- squares(points[, 1L]) + 60 * squares(points[, 2L])
  known <- if (!is.numeric(kinds)) unique(kinds)
  if (length(known) %in% seq_len(.mostInLegend)) strata * length(known) + match(kinds, known) else strata
}

.thinningNote <- function(nDrawn, total, noun = "cell") {
  if (nDrawn < total) paste0("Thinned to ", .number(nDrawn), " of ", .counted(total, noun), ".")
}

# `colours` are those that `mapping` shows, if it shows any.
.cellPoints <- function(nPoints, colours, mapping = ggplot2::aes(colour = .data$colour), ...) {
  size <- max(min(1.5, 50 / sqrt(nPoints)), 0.4)
  if (is.null(colours)) {
    return(ggplot2::geom_point(colour = "grey55", size = size, shape = 16, ...))
  }
  list(
    ggplot2::geom_point(mapping, size = size, shape = 16, ...),
    if (!is.numeric(colours) && length(unique(colours)) <= .mostInLegend) {
      ggplot2::guides(colour = ggplot2::guide_legend(override.aes = list(size = 3)))
    }
  )
}

# Two dimensions of an embedding, with their numbers as column names: the first two, or those that vary most in a
# network's z, whose dimensions come in no order and may hold nothing.
.mapPoints <- function(dimred, input) {
  points <- .readEmbedding(dimred, input)
  if (ncol(points) < 2L) {
    .stop("`dimred` has one dimension, and a plot needs two. Give another.")
  }
  unordered <- unlist(lapply(.readLedger(input$container)$embeddings, `[[`, "unordered"))
  shown <- if (.isString(dimred) && dimred %in% unordered) sort(order(-apply(points, 2L, stats::var))[1:2]) else 1:2
  `colnames<-`(points[, shown, drop = FALSE], shown)
}

.mapAxes <- function(dimred, dimensions = 1:2) {
  axes <- paste(if (.isString(dimred)) dimred else "dimension", dimensions)
  ggplot2::labs(x = axes[1L], y = axes[2L])
}

# A ggplot of the first two columns of `points`, coloured by a per-cell argument. `note` goes under it.
.cellMap <- function(points, colorBy, input, note = NULL) {
  cells <- data.frame(x = points[, 1L], y = points[, 2L])
  cells$colour <- if (!is.null(colorBy)) .perCellShown(colorBy, input, "colorBy")
  cells <- cells[.thinCells(nrow(cells), .mapStrata(points, cells$colour)), ]
  ggplot2::ggplot(cells, ggplot2::aes(.data$x, .data$y)) +
    list(
      .cellPoints(nrow(cells), cells$colour),
      .colourScale(cells$colour),
      ggplot2::coord_equal(),
      ggplot2::labs(colour = .legendTitle(colorBy)),
      .caption(note, .thinningNote(nrow(cells), nrow(points))),
      .plotTheme()
    )
}

# Numbers, or else labels.
.perCellShown <- function(value, input, argument, asLabels = .asLabels) {
  values <- .perCell(value, input, argument)
  if (is.numeric(values)) values else asLabels(values)
}

.legendTitle <- function(colorBy) if (.isString(colorBy)) colorBy else "colorBy"
