# What one .h5ad file will hold, settled before anything is written; and the writing of it.

# `matrices` are from .alignForExport(), and `index` numbers the data set.
.planH5ad <- function(x, contents, matrices, index) {
  lead <- matrices[[1L]]
  size <- dim(lead$values)
  cells <- if (is.null(lead$cells) || is.null(contents$cells)) {
    lead[["drawnFrom"]]$at[[2L]] %||% seq_len(size[2L])
  } else {
    .matchNames(lead$cells, contents$cells, "draws", "cell")
  }
  isByOrder <- is.null(lead$cells) && is.null(lead[["drawnFrom"]])
  if (anyNA(cells) || (isByOrder && length(contents$cellColumns) > 0L && nrow(contents$cellColumns) != size[2L])) {
    .stop("The cells of `draws` are not those of `x`. Make them with drawCounts(x).")
  }
  obs <- .convertEach(contents$cellColumns, function(values) .asH5adColumn(values)[cells], "cell column ")
  var <- .convertEach(lead$geneColumns, .asH5adColumn, "gene column ")
  embeddings <- lapply(stats::setNames(nm = .embeddingNames(x)), function(name) .embeddingIn(x, name))
  obsm <- .convertEach(embeddings, function(values) .embeddingAt(values, contents$cells, cells), "embedding ", "X_")

  labels <- Map(function(matrix, name) matrix[["name"]] %||% name, matrices, names(matrices))
  names(matrices) <- .asH5Names(c("X", names(matrices)[-1L]))
  ours <- list(
    limpid = list(
      version = unname(getNamespaceVersion("limpid")),
      assays = Map(.describeMatrix, matrices, labels),
      embeddings = Filter(length, lapply(obsm$kept, colnames))
    )
  )
  if (!is.null(lead$made)) {
    ours$scribe_denoising <- list(
      method = lead$made$summary,
      dataset_index = index - 1L,
      parameter_source = lead$made$parameterSource %||% lead$made$method
    )
  }
  # scanpy looks here to undo the logarithm of X.
  if (!is.null(ours$limpid$assays$X$logBase)) {
    ours$log1p <- list(base = ours$limpid$assays$X$logBase)
  }
  notes <- contents$notes[!grepl("^limpid([.]|$)", names(contents$notes)) & !names(contents$notes) %in% names(ours)]
  uns <- .convertEach(notes, .asNote, "metadata ")
  list(
    matrices = matrices,
    lacking = attr(matrices, "lacking"),
    obs = list(index = .asIndex(lead$cells %||% contents$cells[cells], size[2L]), columns = obs$kept),
    var = list(index = .asIndex(lead$genes, size[1L]), columns = var$kept),
    obsm = obsm$kept,
    uns = c(.asNote(ours), uns$kept),
    skipped = c(obs$skipped, var$skipped, obsm$skipped, uns$skipped)
  )
}

# AnnData numbers what has no names.
.asIndex <- function(names, size) paste0(names %||% (seq_len(size) - 1L))

# HDF5 reads "/" as a path, and neither "" nor "." is a name to it.
.asH5Names <- function(names) {
  names <- gsub("/", "_", .asUtf8(names), fixed = TRUE)
  names[is.na(names) | names %in% c("", ".")] <- "unnamed"
  make.unique(c("_index", names))[-1L]
}

# list(kept, skipped): the items that `convert` does not turn into NULL, and descriptions of the others.
.convertEach <- function(items, convert, noun, prefix = "") {
  names <- names(items) %||% character(length(items))
  converted <- lapply(seq_along(items), function(i) convert(items[[i]]))
  isKept <- !vapply(converted, is.null, NA)
  list(
    kept = stats::setNames(converted[isKept], .asH5Names(paste0(prefix, names, recycle0 = TRUE)[isKept])),
    skipped = paste0(noun, names[!isKept], recycle0 = TRUE)
  )
}

# An embedding may cover only some of a Seurat object's cells; the others get NA.
.embeddingAt <- function(values, allCells, cells) {
  values <- tryCatch(as.matrix(values), error = function(error) NULL)
  if (is.numeric(values)) {
    isWhole <- is.null(allCells) || is.null(rownames(values)) || identical(rownames(values), allCells)
    values <- values[if (isWhole) cells else match(allCells[cells], rownames(values)), , drop = FALSE]
    `storage.mode<-`(values, "double")
  }
}

.describeMatrix <- function(matrix, name) {
  made <- matrix$made %||% list(scale = matrix$scale %||% "unknown", logBase = matrix$logBase)
  c(list(name = name), Filter(length, made[intersect(.madeFields, names(made))]))
}

# What .putNote() can write; NULL if any part of `value` is something else.
.asNote <- function(value) {
  if (is.list(value) && (!is.object(value) || is.data.frame(value))) {
    parts <- .convertEach(Filter(Negate(is.null), as.list(value)), .asNote, "")
    return(if (length(parts$skipped) == 0L) parts$kept)
  }
  # A dictionary keeps the names, which an array would lose.
  if (is.vector(value) && length(value) %in% 2:1000 && !is.null(names(value))) {
    return(.asNote(as.list(value)))
  }
  if (is.atomic(value)) .asAtomicNote(value)
}

.asAtomicNote <- function(value) {
  isPlain <- if (is.character(value)) !anyNA(value) else is.double(value) && !is.object(value)
  if (isPlain) {
    return(value)
  }
  if (length(dim(value)) > 1L) {
    return(if (is.numeric(value) || is.logical(value)) `storage.mode<-`(unclass(value), "double"))
  }
  if (is.logical(value) && !anyNA(value)) as.integer(value) else .asH5adColumn(value)
}

.writeH5ad <- function(path, plan, compression, session) {
  fill <- function(file) {
    .putEncoding(file, "anndata")
    .putFrame(file, "obs", plan$obs$index, plan$obs$columns)
    .putFrame(file, "var", plan$var$index, plan$var$columns)
    .putDict(file, "obsm", plan$obsm, .putNote)
    .putDict(file, "uns", plan$uns, .putNote)
    .putLayers(file, lapply(plan$matrices, `[[`, "values"), compression, session, hasMain = TRUE)
  }
  .withNewH5File(path, utils::object.size(plan[c("obs", "var", "uns")]), fill)
}
