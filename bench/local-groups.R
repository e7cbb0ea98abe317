# What the local denoiser keeps of the differences between groups of cells.

# At most 2,500 cells and their 3,000 strongest genes, with half of the molecules held out: list(train, test, cells).
labelledSplit <- function(set, prop = 0.5) {
  counts <- readSet(set)
  cells <- readTable(set, "cells.tsv")
  dimnames(counts) <- list(make.unique(readTable(set, "features.tsv.gz", header = FALSE)[[2L]]), seq_len(ncol(counts)))
  set.seed(1L)
  counts <- counts[, sort(sample(ncol(counts), min(ncol(counts), 2500L)))]
  split <- holdOut(counts[utils::head(order(Matrix::rowSums(counts), decreasing = TRUE), 3000L), ], prop)
  cells <- cells[as.integer(colnames(split$train)), ]
  cells$type <- cells[[intersect(c("cell_type", "CellType", "celltype"), names(cells))]]
  c(split, list(cells = cells))
}

sumsBy <- function(values, labels) t(rowsum(t(as.matrix(values)), labels))

# The log fold changes between the conditions within each type, where the held-out molecules show one beyond doubt:
# the slope of those of `values` on the held-out ones, over that of the training counts.
effectKept <- function(values, split) {
  sizes <- table(split$cells$type, split$cells$condition)
  changes <- lapply(rownames(sizes)[apply(sizes, 1L, min) >= 15L], function(type) {
    cells <- which(split$cells$type == type)
    change <- function(values, counts) {
      depth <- c(rowsum(Matrix::colSums(counts)[cells], split$cells$condition[cells]))
      sums <- sumsBy(values[, cells], split$cells$condition[cells]) + 0.5
      cbind(log2(sums[, 2L] / sums[, 1L] * depth[1L] / depth[2L]), sqrt(rowSums(1 / sums)) / log(2))
    }
    truth <- change(split$test, split$test)
    both <- truth[, 1L] * cbind(change(values, split$train)[, 1L], change(split$train, split$train)[, 1L])
    both[abs(truth[, 1L]) > 4 * truth[, 2L], , drop = FALSE]
  })
  totals <- colSums(do.call(rbind, changes))
  totals[1L] / totals[2L]
}

# 30 PCs in which each cluster of each condition is moved to the cluster's centre, as an integration would do.
integratedPcs <- function(split) {
  set.seed(1L)
  logs <- log1p(t(as.matrix(split$train)) / Matrix::colSums(split$train) * mean(Matrix::colSums(split$train)))
  pcs <- irlba::prcomp_irlba(logs, 30L)$x
  centre <- function(pcs, ...) apply(pcs, 2L, stats::ave, ...)
  pcs <- pcs - centre(pcs, split$cells$condition)
  clusters <- stats::kmeans(pcs, 6L, 50L, 5L)$cluster
  pcs - centre(pcs, clusters, split$cells$condition) + centre(pcs, clusters)
}

# Doubles 20 of the 100 genes at rank 300 in half of 16 random samples: the share of the log fold change that is kept.
plantedKept <- function(denoiser, bed, seeds) {
  mean(vapply(seeds, FUN.VALUE = 0, function(seed) {
    set.seed(seed)
    samples <- sample(16L, ncol(bed), replace = TRUE)
    riseKept(function(counts) denoiser(counts, samples), bed, which(samples <= 8L), 300L + sample(100L, 20L), 2)
  }))
}

# A gene's mean rate in a type over that in its top type, where the held-out molecules put that under 5% and 100 of
# them would be expected at the top rate.
markerLeak <- function(values, split) {
  ratesOf <- function(values, counts) {
    sweep(sumsBy(values, split$cells$type), 2L, c(rowsum(Matrix::colSums(counts), split$cells$type)), "/")
  }
  truth <- ratesOf(split$test, split$test)
  top <- cbind(seq_len(nrow(truth)), max.col(truth, "first"))
  isLow <- truth < 0.05 * truth[top] &
    outer(truth[top], c(rowsum(Matrix::colSums(split$test), split$cells$type))) >= 100
  rates <- ratesOf(values, split$train)
  100 * mean((rates / rates[top])[isLow])
}

benchLocalGroups <- function() {
  reportTable("Local: condition effect kept within types; held-out gain", c("Data", "Groups", "Kept", "Gain"))
  for (set in chosenSets(c("kang_2cond", "tal1_chimera", "aml_vangalen"))) {
    split <- labelledSplit(set)
    report <- function(name, ...) {
      values <- byLimpid("local", ...)(split$train)
      reportRow(set, name, round(effectKept(values, split), 3L), round(heldOutGain(values, split), 2L))
    }
    report("none")
    report("sample", groups = split$cells$sample)
    report("sample and type", groups = split$cells[c("sample", "type")])
    for (count in c(2L, 16L, 200L)) {
      report(paste(count, "at random"), groups = sample(count, ncol(split$train), replace = TRUE))
    }
    report("none; integrated", dimred = integratedPcs(split))
    report("sample; integrated", dimred = integratedPcs(split), groups = split$cells$sample)
  }
}

benchLocalMarkers <- function() {
  reportTable("Local: markers on pbmc_facs", c("Figure", "Raw", "No groups", "Groups"))
  planted <- function(isGiven) {
    plantedKept(function(counts, samples) byLimpid("local", groups = if (isGiven) samples)(counts), testBed(), 1:5)
  }
  reportRow("20 planted genes: change kept", 1, round(c(planted(FALSE), planted(TRUE)), 3L))
  each <- function(split, judge) {
    denoised <- lapply(list(NULL, split$cells$type), function(groups) byLimpid("local", groups = groups)(split$train))
    round(vapply(c(split$train, list(denoised[[1L]], denoised[[2L]])), judge, 0, split), 2L)
  }
  reportRow("Leak (%)", each(labelledSplit("pbmc_facs"), markerLeak))
  reportRow(
    "CD8B in CD4 memory cells, per 10,000",
    each(labelledSplit("pbmc_facs", 0.9), function(values, split) {
      cells <- split$cells$type == "CD4+/CD45RO+ Memory"
      1e4 * sum(values["CD8B", cells]) / sum(split$train[, cells])
    })
  )
}

# The share of cells whose type is the commonest among their 15 nearest, in 30 PCs of the log values.
labelAccuracy <- function(values, split) {
  logs <- log1p(t(as.matrix(values)) / Matrix::colSums(split$train) * mean(Matrix::colSums(split$train)))
  nearest <- BiocNeighbors::findKNN(irlba::prcomp_irlba(logs, 30L)$x, 15L)$index
  mean(apply(nearest, 1L, function(cells) names(which.max(table(split$cells$type[cells])))) == split$cells$type)
}

# The percentage of `genes` with p < 0.05 between the conditions, by a t-test of the samples' rates.
falsePositives <- function(values, split, genes) {
  depth <- c(rowsum(Matrix::colSums(split$train), split$cells$sample))
  rates <- sweep(sumsBy(values[genes, ], split$cells$sample), 2L, depth, "/")
  isFirst <- split$cells$condition[match(colnames(rates), split$cells$sample)] == split$cells$condition[1L]
  100 * mean(apply(rates, 1L, function(rate) stats::t.test(rate[isFirst], rate[!isFirst])$p.value) < 0.05)
}

benchLocalUses <- function() {
  reportTable("Local: clustering and pseudobulk", c("Data", "Figure", "Raw", "Denoised", "With the samples as groups"))
  for (set in chosenSets(c("pbmc_facs", "kang_2cond", "aml_vangalen"))) {
    split <- labelledSplit(set, 0.99)
    accuracy <- vapply(list(split$train, byLimpid("local")(split$train)), labelAccuracy, 0, split)
    reportRow(set, "label accuracy", round(accuracy, 3L), "")
  }
  split <- labelledSplit("kang_2cond", 0.99)
  nulls <- seq(101L, 2991L, 10L)
  split$train <- asSparse(dealtByDepth(as.matrix(split$train), nulls))
  values <- list(byLimpid("local")(split$train), byLimpid("local", groups = split$cells$sample)(split$train))
  false <- vapply(c(split$train, values), falsePositives, 0, split, nulls)
  reportRow("kang_2cond", "false positives (%)", round(false, 1L))
}
