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

test_that("an interrupt ends the work within a second, and R goes on", {
  skip_on_os("windows")
  session <- callr::r_session$new()
  withr::defer(session$close())
  session$run(function() limpid::mockCells(10L, 10L))
  session$call(args = list(longWork), function(work) tryCatch(work(TRUE), interrupt = function(condition) Sys.time()))
  Sys.sleep(2.5)
  sent <- Sys.time()
  session$interrupt()
  expect_identical(session$poll_process(10000L), "ready")
  reply <- session$read()
  expect_lt(difftime(reply$result, sent, units = "secs"), 1)
  expect_match(paste(reply$stdout, reply$stderr), "Simulating counts")
  expect_identical(session$run(function() dim(limpid::mockCells(10L, 20L))), c(20L, 10L))
})

test_that("a time limit ends the work with R's own error", {
  withr::defer(setTimeLimit())
  setTimeLimit(elapsed = 1.5, transient = TRUE)
  expect_error(longWork(FALSE), "time limit")
})

test_that("every routine takes an argument, so that extendr's first value is one that R protects", {
  routines <- mget(ls(asNamespace("limpid"), pattern = "^native_"), asNamespace("limpid"))
  expect_identical(unique(lengths(lapply(routines, formals))), 1L)
})
