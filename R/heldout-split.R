#' Split molecules at random into two sets of counts
#'
#' Deals each molecule to `train` with probability `prop`, and otherwise to `test`. If counts are Poisson around their
#' true means, the two parts are independent measurements of the same cells, however those means vary. So whatever is
#' learnt from one can be judged on the other, as [compareDenoisers()] does. The reads of one molecule are not
#' independent, so read counts are dealt by their estimated molecules; see [limpid-arguments].
#'
#' @inheritParams limpid-arguments
#' @param prop The share of molecules for `train`, from 0.01 to 0.99.
#' @return A list of `train` and `test`: two `dgCMatrix` with all genes and cells, which add up to the counts of `x`.
#' @references Batson, Royer and Webber (2019). Molecular cross-validation for single-cell RNA-seq. *bioRxiv* 786269.
#' @examples
#' parts <- splitMolecules(mockCells(nCells = 100, nGenes = 200))
#' sum(parts$train) / sum(parts$train + parts$test)
#' @export
splitMolecules <- function(
  x,
  prop = 0.9,
  assay = NULL,
  layer = NULL,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  assumeCounts = FALSE
) {
  session <- .session(threads, verbose, seed)
  prop <- .checkNumber(prop, 0.01, 0.99)
  input <- .readInput(x, session, assay, layer, assumeCounts = assumeCounts, reads = "exact")
  nonZeros <- input$unrounded$nonZeros
  .checkNonZeros(nonZeros)
  parts <- if (is.null(input$fromReads)) {
    .splitCounts(input$counts, input$cellTotals, prop, session)
  } else {
    .splitReads(.inMemory(input$readCounts, nonZeros, session), input$fromReads$divisors, prop, session)
  }
  lapply(parts, function(part) {
    part <- Matrix::drop0(.inMemory(part, nonZeros, session))
    part@Dimnames <- list(input$genes, input$cells)
    part
  })
}

# The reads of an entry follow its molecules. Those too few for a molecule go together, as one.
.splitReads <- function(reads, divisors, share, session) {
  molecules <- .rewrite(reads, "molecules", session, divisors = divisors)
  molecules@x <- pmax(molecules@x, 1)
  parts <- .splitCounts(molecules, sum(molecules@x), share, session)
  parts$train@x <- round(reads@x * parts$train@x / molecules@x)
  parts$test@x <- round(reads@x) - parts$train@x
  parts
}

# list(train, test), which may have stored zeros.
.splitCounts <- function(counts, cellTotals, share, session) {
  molecules <- round(sum(cellTotals))
  thin <- function(part, cells) {
    .rewritePart(part, cells, "thin", session, share = share, seed = session$seed(), molecules = molecules)
  }
  train <- .mapCells(counts, session, thin)
  test <- .mapCells(counts, session, function(part, cells) {
    kept <- if (is(counts, "LimpidStore")) thin(part, cells) else train
    kept@x <- floor(part@x - kept@x + 0.5)
    kept
  })
  list(train = train, test = test)
}

# The training input and the held-out counts, for the genes and cells that are scored: list(input, test, rows, cells,
# heldOut, expected), the last two being each cell's number of held-out molecules, and its expectation.
.holdOut <- function(whole, prop, session) {
  parts <- .splitCounts(whole$counts, whole$cellTotals, prop, session)
  seenIn <- .overCells(whole$counts, session, function(part) tabulate((part@i + 1L) * (part@x > 0.5), nrow(part)))
  rows <- which(Reduce(`+`, seenIn) >= 10L & .survey(parts$train, session)$geneTotals > 0)
  totals <- lapply(parts, .totalsOver, rows, session)
  cells <- which(totals$train > 0)
  if (length(rows) < 2L || length(cells) < 10L || sum(totals$test[cells]) == 0) {
    .stop("`x` is too small to judge on: it takes 2 genes that are seen in 10 cells, and some molecules to hold out. Use
      more cells, or a lower `prop`.")
  }
  parts <- lapply(parts, .subsetCounts, session, rows, cells)
  input <- .newInput(list(counts = parts$train, genes = whole$genes[rows], cells = whole$cells[cells]))
  input <- .with(input, block = if (!is.null(whole$block)) droplevels(whole$block[cells]))
  input <- .loadCounts(input, session, assumeCounts = TRUE, reads = "counts")
  list(
    heldOut = totals$test[cells],
    whole = whole,
    input = input,
    test = parts$test,
    prop = prop,
    rows = rows,
    cells = cells,
    expected = input$cellTotals * (1 - prop) / prop
  )
}

# A given depth counts the held-out molecules too, so those are taken out, and the rest is thinned in expectation.
.trainingDepth <- function(depth, split) {
  if (!is.null(depth)) {
    trained <- split$input$cellTotals
    trained + split$prop * pmax(depth[split$cells] - trained - split$heldOut, 0)
  }
}
