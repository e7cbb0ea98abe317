# Passes over the counts that belong to no one method.

.survey <- function(counts, session) .native(native_survey, session, "Checking the counts", counts = counts)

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

.totalsOver <- function(counts, rows, session) {
  weights <- as.double(tabulate(rows, nrow(counts)))
  unlist(.overCells(counts, session, function(part) as.vector(Matrix::crossprod(part, weights))))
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
    .stop("The values of `x` are not counts: they look {kind}. Pass raw counts (see `assay` and `layer`), or set
      `assumeCounts = TRUE` if these are counts.")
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

# What takes each cell to its block's median depth; zero for a cell without any.
.depthFactors <- function(depth, block = NULL) {
  ifelse(depth > 0, stats::ave(depth, block %||% 1L, FUN = stats::median) / depth, 0)
}
