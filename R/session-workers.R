# Work that splits cleanly, on BiocParallel's workers.

.countWorkers <- function(session) if (is.null(session$workers)) 1L else BiocParallel::bpnworkers(session$workers)

# lapply() of `work(item, ..., session)`. `work` belongs to the namespace, or its whole frame would be sent too.
.onWorkers <- function(session, items, work, ...) {
  if (is.null(session$workers) || length(items) == 1L) {
    return(lapply(items, work, ..., session = session))
  }
  settings <- options()[grep("^limpid[.]", names(options()))]
  results <- tryCatch(
    BiocParallel::bplapply(items, .work, work, session$workerThreads, settings, list(...), BPPARAM = session$workers),
    error = identity
  )
  if (inherits(results, "error") || length(results) != length(items) || any(lengths(results) == 0L)) {
    cause <- if (inherits(results, "error")) paste(" The cause:", conditionMessage(results))
    .stop("A worker failed or died, so there is no result. Check that the workers have limpid and enough memory, or
      leave out `BPPARAM`.{cause}")
  }
  lapply(results, function(result) if (inherits(result, "limpid_error")) stop(result) else result[[1L]])
}

.work <- function(item, work, threads, settings, arguments) {
  before <- options(settings)
  on.exit(options(before))
  tryCatch(
    list(do.call(work, c(list(item), arguments, list(session = .session(threads, verbose = FALSE))), quote = TRUE)),
    limpid_error = identity
  )
}

# A run of `cells` for each worker.
.shareCells <- function(cells, session) {
  lapply(parallel::splitIndices(length(cells), min(.countWorkers(session), length(cells))), function(run) cells[run])
}
