readsFit <- remembered(function(method) suppressWarnings(get(method)(wideReads(), seed = 1L, verbose = FALSE)))

errorToTruth <- function(values) {
  logShares <- function(values) log1p(1e4 * prop.table(as.matrix(values), 2L))
  mean((logShares(values) - logShares(assayOf(wideCells(), "truth")))^2)
}

test_that("reads are denoised by every method, and stay reads", {
  reads <- wideReads()
  depth <- Matrix::colSums(reads)
  fits <- list(
    readsFit("fitLocal"),
    readsFit("fitPosterior"),
    onReads(fitDewakss(reads, 10, 20, steps = 1)),
    onReads(fitVae(reads, epochs = 30L, seed = 1L, verbose = FALSE))
  )
  for (fit in fits) {
    values <- onReads(linear(reads, fit))
    expect_lt(errorToTruth(values), 0.35 * errorToTruth(reads))
    # Expected counts are not made to add up to the depth.
    expect_lt(stats::median(abs(colSums(values) / depth - 1)), 0.05)
    logs <- onReads(denoise(reads, fit, output = "lazy"))
    expect_equal(as.matrix(logs), log2(1 + sweep(values, 2L, mean(depth) / depth, "*")))
    expect_output(print(fit), "scaled from reads")
  }
  expect_gt(errorToTruth(linear(reads, assumeCounts = TRUE, totalMolecules = 1e8)), 0.9 * errorToTruth(reads))
})

test_that("each scale and summary is that of the molecules, taken back to reads where it is in counts", {
  reads <- wideReads()
  input <- onReads(.readInput(reads, .session()))
  molecules <- `dimnames<-`(input$counts, dimnames(reads))
  perMolecule <- Matrix::colSums(reads) / Matrix::colSums(molecules)
  expect_gt(stats::cor(perMolecule, Matrix::colSums(reads) / Matrix::colSums(wideCounts())), 0.9)
  depth <- 3 * Matrix::colSums(reads)
  ofReads <- onReads(fitPosterior(reads, depth = depth))
  ofMolecules <- fitPosterior(molecules, depth = depth / perMolecule)
  cases <- list(c("mean", "molecules", 0), c("mean", "counts", 1), c("sample", "counts", 1), c("variance", "counts", 2))
  for (case in cases) {
    ask <- function(x, fit) denoise(x, fit, case[1L], case[2L], seed = 1L, verbose = FALSE)
    expected <- sweep(ask(molecules, ofMolecules), 2L, perMolecule^as.double(case[3L]), "*")
    expect_equal(onReads(ask(reads, ofReads)), expected, tolerance = 1e-6)
  }
})

test_that("the markers of a rare type do not pass for amplification", {
  divisors <- function(reads) onReads(.readInput(reads, .session()))$fromReads$divisors
  marked <- rbind(wideReads(), marker = c(rep(1e5, 5L), double(195L)))
  expect_lt(max(divisors(marked) / divisors(wideReads())), 1.5)
})

test_that("a fit of reads gives its cells the same values in any order, and among any genes", {
  reads <- wideReads()
  local <- readsFit("fitLocal")
  backwards <- reads[800:1, 200:1]
  expect_identical(onReads(linear(backwards, local)), onReads(linear(reads, local))[800:1, 200:1])
  fit <- readsFit("fitPosterior")
  whole <- onReads(linear(reads, fit))
  strong <- order(-Matrix::rowSums(reads))[1:30]
  expect_identical(onReads(linear(reads[strong, 9:5], fit)), whole[strong, 9:5])
  # One new cell cannot show that it holds reads.
  stranger <- `colnames<-`(reads[, 7L, drop = FALSE] + 1:800 %in% strong, "new")
  expect_equal(c(onReads(linear(stranger, fit))), unname(whole[, 7L]), tolerance = 0.05)
})

test_that("a fit that took its counts on trust does so again", {
  reads <- wideReads()
  fit <- fitPosterior(reads, assumeCounts = TRUE, totalMolecules = 1e8)
  expect_identical(expect_silent(linear(reads[, 1:150], fit)), linear(reads, fit, assumeCounts = TRUE)[, 1:150])
  screened <- fitPosterior(wideCounts(), totalMolecules = 1e8)
  onReads(linear(reads, screened))
  # As a fit of format 1 is.
  old <- .sealFit(.with(screened, data = screened$data[!names(screened$data) %in% c("isScreened", "fromReads")]))
  for (x in list(reads, round(1e4 * prop.table(as.matrix(wideCounts()), 2L)))) {
    expect_identical(expect_silent(linear(x, old)), linear(x, screened, assumeCounts = TRUE))
  }
})

test_that("reads are split by molecule", {
  reads <- wideReads()
  parts <- onReads(splitMolecules(reads, 0.5, seed = 1L))
  expect_identical(parts$train + parts$test, reads)
  expect_equal(sum(parts$train) / sum(reads), 0.5, tolerance = 0.02)
  isInBoth <- function(parts) mean(as.matrix(parts$train * parts$test)[as.matrix(wideCounts()) == 1] > 0)
  expect_lt(isInBoth(parts), 0.2)
  expect_gt(isInBoth(splitMolecules(reads, 0.5, assumeCounts = TRUE)), 0.9)
})

test_that("denoising is said to help only if it beats the raw counts", {
  verdict <- function(...) .verdict(compareDenoisers(wideReads(), "posterior", seed = 1L, ...))
  expect_match(onReads(verdict())$title, "Denoising helped")
  # Split read by read, the raw counts predict themselves.
  blurred <- function(counts) as.matrix(counts) + Matrix::rowMeans(counts)
  comparison <- compareDenoisers(wideReads(), blurred, seed = 1L, assumeCounts = TRUE)
  expect_gt(comparison$gain[3L], 2 * comparison$se[3L])
  expect_identical(.verdict(comparison)$title, "Denoising did not help")
  expect_no_match(.verdict(comparison[-1L, ])$title, "helped")
})
