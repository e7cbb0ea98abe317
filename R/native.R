# The one door to Rust.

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
      allowInterrupts(Sys.sleep(0))
      show(done)
      TRUE
    })
  }
  limit <- if (!is.null(getOption("limpid.maxMemory"))) .sizeOption("limpid.maxMemory", Inf)
  call <- c(arguments, list(threads = session$threads, exactCells = .exactCells(), maxMemory = limit, poll = poll))
  # An interrupt or a time limit that struck in `poll` outside its handlers would be lost.
  reply <- suspendInterrupts(routine(call))
  if (identical(reply$failure, "working") && is.null(limit)) {
    # R's garbage counts as used until it is collected.
    gc()
    reply <- suspendInterrupts(routine(call))
  }
  if (is.null(reply$failure)) reply$value else .raise(reply$failure, reply$detail, caught)
}

.raise <- function(failure, detail, caught) {
  switch(
    failure,
    interrupted = .interrupt(caught),
    malformed = .stopMalformed(paste0(
      "its slots are inconsistent, or its row indices unsorted or out of range",
      if (!is.null(detail)) .say(", first in cell {numeral(detail)}")
    )),
    damaged = .stopDamaged(detail),
    numerical = .stop("The computation failed: {detail}. Check `x` for extreme values, or try other settings."),
    memory = .stop("There is no memory for a result of {sized(detail)}. Ask for `output = \"lazy\"`, or for fewer
      `genes`."),
    working = .stop("This would take {sized(detail[1L])} of working memory, but only {sized(detail[2L])} is available.
      Free some memory, use fewer cells, genes or `threads`, or set another limit in `options(limpid.maxMemory)`."),
    scratch = .stop("The scratch file in {quoted(getOption('limpid.scratch', tempdir()))} failed: {detail}. It takes
      about 3 bytes for each non-zero. Make room, or name another folder in `options(limpid.scratch)`."),
    threads = .stop("The threads could not be started ({detail}). Lower `threads`."),
    .stop("This is a bug in limpid; please report it with the input that caused it. Details: {detail}")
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

# A hash of plain data: its values, and the attributes that give them meaning.
.digest <- function(value) {
  content <- .contentOf(value)
  .native(native_digest, .session(1L, FALSE), "", value = content)
}

.contentOf <- function(value) {
  if (isS4(value)) {
    value <- attributes(value)[intersect(c("Dim", "i", "p", "x"), names(attributes(value)))]
  }
  content <- if (is.list(value)) {
    lapply(unclass(value), .contentOf)
  } else if (is.character(value)) {
    .asUtf8(value)
  } else {
    value
  }
  labels <- c(list(names(value), attr(value, "levels")), attr(value, "dimnames"))
  list(content, attr(value, "dim"), lapply(labels, function(text) if (!is.null(text)) .asUtf8(text)))
}
