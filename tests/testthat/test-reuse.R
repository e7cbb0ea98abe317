test_that("the same counts match a fit with or without names", {
  counts <- smallCounts()
  bare <- unname(as.matrix(counts))
  expect_identical(linear(bare, fitPosterior(counts)), unname(linear(counts)))
  expect_identical(linear(counts, fitPosterior(bare)), linear(counts))
  expectRefusal(linear(bare[, -1L], fitPosterior(counts)), "no names to match by")
  expectRefusal(linear(counts[, -1L], fitPosterior(bare)), "no names to match by")
})

test_that("a slice of the fitted counts, in any order, keeps its values", {
  counts <- smallCounts()
  for (fit in list(
    fitPosterior(counts),
    fitPosterior(counts, block = rep(1:2, 45L), capture = seq(0.1, 0.2, length.out = 90L))
  )) {
    whole <- linear(counts, fit)
    for (slice in list(list(120:1, 90:1), list(1:120, 7L), list(c(9L, 4L), 1:90), list(30:1, c(8L, 3L)))) {
      cut <- function(values) values[slice[[1L]], slice[[2L]], drop = FALSE]
      expect_identical(linear(cut(counts), fit), cut(whole))
    }
  }
})

test_that("cells without names are never matched by position", {
  counts <- `colnames<-`(smallCounts(), NULL)
  fit <- fitPosterior(counts)
  expect_equal(linear(counts[1:25, 90:1], fit), linear(counts[1:25, ], fit)[, 90:1], tolerance = 1e-6)
})

test_that("new cells get captures of their own", {
  counts <- smallCounts()
  fit <- fitPosterior(counts, "zinbvcp")
  renamed <- counts[120:1, 1:30]
  colnames(renamed) <- paste0("new", 1:30)
  expect_equal(unname(linear(renamed, fit)), unname(linear(counts, fit)[120:1, 1:30]), tolerance = 1e-5)

  # Thinned cells have the old names, but not the old captures: they still hold as many molecules.
  thinned <- counts
  thinned@x <- as.double(withr::with_seed(1L, stats::rbinom(length(counts@x), counts@x, 0.3)))
  molecules <- function(x) mean(denoise(x, fit, scale = "molecules", verbose = FALSE))
  expect_equal(molecules(thinned), molecules(counts), tolerance = 0.05)
  # Half of the genes do not make a cell half as well captured.
  expect_equal(molecules(renamed[1:60, ]), molecules(counts[120:61, 1:30]), tolerance = 0.05)
})

test_that("genes that the fit lacks are refused unless they are not asked for", {
  counts <- smallCounts()
  fit <- fitPosterior(counts[1:100, ])
  expectRefusal(linear(counts, fit), "20 genes that the fit lacks: \"gene101\"")
  expect_equal(linear(counts, fit, genes = 1:100), linear(counts[1:100, ], fit), tolerance = 1e-5)
  expectRefusal(linear(counts[c(1:99, 1L), ], fit), "repeats 1 gene")
})

test_that("new cells need their blocks", {
  sce <- smallCells()
  fit <- fitPosterior(sce, block = "condition")
  new <- sce[, 1:40]
  colnames(new) <- paste0("new", 1:40)
  expect_equal(unname(assayOf(linear(new, fit))), unname(assayOf(linear(sce, fit))[, 1:40]), tolerance = 1e-5)
  expectRefusal(linear(assayOf(new, "counts"), fit), "Give their blocks")
  expectRefusal(linear(new, fit, block = "sample"), "that the fit lacks")
  expectRefusal(linear(sce, fit, block = rev(sce$condition)), "differs from the blocks")
  expectRefusal(linear(sce, fitPosterior(sce), block = "condition"), "has no blocks")
})

test_that("edited fits and newer formats are refused", {
  counts <- smallCounts()
  fit <- fitPosterior(counts)
  edit <- function(field, value) `[[<-`(fit, field, value)
  expectRefusal(denoise(counts, edit("formatVersion", 99L)), "newer limpid")
  expectRefusal(denoise(counts, edit("method", NULL)), "damaged")
  expectRefusal(denoise(counts, edit("capture", fit$capture[-1L])), "damaged")
  expectRefusal(denoise(counts, edit("blocks", list(lapply(fit$blocks[[1L]], `*`, NA)))), "damaged")
})
