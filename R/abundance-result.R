# How a result of runAbundance() is kept, in a container or a data frame, and read back.

.abundanceKey <- "limpid.abundance"

.abundanceFields <- c("logRatio", "effect", "t", "p", "fdr")

.storedAbundance <- function(x) .adapterFor(x)$getState(x, .abundanceKey)

# `sample` is the user's argument. The samples are kept as a cell column, which follows subsets as a record cannot.
.newAbundanceRecord <- function(input, model, totals, sample, name) {
  sampleColumn <- if (.isString(sample)) sample else paste0(name, ".sample")
  list(
    formatVersion = .formatVersion,
    contrast = model$contrast,
    samples = data.frame(
      sample = levels(input$sample),
      group = model$group,
      cells = tabulate(input$sample),
      total = totals
    ),
    sampleColumn = sampleColumn,
    columns = c(paste0(name, ".", .abundanceFields), if (!.isString(sample)) sampleColumn),
    dimred = input$dimred,
    cells = input$cells
  )
}

.checkAbundanceTarget <- function(x, input, record, name) {
  if (.isContainer(x)) {
    # An embedding has a row for every cell, tested or not.
    .checkDense(
      8 * input$dim[2L] * nlevels(input$sample),
      "The densities' embedding",
      "Pass the embedding of the cells as `x`, in place of the container"
    )
    old <- .storedAbundance(x)[[name]]
    .checkAnnotations(x, name, record$columns, own = if (!is.null(old)) c(name, old$columns))
  }
}

# `columns` and `densities` are those of the `tested` cells.
.writeAbundance <- function(x, input, record, columns, densities, tested, name) {
  rows <- match(seq_len(input$dim[2L]), tested)
  columns <- lapply(columns, `[`, rows)
  if (!.isContainer(x)) {
    return(.abundanceFrame(columns, input, record))
  }
  adapter <- .adapterFor(x)
  columns <- stats::setNames(c(columns, list(input$sample))[seq_along(record$columns)], record$columns)
  stale <- setdiff(.storedAbundance(x)[[name]]$columns, c(record$columns, record$sampleColumn))
  x <- adapter$setCellColumns(x, input, c(columns, stats::setNames(vector("list", length(stale)), stale)))
  densities <- if (anyNA(rows)) densities[rows, , drop = FALSE] else densities
  x <- adapter$setEmbeddings(x, input, stats::setNames(list(densities), name))
  .putState(x, adapter, .abundanceKey, name, record)
}

.abundanceFrame <- function(columns, input, record) {
  frame <- list2DF(columns)
  if (!is.null(input$cells) && !anyNA(input$cells) && !anyDuplicated(input$cells)) {
    rownames(frame) <- input$cells
  }
  # Row names follow subsets of the frame, so they tie its rows to their samples.
  record[c("cells", "cellSamples", "effect")] <- list(attr(frame, "row.names"), input$sample, frame$effect)
  structure(frame, contrast = record$contrast, record = record, class = c("limpidAbundance", "data.frame"))
}

# The cells as .readCells() gives them, with the `record`, the `values` of each field, and their `sample`.
.readAbundance <- function(x, from) {
  input <- if (.isContainer(x)) .readStoredAbundance(x, from) else .readAbundanceFrame(x)
  .checkFormat(input$record$formatVersion, "result")
  samples <- input$record$samples
  input$sample <- factor(input$sample, samples$sample)
  if (input$dim[2L] == 0L || anyNA(input$sample) || any(tabulate(input$sample, nrow(samples)) > samples$cells)) {
    .stop("The cells of `x`, or their samples, are not those that were tested. Call runAbundance() again.")
  }
  input$isSubset <- input$dim[2L] < sum(samples$cells)
  input
}

.readStoredAbundance <- function(x, from) {
  records <- .storedAbundance(x)
  if (length(records) == 0L) {
    .stop("`x` holds no result of runAbundance(). Call that first.")
  }
  name <- .chooseStored(from, unique(names(records)), "abundance result", "from")
  if (length(unique(records[names(records) == name])) > 1L) {
    .stop("`x` was combined from objects that were tested apart. Call runAbundance() on the whole of it.")
  }
  input <- .readCells(x)
  input$record <- records[[name]]
  lost <- setdiff(c(input$record$columns, input$record$sampleColumn), names(input$cellColumns))
  if (length(lost) > 0L) {
    .stop("`x` has lost the cell columns ", .listSome(lost), ". Call runAbundance() again.")
  }
  input$values <- lapply(stats::setNames(paste0(name, ".", .abundanceFields), .abundanceFields), .perCell, input, "x")
  input$sample <- .perCell(input$record$sampleColumn, input, "x")
  input
}

.readAbundanceFrame <- function(x) {
  record <- attr(x, "record")
  if (!inherits(x, "limpidAbundance") || is.null(record) || !all(.abundanceFields %in% names(x))) {
    .refuse("x", "what runAbundance() returned, with all its columns", x)
  }
  input <- .rowsAsCells(x)
  input$record <- record
  input$cellColumns <- input$values <- as.list(x)
  # Rows that were renumbered after sorting or subsetting no longer say which cells they are.
  rows <- match(attr(x, "row.names"), record$cells)
  input$sample <- record$cellSamples[if (identical(x$effect, record$effect[rows])) rows else NA]
  input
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
