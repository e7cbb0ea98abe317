# smallCells() with a briefly trained Decipher in it.
smallDecipher <- function(x = smallCells(), ..., seed = 1L) {
  runDecipher(x, epochs = 40L, ..., seed = seed, verbose = FALSE)
}

spaceOf <- function(x, name) SingleCellExperiment::reducedDim(x, name)

# The share of cells whose label wins the vote of their 15 neighbours.
voteAccuracy <- function(points, labels) {
  labels <- as.integer(factor(labels))
  columns <- t(points)
  mean(vapply(seq_along(labels), FUN.VALUE = NA, function(cell) {
    which.max(tabulate(labels[order(colSums((columns - points[cell, ])^2))[2:16]])) == labels[cell]
  }))
}
