#' Summarise differential abundance by cluster or cell type
#'
#' Gathers the per-cell results of [runAbundance()] into groups of cells, and shows beside them how much of each sample
#' the group makes up. Look at those shares before believing an effect: one outlying sample shows there.
#'
#' This is a summary, not a test of the groups. If `x` was subset after the test, shares still refer to the whole
#' samples.
#'
#' @inheritParams limpid-arguments
#' @param x What [runAbundance()] returned: a container or a data frame.
#' @param by Per cell: its cluster or type. Cells without one form the group `"(no label)"`.
#' @param fdr The false discovery rate below which a cell counts as called.
#' @param from The `name` of the result, if `x` holds several.
#' @return A data frame with a row for each group of cells:
#' * `group`, and its number of `cells`;
#' * `numerator` and `reference`: what was compared;
#' * `effect` and `logRatio`: their means over the group's tested cells;
#' * `up` and `down`: the fractions of those cells that are called, in each direction;
#' * `numeratorShare` and `referenceShare`: the group's mean share of the samples on each side (`NA` for a slope);
#' * `topSample`: the sample of which the group makes up most, and `topFraction`, that sample's part of the summed
#'   shares. Near 1, the group is one sample's alone;
#' * `share.<sample>`: the group's share of each sample's cells, or of its `totals`.
#' @inherit runAbundance examples
#' @export
summarizeAbundance <- function(x, by, fdr = 0.1, from = NULL, verbose = NULL) {
  session <- .session(verbose = verbose)
  .checkNumber(fdr, 0, 1)
  input <- .readAbundance(x, from, session)
  if (missing(by)) {
    .stop("`by` is needed: the name of a cell column, or each cell's cluster.")
  }
  by <- .asGroups(.perCell(by, input, "by"))
  if (input$isSubset) {
    .inform(session, "`x` was subset after the test. Shares are the cells that are left, over the whole samples.")
  }
  replaced <- intersect(input$changed, .parts(.embeddingNames(input$container), names(input$cellColumns)))
  if (length(replaced) > 0L) {
    .warn(session, "The test was made with other values of {listed(.partNames(replaced))} than `x` has now, and this
      describes those. Call runAbundance() again.")
  }
  values <- input$values
  contrast <- input$record$contrast
  shares <- .sampleShares(input, by)
  meanOf <- function(values) unname(vapply(split(values, by), .meanOfKnown, 0))
  meanShare <- function(side) apply(shares[, input$record$samples$group == side, drop = FALSE], 1L, .meanOfKnown)
  isCalled <- values$fdr < fdr
  data.frame(
    group = factor(levels(by), levels(by)),
    cells = tabulate(by),
    numerator = contrast[["numerator"]],
    reference = contrast[["reference"]],
    effect = meanOf(values$effect),
    logRatio = meanOf(values$logRatio),
    up = meanOf(isCalled * (values$effect > 0)),
    down = meanOf(isCalled * (values$effect < 0)),
    numeratorShare = meanShare(contrast[["numerator"]]),
    referenceShare = meanShare(contrast[["reference"]]),
    topSample = levels(input$sample)[max.col(shares, "first")],
    topFraction = apply(shares, 1L, max) / rowSums(shares),
    `colnames<-`(shares, paste0("share.", levels(input$sample))),
    check.names = FALSE
  )
}

.meanOfKnown <- function(values) if (all(is.na(values))) NA_real_ else mean(values, na.rm = TRUE)

# Groups x samples.
.sampleShares <- function(input, by) {
  .checkDense(8 * nlevels(by) * nlevels(input$sample), "The groups' shares of each sample", "Give fewer groups in `by`")
  sweep(matrix(table(by, input$sample), nlevels(by)), 2L, input$record$samples$total, "/")
}
