# Measures one piece of work in a process of its own, and keeps the table of results. Peak memory needs Linux.

threads <- 2L
threadLimits <- stats::setNames(
  rep(as.character(threads), 4L),
  c("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
)

# One of the process's figures: bytes, or a count.
processStatus <- function(field) {
  line <- grep(paste0("^", field, ":"), readLines("/proc/self/status"), value = TRUE)
  as.double(gsub("\\D", "", line)) * if (endsWith(line, "kB")) 1024 else 1
}

# list(result, seconds, peak) of an expression.
timed <- function(work) {
  gc()
  writeLines("5", "/proc/self/clear_refs")
  started <- Sys.time()
  list(result = work, seconds = as.double(Sys.time() - started, "secs"), peak = processStatus("VmHWM"))
}

# Runs `work(input)` in a fresh R: list(seconds, peak, score). The time is the median of `repeats` runs. `prepare`,
# `score(result, input)` and loading packages are not timed. The peak is the whole process's, in bytes, during one run.
measure <- function(input, work, score = function(result, input) NULL, prepare = identity, repeats = 5L) {
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(input, file, compress = FALSE)
  detach <- function(f) `environment<-`(f, globalenv())
  child <- function(file, work, score, prepare, repeats, threads) {
    suppressPackageStartupMessages(library(limpid))
    source("bench/harness.R")
    source("bench/scores.R")
    options(limpid.threads = threads)
    input <- prepare(readRDS(file))
    seconds <- double(repeats)
    for (run in seq_len(repeats)) {
      timing <- NULL
      timing <- timed(work(input))
      seconds[run] <- timing$seconds
    }
    list(seconds = stats::median(seconds), peak = timing$peak, score = score(timing$result, input))
  }
  arguments <- list(file, detach(work), detach(score), detach(prepare), repeats, threads)
  callr::r(child, arguments, env = c(callr::rcmd_safe_env(), threadLimits))
}

# The PCA and the neighbour search are not exported, so they are timed through the package's own door to Rust.
native <- function(routine, ...) {
  limpid <- asNamespace("limpid")
  limpid$.native(limpid[[routine]], limpid$.session(verbose = FALSE), "", ...)
}

# Runs bench/peers/run_<peer>.py on sparse counts, in an environment built from bench/peers/<pins>.txt.
measurePython <- function(peer, counts, ..., pins = peer) {
  stopifnot(system2("sh", c("tools/dev/venv.sh", paste0("peer-", pins), paste0("bench/peers/", pins, ".txt"))) == 0L)
  folder <- tempfile()
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  for (name in c("x", "i", "p")) {
    writeBin(methods::slot(counts, name), file.path(folder, name))
  }
  jsonlite::write_json(list(dim = dim(counts), ...), file.path(folder, "settings.json"), auto_unbox = TRUE, digits = NA)
  python <- file.path(Sys.getenv("LIMPID_CACHE"), paste0("peer-", pins), "bin", "python")
  # Settings that hold an old OpenBLAS to safe kernels would slow a current NumPy.
  unset <- c("-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE", paste0(names(threadLimits), "=", threadLimits))
  mkl <- Sys.glob(file.path(dirname(dirname(python)), "lib", "libmkl_rt.so*"))
  libraries <- c(
    paste0("LD_LIBRARY_PATH=", dirname(dirname(python)), "/lib"),
    if (length(mkl) > 0L) paste0("MKL_RT=", mkl[1L])
  )
  stopifnot(
    system2("env", c(unset, shQuote(c(libraries, python)), paste0("bench/peers/run_", peer, ".py"), folder)) == 0L
  )
  result <- jsonlite::read_json(file.path(folder, "result.json"), simplifyVector = TRUE)
  for (name in list.files(folder, "^values")) {
    result[[name]] <- matrix(readBin(file.path(folder, name), double(), prod(dim(counts)), size = 4L), nrow(counts))
  }
  result
}

figure <- function(value, digits = 3L) {
  vapply(
    signif(value, digits),
    format,
    "",
    big.mark = ",",
    scientific = abs(value[1L]) < 1e-4 && value[1L] != 0,
    digits = digits
  )
}

# Prints one row of a Markdown table, and appends it to the report.
reportRow <- function(...) reportLine("|", paste(c(...), collapse = " | "), "|")

reportLine <- function(...) {
  cat(..., "\n")
  cat(paste(...), "\n", sep = "", file = "build/bench.md", append = TRUE)
}

reportTable <- function(title, columns) {
  reportLine(paste0("\n### ", title, "\n"))
  reportRow(columns)
  reportRow(rep("---", length(columns)))
}

gainColumn <- "Held-out gain: peer, limpid"

reportRatios <- function(title, accuracy) {
  reportTable(title, c("Job", "Data", "Peer (s)", "limpid (s)", "Ratio", "Target", "Peak GB: peer, limpid", accuracy))
}

# `target` is the least acceptable ratio of the peer's time to limpid's.
reportRatio <- function(job, set, peer, ours, target, digits = 4L) {
  ratio <- peer$seconds / ours$seconds
  reportRow(
    job,
    set,
    figure(peer$seconds),
    figure(ours$seconds),
    paste0("**", figure(ratio), "x**"),
    paste0(figure(target, 2L), "x", if (ratio < target) " (missed)"),
    paste(figure(c(peer$peak, ours$peak) / 1e9, 2L), collapse = ", "),
    paste(figure(c(peer$score, ours$score), digits), collapse = ", ")
  )
}

# Runs bench/peers/run_saver.R in an R of its own, since Debian does not package SAVER. It needs micromamba.
measureSaver <- function(counts, sample = NULL) {
  folder <- file.path(Sys.getenv("LIMPID_CACHE"), "peer-saver")
  if (!dir.exists(folder)) {
    stopifnot(system2("micromamba", c("create -q -y -c conda-forge r-saver=1.1.2 -p", shQuote(folder))) == 0L)
  }
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(list(i = counts@i, p = counts@p, x = counts@x, dim = dim(counts), sample = sample), file, compress = FALSE)
  command <- c("-i", "PATH=/usr/bin:/bin", "OMP_NUM_THREADS=1", shQuote(file.path(folder, "bin", "Rscript")))
  stopifnot(system2("env", c(command, "bench/peers/run_saver.R", file)) == 0L)
  readRDS(file)
}
