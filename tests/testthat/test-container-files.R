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
    writeTenx(counts, plain, edit = function(lines) c(paste0(gsub("\t", " \t ", lines), " "), "  ")),
    writeTenx(counts, plain, edit = function(lines) {
      c(paste0(c("\ufeff", rep("", length(lines) - 1L)), lines, "\r"), "")
    })
  )
  for (folder in folders) {
    expect_identical(countsAt(folder), counts)
  }
  expect_identical(fitLocal(folders[[1L]], verbose = FALSE)$blocks, fitLocal(counts, verbose = FALSE)$blocks)

  mixed <- writeTenx(counts, plain, rep(c("Gene Expression", "Antibody Capture"), c(115L, 5L)))
  expect_warning(sce <- denoise(mixed, "posterior"), "5 features.*Antibody Capture")
  expect_identical(assayOf(sce, "counts"), counts[1:115, ])

  expectRefusal(denoise(writeTenx(counts, plain, edit = function(lines) c("name", lines))), "no header line")
  expectRefusal(denoise(writeTenx(counts, c("matrix.mtx", "features.tsv", "cells.csv"))), "0 files like barcodes.tsv")
  expectRefusal(denoise(file.path(mixed, "matrix.mtx")), "not an HDF5 file")
  expectRefusal(denoise(file.path(mixed, "absent")), "there is nothing")
  writeLines(utils::head(readLines(file.path(mixed, "matrix.mtx")), -9L), file.path(mixed, "matrix.mtx"))
  expectRefusal(denoise(mixed), "could not be read")
})

test_that("a 10x folder that cannot be used is refused with its cure", {
  plain <- c("matrix.mtx", "features.tsv", "barcodes.tsv")
  expectRefusal(denoise(writeTenx(smallCounts(), plain, "Antibody Capture")), "only \"Antibody Capture\"")
  commas <- writeTenx(smallCounts(), plain, edit = function(lines) chartr("\t", ",", lines))
  expectRefusal(denoise(commas), "not separated by tabs")
  typeFirst <- function(lines) sub("^(.*)\t(Gene Expression)$", "\\2\t\\1", lines)
  expectRefusal(denoise(writeTenx(smallCounts(), plain, edit = typeFirst)), "in another order")

  run <- tempfile()
  dir.create(file.path(run, "outs", "filtered"), recursive = TRUE)
  file.rename(writeTenx(smallCounts(), plain), file.path(run, "outs", "filtered", "hg19"))
  expectRefusal(denoise(run), "outs/filtered/hg19")
  expectRefusal(denoise(file.path(run, "outs")), "outs/filtered/hg19")
})

test_that("a Cell Ranger 2 .h5 gives its counts and symbols", {
  counts <- smallCounts()
  rhdf5::h5createFile(path <- tempfile(fileext = ".H5"))
  parts <- list(data = as.integer(counts@x), indices = counts@i, indptr = counts@p, shape = dim(counts))
  names <- list(genes = rownames(counts), gene_names = toupper(rownames(counts)), barcodes = colnames(counts))
  rhdf5::h5write(c(parts, names), path, "GRCh38")
  sce <- denoise(path, "posterior", verbose = FALSE)
  expect_equal(as.matrix(assayOf(sce, "counts")), as.matrix(counts), tolerance = 0)
  expect_identical(SummarizedExperiment::rowData(sce)$Symbol, names$gene_names)
})

# An exported .h5ad of `sce`, with datasets replaced by the values given, or removed by NULL.
editedH5ad <- function(sce, edits = list(), assays = "counts") {
  exportH5AD(sce, path <- tempfile(fileext = ".h5ad"), assays = assays, verbose = FALSE)
  for (name in names(edits)) {
    rhdf5::h5delete(path, name)
    if (!is.null(edits[[name]])) rhdf5::h5write(edits[[name]], path, name)
  }
  path
}

test_that("an .h5ad loses its other modalities, but not its biotypes", {
  for (column in c("feature_types", "feature_type")) {
    sce <- smallCells()
    SummarizedExperiment::rowData(sce)[[column]] <- rep(c("Gene Expression", "Antibody Capture"), c(117L, 3L))
    expect_warning(read <- denoise(editedH5ad(sce), "posterior"), "3 features.*Antibody Capture")
    expect_identical(rownames(read), rownames(sce)[1:117])
    SummarizedExperiment::rowData(sce)[[column]] <- rep(c("protein_coding", "lncRNA"), 60L)
    expect_identical(rownames(countsAt(editedH5ad(sce))), rownames(sce))
  }
})

test_that("an .h5ad gives uint8 as numbers, and keeps embeddings of like names apart", {
  sce <- smallCells()
  sce$lane <- rep(1:2, 45L)
  SingleCellExperiment::reducedDims(sce) <- list(xy = cbind(1:90, 0.5))
  counts <- pmin(as.matrix(smallCounts()), 255)
  path <- editedH5ad(sce, list(X = array(as.raw(counts), dim(counts)), "obs/lane" = as.raw(sce$lane)))
  rhdf5::h5write(rbind(90:1, 0.5), path, "obsm/xy")
  read <- denoise(path, "posterior", verbose = FALSE)
  expect_equal(as.matrix(assayOf(read, "counts")), counts, tolerance = 0)
  expect_identical(read$lane, sce$lane)
  expect_setequal(SingleCellExperiment::reducedDimNames(read), c("X_xy", "xy"))
})

test_that("an .h5ad with a choice of layers names them", {
  expect_warning(fitPosterior(editedH5ad(smallCells(), assays = c("counts", "truth"))), "can also be \"truth\"")
  expectRefusal(denoise(editedH5ad(smallCells(), list(X = NULL), c("counts", "truth"))), "`layer` from \"truth\"")
})

test_that("an exported .h5ad reads back, with its columns, embeddings and layers", {
  sce <- smallCells()
  colnames(sce)[1L] <- "c\u00e9l\u00b7la"
  SingleCellExperiment::reducedDim(sce, "xy") <- cbind(sin(1:90), cos(1:90))
  exportH5AD(sce, path <- tempfile(fileext = ".h5ad"), assays = c("truth", "counts"), verbose = FALSE)
  expect_warning(read <- denoise(path, dimred = "xy", block = "condition", verbose = FALSE), "\"counts\" was taken")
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

test_that("a path serves abundance and export as the object that it holds", {
  sce <- mockCells(nCells = 240L, nGenes = 40L, seed = 1L)
  SingleCellExperiment::reducedDim(sce, "map") <- cbind(sin(1:240), as.integer(sce$cellType))
  paths <- withr::local_tempfile(fileext = c(".1.h5ad", ".2.h5ad"))
  exportH5AD(exportH5AD(sce, paths[1L], "counts"), paths[2L])
  test <- function(x) runAbundance(x, "sample", "condition", dimred = "map", verbose = FALSE)$abundance.effect
  expect_identical(test(paths[2L]), test(sce))
  expect_identical(sampleDensity(paths[2L], "sample", dimred = "map"), sampleDensity(sce, "sample", dimred = "map"))
  expectRefusal(exportH5AD(paths[1L], paths[1L], overwrite = TRUE), "cannot be replaced")
  denoised <- denoise(paths[1L], "posterior")
  expectRefusal(exportH5AD(denoised, paths[1L], "denoised", originalCounts = FALSE, overwrite = TRUE), "be replaced")
})
