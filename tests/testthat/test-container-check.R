# Five genes are eight times as high in every other cell, which one prior for all cells cannot follow.
plantedCells <- remembered(function() {
  means <- outer(rep(c(0.3, 2), c(5L, 35L)), seq(0.5, 2, length.out = 300L))
  means[1:5, c(TRUE, FALSE)] <- 8 * means[1:5, c(TRUE, FALSE)]
  counts <- withr::with_seed(1L, matrix(stats::rpois(length(means), means), 40L))
  dimnames(counts) <- list(paste0("g", 1:40), paste0("c", 1:300))
  x <- SingleCellExperiment::SingleCellExperiment(list(counts = .asSparse(counts)))
  x$half <- rep_len(c("high", "low"), 300L)
  x
})

# In the order of the genes' names, and without the warning.
checked <- function(x, by = "half", ...) {
  check <- withCallingHandlers(
    as.data.frame(checkDenoised(x, by, ..., verbose = FALSE)),
    limpid_warning = function(warning) invokeRestart("muffleWarning")
  )
  `rownames<-`(check[order(check$group, check$gene), ], NULL)
}

flaggedGenes <- function(check) sort(unique(check$gene[check$flagged]))

x <- denoised(plantedCells(), scale = "counts")
expected <- checked(x)

test_that("totals and z follow their definitions, and the shrunk genes are flagged and named", {
  genes <- sort(rownames(x))
  raw <- as.matrix(assayOf(x, "counts"))[genes, ]
  values <- assayOf(x)[genes, ]
  values <- values * rowSums(raw) / rowSums(values)
  totals <- function(values) c(t(rowsum(t(values), x$half)))
  expect_equal(expected[c("raw", "denoised")], data.frame(raw = totals(raw), denoised = totals(values)))
  poisson <- with(expected, sign(denoised - raw) * sqrt(2 * (raw * log(raw / denoised) - raw + denoised)))
  # Means that weigh a cell's own count move it by less than Poisson noise, so most are not lowered.
  expect_equal(stats::median(expected$z / poisson), 1)
  expect_true(all(abs(expected$z) <= abs(poisson) + 1e-6))
  expect_identical(flaggedGenes(expected), paste0("g", 1:5))

  expect_warning(check <- checkDenoised(x, "half"), "5 genes .*\"g3\".*`groups = \"half\"`", class = "limpid_warning")
  expect_named(check, c("gene", "group", "raw", "denoised", "z", "flagged"))
  expect_true(check$flagged[1L] && check$z[1L] > 0 && check$group[1L] == "low")
  expect_silent(checkDenoised(x, "half", genes = c(1:2, 9L)))
  expect_warning(checkDenoised(x, "half", genes = 1:3), "3 genes")
})

test_that("every scale, store and container gives the same table", {
  fit <- getFit(x)
  expect_equal(checked(denoised(x, fit)), expected)
  expect_equal(checked(denoised(SingleCellExperiment::`sizeFactors<-`(x, value = 1:300 / 50), fit)), expected)
  expect_identical(checked(denoised(x, fit, scale = "counts", output = "lazy")), expected)
  path <- withr::local_tempfile(fileext = ".h5")
  expect_identical(checked(denoised(x, fit, scale = "counts", output = "hdf5", path = path)), expected)
  onDisk <- withAssay(x, "counts", DelayedArray(assayOf(x, "counts")))
  expect_identical(withr::with_options(list(limpid.maxSparse = 0), checked(onDisk)), expected)
  expect_identical(checked(onDisk, genes = c(9L, 2L))$z, expected$z[expected$gene %in% c("g2", "g9")])
  expect_equal(
    checked(denoised(x, fit, genes = c(9L, 2L), name = "some"), from = "some"),
    checked(x, genes = c(2L, 9L))
  )
  expect_equal(checked(x[40:1, 300:1]), expected)
  expect_equal(checked(denoised(smallSeurat(assayOf(x, "counts")), fit), x$half), expected)
})

test_that("tiles of any size give the same bits", {
  lazy <- denoised(x, "dewakss", pcs = 3, k = 10, steps = 2, output = "lazy", seed = 1L)
  whole <- checked(lazy)
  before <- DelayedArray::getAutoBlockSize()
  suppressMessages(DelayedArray::setAutoBlockSize(32000))
  withr::defer(suppressMessages(DelayedArray::setAutoBlockSize(before)))
  expect_identical(checked(x), expected)
  expect_identical(checked(lazy), whole)
})

test_that("molecules are weighed by their captures, also in a subset and in results that were bound", {
  capture <- rep_len(c(0.1, 0.4), 300L)
  totalsOf <- function(x, capture) {
    values <- sweep(assayOf(x), 2L, capture, "*")[sort(rownames(x)), ]
    c(t(rowsum(t(values / rowSums(values) * Matrix::rowSums(assayOf(x, "counts"))[rownames(values)]), x$half)))
  }
  for (method in c("local", "posterior")) {
    of <- function(cells) denoised(plantedCells()[, cells], method, scale = "molecules", capture = capture[cells])
    part <- of(1:300)[20:1, 200:2]
    expect_equal(checked(part)$denoised, totalsOf(part, capture[200:2]), label = method)
    bound <- BiocGenerics::cbind(of(102:300), of(1:101))
    expect_equal(checked(bound)$denoised, totalsOf(bound, capture[c(102:300, 1:101)]), label = method)
  }
  S4Vectors::metadata(part)$limpid <- NULL
  expectRefusal(checked(part), "the fit that knew their capture is gone")
})

test_that("Freeman-Tukey values come back near the smoothed counts", {
  onInput <- denoised(plantedCells(), "dewakss", pcs = 3, k = 30, scale = "input", seed = 1L)
  counts <- as.matrix(assayOf(onInput, "counts"))[sort(rownames(onInput)), ]
  smoothed <- as.matrix(getGraph(getFit(onInput)) %*% (t(counts) / colSums(counts))) * colSums(counts)
  totals <- t(rowsum(smoothed, onInput$half)) * rowSums(counts) / colSums(smoothed)
  # The inverse takes each cell for one of median depth.
  expect_lt(largestRelativeError(checked(onInput)$denoised, c(totals)), 0.1)
})

test_that("a few odd cells raise no flag, in their own group or in the others", {
  counts <- as.matrix(assayOf(x, "counts"))
  counts[cbind(11:20, 1:10)] <- 1000
  odd <- denoised(withAssay(plantedCells(), "counts", counts), "dewakss", pcs = 3, k = 30, seed = 1L)
  for (labels in c(2L, 20L, 200L)) {
    check <- checked(odd, withr::with_seed(1L, sample(rep_len(seq_len(labels), 300L))))
    expect_false(any(check$flagged))
    expect_gt(max(with(check, abs(denoised - raw) / sqrt(denoised + raw))), 6)
  }
})

test_that("two stray counts that were smoothed to zero are no evidence", {
  sums <- list(u = cbind(2, 1), m = cbind(0, 3), uu = cbind(2, 1), um = cbind(0, 0), mm = cbind(0, 0.1))
  expect_lt(abs(.compareTotals(sums, c(2L, 200L))$z[1L]), 2)
})

test_that("both plots show the same flags", {
  marks <- ggplot2::layer_data(plotDenoised(x, c("g9", "g2"), against = "half"), 2L)
  flagged <- expected[expected$flagged & expected$gene == "g2", ]
  expect_equal(as.integer(marks$x), as.integer(flagged$group))
  expect_identical(marks$shape, ifelse(flagged$z > 0, 24L, 25L))
  expect_true(all(marks$PANEL == 4L))
  expect_length(plotDenoised(x, "g9", against = "half")$layers, 1L)

  check <- suppressWarnings(checkDenoised(x, "half"))
  expect_identical(nrow(ggplot2::layer_data(plot(check), 3L)), sum(expected$flagged))
  for (rows in list(check$flagged, !check$flagged)) {
    expect_silent(ggplot2::ggplot_build(plot(check[rows, ])))
  }
  expectRefusal(plot(check[1:2]), "lost columns")
})

test_that("what cannot be checked is refused, and still plotted", {
  expectRefusal(checkDenoised(x), "Give `by`")
  expectRefusal(checkDenoised(x, rep("a", 300L)), "the same label")
  expectRefusal(checkDenoised(x, colnames(x)), "a label of its own")
  expect_identical(levels(checked(x, replace(x$half, 1:9, NA))$group), c("high", "low", "(no label)"))
  withr::with_options(list(limpid.maxDense = 1e3), expectRefusal(checkDenoised(x, "half"), "fewer labels in `by`"))
  variances <- denoised(x, getFit(x), summary = "variance")
  expectRefusal(checkDenoised(variances, "half"), "holds variances")
  expect_match(plotDenoised(variances, 1L, against = "half")$labels$caption, "cannot be checked")
  logs <- withAssay(x, "logs", log1p(assayOf(x, "counts")))
  logs <- denoised(logs, "dewakss", pcs = 3, k = 10, transform = "none", assay = "logs", seed = 1L)
  expectRefusal(checkDenoised(logs, "half"), "unknown scale")
})
