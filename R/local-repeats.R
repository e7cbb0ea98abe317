# Cells that stand more than once in the input. A copy would be its cell's nearest neighbour, and hand it its counts.

# Cells that are alike by chance have far fewer genes than this.
.leastRepeatedGenes <- 10L

# For each block, the `cells` to fit and, if there are any, the `repeats`: those `cells`, and the positions of their
# `originals` among the fitted ones.
.distinctCells <- function(cellsByBlock, input, session) {
  keys <- input$unrounded$cellKeys
  detected <- if (anyDuplicated(keys)) {
    unlist(.overCells(input$counts, session, function(part) diff(Matrix::drop0(part)@p)))
  }
  blocks <- lapply(cellsByBlock, function(cells) {
    isRepeat <- duplicated(keys[cells]) & (detected[cells] %||% 0L) >= .leastRepeatedGenes
    if (!any(isRepeat) || sum(!isRepeat) < 2L) {
      return(list(cells = cells))
    }
    originals <- match(keys[cells[isRepeat]], keys[cells[!isRepeat]])
    list(cells = cells[!isRepeat], repeats = list(cells = cells[isRepeat], originals = originals))
  })
  repeats <- unlist(lapply(blocks, function(block) block$repeats$cells), use.names = FALSE)
  if (length(repeats) > 0L) {
    .inform(session, "`x` has {counted(length(repeats), 'cell')} with the very counts of an earlier one:
      {listedAt(repeats, input$cells)}. Each was fitted once, and its copies get its result.")
  }
  blocks
}

.warnOfNearRepeats <- function(blocks, session) {
  share <- stats::weighted.mean(vapply(blocks, `[[`, 0, "nearRepeats"), lengths(lapply(blocks, `[[`, "cells")))
  if (share > 0.1) {
    .warn(session, "About {round(100 * share)}% of the cells of `x` share their noise with another cell, as thinned or
      twice sequenced copies do, so little of it was removed. Keep one copy of each cell.")
  }
}
