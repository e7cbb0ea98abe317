# Sends even the smallest input on disk to a scratch file, in a folder of the test's own.
localScratch <- function(frame = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = frame)
  withr::local_options(limpid.maxSparse = 0, limpid.scratch = folder, .local_envir = frame)
  folder
}

onDisk <- function(counts, path = tempfile(fileext = ".h5"), sparse = FALSE) {
  HDF5Array::writeHDF5Array(as.matrix(counts), path, "counts", with.dimnames = TRUE, as.sparse = sparse)
}

# As in a new session.
forgetStore <- function() rm(list = ls(.lastStore), envir = .lastStore)

test_that("results from a scratch file equal those from memory", {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 700L, nGenes = 60L, depth = 300, seed = 1L))
  counts[1:2, 1:9] <- c(300, 70000)
  block <- rep_len(1:2, 700L)
  calls <- list(
    function(x) linear(x, "local", block = block),
    function(x) linear(x, "posterior", model = "zinbvcp", subsetRow = 1:40, totalMolecules = 1e6),
    function(x) linear(x, "dewakss", pcs = c(3, 9), k = c(5, 20), seed = 1L),
    function(x) freemanTukey(x),
    function(x) choosePCs(x, 5, seed = 1L, verbose = FALSE),
    function(x) splitMolecules(x, seed = 1L),
    function(x) compareDenoisers(x, list("local", sqrt), seed = 1L)[c("gain", "logMse")]
  )
  expected <- lapply(calls, function(call) call(counts))
  folder <- localScratch()
  for (x in list(onDisk(counts), onDisk(counts, sparse = TRUE))) {
    expect_s4_class(.readInput(x, .session())$counts, "LimpidStore")
    expect_identical(lapply(calls, function(call) call(x)), expected)
  }
  expect_length(dir(folder, all.files = TRUE, no.. = TRUE), 0L)
})

test_that("faults in large input are named as in small, and leave nothing behind", {
  counts <- as.matrix(smallCounts())
  folder <- localScratch()
  expectRefusal(denoise(onDisk(replace(counts, 125L, -1))), "negative value")
  expectRefusal(denoise(onDisk(log1p(prop.table(counts, 2L) * 1e4))), "log-normalised")
  expect_length(dir(folder, all.files = TRUE, no.. = TRUE), 0L)
  x <- onDisk(counts)
  withr::with_options(list(limpid.scratch = file.path(folder, "absent")), expectRefusal(denoise(x), "limpid.scratch"))
  unlink(DelayedArray::path(x))
  expectRefusal(denoise(x), basename(DelayedArray::path(x)))
})

test_that("a lazy result reads its file again, and says when that has moved or changed", {
  counts <- as.matrix(smallCounts())
  counts[7L] <- 2.5
  expect_warning(expected <- linear(counts, "local", seed = 1L), "fractional")
  localScratch()
  paths <- tempfile(c("old", "new"), fileext = ".h5")
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = onDisk(counts, paths[1L])))
  expect_warning(sce <- denoise(sce, scale = "counts", output = "lazy", seed = 1L, verbose = FALSE), "fractional")
  sce <- unserialize(serialize(sce, NULL))
  forgetStore()
  expect_identical(as.matrix(assayOf(sce)), expected)

  file.rename(paths[1L], paths[2L])
  expect_error(as.matrix(assayOf(sce)), basename(paths[1L]))
  sce <- materialize(sce, source = paths[2L])
  expect_s4_class(assayOf(sce), "DelayedMatrix")
  expect_identical(as.matrix(assayOf(sce)), expected)
  expect_identical(as.matrix(assayOf(sce, "counts")), counts)

  rhdf5::h5write(99, paths[2L], "counts", index = list(3L, 4L))
  expect_error(as.matrix(assayOf(sce)), paste0(basename(paths[2L]), ".*have changed"))
})

test_that("results go to a new HDF5 file, or become dense, with the same values", {
  sce <- smallCells()
  expected <- assayOf(denoise(sce, verbose = FALSE))
  path <- tempfile(fileext = ".h5")
  written <- assayOf(denoise(sce, output = "hdf5", path = path, verbose = FALSE))
  expect_identical(as.matrix(written), expected)
  expect_identical(DelayedArray::path(written), normalizePath(path))
  expectRefusal(denoise(sce, output = "hdf5", path = path), "exists already")
  expectRefusal(denoise(sce, output = "hdf5"), "go together")

  sce <- denoise(
    denoise(sce, output = "lazy", verbose = FALSE),
    from = "local",
    genes = 3:1,
    output = "lazy",
    name = "a/b",
    verbose = FALSE
  )
  for (path in list(NULL, tempfile(fileext = ".h5"))) {
    expect_warning(made <- materialize(sce[, 9:5], path), "were removed")
    expect_length(Filter(.isLazy, .matricesOf(made)), 0L)
    expect_identical(as.matrix(assayOf(made)), expected[, 9:5])
    expect_identical(as.matrix(assayOf(SingleCellExperiment::altExp(made), 1L)), expected[3:1, 9:5])
  }
  expect_identical(materialize(assayOf(sce)), expected)
  withr::with_options(list(limpid.maxDense = 100), expectRefusal(materialize(sce), "Give a `path`"))
})

test_that("split layers of Seurat 5 stay on disk", {
  skipUnlessSeurat5()
  seurat <- smallSeurat()
  expected <- layerOf(denoise(seurat, verbose = FALSE))
  seurat[["RNA"]] <- split(seurat[["RNA"]], seurat$sample)
  seurat <- .mapMatrices(seurat, function(values, name) HDF5Array::writeHDF5Array(values, as.sparse = TRUE))
  localScratch()
  seurat <- denoise(seurat, output = "lazy", verbose = FALSE)
  expect_length(.filesOf(.matricesOf(seurat)$denoised), 3L)
  expect_identical(layerOf(materialize(seurat)), expected)
})

test_that("networks give the same from a scratch file, and from a path", {
  counts <- smallCounts()
  embed <- function(x) runVae(x, epochs = 2L, seed = 1L, verbose = FALSE)
  expected <- list(embed(counts), linear(counts, "decipher", epochs = 2L, seed = 1L))
  localScratch()
  expect_identical(list(embed(onDisk(counts)), linear(onDisk(counts), "decipher", epochs = 2L, seed = 1L)), expected)
  exportH5AD(counts, path <- tempfile(fileext = ".h5ad"))
  expect_equal(SingleCellExperiment::reducedDim(embed(path), "vae"), expected[[1L]]$z)
})

test_that("compressed columns are read as HDF5Array reads them, however they were subset or ordered", {
  counts <- smallCounts()
  counts[, 3L] <- 0
  counts <- Matrix::drop0(counts)
  path <- tempfile(fileext = ".h5")
  # An earlier failure in HDF5Array leaves this off.
  rhdf5::h5errorHandling("normal")
  rhdf5::h5createFile(path)
  slots <- list(data = counts@x, indices = counts@i, indptr = counts@p, shape = dim(counts))
  rhdf5::h5write(slots, path, "matrix")
  x <- DelayedArray(HDF5Array::H5SparseMatrixSeed(path, "matrix"))
  views <- list(
    identity,
    function(x) x[c(9:2, 2L), c(40L, 1:4, 1L)],
    function(x) x[, 3L, drop = FALSE],
    function(x) BiocGenerics::cbind(x[, 1:5], x, x[, 7:6])[-1L, -2L]
  )
  slower <- list(function(x) 2 * x, function(x) BiocGenerics::cbind(x, 2 * x)[3:1, 99:1], function(x) Matrix::t(x))
  expect_false(any(vapply(views, function(view) is.null(.readCompressed(view(x))), NA)))
  expectAll <- function() {
    for (view in c(views, slower)) {
      expect_equal(unname(as.matrix(.asSparse(view(x)))), unname(view(as.matrix(counts))))
    }
  }
  expectAll()
  falling <- order(rep(seq_len(ncol(counts)), diff(counts@p)), -counts@i)
  rhdf5::h5write(counts@i[falling], path, "matrix/indices")
  rhdf5::h5write(counts@x[falling], path, "matrix/data")
  expectAll()
  rhdf5::h5write(nrow(counts), path, "matrix/indices", index = list(1L))
  expectRefusal(fitPosterior(x), "Check that it is whole")
})

test_that("a scratch file that cannot grow is a clear error, and R goes on", {
  skip_if_not(nzchar(Sys.which("prlimit")), "needs prlimit")
  x <- onDisk(smallCounts())
  script <- withr::local_tempfile(
    lines = c(
      "suppressMessages(library(limpid))",
      "options(limpid.maxSparse = 0)",
      "x <- HDF5Array::HDF5Array(commandArgs(TRUE), 'counts')",
      "system2('prlimit', c('--fsize=2000', '--pid', Sys.getpid()))",
      "tryCatch(fitPosterior(x), limpid_error = function(error) cat(conditionMessage(error)))",
      "cat(' Files left:', length(dir(tempdir(), '^limpid')))"
    )
  )
  # With the signal ignored, a write past the limit fails as one to a full disk does.
  command <- c("trap '' XFSZ; exec", shQuote(c(file.path(R.home("bin"), "Rscript"), script, DelayedArray::path(x))))
  said <- system(paste(command, collapse = " "), intern = TRUE)
  expect_match(paste(said, collapse = " "), "The scratch file in .*Make room.*Files left: 0")
})

test_that("layers with different genes are joined alike in memory and on disk", {
  counts <- smallCounts()
  layers <- list(counts[c(9:1, 20:120), 1:40], counts[1:100, 41:90])
  expected <- as.matrix(counts)
  expected[10:19, 1:40] <- expected[101:120, 41:90] <- 0
  for (store in c(identity, onDisk)) {
    parts <- lapply(layers, function(layer) list(counts = store(layer), genes = rownames(layer)))
    joined <- .bindLayers(parts, rownames(counts))
    expect_identical(.isOnDisk(joined), .isOnDisk(parts[[1L]]$counts))
    expect_equal(unname(as.matrix(joined)), unname(expected))
  }
})

test_that("a matrix with only the interface of BPCells is read in runs, and exported", {
  # BPCells is on neither CRAN nor Bioconductor. This stand-in has what limpid asks of it.
  where <- environment()
  methods::setClass("IterableMatrix", slots = c(values = "dgCMatrix", dir = "character"), where = where)
  withr::defer(methods::removeClass("IterableMatrix", where = where))
  methods::setMethod("dim", "IterableMatrix", function(x) dim(x@values), where = where)
  methods::setMethod("dimnames", "IterableMatrix", function(x) dimnames(x@values), where = where)
  methods::setMethod("[", "IterableMatrix", where = where, function(x, i, j, ..., drop) {
    x@values <- x@values[if (missing(i)) TRUE else i, if (missing(j)) TRUE else j, drop = FALSE]
    x
  })
  methods::setAs("IterableMatrix", "dgCMatrix", function(from) from@values, where = where)
  counts <- SingleCellExperiment::counts(mockCells(nCells = 700L, nGenes = 30L, seed = 1L))
  x <- methods::new("IterableMatrix", values = counts, dir = localScratch())
  expect_identical(as.matrix(linear(x, output = "lazy")), linear(counts))
  expect_identical(linear(exportH5AD(x, tempfile(fileext = ".h5ad"))) |> assayOf(), linear(counts))
  x@dir <- file.path(x@dir, "moved")
  expectRefusal(linear(x), "moved")
})

test_that("a materialized subset leaves out the fits that describe the other cells", {
  sce <- denoise(denoise(smallCells(), output = "lazy", verbose = FALSE), "posterior", name = "shrunk")
  fitsIn <- function(x) names(.readLedger(x)$fits)
  without <- function(x) {
    expect_warning(shared <- materialize(x), "removed: \"local\"", class = "limpid_warning")
    shared
  }
  expect_identical(fitsIn(materialize(sce)), c("local", "shrunk"))
  shared <- without(sce[, 1:20])
  expect_identical(fitsIn(shared), "shrunk")
  expect_identical(assayOf(shared), as.matrix(assayOf(sce)[, 1:20]))
  other <- denoise(`colnames<-`(smallCells(2L), paste0("other", 1:90)), output = "lazy", verbose = FALSE)
  SummarizedExperiment::assay(other, "shrunk") <- as.matrix(assayOf(other))
  both <- BiocGenerics::cbind(sce[, 1:45], other[, 1:45])
  expect_identical(fitsIn(without(both)), "shrunk")
  expect_identical(fitsIn(without(`colnames<-`(both, NULL))), "shrunk")
  outer <- SingleCellExperiment::`altExp<-`(smallCells(), "inner", value = sce)
  expect_identical(fitsIn(SingleCellExperiment::altExp(without(outer[, 1:20]))), "shrunk")
  expect_length(fitsIn(without(denoise(smallSeurat(), verbose = FALSE)[, 1:20])), 0L)
})

test_that("a subset of an HDF5 result survives SaveSeuratRds()", {
  skipUnlessSeurat5()
  folder <- withr::local_tempdir()
  written <- list(
    linear(smallSeurat(), output = "hdf5", path = file.path(folder, "a.h5")),
    materialize(linear(smallSeurat(), output = "lazy"), file.path(folder, "b.h5"))
  )
  for (object in written) {
    suppressWarnings(.fromSeurat5("SaveSeuratRds")(object[, 21:40], file.path(folder, "saved.rds")))
    loaded <- .fromSeurat5("LoadSeuratRds")(file.path(folder, "saved.rds"))
    expect_identical(as.matrix(layerOf(loaded)), linear(smallCounts())[, 21:40])
  }
})

test_that("a missing value in sparse input on disk is not taken for zero", {
  counts <- smallCounts()
  counts@x[2L] <- NA
  for (x in list(DelayedArray::DelayedArray(counts), onDisk(counts, sparse = TRUE))) {
    expectRefusal(denoise(x), "1 NA, NaN or infinite value")
  }
})
