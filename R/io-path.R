#' Files as input
#'
#' Wherever counts are taken, `x` may be a path. It acts as the `SingleCellExperiment` that is read from it, so
#' [denoise()] and the `run*()` functions return one. Features that are not genes (antibodies, guides, peaks) are left
#' out, with a warning.
#'
#' * **A 10x folder** holds `matrix.mtx`, `barcodes.tsv` and `features.tsv` or `genes.tsv`. They may be gzipped, and may
#'   share a prefix. Rows are named by gene ID, and `rowData` has `ID`, `Symbol` and `Type`. It is read into memory.
#'   Of Cell Ranger's `outs`, give the folder of the filtered matrix.
#' * **A 10x `.h5`**, from Cell Ranger 2 or later, gives the same, with the counts left on disk.
#' * **An `.h5ad`** gives its `obs`, `var` and `obsm` (without the `X_`), with the counts left on disk. `layer` is
#'   `"X"`, `"raw/X"` or the name of a layer. By default it is the layer `"counts"` if there is one, and else `"X"`;
#'   where there was a choice, a warning says which was taken.
#'
#' See [limpid-large] for counts on disk.
#'
#' @examples
#' path <- tempfile(fileext = ".h5ad")
#' exportH5AD(mockCells(nCells = 200, nGenes = 300), path, assays = "counts")
#' denoise(path)
#' @name limpid-files
NULL

# list(x, layer), with a path replaced by what it holds. The file's `layer` is then used up.
.openPath <- function(x, layer, session) {
  if (!is.character(x) || !is.null(dim(x)) || length(x) != 1L) {
    return(list(x = x, layer = layer))
  }
  path <- path.expand(x)
  if (!file.exists(path)) {
    .stop("`x` is the path {quoted(path)}, where there is nothing. Give a 10x folder, a 10x .h5 or an .h5ad.")
  }
  parts <- withCallingHandlers(
    if (dir.exists(path)) .readTenxFolder(path) else .readHdf5File(path, layer, session),
    error = function(error) {
      if (!inherits(error, "limpid_error")) {
        .stop("{quoted(path)} could not be read. Check that it is whole. The cause: {conditionMessage(error)}")
      }
    }
  )
  list(x = .assembleExperiment(parts, path, session), layer = if (!isTRUE(parts$usedLayer)) layer)
}

.readHdf5File <- function(path, layer, session) {
  if (!rhdf5::H5Fis_hdf5(path, showWarnings = FALSE)) {
    .stop("{quoted(path)} is not an HDF5 file. Give a 10x .h5, an .h5ad, or the folder around a matrix.mtx. Unpack an
      archive first; read any other format into R, and pass the object.")
  }
  # HDF5Array can leave this off, and rhdf5's own reads then fail.
  rhdf5::h5errorHandling("normal")
  listing <- rhdf5::h5ls(path)
  entries <- stats::setNames(listing$otype == "H5I_GROUP", sub("^/+", "", paste0(listing$group, "/", listing$name)))
  if ("obs" %in% names(entries)) .readH5ad(path, entries, layer, session) else .readTenxH5(path, names(entries))
}

# `parts` is list(counts, genes, cells, geneColumns, cellColumns, types, embeddings).
.assembleExperiment <- function(parts, path, session) {
  found <- c(length(parts$genes), length(parts$cells))
  if (any(dim(parts$counts) != found)) {
    .stop("{quoted(path)} has a matrix of {paste(numeral(dim(parts$counts)), collapse = ' x ')}, but names
      {counted(found[1L], 'feature')} and {counted(found[2L], 'cell')}. Check that the lists belong to the matrix and
      have no header line, and that genes are its rows.")
  }
  table <- function(columns, names) {
    S4Vectors::DataFrame(c(list(S4Vectors::make_zero_col_DFrame(length(names))), columns), check.names = FALSE)
  }
  sce <- SingleCellExperiment::SingleCellExperiment(
    list(counts = `dimnames<-`(parts$counts, list(NULL, NULL))),
    rowData = table(parts$geneColumns, parts$genes),
    colData = table(parts$cellColumns, parts$cells),
    reducedDims = as.list(parts$embeddings)
  )
  dimnames(sce) <- list(parts$genes, parts$cells)
  .keepGenes(sce, as.character(parts$types), path, session)
}

# An .h5ad may use the same column for biotypes, so types count only where one of them is known for a modality.
.keepGenes <- function(sce, types, path, session) {
  isGene <- tolower(types) %in% c("gene expression", "gex")
  isModality <- grepl(" capture$|^(peaks|adt|atac|protein expression)$", types, ignore.case = TRUE)
  if (all(isGene) || !any(isGene | isModality)) {
    return(sce)
  }
  others <- unique(types[!isGene])
  if (!any(isGene)) {
    .stop("{quoted(path)} has no features of the type \"Gene Expression\", only {listed(others)}. Give a file with gene
      counts, or read this one yourself and pass the rows that are genes.")
  }
  .warn(session, "Left out {counted(sum(!isGene), 'feature')} of another type than genes: {listed(others)}.")
  sce[isGene, ]
}
