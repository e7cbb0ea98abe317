# Blocks of cells that share no information.

# The cells of each block; one unnamed block if there are none.
.cellsByBlock <- function(block, nCells) if (is.null(block)) list(seq_len(nCells)) else split(seq_len(nCells), block)

# The same, for a method that is about to fit each block.
.blocksToFit <- function(input) {
  cellsByBlock <- .cellsByBlock(input$block, input$nCells)
  tiny <- names(cellsByBlock)[lengths(cellsByBlock) < 2L]
  if (length(tiny) > 0L) {
    .stop("`block` has {counted(length(tiny), 'level')} with one cell: {listed(tiny)}. Merge or remove them.")
  }
  cellsByBlock
}

# Puts values that were found block by block back in the order of the cells.
.unblock <- function(parts, cellsByBlock) {
  unlist(parts, use.names = FALSE)[order(unlist(cellsByBlock, use.names = FALSE))]
}

.stackBlocks <- function(tables) {
  table <- do.call(rbind, c(unname(tables), make.row.names = FALSE))
  if (!is.null(names(tables))) {
    table <- cbind(block = factor(rep(names(tables), vapply(tables, nrow, 1L)), names(tables)), table)
  }
  table
}

.checkBlocksHaveCounts <- function(cellsByBlock, input, subsetRow, session) {
  totals <- .cellTotalsOver(input, subsetRow, session)
  empty <- vapply(cellsByBlock, function(cells) sum(totals[cells]) == 0, NA)
  if (any(empty)) {
    holder <- if (is.null(subsetRow)) "`x`" else "`subsetRow`"
    where <- if (!is.null(input$block)) .say(" in block {listed(names(cellsByBlock)[empty])}")
    .stop("The genes of {holder} have no counts{where}. Use genes that are expressed.")
  }
}

# Calls a routine once for each block, under one bar. `arguments(cells, block)` gives the rest of its arguments.
.nativeByBlock <- function(routine, session, task, input, cellsByBlock, arguments) {
  show <- .progressBar(session, task, environment())
  shares <- lengths(cellsByBlock) / sum(lengths(cellsByBlock))
  blocks <- which(shares > 0)
  if (!is.null(session$workers) && length(blocks) > 1L) {
    # A worker is sent only its own cells, or else the way to read them.
    onDisk <- if (is(input$counts, "LimpidStore")) .portable(input$counts)
    calls <- lapply(blocks, function(block) {
      cells <- cellsByBlock[[block]]
      own <- list(counts = onDisk %||% .gather(input$counts, session, cells = cells))
      c(own, list(cells = if (is.null(onDisk)) seq_along(cells) else cells), arguments(cells, block))
    })
    return(.onWorkers(session, calls, .callOnWorker, routine))
  }
  lapply(blocks, function(block) {
    session$show <- function(done) show(sum(shares[seq_len(block - 1L)]) + done * shares[[block]])
    session$show(0)
    cells <- cellsByBlock[[block]]
    .callNative(routine, session, task, c(list(counts = input$counts, cells = cells), arguments(cells, block)))
  })
}
