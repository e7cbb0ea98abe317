#' Find where denoising changed a group's mean
#'
#' Denoising shares information between similar cells, so it can shrink a difference between samples, or leak a marker
#' into the wrong type. For each gene and group of cells, this sets the total of a result of [denoise()] beside that of
#' the raw counts, and flags those that differ beyond chance. It warns if three or more genes are flagged.
#'
#' The result is turned back into counts, and scaled to each gene's raw total. `z` is the signed root of the Poisson
#' deviance between a group's two totals. It is lowered where the gene's changes vary from cell to cell by more than
#' Poisson noise, and is at most what a t-test of the group's own cells gives, so a few odd cells cannot raise a flag.
#' A flag needs a `z` that is significant at 1% over all the result's genes and all groups (Bonferroni), and a fold,
#' `(denoised + 1) / (raw + 1)`, beyond 1.25 either way.
#'
#' **No flags prove little**: a modest loss in a weak gene is within the noise of the raw counts, and so is nearly
#' anything in a group of under ten cells. Groups are judged against each other, so in a subset of `x` a change that all
#' of them share is not seen. Tests between groups belong on the raw counts in any case.
#'
#' Variances cannot be checked, nor can DEWAKSS with `transform = "none"`. Molecules need their fit, which knows the
#' captures. Freeman-Tukey values are turned back as means of Poisson counts, which is only approximate. A lazy or HDF5
#' result is read a tile at a time. Read counts are judged, and their totals given, as molecules.
#'
#' @inheritParams limpid-arguments
#' @param x A `SingleCellExperiment` or `Seurat` object, after [denoise()]; for `plot()`, a result of `checkDenoised()`.
#' @param by Per cell: a label, such as its sample, condition or type. Cells without one form a group.
#' @param genes The genes to check; by default all those of the result. This never changes a value or a flag.
#' @param from The `name` of the result. It may be left out if there is one.
#' @param ... Not used.
#' @return A data frame with a row for each gene and group: `gene` (its name, or else its row), `group`, the group's
#'   total `raw` and `denoised` counts, `z`, which is positive where denoising raised the total, and `flagged`. Flagged
#'   rows come first, and then the largest `z` of either sign. `plot()` gives a ggplot of the folds.
#' @seealso [plotDenoised()], which marks the same flags, and `groups` in [fitLocal()], which keeps such differences.
#' @examples
#' sce <- mockCells(nCells = 400, nGenes = 300, seed = 1)
#' # One prior for all cells pulls the types together.
#' sce <- denoise(sce, "posterior")
#' check <- checkDenoised(sce, "cellType")
#' head(check)
#' plot(check)
#' plotDenoised(sce, check$gene[1], against = "cellType")
#' @export
checkDenoised <- function(x, by, genes = NULL, from = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose)
  .readCells(x)
  if (missing(by) || is.null(by)) {
    .stop("Give `by`: a cell column, or a label for each cell, such as its sample or its type.")
  }
  pair <- .pairOf(x, .findResult(x, from, session), session)
  groups <- .asGroups(.perCell(by, pair$after, "by"))
  rows <- if (is.null(genes)) which(!is.na(pair$sourceRows)) else unique(.resolveGenes(genes, pair$after, "genes"))
  for (note in pair$notes) {
    .inform(session, "{note}")
  }
  changes <- .changesByGroup(pair, rows, groups)
  changes <- lapply(changes, `[`, order(!changes$flagged, -abs(changes$z), changes$row, changes$group))
  flagged <- changes$row[changes$flagged]
  flagged <- flagged[!duplicated(pair$sourceRows[flagged])]
  if (length(flagged) >= 3L) {
    labels <- if (.isString(by)) .quote(by) else "by"
    .warn(session, "Denoising changed the mean of {counted(length(flagged), 'gene')} in some group, beyond chance:
      {listed(pair$after$genes[flagged] %||% flagged, 10L)}. To keep the differences between these groups, use the local
      method of denoise() with `groups = {labels}`.")
  }
  table <- data.frame(gene = pair$after$genes[changes$row] %||% changes$row, changes[-1L])
  structure(table, class = c("limpidCheck", "data.frame"))
}

.leastFlaggedFold <- 1.25

.foldOf <- function(changes) (changes$denoised + 1) / (changes$raw + 1)

# The columns of checkDenoised(), in no set order, with the result's `row` in place of the gene.
.changesByGroup <- function(pair, rows, groups) {
  sizes <- tabulate(groups, nlevels(groups))
  if (length(sizes) < 2L || all(sizes == 1L)) {
    .stop("`by` gives {if (length(sizes) < 2L) 'all cells the same label' else 'each cell a label of its own'}. Use
      labels that put the cells into two or more groups.")
  }
  bytes <- 40 * length(rows) * length(sizes)
  subject <- .say("A table of {counted(length(rows), 'gene')} in {counted(length(sizes), 'group')}")
  cure <- "Use fewer labels in `by`, or fewer `genes`"
  .checkDense(bytes, subject, cure)
  # It is joined from blocks, and then sorted.
  .checkMemory(3 * bytes, subject, cure)
  blocks <- .overGroupSums(pair, rows, groups, function(sums, rows) {
    c(list(row = rep(rows, length(sizes)), group = col(sums$u)), .compareTotals(sums, sizes))
  })
  changes <- do.call(Map, c(c, blocks))
  changes$group <- factor(levels(groups), levels(groups))[changes$group]
  limit <- stats::qnorm(0.005 / sum(!is.na(pair$sourceRows)) / length(sizes), lower.tail = FALSE)
  .with(changes, flagged = abs(changes$z) > limit & abs(log(.foldOf(changes))) > log(.leastFlaggedFold))
}

# list(raw, denoised, z), each genes x groups, from .overGroupSums() and the groups' numbers of cells.
.compareTotals <- function(sums, sizes) {
  positive <- function(values) pmax(values, 1e-100)
  raw <- sums$u
  totals <- rowSums(raw)
  scale <- totals / positive(rowSums(sums$m))
  denoised <- scale * sums$m
  change <- denoised - raw
  # Neighbours that all lack a gene give exactly zero, against which one count would be infinitely unlikely.
  expected <- pmax(denoised, pmin(raw, 0.5))
  deviance <- 2 * (raw * log(positive(raw) / positive(expected)) - raw + expected)

  # A method that ignores a cell's own count moves cells by more than Poisson noise, under any labels.
  squares <- sums$uu - 2 * scale * sums$um + scale^2 * sums$mm
  dispersion <- pmax(rowSums(squares) / positive(totals), 1)
  # Student's t of the cells' changes, as a squared normal deviate (Wallace 1959).
  cells <- rep(sizes, each = nrow(raw))
  explained <- change^2 / cells
  agreement <- (cells - 1.5) * log1p(explained / positive(squares - explained))
  list(raw = raw, denoised = denoised, z = sign(change) * sqrt(pmax(pmin(deviance / dispersion, agreement), 0)))
}

#' @rdname checkDenoised
#' @export
plot.limpidCheck <- function(x, ...) {
  .checkNoExtras(list(...), NULL, "plot()")
  if (!all(c("gene", "group", "raw", "denoised", "flagged") %in% names(x)) || nrow(x) == 0L) {
    .stop("`x` has lost columns of checkDenoised(), or all its rows. Plot the whole table, or some of its rows.")
  }
  table <- as.data.frame(x)
  table$fold <- .foldOf(table)
  flagged <- table[table$flagged, ]
  others <- table[!table$flagged & table$raw + table$denoised > 0, ]
  drawn <- others[.thinCells(nrow(others), .mapStrata(log(cbind(others$raw + 1, others$fold)))), ]
  named <- utils::head(flagged[!duplicated(flagged$gene), ], 20L)
  ggplot2::ggplot(table, ggplot2::aes(.data$raw + 1, .data$fold)) +
    list(
      .cellPoints(nrow(drawn), NULL, data = drawn),
      ggplot2::geom_hline(yintercept = .leastFlaggedFold^c(-1, 1), colour = "grey30", linetype = "dashed"),
      ggplot2::geom_point(ggplot2::aes(colour = .data$group), flagged, size = 1.8),
      ggplot2::geom_text(ggplot2::aes(label = .data$gene), named, hjust = -0.2, size = 3, check_overlap = TRUE),
      .colourScale(flagged$group),
      .logAxis("x"),
      .logAxis("y"),
      ggplot2::labs(
        x = "raw counts of a gene in a group, plus 1",
        y = "fold: denoised over raw",
        colour = "flagged in"
      ),
      ggplot2::ggtitle(
        "What denoising did to each group's mean",
        paste(.number(length(unique(flagged$gene))), "of", .counted(length(unique(table$gene)), "gene"), "flagged")
      ),
      .caption(.thinningNote(nrow(drawn), nrow(others), "grey point")),
      .plotTheme()
    )
}
