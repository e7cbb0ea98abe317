#' Plot differential abundance
#'
#' Shows the result of [runAbundance()] on an embedding or, with `by`, for each cluster or cell type.
#'
#' @inheritParams summarizeAbundance
#' @param dimred The embedding to draw: its name, or a matrix with cells in rows. By default a UMAP or t-SNE that `x`
#'   holds, or else the embedding that was tested, unless that was replaced since. Its first two dimensions
#'   are drawn or, of a network's `z`, the
#'   two that vary most.
#' @param by Per cell: its cluster or type. Each gets a row of the plot, in place of the embedding.
#' @param value What is shown: `"effect"`, `"logRatio"` or `"t"` for each cell; or, with `by`, `"share"` for each
#'   sample's share in each group, where one outlying sample stands out.
#' @param fdr Cells that are not called at this false discovery rate are grey. With 1, or without a test, none is.
#' @return A ggplot. Above 30,000 cells it is thinned, but keeps a called cell wherever it has any.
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
  input <- .readAbundance(x, from, .session(verbose = FALSE))
  if (!is.null(by) && !is.null(dimred)) {
    .stop("Give `dimred` for a plot on an embedding, or `by` for a plot by group, but not both.")
  }
  by <- if (!is.null(by)) .asGroups(.perCell(by, input, "by"))
  isMasked <- value != "share" && fdr < 1 && !all(is.na(input$values$fdr))
  plot <- if (value == "share") .plotShares(input, by) else .plotCalls(input, dimred, by, value, if (isMasked) fdr)
  plot + ggplot2::ggtitle(paste("Abundance of", .describeContrast(input$record$contrast))) + .plotTheme()
}

.plotCalls <- function(input, dimred, by, value, fdr) {
  cells <- data.frame(value = input$values[[value]])
  if (all(is.na(cells$value))) {
    .stop("This result has no {quoted(value)} for these cells. Plot `value = \"effect\"`, for cells that were tested.")
  }
  cells$shown <- if (is.null(fdr)) cells$value else ifelse(input$values$fdr < fdr, cells$value, NA_real_)
  label <- c(effect = "effect (ln fold change)", logRatio = "log density ratio", t = "moderated t")[[value]]
  isTested <- !is.na(cells$value)
  limits <- range(cells$value[isTested])
  if (is.null(by)) {
    dimred <- dimred %||% .embeddingToShow(input)
    points <- .mapPoints(dimred, input)
    cells[c("x", "y")] <- list(points[, 1L], points[, 2L])
    frame <- .mapAxes(dimred, colnames(points))
    position <- "identity"
  } else {
    cells[c("x", "y")] <- list(cells$value, by)
    frame <- list(ggplot2::geom_vline(xintercept = 0, colour = "grey40"), ggplot2::labs(x = label, y = NULL))
    position <- ggplot2::position_jitter(width = 0, height = 0.3, seed = 1L)
  }
  cells <- cells[isTested, ]
  cells <- cells[.thinCells(nrow(cells), .mapStrata(cbind(cells$x, cells$y), is.na(cells$shown))), ]
  # The strongest calls are drawn last, on top.
  cells <- cells[order(abs(cells$shown), na.last = FALSE), ]
  ggplot2::ggplot(cells, ggplot2::aes(.data$x, .data$y)) +
    frame +
    .cellPoints(nrow(cells), cells$shown, ggplot2::aes(colour = .data$shown), position = position) +
    .signedScale(limits) +
    ggplot2::labs(colour = sub(" (", "\n(", label, fixed = TRUE)) +
    .caption(
      if (!is.null(fdr)) paste0("Grey: not called at an FDR of ", fdr, "."),
      input$notes,
      .thinningNote(nrow(cells), sum(isTested))
    )
}

.embeddingToShow <- function(input) {
  held <- .embeddingNames(input$container)
  maps <- held[order(match(tolower(held), c("umap", "tsne")), na.last = NA)]
  replaced <- intersect(.partNames(input$changed, "embedding"), held)
  found <- setdiff(c(maps, intersect(input$record[["dimred"]], held)), replaced)
  if (length(found) == 0L && length(replaced) > 0L) {
    .stop("The embedding {quoted(replaced)} was replaced after the test. Call runAbundance() again, or give `dimred`.")
  }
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
    .colourScale(shares$condition) +
    .caption("Each point is a sample.", input$notes) +
    ggplot2::labs(
      x = "share of each sample (square-root scale)",
      y = NULL,
      colour = if (isGrouped) "condition" else input$record$contrast[["reference"]]
    )
}
