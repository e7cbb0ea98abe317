# Four samples in two conditions, which differ in the first genes, and one sample that differs in the next.
labelledCounts <- remembered(function() {
  withr::local_seed(1L)
  sce <- mockCells(nCells = 340L, nGenes = 100L, depth = 600, nSamples = 4L, seed = 1L)
  counts <- as.matrix(SingleCellExperiment::counts(sce))
  counts <- raised(counts, 1:6, which(sce$condition == "treated"), 2)
  counts <- raised(counts, 5:9, which(sce$sample == "sample1"), 3)
  counts <- raised(counts, 10:12, which(sce$sample == "sample2" & sce$cellType == "stem"), 5)
  SingleCellExperiment::counts(sce) <- counts
  sce[rowSums(counts) > 0, ]
})

groupsOf <- function(x, ...) fitLocal(x, verbose = FALSE, ...)$settings$groups

test_that("with groups, means equal the dense definition, also when sums rest on a sample of the cells", {
  sce <- labelledCounts()
  expectDefinition <- function(fit, levels) {
    moving <- Filter(function(level) length(level$genes) > 0L, fit$blocks[[1L]]$corrections$groups$levels)
    expect_gte(length(moving), levels)
    expected <- mixed(densePosterior(assayOf(sce, "counts"), fit), function(part) part$shape * part$scale)
    expect_lt(largestRelativeError(linear(assayOf(sce, "counts"), fit), expected), 2e-3)
  }
  expectDefinition(fitLocal(sce, pcs = 3L, groups = c("sample", "cellType"), verbose = FALSE), 4L)
  withr::local_options(limpid.exactCells = 200L)
  sampled <- fitLocal(sce, pcs = 3L, verbose = FALSE)
  expect_lt(sum(sampled$blocks[[1L]]$corrections$isCounted), 260L)
  expectDefinition(sampled, 3L)
})

test_that("on real counts, a few genes that differ between conditions are kept, given only the samples", {
  withr::local_seed(2L)
  samples <- sample(16L, 2000L, replace = TRUE)
  genes <- 300L + sample(100L, 20L)
  counts <- raised(realBed(), genes, which(samples <= 8L), 2)
  kept <- function(fit) changeKept(linear(counts, fit, genes = genes), counts, genes, which(samples <= 8L))
  fit <- fitLocal(counts, groups = samples, verbose = FALSE)
  expect_gt(kept(fit), 0.85)
  expect_lt(kept("local"), 0.3)
  groups <- fit$blocks[[1L]]$corrections$groups
  halves <- groups$levels[[1L]]$classes[groups$samples + 1L]
  expect_equal(abs(stats::cor(halves, samples <= 8L)), 1)
})

test_that("labels that mean nothing change next to nothing", {
  counts <- assayOf(labelledCounts(), "counts")
  labels <- withr::with_seed(3L, sample(6L, ncol(counts), replace = TRUE))
  change <- abs(log(linear(counts, "local", groups = labels) / linear(counts, "local")))
  expect_lt(mean(change), 0.005)
})

test_that("one cell's high count is not taken for a difference between groups", {
  counts <- assayOf(labelledCounts(), "counts")
  counts[20:21, ] <- 0
  counts[21L, seq(10L, 330L, 20L)] <- 1
  counts[20:21, 5L] <- c(34, 200)
  values <- function(groups) linear(counts, "local", groups = groups, genes = 20:21)[, 5L]
  expect_equal(values(labelledCounts()$sample), values(FALSE), tolerance = 0.05)
})

test_that("distinct cells on a panel of variable genes are not taken for copies", {
  counts <- readShared("kang_2cond")[, 1:1000]
  means <- Matrix::rowMeans(counts)
  variable <- order(Matrix::rowMeans(counts^2) / pmax(means, 1e-9) - means, decreasing = TRUE)
  expect_no_warning(fitLocal(counts[variable[1:200], ], verbose = FALSE))
  expect_no_warning(fitLocal(counts[variable[1:200], ], folds = 1L, pcs = 2L, verbose = FALSE))
})

test_that("groups default to the object's own samples", {
  sce <- smallCells()
  expect_identical(groupsOf(sce), data.frame(sample = droplevels(sce$sample)))
  expect_message(fit <- fitLocal(sce), "groups of \"sample\"", fixed = TRUE)
  expect_output(print(fit), "groups of \"sample\"", fixed = TRUE)
  expect_identical(assayOf(linear(sce, "local")), linear(smallCounts(), "local", groups = sce$sample))
  expect_identical(assayOf(linear(sce, "local", groups = FALSE)), linear(smallCounts(), "local"))
  expect_null(groupsOf(sce, block = "sample"))

  withColumns <- function(...) {
    SummarizedExperiment::colData(sce) <- S4Vectors::DataFrame(..., row.names = colnames(sce), check.names = FALSE)
    names(groupsOf(sce))
  }
  two <- rep(1:2, 45L)
  expect_identical(withColumns(orig.ident = two, Sample_ID = two), "Sample_ID")
  expect_identical(withColumns(SAMPLE = two, sample = two), "sample")
  for (unusable in list("one", c(NA, two[-1L]), c("", two[-1L]), rep(1:10, 9L), I(as.list(two)), I(cbind(two, two)))) {
    expect_identical(withColumns(sample = unusable, orig.ident = two), "orig.ident")
  }
  expect_null(withColumns(donor = two))
})

test_that("two labels are taken in any form, and a condition in either order", {
  sce <- labelledCounts()
  values <- function(groups) assayOf(linear(sce, "local", groups = groups, genes = NULL))
  expected <- values(c("sample", "condition"))
  expect_identical(values(c("condition", "sample")), expected)
  expect_identical(values(list("sample", sce$condition)), expected)
  expect_identical(values(SummarizedExperiment::colData(sce)[rev(colnames(sce)), c("sample", "condition")]), expected)
  expect_identical(values(list("sample", as.integer(sce$sample))), values("sample"))

  named <- denoise(sce, groups = list(sce$sample, type = sce$cellType), verbose = FALSE)
  arguments <- S4Vectors::metadata(named)$limpid.results$denoised$arguments
  again <- do.call(denoise, c(list(sce[, rev(colnames(sce))]), arguments, verbose = FALSE))
  expect_identical(getFit(again)$settings$groups$type, rev(getFit(named)$settings$groups$type))
})

test_that("groups work with blocks, an embedding, lazily and from disk", {
  sce <- labelledCounts()
  counts <- methods::as(assayOf(sce, "counts"), "CsparseMatrix")
  dense <- linear(counts, "local", groups = sce$sample, block = sce$condition, threads = 1L)
  treated <- sce$condition == "treated"
  expect_identical(dense[, treated], linear(counts[, treated], "local", groups = sce$sample[treated], threads = 2L))
  onDisk <- HDF5Array::writeHDF5Array(as.matrix(counts), withr::local_tempfile(), "counts", with.dimnames = TRUE)
  lazy <- linear(onDisk, "local", groups = sce$sample, block = sce$condition, output = "lazy")
  expect_identical(as.matrix(lazy[c(6L, 1L, 6L), c(300L, 2L)]), dense[c(6L, 1L, 6L), c(300L, 2L)])

  # An embedding that knows nothing of the conditions, and two genes with enough molecules to show them.
  blind <- stats::model.matrix(~ sce$cellType) + withr::with_seed(1L, stats::rnorm(ncol(sce), sd = 0.1))
  kept <- function(groups) {
    values <- linear(counts, "local", dimred = unname(blind), groups = groups, genes = c(1L, 4L))
    changeKept(values, as.matrix(counts), c(1L, 4L), which(treated))
  }
  expect_gt(kept(sce$sample), max(0.85, kept(FALSE) + 0.2))
})

test_that("the comparison uses the object's samples, those given, or those of a fit", {
  sce <- labelledCounts()
  counts <- assayOf(sce, "counts")
  gain <- function(x, method = "local", ...) compareDenoisers(x, method, seed = 1L, verbose = FALSE, ...)$gain[3L]
  expected <- gain(sce)
  expect_identical(gain(counts, groups = sce$sample), expected)
  expect_identical(gain(counts, fitLocal(sce, verbose = FALSE)), expected)
  expect_identical(gain(sce, fitLocal(sce, groups = FALSE, verbose = FALSE)), gain(counts))
  expect_gt(expected, gain(sce, groups = FALSE))
})

test_that("unusable groups are refused", {
  sce <- smallCells()
  expectRefusal(groupsOf(sce, groups = "donor"), "not a cell column")
  expectRefusal(groupsOf(sce, groups = c("sample", "condition", "cellType")), "one or two labels")
  expectRefusal(groupsOf(sce, groups = TRUE), "one or two labels")
  expectRefusal(groupsOf(sce, groups = 1:5), "5 values")
  expectRefusal(groupsOf(sce, groups = c(NA, rep(1:2, length.out = 89L))), "missing or empty for 1 cell")
  expectRefusal(groupsOf(sce, groups = seq_len(90L) / 7), "cut a continuous value")
  expectRefusal(denoise(sce, "posterior", groups = "sample"), "groups")
})

test_that("repeated cells are fitted once, and near repeats are warned of", {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 300L, nGenes = 400L, depth = 1500, seed = 1L))
  cells <- c(1:300, 7L, 1:150)
  repeated <- `colnames<-`(counts[, cells], NULL)
  expect_message(fit <- fitLocal(repeated), "151 cells with the very counts")
  expect_no_warning(once <- linear(counts, "local"))
  expect_identical(unname(linear(repeated, fit)), unname(once[, cells]))
  expect_identical(as.matrix(linear(repeated, fit, output = "lazy")[, 301:303]), linear(repeated, fit)[, 301:303])

  thinned <- function(seed) splitMolecules(counts, 0.8, seed = seed)$train
  expect_warning(fitLocal(unname(cbind(thinned(1L), thinned(2L))), verbose = FALSE), "share their noise")
  # Shallow cells are alike by chance.
  shallow <- matrix(withr::with_seed(1L, stats::rpois(1200L, 0.5)) + c(1, 0, 0, 0), 4L)
  expect_length(fitLocal(shallow, verbose = FALSE)$blocks[[1L]]$cells, 300L)
})

withProgram <- remembered(function() {
  sce <- mockCells(nCells = 600L, nGenes = 400L, depth = 500, seed = 1L)
  counts <- SingleCellExperiment::counts(sce)
  genes <- order(Matrix::rowSums(counts))[101:115]
  counts[genes, 11:16] <- counts[genes, 11:16] + 2
  SingleCellExperiment::counts(sce) <- counts
  # With spare components the PCA would see it.
  list(sce = denoise(sce, pcs = 3L, verbose = FALSE), genes = rownames(sce)[genes], cells = colnames(sce)[11:16])
})

test_that("rare programs are listed by the names that their cells and genes have now", {
  planted <- withProgram()
  sce <- planted$sce
  programs <- rarePrograms(sce)
  expect_named(programs, c("score", "fold", "cells", "genes"))
  expect_identical(rarePrograms(getFit(sce)), programs)
  expect_setequal(programs$cells[[1L]], planted$cells)
  expect_true(all(planted$genes %in% programs$genes[[1L]]))

  changed <- sce[, 600:13]
  colnames(changed) <- paste0("new.", colnames(changed))
  expect_setequal(rarePrograms(changed)$cells[[1L]], paste0("new.", planted$cells[-(1:2)]))
  expect_identical(
    rarePrograms(sce[rownames(sce) != planted$genes[1L], ])$genes[[1L]],
    setdiff(programs$genes[[1L]], planted$genes[1L])
  )
  expect_identical(nrow(rarePrograms(sce[, -(11:16)])), nrow(programs) - 1L)

  expectRefusal(rarePrograms(smallCounts()), "fitLocal()")
  expectRefusal(rarePrograms(smallCells()), "holds no fit")
  expectRefusal(rarePrograms(fitPosterior(smallCounts(), verbose = FALSE)), "has no rare programs")
})

test_that("a program's entries have the same bits in any tile, and shuffled counts have none", {
  planted <- withProgram()
  genes <- c(planted$genes[c(3L, 1L, 3L)], "gene400")
  lazy <- denoise(SingleCellExperiment::counts(planted$sce), getFit(planted$sce), output = "lazy", verbose = FALSE)
  expect_identical(as.matrix(lazy[genes, c(12L, 1L, 11L)]), assayOf(planted$sce)[genes, c(12L, 1L, 11L)])

  shuffled <- withr::with_seed(1L, t(apply(realBed()[, 1:1000], 1L, sample)))
  programs <- rarePrograms(fitLocal(shuffled, block = rep(1:2, 500L), verbose = FALSE))
  expect_named(programs, c("block", "score", "fold", "cells", "genes"))
  expect_identical(nrow(programs), 0L)
})
