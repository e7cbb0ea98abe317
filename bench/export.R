# Writing .h5ad files.

benchExportLazy <- function() {
  reportRatios("Export: a lazy assay, against HDF5Array from memory, both uncompressed", "Largest error: peer, limpid")
  counts <- readSet("pbmc3k")
  input <- list(lazy = denoise(counts, "posterior", output = "lazy"), path = tempfile(fileext = ".h5ad"))
  on.exit(unlink(input$path))
  error <- function(result, input) {
    cells <- round(seq(1, ncol(input$lazy), length.out = 20L))
    max(abs(rhdf5::h5read(input$path, "X", list(NULL, cells)) - as.matrix(input$lazy[, cells])))
  }
  peer <- measure(
    input,
    prepare = function(input) c(input, list(dense = as.matrix(input$lazy), loadNamespace("HDF5Array"))),
    work = function(input) {
      unlink(input$path)
      HDF5Array::writeHDF5Array(input$dense, input$path, "X", level = 0L, with.dimnames = FALSE)
    },
    score = error,
    repeats = 3L
  )
  export <- function(input) {
    unlink(input$path)
    exportH5AD(input$lazy, input$path)
  }
  reportRatio("Posterior means", "pbmc3k", peer, measure(input, export, error, repeats = 3L), 1 / 1.5)
}

benchExportInterfaces <- function() {
  reportTable("Export: counts and a result through each interface", c("Data", "Input", "File GB", "Seconds", "Peak GB"))
  wrappers <- list(
    `SingleCellExperiment, lazy` = function(counts) {
      denoise(SingleCellExperiment::SingleCellExperiment(list(counts = counts)), "posterior", output = "lazy")
    },
    `Seurat, dense` = function(counts) {
      denoise(SeuratObject::CreateSeuratObject(counts), "posterior", output = "dense", verbose = FALSE)
    }
  )
  for (case in list(c("pbmc_facs", 1L), c("pbmc_facs", 2L), c("aml_vangalen", 1L))) {
    counts <- readSet(case[1L])
    dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0("cell", seq_len(ncol(counts))))
    wrapper <- wrappers[as.integer(case[2L])]
    work <- function(x) exportH5AD(x, tempfile())
    result <- measure(counts, work, function(path, x) file.size(path), wrapper[[1L]], repeats = 1L)
    reportRow(case[1L], names(wrapper), figure(c(result$score / 1e9, result$seconds, result$peak / 1e9), 2L))
  }
}

# A check, not a timing: it fails unless anndata finds what R held.
benchExportAnndata <- function() {
  sce <- mockCells(nCells = 60L, nGenes = 80L, seed = 1L)
  rownames(sce)[1:2] <- c("IFN-\u03b3", "\u57fa\u56e0")
  colnames(sce)[1L] <- "Zelle \u00e4\U0001f9ec"
  SummarizedExperiment::colData(sce) <- S4Vectors::DataFrame(
    text = rep(c("na\u00efve", NA, "NA"), 20L),
    level = factor(rep(c("b", "a", NA), 20L), c("b", "a"), ordered = TRUE),
    whole = c(NA, 2:60),
    real = c(NA, 2:60 / 7),
    flag = rep(c(TRUE, NA, FALSE), 20L),
    blank = NA_character_,
    row.names = colnames(sce)
  )
  SummarizedExperiment::rowData(sce) <- stats::setNames(data.frame(c(NA, 2:80)), "l\u00e4nge")
  SingleCellExperiment::reducedDim(sce, "map") <- matrix(1:120 / 7, 60L)
  S4Vectors::metadata(sce) <- list(study = "\u00e9tude")
  sce <- denoise(sce, "posterior", output = "lazy")
  path <- exportH5AD(sce, tempfile(fileext = ".h5ad"), c("denoised", "counts"))
  on.exit(unlink(path))

  counts <- SingleCellExperiment::counts(sce)
  read <- measurePython("anndata", counts, path = path)
  inRows <- function(values) unname(t(as.matrix(values)))
  plain <- function(columns) lapply(columns, function(values) if (is.numeric(values)) values else as.character(values))
  same <- function(found, expected) isTRUE(all.equal(found, expected, tolerance = 0))
  checks <- c(
    `Cell and gene names` = same(read[c("cells", "genes")], list(cells = colnames(sce), genes = rownames(sce))),
    `A lazy assay` = same(read$matrices$X, inRows(SummarizedExperiment::assay(sce, "denoised"))),
    `Sparse counts, under both names` = all(vapply(
      read$matrices[c("counts", "original_counts")],
      same,
      NA,
      inRows(counts)
    )),
    `An embedding` = same(read$matrices$X_map, matrix(1:120 / 7, 60L)),
    `Cell columns, with missing values` = same(plain(read$obs), plain(SummarizedExperiment::colData(sce))),
    `Gene columns` = same(plain(read$var), plain(SummarizedExperiment::rowData(sce))),
    Metadata = same(read$study, "\u00e9tude") && same(read$made$parameter_source, "map")
  )
  reportTable("Export: read by anndata, with non-ASCII names", c("Part", "Equal"))
  Map(reportRow, names(checks), checks)
  stopifnot(checks)
}
