smooth <- function(x, pcs = 8, k = 10, ...) fitDewakss(x, pcs, k, ..., seed = 1L, verbose = FALSE)

rownorm <- function(matrix) matrix / rowSums(matrix)

# M_t by its definition.
diffused <- function(graph, steps) {
  graph <- as.matrix(graph)
  Reduce(function(walk, step) rownorm(`diag<-`(walk %*% graph, 0)), seq_len(steps - 1L), graph)
}

neighborLists <- function(points, others) {
  distances <- unname(as.matrix(stats::dist(points)))
  list(
    index = t(apply(distances, 1L, order))[, 1L + seq_len(others)],
    distance = t(apply(distances, 1L, sort))[, 1L + seq_len(others)]
  )
}

test_that("each scale, the MSE and each cell's error follow from the graph", {
  counts <- as.matrix(smallCounts())
  depth <- colSums(counts)
  scaled <- sweep(counts, 2L, stats::median(depth) / depth, "*")
  values <- sqrt(scaled) + sqrt(scaled + 1) - 1
  expect_equal(as.matrix(freemanTukey(counts)), values, tolerance = 1e-12)
  shares <- rowSums(counts) / sum(counts)
  flat <- outer(shares, depth)
  variation <- pmax(rowSums((counts - flat)^2 - counts) / rowSums(flat^2), 0.05, na.rm = TRUE)
  shapes <- (2 + 4 / (1 + stats::median(depth) / 100)) / variation
  for (steps in c(1L, 3L)) {
    fit <- smooth(counts, steps = steps)
    walk <- t(as.matrix(diffused(getGraph(fit), steps)))
    # The mean of a gamma prior that has seen the neighbours' molecules.
    molecules <- steps / as.vector(as.matrix(getGraph(fit))^2 %*% (1 / depth))
    seen <- sweep(prop.table(counts, 2L) %*% walk, 2L, molecules, "*")
    expected <- (shapes + seen) / (shapes + outer(shares, molecules)) * flat
    expect_equal(denoise(counts, fit, scale = "input"), values %*% walk, tolerance = 1e-10)
    expect_equal(linear(counts, fit), expected, tolerance = 1e-10)
    expect_equal(denoise(counts, fit), log2(1 + sweep(expected, 2L, mean(depth) / depth, "*")), tolerance = 1e-10)
    expect_equal(fit$cellErrors, colMeans((values - values %*% walk)^2), tolerance = 1e-5)
    expect_equal(coef(fit)$mse, mean(fit$cellErrors))
  }
})

test_that("on a shallow panel, smoothed counts predict better than the gene means", {
  panel <- readShared("pbmc_facs")[, seq(1L, 3774L, 4L)]
  panel <- thinned(panel[order(-Matrix::rowSums(panel))[100:399], ], 0.09)
  comparison <- compareDenoisers(panel, "dewakss", seed = 1L)
  expect_gt(comparison$gain[3L], 2 * comparison$se[3L])
})

test_that("graphs are stochastic, stay in range, follow a permutation and keep to their blocks", {
  for (seed in 1:12) {
    withr::local_seed(seed)
    counts <- smallCounts(seed)
    settings <- list(
      pcs = sample(2:12, 1L),
      k = sample(3:25, 1L),
      mode = sample(c("distances", "connectivities", "unweighted"), 1L),
      decay = stats::runif(1L, 0.5, 3),
      steps = sample(4L, 1L),
      symmetrize = seed %% 3L > 0L,
      metric = c("euclidean", "manhattan", "cosine")[seed %% 3L + 1L]
    )
    if (settings$mode == "unweighted") {
      settings$decay <- NULL
    }
    fitOn <- function(counts, block) do.call(smooth, c(list(counts, block = block), settings))
    block <- sample(rep(c("a", "b"), 45L))
    fit <- fitOn(counts, block)
    graph <- as.matrix(getGraph(fit))
    expect_equal(unname(rowSums(graph)), rep(1, 90L), tolerance = 1e-12)
    expect_true(all(graph >= 0, diag(graph) == 0, graph[outer(block, block, "!=")] == 0))

    values <- denoise(counts, fit, scale = "input")
    ranges <- apply(as.matrix(freemanTukey(counts, block = block)), 1L, range)
    expect_true(all(values >= ranges[1L, ] - 1e-12, values <= ranges[2L, ] + 1e-12))
    alone <- counts[, block == "a"]
    expect_equal(values[, block == "a"], denoise(alone, fitOn(alone, NULL), scale = "input"), tolerance = 1e-12)
    expect_equal(linear(counts, fit)[, block == "a"], linear(alone, fitOn(alone, NULL)), tolerance = 1e-10)
    order <- sample(90L)
    expect_equal(
      denoise(counts[, order], fitOn(counts[, order], block[order]), scale = "input"),
      values[, order],
      tolerance = 1e-4
    )
  }
})

test_that("the table has every combination, and marks what was sampled", {
  sce <- mockCells(800L, 300L, seed = 1L)
  search <- function(...) {
    smooth(sce, c(5, 15), c(5, 20, 60), mode = c("distances", "connectivities"), decay = 1:2, steps = 1:2, ...)
  }
  raced <- as.data.frame(search())
  all <- as.data.frame(search(exhaustive = TRUE))
  expect_named(all, c("pcs", "k", "mode", "decay", "steps", "mse", "se", "cells", "sampled", "best"))
  expect_identical(nrow(unique(all[1:5])), 48L)
  expect_identical(raced[1:5], all[1:5])
  expect_true(!any(all$sampled) && all(all$se == 0) && mean(raced$sampled) > 0.5)
  expect_identical(raced$se > 0, raced$sampled)
  expect_identical(which(raced$best), which.min(raced$mse))
  expect_lt(min(raced$mse) / min(all$mse) - 1, 1e-4)
  expect_identical(search(threads = 1L), search(threads = 3L))
})

test_that("the race ends at the exhaustive minimum on real cells", {
  for (set in c("tal1_chimera", "zeisel_1000genes", "grun_mesc", "ercc_zheng")) {
    counts <- readShared(set)
    best <- function(...) coef(fitDewakss(counts, verbose = FALSE, ...))$mse
    expect_lt(best(seed = 1L) / best(exhaustive = TRUE) - 1, 1e-4)
  }
})

test_that("whatever the sample, the winner has the least MSE and a worse step after it", {
  sce <- mockCells(600L, 200L, seed = 1L)
  for (seed in 1:15) {
    scores <- as.data.frame(fitDewakss(sce, 8, 3 + seed, seed = seed, verbose = FALSE))
    expect_identical(which(scores$best), which.min(scores$mse))
    expect_gt(max(scores$steps), scores$steps[scores$best])
  }
})

test_that("steps run to the best, and an optimum on the grid's edge is pointed out", {
  sce <- mockCells(400L, 300L, seed = 1L)
  all <- smooth(sce, k = 3:4, steps = 1:30, exhaustive = TRUE)
  expect_gt(coef(all)$steps, 1L)
  expect_equal(coef(smooth(sce, k = 3:4, exhaustive = TRUE)), coef(all), tolerance = 1e-6)
  expect_message(fit <- fitDewakss(sce, 8, 3:4, steps = 1), "edge of the grid, at the largest `k` \\(4\\)")
  expect_output(print(fit), "edge of the grid")
  expect_silent(fitDewakss(sce, 8, c(2, 30, 400), steps = 1))
})

test_that("an embedding, neighbours or a graph can stand in for limpid's own", {
  counts <- smallCounts()
  points <- stats::prcomp(t(as.matrix(freemanTukey(counts))))$x[, 1:8]
  own <- getGraph(smooth(counts, steps = 1))
  lists <- neighborLists(points, 14L)
  withSelf <- list(nn.idx = cbind(lists$index[, 14:1], 1:90), nn.dists = cbind(lists$distance[, 14:1], 0))
  expect_equal(getGraph(smooth(counts, dimred = points[90:1, ], steps = 1)), own, tolerance = 1e-4)
  expect_equal(getGraph(smooth(counts, search = "hnsw", steps = 1)), own)
  for (graph in list(lists, withSelf)) {
    expect_equal(getGraph(smooth(counts, NULL, graph = graph, steps = 1)), own, tolerance = 1e-4)
  }
  affinities <- as.matrix(own) * 1:90 + diag(90L)
  byColumns <- `rownames<-`(affinities[90:1, 90:1], NULL)
  for (graph in list(affinities, byColumns, affinities[90:1, c(2:90, 1L)], methods::as(affinities, "TsparseMatrix"))) {
    expect_equal(getGraph(smooth(counts, NULL, NULL, graph = graph)), own, tolerance = 1e-12)
  }
  unit <- function(points) points / sqrt(rowSums(points^2))
  of <- function(...) getGraph(smooth(counts, steps = 1, ...))
  expect_equal(
    of(metric = "correlation", dimred = points),
    of(dimred = unit(points - rowMeans(points))),
    tolerance = 1e-5
  )
  expect_equal(of(subsetRow = 1:50), getGraph(smooth(counts[1:50, ], steps = 1, depth = Matrix::colSums(counts))))
})

test_that("normalised values are smoothed as they are", {
  values <- t(scale(t(log1p(as.matrix(smallCounts())[1:60, ] + diag(90L)[1:60, ]))))
  fit <- smooth(values, transform = "none", steps = 1)
  expect_equal(denoise(values, fit), values %*% t(as.matrix(getGraph(fit))), tolerance = 1e-12)
  expectRefusal(denoise(values, fit, scale = "log"), "`scale` must be \"input\"")
  expectRefusal(smooth(values), "negative value")
  expectRefusal(smooth(log1p(smallCounts())), "are not counts")
  expect_warning(smooth(smallCounts(), transform = "none"), "all whole numbers")
})

test_that("identical cells, outliers, trapped pairs and tiny inputs give finite results", {
  counts <- as.matrix(smallCounts())
  outlier <- replace(counts, 1L, 1e7)
  for (x in list(counts[, rep(1:3, 30L)], counts[, rep(1L, 30L)], outlier)) {
    for (mode in c("distances", "connectivities")) {
      fit <- smooth(unname(x), k = 5, mode = mode, decay = 50)
      expect_equal(Matrix::rowSums(getGraph(fit)), rep(1, ncol(x)))
      expect_true(all(is.finite(denoise(x, fit))))
    }
  }
  expect_equal(linear(unname(counts[, rep(1L, 30L)]), "dewakss"), unname(counts[, rep(1L, 30L)]))
  pairs <- kronecker(diag(45L), 1 - diag(2L))
  inPairs <- function(steps) denoise(counts, "dewakss", scale = "input", graph = pairs, steps = steps)
  expect_equal(inPairs(4), inPairs(1))

  for (tiny in list(counts[, 1:2], counts[, 1:7], counts[which.max(rowSums(counts)), 1:9, drop = FALSE] + 1)) {
    expect_match(capture_messages(values <- denoise(tiny, "dewakss")), "default grid was cut", all = FALSE)
    expect_true(all(is.finite(values)))
  }
  expectRefusal(smooth(counts, k = 91), "`k` goes up to 91, but `x` has 90 cells")
  expectRefusal(smooth(counts, pcs = 90), "Use at most 89")
})

test_that("what cannot be used is refused by name", {
  counts <- smallCounts()
  own <- function(...) smooth(counts, NULL, NULL, ...)
  ring <- diag(90L)[c(2:90, 1L), ]
  lists <- neighborLists(cbind(sin(1:90), cos(1:90)), 4L)
  expectRefusal(own(graph = `[<-`(ring, 7L, , 0) + diag(90L)), "no neighbour: \"cell07\"")
  expectRefusal(own(graph = ring, block = rep(1:2, each = 45L)), "no neighbour in their block: \"cell45\"")
  expectRefusal(own(graph = -ring), "negative, missing or infinite weights")
  expectRefusal(own(graph = ring[-1L, -1L]), "`graph` must be")
  expectRefusal(smooth(counts, graph = ring), "\"pcs\", \"k\" would have no effect")
  expectRefusal(own(graph = lists, block = rep(1:2, each = 45L)), "neighbours in another `block`")
  expectRefusal(own(graph = lists["index"]), "needs the matrices")
  expectRefusal(own(graph = list(index = lists$index - 1L, distance = lists$distance)), "positions of cells")
  expectRefusal(smooth(counts, NULL, graph = lists), "`graph` lists 4 other cells")
  expectRefusal(own(dimred = matrix(NA_real_, 90L, 2L)), "`dimred` is missing")
  expectRefusal(own(dimred = matrix(0, 2L, 90L)), "one row for each cell")
  expectRefusal(own(dimred = "PCA"), "no embedding named \"PCA\"")
  expectRefusal(smooth(counts, mode = "unweighted", decay = 1:2), "\"decay\" would have no effect")
  expectRefusal(smooth(counts, pcs = 2, metric = "correlation"), "at least 3")
  expectRefusal(smooth(rbind(counts, none = 0), pcs = 1, subsetRow = "none"), "have no counts")
  expectRefusal(smooth(counts, block = rep(c("few", "many"), c(9L, 81L))), "block \"few\" has 9 cells")
  expectRefusal(withr::with_options(list(limpid.maxMemory = 1e4), smooth(counts)), "Lower `k`")
  bad <- list(
    k = 1,
    pcs = 2.5,
    steps = 0,
    decay = 0,
    mode = "heat",
    metric = "jaccard",
    search = "fast",
    transform = "log"
  )
  for (name in names(bad)) {
    expectRefusal(do.call(fitDewakss, c(list(counts), bad[name])), paste0("`", name, "` must be"))
  }
  expectRefusal(denoise(counts, "dewakss", "sample"), "`summary` must be \"mean\"")
  expectRefusal(denoise(counts, "dewakss", scale = "molecules"), "`scale` must be")
  expectRefusal(denoise(counts[, -1L], smooth(counts)), "then subset")
  expectRefusal(denoise(counts, `[[<-`(smooth(counts), "graph", NULL)), "damaged")
})

test_that("a fit of any grid plots its objective", {
  counts <- smallCounts()
  grids <- list(
    list(pcs = c(3, 8), k = c(3, 10)),
    list(steps = 1),
    list(steps = 1:3, decay = 1:2),
    list(pcs = NULL, k = NULL, graph = 1 - diag(90L)),
    list(pcs = 3:4, k = 5:6, steps = 1:2, mode = c("distances", "unweighted"), block = rep(1:2, 45L))
  )
  for (grid in grids) {
    fit <- do.call(smooth, c(list(counts), grid))
    layers <- expect_silent(ggplot2::ggplot_build(plot(fit)))$data
    expect_setequal(layers[[length(layers)]]$y, coef(fit)$mse)
  }
})
