# The posterior's uncertainty, heavy tails and mixtures.

readReferenceSlice <- function() {
  file <- file.path(Sys.getenv("LIMPID_SHARED"), "reference", "posterior", "counts.tsv")
  counts <- as.matrix(utils::read.delim(file, row.names = 1L, check.names = FALSE))
  methods::as(counts[seq(1L, 191L, by = 10L), 1:40] + 0, "CsparseMatrix")
}

# The seconds of one SVI step or one NUTS gradient: a fit's time less that of the same fit with next to none of them.
measureStep <- function(counts, settings) {
  work <- function(input) {
    fit <- function(settings) suppressWarnings(do.call(fitPosterior, c(list(input$counts), settings)))
    asLaplace <- list(inference = "laplace", chains = NULL, warmup = NULL, samples = NULL, acceptance = NULL)
    none <- if (input$settings$inference == "svi") list(steps = 2L) else asLaplace
    before <- system.time(fit(utils::modifyList(input$settings, none)))[["elapsed"]]
    whole <- system.time(fitted <- fit(input$settings))[["elapsed"]]
    (whole - before) /
      if (is.null(fitted$diagnostics$gradients)) input$settings$steps - 2 else fitted$diagnostics$gradients
  }
  result <- measure(list(counts = counts, settings = settings), work, function(seconds, input) seconds, repeats = 1L)
  list(seconds = result$score, peak = result$peak)
}

compareSteps <- function(sharedP, models) {
  columns <- c("Job", "Peer (s)", "limpid (s)", "Ratio", "Target", "Peak GB: peer", "limpid")
  reportTable("Uncertainty: one step on pbmc3k, against dense NumPyro", columns)
  counts <- readSet("pbmc3k", leastCells = 3L)
  for (model in models) {
    isQuick <- sharedP && model == "nbvcp"
    settings <- list(model = model, sharedP = sharedP, seed = 1L)
    jobs <- list(
      svi = list(inference = "svi", rank = 4L, steps = if (isQuick) 1000L else 150L),
      gradient = list(inference = "mcmc", chains = 1L, warmup = 20L, samples = 4L, acceptance = 0.5)
    )
    # With gates, even so short a chain takes tens of thousands of gradients. An SVI step takes the same one.
    for (job in names(jobs)[seq_len(1L + (model == "nbvcp"))]) {
      peer <- measurePython("numpyro", counts, model = model, sharedP = sharedP, job = job, steps = 3L)
      label <- paste0(c(svi = "SVI step, ", gradient = "NUTS gradient, ")[[job]], model, if (sharedP) ", shared p")
      ours <- measureStep(counts, c(settings, jobs[[job]]))
      seconds <- c(peer$seconds, ours$seconds)
      target <- if (isQuick) 2000 else 200
      reportRow(label, figure(c(seconds, seconds[1L] / seconds[2L], target)), figure(c(peer$peak, ours$peak) / 1e9, 2L))
    }
  }
}

benchUncertaintyStepShared <- function() compareSteps(TRUE, c("nbvcp", "zinbvcp"))

benchUncertaintyStepOwn <- function() compareSteps(FALSE, c("nbvcp", "zinbvcp"))

benchUncertaintySlice <- function() {
  reportTable(
    "Uncertainty: 20 genes x 40 cells, shared p, flat capture",
    c("Model", "ELBO: NumPyro", "rank 0", "rank 4", "Least effective size of 2,000 draws: NumPyro", "limpid")
  )
  counts <- readReferenceSlice()
  for (model in c("nbvcp", "zinbvcp")) {
    diagnose <- function(...) {
      fitPosterior(counts, model, TRUE, ..., capture = "flat", keepEmpty = TRUE, seed = 1L)$diagnostics
    }
    svi <- measurePython("numpyro", counts, model = model, steps = 50000L, particles = 2000L)
    bounds <- c(svi$elbo, diagnose("svi", rank = 0L)$elbo, diagnose("svi", rank = 4L)$elbo)
    nuts <- measurePython("numpyro", counts, model = model, job = "nuts", warmup = 300L, samples = 1000L)
    chains <- diagnose("mcmc", chains = 2L, samples = 1000L)
    reportRow(model, figure(bounds, 4L), figure(c(nuts$effectiveSize, min(chains$parameters$effectiveSize))))
  }
}

benchUncertaintySpread <- function() {
  reportTable(
    "Uncertainty: against NUTS, on 60 genes x 150 cells of pbmc3k",
    c(
      "Model",
      "Inference",
      "SDs within 15%",
      "SD ratio of the ridge: p, capture",
      "Error of means in SDs: median, largest"
    )
  )
  counts <- readSet("pbmc3k", leastCells = 3L)[, 1001:1150]
  depth <- Matrix::colSums(counts)
  counts <- counts[order(-Matrix::rowSums(counts))[round(seq(1, 8000^(1 / 2), length.out = 60L)^2)], ]
  for (model in c("nbvcp", "zinbvcp", "nbdm", "zinb")) {
    for (sharedP in c(TRUE, FALSE)) {
      moments <- function(...) {
        momentsOfDraws(parameterDraws(
          fitPosterior(counts, model, sharedP, ..., depth = depth, seed = 1L),
          2000L,
          seed = 1L
        ))
      }
      exact <- moments("mcmc")
      others <- list(
        Laplace = moments("laplace"),
        `SVI, rank 4` = moments("svi", rank = 4L),
        `SVI, rank 0` = moments("svi", rank = 0L)
      )
      for (name in names(others)) {
        found <- others[[name]]
        reportRow(
          paste0(model, if (sharedP) ", shared p"),
          name,
          paste0(figure(100 * mean(abs(found$sd / exact$sd - 1) < 0.15)), "%"),
          toString(figure(found$ridge / exact$ridge, 2L)),
          toString(round(stats::quantile(abs(found$mean - exact$mean) / exact$sd, c(0.5, 1)), 2L))
        )
      }
    }
  }
}

rankOptions <- list(
  nbvcp = list(),
  zinbvcp = list(model = "zinbvcp"),
  nbdm = list(model = "nbdm"),
  zinb = list(model = "zinb"),
  `heavy tails` = list(tails = "bnb"),
  `flat prior of capture` = list(capture = "flat"),
  `2 blocks` = list(block = 1:2),
  `3 components` = list(components = 3L),
  `8 components` = list(components = 8L)
)

benchUncertaintyRank <- function() {
  reportTable(
    "Uncertainty: SVI's standard deviations over those of a reference, on parts of pbmc3k",
    c("Genes x cells", "Reference", "Options", "Rank", "Each ln capture", "Its mean", "Its mean by component", "Mean p")
  )
  all <- readSet("pbmc3k", leastCells = 50L)
  for (part in list(list(150L, 300L, "mcmc"), list(1000L, 2000L, "laplace"))) {
    set.seed(1L)
    counts <- all[, sample(ncol(all), part[[2L]])]
    counts <- counts[sample(nrow(counts), part[[1L]], prob = sqrt(Matrix::rowSums(counts))), ]
    for (name in names(rankOptions)) {
      for (sharedP in c(FALSE, TRUE)) {
        options <- c(rankOptions[[name]], sharedP = sharedP)
        options$block <- if (!is.null(options$block)) rep_len(options$block, ncol(counts))
        exact <- spreadsOfFit(counts, options, inference = part[[3L]])
        for (rank in unique(4L * c(0L, 1L, options$components))) {
          ratios <- Map(`/`, spreadsOfFit(counts, options, inference = "svi", rank = rank), exact)
          ranges <- vapply(ratios, function(ratio) paste(unique(round(range(ratio), 2L)), collapse = " to "), "")
          label <- paste0(name, if (sharedP) ", shared p")
          reportRow(paste(dim(counts), collapse = " x "), part[[3L]], label, rank, sub("NaN", "", ranges))
        }
      }
    }
  }
}

# The SDs of each ln(capture), of their mean over all cells and over each component's, and of the mean logit p.
spreadsOfFit <- function(counts, options, ...) {
  fit <- suppressWarnings(do.call(fitPosterior, c(list(counts, ..., seed = 1L, verbose = FALSE), options)))
  draws <- parameterDraws(fit, 2000L, seed = 1L)
  logs <- log(draws$capture)
  component <- if (is.null(fit$responsibilities)) 1L else max.col(t(fit$responsibilities), "first")
  rows <- list(logs, t(colMeans(logs)), rowsum(logs, rep_len(component, nrow(logs))))
  rows <- c(rows, list(t(colMeans(matrix(stats::qlogis(draws$p), ncol = 2000L)))))
  lapply(rows, apply, 1L, stats::sd)
}

# Means and SDs of the free parameters on their fitted scale, and the SDs of the averages of ln(odds) and ln(capture).
momentsOfDraws <- function(draws) {
  values <- rbind(log(draws$r), stats::qlogis(rbind(draws$p, draws$capture, draws$gate)))
  values <- values[is.finite(values[, 1L]), ]
  ridge <- c(stats::sd(colMeans(stats::qlogis(draws$p))), stats::sd(colMeans(log(draws$capture))))
  list(mean = rowMeans(values), sd = apply(values, 1L, stats::sd), ridge = ridge[ridge > 0])
}

posteriorOptions <- list(
  Default = list(),
  Laplace = list(inference = "laplace"),
  `SVI, rank 4` = list(inference = "svi", rank = 4L),
  `Heavy tails` = list(tails = "bnb"),
  `Heavy tails, by the integral` = list(tails = "bnb", tailIntegral = TRUE),
  `8 components` = list(components = 8L),
  `8 components, heavy tails` = list(components = 8L, tails = "bnb"),
  `Shared p` = list(sharedP = TRUE),
  `Shared p, heavy tails` = list(sharedP = TRUE, tails = "bnb"),
  `Shared p, 8 components` = list(sharedP = TRUE, components = 8L)
)

benchUncertaintyGain <- function() {
  sets <- c("pbmc3k", "paul15")
  reportTable("Uncertainty: held-out gain of each option", c("Option", sets, "pbmc3k, 300 genes x 100 cells"))
  counts <- lapply(sets, readSet, leastCells = 3L)
  small <- counts[[1L]][order(-Matrix::rowSums(counts[[1L]]))[seq(1L, 3000L, by = 10L)], 1:100]
  splits <- lapply(c(counts, small), holdOut)
  gain <- function(split, option) gainOfFit(do.call(fitPosterior, c(list(split$train, seed = 1L), option)), split)
  for (name in names(posteriorOptions)) {
    reportRow(name, figure(vapply(splits, gain, 0, posteriorOptions[[name]]), 4L))
  }
  reportRow("MCMC", "", "", figure(gain(splits[[3L]], list(inference = "mcmc")), 4L))
}

benchUncertaintyCost <- function() {
  reportTable("Uncertainty: what each option costs on pbmc3k", c("Option", "Fit (s)", "Dense means (s)", "Peak GB"))
  counts <- readSet("pbmc3k", leastCells = 3L)
  work <- function(input) {
    fitting <- system.time(fit <- do.call(fitPosterior, c(list(input$counts, seed = 1L), input$option)))
    rbind(fitting, system.time(denoise(input$counts, fit, output = "dense")))[, "elapsed"]
  }
  for (name in names(posteriorOptions)[1:7]) {
    input <- list(counts = counts, option = posteriorOptions[[name]])
    result <- measure(input, work, function(seconds, input) seconds, repeats = 1L)
    reportRow(name, figure(c(result$score, result$peak / 1e9), 2L))
  }
}
