cells <- smallCells()
SummarizedExperiment::assay(cells, "truth") <- NULL
counts <- smallCounts()
result <- denoised(cells)
embedded <- runTrajectory(smallDecipher(cells), "cellType", c("stem", "fateA"), name = "toA")
test <- function(x, ...) runAbundance(x, "sample", "condition", dimred = "decipherZ", ..., verbose = FALSE)
tested <- test(embedded)
bare <- function(x) `dimnames<-`(x, list(NULL, NULL))

test_that("an assay of any form is current, a subset, combined, stale or not limpid's", {
  forms <- list(
    result,
    denoised(cells, output = "lazy"),
    denoised(cells, summary = "sample", seed = 1L),
    denoised(cells, output = "hdf5", path = withr::local_tempfile())
  )
  for (x in forms) {
    values <- as.matrix(assayOf(x))
    found <- list(
      current = x,
      current = bare(x)[, 90:1],
      current = bare(x)[120:1, ],
      current = withAssay(x, "denoised", values),
      subset = x[5:9, 40:31],
      subset = bare(x)[100:11, ],
      combined = x[, c(1:9, 1L)],
      combined = BiocGenerics::cbind(x, x[, 1:5]),
      stale = withAssay(x, "counts", 2 * counts),
      stale = withAssay(x, "counts", counts[120:1, ]),
      foreign = withAssay(x, "denoised", assayOf(x) + 1),
      foreign = withAssay(x, "denoised", NULL),
      foreign = BiocGenerics::cbind(withAssay(x, "denoised", values), withAssay(cells, "denoised", values + 1))
    )
    expect_identical(unname(vapply(found, standingOf, "")), names(found))
  }
  expect_identical(standingOf(bare(result)[seq(119L, 1L, -2L), 80:21]), "subset")
})

test_that("the smallest edit of a dense assay makes it the user's", {
  values <- assayOf(result)
  one <- withAssay(result, "denoised", replace(values, 5000L, 0))
  few <- withAssay(result[2:3, 2:20], "denoised", values[2:3, 2:20] * (1 + 1e-12))
  for (x in list(one, few)) {
    expectRefusal(denoised(x), "Choose another `name`")
    expectRefusal(plotDenoised(x), "edited or replaced")
    expectRefusal(getFit(x, "denoised"), "edited or replaced")
    expectRefusal(varianceSpectrum(x), "edited or replaced")
    expect_named(exportedAs(x), c("name", "scale"))
  }
  expect_warning(page <- reportOf(one), "cannot show \"denoised\"")
  expect_match(page, "not limpid's")
  expect_false(grepl("mean by posterior", page))
})

test_that("what the user put beside a result is not replaced with it", {
  x <- denoised(cells, genes = 1:5)
  inner <- SingleCellExperiment::altExp(x)
  SingleCellExperiment::altExp(x) <- withAssay(inner, "scaled", assayOf(inner) - 1)
  expectRefusal(denoised(x), "also holds \"scaled\"")
  expect_s3_class(plotDenoised(x), "ggplot")
  inner$cluster <- cells$cellType
  SingleCellExperiment::altExp(x) <- SummarizedExperiment::`rowData<-`(inner, value = data.frame(note = 1:5))
  again <- SingleCellExperiment::altExp(denoised(x, genes = c(6L, 4L, 2L)))
  expect_identical(SummarizedExperiment::rowData(again)$note, c(NA, 4L, 2L))
  expect_identical(again$cluster, cells$cellType)
  expectRefusal(denoised(x), "also holds \"cluster\", \"note\"")
})

test_that("values that were given for each cell follow the cells when a record is repeated", {
  again <- function(export, x, kind) {
    do.call(export, c(list(x, verbose = FALSE), .readLedger(x)[[kind]][[1L]]$arguments))
  }
  x <- runAbundance(embedded, cells$sample, cells$condition, dimred = "decipherZ", verbose = FALSE)[, 90:1]
  # Single precision sums the cells in their new order.
  expect_equal(again(runAbundance, x, "abundance")$abundance.effect, x$abundance.effect, tolerance = 1e-3)
  x <- runTrajectory(embedded, cells$cellType, c("stem", "fateA"), cells = 1:70, name = "toA")[, 90:1]
  expect_equal(again(runTrajectory, x, "trajectories")$toA.time, x$toA.time)
  x <- denoised(cells, block = cells$condition)[, 90:1]
  expect_equal(assayOf(again(denoise, x, "results")), assayOf(x), tolerance = 1e-5)
  x <- rotateDecipher(embedded, cells$pseudotime)[, 90:1]
  turned <- do.call(rotateDecipher, c(list(embedded[, 90:1]), .readLedger(x)$embeddings[[1L]]$rotationArguments))
  expect_equal(.embeddingIn(turned, "decipherV"), .embeddingIn(x, "decipherV"))
})

test_that("a test is stale once its conditions are corrected", {
  x <- tested
  x$condition <- ifelse(x$condition == "treated", "control", "treated")
  expect_identical(standingOf(x, "abundance", "abundance"), "stale")
  expect_warning(summarizeAbundance(x, "cellType"), "other values of \"condition\"")
})

test_that("any delayed edit of a lazy assay makes it the user's", {
  x <- denoised(cells, output = "lazy")
  values <- assayOf(x)
  top <- max(as.matrix(values))
  values[2L, 2L] <- 99
  for (edited in list(values, DelayedArray::pmin2(assayOf(x), top - 1e-6))) {
    expect_identical(standingOf(withAssay(x, "denoised", edited)), "foreign")
  }
})

test_that("the file behind a result is missed when it is gone, and when it holds another", {
  path <- withr::local_tempfile()
  x <- denoised(cells, output = "hdf5", path = path)
  Sys.setFileTime(path, Sys.time() - 100)
  expect_identical(assayOf(materialize(x)), assayOf(result))
  unlink(path)
  for (use in list(plotDenoised, exportedAs, varianceSpectrum, materialize)) {
    expectRefusal(use(x), "which is gone")
  }
  expect_warning(reportOf(x), "which is gone")
  denoised(cells, scale = "counts", output = "hdf5", path = path)
  expectRefusal(materialize(x), "has changed since")
  expectRefusal(exportedAs(x), "has changed since")
})

test_that("repeated cells and genes keep their result through materialize()", {
  x <- result[c(1:120, 3L), c(1:90, 1:20)]
  expect_identical(standingOf(materialize(x)), standingOf(x))
  expect_identical(plotDenoised(materialize(x[1:120, ]), 5L)$data, plotDenoised(x[1:120, ], 5L)$data)
})

test_that("a stored fit knows renamed cells among fewer genes by its result", {
  x <- result[1:50, 90:11]
  colnames(x) <- paste0("run1_", colnames(x))
  expect_equal(unname(assayOf(denoise(x, from = "posterior", verbose = FALSE))), unname(assayOf(x)))
})

test_that("a record repeats a call that was given a fit", {
  shallow <- cells[1:100, order(Matrix::colSums(counts))[1:30]]
  calls <- list(
    denoised(shallow, getFit(result)),
    denoised(shallow, getFit(result), scale = "counts"),
    denoised(embedded, getFit(result), name = "decipher")
  )
  for (x in calls) {
    arguments <- S4Vectors::metadata(x)$limpid.results[[1L]]$arguments
    again <- do.call(denoise, c(list(x, verbose = FALSE), arguments))
    expect_equal(assayOf(again, arguments$name), assayOf(x, arguments$name))
  }
})

test_that("patterns and covariances go by the names that genes have now", {
  x <- embedded
  rownames(x)[1:60] <- paste0("SYMBOL", 1:60)
  before <- genePatterns(embedded, genes = c(3L, 70L), seed = 1L)
  before$gene[before$gene == rownames(embedded)[3L]] <- "SYMBOL3"
  for (genes in list(c(3L, 70L), rownames(x)[c(3L, 70L)], rownames(embedded)[c(3L, 70L)])) {
    expect_identical(genePatterns(x, genes = genes, seed = 1L), before)
  }
  swapped <- `rownames<-`(embedded, replace(rownames(embedded), 5:6, rownames(embedded)[6:5]))
  expect_identical(genePatterns(swapped, genes = 5L)$mean, genePatterns(embedded, genes = 5L)$mean)
  expectRefusal(genePatterns(x[1:100, ], genes = "SYMBOL3"), "both renamed and moved")
  expect_identical(geneCovariances(x)$gene, rownames(x)[match(geneCovariances(embedded)$gene, rownames(embedded))])
})

test_that("an export names no source for a layer whose counts were replaced", {
  path <- withr::local_tempfile(fileext = ".h5ad")
  expect_warning(exportH5AD(withAssay(result, "counts", counts[, 90:1]), path), "names no source")
  expect_false("source" %in% names(rhdf5::h5read(path, "uns/limpid/assays/denoised")))
})

test_that("draws are exported with their own cells, genes and counts", {
  x <- bare(result)
  x$number <- 1:90 + 0
  SummarizedExperiment::rowData(x)$number <- 1:120 + 0
  for (cells in list(90:1, 7:3)) {
    path <- withr::local_tempfile(fileext = ".h5ad")
    exportH5AD(x, path, draws = drawCounts(x, genes = 120:1, cells = cells, verbose = FALSE))
    expect_equal(c(rhdf5::h5read(path, "obs/number")), cells)
    expect_equal(c(rhdf5::h5read(path, "var/number")), 120:1)
    expect_equal(c(rhdf5::h5read(path, "layers/original_counts/data")), counts[120:1, cells]@x)
  }
  draws <- drawCounts(result, cells = 5:9, verbose = FALSE)
  expectRefusal(exportH5AD(withAssay(result, "counts", smallCounts(2L)), tempfile(), draws = draws), "other counts")
  expect_true(file.exists(exportH5AD(result[, 20:1], withr::local_tempfile(), draws = draws)))
})

test_that("logcounts that were normalised again are not exported as denoised", {
  x <- withAssay(denoised(cells, name = "logcounts"), "logcounts", log2(1 + counts))
  expect_identical(exportedAs(x, "logcounts"), list(logBase = 2, name = "logcounts", scale = "log"))
  expect_warning(exportedAs(withAssay(result, "counts", 2 * counts)), "no `original_counts`")
})

test_that("draws are exported as limpid's only while they are", {
  x <- bare(result)
  draws <- drawCounts(x, n = 2L, seed = 1L, verbose = FALSE)
  path <- file.path(withr::local_tempdir(), "draw.h5ad")
  expectRefusal(exportH5AD(x[, 90:1], path, draws = draws), "has changed since")
  draws[1:2] <- list(draws[[2L]], draws[[1L]] + 1)
  notes <- lapply(exportH5AD(draws, path), rhdf5::h5read, "uns")
  expect_identical(c(notes[[1L]]$scribe_denoising$parameter_source), "posterior_sample_1")
  expect_null(notes[[2L]]$scribe_denoising)
})

test_that("observed values stay on the result's scale, with or without names", {
  expected <- log2(1 + counts[7L, ] / Matrix::colSums(counts) * mean(Matrix::colSums(counts)))
  sorted <- order(Matrix::colSums(counts))
  renormalised <- SingleCellExperiment::`sizeFactors<-`(result, value = 1:90 / 30)
  for (x in list(bare(result), renormalised, bare(denoised(cells, "local", output = "lazy")))) {
    expect_equal(c(shownValues(plotDenoised(x[-1L, sorted], 6L), 1L)), unname(expected[sorted]))
  }
  some <- bare(denoised(bare(cells), genes = c(9L, 7L)))
  expect_equal(c(shownValues(plotDenoised(some[, sorted], 2L), 1L)), unname(expected[sorted]))
  both <- BiocGenerics::cbind(denoised(cells[, 1:30]), result)
  expect_equal(shownValues(plot <- plotDenoised(both, 7L), 1L)[-(1:30)], unname(expected))
  expect_match(plot$labels$caption, "Combined from 2 results")
  expectRefusal(plotDenoised(BiocGenerics::cbind(linear(cells), result)), "other methods, scales or genes")
})

test_that("embeddings, columns and fits are judged as assays are", {
  states <- function(x) {
    kinds <- c(decipher = "fits", decipher = "embeddings", toA = "trajectories", abundance = "abundance")
    unname(mapply(standingOf, names(kinds), kinds, MoreArgs = list(x = x)))
  }
  expect_identical(states(bare(tested)[, 90:1]), rep("current", 4L))
  expect_identical(states(rotateDecipher(tested, "pseudotime")), rep("current", 4L))
  expect_identical(states(rotateDecipher(bare(tested)[, 80:1], "pseudotime")), rep("subset", 4L))
  expect_identical(states(BiocGenerics::cbind(tested, tested[, 1:9])), rep("combined", 4L))
  expect_identical(states(withAssay(tested, "counts", 2 * counts))[1:2], c("stale", "stale"))
  expectRefusal(geneCovariances(withAssay(tested, "counts", 2 * counts)), "no longer holds the counts")
  moved <- withSpace(withSpace(tested, "decipherZ", cbind(1:90, 0)), "decipherV", cbind(1:90, 0))
  expect_identical(states(moved), c("current", "foreign", "stale", "stale"))
  tested$toA.time <- tested$toA.time / 2
  tested$abundance.fdr <- rev(tested$abundance.fdr)
  expect_identical(states(tested)[3:4], c("foreign", "foreign"))
})

test_that("embeddings and columns that the user changed are never replaced, or read as limpid's", {
  x <- withSpace(tested, "decipherV", spaceOf(tested, "decipherV") * 2)
  expectRefusal(smallDecipher(x), "\"decipherV\" that limpid has no record")
  expectRefusal(rotateDecipher(x, "pseudotime"), "edited or replaced")
  expectRefusal(plotTrajectory(x), "has been replaced since")
  x <- runTrajectory(x, "cellType", c("stem", "fateA"), name = "toA")
  expect_identical(plotTrajectory(x)$labels$title, "An edited map")
  expectRefusal(genePatterns(x), "cannot decode")

  x <- tested
  x$toA.time <- x$abundance.p <- 1:90
  expectRefusal(runTrajectory(x, "cellType", c("stem", "fateB"), name = "toA"), "\"toA.time\"")
  expectRefusal(test(x), "\"abundance.p\"")
  expectRefusal(summarizeAbundance(x, "cellType"), "edited or replaced")
  expect_warning(x <- smallDecipher(x, seed = 2L), "were removed: \"toA\"")
  expect_identical(x$toA.time, 1:90)
  tested$sample <- rev(tested$sample)
  expectRefusal(summarizeAbundance(tested, "cellType"), "not those that were tested")
})

test_that("calls are not drawn on an embedding that was made after the test", {
  expect_warning(x <- smallDecipher(tested, seed = 2L), "were removed")
  expectRefusal(plotDiffAbundance(x), "replaced after the test")
  expect_match(plotDiffAbundance(x, "decipherZ")$labels$caption, "replaced since: \"decipherZ\"")
  points <- cbind(sin(1:90), cos(1:90))
  density <- function(x, dimred) sampleDensity(x, "sample", dimred = dimred)
  expect_identical(density(withSpace(embedded, "decipherZ", points), "decipherZ"), density(embedded, points))
})

test_that("a stored network serves any subset of its cells, and denoise() never replaces it", {
  whole <- assayOf(denoised(embedded, "decipher"))
  for (x in list(embedded, bare(embedded))) {
    part <- denoised(x[, 9:5], "decipher")
    expect_identical(unname(assayOf(part)), unname(whole[, 9:5]))
    expect_identical(getFit(part), getFit(embedded))
  }
  other <- denoised(embedded, "decipher", epochs = 2L)
  expect_identical(getFit(other, "denoised")$settings$epochs, 2L)
  expect_identical(getFit(other, "decipher"), getFit(embedded))
  expect_identical(genePatterns(other, seed = 1L), genePatterns(embedded, seed = 1L))
  expect_named(.readLedger(denoised(other))$fits, c("decipher", "posterior"))
  expect_identical(getFit(denoised(embedded, name = "decipher"), "decipher"), getFit(embedded))
})

test_that("getFit() gives the fit that made a result, or none", {
  expect_warning(x <- smallDecipher(denoised(embedded, "decipher"), seed = 2L), "were removed")
  expect_identical(standingOf(x), "stale")
  expectRefusal(getFit(x, "denoised"), "replaced or removed")

  x <- denoise(denoised(cells, name = "mine"), from = "mine")
  x <- denoised(x, name = "mine", sharedP = TRUE)
  expect_identical(getFit(x, "denoised"), getFit(result))
  expect_length(coef(getFit(x, "mine"))$p, 1L)
  both <- BiocGenerics::cbind(denoised(smallCells(2L)[, 1:9])[, 1:9] |> withAssay("truth", NULL), result)
  expectRefusal(getFit(both, "denoised"), "2 different fits")
  expect_identical(getFit(both[, -(1:9)], "denoised"), getFit(result))
})

test_that("any edit of a fit is refused", {
  fit <- getFit(result)
  reversed <- list(c("data", "genes"), "capture", c("data", "cellTotals"))
  for (field in reversed) {
    edited <- fit
    edited[[field]] <- rev(fit[[field]])
    expectRefusal(denoise(counts[, 1:50], edited), "damaged")
  }
  network <- getFit(embedded)
  network$rotation$signs[1L] <- -1
  expectRefusal(predict(network, counts), "damaged")
})

test_that("a local or DEWAKSS fit serves its cells and genes in any order", {
  order <- withr::with_seed(1L, sample(90L))
  fractional <- counts
  fractional[1:5, ] <- counts[1:5, ] / 2
  for (method in c("local", "dewakss")) {
    x <- suppressWarnings(denoised(withAssay(cells, "counts", fractional), method, block = "condition", seed = 1L))
    again <- function(x, ...) unname(as.matrix(assayOf(suppressWarnings(denoised(x, NULL, from = method, ...)))))
    expected <- unname(assayOf(x))
    expect_identical(again(x[120:1, order]), expected[120:1, order])
    expect_identical(again(bare(x)[, order], output = "lazy"), expected[, order])
    expectRefusal(suppressWarnings(denoised(x[, c(1L, 1:89)], NULL, from = method)), "then subset")
  }
  expect_identical(standingOf(denoised(x[, order], NULL, from = "dewakss", output = "lazy")[, 1:9]), "subset")
  graph <- function(x) {
    SingleCellExperiment::colPair(SingleCellExperiment::`colPair<-`(x, "g", value = getGraph(x)), "g", TRUE)
  }
  expect_identical(graph(x[, order]), graph(x)[order, order])
})

test_that("drawCounts() takes cells, and that changes no value", {
  x <- denoised(cells, "local")
  x$isStem <- x$cellType == "stem"
  draw <- function(x, ...) as.matrix(drawCounts(x, n = 2L, seed = 1L, verbose = FALSE, ...)[[2L]])
  whole <- draw(x)
  expect_identical(draw(x, cells = c(9, 2, 9), output = "lazy"), whole[, c(9L, 2L, 9L)])
  expect_identical(draw(x, cells = "isStem"), whole[, x$isStem])
  expect_identical(draw(x[, 90:1], cells = "cell07", genes = 3:2), whole[3:2, 7L, drop = FALSE])
  expectRefusal(draw(x, cells = "nobody"), "\"nobody\"")
})

test_that("a record holds what repeats its call, and what it warned of", {
  repeated <- function(export, x, kind, name) do.call(export, c(list(x), .readLedger(x)[[kind]][[name]]$arguments))
  withr::local_options(knitr.in.progress = TRUE)
  x <- denoise(cells, "posterior", "sample", genes = 9:2, components = 2L, block = "condition")
  expect_identical(repeated(denoise, x, "results", "denoised"), x)
  x <- denoise(cells, fitDewakss(cells), scale = "input")
  expect_identical(assayOf(repeated(denoise, x, "results", "denoised")), assayOf(x))
  x <- runVae(cells, batch = "sample", epochs = 2L)
  expect_identical(repeated(runVae, x, "embeddings", "vae"), x)
  expect_identical(repeated(runTrajectory, embedded, "trajectories", "toA"), embedded)

  age <- as.double(embedded$sample)^2
  tests <- list(
    test(embedded, covariates = data.frame(age), maxCells = 5L, totals = 2 * table(embedded$sample)),
    runAbundance(embedded, "sample", NULL, "conditiontreated", "decipherZ", design = ~ log(age) + condition)
  )
  for (x in tests) {
    expect_identical(.readLedger(x)$abundance$abundance$variables$age, (1:6)^2)
    expect_identical(repeated(runAbundance, x, "abundance", "abundance")$abundance.p, x$abundance.p)
  }

  expect_warning(x <- denoise(cells, "vae", subsetRow = 11:120, epochs = 1L), "observed values are kept")
  expect_match(.readLedger(x)$results$denoised$warnings, "observed values are kept")
  expect_match(reportOf(x), "Warning: The network was not fitted on")
})

test_that("a source file that has changed is an error, and one that was only copied or added to is not", {
  path <- withr::local_tempfile(fileext = ".h5ad")
  exportH5AD(embedded, path)
  rhdf5::h5errorHandling("normal")
  opened <- SingleCellExperiment::SingleCellExperiment(list(counts = HDF5Array::H5SparseMatrix(path, "X")))
  objects <- list(denoised(path), denoised(opened[, -1L]), runVae(path, epochs = 1L, verbose = FALSE), test(path))
  rhdf5::h5write(1:3, path, "uns/more")
  expect_identical(assayOf(denoised(objects[[1L]])), assayOf(result))

  exportH5AD(cells[, order(cells$cellType)], path, overwrite = TRUE)
  for (x in objects) {
    expectRefusal(denoised(x), "has changed since")
    expectRefusal(materialize(x), "has changed since")
    expectRefusal(exportH5AD(x, withr::local_tempfile()), "has changed since")
  }
  expectRefusal(plotDenoised(objects[[1L]]), "has changed since")
})

test_that("after materialize() an object needs no file but its own, and holds nothing of other cells' values", {
  paths <- withr::local_tempfile(fileext = c(".h5ad", ".h5", ".rds", ".result.h5"))
  x <- denoised(exportH5AD(cells, paths[1L]), output = "lazy")
  x <- denoised(x, output = "hdf5", path = paths[4L], name = "written")
  whole <- materialize(x[1:4, 2:4])
  moved <- materialize(x, paths[2L])
  unlink(paths[c(1L, 4L)])
  # Bioconductor's own, where there is one.
  get("saveRDS", asNamespace("SummarizedExperiment"))(whole, paths[3L])
  expect_identical(assayOf(readRDS(paths[3L]), "counts"), counts[1:4, 2:4])
  expect_identical(as.matrix(assayOf(moved, "counts")), as.matrix(counts))
  expect_identical(
    c(standingOf(bare(whole)), standingOf(moved), standingOf(moved, "written")),
    c("subset", rep("current", 2L))
  )
  expect_true(all(unlist(.readLedger(whole)$results$denoised$signature$probes) %in% assayOf(whole)))
  expect_identical(assayOf(denoised(withAssay(x, "counts", counts), name = "written"), "written"), assayOf(result))
})

test_that("merged Seurat objects keep what is limpid's apart from what is not", {
  parts <- lapply(list(1:40, 41:90), function(cells) withEmbedding(smallSeurat(counts[, cells])))
  run <- function(x) {
    runAbundance(denoised(x), rep_len(1:6, ncol(x)), rep_len(1:2, ncol(x)), dimred = "xy", verbose = FALSE)
  }
  merged <- suppressWarnings(merge(run(parts[[1L]]), run(parts[[2L]]), add.cell.ids = c("a", "b")))
  expect_identical(standingOf(merged), "combined")
  expected <- log1p(1e4 * counts[7L, ] / Matrix::colSums(counts))
  expect_equal(c(shownValues(plotDenoised(merged, "gene007"), 1L)), unname(expected))
  expectRefusal(summarizeAbundance(merged, "sample"), "tested apart")
  expect_identical(standingOf(run(withEmbedding(merged))), "current")

  mine <- withAssay(parts[[2L]], "denoised", as.matrix(counts[, 41:90]) + 0.5)
  expectRefusal(denoised(suppressWarnings(merge(denoised(parts[[1L]]), mine))), "Choose another `name`")
})

test_that("cells without a label are a group of their own", {
  tested$cellType[1L] <- NA
  tested$text <- replace(as.character(tested$cellType), 2L, "")
  summary <- summarizeAbundance(tested, "text")
  expect_identical(summary$cells[summary$group == "(no label)"], 2L)
  expect_equal(summary$effect[summary$group == "(no label)"], mean(tested$abundance.effect[1:2]))
  expect_identical(sum(plotDiffAbundance(tested, by = "cellType")$data$y == "(no label)"), 1L)
  result$cellType[1L] <- NA
  expect_identical(nrow(ggplot2::layer_data(plotDenoised(result, 1L, "cellType"))), 180L)
  expect_match(reportOf(tested, by = "cellType"), "<td>(no label)</td>", fixed = TRUE)
  expect_true(is.na(runTrajectory(tested, "cellType", levels(tested$cellType))$trajectory.time[1L]))
})

test_that("ids of 16 digits are different labels", {
  embedded$long <- 1234567890123450 + as.integer(embedded$sample)
  embedded$side <- 2e15 + as.integer(embedded$condition)
  x <- runAbundance(embedded, "long", "side", 2e15 + 2:1, "decipherZ", verbose = FALSE)
  expect_identical(x$abundance.p, tested$abundance.p)
  expect_true("share.1234567890123456" %in% names(summarizeAbundance(x, "side")))
  expect_identical(linear(counts, block = embedded$long), linear(counts, block = embedded$sample))
})
