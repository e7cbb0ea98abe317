test_that("each scale follows its formula", {
  counts <- as.matrix(smallCounts())
  fit <- fitPosterior(counts)
  found <- coef(fit)
  odds <- outer(1 / found$p - 1, found$capture)
  expected <- (found$r + counts) * odds / (1 + odds)
  expect_equal(linear(counts, fit), expected, tolerance = 1e-12)
  expect_equal(
    denoise(counts, fit),
    log2(1 + t(t(expected) / colSums(counts)) * mean(colSums(counts))),
    tolerance = 1e-12
  )
  expect_message(molecules <- denoise(counts, fit, scale = "molecules"), "assume 200,000")
  expect_equal(molecules, counts + t(t(expected) * (1 / found$capture - 1)), tolerance = 1e-12)
})

test_that("summaries and draws agree with Bayes' rule, summed over the true count", {
  true <- 0:2000
  fit <- knownPosterior(r = 3.5, p = 0.1, capture = 0.15, gate = 0.2)
  for (observed in c(0, 4)) {
    mass <- stats::dnbinom(true, 3.5, 0.1) * (0.8 * stats::dbinom(observed, true, 0.15) + 0.2 * (observed == 0))
    mass <- mass / sum(mass)
    of <- function(summary, cells = 1L) c(denoise(matrix(observed, 1L, cells), fit, summary, "molecules", seed = 1L))
    expect_equal(of("mean"), sum(true * mass), tolerance = 1e-10)
    expect_equal(of("variance"), sum(true^2 * mass) - sum(true * mass)^2, tolerance = 1e-10)
    expect_equal(of("mode"), true[which.max(mass)])
    # Kolmogorov-Smirnov, at the level 1e-4.
    expect_lt(max(abs(stats::ecdf(of("sample", 50000L))(true) - cumsum(mass))), 2.23 / sqrt(50000))
  }
})

test_that("the second of a pair of summaries serves the zeros of gated models", {
  counts <- as.matrix(smallCounts())
  of <- function(fit, summary) denoise(counts, fit, summary, "molecules", seed = 3L, verbose = FALSE)
  gated <- fitPosterior(counts, "zinbvcp")
  expect_identical(of(gated, c("mean", "sample")), ifelse(counts == 0, of(gated, "sample"), of(gated, "mean")))
  plain <- fitPosterior(counts)
  expect_identical(of(plain, c("mean", "sample")), of(plain, "mean"))
})

test_that("denoised values are nearer to the truth than the counts", {
  sce <- denoise(mockCells(seed = 1L), "posterior", scale = "counts")
  error <- function(name) mean((log1p(as.matrix(assayOf(sce, name))) - log1p(assayOf(sce, "truth")))^2)
  expect_lt(error("denoised"), error("counts") / 2)
})

test_that("without capture, the molecules are the input, and it says so", {
  counts <- as.matrix(smallCounts())
  expect_warning(values <- denoise(counts, "posterior", model = "nbdm", scale = "molecules"), "input itself")
  expect_identical(values, counts)
})

test_that("genes choose rows and never change a value", {
  counts <- smallCounts()
  of <- function(genes) denoise(counts, "posterior", "sample", genes = genes, seed = 1L, verbose = FALSE)
  whole <- of(NULL)
  for (genes in list(7L, c(9, 2, 2), c("gene120", "gene001"), rep(c(TRUE, FALSE), 60L))) {
    expect_identical(of(genes), whole[genes, , drop = FALSE])
  }
  for (genes in list(0, 121, 1.5, -1, TRUE, list(1))) {
    expectRefusal(of(genes), "`genes` must be")
  }
  expectRefusal(of(character()), "selects no gene")
  expectRefusal(of(c(1, NA)), "1 missing value")
})

test_that("a request without a meaning is refused", {
  counts <- smallCounts()
  expectRefusal(denoise(counts, "magic"), "`method` must be a fit, or one of")
  expectRefusal(denoise(counts, "posterior", "median"), "`summary` must be one of")
  expectRefusal(denoise(counts, "posterior", "mode", "counts"), "A mode is a number of molecules")
  expectRefusal(denoise(counts, "posterior", "variance", "log"), "A variance cannot")
  expectRefusal(denoise(counts, "posterior", c("mean", "variance")), "cannot pair")
  expectRefusal(denoise(counts, "posterior", scale = "input"), "`scale` must be one of")
  expectRefusal(denoise(counts, "posterior", sharedQ = TRUE), "cannot use \"sharedQ\"")
  expectRefusal(denoise(counts, fitPosterior(counts), sharedP = TRUE), "With a finished fit")
  expectRefusal(denoise(counts, "posterior", assay = "counts"), "`x` is not one")
  expectRefusal(denoise(counts, "posterior", threads = 0), "`threads` must be")
  expectRefusal(denoise(counts, "posterior", seed = 1.5), "`seed` must be")
})

test_that("dense output has a limit, and auto stays under it", {
  counts <- smallCounts()
  expect_true(is.matrix(denoise(counts, "posterior")))
  withr::local_options(limpid.maxDense = 5e4)
  expectRefusal(denoise(counts, "posterior", output = "dense"), "would take 86.4 kB, above the limit of 50 kB")
  expect_s4_class(denoise(counts, "posterior"), "DelayedMatrix")
  expect_true(is.matrix(denoise(counts, "posterior", genes = 1:5)))
})

test_that("auto is lazy above 500 MB, and running out of memory is an ordinary error", {
  size <- 1e6
  counts <- Matrix::sparseMatrix(seq_len(size), seq_len(size), x = 1)
  fit <- knownPosterior(1, 0.5, 0.5)
  expect_s4_class(denoise(counts, fit, genes = 1:63), "DelayedMatrix")
  skip_on_os(c("mac", "windows"))
  skip_if(readLines("/proc/sys/vm/overcommit_memory") == "1", "the kernel would grant 8 TB")
  withr::local_options(limpid.maxDense = Inf)
  expectRefusal(denoise(counts, fit, output = "dense"), "no memory for a result of 8 TB")
})
