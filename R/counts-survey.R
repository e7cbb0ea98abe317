# Passes over the counts that belong to no one method.

.survey <- function(counts, session) .native(native_survey, session, "Checking the counts", counts = counts)

# The genes with counts that are seen in a share of the cells from `least` to just under `most`.
.genesSeenIn <- function(survey, least, most) {
  shares <- survey$geneNonZeros / length(survey$cellTotals)
  which(shares > 0 & shares >= least & shares < most)
}

.meanWhereSeen <- function(survey, rows) survey$geneTotals[rows] / survey$geneNonZeros[rows]

# The median of these genes' means, each over that of a Poisson gene which is seen as often. Counts have 1 or more.
.excessOverPoisson <- function(survey, rows) {
  nCells <- length(survey$cellTotals)
  stats::median(survey$geneTotals[rows] / nCells / -log1p(-survey$geneNonZeros[rows] / nCells))
}

# New values on the same pattern, by one of the core's rules.
.rewrite <- function(counts, rule, session, ...) {
  .mapCells(counts, session, function(part, cells) .rewritePart(part, cells, rule, session, ...))
}

# `cells` are the part's positions in the whole, a run.
.rewritePart <- function(part, cells, rule, session, ...) {
  part@x <- .native(
    native_rewrite,
    session,
    "Preparing the counts",
    counts = part,
    cellsBefore = cells[1L] - 1L,
    stored = length(part@x),
    rule = rule,
    ...
  )
  part@factors <- list()
  part
}

# Each cell's `totals` and `nonZeros` over some rows.
.sumsOver <- function(counts, rows, session) {
  .native(native_cell_sums, session, "Summing", counts = counts, genes = tabulate(rows, nrow(counts)))
}

.totalsOver <- function(counts, rows, session) .sumsOver(counts, rows, session)$totals

# What takes each cell to its block's median depth; zero for a cell without any.
.depthFactors <- function(depth, block = NULL) {
  ifelse(depth > 0, stats::ave(depth, block %||% 1L, FUN = stats::median) / depth, 0)
}
