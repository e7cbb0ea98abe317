#' Write an .h5ad file for Python
#'
#' Writes assays, embeddings, and cell and gene columns in AnnData's format, with cells in rows. It needs no Python.
#' Values are unchanged: sparse assays stay sparse, and dense and lazy ones are written by blocks, in double precision.
#'
#' A file is written under a temporary name in the same folder and then renamed, so an error, a full disk or an
#' interrupt leaves no partial file, and a file that was to be replaced stays as it was.
#'
#' @section What goes where:
#' * `X` is the first of `assays`, and `layers` holds the rest.
#' * `obs` and `var` hold the cell and gene columns. Text and logicals become categoricals, and integers with `NA`
#'   become doubles, so that missing values stay missing. A warning names whatever cannot be written, such as a list.
#' * `obsm` holds each embedding as `X_<name>`.
#' * `uns` holds the text and numbers of the object's metadata. `uns["limpid"]["assays"]` says, for `X` and each layer,
#'   its name in R, its scale and log base, and how limpid made it.
#'
#' When the first assay is a denoised one, the file also has SCRIBE's layout: `layers["original_counts"]`, and
#' `uns["scribe_denoising"]` with the `method` (the summary), `dataset_index` and `parameter_source`.
#'
#' @inheritParams limpid-arguments
#' @param x A `SingleCellExperiment`, a `Seurat` object or a genes x cells matrix. Or a list of those, such as the
#'   result of [drawCounts()], for a file each.
#' @param path The file to write. Several data sets go to `<stem>_0.h5ad`, `<stem>_1.h5ad` and so on.
#' @param assays The names of the assays to write; by default the counts, and then all others that have their genes.
#'   An alternative experiment counts as an assay. For Seurat, `"counts"` and `"data"` are the layers of the raw assay,
#'   and the default is those and limpid's results.
#' @param genes The genes to write; by default all those of the first assay.
#' @param draws The result of [drawCounts()] on `x`. Each data set then becomes the `X` of a file of its own, with the
#'   columns and embeddings of `x`, and `assays` (by default none) as layers.
#' @param originalCounts Whether to add `layers["original_counts"]` when `X` is denoised.
#' @param compression The gzip level for dense and lazy assays, from 0 to 9. It pays for draws, but hardly for means.
#' @param overwrite Whether a file that exists may be replaced.
#' @return The paths written, invisibly.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), "posterior")
#' path <- tempfile(fileext = ".h5ad")
#' exportH5AD(sce, path, assays = "denoised")
#'
#' paths <- exportH5AD(sce, path, draws = drawCounts(sce, n = 2))
#' basename(paths)
#' unlink(c(path, paths))
#' @export
exportH5AD <- function(
  x,
  path,
  assays = NULL,
  genes = NULL,
  draws = NULL,
  originalCounts = TRUE,
  compression = 0,
  overwrite = FALSE,
  verbose = NULL
) {
  session <- .session(verbose = verbose)
  path <- path.expand(.checkString(path))
  .checkFlag(originalCounts)
  .checkFlag(overwrite)
  compression <- .checkWhole(compression, 0L, 9L)
  if (!is.null(assays) && (!is.character(assays) || length(assays) == 0L || anyNA(assays))) {
    .refuse("assays", "the names of assays", assays)
  }
  .openPath(environment(), session)
  isList <- function(value) is.list(value) && !is.data.frame(value) && length(value) > 0L
  if (!is.null(draws) && (!isList(draws) || isList(x))) {
    .refuse("draws", "a list of matrices for one `x`, as drawCounts() returns", draws)
  }
  sets <- draws %||% if (isList(x)) x else list(x)
  paths <- if (length(sets) == 1L) path else paste0(sub("[.]h5ad$", "", path), "_", seq_along(sets) - 1L, ".h5ad")
  .checkPaths(paths, overwrite)
  .checkNotSources(c(sets, if (!is.null(draws)) list(x)), paths)

  plans <- lapply(seq_along(sets), function(index) {
    session$notes <- session$notes && index == 1L
    holder <- if (is.null(draws)) sets[[index]] else x
    contents <- .adapterFor(holder)$contents(holder, session)
    made <- attr(sets, "made")
    made$parameterSource <- made$parameterSource[index]
    first <- if (!is.null(draws)) {
      list(draw = c(.matrixContents(draws[[index]], session)$matrices$X(), made = list(made)))
    }
    matrices <- .matricesToExport(holder, contents, unique(assays), genes, first, originalCounts, session)
    matrices[[1L]]$made <- matrices[[1L]]$made %||% if (length(made) > 0L) made
    .planH5ad(holder, contents, matrices, index)
  })
  skipped <- unique(unlist(lapply(plans, `[[`, "skipped")))
  if (length(skipped) > 0L) {
    .warn("An .h5ad file cannot hold these, so they are left out: ", .listSome(skipped, 50L), ".")
  }
  .writeWhole(paths, overwrite, function(drafts) {
    .eachDataSet(length(plans), session, "Exporting", function(index, session) {
      .writeH5ad(drafts[index], plans[[index]], compression, session$show)
    })
  })
}

# Replacing the file behind an on-disk assay would break the object that is being written.
.checkNotSources <- function(holders, paths) {
  sources <- unlist(lapply(holders, function(holder) .filesOf(.matricesOf(holder))))
  clash <- paths[normalizePath(paths, mustWork = FALSE) %in% normalizePath(as.character(sources), mustWork = FALSE)]
  if (length(clash) > 0L) {
    .stop(
      "An assay of `x` is read from ",
      .listSome(clash),
      ", so that file cannot be replaced. Choose another `path`."
    )
  }
}

# A named list of matrices as the adapter gives them, with the same genes and cells, and with `made`, the record of a
# result. `first` is a list of a draw to put before them, or NULL.
.matricesToExport <- function(x, contents, assays, genes, first, originalCounts, session) {
  available <- names(contents$matrices)
  if (!all(assays %in% available) || length(available) == 0L) {
    .stop(
      "`x` has no assay",
      if (!is.null(assays)) c(" ", .listSome(setdiff(assays, available))),
      " (it has: ",
      .listSome(available, 10L),
      "). Choose among those with `assays`."
    )
  }
  records <- .storedResults(x)
  fetch <- function(name) c(contents$matrices[[name]](), list(made = records[[name]]))
  matrices <- c(first, lapply(stats::setNames(nm = assays %||% if (is.null(first)) contents$usual), fetch))
  if (originalCounts && (!is.null(first) || !is.null(matrices[[1L]]$made))) {
    source <- contents$countsOf(matrices[[1L]]$made) %||% if (!is.null(first)) available[1L]
    if (isTRUE(source %in% available) && !"original_counts" %in% names(matrices)) {
      matrices$original_counts <- c(fetch(source), list(name = source))
    }
  }
  if (length(matrices[[1L]]$geneColumns) == 0L) {
    main <- contents$matrices[[1L]]()
    rows <- .positionsIn(main, matrices[[1L]], 1L)
    matrices[[1L]]$geneColumns <- if (!anyNA(rows)) main$geneColumns[rows, , drop = FALSE]
  }

  lead <- matrices[[1L]]
  rows <- .resolveGenes(genes, list(dim = dim(lead$values), genes = lead$genes), "genes")
  aligned <- lapply(matrices, .alignMatrix, lead, rows)
  lacking <- names(aligned)[lengths(aligned) == 0L]
  if (length(lacking) > 0L) {
    reason <- c(.listSome(lacking), " lacks some genes or cells of ", .quote(names(matrices)[1L]))
    if (!is.null(first)) {
      .stop("Assay ", reason, ". Make `draws` with drawCounts(x), and name only `assays` that have their genes.")
    }
    if (!is.null(assays)) {
      .stop("Assay ", reason, ". Name the smaller one first in `assays`, or choose `genes` that all have.")
    }
    .inform(session, "Assay ", reason, ", so it is left out. To write it, name it first in `assays`.")
  }
  aligned[lengths(aligned) > 0L]
}

# Where the genes (margin 1) or cells (margin 2) of `lead` are in `other`; NA where they are not.
.positionsIn <- function(other, lead, margin) {
  names <- lapply(list(lead, other), `[[`, c("genes", "cells")[margin])
  size <- dim(lead$values)[margin]
  if (all(lengths(names) > 0L)) {
    .matchNames(names[[1L]], names[[2L]], "assays", c("gene", "cell")[margin])
  } else if (size == dim(other$values)[margin]) {
    seq_len(size)
  } else {
    rep(NA_integer_, size)
  }
}

# `matrix` at `rows` of `lead`, as a dgCMatrix or for reading by blocks; NULL if it lacks any of them.
.alignMatrix <- function(matrix, lead, rows) {
  index <- list(.positionsIn(matrix, lead, 1L)[rows], .positionsIn(matrix, lead, 2L))
  if (anyNA(index, recursive = TRUE)) {
    return(NULL)
  }
  values <- matrix$values
  if (is.data.frame(values)) {
    values <- .frameAsMatrix(values)
  }
  if (is(values, "sparseMatrix")) {
    .checkSlots(values)
    values <- .generalSparse(values)
  } else if (.isSparse(values)) {
    values <- if (.isOnDisk(values)) values else .asSparse(values)
  } else {
    values <- DelayedArray(if (is(values, "Matrix")) as.matrix(values) else values)
    if (!type(values) %in% c("double", "integer", "logical")) {
      .stop("An assay of `x` holds values of type ", .quote(type(values)), ". Leave it out of `assays`.")
    }
  }
  if (!identical(index, lapply(unname(dim(values)), seq_len))) {
    values <- values[index[[1L]], index[[2L]], drop = FALSE]
  }
  matrix[c("values", "genes", "geneColumns")] <- list(
    values,
    lead$genes[rows],
    matrix$geneColumns[index[[1L]], , drop = FALSE]
  )
  matrix
}
