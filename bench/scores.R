# Accuracy figures. They are written apart from the package, so that it does not mark its own work.

# Each cell's shares of `values` (linear scale), at the held-out molecules.
sharesAtHeldOut <- function(values, split) {
  test <- Matrix::summary(split$test)
  values[cbind(test$i, test$j)] / Matrix::colSums(values)[test$j]
}

sharesOfGeneMeans <- function(split) Matrix::rowSums(split$train)[split$test@i + 1L] / sum(split$train)

# How much better than gene means those shares predict the held-out molecules, by Poisson likelihood: each cell's part
# of the gain, in millinats per molecule. Cells are rescaled to their depth, so terms without a held-out count cancel.
gainsByCell <- function(shares, split) {
  gains <- split$test
  expected <- rep(Matrix::colSums(split$train), diff(gains@p)) / 9
  gains@x <- gains@x * (log(shares * expected + 1e-6) - log(sharesOfGeneMeans(split) * expected + 1e-6))
  1000 * Matrix::colSums(gains) / sum(split$test)
}

heldOutGain <- function(values, split) sum(gainsByCell(sharesAtHeldOut(values, split), split))

gainOfFit <- function(fit, split) {
  heldOutGain(limpid::denoise(split$train, fit, scale = "counts", output = "dense"), split)
}

# The posterior of the missed molecules, by the textbook formula: the arguments of rnbinom() for each entry.
missedMolecules <- function(counts, fit) {
  parameters <- stats::coef(fit)
  prob <- outer(parameters$p, parameters$capture, function(p, capture) capture + p * (1 - capture))
  list(size = as.matrix(counts) + parameters$r, prob = prob)
}

# The largest relative error of posterior means on any scale, in the first 50 cells.
errorOfMeans <- function(values, counts, fit, scale) {
  cells <- 1:50
  parameters <- stats::coef(fit)
  observed <- as.matrix(counts[, cells])
  odds <- outer(1 / parameters$p - 1, parameters$capture[cells])
  expected <- (observed + parameters$r) * odds / (1 + odds)
  depth <- Matrix::colSums(counts)
  exact <- switch(
    scale,
    counts = expected,
    log = log1p(sweep(expected, 2L, mean(depth) / depth[cells], "*")) / log(2),
    molecules = observed + sweep(expected, 2L, 1 / parameters$capture[cells] - 1, "*")
  )
  max(abs(values[, cells] - exact) / pmax(exact, 1e-300))
}

# The variance of standardised draws, which should be 1.
varianceOfDraws <- function(draws, law) {
  mean <- law$size * (1 - law$prob) / law$prob
  mean((draws - mean)^2 * law$prob / mean)
}

# How far PC scores are from eigenvectors of the centred cells' inner products, relative to their own eigenvalue.
residualOfScores <- function(scores, values) {
  centred <- scale(scores, scale = FALSE)
  image <- scale(as.matrix(Matrix::crossprod(values, values %*% centred)), scale = FALSE)
  squares <- colSums(scores^2)
  max(sqrt(colSums((image - sweep(scores, 2L, squares, "*"))^2)) / squares^1.5)
}

# The share of the true neighbours that `index` (cells in rows) lists, over 300 cells.
recallOf <- function(index, points) {
  columns <- t(points)
  mean(vapply(round(seq(1, nrow(points), length.out = 300L)), FUN.VALUE = 0, function(cell) {
    mean(setdiff(order(colSums((columns - points[cell, ])^2)), cell)[seq_len(ncol(index))] %in% index[cell, ])
  }))
}
