# The posterior by its definition: dense, in double precision, and with each cell really left out of a regression.
densePosterior <- function(counts, fit) {
  block <- fit$blocks[[1L]]
  counts <- unname(as.matrix(counts))
  depth <- colSums(counts)
  geneMeans <- outer(rowSums(counts), depth / sum(depth))
  estimates <- rep(list(geneMeans), 6L)
  leverage <- geneMeans
  for (index in seq_along(block$folds)) {
    fold <- block$folds[[index]]
    genes <- which(block$foldOf == index - 1L)
    for (graph in 1:2) {
      weights <- if (graph == 1L) as.matrix(fold$near) else apply(fold$wide + 1L, 2L, tabulate, length(depth))
      estimates[[1L + graph]][genes, ] <- t(t(counts[genes, ] %*% weights) * depth / drop(depth %*% weights))
    }
    design <- t(fold$basis) / sqrt(depth)
    leverage[genes, ] <- rep(stats::hat(design * sqrt(depth), intercept = FALSE), each = length(genes))
    for (regression in 1:3) {
      terms <- design[, seq_len(min(c(8L, 16L, 99L)[regression], ncol(design)))]
      for (cell in seq_along(depth)) {
        slopes <- stats::lm.wfit(terms[-cell, ], t(counts[genes, -cell]) / depth[-cell], depth[-cell])$coefficients
        fitted <- depth[cell] * drop(terms[cell, ] %*% slopes)
        estimates[[3L + regression]][genes, cell] <- pmax(fitted, 0.05 * geneMeans[genes, cell])
      }
    }
  }
  mean <- Reduce(`+`, Map(`*`, estimates, as.data.frame(t(block$coefficients))))
  corrected <- denseCalibration(counts, denseGroups(counts, mean, block), geneMeans, block)
  gap <- estimates[[6L]] - estimates[[4L]]
  middle <- (estimates[[6L]] + estimates[[4L]]) / 2
  chance <- (2 + 30 * ncol(design) / length(depth)) * leverage / (1 - leverage)
  added <- pmax(gap^2 - chance * middle * (1 + middle / block$shape), 0) * ifelse(gap > 0, 2.5, 1)
  parts <- Map(c(0.95, 0.05), c(1.5, 0.1), f = function(weight, factor) {
    shape <- 1 / (1 / (factor * block$shape) + pmin(added / mean^2, 3))
    list(
      weight = weight * stats::dnbinom(counts, shape, mu = corrected),
      shape = shape + counts,
      scale = corrected / (shape + corrected)
    )
  })
  total <- parts[[1L]]$weight + parts[[2L]]$weight
  lapply(parts, function(part) replace(part, "weight", list(part$weight / total)))
}

# Each entry's weight in a sum.
denseWeights <- function(mean, block) {
  isCounted <- if (length(block$corrections$isCounted) > 0L) block$corrections$isCounted else 1
  t(t(1 / (1 + mean / block$corrections$shape)) * isCounted)
}

# Only the sets, the genes and their strengths are taken from the fit.
denseGroups <- function(counts, mean, block) {
  groups <- block$corrections$groups
  weights <- denseWeights(mean, block)
  shares <- block$shares * (weights[1L, ] > 0)
  states <- matrix(groups$states %||% 0L, ncol(counts), length(block$folds))
  for (gene in seq_len(nrow(counts))) {
    own <- weights[gene, ] * counts[gene, ]
    ownMean <- weights[gene, ] * mean[gene, ]
    earlier <- list()
    for (level in Filter(function(level) (gene - 1L) %in% level$genes, groups$levels)) {
      set <- paste(level$classes[groups$samples + 1L], if (level$states > 1L) states[, block$foldOf[gene] + 1L])
      inSet <- function(values) stats::ave(values, set, FUN = sum)
      scale <- pmin(pmax(inSet(ownMean) / sum(ownMean) / (inSet(shares) / sum(shares)), 1 / 64, na.rm = TRUE), 1)
      strength <- scale * level$strengths[level$genes == gene - 1L]
      coarser <- Filter(
        function(other) max(level$classes) >= max(other$classes) && level$states >= other$states,
        earlier
      )
      rest <- (inSet(ownMean) - ownMean) * Reduce(`*`, lapply(coarser, `[[`, "change"), 1)
      with <- (inSet(own) + strength) / (inSet(ownMean) + strength)
      without <- (inSet(own) - own + strength) / (rest + strength)
      earlier <- c(earlier, list(c(level, list(change = without / with))))
      ownMean <- ownMean * with
      mean[gene, ] <- mean[gene, ] * without
    }
  }
  mean
}

# For genes that form one bin. What rare programs do is taken from the fit.
denseCalibration <- function(counts, mean, flat, block) {
  weights <- denseWeights(mean, block)
  change <- 0
  for (knot in 1:9) {
    share <- matrix(stats::approx(2^(-5:3), as.double(1:9 == knot), mean / flat, rule = 2L)$y, nrow(mean))
    own <- share * weights * counts
    ownMean <- share * weights * mean
    pooled <- (10 + sum(own)) / (10 + sum(ownMean))
    change <- change + share * (rowSums(own) - own + 2) / (rowSums(ownMean) - ownMean + 2 / pooled)
  }
  counted <- weights[1L, ] > 0
  ratios <- (mean / flat / rowSums(mean[, counted]) * rowSums(flat[, counted]))[, counted]
  trust <- stats::plogis(rowSums(counts[, counted] * log(ratios)) - 5)
  mean <- mean * (1 + trust * (change - 1)) * matrix(block$corrections$curves, 20L)[20L, ]
  raises <- block$corrections$raises
  raised <- cbind(raises$genes, raises$cells) + 1L
  mean[raised] <- mean[raised] * raises$factors
  mean
}

mixed <- function(parts, of) parts[[1L]]$weight * of(parts[[1L]]) + parts[[2L]]$weight * of(parts[[2L]])

# The first 2,000 cells of pbmc_facs, and their 3,000 strongest genes.
realBed <- remembered(function() {
  counts <- readShared("pbmc_facs")[, 1:2000]
  as.matrix(counts[order(Matrix::rowSums(counts), decreasing = TRUE)[1:3000], ])
})

# Adds molecules, so that some genes rise by about `fold` in some cells.
raised <- function(counts, genes, cells, fold) {
  added <- (fold - 1) * outer(rowSums(counts)[genes], colSums(counts)[cells]) / sum(counts)
  counts[genes, cells] <- counts[genes, cells] + stats::rpois(length(added), added)
  counts
}

# The share of the log fold change between `cells` and the rest that `values`, of these `genes`, keep.
changeKept <- function(values, counts, genes, cells) {
  logChange <- function(values) {
    shares <- t(values) / colSums(counts)
    mean(log(colMeans(shares[cells, ]) / colMeans(shares[-cells, ])))
  }
  logChange(values) / logChange(counts[genes, ])
}
