# The loaded input: its `counts`, checked, and what one pass over them tells.

# `reads` is what the method needs: "whole" counts, "exact" ones that need no rounding, "counts" that may be fractional,
# or any "values". `fit` is a fit about to be applied; the input is then rounded and scaled as it was for that.
.loadCounts <- function(input, session, assumeCounts, reads = "whole", fit = NULL) {
  # A fit whose own counts were taken on trust extends that trust.
  isScreened <- !.checkFlag(assumeCounts) && (is.null(fit) || isTRUE(fit$data[["isScreened"]]))
  if (!assumeCounts) {
    .checkOrientation(input, isScreened, session)
  }
  counts <- .asCounts(input$matrix, session)
  given <- .survey(counts, session)
  .checkSurvey(given, input, reads)
  loaded <- .with(
    input,
    counts = .withOrigin(counts, input, given),
    isWhole = given$fractional$count == 0,
    isScreened = isScreened,
    unrounded = given,
    roundingSeed = NULL,
    # For read counts: how `counts` were made of them, and the reads themselves.
    fromReads = NULL,
    readCounts = NULL,
    # Set for a stored fit that has recognised these cells; see .recognize().
    known = NULL,
    meanDepth = NULL
  )
  loaded <- .withTotals(loaded, given)
  if (reads != "values") {
    loaded <- .asMolecules(loaded, session, assumeCounts, reads, fit)
  }
  .checkGivenDepth(input$givenDepth, given$cellTotals)
  loaded
}

.withTotals <- function(input, survey) {
  fields <- c("checksum", "cellTotals", "geneTotals", "nonZeros")
  replace(input, fields, survey[fields])
}

# A store from disk notes how to read the same counts again.
.withOrigin <- function(counts, input, survey, class = "LimpidOnDisk", ...) {
  if (is(counts, "LimpidStore") && .isOnDisk(input$matrix)) {
    counts@origin <- new(class, Dim = dim(counts), source = input$matrix, checksum = survey$checksum, ...)
  }
  counts
}

# Refuses what is not counts of cells, scales reads, and rounds where that is needed.
.asMolecules <- function(input, session, assumeCounts, reads, fit) {
  given <- input$unrounded
  places <- .placesInFit(fit$data, input)
  # The cells of a fit were judged with all their genes and fellows.
  isScreened <- input$isScreened && anyNA(places)
  if (!assumeCounts) {
    .refuseNormalised(input$counts, given, isScreened, session)
  }
  if (isScreened) {
    .refuseDroplets(given, input)
  }
  rewritten <- function(rule, origin, ...) {
    counts <- .rewrite(input$counts, rule, session, ...)
    survey <- .survey(counts, session)
    .with(.withTotals(input, survey), counts = do.call(.withOrigin, c(list(counts, input, survey), origin)))
  }
  fromReads <- .findReads(input, input$counts, given, fit, places, isScreened, session)
  if (!is.null(fromReads)) {
    divisors <- fromReads$divisors
    scaled <- rewritten("molecules", list("LimpidReadsOnDisk", divisors = divisors), divisors = divisors)
    scaled <- .with(scaled, fromReads = .withWayBack(fromReads, scaled$cellTotals, fit, places))
    .with(scaled, readCounts = input$counts, givenDepth = .depthInMolecules(input$givenDepth, scaled))
  } else if (reads == "whole" && given$fractional$count + given$nearlyWhole$count > 0) {
    seed <- if (!input$isWhole) .roundingSeed(given$fractional$count, fit, session)
    .with(rewritten("round", list(roundingSeed = seed %||% 0L), seed = seed %||% 0L), roundingSeed = seed)
  } else {
    input
  }
}

# Opened and loaded in one step.
.readInput <- function(
  x,
  session,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  reads = "whole",
  fit = NULL
) {
  input <- .openInput(x, session, assay, layer, depth, block, leastCells = if (is.null(fit)) 2L else 1L)
  .loadCounts(input, session, assumeCounts, reads, fit)
}

.roundingSeed <- function(fractional, fit, session) {
  seed <- fit$data$roundingSeed
  .warn(session, "`x` has {counted(fractional, 'fractional count')}. They were rounded up or down at random, which keeps
    their expectation{if (is.null(seed)) '; set `seed` to repeat it'}.")
  seed %||% session$seed()
}

.checkSurvey <- function(survey, input, reads) {
  refuseAny <- function(tally, noun, cure) {
    if (tally$count > 0) {
      .stop("`x` has {counted(tally$count, noun)}, the first at gene {listedAt(tally$gene, input$genes)} in cell
        {listedAt(tally$cell, input$cells)}. {cure}")
    }
  }
  refuseAny(survey$notFinite, "NA, NaN or infinite value", "Replace them with zero, or remove those genes or cells.")
  if (reads != "values") {
    refuseAny(survey$negative, "negative value", "Pass raw counts, not scaled or corrected values.")
  }
  if (survey$largest > 2^32) {
    .stop("`x` has a value of size {format(survey$largest)}, above the limit of 2^32. Check its scale.")
  }
  if (reads == "exact" && survey$fractional$count > 0) {
    .stop("`x` has fractional values, and only whole molecules can be split. Pass raw counts (see `assay` and `layer`),
      from before any normalisation or ambient correction. Round estimated read counts.")
  }
}

.checkGivenDepth <- function(depth, totals) {
  if (!is.null(depth) && sum(depth) < sum(totals) / 2) {
    .stop("`depth` averages {format(mean(depth), digits = 3L)}, but the cells of `x` hold
      {format(mean(totals), digits = 3L)} counts on average. Give each cell's total count, not a size factor.")
  }
}

# Each cell's depth, for work that cannot use a cell without one.
.depthOf <- function(input) {
  depth <- input$givenDepth %||% input$cellTotals
  empty <- which(depth == 0)
  if (length(empty) > 0L) {
    .stop("`x` has {counted(length(empty), 'cell')} without any count: {listedAt(empty, input$cells)}. Remove them with
      `x <- x[, {input$totalsCode} > 0]`.")
  }
  depth
}

# Each cell's total over some rows; over all if `rows` is NULL.
.cellTotalsOver <- function(input, rows, session) {
  if (is.null(rows) || all(input$geneTotals[-rows] == 0)) input$cellTotals else .totalsOver(input$counts, rows, session)
}

# list(logBase, sizeFactors), as the container log-normalises. Its own size factors are not centred again, so a subset
# stays on the scale of the logcounts that it already holds.
.logScale <- function(input) {
  convention <- .logConvention(input$container)
  sizeFactors <- if (is.null(input$sizeFactors)) {
    depth <- .depthAsGiven(.depthOf(input), input)
    depth / (convention$depth %||% input$meanDepth %||% mean(depth))
  } else {
    .perCellNumbers(input$sizeFactors, input, function(factors) factors >= 1e-100, "positive", "sizeFactors(x)")
  }
  list(logBase = convention$logBase, sizeFactors = sizeFactors)
}
