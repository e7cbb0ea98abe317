# A million cells from disk: time and memory by size, and what the approximations cost.

scaleGenes <- 20000L
memoryCap <- 8e9

# A 10x .h5 of simulated cells with about 1,000 non-zeros each: list(path, sample, condition). It is written a part at
# a time, and kept in build/.
scaleFile <- function(nCells) {
  population <- native(
    "native_mock_population",
    nGenes = scaleGenes,
    nCells = as.integer(nCells),
    nSamples = 20L,
    depth = 1400,
    nDisrupted = 0L,
    seed = 1L
  )
  path <- file.path(normalizePath("build"), sprintf("cells-%d.h5", nCells))
  if (!file.exists(path)) {
    writePopulation(population, paste0(path, ".part"))
    file.rename(paste0(path, ".part"), path)
  }
  list(path = path, sample = population$sample, condition = c("control", "treated")[population$sample %% 2L + 1L])
}

writePopulation <- function(population, path) {
  unlink(path)
  rhdf5::h5createFile(path)
  rhdf5::h5createGroup(path, "matrix")
  names <- c(x = "matrix/data", i = "matrix/indices")
  for (name in names) {
    rhdf5::h5createDataset(path, name, 0, rhdf5::H5Sunlimited(), H5type = "H5T_STD_U16LE", chunk = 2^18, level = 0L)
  }
  all <- seq_along(population$depth)
  offsets <- 0
  for (cells in split(all, (all - 1L) %/% 20000L)) {
    part <- lapply(population[c("cellType", "position", "sample", "depth")], `[`, cells)
    slots <- native("native_mock_counts", population = c(part, population[c("profiles", "batch")], seed = cells[1L]))
    written <- offsets[length(offsets)]
    for (slot in names(names)) {
      rhdf5::h5set_extent(path, names[[slot]], written + length(slots$x))
      rhdf5::h5write(
        as.integer(slots[[slot]]),
        path,
        names[[slot]],
        start = written + 1,
        count = c(1),
        block = length(slots$x)
      )
    }
    offsets <- c(offsets, written + slots$p[-1L])
  }
  rhdf5::h5write(offsets, path, "matrix/indptr")
  rhdf5::h5write(c(scaleGenes, length(all)), path, "matrix/shape")
  rhdf5::h5write(paste0("gene", seq_len(scaleGenes)), path, "matrix/genes")
  rhdf5::h5write(paste0("cell", all), path, "matrix/barcodes")
}

# Each takes list(x, sample, condition), and gives what a user would ask for.
scaleJobs <- list(
  read = function(input) dim(asNamespace("limpid")$.asCounts(input$x, asNamespace("limpid")$.session())),
  posterior = function(input) denoise(input$x, "posterior"),
  local = function(input) denoise(input$x, "local"),
  dewakss = function(input) denoise(input$x, "dewakss", pcs = c(20, 50), k = c(15, 50), seed = 1L),
  decipher = function(input) runDecipher(input$x, epochs = 3L, seed = 1L),
  vae = function(input) runVae(input$x, batch = input$sample, epochs = 3L, seed = 1L),
  abundance = function(input) runAbundance(input$z, input$sample, input$condition, variance = input$zVar)
)

openUnderCap <- function(input) {
  stopifnot(system2("prlimit", c(sprintf("--data=%.0f", input$cap), "--pid", Sys.getpid())) == 0L)
  input$x <- HDF5Array::TENxMatrix(input$path, "matrix")
  if (isTRUE(input$inMemory)) {
    input$x <- asNamespace("limpid")$.asSparse(input$x)
  }
  input
}

# Abundance runs on the VAE's embedding, which is kept beside the file.
timeAtScale <- function(job, input, ...) {
  embedding <- paste0(input$path, ".vae.rds")
  if (job == "abundance") {
    input <- c(input, readRDS(embedding))
  }
  keep <- function(result, input) if (!is.null(input$keepIn)) saveRDS(result, input$keepIn, compress = FALSE)
  input <- c(input, list(cap = memoryCap, keepIn = if (job == "vae") embedding, ...))
  measure(input, scaleJobs[[job]], keep, openUnderCap, repeats = 1L)
}

# SETS picks among the jobs.
benchScaleMillion <- function() {
  reportTable(
    "Scale: 20,000 genes, under a cap of 8 GB (seconds; peak GB)",
    c(
      "Job",
      "100,000 in memory",
      "100,000 from disk",
      "Disk, less one read, over memory (1.5)",
      "1,000,000 from disk",
      "Time per cell (1.5)"
    )
  )
  inputs <- lapply(c(1e5, 1e6), scaleFile)
  reading <- timeAtScale("read", inputs[[1L]])$seconds
  both <- function(timing) paste(figure(c(timing$seconds, timing$peak / 1e9)), collapse = "; ")
  for (job in chosenSets(names(scaleJobs))) {
    sizes <- lapply(inputs, timeAtScale, job = job)
    held <- if (!job %in% c("read", "abundance")) timeAtScale(job, inputs[[1L]], inMemory = TRUE)
    reportRow(
      job,
      if (is.null(held)) "" else both(held),
      both(sizes[[1L]]),
      if (is.null(held)) "" else figure((sizes[[1L]]$seconds - reading) / held$seconds),
      both(sizes[[2L]]),
      figure(sizes[[2L]]$seconds / sizes[[1L]]$seconds / 10)
    )
  }
}

# The million cells twice, and some a third time, whose entries lie past 2^31.
benchScalePastIntegers <- function() {
  reportTable(
    "Scale: past 2^31 non-zeros",
    c("Non-zeros", "Seconds", "Peak GB", "Largest difference between copies of a cell")
  )
  input <- c(scaleFile(1e6), cap = memoryCap)
  offsets <- rhdf5::h5read(input$path, "matrix/indptr")
  input$extra <- which(offsets > 2^31 + 1e7 - 2 * max(offsets))[1L]
  found <- measure(
    input,
    function(input) denoise(BiocGenerics::cbind(input$x, input$x, input$x[, seq_len(input$extra)]), "posterior"),
    function(result, input) {
      cells <- input$extra - 0:9
      copies <- lapply(0:2, function(copy) as.matrix(result[, cells + copy * ncol(input$x)]))
      c(max(abs(copies[[3L]] - copies[[1L]]), abs(copies[[2L]] - copies[[1L]])), stats::sd(copies[[1L]]))
    },
    openUnderCap,
    repeats = 1L
  )
  stopifnot(found$score[2L] > 0)
  reportRow(
    figure(2 * max(offsets) + offsets[input$extra + 1L], 10L),
    figure(c(found$seconds, found$peak / 1e9, found$score[1L]))
  )
}

benchScaleApproximations <- function() {
  reportTable("Scale: approximations at 100,000 cells", c("Measure", "Exact", "Approximate", "Target"))
  input <- scaleFile(1e5)
  counts <- asNamespace("limpid")$.asSparse(HDF5Array::TENxMatrix(input$path, "matrix"))
  both <- function(work, exactCells) {
    lapply(c(Inf, exactCells), function(cells) withr::with_options(list(limpid.exactCells = cells), work()))
  }
  gains <- both(function() compareDenoisers(counts, "local", seed = 1L)$gain[3L], 5e4)
  reportRow("Local: held-out gain", figure(unlist(gains), 5L), "within 1%")

  fits <- both(function() fitDewakss(counts, pcs = c(20, 50), k = c(15, 50), steps = 1, seed = 1L), 5e4)
  scored <- !is.na(fits[[2L]]$cellErrors)
  reportRow("DEWAKSS: PCs and k", vapply(fits, function(fit) toString(coef(fit)[c("pcs", "k")]), ""), "the same")
  errors <- vapply(fits, function(fit) mean(fit$cellErrors[scored]), 0)
  reportRow("DEWAKSS: error on the cells that both score", figure(errors, 6L), "within 1e-3 of it")

  space <- runVae(counts, batch = input$sample, epochs = 3L, seed = 1L)
  tests <- both(function() runAbundance(space$z, input$sample, input$condition, variance = space$zVar), 2.5e4)
  for (column in c("effect", "logRatio")) {
    reportRow(
      paste("Abundance: correlation of", column),
      1,
      figure(stats::cor(tests[[1L]][[column]], tests[[2L]][[column]]), 5L),
      "0.99"
    )
  }
}

# The share of some cells' true neighbours that `found`, k x cells, holds.
neighborRecall <- function(found, points) {
  cells <- round(seq(1, nrow(points), length.out = 300L))
  squares <- rowSums(points^2)
  mean(vapply(cells, FUN.VALUE = 0, function(cell) {
    distances <- replace(squares - 2 * c(points %*% points[cell, ]), cell, Inf)
    mean(distances[found[, cell]] <= sort(distances, partial = nrow(found))[nrow(found)])
  }))
}

ourNeighbors <- function(points) {
  matrix(native("native_neighbors", embedding = points, others = 30L, metric = "euclidean", search = "auto")$index, 30L)
}

# The peer's index is built whole. Its search is timed on a fiftieth of the cells, and widened until its recall is ours.
peerNeighbors <- function(points, wanted) {
  built <- system.time(
    index <- BiocNeighbors::buildIndex(points, BNPARAM = BiocNeighbors::HnswParam(ef.construction = 50))
  )
  on.exit(unlink(index@path))
  some <- sort(unique(c(seq(1L, nrow(points), by = 50L), round(seq(1, nrow(points), length.out = 300L)))))
  search <- function(cells) system.time(found <<- BiocNeighbors::findKNN(BNINDEX = index, k = 30L, subset = cells))
  found <- NULL
  loading <- search(1L)[["elapsed"]]
  for (width in c(40L, 60L, 90L, 135L, 200L, 300L, 450L, 700L)) {
    index@ef.search <- width
    searching <- (search(some)[["elapsed"]] - loading) * nrow(points) / length(some)
    lists <- matrix(0L, 30L, nrow(points))
    lists[, some] <- t(found$index)
    recall <- neighborRecall(lists, points)
    if (recall >= wanted) break
  }
  # Searches would split over workers, and building does not.
  list(seconds = built[["elapsed"]] + loading + searching / threads, score = recall)
}

# 30 principal components of the 2,000 commonest genes' log-normalised counts, with axes from some of the cells.
projectedCells <- function(path) {
  x <- HDF5Array::TENxMatrix(path, "matrix")
  read <- asNamespace("limpid")$.asSparse
  some <- read(x[, round(seq(1, ncol(x), length.out = 10000L))])
  genes <- order(-Matrix::rowSums(some))[1:2000]
  logs <- function(counts) Matrix::t(log1p(counts %*% Matrix::Diagonal(x = 1400 / Matrix::colSums(counts)))[genes, ])
  axes <- irlba::irlba(logs(some), 30L, center = Matrix::colMeans(logs(some)))$v
  project <- function(cells) as.matrix(logs(read(x[, cells])) %*% axes)
  unname(do.call(rbind, lapply(split(seq_len(ncol(x)), (seq_len(ncol(x)) - 1L) %/% 10000L), project)))
}

benchScaleNeighbors <- function() {
  reportRatios("Scale: 30 neighbours in 30 dimensions, against BiocNeighbors' HNSW", "Recall: peer, limpid")
  points <- projectedCells(scaleFile(1e6)$path)
  ours <- measure(points, ourNeighbors, neighborRecall, repeats = 1L)
  reportRatio("1,000,000 cells", "simulated", c(peerNeighbors(points, ours$score - 0.002), peak = NA), ours, 5)
}

benchScaleRecall <- function() {
  reportTable("Scale: recall of the inverted lists on real cells", c("Data", "Recall of 30 neighbours in 30 PCs"))
  for (set in c("aml_vangalen", "kang_8donors_ctrl")) {
    points <- logPcs(readSet(set), 30L)
    reportRow(
      set,
      figure(neighborRecall(withr::with_options(list(limpid.exactCells = 100), ourNeighbors(points)), points), 4L)
    )
  }
}
