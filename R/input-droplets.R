# Barcodes that are not cells.

# Most barcodes of an unfiltered run hold next to nothing beside its cells. Those are the deepest, which have a quarter
# of the counts. Both depth and genes must fall short, since one strong gene can set cells far apart in depth.
.refuseDroplets <- function(survey, input) {
  depth <- input$givenDepth %||% survey$cellTotals
  ranked <- order(depth, decreasing = TRUE)
  deepest <- utils::head(ranked, max(sum(cumsum(depth[ranked]) <= sum(depth) / 4), 20L))
  usual <- c(depth = stats::median(depth[deepest]), genes = stats::median(survey$cellNonZeros[deepest]))
  isEmpty <- depth < usual[["depth"]] / 25 & survey$cellNonZeros < usual[["genes"]] / 6
  if (usual[["genes"]] >= 50 && mean(isEmpty) > 0.5) {
    least <- signif(stats::median(survey$cellTotals[deepest]) / 10, 1L)
    .stop("`x` looks like unfiltered droplets: {numeral(sum(isEmpty))} of its {counted(input$nCells, 'barcode')} have
      under a twenty-fifth of the counts of its deep cells. Use the filtered matrix, call cells with
      DropletUtils::emptyDrops(), or cut with `x <- x[, {input$totalsCode} >= {format(least, scientific = FALSE)}]`. If
      all are cells, set `assumeCounts = TRUE`.")
  }
}
