# rhdf5 gives vectors as arrays of one dimension.
readH5 <- function(path, name) {
  simplify <- function(part) {
    if (is.list(part)) {
      lapply(part, simplify)
    } else if (is.matrix(part)) {
      part
    } else {
      c(part)
    }
  }
  simplify(rhdf5::h5read(path, name))
}

# Genes x cells, as in R.
readAssay <- function(path, name) {
  stored <- rhdf5::h5read(path, name)
  if (!is.list(stored)) {
    return(stored)
  }
  shape <- rev(rhdf5::h5readAttributes(path, name)$shape)
  as.matrix(Matrix::sparseMatrix(
    c(stored$indices),
    p = c(stored$indptr),
    x = c(stored$data),
    dims = shape,
    index1 = FALSE
  ))
}

readColumn <- function(path, name) {
  stored <- readH5(path, name)
  if (is.list(stored)) stored$categories[replace(stored$codes + 1L, stored$codes < 0L, NA)] else stored
}

layersOf <- function(path) with(rhdf5::h5ls(path), name[group == "/layers"])

plain <- function(values) unname(as.matrix(values))

newPath <- function(frame = parent.frame()) file.path(withr::local_tempdir(.local_envir = frame), "cells.h5ad")

filesBeside <- function(path) list.files(dirname(path), all.files = TRUE, no.. = TRUE)

test_that("assays, embeddings and columns are written with their missing values", {
  sce <- denoise(smallCells(), "posterior", output = "lazy")
  sce$count <- c(NA, 2:90)
  sce$flag <- rep(c(TRUE, NA, FALSE), 30L)
  sce$`CD4/CD8` <- rep(c("NA", NA, "b"), 30L)
  sce$nested <- as.list(1:90)
  SummarizedExperiment::rowData(sce)$length <- c(NA, 2:120 / 2)
  SingleCellExperiment::reducedDim(sce, "map") <- matrix(1:180, 90L)
  S4Vectors::metadata(sce)[c("study", "model")] <- list(list(name = "x", doses = 1:3), stats::sd)
  path <- newPath()
  # Blocks of 7 cells.
  before <- DelayedArray::getAutoBlockSize()
  suppressMessages(DelayedArray::setAutoBlockSize(8 * 120 * 7))
  withr::defer(suppressMessages(DelayedArray::setAutoBlockSize(before)))
  expect_warning(exportH5AD(sce, path), "\"cell column nested\", \"metadata model\"", class = "limpid_warning")

  expect_identical(readAssay(path, "X"), plain(assayOf(sce, "counts")))
  expect_identical(readAssay(path, "layers/denoised"), plain(assayOf(sce)))
  expect_identical(readH5(path, "obs/_index"), colnames(sce))
  expect_equal(readColumn(path, "obs/count"), sce$count)
  expect_identical(readColumn(path, "obs/flag"), as.character(sce$flag))
  expect_identical(readColumn(path, "obs/CD4_CD8"), sce$`CD4/CD8`)
  expect_identical(readColumn(path, "var/length"), c(NA, 2:120 / 2))
  expect_equal(t(readH5(path, "obsm/X_map")), matrix(1:180, 90L))
  expect_identical(readH5(path, "uns/study/doses"), 1:3)
  made <- readH5(path, "uns/limpid/assays/denoised")
  expect_identical(made[c("method", "scale", "logBase")], list(method = "posterior", scale = "log", logBase = 2))

  sce$nested <- S4Vectors::metadata(sce)$model <- NULL
  smoothed <- denoise(sce, "dewakss", pcs = 5L, k = 10L, steps = 2L, output = "lazy", name = "smooth", verbose = FALSE)
  for (assay in c("denoised", "smooth")) {
    exportH5AD(smoothed, path, assay, genes = c(9L, 20:100), compression = 1L, overwrite = TRUE)
    expect_identical(readAssay(path, "X"), plain(assayOf(smoothed, assay))[c(9L, 20:100), ])
    expect_identical(readColumn(path, "var/length"), c(9L, 20:100) / 2)
  }
  expect_identical(filesBeside(path), "cells.h5ad")
})

test_that("a denoised first assay gives SCRIBE's layout", {
  sce <- denoise(smallCells(), "posterior", c("mean", "sample"), verbose = FALSE)
  path <- newPath()
  for (assays in list("denoised", c("denoised", "counts"))) {
    exportH5AD(sce, path, assays, overwrite = TRUE)
    expect_identical(layersOf(path), c(assays[-1L], "original_counts"))
    expect_identical(readAssay(path, "layers/original_counts"), plain(assayOf(sce, "counts")))
  }
  expected <- list(dataset_index = 0L, method = c("mean", "sample"), parameter_source = "map")
  expect_identical(readH5(path, "uns/scribe_denoising"), expected)
  expect_length(layersOf(exportH5AD(sce, path, "denoised", originalCounts = FALSE, overwrite = TRUE)), 0L)

  some <- denoise(smallCells(), "posterior", genes = 5:3, verbose = FALSE)
  expect_warning(exportH5AD(some, path, overwrite = TRUE), "\"denoised\" lacks some genes")
  expectRefusal(exportH5AD(some, path, c("counts", "denoised"), overwrite = TRUE), "Name the smaller one first")
  exportH5AD(some, path, "denoised", overwrite = TRUE)
  expect_identical(readAssay(path, "layers/original_counts"), plain(assayOf(sce, "counts"))[5:3, ])
})

test_that("several data sets go to several files", {
  sce <- smallCells()
  draws <- drawCounts(sce, fitPosterior(sce), 2L, verbose = FALSE)
  path <- newPath()
  paths <- exportH5AD(sce, path, draws = draws)
  expect_identical(filesBeside(path), c("cells_0.h5ad", "cells_1.h5ad"))
  expect_identical(readColumn(paths[2L], "obs/condition"), as.character(sce$condition))
  expect_identical(layersOf(paths[2L]), "original_counts")
  expectRefusal(exportH5AD(draws, path), "cells_0.h5ad")
  for (written in list(paths, exportH5AD(draws, newPath()))) {
    expect_identical(readAssay(written[2L], "X"), plain(draws[[2L]]))
    expected <- list(dataset_index = 1L, method = "sample", parameter_source = "posterior_sample_1")
    expect_identical(readH5(written[2L], "uns/scribe_denoising"), expected)
  }
  expectRefusal(exportH5AD(sce[, 1:9], newPath(), draws = draws), "Make `draws` with drawCounts(x)")
})

test_that("a Seurat object is written with its layers, results and reductions", {
  skip_if_not_installed("Seurat")
  counts <- smallCounts()
  object <- denoise(SeuratObject::CreateSeuratObject(counts), "posterior", verbose = FALSE)
  path <- newPath()
  expect_identical(layersOf(exportH5AD(object, path)), "denoised")
  object <- Seurat::NormalizeData(object, verbose = FALSE)
  map <- matrix(1:180 / 2, 90L, dimnames = list(colnames(counts), c("map_1", "map_2")))
  object[["map"]] <- SeuratObject::CreateDimReducObject(map, key = "map_", assay = "RNA")
  exportH5AD(object, path, overwrite = TRUE)
  expect_identical(readAssay(path, "X"), plain(counts))
  expect_equal(readAssay(path, "layers/data"), log1p(1e4 * prop.table(plain(counts), 2L)))
  expect_equal(
    readAssay(path, "layers/denoised"),
    log1p(1e4 * sweep(plain(linear(counts)), 2L, Matrix::colSums(counts), "/"))
  )
  expect_identical(t(readH5(path, "obsm/X_map")), unname(map))
  expect_equal(readColumn(path, "obs/nCount_RNA"), unname(Matrix::colSums(counts)))
  exportH5AD(object, path, "denoised", overwrite = TRUE)
  expect_identical(readH5(path, "uns/log1p/base"), exp(1))
  expect_identical(layersOf(path), "original_counts")
})

test_that("nothing is replaced unless told, and a failure or an interrupt leaves no half file", {
  skip_if_not_installed("HDF5Array")
  path <- newPath()
  exportH5AD(matrix(1:6, 2L), path)
  expect_identical(readH5(path, "obs/_index"), c("0", "1", "2"))
  before <- tools::md5sum(path)
  expectRefusal(exportH5AD(smallCounts(), path), "Set `overwrite = TRUE`")
  expectRefusal(exportH5AD(HDF5Array::HDF5Array(path, "X"), path, overwrite = TRUE), "cannot be replaced")
  expectRefusal(exportH5AD(smallCounts(), file.path(path, "x.h5ad")), "not a folder")
  expectRefusal(exportH5AD(smallCounts(), dirname(path), overwrite = TRUE), "names a folder")
  expectRefusal(exportH5AD(smallCells(), path, "spliced", overwrite = TRUE), "has no assay \"spliced\"")
  expectRefusal(exportH5AD(1:3, path, overwrite = TRUE), "`x` must be")

  # A matrix that signals `condition` once its values are read.
  breaking <- function(condition) {
    read <- function(values) if (length(values) > 1L) stop(condition) else values
    DelayedArray(DelayedArray:::new_DelayedUnaryIsoOpStack(matrix(1, 3L, 3L), list(read)))
  }
  expectRefusal(exportH5AD(breaking(simpleError("lost")), path, overwrite = TRUE), "no file was changed")
  interrupt <- structure(list(message = ""), class = c("interrupt", "condition"))
  sets <- list(smallCounts(), breaking(interrupt))
  expect_identical(tryCatch(exportH5AD(sets, path), interrupt = function(...) "stopped"), "stopped")
  expect_identical(filesBeside(path), "cells.h5ad")
  expect_identical(tools::md5sum(path), before)
  expect_identical(nrow(rhdf5::h5listIdentifier()), 0L)
})

test_that("a write that runs out of room leaves no file", {
  skip_on_os("windows")
  path <- newPath()
  code <- paste0("try(limpid::exportH5AD(matrix(runif(1e6), 400L), ", deparse(path), ")); cat('went on')")
  # A limit on the size of files fails a write just as a full disk does.
  command <- paste("trap '' XFSZ; ulimit -f 10000;", shQuote(file.path(R.home("bin"), "Rscript")), "-e", shQuote(code))
  output <- system2("sh", c("-c", shQuote(command)), stdout = TRUE, stderr = TRUE)
  expect_match(paste(output, collapse = " "), "Check that the disk has room. The cause: HDF5.*went on$")
  expect_null(attr(output, "status"))
  expect_length(filesBeside(path), 0L)
})

test_that("draws are exported beside the counts that they came from", {
  sce <- smallCells()
  SummarizedExperiment::assay(sce, "spliced") <- smallCounts(2L)
  draws <- drawCounts(sce, knownPosterior(1, 0.1, 0.5), assay = "spliced", verbose = FALSE)
  path <- exportH5AD(sce, withr::local_tempfile(fileext = ".h5ad"), draws = draws)
  expect_equal(c(rhdf5::h5read(path, "layers/original_counts/data")), smallCounts(2L)@x)
})

test_that("sparse counts on disk are written through a store, and an empty assay as such", {
  counts <- smallCounts()
  withr::local_options(limpid.maxSparse = 0)
  for (values in list(counts, Matrix::drop0(counts * 0))) {
    path <- exportH5AD(DelayedArray::DelayedArray(values), newPath(), genes = 120:3)
    expect_identical(readAssay(path, "X"), plain(values[120:3, ]))
  }
})

test_that("the zeros that merge() leaves for counts do not stand for a result", {
  counts <- smallCounts()
  parts <- lapply(list(1:45, 46:90), function(cells) {
    # Seurat 4 remarks on a key of its own making.
    linear(suppressWarnings(smallSeurat(SeuratObject::CreateAssayObject(counts[, cells]))))
  })
  path <- exportH5AD(merge(parts[[1L]], parts[[2L]]), newPath(), "denoised")
  expect_identical(readAssay(path, "X"), plain(cbind(linear(counts[, 1:45]), linear(counts[, 46:90]))))
})

test_that("Seurat's data are called logs only if they were made so, and named notes keep their names", {
  object <- Seurat::NormalizeData(smallSeurat(), normalization.method = "RC", verbose = FALSE)
  SeuratObject::Misc(object, "colours") <- c(a = "red", b = "blue")
  notes <- readH5(exportH5AD(object, newPath(), "data"), "uns")
  expect_identical(notes$limpid$assays$X$scale, "unknown")
  expect_null(notes$log1p)
  expect_identical(notes$colours, list(a = "red", b = "blue"))
})
