# Blocks of cells that share no information.

# The cells of each block; one unnamed block if there are none.
.cellsByBlock <- function(block, nCells) if (is.null(block)) list(seq_len(nCells)) else split(seq_len(nCells), block)

# The same, for a method that is about to fit each block.
.blocksToFit <- function(input) {
  cellsByBlock <- .cellsByBlock(input$block, input$dim[2L])
  tiny <- names(cellsByBlock)[lengths(cellsByBlock) < 2L]
  if (length(tiny) > 0L) {
    .stop(
      "`block` has ",
      .counted(length(tiny), "level"),
      " with one cell: ",
      .listSome(tiny),
      ". Merge or remove them."
    )
  }
  cellsByBlock
}

# Puts values that were found block by block back in the order of the cells.
.unblock <- function(parts, cellsByBlock) {
  unlist(parts, use.names = FALSE)[order(unlist(cellsByBlock, use.names = FALSE))]
}

.checkBlocksHaveCounts <- function(cellsByBlock, input, subsetRow) {
  totals <- .cellTotalsOver(input, subsetRow)
  empty <- vapply(cellsByBlock, function(cells) sum(totals[cells]) == 0, NA)
  if (any(empty)) {
    .stop(
      "The genes of ",
      if (is.null(subsetRow)) "`x`" else "`subsetRow`",
      " have no counts",
      if (!is.null(input$block)) c(" in block ", .listSome(names(cellsByBlock)[empty])),
      ". Use genes that are expressed."
    )
  }
}

.stackBlocks <- function(tables) {
  table <- do.call(rbind, c(unname(tables), make.row.names = FALSE))
  if (!is.null(names(tables))) {
    table <- cbind(block = factor(rep(names(tables), vapply(tables, nrow, 1L)), names(tables)), table)
  }
  table
}

# The block of each cell of the input, as a factor with the fit's levels; NULL if the fit has none.
.matchBlocks <- function(fit, input, cells) {
  fitted <- fit$data$block
  if (is.null(fitted)) {
    if (!is.null(input$block)) {
      .stop("This fit has no blocks. Leave out `block`, or fit again with it.")
    }
    return(NULL)
  }
  block <- input$block %||% if (!is.null(cells)) fitted[cells]
  if (is.null(block) && isTRUE(fit$data$blockColumn %in% names(input$cellColumns))) {
    block <- .perCellLabels(fit$data$blockColumn, input, "block")
  }
  if (is.null(block)) {
    .stop("This fit has blocks, and these cells are new to it. Give their blocks with `block`.")
  }
  .refuseUnknown(as.character(block), levels(fitted), "block", "label", "the fit", "Fit those cells afresh.")
  block <- factor(block, levels(fitted))
  if (!is.null(cells) && any(block != fitted[cells])) {
    .stop("`block` differs from the blocks that these cells were fitted in. Leave it out, or fit again with it.")
  }
  block
}
