# What a denoiser must not do: invent correlation, erase rare cells, or turn depth into structure. Each check takes
# `denoiser`, a function from counts to values on their scale.

# The first 2,000 cells and the 3,000 strongest genes of pbmc_facs, strongest first.
testBed <- function(counts = readSet("pbmc_facs")) {
  counts <- counts[, 1:2000]
  as.matrix(counts[order(Matrix::rowSums(counts), decreasing = TRUE)[1:3000], ])
}

asSparse <- function(counts) methods::as(counts + 0, "CsparseMatrix")

# Deals the molecules of `genes` to the cells by their depth alone.
dealtByDepth <- function(counts, genes) {
  depth <- colSums(counts)
  counts[genes, ] <- t(vapply(rowSums(counts)[genes], function(total) c(stats::rmultinom(1L, total, depth)), depth))
  counts
}

# Counts in which the genes `scored` are independent by construction.
nullSets <- function(bed = testBed(), ercc = readSet("ercc_zheng", leastCells = 10L)) {
  set.seed(1L)
  scored <- seq(101L, 2991L, 10L)
  planted <- dealtByDepth(bed, scored)
  list(
    permuted = list(counts = asSparse(t(apply(bed, 1L, sample))), scored = scored),
    planted = list(counts = asSparse(planted), scored = scored),
    ERCC = list(counts = ercc, scored = seq_len(nrow(ercc)))
  )
}

# Draws `n` cells, and deals each gene's counts to them at random.
shuffled <- function(counts, n) {
  byGene <- Matrix::t(counts[, sample(ncol(counts), n, replace = n > ncol(counts))])
  cells <- unlist(lapply(diff(byGene@p), sample.int, n = n))
  counts <- Matrix::sparseMatrix(rep(seq_len(ncol(byGene)), diff(byGene@p)), cells, x = byGene@x)
  counts[, Matrix::colSums(counts) > 0]
}

# The percentage of gene pairs that correlate above 0.2, after dividing by the raw depth.
falseCorrelation <- function(null, denoiser) {
  values <- as.matrix(denoiser(null$counts))[null$scored, ]
  correlations <- stats::cor(t(values) / Matrix::colSums(null$counts))
  100 * mean(abs(correlations[upper.tri(correlations)]) > 0.2)
}

# Raises some genes in some cells: the share of their log fold change that is kept.
riseKept <- function(denoiser, bed, cells, genes, fold) {
  force(cells)
  added <- (fold - 1) * outer(rowSums(bed)[genes], colSums(bed)[cells]) / sum(bed)
  bed[genes, cells] <- bed[genes, cells] + stats::rpois(length(added), added)
  logChange <- function(values) {
    values <- t(values[genes, ]) / colSums(bed)
    mean(log(colMeans(values[cells, ]) / colMeans(values[-cells, ])))
  }
  logChange(as.matrix(denoiser(asSparse(bed)))) / logChange(bed)
}

# The same for 30 genes, from among 100 at `rank`, in random cells. `denoiser` is also told those cells.
markersKept <- function(denoiser, bed, cells, fold, rank, seeds) {
  mean(vapply(seeds, FUN.VALUE = 0, function(seed) {
    set.seed(seed)
    rare <- sample(ncol(bed), cells)
    riseKept(function(counts) denoiser(counts, rare), bed, rare, rank + sample(100L, 30L), fold)
  }))
}

# Thins half of the cells to 50%: the largest correlation with that of any of 20 PCs of the log values.
depthStructure <- function(denoiser, bed) {
  set.seed(1L)
  isThinned <- sample(ncol(bed)) <= ncol(bed) / 2
  bed[, isThinned] <- stats::rbinom(length(bed[, isThinned]), bed[, isThinned], 0.5)
  logs <- log1p(t(as.matrix(denoiser(asSparse(bed)))) / colSums(bed) * mean(colSums(bed)))
  max(abs(stats::cor(irlba::prcomp_irlba(logs, 20L)$x, isThinned)))
}

# The percentage of held-out counts within limpid's 90% intervals: of all, and of those predicted above 3. Ties are
# broken at random, so that whole numbers can be covered exactly.
coverage <- function(counts, draws = 199L) {
  split <- holdOut(counts, prop = 0.5)
  fit <- fitLocal(split$train, verbose = FALSE)
  genes <- seq(1L, nrow(split$train), length.out = 150L) %/% 1L
  summarize <- function(...) denoise(split$train, fit, scale = "counts", genes = genes, verbose = FALSE, ...)
  heldOut <- as.matrix(split$test[genes, ])
  share <- stats::runif(length(heldOut))
  quantile <- 0
  for (draw in seq_len(draws)) {
    rate <- summarize(summary = "sample", seed = draw)
    quantile <- quantile + (stats::ppois(heldOut - 1, rate) + share * stats::dpois(heldOut, rate)) / draws
  }
  isCovered <- abs(quantile - 0.5) < 0.45
  100 * c(mean(isCovered), mean(isCovered[summarize() > 3]))
}
