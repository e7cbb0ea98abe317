# Runs the R tests against the installed package; an argument picks test files by name.
# Files are dealt to a few lasting R sessions, since loading Bioconductor and Seurat takes longer than most files do.
# The sessions are not forks, in which limpid would use one thread.

folder <- normalizePath("tests/testthat")

# Slowest first, so that no session is left with a long file at the end.
pickFiles <- function(patterns) {
  files <- list.files(folder, "^test-.*[.]R$")
  topics <- sub("^test-(.*)[.]R$", "\\1", files)
  slow <- strsplit(read.dcf("DESCRIPTION", "Config/testthat/start-first"), ",\\s*")[[1L]]
  isPicked <- grepl(paste(patterns, collapse = "|"), topics)
  files[isPicked][order(match(topics[isPicked], slow))]
}

# Runs in a session. The helpers are read once, so that what they remember serves the later files too.
testFile <- function(folder, file) {
  started <- proc.time()
  if (is.null(getOption("limpid.testHelpers"))) {
    suppressPackageStartupMessages(library(limpid))
    options(limpid.testHelpers = testthat::test_env("limpid"))
    testthat::source_test_helpers(folder, getOption("limpid.testHelpers"))
  }
  log <- tempfile()
  reporter <- testthat::SummaryReporter$new(show_praise = FALSE, omit_dots = TRUE, max_reports = Inf, file = log)
  results <- testthat::test_file(
    file.path(folder, file),
    reporter,
    package = "limpid",
    load_package = "installed",
    load_helpers = FALSE,
    env = getOption("limpid.testHelpers")
  )
  spent <- proc.time() - started
  list(
    counts = c(
      passed = sum(as.data.frame(results)$passed),
      # A warning that no test asked for has leaked.
      failed = reporter$failures$size() + reporter$warnings$size(),
      skipped = reporter$skips$size()
    ),
    seconds = sum(spent[names(spent) != "elapsed"], na.rm = TRUE),
    details = grep("^\\W*(DONE\\W*)?$", readLines(log), value = TRUE, invert = TRUE)
  )
}

startSession <- function() {
  # With these packages loaded, a small heap spends a third of the time in collections. Compiling the tests never pays.
  tuning <- c(R_NSIZE = "8M", R_VSIZE = "256M", R_ENABLE_JIT = "0", OPENBLAS_NUM_THREADS = "1")
  callr::r_session$new(callr::r_session_options(env = c(TERM = "dumb", tuning)), wait_timeout = 3e5)
}

describe <- function(counts) paste(counts, names(counts), collapse = ", ")

# A session that died, or failed outside any test, counts as one failure.
report <- function(file, reply) {
  result <- reply$result
  if (!is.null(reply$error) || is.null(result)) {
    reason <- if (is.null(reply$error)) "The session gave no result." else conditionMessage(reply$error)
    result <- list(counts = c(passed = 0L, failed = 1L, skipped = 0L), seconds = NA, details = reason)
  }
  cat(sprintf("%-32s %5.1f s CPU  %s\n", file, result$seconds, describe(result$counts[result$counts > 0L])))
  if (result$counts[["failed"]] > 0L) {
    writeLines(trimws(Filter(nzchar, c(result$details, reply$stdout, reply$stderr)), "right"))
  } else if (result$counts[["skipped"]] > 0L) {
    writeLines(paste0("  ", grep("Reason:", result$details, value = TRUE)))
  }
  result$counts
}

# NULL while the session is at work. Among callr's codes, 200 is a finished call, 301 a message, and 500 a death.
replyOf <- function(session) {
  isAlive <- session$is_alive()
  reply <- session$read()
  if (!is.null(reply) && reply$code != 301L) {
    reply
  } else if (!isAlive) {
    # Its children may hold the pipe open, and then no reply ever comes.
    list(code = 500L, error = simpleError("The session died."))
  }
}

runFiles <- function(waiting, nSessions) {
  sessions <- replicate(min(nSessions, length(waiting)), startSession())
  on.exit(lapply(sessions, function(session) session$kill_tree()))
  running <- character(length(sessions))
  counts <- list()
  while (length(waiting) > 0L || any(nzchar(running))) {
    for (i in utils::head(which(!nzchar(running)), length(waiting))) {
      sessions[[i]]$call(testFile, list(folder, waiting[1L]))
      running[i] <- waiting[1L]
      waiting <- waiting[-1L]
    }
    busy <- which(nzchar(running))
    processx::poll(lapply(sessions[busy], function(session) session$get_poll_connection()), 1000L)
    for (i in busy) {
      reply <- replyOf(sessions[[i]])
      if (!is.null(reply)) {
        counts[[running[i]]] <- report(running[i], reply)
        running[i] <- ""
        if (reply$code != 200L) {
          sessions[[i]]$kill_tree()
          sessions[[i]] <- startSession()
        }
      }
    }
  }
  lapply(sessions, function(session) session$close())
  Reduce(`+`, counts)
}

files <- pickFiles(commandArgs(trailingOnly = TRUE))
if (length(files) == 0L) {
  stop("No test file has such a name.", call. = FALSE)
}
counts <- runFiles(files, as.integer(Sys.getenv("LIMPID_TEST_JOBS", "2")))
writeLines(describe(counts))
quit(status = as.integer(counts[["failed"]] > 0L))
