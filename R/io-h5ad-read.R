# Reading an .h5ad.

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
    cure <- if (length(layers) > 0L) .say("Choose a `layer` from {listed(layers)}.") else "Save it with its counts."
    .stop("{quoted(path)} has no \"X\". {cure}")
  }
  if (length(layers) > 1L) {
    .warn(session, "{quoted(layer)} was taken for the counts; `layer` can also be {listed(setdiff(layers, layer))}.")
  }
  layer
}

# A table's `index` and `columns`.
.readH5adFrame <- function(path, group, entries) {
  if (!entries[[group]]) {
    .stop("{quoted(path)} was written by anndata before 0.7. Read and write it with a current one.")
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
      levels <- .labelText(vector(coded[2L]))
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
