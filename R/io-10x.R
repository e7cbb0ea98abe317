# Reading Cell Ranger's folders and .h5 files.

.tenxParts <- function(counts, ids, symbols, types, barcodes) {
  columns <- lapply(Filter(length, list(ID = ids, Symbol = symbols, Type = types)), as.vector)
  cells <- as.vector(barcodes)
  list(
    counts = counts,
    genes = columns$ID,
    cells = cells,
    geneColumns = columns,
    cellColumns = list(Barcode = cells),
    types = types
  )
}

.readTenxFolder <- function(folder) {
  find <- function(pattern, name) {
    file <- list.files(folder, paste0(pattern, "([.]gz)?$"), full.names = TRUE, ignore.case = TRUE)
    # A file may lie beside its own unpacked copy.
    file <- file[!duplicated(sub("[.]gz$", "", file, ignore.case = TRUE))]
    if (length(file) != 1L) {
      below <- .matricesBelow(folder)
      hint <- if (length(below) > 0L) .say(" Inside this one, there are matrices in {listed(below)}.")
      .stop("The folder {quoted(folder)} has {counted(length(file), 'file')} like {name}. Give the folder that holds one
        sample's matrix.mtx, barcodes.tsv and features.tsv.{hint}")
    }
    file
  }
  lines <- function(file) {
    utils::read.delim(
      file,
      FALSE,
      colClasses = "character",
      na.strings = NULL,
      strip.white = TRUE,
      fileEncoding = "UTF-8-BOM"
    )
  }
  features <- lines(find("(features|genes)[.]tsv", "features.tsv"))
  if (ncol(features) == 1L && all(grepl("[,; ]", features[[1L]]))) {
    .stop("The features in {quoted(folder)} are not separated by tabs: the first is {quoted(features[1L, 1L])}. Save the
      file as tab-separated text.")
  }
  if ("gene expression" %in% tolower(unlist(features[seq_along(features) <= 2L]))) {
    .stop("The features in {quoted(folder)} have their columns in another order. Save them as ID, symbol and type.")
  }
  barcodes <- lines(find("barcodes[.]tsv", "barcodes.tsv"))[[1L]]
  # readMM() only warns of a file that ends early.
  counts <- withCallingHandlers(Matrix::readMM(find("[.]mtx", "matrix.mtx")), warning = function(warning) {
    stop(conditionMessage(warning), call. = FALSE)
  })
  .tenxParts(.asSparse(counts), features[[1L]], features[["V2"]], features[["V3"]], barcodes)
}

# Cell Ranger leaves both raw and filtered matrices, up to three folders down, so the choice is the user's.
.matricesBelow <- function(folder) {
  level <- folder
  found <- character()
  for (depth in 1:3) {
    level <- list.dirs(level, recursive = FALSE)
    found <- c(found, list.files(level, "[.]mtx([.]gz)?$", full.names = TRUE, ignore.case = TRUE))
  }
  unique(dirname(found))
}

.readText <- function(path, name) `Encoding<-`(as.character(rhdf5::h5read(path, name)), "UTF-8")

.readTenxH5 <- function(path, entries) {
  group <- dirname(entries[basename(entries) == "barcodes"])
  if (length(group) != 1L || !paste0(group, "/indptr") %in% entries) {
    .stop("{quoted(path)} is neither an .h5ad nor a 10x matrix of one genome. Open its matrix with HDF5Array, and pass
      that.")
  }
  read <- function(...) {
    name <- utils::head(intersect(paste0(group, "/", c(...)), entries), 1L)
    if (length(name) > 0L) .readText(path, name)
  }
  names <- list(
    read("features/id", "genes"),
    read("features/name", "gene_names"),
    read("features/feature_type"),
    read("barcodes")
  )
  do.call(.tenxParts, c(list(HDF5Array::TENxMatrix(path, group)), names))
}
