# The opened input: names, sizes and per-cell arguments. No counts are read from disk yet, so that whatever can be
# refused without them is refused first.

.openInput <- function(x, session, assay = NULL, layer = NULL, depth = NULL, block = NULL, leastCells = 2L) {
  if (!is.null(assay)) {
    .checkString(assay)
  }
  if (!is.null(layer)) {
    .checkString(layer)
  }
  opened <- .openPath(x, layer, session)
  found <- .countsIn(opened$x, assay, opened$layer, .sourceFinder(opened$x, session), session)
  .checkFilesUnchanged(opened$x, found$counts, session)
  input <- .newInput(found, opened$x, opened$layer)
  .checkShape(input, leastCells)
  .with(
    input,
    block = if (!is.null(block)) .perCellLabels(block, input, "block"),
    blockColumn = if (.isString(block)) block,
    givenDepth = if (!is.null(depth)) .perCellNumbers(depth, input, function(depth) depth > 0, "positive", "depth")
  )
}

# `found` is as .countsIn() gives it. Its `matrix` stays as it is held, unless it is of a rarer kind.
.newInput <- function(found, container = NULL, layer = NULL) {
  matrix <- found$counts
  if (!.isOnDisk(matrix) && !(is.matrix(matrix) && is.numeric(matrix) && !is.object(matrix))) {
    matrix <- .asSparse(matrix)
  }
  size <- dim(matrix)
  named <- c(length(found[["genes"]]), length(found[["cells"]]))
  if (length(size) != 2L || !isTRUE(all(size >= 0L & (named == 0L | named == size)))) {
    .stopMalformed("its dimensions do not agree with its names")
  }
  fields <- c("genes", "source", "prefix", "sizeFactors", "totalsCode")
  c(
    .newCells(found[["cells"]], size[2L], found[["cellColumns"]], container),
    lapply(stats::setNames(nm = fields), function(field) found[[field]]),
    list(matrix = matrix, nGenes = as.integer(size[1L]), layer = layer),
    list(block = NULL, blockColumn = NULL, givenDepth = NULL)
  )
}

.checkShape <- function(input, leastCells) {
  if (input$nGenes == 0L || input$nCells < leastCells) {
    .stop("`x` has {counted(input$nGenes, 'gene')} and {counted(input$nCells, 'cell')}. It needs at least 1 gene (row)
      and {counted(leastCells, 'cell')} (columns).")
  }
}

.checkOrientation <- function(input, isRefused, session) {
  looksLikeBarcodes <- function(names) length(names) > 0L && mean(grepl("[ACGT]{12}", utils::head(names, 100L))) > 0.5
  if (looksLikeBarcodes(input$genes) && !looksLikeBarcodes(input$cells)) {
    fault <- .say("The row names of `x` look like cell barcodes ({listed(input$genes, 2L)}), but rows are taken as
      genes. If cells are in rows, transpose `x`")
    if (isRefused) .stop("{fault}; if not, set `assumeCounts = TRUE`.") else .warn(session, "{fault}.")
  }
}

.namesOf <- function(input) list(input$genes, input$cells)
