# An embedding that the user brings, checked and in the order of the cells.

# The row of `table` for each cell of the input.
.rowsForCells <- function(table, input, argument) {
  if (nrow(table) != input$nCells && (is.null(rownames(table)) || !all(input$cells %in% rownames(table)))) {
    .stop("`{argument}` has {counted(nrow(table), 'row')}, but `x` has {counted(input$nCells, 'cell')}. Give one row for
      each cell.")
  }
  .align(stats::setNames(seq_len(nrow(table)), rownames(table)), input, 2L, argument)
}

# Row numbers that became names say nothing about the cells.
.refuseOtherCells <- function(names, cells, argument) {
  if (length(cells) > 0L && !any(names %in% cells) && !all(grepl("^[0-9.]+$", names))) {
    .stop("The rows of `{argument}` are named {listed(names, 2L)}, but the cells of `x` {listed(cells, 2L)}. Give them
      the same names, or drop the row names to match by position.")
  }
}

# A cells x dimensions matrix of doubles.
.readEmbedding <- function(dimred, input, argument = "dimred") {
  if (.isString(dimred)) {
    name <- .chooseStored(dimred, .embeddingNames(input$container), "embedding", argument)
    dimred <- .embeddingIn(input$container, name)
  }
  points <- if (length(dim(dimred)) == 2L) DelayedArray::as.matrix(dimred)
  if (!is.numeric(points) || ncol(points) == 0L) {
    .refuse(argument, "the name of an embedding, or a numeric matrix", dimred)
  }
  rows <- .rowsForCells(points, input, argument)
  .refuseOtherCells(rownames(points), input$cells, argument)
  points <- points[rows, , drop = FALSE]
  if (!isTRUE(max(points, -min(points)) <= 1e15)) {
    bad <- which(rowSums(!is.finite(points) | abs(points) > 1e15) > 0)
    .stop("`{argument}` is missing, infinite or beyond 1e15 for {counted(length(bad), 'cell')}:
      {listedAt(bad, input$cells)}. Remove those cells, or embed them.")
  }
  matrix(as.double(points), nrow(points))
}
