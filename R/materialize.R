#' Turn lazy results into ordinary or HDF5-backed ones
#'
#' A lazy result needs limpid, carries the counts of all cells even when subset, and may need the file that they came
#' from. Use this before sharing an object.
#'
#' If `x` was subset to fewer cells, its local and DEWAKSS fits are removed (but not by `source` alone), since they
#' describe the expression of every cell that they were made from. Other fits, and the records of results, still list
#' the names, depths and labels of all those cells.
#'
#' @inheritParams limpid-arguments
#' @param x A lazy result, or a `SingleCellExperiment` or `Seurat` object that holds some.
#' @param path A new HDF5 file for the values. Without it they are made dense, which is refused above
#'   `getOption("limpid.maxDense")`.
#' @param source The new path of the file that the counts came from, if it has moved. Every assay that used the old path
#'   is pointed to it. Without `path`, the results then stay lazy.
#' @return `x`, with the same values.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), output = "lazy")
#' shared <- materialize(sce[, 1:20])
#' class(SummarizedExperiment::assay(shared, "denoised"))
#' @export
materialize <- function(x, path = NULL, source = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose)
  if (!.isContainer(x) && length(dim(x)) != 2L) {
    .refuse("x", "a matrix, a SingleCellExperiment or a Seurat object", x)
  }
  if (!is.null(path)) {
    path <- .checkNewFile(path)
  }
  if (!is.null(source)) {
    x <- .pointToSource(x, source)
  }
  if (!is.null(source) && is.null(path)) {
    return(x)
  }
  x <- .dropFitsOfOthers(x, session)
  lazy <- .lazyResults(x)
  if (length(lazy) == 0L) {
    return(x)
  }
  made <- if (is.null(path)) {
    bytes <- 8 * sum(vapply(lazy, function(values) prod(dim(values)), 0))
    .checkDense(bytes, "As dense matrices the lazy results", "Give a `path`, subset `x`")
    .onThreads(session, lapply(lazy, DelayedArray::as.matrix))
  } else {
    .writeHdf5(lazy, path, session)
  }
  turn <- 0L
  adapter <- .adapterFor(x)
  adapter$mapMatrices(x, function(values, name) {
    if (.isLazy(values)) adapter$asStored(made[[turn <<- turn + 1L]]) else values
  })
}

# From some fits the expression of their cells can be rebuilt, so they must not go with a subset that is shared.
.dropFitsOfOthers <- function(x, session) {
  adapter <- .adapterFor(x)
  x <- adapter$mapInner(x, function(inner) .dropFitsOfOthers(inner, session))
  fits <- .storedFits(x)
  isOfOthers <- vapply(fits, .describesOtherCells, NA, x)
  if (!any(isOfOthers)) {
    return(x)
  }
  .inform(session, "Fits that describe cells outside `x` were removed: ", .listSome(names(fits)[isOfOthers]), ".")
  adapter$setState(x, .fitsKey, fits[!isOfOthers])
}

.describesOtherCells <- function(fit, x) {
  if (!is.list(fit) || !.isString(fit$method) || !isTRUE(.denoisers()[[fit$method]]$holdsCells)) {
    return(FALSE)
  }
  held <- .readCells(x)
  # If no name is found, the cells were renamed.
  isHeld <- fit$data$cells %in% held$cells
  isTRUE(fit$data$dim[2L] > held$dim[2L]) || (any(isHeld) && !all(isHeld))
}

# Lazy results take their threads from the option.
.onThreads <- function(session, work) {
  before <- options(limpid.threads = session$threads)
  on.exit(options(before))
  work
}

.isLazy <- function(values) {
  is(values, "DelayedArray") && any(unlist(DelayedArray::seedApply(values, is, "LimpidSeed")))
}

.lazyResults <- function(x) Filter(.isLazy, .matricesOf(x))

.pointToSource <- function(x, source) {
  if (!file.exists(.checkString(source))) {
    .stop("`source` is ", .quote(source), ", which does not exist. Give the path that the file has now.")
  }
  files <- unique(unlist(lapply(.lazyResults(x), .filesOf)))
  old <- if (length(files) > 1L) Filter(Negate(file.exists), files) else files
  if (length(old) > 1L) {
    old <- old[basename(old) == basename(source)]
  }
  if (length(old) != 1L) {
    .stop(
      "`source` must stand for one file that the lazy results read, and they read: ",
      .listSome(as.character(files)),
      ". ",
      if (length(files) == 0L) "Leave it out." else "Keep the names of files that move, and give one at a time."
    )
  }
  .adapterFor(x)$mapMatrices(x, function(values, name) {
    if (old %in% .filesOf(values)) {
      .mapFiles(values, function(path) if (path == old) normalizePath(source) else path)
    } else {
      values
    }
  })
}

# Writes a named list of DelayedMatrix to one new file, and returns them as read from there.
.writeHdf5 <- function(matrices, path, session) {
  datasets <- make.unique(gsub("[^A-Za-z0-9_]", "_", names(matrices)), "_")
  write <- function(draft) {
    .withNewH5File(draft, 0, function(file) {
      .putGroup(file, "layers", "dict", function(group) {
        .eachDataSet(length(matrices), session, "Writing", function(index, session) {
          done <- 0
          .putMatrix(group, datasets[index], matrices[[index]], 0L, function(share) session$show(done <<- done + share))
        })
      })
    })
  }
  .onThreads(session, .writeWhole(path, overwrite = FALSE, write))
  Map(matrices, paste0("layers/", datasets), f = function(values, dataset) {
    `dimnames<-`(HDF5Array::HDF5Array(path, dataset), dimnames(values))
  })
}
