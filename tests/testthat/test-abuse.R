# Whatever goes in, what comes out is finite, or is limpid's own error with a reason that fits.

oddInputs <- function() {
  counts <- as.matrix(SingleCellExperiment::counts(tinyCells()))
  named <- function(genes, cells) `dimnames<-`(counts, list(rep_len(genes, 14L), rep_len(cells, 48L)))
  random <- lapply(stats::setNames(nm = 1:6), function(seed) {
    withr::with_seed(seed, {
      size <- c(sample(c(2:4, 30L), 1L), sample(c(3L, 12L, 40L), 1L))
      means <- outer(10^stats::runif(size[1L], -2, seed), 10^stats::runif(size[2L], -1, 1))
      matrix(stats::rnbinom(prod(size), mu = means, size = 10^stats::runif(1L, -1, 2)), size[1L]) + (1:size[1L] == 1L)
    })
  })
  c(
    random,
    list(
      `one huge count` = replace(counts, 20L, 2^31 - 1),
      `all near 2^31` = 2^31 - counts,
      `largest integers` = `storage.mode<-`(pmin(counts * 2^29, 2^31 - 1), "integer"),
      `one gene` = counts[1L, , drop = FALSE] + 1,
      `one gene with counts` = rbind(counts[1L, ] + 1, 0, 0),
      `two cells` = counts[, 1:2],
      `identical cells` = unname(counts[, rep(1L, 48L)]),
      `two kinds of cell` = unname(counts[, rep(1:2, 24L)]),
      `all ones` = counts * 0 + 1,
      `all zeros` = counts * 0,
      `no gene shared` = diag(24L),
      `odd names` = named(c("%s%n", "{x}", "\u57fa\u56e0", "<b>", "`r 1`", " ", "a\nb"), paste0("\u00e4%d{", 1:48)),
      `missing names` = named(c(NA, ""), c("", "NA", "a"))
    )
  )
}

followCells <- function(x) {
  x <- runDecipher(x, epochs = 3L)
  for (name in unique(x$group)) {
    x <- runTrajectory(x, rep_len(1:3, ncol(x)), 1:3, cells = x$group == name, name = name)
  }
  list(x, genePatterns(x), geneCovariances(x), plotTrajectory(x), rotateDecipher(x, seq_len(ncol(x))))
}

callsOnCounts <- list(
  local = function(x) list(denoise(x), denoise(x, summary = "sample"), denoise(x, summary = "mode")),
  posterior = function(x) {
    lapply(c("mean", "mode", "variance"), denoise, x = x, method = "posterior", model = "zinbvcp")
  },
  shared = function(x) list(denoise(x, "posterior", sharedP = TRUE), simulate(fitPosterior(x))),
  tails = function(x) denoise(x, "posterior", tails = "bnb", components = 2),
  laplace = function(x) drawCounts(x, fitPosterior(x, inference = "laplace", draws = 2)),
  svi = function(x) denoise(x, "posterior", inference = "svi", rank = 1, steps = 10, draws = 2),
  dewakss = function(x) list(denoise(x, "dewakss"), denoise(x, "dewakss", metric = "correlation", search = "hnsw")),
  vae = function(x) list(runVae(x, batch = "group", epochs = 2L), denoise(x, "vae", epochs = 2L)),
  decipher = followCells,
  compare = function(x) compareDenoisers(x)[c("gain", "se")],
  small = function(x) list(freemanTukey(x), splitMolecules(x), choosePCs(x)),
  spectrum = function(x) plot(varianceSpectrum(denoise(x, "posterior"))),
  plots = function(x) list(plot(fitPosterior(x)), plot(fitLocal(x)), plotDenoised(denoise(x), 1L)),
  check = function(x) {
    x <- denoise(x)
    check <- checkDenoised(x, "group")
    list(check, plot(check), plotDenoised(x, 1L, against = "group"))
  },
  correlations = function(x) {
    found <- lapply(list(NULL, fitPosterior(x)), function(fit) geneCorrelations(x, seq_len(nrow(x)), fit = fit))
    c(found, lapply(found, attr, "cv"))
  },
  abundance = function(x) {
    points <- t(SingleCellExperiment::counts(x))
    runAbundance(points, rep_len(1:6, ncol(x)), rep_len(1:2, ncol(x)))
  },
  export = function(x) exportH5AD(x, tempfile())
)

# The pattern of the reasons for which `call` may refuse these counts, or NULL if it must take them.
reasonsToRefuse <- function(call, counts) {
  isNetwork <- call %in% c("vae", "decipher")
  isSeen <- rowSums(counts) > 0
  kinds <- ncol(unique(counts, MARGIN = 2L))
  applies <- c(
    `without any count` = any(colSums(counts) == 0),
    `needs at least 10` = isNetwork & ncol(counts) < 10L,
    `at least 2 genes with counts` = isNetwork & sum(isSeen) < 2L,
    `too small to judge on` = call == "compare" & sum(rowSums(counts > 0) >= 10L) < 2L,
    `a label of its own` = call == "check" & ncol(counts) == 2L,
    `is constant` = call == "spectrum" & kinds == 1L,
    `correlation metric needs` = call == "dewakss" & min(sum(isSeen), ncol(counts)) <= 3L,
    # The clusters are dealt in turn, so their centres meet if the cells hardly differ.
    `length of 0` = call == "decipher" & (kinds <= 2L | min(counts) > 0.999 * max(counts))
  )
  if (any(applies)) paste(names(which(applies)), collapse = "|")
}

withGroups <- function(counts) {
  x <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  x$group <- rep_len(c("a", "b"), ncol(x))
  x
}

test_that("odd counts give finite results, or a refusal for a reason that holds", {
  inputs <- c(oddInputs(), list(usual = as.matrix(SingleCellExperiment::counts(tinyCells()))))
  casesOf <- function(names) asplit(as.matrix(expand.grid(names(callsOnCounts), names)), 1L)
  cases <- c(casesOf("usual"), someCases(casesOf(setdiff(names(inputs), "usual")), 0.3))
  withr::local_seed(1L)
  faults <- vapply(cases, FUN.VALUE = "", function(case) {
    counts <- inputs[[case[[2L]]]]
    faultOf(callsOnCounts[[case[[1L]]]](withGroups(counts)), reasonsToRefuse(case[[1L]], counts))
  })
  expectNoFaults(stats::setNames(faults, vapply(cases, toString, "")))
})

oddValues <- alist(
  NULL,
  NA,
  NaN,
  Inf,
  -1,
  0,
  1e-300,
  0.5,
  1,
  2^31,
  1e300,
  TRUE,
  "",
  "%s{",
  c(2, 1),
  double(),
  list(1),
  sum
)

# The odd values that every export with such an argument takes, or only the export that is named.
legalValues <- list(
  beta = list(0, 1e-300, 0.5, 1),
  capture = list(0.5, 1),
  components = list(1),
  compression = list(0, 1),
  decay = list(1e-300, 0.5, 1, c(2, 1)),
  dimV = list(1),
  dimZ = list(1),
  dof = list(0.5, 1, Inf),
  epochs = list(1),
  fdr = list(0, 1e-300, 0.5, 1),
  folds = list(1),
  gate = list(0, 1e-300, 0.5, 1),
  genes = list(1, c(2, 1)),
  layersV = list(1, c(2, 1), double()),
  layersZ = list(1, c(2, 1), double()),
  learningRate = list(0.5, 1),
  n = list(1),
  nCells = list(1),
  nDisrupted = list(0, 1),
  nGenes = list(1),
  nSamples = list(1),
  patience = list(1),
  pcs = list(1),
  prop = list(0.5),
  r = list(0, 1e-300, 0.5, 1, 2^31, c(2, 1)),
  seed = list(-1, 0, 1),
  threads = list(1),
  title = list("%s{"),
  validation = list(0, 1e-300, 0.5),
  variance = list(0.5, 1, 2^31, c(2, 1)),
  verbose = list(TRUE),
  `denoise name` = list("%s{"),
  `exportH5AD path` = list("%s{"),
  `fitDewakss steps` = list(1, c(2, 1)),
  `fitLocal subsetRow` = list(1, c(2, 1)),
  `fitPosterior subsetRow` = list(1, c(2, 1)),
  `geneCorrelations cells` = list(c(2, 1)),
  `runAbundance k` = list(1),
  `runAbundance name` = list("%s{"),
  `runDecipher name` = list("%s{"),
  `runTrajectory name` = list("%s{"),
  `runVae name` = list("%s{"),
  `writeReport path` = list("%s{")
)

# Refusals that have a reason to speak of something other than the argument.
otherReasons <- c(
  `denoise groups` = "cannot use \"groups\"",
  `drawCounts fit` = "holds no fit",
  `fitDecipher subsetRow` = "at least 2 genes",
  `fitDewakss subsetRow` = "`pcs` goes up to",
  `fitVae subsetRow` = "at least 2 genes",
  `geneCorrelations fit` = "holds no fit"
)

# The pattern that a refusal of `value` must match, or NULL if the value is legal. `given` are the usual arguments.
refusalOf <- function(export, argument, value, given) {
  default <- formals(export)[argument]
  qualified <- paste(export, argument)
  # `tailIntegral` is a flag of a model that the usual calls do not choose.
  isFlag <- is.logical(default[[1L]]) && argument != "tailIntegral"
  legal <- c(legalValues[[argument]], legalValues[[qualified]], if (isFlag) TRUE, if (!argument %in% given) default)
  if (!any(vapply(legal, identical, NA, value))) {
    paste(c(paste0("`", argument, "\\b"), otherReasons[names(otherReasons) == qualified]), collapse = "|")
  }
}

test_that("every argument, at and past its range, gives a finite result or a refusal that names it", {
  x <- tinyCells()
  held <- tinyResults(x)
  fits <- tinyFits(x)
  withr::local_dir(withr::local_tempdir())
  withr::local_seed(1L)
  usual <- list(
    checkDenoised = list(x = held, by = "condition", from = "denoised"),
    choosePCs = list(x = x),
    compareDenoisers = list(x = x, methods = "posterior"),
    denoise = list(x = x, method = "posterior"),
    disruptionScores = list(x = held, genes = 1:2),
    drawCounts = list(x = x, fit = fits$local),
    exportH5AD = list(x = x, path = "cells.h5ad", overwrite = TRUE),
    fitDecipher = list(x = x, epochs = 1L),
    fitDewakss = list(x = x, pcs = 3, k = 5),
    fitLocal = list(x = x),
    fitPosterior = list(x = x),
    fitVae = list(x = x, epochs = 1L),
    freemanTukey = list(x = x),
    geneCorrelations = list(x = x, genes = 1:3),
    geneCovariances = list(x = held),
    genePatterns = list(x = held, draws = 2L),
    getFit = list(x = held, name = "local"),
    getGraph = list(x = held, from = "smooth"),
    knownPosterior = list(r = 1, p = 0.5),
    materialize = list(x = held),
    mockCells = list(nCells = 9L, nGenes = 9L),
    parameterDraws = list(fit = fits$laplace, n = 2L),
    plotDenoised = list(x = held, genes = 1L, from = "denoised"),
    plotDiffAbundance = list(x = held),
    plotGenePatterns = list(x = held, genes = 1L),
    plotTrajectory = list(x = held),
    rarePrograms = list(x = held),
    rotateDecipher = list(x = held, v1 = "pseudotime"),
    runAbundance = list(x = held, sample = "sample", condition = "condition", dimred = "decipherZ"),
    runDecipher = list(x = x, fit = fits$decipher),
    runTrajectory = list(x = held, clusters = "cellType", path = c("stem", "common")),
    runVae = list(x = x, fit = fits$vae),
    sampleDensity = list(x = held, sample = "sample", dimred = "decipherZ"),
    splitMolecules = list(x = x),
    summarizeAbundance = list(x = held, by = "cellType"),
    varianceSpectrum = list(x = held, from = "denoised"),
    writeReport = list(x = denoise(x, "posterior", verbose = FALSE), path = "report.html", overwrite = TRUE)
  )
  expect_setequal(
    names(usual),
    Filter(function(name) !methods::isGeneric(name), grep("^[a-z]", getNamespaceExports("limpid"), value = TRUE))
  )
  expectNoFaults(mapply(function(export, arguments) faultOf(do.call(export, arguments)), names(usual), usual))
  cases <- do.call(
    c,
    lapply(names(usual), function(export) {
      grid <- expand.grid(export, setdiff(names(formals(export)), "..."), seq_along(oddValues))
      asplit(as.matrix(grid), 1L)
    })
  )
  cases <- someCases(cases, 0.08)
  faults <- vapply(cases, FUN.VALUE = "", function(case) {
    arguments <- usual[[case[[1L]]]]
    value <- eval(oddValues[[as.integer(case[[3L]])]])
    refusal <- refusalOf(case[[1L]], case[[2L]], value, names(arguments))
    arguments[case[[2L]]] <- list(value)
    # A file that one case writes under an odd name would be a later case's input.
    on.exit(unlink(dir()))
    faultOf(do.call(case[[1L]], arguments), refusal)
  })
  label <- function(case) paste(case[[1L]], case[[2L]], deparse(oddValues[[as.integer(case[[3L]])]]))
  expectNoFaults(stats::setNames(faults, vapply(cases, label, "")))
})

# The index of every part of a nested list.
partsOf <- function(value, above = integer()) {
  below <- if (is.list(value) && !is.data.frame(value)) {
    lapply(seq_along(value), function(i) partsOf(value[[i]], c(above, i)))
  }
  c(if (length(above) > 0L) list(above), do.call(c, as.list(below)))
}

edits <- list(
  removed = function(value) NULL,
  cut = function(value) if (is.atomic(value) || is.list(value)) utils::head(value, -1L) else 1,
  text = function(value) "a",
  reversed = function(value) {
    if (isS4(value)) {
      `attr<-`(value, "i", rev(value@i))
    } else if (is.atomic(value)) {
      replace(value, TRUE, rev(value))
    } else {
      value
    }
  },
  missing = function(value) if (is.atomic(value) && length(value) > 0L) replace(value, 1L, NA) else NA,
  negative = function(value) if (is.numeric(value)) value - 1000L else value,
  large = function(value) {
    if (is.double(value)) {
      value + 1e300
    } else if (is.numeric(value)) {
      value + 100000L
    } else {
      value
    }
  }
)

refusalOfFit <- "is damaged|newer limpid"

test_that("a fit that was edited or cut short gives a finite result or a refusal", {
  x <- tinyCells()
  fits <- tinyFits(x)
  cases <- do.call(
    c,
    lapply(names(fits), function(kind) {
      do.call(
        c,
        lapply(partsOf(fits[[kind]]), function(part) lapply(names(edits), function(edit) list(kind, part, edit)))
      )
    })
  )
  faultOfFit <- function(fit, ...) {
    paste0(faultOf(list(fit, denoise(x, fit, seed = 1L)), ...), faultOf(coef(fit)[0L], ...))
  }
  expectNoFaults(vapply(fits, faultOfFit, ""))
  cases <- someCases(cases, 0.03)
  faults <- vapply(cases, FUN.VALUE = "", function(case) {
    fit <- unclass(fits[[case[[1L]]]])
    fit[[case[[2L]]]] <- edits[[case[[3L]]]](fit[[case[[2L]]]])
    class(fit) <- class(fits[[case[[1L]]]])
    # An edit that changes nothing gives a fit that has passed above.
    if (identical(fit, fits[[case[[1L]]]])) "" else faultOfFit(fit, refusalOfFit, mayBeDamaged = TRUE)
  })
  label <- function(case) {
    names <- vapply(seq_along(case[[2L]]), FUN.VALUE = "", function(depth) {
      holder <- if (depth == 1L) fits[[case[[1L]]]] else fits[[case[[1L]]]][[case[[2L]][seq_len(depth - 1L)]]]
      c(names(holder)[case[[2L]][depth]], "[]")[1L]
    })
    paste(case[[1L]], paste(names, collapse = "$"), case[[3L]])
  }
  expectNoFaults(stats::setNames(faults, vapply(cases, label, "")))
  for (fit in fits) {
    fit$formatVersion <- .formatVersion + 1L
    expectRefusal(denoise(x, fit), "newer limpid")
  }
})

test_that("a graph whose indices were reordered within their range gives a finite result or a refusal", {
  x <- tinyCells()
  fit <- fitDewakss(x, pcs = 3, k = 5, seed = 1L, verbose = FALSE)
  faults <- vapply(c(i = "i", p = "p"), FUN.VALUE = "", function(slot) {
    attr(fit$graph, slot)[2:40] <- attr(fit$graph, slot)[40:2]
    # A graph is read as any sparse matrix is, and has the same refusal.
    faultOf(denoise(x, fit), paste0(refusalOfFit, "|is malformed"), mayBeDamaged = TRUE)
  })
  expectNoFaults(faults)
})
