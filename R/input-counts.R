# The loaded input: its `counts`, checked, and what one pass over them tells.

# `reads` is what the method needs: "whole" counts, "counts" that may be fractional, or any "values". `fit` is a fit
# about to be applied; fractional counts are then rounded as they were for it.
.loadCounts <- function(input, session, assumeCounts, reads = "whole", fit = NULL) {
  .checkFlag(assumeCounts)
  counts <- .asCounts(input$matrix, session)
  given <- survey <- .survey(counts, session)
  .checkSurvey(survey, input, isCounts = reads != "values")
  if (reads != "values" && !assumeCounts) {
    .refuseTransformed(counts, survey, session)
  }
  isRounded <- reads == "whole" && given$fractional$count + given$nearlyWhole$count > 0
  seed <- if (isRounded && given$fractional$count > 0) .roundingSeed(given$fractional$count, fit, session)
  if (isRounded) {
    counts <- .rewrite(counts, "round", session, seed = seed %||% 0L)
    survey <- .survey(counts, session)
  }
  if (is(counts, "LimpidStore") && .isOnDisk(input$matrix)) {
    counts@origin <- new(
      "LimpidOnDisk",
      Dim = dim(counts),
      source = input$matrix,
      checksum = survey$checksum,
      roundingSeed = if (isRounded) seed %||% 0L
    )
  }
  .checkGivenDepth(input$givenDepth, survey$cellTotals)
  .with(
    input,
    counts = counts,
    checksum = survey$checksum,
    cellTotals = survey$cellTotals,
    geneTotals = survey$geneTotals,
    nonZeros = survey$nonZeros,
    isWhole = given$fractional$count == 0,
    roundingSeed = seed,
    unrounded = given,
    # Set for a stored fit that has recognised these cells; see .recognize().
    known = NULL,
    meanDepth = NULL
  )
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

.checkSurvey <- function(survey, input, isCounts) {
  refuseAny <- function(tally, noun, cure) {
    if (tally$count > 0) {
      .stop("`x` has {counted(tally$count, noun)}, the first at gene {listedAt(tally$gene, input$genes)} in cell
        {listedAt(tally$cell, input$cells)}. {cure}")
    }
  }
  refuseAny(survey$notFinite, "NA, NaN or infinite value", "Replace them with zero, or remove those genes or cells.")
  if (isCounts) {
    refuseAny(survey$negative, "negative value", "Pass raw counts, not scaled or corrected values.")
  }
  if (survey$largest > 2^32) {
    .stop("`x` has a value of size {format(survey$largest)}, above the limit of 2^32. Check its scale.")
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
    depth <- .depthOf(input)
    depth / (convention$depth %||% input$meanDepth %||% mean(depth))
  } else {
    .perCellNumbers(input$sizeFactors, input, function(factors) factors >= 1e-100, "positive", "sizeFactors(x)")
  }
  list(logBase = convention$logBase, sizeFactors = sizeFactors)
}
