# A graph or lists of neighbours that the user brings, checked and in the order of the cells.

# Either a dgCMatrix of affinities or list(index, distance), with a row for each cell.
.readGraph <- function(graph, input) {
  if (.isString(graph)) {
    name <- .chooseStored(graph, .graphNames(input$container), "graph", "graph")
    graph <- .graphIn(input$container, name)
  }
  graph <- .plainGraph(graph)
  if (is.list(graph) && !is.data.frame(graph)) .readNeighborLists(graph, input) else .readAffinities(graph, input)
}

.readAffinities <- function(graph, input) {
  isMatrix <- is(graph, "Matrix") || (is.matrix(graph) && (is.numeric(graph) || is.logical(graph)))
  if (!isMatrix || any(dim(graph) != input$nCells)) {
    expected <- .say("a name, a square matrix for the {numeral(input$nCells)} cells, or a list of neighbours")
    .refuse("graph", expected, graph)
  }
  if (isS4(graph)) {
    .checkSlots(graph, "graph")
  }
  # Names on one side alone stand for both.
  rows <- .rowsForCells(if (is.null(rownames(graph))) Matrix::t(graph) else graph, input, "graph")
  columns <- if (is.null(colnames(graph))) rows else .rowsForCells(Matrix::t(graph), input, "graph")
  graph <- .generalSparse(graph)[rows, columns, drop = FALSE]
  bad <- unique(graph@i[!is.finite(graph@x) | graph@x < 0 | graph@x > 1e290]) + 1L
  if (length(bad) > 0L) {
    .stop("`graph` has negative, missing or infinite weights for {counted(length(bad), 'cell')}:
      {listedAt(sort(bad), input$cells)}. Give affinities: zero for no edge, and larger for nearer cells.")
  }
  .sparseFromSlots(graph@i, graph@p, graph@x, nrow(graph))
}

# A block's affinities with each cell's in its column, as the core reads them.
.affinitiesWithin <- function(graph, cells, input) {
  graph <- graph[cells, cells, drop = FALSE]
  linked <- graph > 0
  alone <- cells[Matrix::rowSums(linked) == Matrix::diag(linked)]
  if (length(alone) > 0L) {
    .stop("In `graph`, {counted(length(alone), 'cell')} have no neighbour{if (!is.null(input$block)) ' in their block'}:
      {listedAt(alone, input$cells)}. Connect them, or remove them.")
  }
  Matrix::t(graph)
}

# Sorted by distance, and without the cell itself.
.readNeighborLists <- function(lists, input) {
  # As BiocNeighbors, RANN, FNN and uwot name them.
  index <- lists[[match(TRUE, names(lists) %in% c("index", "nn.idx", "nn.index", "idx"))]]
  distance <- lists[[match(TRUE, names(lists) %in% c("distance", "nn.dists", "nn.dist", "dist"))]]
  nCells <- input$nCells
  isTable <- function(table) is.matrix(table) && is.numeric(table) && nrow(table) == nCells && ncol(table) > 0L
  if (!isTable(index) || !isTable(distance) || ncol(index) != ncol(distance)) {
    .stop("A list in `graph` needs the matrices `index` and `distance`, each with a row for each of the
      {numeral(nCells)} cells.")
  }
  if (!identical(.rowsForCells(index, input, "graph"), seq_len(nCells))) {
    .stop("The rows of `graph`'s neighbours are in another order than the cells of `x`. Find the neighbours again.")
  }
  .checkValues(c(index), function(index) index %in% seq_len(nCells), "positions of cells", "graph$index")
  .checkValues(c(distance), function(distance) distance >= 0 & distance <= 1e30, "from 0 to 1e30", "graph$distance")
  isSelf <- index == row(index)
  kept <- seq_len(ncol(index) - any(isSelf))
  if (length(kept) == 0L || anyDuplicated(c((row(index) - 1) * as.double(nCells) + index))) {
    .stop("Each row of `graph$index` must list at least one other cell, and no cell twice.")
  }
  sorted <- matrix(order(row(index), isSelf, distance, index), nCells, byrow = TRUE)[, kept]
  list(index = matrix(as.integer(index[c(sorted)]), nCells), distance = matrix(as.double(distance[c(sorted)]), nCells))
}

# A block's lists with each cell's in its column, as the core reads them.
.neighborsWithin <- function(lists, cells, input) {
  index <- matrix(match(lists$index[cells, ], cells), length(cells))
  crossing <- cells[rowSums(is.na(index)) > 0]
  if (length(crossing) > 0L) {
    .stop("In `graph`, {counted(length(crossing), 'cell')} have neighbours in another `block`:
      {listedAt(crossing, input$cells)}. Find neighbours within each block, or pass the embedding as `dimred`.")
  }
  list(index = t(index), distance = t(lists$distance[cells, , drop = FALSE]))
}
