#' Split molecules at random into two sets of counts
#'
#' Deals each molecule to `train` with probability `prop`, and otherwise to `test`. If counts are Poisson around their
#' true means, the two parts are independent measurements of the same cells, however those means vary. So whatever is
#' learnt from one can be judged on the other, as [compareDenoisers()] does. That holds for UMI counts, but not for read
#' counts or normalised values.
#'
#' @inheritParams limpid-arguments
#' @param prop The share of molecules for `train`, from 0.01 to 0.99.
#' @return A list of `train` and `test`: two `dgCMatrix` with all genes and cells, which add up to the counts of `x`.
#' @references Batson, Royer and Webber (2019). Molecular cross-validation for single-cell RNA-seq. *bioRxiv* 786269.
#' @examples
#' parts <- splitMolecules(mockCells(nCells = 100, nGenes = 200))
#' sum(parts$train) / sum(parts$train + parts$test)
#' @export
splitMolecules <- function(x, prop = 0.9, assay = NULL, layer = NULL, seed = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose, seed)
  prop <- .checkNumber(prop, 0.01, 0.99)
  input <- .readMolecules(x, session, assay, layer)
  lapply(.splitCounts(input$counts, prop, session), function(part) {
    part@Dimnames <- list(input$genes, input$cells)
    Matrix::drop0(part)
  })
}

.readMolecules <- function(x, session, assay, layer, depth = NULL, block = NULL) {
  input <- .readInput(x, session, assay, layer, depth, block, assumeCounts = TRUE, reads = "counts")
  if (!input$isWhole) {
    .stop(
      "`x` has fractional values, and only whole molecules can be split. Pass raw UMI counts (see `assay` and ",
      "`layer`), from before any normalisation or ambient correction."
    )
  }
  input
}

# Both parts keep the pattern of the counts.
.splitCounts <- function(counts, share, session) {
  train <- .rewrite(counts, "thin", session, share = share, seed = session$seed())
  test <- train
  test@x <- floor(counts@x - train@x + 0.5)
  list(train = train, test = test)
}

# The training input and the held-out counts, for the genes and cells that are scored: list(input, test, rows, cells,
# expected). `expected` is each cell's expected number of held-out molecules.
.holdOut <- function(whole, prop, session) {
  parts <- .splitCounts(whole$counts, prop, session)
  parts$test <- Matrix::drop0(parts$test)
  seenIn <- tabulate((whole$counts@i + 1L) * (whole$counts@x > 0.5), whole$dim[1L])
  rows <- which(seenIn >= 10L & Matrix::rowSums(parts$train) > 0)
  totalsOver <- function(counts) as.vector(Matrix::crossprod(counts, as.double(tabulate(rows, whole$dim[1L]))))
  cells <- which(totalsOver(parts$train) > 0)
  if (length(rows) < 2L || length(cells) < 10L || sum(totalsOver(parts$test)[cells]) == 0) {
    .stop(
      "`x` is too small to judge on: it takes 2 genes that are seen in 10 cells, and some molecules to hold out. ",
      "Use more cells, or a lower `prop`."
    )
  }
  if (length(rows) < whole$dim[1L] || length(cells) < whole$dim[2L]) {
    parts <- lapply(parts, function(part) part[rows, cells, drop = FALSE])
  }
  parts$train@Dimnames <- list(whole$genes[rows], whole$cells[cells])
  input <- .readInput(parts$train, session, block = unname(whole$block[cells]))
  list(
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
    trained + split$prop * pmax(depth[split$cells] - trained - Matrix::colSums(split$test), 0)
  }
}
