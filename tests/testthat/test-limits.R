# In an R whose data are capped at 2 GB. Any of these calls would otherwise need hours, or tens of gigabytes.
callsPastLimits <- function() {
  library(limpid)
  huge <- DelayedArray::ConstantArray(c(3e4, 3e6), 1)
  counts <- SingleCellExperiment::counts(mockCells(20L, 20L, seed = 1L))
  fit <- fitPosterior(counts, inference = "laplace")
  calls <- alist(
    maxDense = denoise(huge, output = "dense"),
    maxDense = drawCounts(huge, knownPosterior(1, 0.5), output = "dense"),
    maxDense = mockCells(1e6, 1e4, output = "dense"),
    maxDense = sampleDensity(cbind(seq_len(1e5)), rep_len(1:5e4, 1e5)),
    maxDense = runAbundance(cbind(seq_len(1e5)), rep_len(1:5e4, 1e5), rep_len(1:2, 1e5)),
    maxDense = fitPosterior(counts, inference = "mcmc", chains = 1000, samples = 1e6),
    maxMemory = denoise(huge),
    maxMemory = fitPosterior(huge, components = 100),
    maxMemory = fitDewakss(huge),
    maxMemory = runVae(huge, dimZ = 256),
    maxMemory = varianceSpectrum(huge, maxCells = 2e4),
    maxMemory = drawCounts(huge, knownPosterior(1, 0.5), 1e5),
    maxMemory = mockCells(1e6, 2000),
    `the limit for these cells is 333` = fitDewakss(huge, k = 1e4),
    `over 100,000 settings` = fitDewakss(huge, pcs = 1:1000, k = 2:200),
    `the limit is 1,000` = fitVae(huge, batch = rep_len(1:1001, 3e6)),
    `the limit is 1e11` = mockCells(1e7, 1e6),
    `the limit is 2^31 - 1` = mockCells(1e7, 5000),
    `to 100,000` = simulate(fit, 1e6)
  )
  frame <- environment()
  vapply(calls, FUN.VALUE = "", function(call) {
    setTimeLimit(cpu = 30, transient = TRUE)
    tryCatch(class(eval(call, frame))[1L], error = conditionMessage)
  })
}

test_that("past a limit of size the refusal comes first, under a cap on memory and time", {
  skip_if_not(nzchar(Sys.which("prlimit")), "needs prlimit")
  session <- callr::r_session$new(wait_timeout = 300000L)
  withr::defer(session$close())
  system2("prlimit", c("--pid", session$get_pid(), "--data=2000000000"))
  messages <- session$run(callsPastLimits)
  isRefused <- mapply(grepl, names(messages), messages, fixed = TRUE)
  expect_identical(messages[!isRefused], messages[0L])
})

test_that("the default grid of a million cells is cut down, not refused", {
  withr::local_options(limpid.maxMemory = 8e9)
  expect_identical(range(.defaultGrid(1e6)$k), c(5L, 100L))
  expect_silent(.checkSettings(.dewakssMethod(), .newCells(NULL, 1e6L)))
})

test_that("the densities of all cells count against the limit when only some are tested", {
  sce <- smallCells()
  withr::local_options(limpid.maxDense = 1000)
  expectRefusal(runAbundance(sce, "sample", "condition", dimred = cbind(1:90), at = 1:10), "densities' embedding")
})
