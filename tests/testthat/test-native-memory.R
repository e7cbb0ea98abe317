# What is free on a Linux that has just these files.
freeWith <- function(...) {
  root <- withr::local_tempdir()
  files <- list(`proc/meminfo` = c("MemTotal: 9000 kB", "MemAvailable:    8000 kB"), ...)
  for (name in names(files)) {
    dir.create(dirname(file.path(root, name)), showWarnings = FALSE, recursive = TRUE)
    writeLines(files[[name]], file.path(root, name))
  }
  native_memory(list(root = root))
}

test_that("the free memory is the least that the machine or any enclosing control group has left", {
  expect_identical(freeWith(), 8000 * 1024)
  version2 <- function(job, step) {
    freeWith(
      `proc/self/cgroup` = "0::/job/step",
      `proc/self/mountinfo` = c("1 0 8:1 / / rw - ext4 /dev/a rw", "2 1 0:2 / /cg rw shared:9 - cgroup2 cgroup2 rw"),
      `cg/job/memory.max` = job,
      `cg/job/memory.current` = "700",
      `cg/job/memory.stat` = c("anon 400", "file 300", "shmem 50", "inactive_file 200", "active_file 50"),
      `cg/job/step/memory.max` = step,
      `cg/job/step/memory.current` = "100"
    )
  }
  expect_identical(version2("max", "max"), 8000 * 1024)
  expect_identical(version2("1000", "max"), 550)
  expect_identical(version2("1000", "300"), 200)
  expect_identical(version2("400", "300"), 0)

  # A container, which mounts its own group as the top.
  version1 <- function(limit) {
    freeWith(
      `proc/self/cgroup` = c("5:cpu:/other", "4:blkio,memory:/docker/a", "0::/"),
      `proc/self/mountinfo` = c("2 1 0:2 / /cpu rw - cgroup c rw,cpu", "3 1 0:3 /docker/a /m rw - cgroup c rw,memory"),
      `m/memory.limit_in_bytes` = limit,
      `m/memory.usage_in_bytes` = "700",
      `m/memory.stat` = c("inactive_file 1", "total_inactive_file 200", "total_active_file 100")
    )
  }
  expect_identical(version1("1000"), 600)
  expect_identical(version1("9223372036854771712"), 8000 * 1024)
})

test_that("work that needs more than the option allows is refused, with both sizes and the cure", {
  counts <- smallCounts()
  withr::local_options(limpid.maxMemory = 1e6)
  expect_error(
    fitLocal(counts, verbose = FALSE),
    "would take [0-9.]+ MB of working memory, but only 1 MB.*fewer cells.*options\\(limpid.maxMemory\\)",
    class = "limpid_error"
  )
})

test_that("a lack of memory is tried once more, after a collection", {
  calls <- 0L
  routine <- function(call) {
    calls <<- calls + 1L
    if (calls == 2L) list(value = 1) else list(failure = "working", detail = 2:1)
  }
  expect_identical(.native(routine, .session(), ""), 1)
  expect_error(.native(routine, .session(), ""), "working memory", class = "limpid_error")
  expect_identical(calls, 4L)
})

test_that("a million cells of a thousand genes each are admitted under 8 GB", {
  counts <- SingleCellExperiment::counts(mockCells(500L, 20000L, depth = 1400, output = "lazy", seed = 1L))
  call <- list(counts = counts, cells = rep_len(1:500, 1e6), threads = 2L, exactCells = 5e4, maxMemory = 1)
  needed <- function(routine, ...) routine(c(call, list(...)))$detail[1L]
  grid <- .nativeGrid(
    expand.grid(pcs = c(20L, 50L), k = c(15L, 50L), mode = "distances", decay = 1, stringsAsFactors = FALSE),
    list(symmetrize = TRUE, bandwidth = "neighbor")
  )
  ones <- rep(1, 1e6)
  needs <- c(
    needed(native_fit_local, depth = ones, others = c(19L, 99L), folds = 3L, pcs = 30L),
    needed(
      native_fit_dewakss,
      factors = ones,
      freemanTukey = TRUE,
      grid = grid,
      metric = "euclidean",
      search = "auto",
      exhaustive = FALSE,
      seed = 1L
    )
  )
  # R itself takes over 1 GB, and these runs were seen to peak at 7.2 and 4.0.
  expect_true(all(needs > 2e9 & needs < 6.2e9))
})

# Runs `work` in a fork that can map `spare` more bytes, and says how it ended.
outcomeWith <- function(spare, work, resource = c(as = "VmSize")) {
  job <- parallel::mcparallel(silent = TRUE, {
    used <- 1024 * as.double(gsub("\\D", "", grep(resource, readLines("/proc/self/status"), value = TRUE)))
    system2("prlimit", c("--pid", Sys.getpid(), sprintf("--%s=%.0f", names(resource), used + spare)))
    tryCatch(is.null(work()), error = function(error) TRUE)
  })
  failed <- suppressWarnings(parallel::mccollect(job))[[1L]]
  if (is.null(failed)) {
    "abort"
  } else if (isFALSE(failed)) {
    "result"
  } else {
    "error"
  }
}

test_that("under a cap on memory a method ends in a result or an error, and never ends R", {
  skip_if_not(nzchar(Sys.which("prlimit")), "needs prlimit")
  counts <- SingleCellExperiment::counts(mockCells(1500L, 600L, output = "lazy", seed = 1L))
  methods <- list(
    function() fitLocal(counts, threads = 2L),
    function() fitDewakss(counts, pcs = 10L, k = 10L, seed = 1L, threads = 2L),
    function() fitPosterior(counts, inference = "laplace", seed = 1L, threads = 2L)
  )
  for (work in methods) {
    outcomes <- c(
      vapply(c(2e7, 1e8, 2e8), outcomeWith, "", work),
      outcomeWith(1e8, work, c(data = "VmData")),
      outcomeWith(8e9, work)
    )
    expect_false("abort" %in% outcomes)
    expect_identical(outcomes[5L], "result")
  }
})
