# Experiments with a known answer, cut from real cells. A study is list(points, sample, population), and an experiment
# adds each cell's `group` ("a" or "b"), its `donor` if paired, and `planted`: 1 or -1 where group b has more or fewer.

# Principal components of the 2,000 most variable log-normalised genes.
logPcs <- function(counts, pcs = 20L) {
  depth <- Matrix::colSums(counts)
  counts@x <- log1p(counts@x / rep(depth / mean(depth), diff(counts@p)))
  spread <- Matrix::rowMeans(counts^2) - Matrix::rowMeans(counts)^2
  native("native_pca", values = counts[utils::head(order(-spread), 2000L), ], pcs = pcs)$scores
}

readEmbedded <- function(set) {
  table <- utils::read.delim(file.path(Sys.getenv("LIMPID_SHARED"), "data", "embeddings", paste0(set, ".tsv.gz")))
  isPc <- startsWith(names(table), "PC_")
  list(points = as.matrix(table[isPc]), cells = table[!isPc])
}

# Types above a quarter of the cells are cut by k-means, so that a planted population is a minority.
newStudy <- function(points, sample, type = rep("all", nrow(points))) {
  set.seed(1L)
  for (large in names(which(table(type) > length(type) / 4))) {
    cells <- type == large
    parts <- ceiling(mean(cells) * 8)
    type[cells] <- paste(large, stats::kmeans(points[cells, ], parts, iter.max = 100L, nstart = 3L)$cluster)
  }
  list(points = points, sample = as.character(sample), population = type)
}

readStudy <- function(set) {
  if (set %in% c("haber", "melanoma")) {
    embedded <- readEmbedded(set)
    return(newStudy(embedded$points, embedded$cells$sample))
  }
  cells <- readTable(set, "cells.tsv")
  points <- logPcs(readSet(set))
  if (set == "aml_vangalen") newStudy(points, cells$sample) else newStudy(points, cells$donor, cells$cell_type)
}

keepCells <- function(study, kept) {
  lapply(study, function(part) if (is.matrix(part)) part[kept, , drop = FALSE] else part[kept])
}

thinned <- function(study, chance) keepCells(study, stats::runif(length(study$sample)) < chance)

# Some samples, dealt at random to the two groups.
unpaired <- function(study, sizes) {
  chosen <- sample(unique(study$sample), sum(sizes))
  study$group <- rep(c("a", "b"), sizes)[match(study$sample, chosen)]
  keepCells(study, !is.na(study$group))
}

# Each sample becomes a donor, and is halved. Each population of each half varies by a further 15%.
paired <- function(study, donors = 8L) {
  study <- keepCells(study, study$sample %in% sample(unique(study$sample), donors))
  study$donor <- study$sample
  study$group <- sample(c("a", "b"), length(study$sample), replace = TRUE)
  study$sample <- paste(study$donor, study$group)
  unit <- factor(paste(study$sample, study$population))
  thinned(study, exp(stats::rnorm(nlevels(unit), -0.3, 0.15))[unit])
}

quarterOfB <- function(experiment) thinned(experiment, ifelse(experiment$group == "b", 0.25, 1))

cellsPerSample <- function(experiment, most) {
  keepCells(experiment, stats::ave(stats::runif(length(experiment$sample)), experiment$sample, FUN = rank) <= most)
}

# Eight samples without any difference, those of one group `ratio` times the size of the other's.
dealt <- function(study, ratio = 1) {
  study$sample <- sample(8L, length(study$sample), replace = TRUE, prob = rep(c(ratio, 1), each = 4L))
  study$group <- ifelse(study$sample <= 4L, "a", "b")
  study
}

# Thins one population in group a, and the one nearest to it in size in group b. Each holds 6 to 25% of the cells,
# or comes nearest to that.
plant <- function(experiment, fold) {
  shares <- prop.table(table(experiment$population))
  outside <- pmax(0.06 - shares, shares - 0.25, 0)
  shares <- shares[outside <= sort(outside)[2L]]
  first <- sample(length(shares), 1L)
  pair <- sample(c(names(shares)[first], names(which.min(abs(shares[-first] - shares[[first]])))))
  experiment$planted <- (experiment$population == pair[1L]) - (experiment$population == pair[2L])
  thinned(experiment, ifelse(experiment$planted == ifelse(experiment$group == "a", 1, -1), 1 / fold, 1))
}

# The model matrix of the samples, with the group last.
designOf <- function(experiment) {
  first <- match(levels(factor(experiment$sample)), experiment$sample)
  samples <- as.data.frame(lapply(experiment[intersect(c("donor", "group"), names(experiment))], `[`, first))
  stats::model.matrix(~., samples)
}

auroc <- function(score, isPositive) {
  positives <- as.double(sum(isPositive))
  (sum(rank(score)[isPositive]) - positives * (positives + 1) / 2) / positives / sum(!isPositive)
}

usualK <- function(experiment) min(20L * length(unique(experiment$sample)), length(experiment$sample) %/% 15L)

# Whether under 5% of each cell's 20 x samples nearest neighbours are of a planted population.
isDistant <- function(experiment) {
  others <- usualK(experiment)
  index <- native(
    "native_neighbors",
    embedding = experiment$points,
    others = others,
    metric = "euclidean",
    search = "exact"
  )$index
  experiment$planted == 0 & colMeans(matrix(experiment$planted[index] != 0, others)) < 0.05
}

# `result` has `t` and `fdr` for the `cells`. A call in the wrong direction is false.
scorePlanted <- function(result, experiment, cells = seq_along(experiment$planted)) {
  planted <- experiment$planted[cells]
  called <- result$fdr < 0.1
  isRight <- called & sign(result$t) == planted
  c(
    auroc = auroc(abs(result$t), planted != 0),
    power = sum(isRight) / sum(planted != 0),
    fdp = sum(called & !isRight) / max(sum(called), 1),
    distant = sum(called & experiment$distant[cells]) / max(sum(called), 1)
  )
}
