# Every export: its time and memory by size, interface and kind of input, and how it takes an interrupt.

# Each takes the container or matrix `x`. Networks train for 3 epochs.
fitCalls <- alist(
  `denoise(), local` = denoise(x),
  `denoise(), posterior` = denoise(x, "posterior"),
  `denoise(), DEWAKSS` = denoise(x, "dewakss"),
  `runDecipher()` = runDecipher(x, epochs = 3L),
  `runVae()` = runVae(x, batch = sample, epochs = 3L)
)

# In order: some add to `x` what later ones read.
otherCalls <- alist(
  `mockCells()` = mockCells(ncol(x), nrow(x)),
  `fitLocal()` = local <- fitLocal(x),
  `fitPosterior()` = posterior <- fitPosterior(x),
  `fitDewakss()` = dewakss <- fitDewakss(x),
  `fitDecipher()` = decipher <- fitDecipher(x, epochs = 3L),
  `fitVae()` = fitVae(x, epochs = 3L),
  `denoise()` = x <- denoise(x, local, output = "lazy"),
  `drawCounts()` = drawCounts(x, local),
  `geneCorrelations()` = geneCorrelations(x, 1:2000),
  `rarePrograms()` = rarePrograms(x),
  `checkDenoised()` = suppressWarnings(checkDenoised(x, "cellType")),
  `parameterDraws()` = parameterDraws(posterior, x = x),
  `simulate()` = simulate(posterior),
  `knownPosterior()` = do.call(knownPosterior, coef(posterior)[c("r", "p", "capture")]),
  `getFit()` = getFit(x),
  `getGraph()` = getGraph(dewakss),
  `freemanTukey()` = freemanTukey(x),
  `splitMolecules()` = splitMolecules(x),
  `compareDenoisers()` = compareDenoisers(x),
  `choosePCs()` = choosePCs(x),
  `varianceSpectrum()` = varianceSpectrum(x),
  `predict()` = predict(decipher, x),
  `runDecipher(fit)` = x <- runDecipher(x, decipher),
  `rotateDecipher()` = x <- rotateDecipher(x, "pseudotime"),
  `runTrajectory()` = x <- runTrajectory(x, "cellType", start = "stem", end = "fateA", name = "a"),
  `runTrajectory(cells)` = x <- runTrajectory(x, "cellType", c("stem", "fateB"), cells = x$condition == "treated"),
  `geneCovariances()` = geneCovariances(x),
  `genePatterns()` = genePatterns(x),
  `disruptionScores()` = disruptionScores(x),
  `sampleDensity()` = sampleDensity(x, "sample", dimred = "decipherZ"),
  `runAbundance()` = x <- runAbundance(x, "sample", "condition", dimred = "decipherZ"),
  `summarizeAbundance()` = summarizeAbundance(x, "cellType"),
  `plotDenoised()` = print(plotDenoised(x)),
  `plotTrajectory()` = print(plotTrajectory(x)),
  `plotGenePatterns()` = print(plotGenePatterns(x, 1:4)),
  `plotDiffAbundance()` = print(plotDiffAbundance(x)),
  `writeReport()` = writeReport(x, tempfile(fileext = ".html")),
  `materialize()` = materialize(x),
  `exportH5AD()` = exportH5AD(x, tempfile(fileext = ".h5ad"))
)

containers <- list(
  SingleCellExperiment = identity,
  matrix = SingleCellExperiment::counts,
  Seurat = function(x) SeuratObject::CreateSeuratObject(SingleCellExperiment::counts(x)),
  `.h5ad` = function(x) exportH5AD(x, tempfile(fileext = ".h5ad"), "counts")
)

# Runs the calls in turn in one fresh process: a matrix of their seconds, peaks and seconds within Rust, each
# from the median run.
timeCalls <- function(calls, shape = list(), container = "SingleCellExperiment", threads = 2L, repeats = 1L) {
  work <- function(input) {
    options(limpid.threads = input$threads)
    set.seed(1L)
    grDevices::pdf(NULL)
    cells <- do.call(mockCells, utils::modifyList(list(nCells = 1e4, nGenes = 4000, output = "lazy"), input$shape))
    SummarizedExperiment::assay(cells, "truth") <- NULL
    frame <- list2env(list(x = input$wrap(cells), sample = cells$sample))
    clock <- list2env(list(total = 0))
    tick <- function(sign) bquote(assign("total", .(clock)$total + .(sign) * as.double(Sys.time()), .(clock)))
    trace(
      ".callNative",
      bquote({
        force(arguments)
        .(tick(-1))
      }),
      tick(1),
      print = FALSE,
      where = asNamespace("limpid")
    )
    vapply(input$calls, FUN.VALUE = double(3L), function(call) {
      runs <- replicate(input$repeats, {
        clock$total <- 0
        timing <- timed(suppressMessages(eval(call, frame)))
        c(timing$seconds, timing$peak / 1e9, clock$total)
      })
      runs[, order(runs[1L, ])[ceiling(input$repeats / 2)]]
    })
  }
  input <- list(calls = calls, shape = shape, wrap = containers[[container]], threads = threads, repeats = repeats)
  measure(input, work, function(result, input) result, repeats = 1L)$score
}

reportColumns <- function(title, columns, describe) {
  reportTable(title, c("Call", names(columns)))
  for (call in colnames(columns[[1L]])) {
    reportRow(paste0("`", call, "`"), vapply(columns, function(found) describe(found[, call]), ""))
  }
}

secondsAndPeak <- function(found) paste(figure(found[1:2], 2L), collapse = "; ")

benchProductExports <- function() {
  columns <- lapply(c(`500 cells` = 500, `10,000 cells` = 1e4), function(size) {
    timeCalls(otherCalls, list(nCells = size))
  })
  reportColumns("Every export, on 4,000 genes (seconds; peak GB)", columns, secondsAndPeak)
}

benchProductInterfaces <- function() {
  columns <- lapply(stats::setNames(nm = chosenSets(names(containers))), function(kind) {
    timeCalls(fitCalls, container = kind, repeats = 3L)
  })
  columns$`One thread` <- if (length(columns) > 1L) timeCalls(fitCalls, threads = 1L, repeats = 3L)
  reportColumns(
    "Interfaces, 10,000 cells x 4,000 genes (seconds; peak GB; share of the time in Rust)",
    columns,
    function(found) {
      paste0(secondsAndPeak(found), "; ", round(100 * found[3L] / found[1L]), "%")
    }
  )
}

benchProductGrowth <- function() {
  calls <- alist(
    `denoise(), local` = denoise(x, output = "lazy"),
    `denoise(), posterior` = denoise(x, "posterior", output = "lazy"),
    `denoise(), DEWAKSS` = denoise(x, "dewakss", output = "lazy"),
    `runDecipher()` = runDecipher(x, epochs = 3L),
    `runVae()` = x <- runVae(x, batch = sample, epochs = 3L),
    `runAbundance()` = runAbundance(x, "sample", "condition", dimred = "vae")
  )
  columns <- lapply(c(`10,000 cells` = 1e4, `100,000 cells` = 1e5), function(size) {
    timeCalls(calls, list(nCells = size))
  })
  columns$Ratio <- columns[[2L]] / columns[[1L]]
  reportColumns("Ten times the cells, on 4,000 genes (seconds; peak GB)", columns, secondsAndPeak)
}

benchProductShapes <- function() {
  shapes <- list(
    `Sparse: 100 counts a cell` = list(depth = 100),
    `Deep: 200,000` = list(depth = 2e5),
    `30 genes` = list(nGenes = 30),
    `500 samples` = list(nSamples = 500)
  )
  abundance <- alist(`runAbundance()` = runAbundance(matrix(stats::rnorm(1e5), 1e4), sample, as.integer(sample) %% 2L))
  columns <- lapply(shapes, timeCalls, calls = c(fitCalls, abundance))
  reportColumns("Other inputs of 10,000 cells (seconds; peak GB)", columns, secondsAndPeak)
}

longCalls <- alist(
  local = fitLocal(x),
  dewakss = fitDewakss(x),
  `posterior, gates and tails` = fitPosterior(x, "zinbvcp", tails = "bnb", components = 4L),
  SVI = fitPosterior(x[, 1:5000], inference = "svi"),
  NUTS = fitPosterior(x[, 1:500], inference = "mcmc"),
  decipher = fitDecipher(x),
  vae = fitVae(x),
  compareDenoisers = compareDenoisers(x),
  choosePCs = choosePCs(x),
  `dense draws` = drawCounts(x, knownPosterior(1, 0.01, 0.1), 3L, output = "dense"),
  geneCorrelations = geneCorrelations(x, 1:4000, fit = knownPosterior(1, 0.01, 0.1)),
  `on disk` = fitLocal(stored),
  sampleDensity = sampleDensity(points, rep_len(1:6, 1e5), variance = 1),
  runAbundance = runAbundance(points, rep_len(1:6, 1e5), rep_len(1:2, 1e5)),
  exportH5AD = exportH5AD(lazy, file.path(tempdir(), "limpid.h5ad"))
)

# A check as much as a timing: it fails if a thread or a file is left.
benchProductInterrupts <- function() {
  reportTable(
    "Interrupts, at 0.5 and 1.5 s",
    c("Call", "Longest wait (s)", "Threads left", "Files left", "Memory left (MB)")
  )
  work <- function(calls) {
    options(limpid.maxSparse = 0)
    x <- SingleCellExperiment::counts(mockCells(3e4, 4000, output = "lazy", seed = 1L))
    inputs <- list(
      x = x,
      stored = exportH5AD(x, tempfile()),
      lazy = denoise(x, "posterior", output = "lazy"),
      points = matrix(stats::rnorm(2e6), 1e5)
    )
    state <- function() {
      gc()
      files <- length(dir("/proc/self/fd")) + length(dir(tempdir(), "limpid", all.files = TRUE))
      c(processStatus("Threads"), files, processStatus("VmRSS") / 1e6)
    }
    wait <- function(call, delay) {
      system(sprintf("(sleep %f; kill -INT %d)", delay, Sys.getpid()), wait = FALSE)
      started <- Sys.time()
      tryCatch(interrupt = function(condition) as.double(Sys.time() - started, "secs") - delay, {
        suppressMessages(eval(call, inputs))
        stop("finished before the interrupt: ", deparse(call))
      })
    }
    vapply(calls, FUN.VALUE = double(4L), function(call) {
      before <- state()
      c(max(wait(call, 0.5), wait(call, 1.5)), state() - before)
    })
  }
  found <- measure(longCalls, work, function(result, input) result, repeats = 1L)$score
  for (call in colnames(found)) {
    reportRow(call, round(found[, call], c(2L, 0L, 0L, 0L)))
  }
  stopifnot(found[2:3, ] <= 0)
}

benchProductStart <- function() {
  reportTable("From a fresh R (seconds, median of three)", c("Step", "Seconds"))
  file <- tempfile()
  saveRDS(readSet("pbmc3k"), file, compress = FALSE)
  imports <- setdiff(names(getNamespaceImports("limpid")), c("", "base"))
  steps <- list(
    `The packages that NAMESPACE imports from` = function(file, imports) lapply(imports, loadNamespace),
    `library(limpid)` = function(file, imports) library(limpid),
    `That, and denoise() of pbmc3k` = function(file, imports) dim(limpid::denoise(readRDS(file)))
  )
  for (step in names(steps)) {
    run <- function() {
      callr::r(function(step, ...) system.time(step(...))[["elapsed"]], list(steps[[step]], file, imports))
    }
    reportRow(step, figure(stats::median(replicate(3L, run()))))
  }
}

# Each whole call is set against the work of its one hot kernel, so the shares are lower bounds.
benchProductKernels <- function() {
  counts <- SingleCellExperiment::counts(mockCells(1e4, 2000, output = "lazy", seed = 1L))
  limits <- measurePython("limits", counts[1:2, 1:2], threads = threads, pins = "anndata")
  reportTable(
    paste0("Kernels, against ", figure(limits$flops / 1e9), " GFLOP/s and ", figure(limits$bytes / 1e9), " GB/s"),
    c("Kernel", "Seconds", "Rate", "Share of the limit")
  )
  points <- matrix(stats::rnorm(2e4 * 60), 2e4)
  report <- function(kernel, amount, unit, work) {
    seconds <- stats::median(replicate(3L, timed(work())$seconds))
    rate <- paste(figure(amount / seconds / 1e9), c(flops = "GFLOP/s", bytes = "GB/s")[[unit]])
    reportRow(kernel, figure(seconds), rate, paste0(round(100 * amount / seconds / limits[[unit]]), "%"))
  }
  report("Exact neighbours, 60 dimensions", 2 * 61 * 2e4^2, "flops", function() {
    native("native_neighbors", embedding = points, others = 30L, metric = "euclidean", search = "exact")
  })
  report("Densities, 10 dimensions", 4 * 10 * 2e4^2, "flops", function() {
    sampleDensity(points[, 1:10], rep_len(1:10, 2e4), variance = 1)
  })
  entries <- length(counts@x)
  report("VAE, 5 epochs", 4.5 * (512 * entries + 768 * prod(dim(counts))), "flops", function() {
    fitVae(counts, epochs = 5L, verbose = FALSE)
  })
  # A step reads and writes each weight of the first layers, and its two moments.
  report("Decipher, 5 epochs", 4.5 * 1e4 / 64 * 256 * 2000 * 24, "bytes", function() {
    fitDecipher(counts, epochs = 5L, verbose = FALSE)
  })
  # Lanczos takes at least 456 vectors through the matrix and back.
  values <- freemanTukey(counts)
  report("Sparse products, PCA", 2 * 2 * 456 * entries, "flops", function() {
    native("native_pca", values = values, pcs = 50L)
  })
  posterior <- fitPosterior(counts)
  report("Posterior means", 8 * prod(dim(counts)) + 12 * entries, "bytes", function() denoise(counts, posterior))
  # Each value sums some 125 neighbours' counts, of a byte each.
  local <- fitLocal(counts)
  report("Local means", 125 * prod(dim(counts)), "bytes", function() denoise(counts, local))
}
