# DEWAKSS, and the PCA and neighbour search under it, against their peers.

dewakssSets <- c("pbmc_facs", "aml_vangalen")

reportSearch <- function(job, set, peer, input, target) {
  peer$score <- coef(fitDewakss(input$counts, peer$pcs, peer$k, steps = 1L))$mse
  search <- function(input) fitDewakss(input$counts, input$pcs, input$k, seed = 1L, verbose = FALSE)
  reportRatio(job, set, peer, measure(input, search, function(fit, input) coef(fit)$mse, repeats = 3L), target, 6L)
}

benchDewakssSearchReference <- function() {
  reportRatios("DEWAKSS: the search, against dewakss", "Objective at the choice of: peer, limpid")
  counts <- readSet("pbmc_facs", leastCells = 10L)
  reportSearch("Default grid", "pbmc_facs", measurePython("dewakss", freemanTukey(counts)), list(counts = counts), 100)
}

benchDewakssSearchScself <- function() {
  reportRatios("DEWAKSS: the search, against scself", "Objective at the choice of: peer, limpid")
  for (set in chosenSets(dewakssSets)) {
    input <- list(counts = readSet(set, leastCells = 10L), pcs = seq(5L, 105L, 10L), k = seq(15L, 105L, 10L))
    reportSearch("11 x 10 grid", set, measurePython("scself", input$counts, pcs = input$pcs, k = input$k), input, 20)
  }
}

benchDewakssMagic <- function() {
  reportRatios("DEWAKSS: search and dense output, against one run of MAGIC", gainColumn)
  for (set in chosenSets(dewakssSets)) {
    split <- holdOut(readSet(set, leastCells = 10L))
    peer <- measurePython("magic", split$train, pins = "dewakss")
    peer$score <- heldOutGain(peer$values, split)
    peer$values <- NULL
    work <- function(split) {
      denoise(split$train, "dewakss", scale = "counts", output = "dense", seed = 1L, verbose = FALSE)
    }
    reportRatio("Default grid", set, peer, measure(split, work, heldOutGain, repeats = 3L), 3)
  }
}

benchPca <- function() {
  reportRatios("PCA, 50 components, against irlba", "Largest relative residual: peer, limpid")
  for (set in chosenSets(dewakssSets)) {
    values <- freemanTukey(readSet(set, leastCells = 10L))
    peer <- measure(
      values,
      prepare = function(values) list(byCell = Matrix::t(values), values = values, loadNamespace("irlba")),
      work = function(input) irlba::irlba(input$byCell, 50L, center = Matrix::rowMeans(input$values)),
      score = function(found, input) residualOfScores(sweep(found$u, 2L, found$d, "*"), input$values),
      repeats = 1L
    )
    ours <- measure(
      values,
      function(values) native("native_pca", values = values, pcs = 50L),
      function(found, values) residualOfScores(found$scores, values)
    )
    reportRatio("Freeman-Tukey values", set, peer, ours, 5, 2L)
  }
}

benchNeighbors <- function() {
  reportRatios("Neighbours, k = 100 in 50 PCs", "Recall: peer, limpid")
  embed <- function(counts) native("native_pca", values = freemanTukey(counts), pcs = 50L)$scores
  ours <- function(points, search) {
    work <- function(input) {
      native("native_neighbors", embedding = input$points, others = 100L, metric = "euclidean", search = input$search)
    }
    score <- function(found, input) recallOf(t(found$index), input$points)
    measure(list(points = points, search = search), work, score, repeats = if (search == "exact") 3L else 1L)
  }
  points <- embed(mockCells(2e4, 2000L, seed = 1L))
  peer <- measure(
    points,
    prepare = function(points) list(points = points, loadNamespace("BiocNeighbors")),
    work = function(input) BiocNeighbors::findKNN(input$points, 100L, BPPARAM = BiocParallel::MulticoreParam(2L)),
    score = function(found, input) recallOf(found$index, input$points),
    repeats = 1L
  )
  reportRatio("BiocNeighbors' default (KMKNN)", "20,000 mock cells", peer, ours(points, "exact"), 10)
  # What `search = "auto"` rests on.
  points <- embed(readSet("aml_vangalen"))
  reportRatio("limpid's own search = \"hnsw\"", "aml_vangalen", ours(points, "hnsw"), ours(points, "exact"), 1)
}

benchDewakssRace <- function() {
  reportTable(
    "DEWAKSS: the race against the exhaustive search, default grid",
    c("Data", "Race (s)", "Exhaustive (s)", "Best: PCs, k, steps", "Largest excess MSE of 3 seeds (target 1e-4)")
  )
  for (set in chosenSets(allSets())) {
    counts <- readSet(set)
    search <- function(...) {
      seconds <- system.time(best <- coef(fitDewakss(counts, threads = threads, verbose = FALSE, ...)))[["elapsed"]]
      cbind(best, seconds)
    }
    all <- search(exhaustive = TRUE)
    raced <- do.call(rbind, lapply(1:3, function(seed) search(seed = seed)))
    excess <- figure(round(max(raced$mse) / all$mse - 1, 6L), 2L)
    reportRow(
      set,
      figure(c(stats::median(raced$seconds), all$seconds), 2L),
      toString(all[c("pcs", "k", "steps")]),
      excess
    )
  }
}

benchDewakssPrior <- function() {
  reportTable("DEWAKSS: held-out gain of smoothed counts", c("Data", "Plain average", "With the genes' priors"))
  reportGains <- function(label, counts) {
    split <- holdOut(counts)
    fit <- fitDewakss(split$train, steps = 1L, seed = 1L, threads = threads, verbose = FALSE)
    depth <- Matrix::colSums(split$train)
    plain <- split$train %*% Matrix::Diagonal(x = 1 / depth) %*% Matrix::t(getGraph(fit))
    reportRow(label, figure(c(heldOutGain(as.matrix(plain), split), gainOfFit(fit, split)), 3L))
  }
  for (set in chosenSets(allSets())) {
    counts <- readSet(set, leastCells = 10L)
    reportGains(set, counts)
    if (nrow(counts) >= 400L) {
      panel <- counts[order(-Matrix::rowSums(counts))[100:399], ]
      reportGains(paste0(set, ": 300 genes, 30 counts a cell"), holdOut(panel, 30 * ncol(panel) / sum(panel))$train)
    }
  }
}

benchDewakssLazy <- function() reportLazy("dewakss", 65000L, 18000L)
