#' Make an object that needs no other file
#'
#' A lazy result needs limpid, and carries the counts of all cells even when subset. Counts on disk need their file.
#' This reads both in, or moves them to one new file. Use it before sharing an object.
#'
#' If `x` was subset to fewer cells, its local and DEWAKSS fits are removed with a warning (but not by `source` alone),
#' since they describe the expression of every cell that they were made from. Other fits and records still list the
#' names, depths and labels of all those cells.
#'
#' @inheritParams limpid-arguments
#' @param x A lazy result, or a `SingleCellExperiment` or `Seurat` object.
#' @param path A new HDF5 file for all that is lazy or on disk. Without it, sparse matrices are read into memory and the
#'   others are made dense, which is refused above `getOption("limpid.maxDense")`. Bioconductor's `saveRDS()`, from 3.20
#'   on, refuses any object that reads from a file; with a `path`, use `base::saveRDS()` and keep the file in place.
#' @param source The new path of the file that the counts came from, if it has moved. Every assay that used the old path
#'   is pointed to it. Without `path`, that is all that is done.
#' @return `x`, with the same values.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), "posterior", output = "lazy")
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
  pending <- Filter(.isPending, .matricesOf(x))
  .checkValuesExist(pending)
  .checkFilesUnchanged(x, pending, session)
  made <- if (is.null(path)) {
    .readIn(pending, session)
  } else if (length(pending) > 0L) {
    .writeHdf5(pending, path, session)
  }
  turn <- 0L
  after <- .mapMatrices(x, function(values, name) {
    if (.isPending(values)) .asStored(x, made[[turn <<- turn + 1L]]) else values
  })
  .settleLedger(x, after, session)
}

.isPending <- function(values) .isLazy(values) || (.isOnDisk(values) && length(.filesOf(values)) > 0L)

.readIn <- function(matrices, session) {
  bytes <- 8 * sum(vapply(Filter(Negate(.isSparse), matrices), function(values) prod(dim(values)), 0))
  .checkDense(bytes, "As dense matrices, all that is lazy or on disk", "Give a `path`, subset `x`")
  read <- function(values) {
    if (!.isSparse(values)) {
      return(DelayedArray::as.matrix(values))
    }
    `dimnames<-`(.asSparse(values, session), dimnames(values) %||% list(NULL, NULL))
  }
  .onThreads(session, lapply(matrices, read))
}

# Gives `after` a ledger that says nothing of other cells' expression, or of files. Results are looked for in
# `before`, where the lazy ones still carry their ids.
.settleLedger <- function(before, after, session) {
  if (!.isContainer(after)) {
    return(after)
  }
  inner <- list()
  .mapInner(before, function(one) (inner[[length(inner) + 1L]] <<- one))
  turn <- 0L
  after <- .mapInner(after, function(one) .settleLedger(inner[[turn <<- turn + 1L]], one, session))
  ledger <- .with(.readLedger(before), files = list())
  for (name in unique(names(ledger$results))) {
    holding <- .holding(before, ledger, "results", name, session)
    held <- if (.isPending(holding$held$values)) .assayIn(after, name) else holding$held
    records <- lapply(holding$claims, .narrowRecord, held, session)
    ledger <- .putEntry(ledger, "results", name, NULL)
    ledger$results <- c(ledger$results, stats::setNames(records, rep(name, length(records))))
  }
  isOfOthers <- vapply(seq_along(ledger$fits), .describesOtherCells, NA, after, .readCells(after), ledger, session)
  if (any(isOfOthers)) {
    .warn(session, "Fits that describe cells outside `x` were removed: {listed(names(ledger$fits)[isOfOthers])}.")
  }
  .writeLedger(after, .with(ledger, fits = ledger$fits[!isOfOthers]))
}

# The record of just the genes and cells that are `held`.
.narrowRecord <- function(claim, held, session) {
  record <- claim$record
  if (isTRUE(record[["isUnsigned"]])) {
    return(record)
  }
  eachOnce <- function(margin) which(margin$has & !duplicated(margin$places, incomparables = NA))
  rows <- eachOnce(claim$genes)
  cells <- eachOnce(claim$cells)
  isWhole <- all(c(length(rows), length(cells)) == dim(held$values))
  signature <- .signMatrix(if (isWhole) held$values else held$values[rows, cells, drop = FALSE], session)
  genes <- claim$genes$places[rows]
  places <- claim$cells$places[cells]
  counts <- record$counts
  counts[c("rows", "geneTotals")] <- lapply(counts[c("rows", "geneTotals")], `[`, genes)
  counts[c("cellKeys", "cellTotals")] <- lapply(counts[c("cellKeys", "cellTotals")], `[`, places)
  .with(
    .withFile(record, held$values),
    signature = .with(signature, names = list(held$genes[rows], held$cells[cells])),
    counts = counts,
    factors = record$factors[places]
  )
}

# From some fits the expression of their cells can be rebuilt, so they must not go with a subset that is shared.
.describesOtherCells <- function(index, x, held, ledger, session) {
  fit <- ledger$fits[[index]]
  if (!.isFit(fit) || !.traits(fit)$holdsCells) {
    return(FALSE)
  }
  size <- fit$data$dim[2L]
  if (size > held$nCells) {
    return(TRUE)
  }
  claims <- .standing(x, .with(ledger, fits = ledger$fits[index]), "fits", names(ledger$fits)[index], session)$claims
  isHeld <- if (length(claims) > 0L) seq_len(size) %in% claims[[1L]]$cells$places else fit$data$cells %in% held$cells
  # If none is found, the cells were renamed and their counts changed.
  any(isHeld) && !all(isHeld)
}

.pointToSource <- function(x, source) {
  if (!file.exists(.checkString(source))) {
    .stop("`source` is {quoted(source)}, which does not exist. Give the path that the file has now.")
  }
  files <- .filesOf(.matricesOf(x))
  old <- if (length(files) > 1L) Filter(Negate(file.exists), files) else files
  if (length(old) == 0L) {
    old <- .filesOf(Filter(.isLazy, .matricesOf(x)))
  }
  if (length(old) > 1L) {
    old <- old[basename(old) == basename(source)]
  }
  if (length(old) != 1L) {
    cure <- if (length(files) == 0L) "Leave it out." else "Keep the names of files that move, and give one at a time."
    .stop("`source` must stand for one file that `x` reads, and it reads: {listed(files)}. {cure}")
  }
  move <- function(path) if (path == old) normalizePath(source) else path
  x <- .mapMatrices(x, function(values, name) if (old %in% .filesOf(values)) .mapFiles(values, move) else values)
  .writeLedger(x, .moveNotedFiles(.readLedger(x), move))
}
