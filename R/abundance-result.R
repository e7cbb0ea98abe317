# How a result of runAbundance() is kept, in a container or a data frame, and read back.

.abundanceFields <- c("logRatio", "effect", "t", "p", "fdr")

# Where a container is to hold the result: list(name, columns, sampleColumn, own). NULL for a bare embedding. `sample`
# is the user's argument. The samples are kept as a cell column, which follows subsets as a record cannot.
.abundanceTarget <- function(input, ledger, sample, name, session) {
  x <- input$container
  if (is.null(x)) {
    return(NULL)
  }
  # An embedding has a row for every cell, tested or not.
  .checkDense(
    8 * input$nCells * nlevels(input$sample),
    "The densities' embedding",
    "Pass the embedding of the cells as `x`, in place of the container"
  )
  sampleColumn <- if (.isString(sample)) sample else paste0(name, ".sample")
  columns <- c(paste0(name, ".", .abundanceFields), if (!.isString(sample)) sampleColumn)
  own <- .holding(x, ledger, "abundance", name, session)$own
  .checkAnnotationsAreFree(x, name, columns, own)
  list(name = name, columns = columns, sampleColumn = sampleColumn, own = own)
}

# `columns` and `densities` are those of the `tested` cells.
.writeAbundance <- function(input, ledger, target, record, columns, densities, tested) {
  rows <- match(seq_len(input$nCells), tested)
  columns <- lapply(columns, `[`, rows)
  if (is.null(target)) {
    return(.abundanceFrame(columns, input, record))
  }
  made <- .parts(target$name, target$columns)
  read <- .parts(input$dimred, setdiff(c(target$sampleColumn, record$modelColumns), target$columns))
  record <- c(record, target[c("columns", "sampleColumn")], list(read = .keysOf(input$container, read)))
  columns <- stats::setNames(c(columns, list(input$sample))[seq_along(target$columns)], target$columns)
  densities <- if (anyNA(rows)) densities[rows, , drop = FALSE] else densities
  x <- .setCellColumns(.removeParts(input$container, input, setdiff(target$own, c(made, read))), input, columns)
  x <- .setEmbeddings(x, input, stats::setNames(list(densities), target$name))
  .writeLedger(x, .putEntry(ledger, "abundance", target$name, .with(record, made = .keysOf(x, made))))
}

.abundanceFrame <- function(columns, input, record) {
  frame <- list2DF(columns)
  if (.areDistinctNames(input$cells)) {
    rownames(frame) <- input$cells
  }
  # Row names follow subsets of the frame, so they tie its rows to their samples.
  record[c("cells", "cellSamples", "effect")] <- list(attr(frame, "row.names"), input$sample, frame$effect)
  structure(frame, contrast = record$contrast, record = record, class = c("limpidAbundance", "data.frame"))
}

# The cells, with the `record`, the `values` of each field, their `sample`, what has `changed` since, and `notes`.
.readAbundance <- function(x, from, session) {
  input <- if (.isContainer(x)) .readStoredAbundance(x, from, session) else .readAbundanceFrame(x)
  samples <- input$record$samples
  sample <- factor(.labelText(input$sample), samples$sample)
  if (input$nCells == 0L || anyNA(sample) || any(tabulate(sample, nrow(samples)) > samples$cells)) {
    .stopOtherCells()
  }
  .with(input, sample = sample, isSubset = input$nCells < sum(samples$cells))
}

.stopOtherCells <- function() {
  .stop("The cells of `x`, or their samples, are not those that were tested. Call runAbundance() again.")
}

.readStoredAbundance <- function(x, from, session) {
  ledger <- .readLedger(x)
  names <- .recordNames(x, ledger, "abundance", session)
  if (length(names) == 0L) {
    .stop("`x` holds no result of runAbundance(). Call that first.")
  }
  name <- .chooseStored(from, names, "abundance result", "from")
  standing <- .standing(x, ledger, "abundance", name, session)
  if (length(standing$claims) > 1L) {
    .stop("`x` was combined from objects that were tested apart. Call runAbundance() on the whole of it.")
  }
  input <- .readCells(x)
  record <- .soleRecord(standing, "Call runAbundance() on the whole of it.")
  lost <- setdiff(c(record$columns, record$sampleColumn), names(input$cellColumns))
  if (length(lost) > 0L) {
    .stop("`x` has lost the cell columns {listed(lost)}. Call runAbundance() again.")
  }
  # The densities are not needed.
  if (!all(.parts(columns = record$columns) %in% standing$own)) {
    .requireOwn(standing, "runAbundance()")
  }
  if (.parts(columns = record$sampleColumn) %in% standing$changed) {
    .stopOtherCells()
  }
  .with(
    input,
    record = record,
    values = lapply(stats::setNames(paste0(name, ".", .abundanceFields), .abundanceFields), .perCell, input, "x"),
    sample = .perCell(record$sampleColumn, input, "x"),
    changed = standing$changed,
    notes = standing$notes
  )
}

.readAbundanceFrame <- function(x) {
  record <- attr(x, "record")
  if (!inherits(x, "limpidAbundance") || is.null(record) || !all(.abundanceFields %in% names(x))) {
    .refuse("x", "what runAbundance() returned, with all its columns", x)
  }
  .checkFormat(record$formatVersion, "result")
  # Rows that were renumbered after sorting or subsetting no longer say which cells they are.
  rows <- match(attr(x, "row.names"), record$cells)
  .with(
    .newCells(.givenRowNames(x), nrow(x), as.list(x)),
    record = record,
    values = as.list(x),
    sample = record$cellSamples[if (identical(x$effect, record$effect[rows])) rows else NA],
    changed = NULL,
    notes = .subsetNote(nrow(x), sum(record$samples$cells))
  )
}

.describeCalls <- function(values, contrast) {
  called <- which(values$fdr < 0.1)
  paste0(
    .describeContrast(contrast),
    ": ",
    if (all(is.na(values$fdr))) {
      "no test"
    } else {
      paste0(
        "of ",
        .counted(sum(!is.na(values$fdr)), "cell"),
        ", ",
        .number(sum(values$effect[called] > 0)),
        " in states that grow and ",
        .number(sum(values$effect[called] < 0)),
        " in states that shrink, at an FDR of 0.1"
      )
    },
    "."
  )
}

#' @export
print.limpidAbundance <- function(x, ...) {
  if (!is.null(attr(x, "contrast"))) {
    cat("Differential abundance of ", .describeContrast(attr(x, "contrast")), "\n", sep = "")
  }
  NextMethod()
}
