#' Files as input
#'
#' Wherever counts are taken, `x` may be a path. It acts as the `SingleCellExperiment` that is read from it, so
#' [denoise()] and the `run*()` functions return one. Features that are not genes (antibodies, guides, peaks) are left
#' out, with a message.
#'
#' * **A 10x folder** holds `matrix.mtx`, `barcodes.tsv` and `features.tsv` or `genes.tsv`. They may be gzipped, and may
#'   share a prefix. Rows are named by gene ID, and `rowData` has `ID`, `Symbol` and `Type`. It is read into memory.
#'   Of Cell Ranger's `outs`, give the folder of the filtered matrix.
#' * **A 10x `.h5`**, from Cell Ranger 2 or later, gives the same, with the counts left on disk.
#' * **An `.h5ad`** gives its `obs`, `var` and `obsm` (without the `X_`), with the counts left on disk. `layer` is
#'   `"X"`, `"raw/X"` or the name of a layer. By default it is the layer `"counts"` if there is one, and else `"X"`.
#'
#' See [limpid-large] for counts on disk.
#'
#' @examples
#' path <- tempfile(fileext = ".h5ad")
#' exportH5AD(mockCells(nCells = 200, nGenes = 300), path, assays = "counts")
#' denoise(path)
#' @name limpid-files
NULL

# If `x` in `frame` is a path, replaces it by what it holds. The file's `layer` is then used up.
.openPath <- function(frame, session) {
  if (!is.character(frame$x) || !is.null(dim(frame$x)) || length(frame$x) != 1L) {
    return(invisible())
  }
  path <- path.expand(frame$x)
  if (!file.exists(path)) {
    .stop("`x` is the path ", .quote(path), ", where there is nothing. Give a 10x folder, a 10x .h5 or an .h5ad.")
  }
  parts <- withCallingHandlers(
    if (dir.exists(path)) .readTenxFolder(path) else .readHdf5File(path, frame$layer, session),
    error = function(error) {
      if (!inherits(error, "limpid_error")) {
        .stop(.quote(path), " could not be read. Check that it is whole. The cause: ", conditionMessage(error))
      }
    }
  )
  frame$x <- .assembleExperiment(parts, path, session)
  if (isTRUE(parts$usedLayer)) {
    frame$layer <- NULL
  }
}

# `parts` is list(counts, genes, cells, geneColumns, cellColumns, types, embeddings).
.assembleExperiment <- function(parts, path, session) {
  found <- c(length(parts$genes), length(parts$cells))
  if (any(dim(parts$counts) != found)) {
    .stop(
      c(.quote(path), " has a matrix of ", paste(.number(dim(parts$counts)), collapse = " x "), ", but names "),
      c(.counted(found[1L], "feature"), " and ", .counted(found[2L], "cell"), ". "),
      "Check that the lists belong to the matrix and have no header line, and that genes are its rows."
    )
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
    .stop(
      c(.quote(path), " has no features of the type \"Gene Expression\", only ", .listSome(others), ". "),
      "Give a file with gene counts, or read this one yourself and pass the rows that are genes."
    )
  }
  .inform(
    session,
    "Left out ",
    .counted(sum(!isGene), "feature"),
    " of another type than genes: ",
    .listSome(others),
    "."
  )
  sce[isGene, ]
}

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
      .stop(
        c("The folder ", .quote(folder), " has ", .counted(length(file), "file"), " like ", name, ". "),
        "Give the folder that holds one sample's matrix.mtx, barcodes.tsv and features.tsv",
        if (length(below) > 0L) c(". Inside this one, there are matrices in ", .listSome(below)),
        "."
      )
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
    .stop(
      c("The features in ", .quote(folder), " are not separated by tabs: the first is ", .quote(features[1L, 1L])),
      ". Save the file as tab-separated text."
    )
  }
  if ("gene expression" %in% tolower(unlist(features[seq_along(features) <= 2L]))) {
    .stop("The features in ", .quote(folder), " have their columns in another order. Save them as ID, symbol and type.")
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

.readHdf5File <- function(path, layer, session) {
  if (!rhdf5::H5Fis_hdf5(path, showWarnings = FALSE)) {
    .stop(
      c(.quote(path), " is not an HDF5 file. Give a 10x .h5, an .h5ad, or the folder around a matrix.mtx. "),
      "Unpack an archive first; read any other format into R, and pass the object."
    )
  }
  # HDF5Array can leave this off, and rhdf5's own reads then fail.
  rhdf5::h5errorHandling("normal")
  listing <- rhdf5::h5ls(path)
  entries <- stats::setNames(listing$otype == "H5I_GROUP", sub("^/+", "", paste0(listing$group, "/", listing$name)))
  if ("obs" %in% names(entries)) .readH5ad(path, entries, layer, session) else .readTenxH5(path, names(entries))
}

.readText <- function(path, name) `Encoding<-`(as.character(rhdf5::h5read(path, name)), "UTF-8")

.readTenxH5 <- function(path, entries) {
  group <- dirname(entries[basename(entries) == "barcodes"])
  if (length(group) != 1L || !paste0(group, "/indptr") %in% entries) {
    .stop(
      c(.quote(path), " is neither an .h5ad nor a 10x matrix of one genome. "),
      "Open its matrix with HDF5Array, and pass that."
    )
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

# `entries` says of each name in the file whether it is a group.
.readH5ad <- function(path, entries, layer, session) {
  within <- function(group) basename(names(entries)[dirname(names(entries)) == group])
  layers <- c(intersect(c("X", "raw/X"), names(entries)), within("layers"))
  layer <- .checkChoice(layer %||% .defaultH5adLayer(layers, path, session), layers, "layer")
  name <- if (layer %in% c("X", "raw/X")) layer else paste0("layers/", layer)
  cells <- .readH5adFrame(path, "obs", entries)
  genes <- .readH5adFrame(path, if (layer == "raw/X") "raw/var" else "var", entries)
  arrays <- Filter(function(name) !entries[[paste0("obsm/", name)]], within("obsm"))
  short <- sub("^X_", "", arrays)
  embeddings <- lapply(stats::setNames(arrays, ifelse(short %in% arrays, arrays, short)), function(name) {
    values <- rhdf5::h5read(path, paste0("obsm/", name))
    if (is.matrix(values) && (is.numeric(values) || is.raw(values))) t(`storage.mode<-`(values, "double"))
  })
  counts <- if (entries[[name]]) HDF5Array::H5SparseMatrix(path, name) else HDF5Array::HDF5Array(path, name)
  # uint8 arrives as bytes.
  if (type(counts) == "raw") {
    DelayedArray::type(counts) <- "integer"
  }
  list(
    counts = counts,
    genes = genes$index,
    cells = cells$index,
    geneColumns = genes$columns,
    cellColumns = cells$columns,
    types = genes$columns[["feature_types"]] %||% genes$columns[["feature_type"]],
    embeddings = Filter(length, embeddings),
    usedLayer = TRUE
  )
}

.defaultH5adLayer <- function(layers, path, session) {
  layer <- intersect(c("counts", "X"), layers)[1L]
  if (is.na(layer)) {
    .stop(
      c(.quote(path), " has no \"X\". "),
      if (length(layers) > 0L) c("Choose a `layer` from ", .listSome(layers), ".") else "Save it with its counts."
    )
  }
  if (length(layers) > 1L) {
    .inform(session, "Reading ", .quote(layer), "; `layer` can also be ", .listSome(setdiff(layers, layer)), ".")
  }
  layer
}

# A table's `index` and `columns`.
.readH5adFrame <- function(path, group, entries) {
  if (!entries[[group]]) {
    .stop(.quote(path), " was written by anndata before 0.7. Read and write it with a current one.")
  }
  attributes <- lapply(rhdf5::h5readAttributes(path, group), function(text) `Encoding<-`(as.character(text), "UTF-8"))
  vector <- function(name) {
    values <- rhdf5::h5read(path, name, bit64conversion = "double")
    if (is.character(values)) {
      .readText(path, name)
    } else if (is.factor(values)) {
      as.logical(values)
    } else if (is.raw(values)) {
      as.integer(values)
    } else {
      c(values)
    }
  }
  column <- function(name) {
    own <- paste0(group, "/", name)
    # Codes and categories, as anndata 0.8 and 0.7 write them.
    places <- list(paste0(own, c("/codes", "/categories")), c(own, paste0(group, "/__categories/", name)))
    coded <- Find(function(pair) all(pair %in% names(entries)), places)
    if (!is.null(coded)) {
      levels <- as.character(vector(coded[2L]))
      factor(as.integer(vector(coded[1L])), seq_along(levels) - 1L, levels)
    } else if (paste0(own, "/mask") %in% names(entries)) {
      replace(vector(paste0(own, "/values")), as.logical(vector(paste0(own, "/mask"))), NA)
    } else if (isFALSE(unname(entries[own]))) {
      vector(own)
    }
  }
  columns <- lapply(stats::setNames(nm = attributes[["column-order"]]), column)
  list(index = as.character(column(attributes[["_index"]])), columns = Filter(length, columns))
}
