# Work that splits cleanly, on BiocParallel's workers.

.checkWorkers <- function(workers) {
  if (!is.null(workers) && !is(workers, "BiocParallelParam")) {
    .refuse("BPPARAM", "a BiocParallel back end, such as BiocParallel::MulticoreParam(4)", workers)
  }
  if (!is(workers, "SerialParam")) workers
}

.countWorkers <- function(session) if (is.null(session$workers)) 1L else BiocParallel::bpnworkers(session$workers)

# A run of the input's cells for each worker.
.shareCells <- function(input, session) {
  lapply(parallel::splitIndices(input$dim[2L], min(.countWorkers(session), input$dim[2L])), as.integer)
}

# lapply() of `work(item, ..., session)`. `work` belongs to the namespace, or its whole frame would be sent too.
.onWorkers <- function(session, items, work, ...) {
  if (is.null(session$workers) || length(items) == 1L) {
    return(lapply(items, work, ..., session = session))
  }
  settings <- options()[intersect(c("limpid.exactCells", "limpid.maxSparse", "limpid.scratch"), names(options()))]
  results <- tryCatch(
    BiocParallel::bplapply(items, .work, work, session$workerThreads, settings, list(...), BPPARAM = session$workers),
    error = identity
  )
  if (inherits(results, "error") || length(results) != length(items) || any(lengths(results) == 0L)) {
    .stop(
      "A worker failed or died, so there is no result. Check that the workers have limpid and enough memory, or ",
      "leave out `BPPARAM`.",
      if (inherits(results, "error")) c(" The cause: ", conditionMessage(results))
    )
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
