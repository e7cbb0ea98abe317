# Telling counts from values that were made of them. A .*Transform() names what it finds, or gives NULL.

# Unless `isScreened`, only what is plainly normalised is refused.
.refuseNormalised <- function(counts, survey, isScreened, session) {
  isFractional <- survey$fractional$count > survey$nonZeros / 2
  if (survey$nonZeros == 0 || !(isFractional || isScreened)) {
    return(invisible())
  }
  # Copies of a cell would repeat whatever chance did to it.
  cells <- which(!duplicated(survey$cellKeys))
  sample <- .gather(counts, session, cells = cells[.evenlySpaced(length(cells), if (isFractional) 200L else 64L)])
  kind <- if (isFractional) .plainTransform(sample, survey)
  if (is.null(kind) && isScreened) {
    kind <- if (isFractional) .hiddenTransform(sample, survey) else .roundedTransform(sample, survey, length(cells))
  }
  if (!is.null(kind)) {
    forReads <- if (kind == .byLength) " Round estimated read counts." else ""
    .stop("The values of `x` are not counts: they look {kind}. Pass raw counts (see `assay` and `layer`), or set
      `assumeCounts = TRUE` if these are counts of molecules.{forReads}")
  }
}

.byLength <- "normalised by gene length (TPM, FPKM or RPKM)"

.plainTransform <- function(sample, survey) {
  totals <- survey$cellTotals
  .transformOf(sample) %||%
    if (survey$largest < 20 && !.liesBelowWholeNumbers(sample@x)) {
      "probably log-transformed (all are below 20)"
    } else if (length(totals) >= 10L && stats::sd(totals) < 1e-3 * mean(totals)) {
      "normalised (all cells have the same total)"
    }
}

# Estimated read counts are fractional only where reads were shared between genes, which leaves many of them whole.
.hiddenTransform <- function(sample, survey) {
  hasNoWholeReads <- survey$fractional$count > 0.9 * survey$nonZeros && .looksLikeReads(survey)
  someGenes <- Matrix::t(sample[.evenlySpaced(nrow(sample), 500L), , drop = FALSE])
  if (hasNoWholeReads || .cellsShareOneRatio(sample, survey) || !is.null(.transformOf(someGenes))) .byLength
}

.roundedTransform <- function(sample, survey, nDistinct) {
  totals <- survey$cellTotals
  smallest <- .smallestValues(sample, 4L, mostEntries = 1000L)
  if (.isOneMultiple(smallest, totals)) {
    return(NULL)
  }
  # Reads that were sampled down to a million hit it exactly, or miss it by more.
  isPerMillion <- length(totals) >= 10L && all(abs(totals - 1e6) < 1000) && stats::sd(totals) > 1
  logged <- if (survey$fractional$count > survey$nonZeros / 10) .transformOf(sample, .inverses[-1L])
  logged %||%
    if (.skipsWholeNumbers(smallest) || (nDistinct >= max(30, length(totals) / 2) && .isBelowPoisson(survey))) {
      "normalised and then rounded"
    } else if (isPerMillion || .cellsShareOneRatio(sample, survey)) {
      paste(.byLength, "and then rounded")
    }
}

# Counts that were all multiplied alike still have their cells' depths.
.isOneMultiple <- function(smallest, totals) {
  values <- unlist(lapply(smallest, `[[`, "values"))
  isTRUE(min(values, Inf) >= 2 && all(values %% min(values, Inf) == 0) && stats::sd(totals) > 0.1 * mean(totals))
}

.entriesOf <- function(counts, cell) seq.int(counts@p[cell] + 1, length.out = counts@p[cell + 1] - counts@p[cell])

# For each column, its few smallest `values` above zero, and their `lengths`: how often each is there. Some
# entries may stand for all.
.smallestValues <- function(counts, most, mostEntries = Inf) {
  lapply(seq_len(ncol(counts)), function(column) {
    entries <- .entriesOf(counts, column)
    if (length(entries) > mostEntries) {
      entries <- entries[.evenlySpaced(length(entries), mostEntries)]
    }
    values <- counts@x[entries]
    smallest <- sort.int(unique(values[values > 0]), method = "quick")
    smallest <- smallest[seq_len(min(most, length(smallest)))]
    list(values = smallest, lengths = tabulate(match(values, smallest), length(smallest)))
  })
}

.inverses <- list(
  "normalised (scaled to a common depth)" = identity,
  "log-normalised (natural log)" = expm1,
  "log-normalised (log2)" = function(values) 2^values - 1
)

# A column's smallest values were 1, 2, 3, ... before it was normalised. Whichever inverse brings back whole multiples
# of the smallest, in nearly all columns, names the transform.
.transformOf <- function(counts, inverses = .inverses) {
  smallest <- lapply(.smallestValues(counts, 5L), `[[`, "values")
  smallest <- smallest[lengths(smallest) >= 3L]
  fits <- vapply(inverses, FUN.VALUE = NA, function(inverse) {
    whole <- vapply(smallest, FUN.VALUE = NA, function(values) {
      multiples <- inverse(values) / inverse(values[1L])
      isTRUE(all(multiples < 1e9 & abs(multiples - round(multiples)) < 1e-3)) && !anyDuplicated(round(multiples))
    })
    length(whole) > 0L && mean(whole) >= 0.9
  })
  if (any(fits)) names(inverses)[fits][1L]
}

# Taking off ambient counts leaves the ones just below 1 and the twos below 2, with a dip between that logs lack.
.liesBelowWholeNumbers <- function(values) {
  density <- function(from, to) mean(values > from & values <= to) / (to - from)
  2 * density(1, 1.25) < min(density(0.5, 1), density(1.25, 2))
}

# A cell that was scaled up has common values with none between them, such as 1 and 3 without a 2.
.skipsWholeNumbers <- function(smallest) {
  skips <- vapply(smallest, FUN.VALUE = NA, function(cell) {
    isCommon <- cell$lengths >= 5L
    any(diff(cell$values) >= 2 & isCommon[-1L] & isCommon[-length(isCommon)])
  })
  sum(skips) >= max(5, length(skips) / 8)
}

# A cell that was scaled down is less noisy than sampling allows.
.isBelowPoisson <- function(survey) {
  rows <- .genesSeenIn(survey, 0.3, 0.9)
  length(rows) >= 30L && .excessOverPoisson(survey, rows) < 0.9
}

# A gene's length cancels between two cells. Many weak genes have the same count in both, so those share one ratio, to
# within rounding. Counts are too noisy for that, unless they are small.
.cellsShareOneRatio <- function(sample, survey) {
  if (ncol(sample) < 10L || stats::median(.meanWhereSeen(survey, survey$geneNonZeros > 0)) < 6) {
    return(FALSE)
  }
  weakFirst <- order(survey$geneNonZeros, survey$geneTotals)
  valuesOf <- function(cell) {
    entries <- .entriesOf(sample, cell)
    replace(double(nrow(sample)), sample@i[entries] + 1L, sample@x[entries])[weakFirst]
  }
  isShared <- vapply(.evenlySpaced(ncol(sample) - 1L, 15L), FUN.VALUE = NA, function(cell) {
    .shareOneRatio(valuesOf(cell), valuesOf(cell + 1L))
  })
  mean(isShared) > 0.5
}

.shareOneRatio <- function(first, second) {
  rows <- utils::head(which(first >= 8 & second >= 8), 60L)
  lower <- sort((first[rows] - 0.5) / (second[rows] + 0.5))
  upper <- sort((first[rows] + 0.5) / (second[rows] - 0.5))
  agreeing <- max(seq_along(lower) - findInterval(lower, upper), 0)
  # Two Poisson counts of mean m would agree with probability about 1 / sqrt(pi m).
  agreeing >= 6 + 2 * sum(1 / sqrt(pi * sqrt(first[rows] * second[rows])))
}
