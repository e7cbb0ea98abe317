# Each fixture was saved by the release of its format, beside what that release read from it. Never make one again.

readSaved <- function(name, format = 1L) readRDS(test_path("fixtures", paste0(name, "-format-", format, ".rds")))

# Other CPUs round single precision in another order.
expectAsSaved <- function(found, saved, label) expect_equal(found, saved, tolerance = 1e-4, label = label)

test_that("a lazy assay of each method, and local draws, give what they gave", {
  saved <- readSaved("lazy")
  for (kind in names(saved$lazy)) {
    expectAsSaved(as.matrix(saved$lazy[[kind]]), saved$values[[kind]], kind)
  }
  draws <- drawCounts(saved$counts, saved$local, 2L, seed = 1L, verbose = FALSE)
  expectAsSaved(c(draws), unname(saved$values[c("localDraw1", "localDraw2")]), "draws")
})

readingsOf <- function(x) {
  plotted <- function(from, x) plotDenoised(x, "gene03", from = from)$data$value
  list(
    plots = lapply(stats::setNames(nm = c("denoised", "smooth", "decoded")), plotted, x),
    subset = plotted("denoised", x[, 11:30]),
    fit = coef(getFit(x, "denoised")),
    patterns = genePatterns(x, genes = 1L, seed = 1L),
    covariances = geneCovariances(x),
    map = plotTrajectory(x, "control")$data,
    abundance = summarizeAbundance(x, "cellType"),
    calls = plotDiffAbundance(x, fdr = 1)$data
  )
}

for (kind in c("experiment", "seurat")) {
  test_that(paste("every kind of record in a saved", kind, "reads as it did, and can be replaced"), {
    if (kind == "seurat") {
      skip_if_not_installed("SeuratObject")
      kind <- paste0("seurat-", if (hasSeurat5()) 5 else 4)
    }
    saved <- readSaved(kind)
    x <- saved$object
    expectAsSaved(readingsOf(x), saved$readings, kind)
    expect_length(figuresByHeading(expect_silent(reportOf(x))), 13L)

    # A new record beside the old ones leaves them as they were.
    x <- denoise(x, "posterior", name = "later", verbose = FALSE)
    expectAsSaved(readingsOf(x), saved$readings, kind)
    x <- runAbundance(
      denoise(x, pcs = 2, verbose = FALSE),
      "sample",
      "condition",
      dimred = "decipherZ",
      verbose = FALSE
    )
    expect_identical(getFit(x, "denoised")$settings$pcs, 2L)
  })
}

test_that("saved signatures and keys are recognised, without names and in another order", {
  saved <- readSaved("experiment", 2L)
  expectAsSaved(readingsOf(saved$object), saved$readings, "readings")
  x <- `dimnames<-`(saved$object, list(NULL, NULL))[, 48:1]
  ledger <- .readLedger(x)
  expect_true(all(lengths(ledger[.recordKinds]) > 0L))
  for (kind in c("fits", .recordKinds)) {
    expect_identical(unique(vapply(names(ledger[[kind]]), standingOf, "", x = x, kind = kind)), "current", label = kind)
  }
  expect_identical(standingOf(saved$object[2:5, 3:9], "decoded"), "subset")
})

test_that("a saved result keeps its fit and its scale when it is bound to a new one", {
  old <- readSaved("experiment")$object
  SingleCellExperiment::altExps(old) <- NULL
  new <- old[, 1:30]
  colnames(new) <- paste0("new", 1:30)
  new <- denoise(new, pcs = 2, output = "lazy", verbose = FALSE)
  both <- BiocGenerics::cbind(old, new)
  expect_identical(standingOf(both), "combined")
  expect_identical(getFit(both[, 1:48], "denoised"), getFit(old, "denoised"))
  expect_equal(
    shownValues(plotDenoised(both, 3L, from = "denoised"), 1L)[, 1:48],
    c(shownValues(plotDenoised(old, 3L, from = "denoised"), 1L))
  )
})

test_that("a saved data frame of abundance is summarised as it was", {
  saved <- readSaved("experiment")
  found <- summarizeAbundance(saved$frame, saved$object$cellType)
  expect_identical(found$share.sample1, saved$readings$abundance$share.sample1)
  expect_equal(found$effect, saved$readings$abundance$effect)
})
