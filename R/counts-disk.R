#' Large data: input on disk, approximations and clusters
#'
#' Every method takes a million cells through the same calls as a thousand.
#'
#' @section Input on disk:
#' An `HDF5Matrix`, a `TENxMatrix`, an `H5ADMatrix`, any other `DelayedMatrix` or a BPCells matrix, bare or in a
#' container, is read once in each call. Up to `getOption("limpid.maxSparse")` non-zeros (5e7) it is then held in
#' memory. Beyond that it goes to a file in `getOption("limpid.scratch")` (by default [tempdir()]), at about 3 bytes for
#' each non-zero, and may have more than 2^31 of them. The results are the same either way. The file has no name, so
#' nothing is left behind by an error, an interrupt or a crash.
#'
#' BPCells matrices are read by cells, so one that is stored by genes needs `BPCells::transpose_storage_order()` first,
#' or reading is slow. Split BPCells layers that differ in their genes or their order are joined in memory.
#'
#' A lazy result over such large input holds no counts. It names your file and the checksum of its counts, and reads
#' them again when first used in a new session. If the file has moved or its counts have changed, it says so; see
#' [materialize()]. The copy behind the last such result is kept, so that plots are quick.
#'
#' A container notes the file that limpid read its counts from. If those counts then change in the file, the next call
#' that would read them is an error.
#'
#' @section Approximations:
#' With more than `getOption("limpid.exactCells")` cells (50,000) in a block, steps whose cost would grow faster than
#' the input change their route. Set the option to `Inf` to keep the exact ones. All are repeatable.
#'
#' * PCA finds its axes on that many random cells, and projects all cells on them.
#' * Neighbours come from inverted lists, searched until a sample of cells has 98.7% of its true neighbours.
#' * The DEWAKSS race ends on 8,192 cells, at one step, unless `exhaustive` or `steps` ask for more.
#' * Abundance stays exact up to twice that many cells. Beyond, it takes the same neighbours, and a density sums each
#'   sample's nearest cells and a weighted sample of the rest.
#'
#' @section Clusters:
#' With `BPPARAM`, BiocParallel's workers fit the levels of `block`, embed cells and fill a dense result; forks and
#' sockets also read the input. One block's fit runs on the threads of the calling machine. Workers need limpid, and the
#' input's file under the same path. Each uses one thread, or `threads` if that is given. The result equals the serial
#' one; if a worker dies there is an error and no result. limpid also runs inside your own forked workers, on one thread
#' each.
#'
#' @section Limits of size:
#' Past these a call is refused before the work starts. Where the numbers of genes and cells decide, that is before
#' counts are read from disk; limits on non-zeros are checked after one read.
#'
#' * **Results** take at most `getOption("limpid.maxDense")` bytes (4 GB): dense values, densities, gene patterns, draws
#'   of parameters and MCMC samples. That does not bind `as.matrix()` of a lazy result.
#' * **Working memory** takes at most `getOption("limpid.maxMemory")` bytes. The default is the memory that is free:
#'   the machine's, or less under a `ulimit` or the limit of a container or a scheduler (a cgroup). On macOS it is the
#'   installed memory. The option replaces that check, so too high a value can end R.
#' * **A sparse matrix in memory** has at most 2^31 - 1 non-zeros. That includes the results of [freemanTukey()] and
#'   [splitMolecules()], and what [compareDenoisers()] gives to a function. Input on disk has no limit.
#' * **A count** is at most 2^32.
#'
#' | Argument | At most |
#' |---|---|
#' | the VAE's batches; `dimV`, `dimZ` | 1,000; 256 |
#' | hidden layers; `batchSize` | 8, of 1,024 units each; 1,024 |
#' | `epochs`, `patience`, `n`, `nsim`, the posterior's `draws` | 100,000 |
#' | DEWAKSS's settings; `pcs`, `steps`; `k`; `k` times the cells | 100,000; 1,000; 10,000; 1e9 |
#' | the posterior's `components`; `steps`; `chains`; `warmup`, `samples` | 100; 1e7; 1,000; 1e6 |
#' | `maxCells` of [varianceSpectrum()] | 20,000 |
#' | [mockCells()]: cells; genes; their product; samples | 1e7; 1e6; 1e11; 1,000, and 1e8 over the genes |
#' | samples in [runAbundance()] | half the cells |
#' | `threads` | 1,024 |
#'
#' @examples
#' sce <- mockCells(nCells = 200, nGenes = 300)
#' onDisk <- HDF5Array::writeHDF5Array(SingleCellExperiment::counts(sce))
#' denoise(onDisk, output = "hdf5", path = tempfile(fileext = ".h5"))
#' @name limpid-large
#' @aliases LimpidStore-class LimpidOnDisk-class LimpidReadsOnDisk-class
NULL

# A dgCMatrix or, for large input on disk, a store. `...` goes to .collect().
.asCounts <- function(x, session, ...) {
  if (!.isOnDisk(x)) {
    return(if (is(x, "LimpidStore")) x else .sparseInMemory(x))
  }
  if (any(dim(x) == 0L)) {
    return(.emptySparse(dim(x)))
  }
  .checkInputExists(x)
  isSparse <- .isSparse(x) && (!is(x, "DelayedArray") || type(x) %in% c("double", "integer"))
  width <- if (isSparse) 512 else max(DelayedArray::getAutoBlockLength("double") %/% nrow(x), 1)
  # Reading takes many short rounds, which suit neither a scheduler's queue nor starting workers for each.
  if (!is(session$workers, "SnowParam")) {
    session$workers <- NULL
  } else if (!BiocParallel::bpisup(session$workers)) {
    BiocParallel::bpstart(session$workers)
    on.exit(BiocParallel::bpstop(session$workers), add = TRUE)
  }
  show <- .progressBar(session, "Reading", environment())
  read <- 0
  .collect(session = session, ..., function() {
    show(read / ncol(x))
    ends <- unique(pmin(read + width * seq_len(if (read == 0) 1L else .countWorkers(session)), ncol(x)))
    if (read == ncol(x)) {
      return(NULL)
    }
    spans <- Map(c, c(read, ends)[seq_along(ends)] + 1, ends)
    parts <- .onWorkers(session, spans, .readSpan, x, isSparse)
    read <<- max(ends)
    if (isSparse) {
      # Growth is limited, since the first cells may be far emptier than the rest.
      width <<- min(ceiling(3e6 * ncol(parts[[1L]]) / max(length(parts[[1L]]@x), 1)), 4 * width)
    }
    parts
  })
}

# Any matrix as a dgCMatrix.
.asSparse <- function(x, session = .session(verbose = FALSE)) .asCounts(x, session, most = Inf)

.readSpan <- function(span, x, isSparse, session) {
  part <- x[, seq.int(span[1L], span[2L]), drop = FALSE]
  withCallingHandlers(
    .readCompressed(part) %||% .sparseInMemory(if (isSparse) .readSparse(part) else DelayedArray::as.matrix(part)),
    error = function(error) {
      if (!inherits(error, "limpid_error") && length(.filesOf(x)) > 0L) {
        .stop("Reading {listed(.filesOf(x))} failed. Check that it is whole. The cause: {conditionMessage(error)}")
      }
    }
  )
}

.readSparse <- function(part) {
  # Older releases drop NA when they coerce a DelayedArray, but not when they read a block of it.
  if (is(part, "DelayedArray")) {
    part <- DelayedArray::read_block(part, DelayedArray::colAutoGrid(part, ncol(part))[[1L]], as.sparse = TRUE)
  }
  as(part, "dgCMatrix")
}

# Some rows and columns of any matrix, as a plain one of doubles without names.
.denseValues <- function(values, rows, cells) {
  part <- values[rows, cells, drop = FALSE]
  part <- DelayedArray::as.matrix(if (inherits(part, "IterableMatrix")) .asSparse(part) else part)
  storage.mode(part) <- "double"
  attributes(part) <- list(dim = c(length(rows), length(cells)))
  part
}
