# How a call runs: its threads, its seed, its messages, and the one door to Rust.

.session <- function(threads = NULL, verbose = NULL, seed = NULL, workers = NULL) {
  if (!is.null(verbose)) {
    .checkFlag(verbose)
  }
  if (!is.null(seed)) {
    seed <- .checkWhole(seed, -.Machine$integer.max)
  }
  notes <- if (is.null(verbose)) !isTRUE(getOption("knitr.in.progress")) else verbose
  list(
    threads = if (is.null(threads)) .defaultThreads() else .checkWhole(threads, 1L, 1024L),
    workers = .checkWorkers(workers),
    workerThreads = threads %||% 1L,
    notes = notes,
    bars = isTRUE(verbose) || (notes && interactive()),
    # Drawn on first use, so that a call without randomness leaves R's generator alone.
    seed = function() {
      if (is.null(seed)) {
        seed <<- sample.int(.Machine$integer.max, 1L)
      }
      seed
    }
  )
}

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

# Calls a routine once for each block, under one bar. `arguments(cells, block)` gives the rest of its arguments.
.nativeByBlock <- function(routine, session, task, input, cellsByBlock, arguments) {
  show <- .progressBar(session, task, environment())
  shares <- lengths(cellsByBlock) / sum(lengths(cellsByBlock))
  blocks <- which(shares > 0)
  if (!is.null(session$workers) && length(blocks) > 1L) {
    # A worker is sent only its own cells, or else the way to read them.
    onDisk <- if (is(input$counts, "LimpidStore")) .portable(input)
    calls <- lapply(blocks, function(block) {
      cells <- cellsByBlock[[block]]
      own <- list(counts = onDisk %||% .gather(input$counts, session, cells = cells))
      c(own, list(cells = if (is.null(onDisk)) seq_along(cells) else cells), arguments(cells, block))
    })
    return(.onWorkers(session, calls, .callOnWorker, routine))
  }
  lapply(blocks, function(block) {
    session$show <- function(done) show(sum(shares[seq_len(block - 1L)]) + done * shares[[block]])
    session$show(0)
    cells <- cellsByBlock[[block]]
    .callNative(routine, session, task, c(list(counts = input$counts, cells = cells), arguments(cells, block)))
  })
}

.callOnWorker <- function(arguments, routine, session) {
  arguments$counts <- .reopen(arguments$counts, session)
  .callNative(routine, session, "", arguments)
}

.native <- function(routine, session, task, ...) .callNative(routine, session, task, list(...))

# Calls a native routine with a named list. Rust polls from its wait loop, and returns failures as
# values, so that interrupts and errors are raised here, after its threads have ended.
.callNative <- function(routine, session, task, arguments) {
  caught <- NULL
  show <- session$show %||% .progressBar(session, task, environment())
  poll <- function(done) {
    keep <- function(condition) {
      caught <<- condition
      FALSE
    }
    tryCatch(interrupt = keep, error = keep, {
      # Sleeping is where R looks for interrupts and time limits.
      Sys.sleep(0)
      show(done)
      TRUE
    })
  }
  reply <- routine(c(arguments, list(threads = session$threads, exactCells = .exactCells(), poll = poll)))
  if (is.null(reply$failure)) reply$value else .raise(reply$failure, reply$detail, caught)
}

.exactCells <- function() .sizeOption("limpid.exactCells", 5e4, least = 100)

.raise <- function(failure, detail, caught) {
  switch(
    failure,
    interrupted = .interrupt(caught),
    malformed = .stopMalformed(c(
      "its slots are inconsistent, or its row indices unsorted or out of range",
      if (!is.null(detail)) c(", first in cell ", .number(detail))
    )),
    damaged = .stopDamaged(detail),
    numerical = .stop("The computation failed: ", detail, ". Check `x` for extreme values, or try other settings."),
    memory = .stop(
      "There is no memory for a result of ",
      .bytes(detail),
      ". Ask for `output = \"lazy\"`, or for fewer `genes`."
    ),
    scratch = .stop(
      "The scratch file in ",
      .quote(getOption("limpid.scratch", tempdir())),
      " failed: ",
      detail,
      ". It takes about 3 bytes for each non-zero. Make room, or name another folder in `options(limpid.scratch)`."
    ),
    threads = .stop("The threads could not be started (", detail, "). Lower `threads`."),
    .stop("This is a bug in limpid; please report it with the input that caused it. Details: ", detail)
  )
}

# Does what R would have done, had the interrupt or the error not been held back.
.interrupt <- function(caught) {
  if (inherits(caught, "error")) {
    stop(caught)
  }
  signalCondition(structure(list(), class = c("interrupt", "condition")))
  invokeRestart("abort")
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
