# Knowing a fit's cells before the input is rounded or scaled.

# Where the cells stand in a fit's `data`: by their counts or, once genes were dropped or moved, by names and totals. NA
# for the others.
.placesInFit <- function(data, input) {
  given <- input$unrounded
  places <- match(given$cellKeys, data[["cellKeys"]])
  if (is.null(data) || !anyNA(places)) {
    return(places)
  }
  isUnmoved <- identical(input$cells, data$cells) && input$nCells == data$dim[2L]
  named <- if (isUnmoved) seq_len(input$nCells) else match(input$cells %||% NA, data$cells)
  totals <- (data[["fromReads"]] %||% data)$cellTotals[named]
  if (!anyNA(named) && .totalsAgree(given$cellTotals, totals, input$nGenes >= data$dim[1L])) named else places
}

# Exactly where the margin that was summed `isWhole`, but for the order of the sum; otherwise as an upper bound.
.totalsAgree <- function(now, before, isWhole) {
  slack <- 1e-8 + 1e-12 * abs(before)
  all(now <= before + slack, !isWhole | now >= before - slack, na.rm = TRUE)
}
