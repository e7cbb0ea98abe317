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
#'   its name in R, its scale and log base, and how limpid made it, if its values are still limpid's.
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
  x <- .openPath(x, NULL, session)$x
  sets <- .setsToExport(x, draws)
  paths <- if (length(sets) == 1L) path else paste0(sub("[.]h5ad$", "", path), "_", seq_along(sets) - 1L, ".h5ad")
  .checkPaths(paths, overwrite)
  .checkNotSources(c(sets, if (!is.null(draws)) list(x)), paths)

  shared <- if (!is.null(draws)) .openForExport(x, session)
  .checkDrawnFrom(draws, shared, session)
  plans <- lapply(seq_along(sets), function(index) {
    made <- .describeDraw(sets, index)
    holder <- shared %||% .openForExport(sets[[index]], if (index == 1L) session else .quiet(session))
    first <- if (!is.null(draws)) {
      list(draw = .with(.contents(draws[[index]])$fetch(), made = made, drawnFrom = made[["counts"]]))
    }
    matrices <- .fetchForExport(holder, unique(assays), first, originalCounts, session)
    matrices[[1L]]$made <- matrices[[1L]]$made %||% made
    matrices <- .alignForExport(matrices, holder, genes, isChosen = !is.null(assays), isDraw = !is.null(draws))
    .planH5ad(holder$x, holder$contents, matrices, index)
  })
  lacking <- unique(unlist(lapply(plans, `[[`, "lacking")))
  if (length(lacking) > 0L) {
    .warn(session, "Assay {listed(lacking)} lacks some genes or cells of the first, so it is left out. To write it, name
      it first in `assays`.")
  }
  skipped <- unique(unlist(lapply(plans, `[[`, "skipped")))
  if (length(skipped) > 0L) {
    .warn(session, "An .h5ad file cannot hold these, so they are left out: {listed(skipped, 50L)}.")
  }
  .writeWhole(paths, overwrite, function(drafts) {
    .eachDataSet(length(plans), session, "Exporting", function(index, session) {
      .writeH5ad(drafts[index], plans[[index]], compression, session)
    })
  })
}

# One for each file.
.setsToExport <- function(x, draws) {
  isList <- function(value) is.list(value) && !is.data.frame(value) && length(value) > 0L
  if (!is.null(draws) && (!isList(draws) || any(lengths(lapply(draws, dim)) != 2L) || isList(x))) {
    .refuse("draws", "a list of matrices for one `x`, as drawCounts() returns", draws)
  }
  draws %||% if (isList(x)) x else list(x)
}

# Replacing the file behind an on-disk assay would break the object that is being written.
.checkNotSources <- function(holders, paths) {
  sources <- unlist(lapply(holders, function(holder) .filesOf(.matricesOf(holder))))
  clash <- paths[normalizePath(paths, mustWork = FALSE) %in% normalizePath(as.character(sources), mustWork = FALSE)]
  if (length(clash) > 0L) {
    .stop("An assay of `x` is read from {listed(clash)}, so that file cannot be replaced. Choose another `path`.")
  }
}

# list(x, contents, results, surveyOf), where `results` are the holdings of the assays that are limpid's.
.openForExport <- function(x, session) {
  ledger <- .readLedger(x)
  names <- stats::setNames(nm = .recordNames(x, ledger, "results", session))
  holdings <- lapply(names, function(name) .holding(x, ledger, "results", name, session))
  results <- Filter(function(holding) holding$isOwn, holdings)
  contents <- .contents(x, names(results), .sourceFinder(x, session), session)
  list(x = x, contents = contents, results = results, surveyOf = .sourceSurveyor(x, session))
}

# Enough of a draw to know it again in its list, without reading a lazy one.
.markOf <- function(values) {
  if (is.matrix(values) && length(values) > 0L) {
    .digest(list(unname(values[, c(1L, ncol(values))]), unname(values[1L, ])))
  } else if (is(values, "DelayedArray") && .isLazy(values) && DelayedArray::contentIsPristine(values)) {
    .digest(list(dim(values), DelayedArray::seed(values)@recipe[c("seed", "draw")]))
  }
}

# How drawCounts() made this data set; NULL if it did not.
.describeDraw <- function(sets, index) {
  made <- attr(sets, "made")
  # Those of format 1 have no marks.
  at <- if (is.null(made[["marks"]])) index else match(list(.markOf(sets[[index]])), made$marks)
  if (!is.null(made) && !is.na(at)) .with(made, parameterSource = made[["parameterSource"]][at])
}

# Without names, genes and cells are matched by position, which takes the very counts that were drawn from. With them,
# the cells must have their totals, since barcodes recur between runs.
.checkDrawnFrom <- function(draws, holder, session) {
  made <- attr(draws, "made")
  if (is.null(made[["checksum"]])) {
    return(NULL)
  }
  input <- .openInput(holder$x, .quiet(session), if (.isContainer(holder$x)) made[["source"]], leastCells = 1L)
  survey <- .survey(.asCounts(input$matrix, session), session)
  names <- list(rownames(draws[[1L]]), colnames(draws[[1L]]), input$genes, input$cells)
  added <- input$nGenes - made$counts$dim[1L]
  haveTotals <- function() {
    added > 0L || .totalsAgree(survey$cellTotals[match(names[[2L]], input$cells)], made$counts$totals, added == 0L)
  }
  if (!identical(survey$checksum, made$checksum) && (any(lengths(names) == 0L) || !haveTotals())) {
    .stop("`draws` were made from other counts, or `x` has changed since. Make `draws` with drawCounts(x).")
  }
}

# A named list of matrices as .contents() gives them, with `made`: how limpid made one. `first` is a list of a draw to
# put before them, or NULL.
.fetchForExport <- function(holder, assays, first, originalCounts, session) {
  contents <- holder$contents
  if (!all(assays %in% contents$names) || length(contents$names) == 0L) {
    lacking <- if (!is.null(assays)) paste("", .listSome(setdiff(assays, contents$names)))
    .stop("`x` has no assay{lacking} (it has: {listed(contents$names, 10L)}). Choose among those with `assays`.")
  }
  fetch <- function(name) {
    matrix <- contents$fetch(name)
    holding <- holder$results[[name]]
    # Of a draw that was normalised since, the result is the layer of counts.
    matrix$values <- holding$held$values %||% matrix$values
    .checkValuesExist(matrix$values)
    .checkFilesUnchanged(holder$x, matrix$values, session)
    .with(matrix, made = .sharedDescription(holding))
  }
  matrices <- c(first, lapply(stats::setNames(nm = assays %||% if (is.null(first)) contents$usual), fetch))
  sources <- .countsBehind(holder, setdiff(names(matrices), names(first)), originalCounts && is.null(first), session)
  for (name in names(which(is.na(sources)))) {
    matrices[[name]]$made$source <- NULL
  }
  source <- if (is.null(first)) {
    unname(sources[names(matrices)[1L]])
  } else {
    contents$nameOf(first$draw$made[["source"]]) %||% contents$names[1L]
  }
  if (originalCounts && !"original_counts" %in% names(matrices) && isTRUE(source %in% contents$names)) {
    matrices$original_counts <- .with(fetch(source), name = source)
  }
  matrices
}

# For each result among `assays`, the name of the counts that it was made from; NA if they are no longer those.
.countsBehind <- function(holder, assays, firstNeedsCounts, session) {
  vapply(holder$results[intersect(assays, names(holder$results))], FUN.VALUE = "", function(holding) {
    source <- holder$contents$nameOf(holding$claims[[1L]]$record$source)
    if (!is.null(.pairWithCounts(holder$x, holding, session, holder$surveyOf))) {
      return(source)
    }
    if (source %in% assays || (firstNeedsCounts && holding$name == assays[1L])) {
      .warn(session, "`x` no longer holds the counts that {quoted(holding$name)} was made from, so the file names no
        source and has no `original_counts` for it.")
    }
    NA_character_
  })
}

# What the records of a combined result agree on; NULL unless that includes its meaning.
.sharedDescription <- function(holding) {
  records <- .recordsIn(holding)
  isShared <- vapply(.madeFields, function(field) length(unique(lapply(records, `[[`, field))) == 1L, NA)
  if (all(isShared[.meaningFields])) {
    lapply(stats::setNames(nm = .madeFields[isShared]), function(field) records[[1L]][[field]])
  }
}

# The matrices at the same genes and cells. Those that lack some are named in the attribute "lacking".
.alignForExport <- function(matrices, holder, genes, isChosen, isDraw) {
  if (length(matrices[[1L]]$geneColumns) == 0L) {
    main <- holder$contents$fetch(holder$contents$names[1L])
    rows <- .positionsIn(main, matrices[[1L]], 1L)
    matrices[[1L]]$geneColumns <- if (!anyNA(rows)) main$geneColumns[rows, , drop = FALSE]
  }
  lead <- matrices[[1L]]
  aligned <- lapply(matrices, .alignMatrix, lead, .pickGenes(genes, lead$genes, nrow(lead$values), "genes"))
  lacking <- names(aligned)[lengths(aligned) == 0L]
  if (length(lacking) > 0L && (isDraw || isChosen)) {
    cure <- if (isDraw) {
      "Make `draws` with drawCounts(x), and name only `assays` that have their genes."
    } else {
      "Name the smaller one first in `assays`, or choose `genes` that all have."
    }
    .stop("Assay {listed(lacking)} lacks some genes or cells of {quoted(names(matrices)[1L])}. {cure}")
  }
  structure(aligned[lengths(aligned) > 0L], lacking = lacking)
}

# Where the genes (margin 1) or cells (margin 2) of `lead` are in `other`; NA where they are not.
.positionsIn <- function(other, lead, margin) {
  names <- lapply(list(lead, other), `[[`, c("genes", "cells")[margin])
  size <- dim(lead$values)[margin]
  if (all(lengths(names) > 0L)) {
    .matchNames(names[[1L]], names[[2L]], "assays", c("gene", "cell")[margin])
  } else if (is.null(other[["drawnFrom"]]) && identical(dim(other$values)[margin], lead[["drawnFrom"]]$dim[margin])) {
    lead$drawnFrom$at[[margin]]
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
      .stop("An assay of `x` holds values of type {quoted(type(values))}. Leave it out of `assays`.")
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
