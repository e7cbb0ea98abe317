#' Plot differential abundance
#'
#' Shows the result of [runAbundance()] on an embedding or, with `by`, for each cluster or cell type.
#'
#' @inheritParams summarizeAbundance
#' @param dimred The embedding whose first two dimensions are drawn: its name, or a matrix with cells in rows. By
#'   default a UMAP or t-SNE that `x` holds, or else the embedding that was tested.
#' @param by Per cell: its cluster or type. Each gets a row of the plot, in place of the embedding.
#' @param value What is shown: `"effect"`, `"logRatio"` or `"t"` for each cell; or, with `by`, `"share"` for each
#'   sample's share in each group, where one outlying sample stands out.
#' @param fdr Cells that are not called at this false discovery rate are grey. With 1, or without a test, none is.
#' @return A ggplot.
#' @examples
#' state <- sample(3, 1200, replace = TRUE)
#' sample <- rep(1:6, 200)
#' condition <- ifelse(sample > 3, "treated", "control")
#' state[state == 3 & condition == "treated" & runif(1200) < 0.8] <- 2
#' points <- matrix(rnorm(2400), ncol = 2) + 4 * state
#' result <- runAbundance(points, sample, condition)
#' plotDiffAbundance(result, points)
#' plotDiffAbundance(result, by = state)
#' plotDiffAbundance(result, by = state, value = "share")
#' @export
plotDiffAbundance <- function(x, dimred = NULL, by = NULL, value = "effect", fdr = 0.1, from = NULL) {
  .checkChoice(value, c("effect", "logRatio", "t", "share"))
  .checkNumber(fdr, 0, 1)
  input <- .readAbundance(x, from)
  if (!is.null(by) && !is.null(dimred)) {
    .stop("Give `dimred` for a plot on an embedding, or `by` for a plot by group, but not both.")
  }
  by <- if (!is.null(by)) .perCellLabels(by, input, "by")
  isMasked <- value != "share" && fdr < 1 && !all(is.na(input$values$fdr))
  plot <- if (value == "share") .plotShares(input, by) else .plotCells(input, dimred, by, value, if (isMasked) fdr)
  notes <- c(if (isMasked) paste("Grey: not called at an FDR of", fdr), if (input$isSubset) "Subset after the test")
  plot +
    ggplot2::ggtitle(
      paste("Abundance of", .describeContrast(input$record$contrast)),
      if (length(notes) > 0L) paste(notes, collapse = ". ")
    ) +
    ggplot2::theme_bw()
}

.plotCells <- function(input, dimred, by, value, fdr) {
  cells <- data.frame(value = input$values[[value]])
  if (all(is.na(cells$value))) {
    .stop(
      "This result has no ",
      .quote(value),
      " for these cells. Plot `value = \"effect\"`, for cells that were tested."
    )
  }
  cells$shown <- if (is.null(fdr)) cells$value else ifelse(input$values$fdr < fdr, cells$value, NA_real_)
  label <- c(effect = "effect (ln fold change)", logRatio = "log density ratio", t = "moderated t")[[value]]
  if (is.null(by)) {
    dimred <- dimred %||% .embeddingToShow(input)
    points <- .readEmbedding(dimred, input)
    if (ncol(points) < 2L) {
      .stop("`dimred` has one dimension, and a plot needs two. Give another, or plot by group with `by`.")
    }
    cells[c("x", "y")] <- list(points[, 1L], points[, 2L])
    axes <- paste(if (.isString(dimred)) dimred else "dimension", 1:2)
    layers <- list(ggplot2::geom_point(size = 0.7), ggplot2::labs(x = axes[1L], y = axes[2L]))
  } else {
    cells[c("x", "y")] <- list(cells$value, by)
    layers <- list(
      ggplot2::geom_vline(xintercept = 0, colour = "grey40"),
      ggplot2::geom_point(size = 0.7, position = ggplot2::position_jitter(width = 0, height = 0.3, seed = 1L)),
      ggplot2::labs(x = label, y = NULL)
    )
  }
  # The strongest calls are drawn last, on top.
  cells <- cells[order(abs(cells$shown), na.last = FALSE), ]
  ggplot2::ggplot(cells[!is.na(cells$value), ], ggplot2::aes(.data$x, .data$y, colour = .data$shown)) +
    layers +
    ggplot2::scale_colour_gradient2(
      name = label,
      low = "#2166ac",
      mid = "#f7f0d8",
      high = "#b2182b",
      na.value = "grey80",
      limits = c(-1, 1) * max(abs(cells$value), na.rm = TRUE)
    )
}

.embeddingToShow <- function(input) {
  held <- .embeddingNames(input$container)
  found <- c(held[order(match(tolower(held), c("umap", "tsne")), na.last = NA)], intersect(input$record$dimred, held))
  if (length(found) == 0L) {
    .stop("Give the embedding to draw as `dimred`, or plot by group with `by`.")
  }
  found[1L]
}

.plotShares <- function(input, by) {
  if (is.null(by)) {
    .stop("`value = \"share\"` needs `by`: the clusters or types whose shares are shown.")
  }
  samples <- input$record$samples
  shares <- data.frame(
    group = factor(levels(by), levels(by)),
    sample = rep(samples$sample, each = nlevels(by)),
    condition = rep(samples$group, each = nlevels(by)),
    share = c(.sampleShares(input, by))
  )
  isGrouped <- is.factor(samples$group)
  ggplot2::ggplot(shares, ggplot2::aes(.data$share, .data$group, colour = .data$condition)) +
    ggplot2::geom_point(size = 2, alpha = 0.8, position = if (isGrouped) ggplot2::position_dodge(0.5) else "identity") +
    ggplot2::scale_x_sqrt() +
    ggplot2::labs(
      x = "share of each sample (square-root scale)",
      y = NULL,
      colour = if (isGrouped) "condition" else input$record$contrast[["reference"]]
    )
}
