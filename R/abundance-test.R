#' Find the cell states that grow or shrink between conditions
#'
#' Tests, at every cell, whether its neighbourhood makes up more of the samples of one condition than of another's.
#' Samples are the replicates, so the variation between donors is not taken for an effect.
#'
#' For each cell and sample, the sample's part in the cell's neighbourhood is set against its part in the whole data.
#' The logs of those ratios are regressed on the design, the residual variances are moderated across cells as in limma,
#' and the p-values are adjusted by Benjamini and Hochberg's method.
#'
#' By default a neighbourhood is where a short random walk on the graph of 15 nearest neighbours ends. It is as wide as
#' 500 cells, or 20 for each sample if that is more, and at most a fifteenth of all cells. Samples are weighted by the
#' cells that they are expected to have there. With `k`, it is the `k` nearest other cells, and samples weigh equally.
#'
#' @section Reading the result:
#' * An effect is a change in *share* of the sample: when one state shrinks, the others rise.
#' * A call is about a cell's neighbourhood, and spills a little over the edge of a changed population.
#' * A shift in expression, whether biology or batch, moves cells and so counts as a change in abundance.
#' * Samples of one donor are not independent: put the donor in `covariates`. There are no random effects.
#' * Use at least three samples in each group. With two, false discoveries can be too frequent, and with one there is
#'   no test.
#'
#' @inheritParams sampleDensity
#' @param condition Per cell: the condition of its sample. Numbers are labels.
#' @param contrast `c(numerator, reference)`, two levels of `condition`; if there are only two, by default the second
#'   against the first. Samples of other levels still inform the variances. With `design`, the name of a coefficient,
#'   as [stats::model.matrix()] gives it.
#' @param covariates What else differs between samples: the names of cell columns, or a data frame with a row for each
#'   cell (or for each sample, with the samples as row names). A donor column makes the test paired. Integers are
#'   refused, since they could be labels or numbers.
#' @param design A one-sided formula, in place of `condition` and `covariates`, for slopes and interactions. Its
#'   variables are cell columns, or vectors with a value for each cell. Levels are compared with a factor's first.
#' @param totals The cells that each sample had before `x` was subset to a lineage: a vector named by sample, such as a
#'   [table()], or a cell column. Effects are then changes in share of the whole sample, not of the lineage. Each sample
#'   that it names must have a cell in `x`; otherwise test the whole object, with the lineage's cells in `at`.
#' @param k The number of nearest cells that make up a neighbourhood, in place of the walk; try 20 for each sample.
#' @param name The name of the densities' embedding, and the prefix of the cell columns.
#' @param ... `variance`, `dof`, `leaveOut` and `maxCells` of [sampleDensity()], which bear on `logRatio` alone; and
#'   `at`, the cells to test, for very large data. Other cells get `NA`.
#' @param center Subtract the typical effect (the mean of the shortest interval that holds half of them), so that the
#'   loss of one large population does not make all others rise. It makes false discoveries more frequent.
#' @return For an embedding, a data frame with a row for each cell and these columns:
#' * `logRatio`: the log of the numerator's mean density over the reference's. It is noisy, and ignores covariates. It
#'   is `NA` for a slope or a term of an interaction.
#' * `effect`: the natural log of the fold change in share, positive where the numerator has more.
#' * `t`, `p` and `fdr`: the moderated t statistic, its two-sided p-value, and that adjusted over all tested cells.
#'
#' Its attribute `"contrast"` names the numerator and the reference. A container is returned with the cell columns
#' `<name>.logRatio` and so on, and with the result of [sampleDensity()] as the embedding `<name>`. A `sample` that was
#' not a cell column becomes `<name>.sample`. The contrast, the samples, their covariates and the call are recorded
#' under `name`; see [limpid-ledger].
#' @references Smyth (2004). Linear models and empirical Bayes methods for assessing differential expression in
#'   microarray experiments. Statistical Applications in Genetics and Molecular Biology 3:3.
#' @seealso [summarizeAbundance()] and [plotDiffAbundance()].
#' @examples
#' sce <- mockCells(nCells = 1500, nGenes = 200, seed = 1)
#' logs <- as.matrix(denoise(SingleCellExperiment::counts(sce), "posterior"))
#' SingleCellExperiment::reducedDim(sce, "PCA") <- prcomp(t(logs), rank. = 4)$x
#' sce <- runAbundance(sce, "sample", "condition", c("treated", "control"), dimred = "PCA")
#' summarizeAbundance(sce, "cellType")
#' plotDiffAbundance(sce)
#' @export
runAbundance <- function(
  x,
  sample,
  condition = NULL,
  contrast = NULL,
  dimred = NULL,
  covariates = NULL,
  design = NULL,
  totals = NULL,
  k = NULL,
  name = "abundance",
  ...,
  center = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  .checkString(name)
  .checkFlag(center)
  opened <- .openPath(x, NULL, session)$x
  ledger <- .readLedger(opened)
  if (is.character(x) && .isContainer(opened)) {
    ledger <- .noteFiles(ledger, .matricesOf(opened)$counts)
  }
  input <- .readEmbeddedCells(opened, sample, dimred)
  .checkSamples(input)
  settings <- .testSettings(input, list(...))
  model <- .readModel(input, condition, contrast, covariates, design)
  samples <- data.frame(sample = levels(input$sample), group = model$group, cells = tabulate(input$sample))
  samples$total <- .readTotals(totals, input)
  k <- if (!is.null(k)) .checkWhole(k, 1L, input$nCells - 1L)
  # A task holds the candidates of 2,048 cells.
  .checkMemory(1.6e4 * max(k, 0), "The search for neighbours", "Lower `k`")
  target <- .abundanceTarget(input, ledger, sample, name, session)
  .warnOfFewSamples(model, session)

  estimates <- .native(
    native_abundance_estimates,
    session,
    "Counting each sample's neighbours",
    points = input$points,
    sample = as.integer(input$sample),
    at = settings$at,
    design = model$matrix,
    totals = samples$total,
    k = k
  )
  if (is.null(settings$variance) && !is.null(estimates$sharedVariance)) {
    settings$variance <- matrix(estimates$sharedVariance)
  }
  densities <- .sampleDensity(input, settings, session)
  columns <- c(
    list(logRatio = .logRatios(densities, model, samples, session)),
    .testEffects(estimates, model, center, extraVariance = if (is.null(k)) .walkVariance else 0)
  )
  .inform(session, "{(.describeCalls(columns, model$contrast))}")

  arguments <- list(
    sample = if (.isString(sample)) sample else input$sample,
    dimred = dimred,
    totals = if (!is.null(totals)) stats::setNames(samples$total, samples$sample),
    k = k,
    name = name,
    center = center,
    seed = session$seedSoFar(),
    ...
  )
  record <- .newRecord(input, session, c(arguments, model$arguments), samples = samples, dimred = input$dimred)
  record <- c(record, model[c("contrast", "variables")], list(design = model$matrix, k = k, center = center))
  record$modelColumns <- model$columns
  record$steps <- if (is.null(k)) estimates$steps
  .writeAbundance(input, ledger, target, record, columns, densities, settings$at)
}

# What `...` passes to the densities.
.testSettings <- function(input, extras) {
  arguments <- as.list(formals(sampleDensity))[names(formals(.densitySettings))[-1L]]
  .checkNoExtras(extras, names(arguments), "runAbundance()")
  arguments[names(extras)] <- extras
  if (length(dim(arguments$at)) == 2L) {
    .stop("runAbundance() tests cells, so `at` cannot be coordinates. Name cells, or use sampleDensity().")
  }
  arguments$at <- sort(unique(.resolveCells(arguments$at, input, "at")))
  do.call(.densitySettings, c(list(input), arguments))
}

.warnOfFewSamples <- function(model, session) {
  if (!model$isReplicated) {
    .warn(session, "The comparison of {(.describeContrast(model$contrast))} rests on a sample that has no replicate, so
      there are no p-values. `logRatio` and `effect` only describe these samples.")
  } else if (max(lengths(model$sides), if (is.null(model$sides)) nrow(model$matrix) / 2) <= 2) {
    .warn(session, "With two samples against two, false discoveries can be more frequent than `fdr` says. Trust only
      large effects.")
  }
}

.logRatios <- function(densities, model, samples, session) {
  if (is.null(model$sides)) {
    return(rep(NA_real_, nrow(densities)))
  }
  .native(
    native_log_ratios,
    session,
    "Comparing the densities",
    densities = densities,
    shifts = log(samples$cells / samples$total),
    numerator = model$sides[[1L]],
    reference = model$sides[[2L]]
  )
}

# Walks overlap so much that a data set holds only some dozens of independent ones, which can make the variances look
# more alike than they are. This much is added to the variance of their logs; it keeps the prior's degrees of freedom
# below 11. Chosen on null comparisons among the donors of Kang et al. (2018).
.walkVariance <- 0.2

.testEffects <- function(estimates, model, center, extraVariance) {
  effect <- estimates$effect - if (center) .shortestHalfMean(estimates$effect) else 0
  t <- p <- rep(NA_real_, length(effect))
  if (model$isReplicated) {
    df <- nrow(model$matrix) - ncol(model$matrix)
    moderated <- .moderateVariances(estimates$residualSquares / df, df, extraVariance)
    t <- effect / sqrt(estimates$unscaledVariance * moderated$variances)
    p <- 2 * stats::pt(-abs(t), moderated$df)
  }
  list(effect = effect, t = t, p = p, fdr = stats::p.adjust(p, "BH"))
}

.shortestHalfMean <- function(values) {
  values <- sort(values)
  half <- length(values) %/% 2L
  first <- if (half > 0L) which.min(diff(values, half)) else 1L
  mean(values[first + 0:half])
}

# Shrinks variances on `df` degrees of freedom to a scaled inverse chi-squared prior, fitted by the moments of their
# logs (Smyth 2004).
.moderateVariances <- function(variances, df, extraVariance = 0) {
  typical <- stats::median(variances)
  floored <- pmax(variances, 1e-5 * if (typical > 0) typical else 1)
  logs <- log(floored) - digamma(df / 2) + log(df / 2)
  excess <- max(stats::var(logs) - trigamma(df / 2), 0, na.rm = TRUE) + extraVariance
  pooledDf <- as.double(df) * length(variances)
  if (excess == 0) {
    return(list(variances = mean(floored), df = pooledDf))
  }
  priorDf <- 2 * exp(stats::uniroot(function(log) log(trigamma(exp(log)) / excess), c(-20, 60), tol = 1e-13)$root)
  prior <- exp(mean(logs) + digamma(priorDf / 2) - log(priorDf / 2))
  list(variances = (priorDf * prior + df * variances) / (priorDf + df), df = min(df + priorDf, pooledDf))
}
