countsAt <- function(path, ...) assayOf(denoise(path, "posterior", verbose = FALSE, ...), "counts")

writeTenx <- function(counts, names, types = "Gene Expression", open = file, edit = identity) {
  folder <- tempfile()
  dir.create(folder)
  Matrix::writeMM(counts, matrix <- tempfile())
  parts <- list(readLines(matrix), edit(paste(rownames(counts), "NA", types, sep = "\t")), edit(colnames(counts)))
  Map(parts, file.path(folder, names), f = function(lines, path) {
    connection <- open(path, "w")
    on.exit(close(connection))
    writeLines(lines, connection, useBytes = TRUE)
  })
  folder
}

test_that("a 10x folder gives the same counts however it was saved", {
  counts <- smallCounts()
  plain <- c("matrix.mtx", "features.tsv", "barcodes.tsv")
  folders <- list(
    writeTenx(counts, paste0(plain, ".gz"), open = gzfile),
    writeTenx(counts, c("GSM1_Matrix.mtx", "GSM1_genes.tsv", "GSM1_barcodes.TSV")),
    writeTenx(counts, plain, edit = function(lines) {
      c(paste0(c("\ufeff", rep("", length(lines) - 1L)), lines, "\r"), "")
    })
  )
  for (folder in folders) {
    expect_identical(countsAt(folder), counts)
  }
  expect_identical(fitLocal(folders[[1L]], verbose = FALSE)$blocks, fitLocal(counts, verbose = FALSE)$blocks)

  mixed <- writeTenx(counts, plain, rep(c("Gene Expression", "Antibody Capture"), c(115L, 5L)))
  expect_message(sce <- denoise(mixed, "posterior"), "5 features.*Antibody Capture")
  expect_identical(assayOf(sce, "counts"), counts[1:115, ])

  expectRefusal(denoise(writeTenx(counts, plain, edit = function(lines) c("name", lines))), "no header line")
  expectRefusal(denoise(writeTenx(counts, c("matrix.mtx", "features.tsv", "cells.csv"))), "0 files like barcodes.tsv")
  expectRefusal(denoise(file.path(mixed, "matrix.mtx")), "not an HDF5 file")
  expectRefusal(denoise(file.path(mixed, "absent")), "there is nothing")
  writeLines(utils::head(readLines(file.path(mixed, "matrix.mtx")), -9L), file.path(mixed, "matrix.mtx"))
  expectRefusal(denoise(mixed), "could not be read")
})

test_that("an exported .h5ad reads back, with its columns, embeddings and layers", {
  sce <- smallCells()
  colnames(sce)[1L] <- "c\u00e9l\u00b7la"
  SingleCellExperiment::reducedDim(sce, "xy") <- cbind(sin(1:90), cos(1:90))
  exportH5AD(sce, path <- tempfile(fileext = ".h5ad"), assays = c("truth", "counts"), verbose = FALSE)
  read <- denoise(path, dimred = "xy", block = "condition", verbose = FALSE)
  expect_identical(as.matrix(assayOf(read)), assayOf(denoise(sce, dimred = "xy", block = "condition", verbose = FALSE)))
  expect_identical(read$cellType, sce$cellType)
  expect_identical(read$pseudotime, sce$pseudotime)
  expect_warning(truth <- countsAt(path, layer = "X", assumeCounts = TRUE), "fractional")
  expect_identical(as.matrix(truth), assayOf(sce, "truth"))
  expectRefusal(denoise(path, layer = "spliced"), "\"X\", \"counts\"")
})

test_that("files from Cell Ranger and from anndata are read whole, in memory or through scratch", {
  totals <- c(tenx_v3.h5 = 41549, kang300_csr.h5ad = 383383, tenx_v3.h5 = 41549)
  for (index in seq_along(totals)) {
    withr::local_options(limpid.maxSparse = if (index == 1L) Inf else 0)
    fit <- fitPosterior(sharedPath("data", "formats", names(totals)[index]), verbose = FALSE)
    expect_identical(sum(fit$data$cellTotals), totals[[index]])
    expect_identical(lengths(fit$data[c("genes", "cells")], FALSE), fit$data$dim)
  }
})
