test_that("a setting that would have no effect is refused", {
  counts <- smallCounts()
  points <- cbind(sin(1:90), cos(1:90))
  idle <- alist(
    chains = fitPosterior(counts, chains = 4),
    warmup = denoise(counts, "posterior", inference = "svi", warmup = 50),
    samples = fitPosterior(counts, inference = "laplace", samples = 50),
    acceptance = fitPosterior(counts, acceptance = 0.8),
    steps = fitPosterior(counts, inference = "mcmc", steps = 50),
    rank = fitPosterior(counts, rank = 2),
    draws = fitPosterior(counts, draws = 5),
    labelConfidence = fitPosterior(counts, components = 2, labelConfidence = 1),
    totalMolecules = fitPosterior(counts, capture = "flat", totalMolecules = 2e5),
    totalMolecules = fitPosterior(counts, "nbdm", totalMolecules = 1e4),
    totalMolecules = fitLocal(counts, capture = 0.1, totalMolecules = 1e4),
    capture = fitPosterior(counts, "zinb", capture = "flat"),
    subsetRow = fitPosterior(counts, "nbdm", subsetRow = 1:9),
    folds = fitLocal(counts, dimred = points, folds = 3),
    symmetrize = fitDewakss(counts, graph = 1 - diag(90L), symmetrize = FALSE),
    depth = fitDewakss(log1p(counts), transform = "none", depth = rep(500, 90L)),
    patience = runVae(counts, validation = 0, patience = 3)
  )
  for (index in seq_along(idle)) {
    expectRefusal(eval(idle[[index]]), paste0("\"", names(idle)[index], "\" would have no effect"))
  }
  plain <- fitPosterior(
    counts,
    rank = 0,
    seed = 1L,
    threads = 1L,
    verbose = FALSE,
    BPPARAM = BiocParallel::SerialParam()
  )
  expect_identical(coef(plain), coef(fitPosterior(counts)))
})

test_that("SVI's default rank grows with the components", {
  rankOf <- function(...) suppressWarnings(fitPosterior(tinyCells(), inference = "svi", steps = 2L, ...))$settings$rank
  expect_identical(c(rankOf(), rankOf(components = 3L), rankOf(components = 3L, rank = 1L)), c(4L, 12L, 1L))
})

test_that("only the default number of molecules gives way to deep cells", {
  counts <- SingleCellExperiment::counts(mockCells(30L, 20L, depth = 4e5, seed = 1L))
  for (fit in c(fitPosterior, fitLocal)) {
    used <- function(...) suppressWarnings(fit(counts, ..., verbose = FALSE))$settings$totalMolecules
    expect_identical(used(totalMolecules = 2e5), 2e5)
    expect_identical(used(), ceiling(1.25 * max(Matrix::colSums(counts))))
  }
})
