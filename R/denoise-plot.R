#' Plot genes before and after denoising
#'
#' Sets the observed values of some genes beside a result of [denoise()]: as histograms, against another gene or a cell
#' variable, or on an embedding.
#'
#' The observed counts are put on the scale that the result was made on, whatever was done to `x` since.
#' Molecules and variances have no observed counterpart, so
#' they are set beside the counts, and each panel has its own scale. Only the genes that are drawn are read from a lazy
#' result, and above 30,000 points the cells are thinned, which the plot then says.
#'
#' Against labels, a triangle marks each group whose mean denoising raised or lowered beyond chance. These are the flags
#' of [checkDenoised()], and rest on all cells.
#'
#' Smoothing makes genes look more correlated than they are, so **a tidy picture is not evidence** that denoising
#' helped. [compareDenoisers()] is.
#'
#' @param x A `SingleCellExperiment` or `Seurat` object, after [denoise()].
#' @param genes Up to 12 genes; by default the three whose denoised values vary most.
#' @param against What goes on the horizontal axis: the name of a gene, for gene pairs; or per cell, a number or a
#'   label. A name that is both a gene and a cell column is taken as the gene.
#' @param dimred In place of `against`, an embedding to colour by expression: its name, or a matrix with cells in rows.
#'   Its first two dimensions are drawn or, of a network's `z`, the two that vary most.
#' @param colorBy With `against`, per cell: a number or a label to colour the points by.
#' @param from The `name` of the result. It may be left out if there is one.
#' @return A ggplot with two panels for each gene.
#' @examples
#' sce <- denoise(mockCells(nCells = 400, nGenes = 300, seed = 1))
#' plotDenoised(sce)
#' plotDenoised(sce, "gene001", against = "gene002", colorBy = "cellType")
#' plotDenoised(sce, against = "cellType")
#' @export
plotDenoised <- function(x, genes = NULL, against = NULL, dimred = NULL, colorBy = NULL, from = NULL) {
  session <- .session(verbose = FALSE)
  .readCells(x)
  .plotPair(.pairOf(x, .findResult(x, from, session), session), genes, against, dimred, colorBy)
}

.plotPair <- function(pair, genes, against = NULL, dimred = NULL, colorBy = NULL) {
  if (!is.null(against) && !is.null(dimred)) {
    .stop("Give `against` for a scatter plot, or `dimred` for a plot on an embedding, but not both.")
  }
  if (!is.null(colorBy) && is.null(against)) {
    .stop("`colorBy` colours the points of a scatter plot. Give `against` too, or leave it out.")
  }
  rows <- if (is.null(genes)) .mostVaryingGenes(pair) else unique(.resolveGenes(genes, pair$after, "genes"))
  if (length(rows) > 12L) {
    .stop("`genes` has {counted(length(rows), 'gene')}, but the plot has room for 12. Choose fewer.")
  }
  nCells <- pair$after$nCells
  thin <- function(strata = NULL) .thinCells(nCells, strata, .mostPoints %/% length(rows))
  plot <- if (!is.null(dimred)) {
    .plotExpressionMaps(pair, rows, dimred, thin)
  } else if (!is.null(against)) {
    .plotExpressionAgainst(pair, rows, against, colorBy, thin)
  } else {
    .plotExpressionHistograms(pair, rows, thin)
  }
  plot +
    ggplot2::ggtitle(paste0("Before and after denoising: ", .quote(pair$name), " (", pair$record$method, ")")) +
    .caption(pair$notes, plot$labels$caption, .thinningNote(length(unique(plot$data$cell)), nCells)) +
    .plotTheme()
}

.plotExpressionHistograms <- function(pair, rows, thin) {
  table <- .beforeAndAfter(pair, rows, thin())
  ggplot2::ggplot(table, ggplot2::aes(.data$value)) +
    ggplot2::geom_histogram(bins = 30L, fill = .palette[["blue"]]) +
    .expressionPanels(pair, ggplot2::facet_grid(state ~ gene, scales = "free"), nrow = 2L, dir = "v") +
    ggplot2::labs(x = pair$units, y = "cells")
}

.plotExpressionMaps <- function(pair, rows, dimred, thin) {
  points <- .mapPoints(dimred, pair$after)
  table <- .beforeAndAfter(pair, rows, thin(.mapStrata(points)))
  table[c("x", "y")] <- list(points[table$cell, 1L], points[table$cell, 2L])
  table$colour <- table$value
  if (!pair$isOneScale) {
    table$colour <- table$value / pmax(stats::ave(table$value, table$gene, table$state, FUN = max), 1e-300)
  }
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$y)) +
    .cellPoints(nrow(table), table$colour) +
    .colourScale(table$colour) +
    ggplot2::facet_grid(state ~ gene) +
    .mapAxes(dimred, colnames(points)) +
    ggplot2::labs(
      colour = if (pair$isOneScale) {
        paste(strwrap(pair$units, 20L), collapse = "\n")
      } else {
        "share of the\npanel's largest"
      }
    )
}

.plotExpressionAgainst <- function(pair, rows, against, colorBy, thin) {
  input <- pair$after
  isColumn <- !.isString(against) || (against %in% names(input$cellColumns) && !against %in% input$genes)
  across <- if (isColumn) .perCellShown(against, input, "against", .asGroups)
  colours <- if (!is.null(colorBy)) .perCellShown(colorBy, input, "colorBy")
  cells <- thin(Find(function(values) !is.null(values) && !is.numeric(values), list(across, colours)))
  table <- .beforeAndAfter(pair, rows, cells)
  label <- if (.isString(against)) against else "against"
  if (isColumn) {
    table$x <- across[table$cell]
  } else {
    other <- .beforeAndAfter(pair, .resolveGenes(against, input, "against"), cells)
    table$x <- unsplit(lapply(split(other$value, other$state), rep, length(rows)), table$state)
    label <- paste0(against, ": ", pair$units)
  }
  table$colour <- colours[table$cell]
  isGrouped <- !is.numeric(table$x)
  if (all(is.na(table$x))) {
    .stop("`against` is missing for every cell. Use a variable that has values.")
  }
  # The cells stay in the plot's data, so that leaving them out is not taken for thinning.
  drawn <- table[!is.na(table$x), ]
  position <- if (isGrouped) ggplot2::position_jitter(width = 0.3, height = 0, seed = 1L) else "identity"
  ggplot2::ggplot(table, ggplot2::aes(.data$x, .data$value)) +
    list(
      .cellPoints(nrow(drawn), drawn$colour, data = drawn, position = position),
      .colourScale(drawn$colour),
      .expressionPanels(pair, ggplot2::facet_grid(gene ~ state, scales = "free_y"), ncol = 2L),
      if (isGrouped) list(ggplot2::guides(x = ggplot2::guide_axis(angle = 45)), .flagMarks(pair, rows, across, table)),
      ggplot2::labs(x = label, y = pair$units, colour = .legendTitle(colorBy))
    )
}

# A layer and its caption, above the denoised values of `table`. A result that cannot be checked is still drawn.
.flagMarks <- function(pair, rows, groups, table) {
  changes <- tryCatch(as.data.frame(.changesByGroup(pair, rows, groups)), limpid_error = function(error) NULL)
  if (is.null(changes)) {
    return(.caption("These groups cannot be checked; checkDenoised() says why."))
  }
  flagged <- changes[changes$flagged, ]
  if (nrow(flagged) == 0L) {
    return(NULL)
  }
  after <- table[table$state == pair$states[2L], ]
  genes <- match(flagged$row, rows)
  marks <- data.frame(
    gene = factor(levels(table$gene), levels(table$gene))[genes],
    state = after$state[1L],
    x = flagged$group,
    shape = ifelse(flagged$z > 0, 24L, 25L),
    value = 1.12 * as.vector(tapply(after$value, after$gene, max))[genes]
  )
  list(
    ggplot2::geom_point(ggplot2::aes(shape = .data$shape), marks, fill = .palette[["vermilion"]], size = 2.5),
    ggplot2::scale_shape_identity(),
    .caption("Triangles: denoising raised or lowered the group's mean beyond chance; see checkDenoised().")
  )
}

# The `grid` if before and after share a scale, and otherwise free panels laid out by `...`.
.expressionPanels <- function(pair, grid, ...) {
  if (pair$isOneScale) grid else ggplot2::facet_wrap(c("gene", "state"), scales = "free", ...)
}
