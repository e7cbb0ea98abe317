test_that("every kind of matrix gives the same result", {
  counts <- smallCounts()
  dense <- as.matrix(counts)
  entries <- Matrix::summary(counts)
  kinds <- list(
    dense,
    `storage.mode<-`(dense, "integer"),
    as.data.frame(dense),
    S4Vectors::DataFrame(dense),
    as.table(dense),
    methods::as(counts, "RsparseMatrix"),
    methods::as(counts, "TsparseMatrix"),
    methods::as(counts, "denseMatrix"),
    DelayedArray::DelayedArray(counts),
    DelayedArray::DelayedArray(dense),
    # Repeated triplets add up.
    Matrix::sparseMatrix(
      rep(entries$i, 2L),
      rep(entries$j, 2L),
      x = entries$x / 2,
      dims = dim(counts),
      dimnames = dimnames(counts),
      repr = "T"
    ),
    dense * (1 + 1e-10)
  )
  if (requireNamespace("SparseArray", quietly = TRUE)) {
    kinds <- c(kinds, methods::as(counts, "SVT_SparseMatrix"), methods::as(counts, "COO_SparseMatrix"))
  }
  expected <- denoise(counts, "posterior")
  for (kind in kinds) {
    expect_identical(expect_silent(denoise(kind, "posterior")), expected)
  }
})

test_that("a DelayedMatrix is read by blocks", {
  old <- DelayedArray::getAutoBlockSize()
  withr::defer(suppressMessages(DelayedArray::setAutoBlockSize(old)))
  suppressMessages(DelayedArray::setAutoBlockSize(8 * 120 * 7))
  expect_identical(linear(DelayedArray::DelayedArray(smallCounts())), linear(smallCounts()))
})

test_that("matrices that store part of their entries are read whole", {
  square <- unname(as.matrix(smallCounts())[1:20, 1:20]) + diag(20L)
  for (kind in list(
    Matrix::forceSymmetric(square),
    Matrix::Matrix(square + t(square), sparse = TRUE),
    Matrix::triu(square),
    Matrix::Diagonal(5L)
  )) {
    expect_identical(linear(kind), linear(methods::as(methods::as(kind, "generalMatrix"), "CsparseMatrix")))
    expect_identical(linear(kind), linear(as.matrix(kind)))
  }
})

test_that("stored zeros change nothing", {
  counts <- smallCounts()
  counts@x[seq(1L, length(counts@x), by = 7L)] <- 0
  fit <- fitPosterior(counts, "zinbvcp")
  expect_identical(fit, fitPosterior(Matrix::drop0(counts), "zinbvcp"))
  expect_identical(linear(counts, fit), linear(Matrix::drop0(counts), fit))
})

test_that("edited slots give an error, not a crash", {
  counts <- smallCounts()
  edits <- list(
    i = rev(counts@i),
    i = replace(counts@i, 5L, 100000000L),
    i = replace(counts@i, 1L, -1L),
    i = replace(counts@i, 9L, NA),
    i = counts@i[-1L],
    x = counts@x[-1L],
    x = as.integer(counts@x),
    p = counts@p[-1L],
    p = replace(counts@p, 3L, 1000000000L),
    p = replace(counts@p, 3L, -5L),
    p = rev(counts@p),
    p = integer(),
    Dim = c(5L, 90L),
    Dim = c(120L, 900L),
    Dim = c(-1L, NA),
    Dim = 120L,
    Dimnames = list("one", NULL)
  )
  for (index in seq_along(edits)) {
    broken <- counts
    attr(broken, names(edits)[index]) <- edits[[index]]
    expectRefusal(denoise(broken, "posterior"), "malformed")
  }
  triplets <- methods::as(counts, "TsparseMatrix")
  triplets@j[1L] <- 100000000L
  expectRefusal(denoise(triplets, "posterior"), "malformed")
})

test_that("what is not a numeric matrix is refused", {
  counts <- smallCounts()
  for (x in list(
    counts > 0,
    methods::as(counts, "nMatrix"),
    as.matrix(counts) > 0,
    DelayedArray::DelayedArray(counts) > 0
  )) {
    expectRefusal(denoise(x, "posterior"), "logical")
  }
  expectRefusal(denoise(matrix("1", 2L, 2L), "posterior"), "character matrix")
  for (x in list(NULL, list(1, 2), 1:10, array(1, c(2L, 2L, 2L)), sum)) {
    expectRefusal(denoise(x, "posterior"), "`x` must be")
  }
  expectRefusal(denoise(data.frame(gene = c("a", "b"), one = 1:2, two = 3:4), "posterior"), "not numeric: \"gene\"")
  for (x in list(counts[0L, ], counts[, 0L], counts[, 1L, drop = FALSE], data.frame())) {
    expectRefusal(denoise(x, "posterior"), "It needs at least")
  }
})

test_that("impossible values are counted and located", {
  counts <- as.matrix(smallCounts())
  for (value in c(NA, NaN, Inf, -Inf)) {
    expectRefusal(
      denoise(replace(counts, c(123L, 500L), value), "posterior"),
      "2 NA, NaN or infinite values, the first at gene \"gene003\" in cell \"cell02\""
    )
  }
  expectRefusal(
    denoise(unname(replace(counts, 123L, -1)), "posterior"),
    "1 negative value, the first at gene 3 in cell 2"
  )
  expectRefusal(denoise(replace(counts, 1L, 1e300), "posterior"), "above the limit")
  expect_true(all(is.finite(suppressWarnings(linear(replace(counts, 1L, 2^31))))))
})

test_that("fractional counts are rounded without bias, repeatably, with one warning", {
  counts <- SingleCellExperiment::counts(mockCells(seed = 1L)) * 0.95
  counts@x <- counts@x * withr::with_seed(1L, stats::runif(length(counts@x), 0.95, 1.05))
  # At full capture the molecules are the rounded counts.
  rounded <- function(...) denoise(counts, knownPosterior(1, 0.5), scale = "molecules", ...)
  expect_length(capture_warnings(values <- rounded(seed = 1L)), 1L)
  expect_true(all(values == round(values) & abs(values - as.matrix(counts)) < 1))
  expect_lt(abs(sum(values) - sum(counts)), 4 * sqrt(length(counts@x) / 4))
  suppressWarnings({
    expect_identical(rounded(seed = 1L, threads = 1L), values)
    expect_false(identical(rounded(seed = 2L), values))
    expect_identical(linear(counts, fitPosterior(counts, seed = 5L)), linear(counts, seed = 5L))
  })
})

test_that("normalised values are refused, with what they look like", {
  counts <- as.matrix(smallCounts())
  scaled <- t(t(counts) / colSums(counts)) * 1e4
  expectRefusal(linear(scaled), "scaled to a common depth")
  expectRefusal(linear(log1p(scaled)), "natural log")
  expectRefusal(linear(log2(1 + scaled)), "log2")
  expectRefusal(linear(asinh(scaled / 100)), "probably log-transformed")
  expect_warning(linear(log1p(scaled), assumeCounts = TRUE), "fractional")
})

test_that("names are kept, never invented, and never ambiguous", {
  counts <- smallCounts()
  bare <- unname(as.matrix(counts))
  expect_null(dimnames(linear(bare)))
  expect_null(dimnames(linear(bare, output = "lazy")))
  expectRefusal(linear(bare, genes = "gene001"), "have none")
  expectRefusal(
    linear(counts, genes = c("gene001", letters)),
    "26 names not among the genes of `x`: \"a\", \"b\", \"c\", \"d\", \"e\" and 21 more"
  )

  dimnames(counts) <- list(replace(rownames(counts), 2L, "gene001"), rep(c("a", "b"), 45L))
  expect_identical(linear(counts), `dimnames<-`(linear(bare), dimnames(counts)))
  expectRefusal(linear(counts, genes = "gene001"), "more than one gene has: \"gene001\"")
  expect_identical(rownames(linear(counts, genes = "gene003")), "gene003")
})

test_that("names appear in messages as they were typed", {
  counts <- as.matrix(smallCounts())
  odd <- "10% serum %s {x}"
  expectRefusal(linear(counts, genes = odd), odd)
  rownames(counts)[1L] <- odd
  expectRefusal(linear(replace(counts, 1L, NA)), odd)
  expectRefusal(linear(counts, block = c(odd, rep("rest", 89L))), odd)
})

test_that("empty genes stay zero and change nothing; empty cells are refused", {
  counts <- smallCounts()
  padded <- rbind(none = 0, counts)
  for (model in c("nbvcp", "zinbvcp")) {
    expect_identical(linear(padded, model = model), rbind(none = 0, linear(counts, model = model)))
  }
  for (summary in c("mean", "mode", "variance", "sample")) {
    expect_true(all(denoise(padded, "posterior", summary, genes = "none", verbose = FALSE) == 0))
  }
  counts[, c(2L, 5L)] <- 0
  expectRefusal(
    linear(counts),
    "2 cells without any count: \"cell02\", \"cell05\". Remove them with `x <- x[, Matrix::colSums(x) > 0]`"
  )
})

test_that("identical cells and tiny inputs give finite results", {
  for (counts in list(matrix(c(0, 1, 7), 3L, 20L), matrix(c(3, 5), 1L))) {
    for (model in c("nbvcp", "zinbvcp", "zinb")) {
      expect_true(all(is.finite(expect_silent(denoise(counts, "posterior", model = model)))))
    }
  }
})

test_that("cells in rows are refused, and never transposed", {
  counts <- smallCounts()
  colnames(counts) <- paste0("AAACATACAACCAC-", seq_len(ncol(counts)))
  flipped <- Matrix::t(counts[Matrix::rowSums(counts) > 0, ])
  expectRefusal(linear(flipped), "transpose `x`")
  expectRefusal(compareDenoisers(flipped), "transpose `x`")
  expect_identical(dimnames(expect_silent(linear(flipped, assumeCounts = TRUE))), dimnames(flipped))
  expect_warning(varianceSpectrum(flipped), "look like cell barcodes")
  expectRefusal(linear(counts, block = rep(1:2, 60L)), "if cells are in rows, transpose")
})

test_that("missing labels are counted", {
  expectRefusal(linear(smallCounts(), block = c(NA, "", " ", rep("a", 87L))), "missing or empty for 3 cells")
  expectRefusal(linear(smallCells(), block = "batch"), "not a cell column")
})

test_that("values per million are refused, though gene lengths hide their steps", {
  perLength <- as.matrix(smallCounts()) / seq(0.5, 7, length.out = 120L)
  expectRefusal(denoise(1e6 * prop.table(perLength, 2L)), "all cells have the same total")
})

test_that("a matrix keeps its values if it is nearly symmetric, or marked as is", {
  values <- matrix(1:9, 3L) * 1e-16
  expect_identical(unname(as.matrix(.asSparse(values))), values)
  expect_identical(linear(I(as.matrix(smallCounts()))), linear(smallCounts()))
})

test_that("an embedding that names other cells is not taken by position", {
  counts <- smallCounts()
  points <- matrix(sin(1:180), 90L, dimnames = list(paste0(rev(colnames(counts)), "-1"), NULL))
  expectRefusal(fitLocal(counts, dimred = points), "drop the row names")
  expect_s3_class(fitLocal(counts, dimred = `rownames<-`(points, 1:90), verbose = FALSE), "limpidLocal")
})
