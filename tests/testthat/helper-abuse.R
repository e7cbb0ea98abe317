# "" if `call` gives finite numbers, or limpid's own error with a match of the pattern `refusal`; otherwise what went
# wrong. Without a pattern the call must succeed. NA may mean "does not apply".
faultOf <- function(call, refusal = NULL, mayBeDamaged = FALSE) {
  tryCatch(
    {
      withCallingHandlers(
        isSound <- .isSoundValue(call),
        limpid_warning = function(warning) invokeRestart("muffleWarning"),
        message = function(message) invokeRestart("muffleMessage")
      )
      if (isSound) "" else "NaN or infinite values"
    },
    limpid_error = function(error) {
      unfit <- paste0("bug in limpid|panic", if (!mayBeDamaged) "|is damaged")
      said <- conditionMessage(error)
      if (is.null(refusal) || !grepl(refusal, said) || grepl(unfit, said)) paste("refused:", said) else ""
    },
    error = function(error) paste("error:", conditionMessage(error)),
    warning = function(warning) paste("warning:", conditionMessage(warning))
  )
}

.isSoundValue <- function(value) {
  if (inherits(value, "ggplot")) {
    is.list(ggplot2::ggplot_build(value)$data)
  } else if (inherits(value, "limpidFit")) {
    length(utils::capture.output(print(value))) > 0L
  } else if (is(value, "SingleCellExperiment")) {
    # reducedDims() validates the whole object, which takes longer than the calls under test.
    embeddings <- SingleCellExperiment::int_colData(value)[["reducedDims"]]
    assays <- SummarizedExperiment::assays(value, withDimnames = FALSE)
    .isSoundValue(lapply(list(assays, embeddings, SummarizedExperiment::colData(value)), as.list))
  } else if (is.list(value)) {
    all(vapply(value, .isSoundValue, NA))
  } else {
    values <- if (isS4(value) && length(dim(value)) == 2L) DelayedArray::as.matrix(value) else value
    !is.numeric(values) || !any(is.nan(values) | is.infinite(values))
  }
}

# `faults` is named by case.
expectNoFaults <- function(faults) {
  found <- faults[nzchar(faults)]
  testthat::expect_gt(length(faults), 0L)
  testthat::expect(length(found) == 0L, paste(names(found), substr(found, 1L, 150L), sep = " => ", collapse = "\n"))
}

# A seeded share of the cases; all of them if LIMPID_ALL_CASES is set.
someCases <- function(cases, share) {
  if (nzchar(Sys.getenv("LIMPID_ALL_CASES"))) {
    cases
  } else {
    cases[withr::with_seed(1L, stats::runif(length(cases))) < share]
  }
}

tinyCells <- function() mockCells(nCells = 48L, nGenes = 14L, depth = 150, seed = 1L)

# One small fit of each class and kind.
tinyFits <- function(x = tinyCells()) {
  quietly <- function(fit, ...) suppressWarnings(fit(x, ..., seed = 1L, verbose = FALSE))
  list(
    local = quietly(fitLocal, pcs = 3, folds = 2),
    posterior = quietly(fitPosterior, "zinbvcp", block = "condition"),
    mixture = quietly(fitPosterior, components = 2, tails = "bnb"),
    laplace = quietly(fitPosterior, inference = "laplace", draws = 3),
    svi = quietly(fitPosterior, inference = "svi", rank = 2, steps = 20, draws = 3),
    mcmc = quietly(fitPosterior, inference = "mcmc", chains = 1, warmup = 20, samples = 4, draws = 3),
    known = knownPosterior(2, 0.01, 0.1),
    dewakss = quietly(fitDewakss, pcs = 3, k = 5, steps = 2),
    decipher = quietly(fitDecipher, dimZ = 2, layersV = 4, epochs = 2),
    vae = quietly(fitVae, "condition", dimZ = 2, layersZ = 4, epochs = 2)
  )
}

# A container with a result of every kind.
tinyResults <- function(x = tinyCells()) {
  x <- denoise(x, pcs = 3, output = "lazy", verbose = FALSE)
  x <- denoise(x, "dewakss", pcs = 3, k = 5, name = "smooth", seed = 1L, verbose = FALSE)
  x <- runDecipher(x, dimZ = 2, layersV = 4, epochs = 20, seed = 1L, verbose = FALSE)
  for (name in levels(x$condition)) {
    x <- runTrajectory(x, "cellType", c("stem", "common"), cells = x$condition == name, name = name)
  }
  runAbundance(x, "sample", "condition", dimred = "decipherZ", verbose = FALSE)
}
