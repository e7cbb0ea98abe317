readCells <- function() SingleCellExperiment::SingleCellExperiment(list(counts = wideReads()))

test_that("a stored fit of reads gives a subset the values that it has in the whole", {
  x <- onReads(denoise(readCells(), "posterior"))
  expect_match(.readLedger(x)$results$denoised$warnings, "read counts")
  for (part in list(x[, 30:11], x[1:40, 30:11])) {
    expect_equal(assayOf(onReads(denoise(part, from = "posterior", name = "again")), "again"), assayOf(part))
    expect_identical(.fitStanding(part, .readLedger(part), "posterior", .session())$state, "subset")
  }
})

test_that("reads on disk give the same values, also when they are read again", {
  expected <- onReads(linear(wideReads()))
  withr::local_options(limpid.maxSparse = 0)
  onDisk <- HDF5Array::writeHDF5Array(unname(wideReads()), withr::local_tempfile(fileext = ".h5"))
  lazy <- onReads(linear(onDisk, output = "lazy"))
  rm(list = ls(.lastStore), envir = .lastStore)
  expect_identical(as.matrix(lazy), unname(expected))
})

test_that("a network leaves the reads of other genes as they are", {
  values <- suppressWarnings(linear(wideReads(), "vae", subsetRow = 101:800, epochs = 1L))
  expect_identical(values[1:100, ], as.matrix(wideReads()[1:100, ]))
  expect_equal(sum(values), sum(wideReads()), tolerance = 0.02)
})

test_that("a check of read counts judges their noise in molecules", {
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = wideReads()))
  sce <- onReads(denoise(sce, "posterior", verbose = FALSE))
  check <- checkDenoised(sce[, -1L], rep_len(1:4, ncol(sce) - 1L))
  expect_false(any(check$flagged))
  expect_lt(sum(check$raw), sum(wideReads()) / 30)
})
