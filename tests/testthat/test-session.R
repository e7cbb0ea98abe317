draw <- function(...) denoise(smallCounts(), "posterior", "sample", model = "zinbvcp", verbose = FALSE, ...)

test_that("set.seed() and seed repeat a draw", {
  expect_identical(withr::with_seed(1L, draw()), withr::with_seed(1L, draw()))
  expect_false(identical(withr::with_seed(1L, draw()), withr::with_seed(2L, draw())))
  expect_identical(draw(seed = -7L), draw(seed = -7L))
})

test_that("a call without randomness leaves R's generator alone", {
  withr::local_seed(1L)
  before <- globalenv()$.Random.seed
  denoise(smallCounts(), "posterior")
  draw(seed = 1L)
  expect_identical(globalenv()$.Random.seed, before)
})

test_that("any number of threads gives the same bits", {
  on <- function(threads) {
    sce <- mockCells(700L, 900L, seed = 1L, threads = threads)
    denoise(sce, "posterior", c("mean", "sample"), "log", model = "zinbvcp", seed = 1L, threads = threads)
  }
  single <- on(1L)
  for (threads in c(2L, 5L)) {
    expect_identical(on(threads), single)
  }
})

test_that("workers get one thread, and forks do not hang", {
  skip_on_os("windows")
  expected <- draw(seed = 1L, threads = 2L)
  forked <- parallel::mclapply(1:2, function(i) list(draw(seed = 1L, threads = 2L), .defaultThreads()), mc.cores = 2L)
  expect_identical(forked[[2L]], list(expected, 1L))
  cluster <- parallel::makePSOCKcluster(1L)
  withr::defer(parallel::stopCluster(cluster))
  expect_equal(parallel::clusterEvalQ(cluster, asNamespace("limpid")$.defaultThreads())[[1L]], 1L)
  expect_identical(withr::with_options(list(limpid.threads = 7), .defaultThreads()), 7L)
})

test_that("notes are silent when knitting or when told", {
  molecules <- function(...) denoise(smallCounts(), "posterior", scale = "molecules", ...)
  expect_message(molecules(), class = "limpid_message")
  expect_silent(molecules(verbose = FALSE))
  withr::local_options(knitr.in.progress = TRUE)
  expect_silent(molecules())
})

# Minutes of work, of which the tests wait for the first second or two.
longWork <- function(verbose) limpid::mockCells(1e6, 1e5, depth = 100, threads = 1L, verbose = verbose)

# Reads a session's output until `text` is in it. The deadline only ends a wait that would last for ever.
awaitOutput <- function(session, text) {
  said <- ""
  deadline <- Sys.time() + 300
  while (!grepl(text, said, fixed = TRUE) && session$is_alive() && Sys.time() < deadline) {
    session$poll_io(1000L)
    said <- paste0(said, session$read_output(), session$read_error())
  }
  said
}

test_that("an interrupt ends the work within a second, and R goes on", {
  skip_on_os("windows")
  session <- callr::r_bg(args = list(longWork), function(work) {
    stopped <- tryCatch(work(TRUE), interrupt = function(condition) proc.time())
    list(seconds = sum(stopped[c("user.self", "sys.self")]), after = dim(limpid::mockCells(10L, 20L)))
  })
  withr::defer(session$kill())
  # The bar shows that Rust is at work.
  expect_match(awaitOutput(session, "Simulating counts"), "Simulating counts")
  # In CPU time, which a busy machine does not stretch.
  session$suspend()
  sent <- sum(session$get_cpu_times()[c("user", "system")])
  session$interrupt()
  session$resume()
  session$wait(300000L)
  expect_lt(session$get_result()$seconds - sent, 1)
  expect_identical(session$get_result()$after, c(20L, 10L))
})

test_that("a time limit ends the work with R's own error", {
  # In another process, since a limit that struck outside the call would end all the tests.
  found <- callr::r(args = list(longWork), timeout = 300, function(work) {
    limpid::mockCells(10L, 10L)
    limited <- function(seconds, expression) {
      setTimeLimit(cpu = seconds, transient = TRUE)
      tryCatch(expression, error = identity)
    }
    # Stands for Rust, which cannot tell why R code failed between the handlers of two polls.
    wasPolled <- FALSE
    routine <- function(call) {
      until <- proc.time()[[1L]] + 0.8
      while (proc.time()[[1L]] < until) {
        NULL
      }
      wasPolled <<- TRUE
      while (call$poll(0)) {
        NULL
      }
      list(failure = "interrupted")
    }
    between <- limited(0.3, asNamespace("limpid")$.callNative(routine, list(show = identity), "", list()))
    list(errors = list(between, limited(1.5, work(FALSE))), wasPolled = wasPolled)
  })
  for (stopped in found$errors) {
    expect_s3_class(stopped, "simpleError")
    expect_match(conditionMessage(stopped), "time limit")
  }
  expect_true(found$wasPolled)
})

test_that("every routine takes an argument, so that extendr's first value is one that R protects", {
  routines <- mget(ls(asNamespace("limpid"), pattern = "^native_"), asNamespace("limpid"))
  expect_identical(unique(lengths(lapply(routines, formals))), 1L)
})
