test_that("the routes for many cells come close to the exact ones, at any number of threads", {
  counts <- SingleCellExperiment::counts(mockCells(nCells = 5000L, nGenes = 300L, depth = 600, seed = 1L))
  gain <- function() compareDenoisers(counts, "local", seed = 1L)$gain[3L]
  search <- function(...) fitDewakss(counts, pcs = c(5, 20), k = c(10, 40), steps = 1, seed = 1L, verbose = FALSE, ...)
  exact <- list(gain = gain(), fit = search(exhaustive = TRUE))
  withr::local_options(limpid.exactCells = 1500)
  expect_true(gain() != exact$gain)
  expect_equal(gain(), exact$gain, tolerance = 0.01)
  fit <- search(threads = 1L)
  expect_identical(search(threads = 2L), fit)
  expect_identical(coef(fit)[c("pcs", "k")], coef(exact$fit)[c("pcs", "k")])
  scored <- !is.na(fit$cellErrors)
  expect_identical(sum(scored), 1500L)
  expect_equal(mean(fit$cellErrors[scored]), mean(exact$fit$cellErrors[scored]), tolerance = 0.005)
})

test_that("abundance among many cells comes close to the exact result, at any number of threads", {
  x <- mockCells(nCells = 8000L, nGenes = 100L, depth = 500, seed = 1L)
  points <- stats::prcomp(t(log1p(as.matrix(SingleCellExperiment::counts(x)))), rank. = 8L)$x
  test <- function(...) runAbundance(points, x$sample, x$condition, verbose = FALSE, ...)
  exact <- list(test(), test(k = 100))
  withr::local_options(limpid.exactCells = 1500)
  found <- list(test(threads = 1L), test(k = 100))
  expect_identical(test(threads = 2L), found[[1L]])
  for (run in 1:2) {
    agreement <- diag(stats::cor(found[[run]][c("effect", "logRatio")], exact[[run]][c("effect", "logRatio")]))
    expect_true(all(agreement > 0.99 & agreement < 1))
  }
})

test_that("forked and socket workers give the serial result", {
  skip_on_os("windows")
  counts <- SingleCellExperiment::counts(mockCells(nCells = 1200L, nGenes = 50L, depth = 300, seed = 1L))
  block <- rep_len(c("b", "a", "c"), 1200L)
  stored <- HDF5Array::writeHDF5Array(counts, with.dimnames = TRUE)
  run <- function(x, method, ...) linear(x, method, block = block, seed = 1L, ...)
  methods <- c("local", "posterior", "dewakss")
  expected <- lapply(methods, run, x = counts)
  sockets <- BiocParallel::bpstart(BiocParallel::SnowParam(2L, manager.hostname = "127.0.0.1"))
  withr::defer(BiocParallel::bpstop(sockets))
  networks <- function(x, ...) {
    fit <- fitDecipher(x, epochs = 1L, seed = 1L, verbose = FALSE, ...)
    list(predict(fit, x[50:1, ], ...), linear(x, fit, ...), runVae(x, epochs = 1L, seed = 1L, verbose = FALSE, ...))
  }
  embedded <- networks(counts)
  for (workers in list(BiocParallel::MulticoreParam(2L, manager.hostname = "127.0.0.1"), sockets)) {
    expect_identical(lapply(methods, run, x = counts, BPPARAM = workers), expected)
    expect_identical(networks(counts, BPPARAM = workers), embedded)
    withr::with_options(
      list(limpid.maxSparse = 0),
      expect_identical(run(stored, "local", BPPARAM = workers), expected[[1L]])
    )
  }
  expect_identical(parallel::mclapply(methods, run, x = counts, mc.cores = 2L), expected)
  expectRefusal(fitLocal(counts, BPPARAM = 2), "`BPPARAM`")
})

test_that("workers use one thread unless told, and one that dies is an error", {
  skip_on_os("windows")
  workers <- BiocParallel::MulticoreParam(2L, manager.hostname = "127.0.0.1")
  threadsOf <- function(item, session) session$threads
  expect_identical(.onWorkers(.session(workers = workers), 1:2, threadsOf), list(1L, 1L))
  expect_identical(.onWorkers(.session(3L, workers = workers), 1:2, threadsOf), list(3L, 3L))
  dies <- function(item, session) if (item == 2L) tools::pskill(Sys.getpid(), tools::SIGKILL) else item
  expectRefusal(suppressWarnings(.onWorkers(.session(workers = workers), 1:2, dies)), "no result")
})
