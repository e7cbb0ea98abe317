# How a call runs: its threads, its seed, its warnings and its progress bars.

.session <- function(threads = NULL, verbose = NULL, seed = NULL, workers = NULL) {
  if (!is.null(verbose)) {
    .checkFlag(verbose)
  }
  if (!is.null(seed)) {
    seed <- .checkWhole(seed, -.Machine$integer.max)
  }
  if (!is.null(workers) && !is(workers, "BiocParallelParam")) {
    .refuse("BPPARAM", "a BiocParallel back end, such as BiocParallel::MulticoreParam(4)", workers)
  }
  notes <- if (is.null(verbose)) !isTRUE(getOption("knitr.in.progress")) else verbose
  warnings <- character()
  list(
    threads = if (is.null(threads)) .defaultThreads() else .checkWhole(threads, 1L, 1024L),
    workers = if (!is(workers, "SerialParam")) workers,
    workerThreads = threads %||% 1L,
    notes = notes,
    bars = isTRUE(verbose) || (notes && interactive()),
    # Drawn on first use, so that a call without randomness leaves R's generator alone.
    seed = function() seed <<- seed %||% sample.int(.Machine$integer.max, 1L),
    seedSoFar = function() seed,
    keepWarning = function(text) warnings <<- union(warnings, text),
    warningsSoFar = function() warnings
  )
}

.quiet <- function(session) .with(session, notes = FALSE)

.defaultThreads <- function() {
  option <- getOption("limpid.threads")
  if (!is.null(option)) {
    return(.checkWhole(option, 1L, 1024L, "options(limpid.threads)"))
  }
  underCheck <- !tolower(Sys.getenv("_R_CHECK_LIMIT_CORES_")) %in% c("", "false") ||
    nzchar(Sys.getenv("_R_CHECK_PACKAGE_NAME_"))
  min(
    native_cores(list()),
    if (.insideWorker()) {
      1L
    } else if (underCheck) {
      2L
    } else {
      Inf
    }
  )
}

# Workers have no public marker. A forked one knows what it is, and the others run below a known loop.
.insideWorker <- function() {
  internal <- function(package, name) if (isNamespaceLoaded(package)) get0(name, asNamespace(package), inherits = FALSE)
  isChild <- internal("parallel", "isChild")
  if (!is.null(isChild) && isChild()) {
    return(TRUE)
  }
  loops <- c(internal("parallel", "workLoop"), internal("BiocParallel", ".bpworker_impl"))
  running <- lapply(seq_len(sys.nframe()), sys.function)
  any(vapply(loops, function(loop) any(vapply(running, identical, NA, loop)), NA))
}

# Lazy results take their threads from the option.
.onThreads <- function(session, work) {
  before <- options(limpid.threads = session$threads)
  on.exit(options(before))
  work
}

# A function of the share done. Its bar appears after half a second, and ends with `frame`.
.progressBar <- function(session, task, frame) {
  force(frame)
  bar <- NULL
  started <- Sys.time()
  function(done) {
    if (session$bars && difftime(Sys.time(), started, units = "secs") > 0.5) {
      if (is.null(bar)) {
        bar <<- cli::cli_progress_bar(task, total = 1000, .envir = frame)
      }
      cli::cli_progress_update(id = bar, set = min(floor(1000 * done), 999), force = TRUE)
    }
  }
}

# Calls `make(draw, session)` for `n` data sets, under one bar.
.eachDataSet <- function(n, session, task, make) {
  show <- .progressBar(session, task, environment())
  lapply(seq_len(n), function(draw) {
    session$show <- function(done) show((draw - 1 + done) / n)
    session$show(0)
    make(draw, session)
  })
}
