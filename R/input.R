# The one input check. Every method starts from what .readInput() returns.

# `reads` is what the method needs: "whole" counts, "counts" that may be fractional, or any "values". `fit` is a fit
# about to be applied; fractional counts are then rounded as they were for it.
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
  .loadCounts(.openInput(x, session, assay, layer, depth, block, fit), session, assumeCounts, reads, fit)
}

# The first half of .readInput(): names, sizes and per-cell arguments. It reads no counts from disk, so what can be
# refused without them is checked before the second.
.openInput <- function(x, session, assay, layer, depth = NULL, block = NULL, fit = NULL) {
  input <- .readMatrix(x, assay, layer, session)
  if (.isOnDisk(input$counts)) {
    input$asGiven <- input$counts
  } else {
    input$counts <- .asSparse(input$counts)
  }
  input$dim <- as.integer(dim(input$counts))
  .checkShape(input, leastCells = if (is.null(fit)) 2L else 1L)
  if (!is.null(block)) {
    input$block <- .perCellLabels(block, input, "block")
  }
  if (!is.null(depth)) {
    input$givenDepth <- .perCellNumbers(depth, input, function(depth) depth > 0, "positive", "depth")
  }
  input$blockColumn <- if (.isString(block)) block
  input
}

# What an input keeps of its survey.
.surveyed <- c("checksum", "cellTotals", "geneTotals", "nonZeros")

.loadCounts <- function(input, session, assumeCounts, reads = "whole", fit = NULL) {
  .checkFlag(assumeCounts)
  input$counts <- .asCounts(input$counts, session)
  survey <- .survey(input$counts, session)
  .checkSurvey(survey, input, isCounts = reads != "values")
  if (reads != "values" && !assumeCounts) {
    .refuseTransformed(input$counts, survey, session)
  }
  input$isWhole <- survey$fractional$count == 0
  if (reads == "whole" && survey$fractional$count + survey$nearlyWhole$count > 0) {
    .roundCounts(input, survey$fractional$count, fit, session)
    survey <- .survey(input$counts, session)
  }
  list2env(survey[.surveyed], input)
  .checkGivenDepth(input)
  input
}

# The matrix as the container holds it, unchecked. An environment, since `$` on a list would let an absent `block`
# match `blockColumn`.
.readMatrix <- function(x, assay, layer, session) {
  if (!is.null(assay)) {
    .checkString(assay)
  }
  if (!is.null(layer)) {
    .checkString(layer)
  }
  .openPath(environment(), session)
  input <- list2env(.adapterFor(x)$read(x, assay, layer, session), parent = emptyenv())
  input$container <- x
  input$layer <- layer
  input
}

.roundCounts <- function(input, fractional, fit, session) {
  if (fractional > 0) {
    .warn(
      "`x` has ",
      .counted(fractional, "fractional count"),
      ". They were rounded up or down at random, ",
      "which keeps their expectation",
      if (is.null(fit$data$roundingSeed)) "; set `seed` to repeat it",
      "."
    )
    input$roundingSeed <- fit$data$roundingSeed %||% session$seed()
  }
  input$isRounded <- TRUE
  input$counts <- .rewrite(input$counts, "round", session, seed = input$roundingSeed %||% 0L)
}

# New values on the same pattern, by one of the core's rules.
.rewrite <- function(counts, rule, session, ...) {
  .mapCells(counts, session, function(part, cells) .rewritePart(part, cells, rule, session, ...))
}

# `cells` are the part's positions in the whole, a run.
.rewritePart <- function(part, cells, rule, session, ...) {
  part@x <- .native(
    native_rewrite,
    session,
    "Preparing the counts",
    counts = part,
    cellsBefore = cells[1L] - 1L,
    stored = length(part@x),
    rule = rule,
    ...
  )
  part@factors <- list()
  part
}

`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value

.survey <- function(counts, session) .native(native_survey, session, "Checking the counts", counts = counts)

.checkShape <- function(input, leastCells) {
  named <- c(length(input$genes), length(input$cells))
  if (length(input$dim) != 2L || !isTRUE(all(input$dim >= 0L & (named == 0L | named == input$dim)))) {
    .stopMalformed("its dimensions do not agree with its names")
  }
  if (input$dim[1L] == 0L || input$dim[2L] < leastCells) {
    .stop(
      "`x` has ",
      .counted(input$dim[1L], "gene"),
      " and ",
      .counted(input$dim[2L], "cell"),
      ". It needs at least ",
      "1 gene (row) and ",
      .counted(leastCells, "cell"),
      " (columns)."
    )
  }
  looksLikeBarcodes <- function(names) length(names) > 0L && mean(grepl("[ACGT]{12}", utils::head(names, 100L))) > 0.5
  if (looksLikeBarcodes(input$genes) && !looksLikeBarcodes(input$cells)) {
    .warn(
      "The row names of `x` look like cell barcodes (",
      .listSome(input$genes, 2L),
      "), but rows are taken as genes. ",
      "If cells are in rows, transpose `x`."
    )
  }
}

.checkSurvey <- function(survey, input, isCounts) {
  refuseAny <- function(tally, noun, cure) {
    if (tally$count > 0) {
      .stop(
        "`x` has ",
        .counted(tally$count, noun),
        ", the first at gene ",
        .listAt(tally$gene, input$genes),
        " in cell ",
        .listAt(tally$cell, input$cells),
        ". ",
        cure
      )
    }
  }
  refuseAny(survey$notFinite, "NA, NaN or infinite value", "Replace them with zero, or remove those genes or cells.")
  if (isCounts) {
    refuseAny(survey$negative, "negative value", "Pass raw counts, not scaled or corrected values.")
  }
  if (survey$largest > 2^32) {
    .stop("`x` has a value of size ", format(survey$largest), ", above the limit of 2^32. Check its scale.")
  }
}

.refuseTransformed <- function(counts, survey, session) {
  if (survey$fractional$count <= survey$nonZeros / 2) {
    return(invisible())
  }
  sample <- .gather(counts, session, cells = .evenlySpaced(ncol(counts), 200L))
  totals <- survey$cellTotals
  kind <- .transformOf(sample) %||%
    if (survey$largest < 20) {
      "probably log-transformed (all are below 20)"
    } else if (length(totals) >= 10L && stats::sd(totals) < 1e-3 * mean(totals)) {
      "normalised (all cells have the same total)"
    }
  if (!is.null(kind)) {
    .stop(
      "The values of `x` are not counts: they look ",
      kind,
      ". Pass raw counts (see `assay` and `layer`), ",
      "or set `assumeCounts = TRUE` if these are counts."
    )
  }
}

# A cell's smallest values were 1, 2, 3, ... before it was normalised. Whichever inverse brings back whole multiples of
# the smallest, in nearly all cells, names the transform.
.transformOf <- function(counts) {
  smallest <- lapply(seq_len(ncol(counts)), function(cell) {
    values <- counts@x[seq.int(counts@p[cell] + 1, length.out = counts@p[cell + 1] - counts@p[cell])]
    utils::head(sort(unique(values[values > 0])), 5L)
  })
  smallest <- smallest[lengths(smallest) >= 3L]
  inverses <- list(
    "normalised (scaled to a common depth)" = identity,
    "log-normalised (natural log)" = expm1,
    "log-normalised (log2)" = function(values) 2^values - 1
  )
  fits <- vapply(inverses, FUN.VALUE = NA, function(inverse) {
    whole <- vapply(smallest, FUN.VALUE = NA, function(values) {
      multiples <- inverse(values) / inverse(values[1L])
      isTRUE(all(multiples < 1e9 & abs(multiples - round(multiples)) < 1e-3)) && !anyDuplicated(round(multiples))
    })
    length(whole) > 0L && mean(whole) >= 0.9
  })
  if (any(fits)) names(inverses)[fits][1L]
}

.checkGivenDepth <- function(input) {
  if (!is.null(input$givenDepth) && sum(input$givenDepth) < sum(input$cellTotals) / 2) {
    .stop(
      "`depth` averages ",
      format(mean(input$givenDepth), digits = 3L),
      ", but the cells of `x` hold ",
      format(mean(input$cellTotals), digits = 3L),
      " counts on average. Give each cell's total count, not a size factor."
    )
  }
}

# Each cell's depth, for work that cannot use a cell without one.
.depthOf <- function(input) {
  depth <- input$givenDepth %||% input$cellTotals
  empty <- which(depth == 0)
  if (length(empty) > 0L) {
    .stop(
      "`x` has ",
      .counted(length(empty), "cell"),
      " without any count: ",
      .listAt(empty, input$cells),
      ". Remove them with `x <- x[, ",
      input$totalsCode,
      " > 0]`."
    )
  }
  depth
}

# Each cell's total over some rows; over all if `rows` is NULL.
.cellTotalsOver <- function(input, rows) {
  if (is.null(rows) || all(input$geneTotals[-rows] == 0)) {
    return(input$cellTotals)
  }
  .totalsOver(input$counts, rows)
}

.totalsOver <- function(counts, rows, session = .session(verbose = FALSE)) {
  weights <- as.double(tabulate(rows, nrow(counts)))
  unlist(.overCells(counts, session, function(part) as.vector(Matrix::crossprod(part, weights))))
}
