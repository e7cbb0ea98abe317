# A stored result of denoise(), read back beside the counts that it came from.

# Any numeric values, left as they are held: by default a container's stored result.
.readValues <- function(x, from, assay, layer, session) {
  results <- unique(names(.storedResults(x)))
  if (!is.null(from) || (is.null(assay) && is.null(layer) && length(results) > 0L)) {
    if (!is.null(assay) || !is.null(layer)) {
      .stop("`from` already names the values. Leave out `assay` and `layer`.")
    }
    assay <- .chooseStored(from, as.character(results), "result", "from")
    layer <- .adapterFor(x)$resultLayer
  }
  input <- .readMatrix(x, assay, layer, session)
  isDelayed <- is(input$counts, "DelayedMatrix") && type(input$counts) %in% c("double", "integer")
  if (
    !isDelayed && !inherits(input$counts, "IterableMatrix") && !(is.matrix(input$counts) && is.numeric(input$counts))
  ) {
    input$counts <- .asSparse(input$counts)
    .checkSlots(input$counts)
  }
  input$dim <- dim(input$counts)
  .checkShape(input, leastCells = 2L)
  input
}

# Some rows and columns of what .readValues() gives.
.denseValues <- function(input, rows, cells) {
  part <- input$counts[rows, cells, drop = FALSE]
  DelayedArray::as.matrix(if (inherits(part, "IterableMatrix")) .asSparse(part) else part)
}

# A list of its `name` and `record`, `before` and `after` as .readMatrix() gives them, and what .fitBehind() and
# .describeUnits() give. `sourceRows` and `sourceCells` say where the genes and cells of `after` are in `before`.
.readBeforeAndAfter <- function(x, from) {
  .readCells(x)
  records <- .storedResults(x)
  if (length(records) == 0L) {
    .stop("`x` holds no result of denoise(). Call that first.")
  }
  name <- .chooseStored(from, unique(names(records)), "result", "from")
  record <- records[[name]]
  .checkFormat(record$formatVersion, "result")
  lost <- setdiff(c(name, record$source), .adapterFor(x)$namesInUse(x))
  if (length(lost) > 0L) {
    .stop("`x` no longer holds the assay ", .listSome(lost), ". Call denoise() again.")
  }
  session <- .session(verbose = FALSE)
  after <- .readValues(x, name, NULL, NULL, session)
  before <- .readMatrix(x, record$source, record[["layer"]], session)
  before$dim <- dim(before$counts)
  locate <- function(field, margin) {
    if (identical(after[[field]], before[[field]]) && after$dim[margin] == before$dim[margin]) {
      seq_len(after$dim[margin])
    } else {
      names <- before[[field]]
      match(after[[field]] %||% rep(NA, after$dim[margin]), replace(names, names %in% names[duplicated(names)], ""))
    }
  }
  pair <- list(name = name, record = record, before = before, after = after, session = session)
  pair[c("sourceRows", "sourceCells")] <- list(locate("genes", 1L), locate("cells", 2L))
  if (all(is.na(pair$sourceRows)) || anyNA(pair$sourceCells)) {
    .stop("The genes or cells of ", .quote(name), " cannot be found by name in the counts. Call denoise() again.")
  }
  c(pair, .fitBehind(x, record, before), .describeUnits(record))
}

# list(fit, fittedCells): the fit, and where the cells of `input` are in it, if it was made from the result's cells.
.fitBehind <- function(x, record, input) {
  fit <- .soleFit(x, record$fit)
  isOwn <- identical(fit$data$cells, record[["cells"]]) &&
    identical(fit$data$dim[2L], record$nCells) &&
    identical(fit$method, record$method)
  cells <- if (identical(input$cells, record[["cells"]]) && input$dim[2L] == record$nCells) {
    seq_len(record$nCells)
  } else if (!anyDuplicated(record[["cells"]])) {
    match(input$cells, record[["cells"]])
  }
  if (isOwn && length(cells) > 0L && !anyNA(cells)) list(fit = fit, fittedCells = cells)
}

.describeUnits <- function(record) {
  isVariance <- "variance" %in% record$summary
  if (isVariance || record$scale == "molecules") {
    after <- if (isVariance) "variance" else "molecules"
    states <- c("observed counts", paste0("denoised: ", if (isVariance) "variance of ", record$scale))
    return(list(units = paste("counts or", after), states = states, isOneScale = FALSE))
  }
  units <- switch(
    record$scale,
    log = paste0(if (record$logBase == 2) "log2" else "ln", "(1 + normalised count)"),
    input = "values as they were smoothed",
    "counts"
  )
  list(units = units, states = c("observed", "denoised"), isOneScale = TRUE)
}

# A row for each of the result's `rows`, each of its `cells`, and each `state`.
.beforeAndAfter <- function(pair, rows, cells) {
  if (anyNA(pair$sourceRows[rows])) {
    lost <- rows[is.na(pair$sourceRows[rows])]
    .stop("The counts of `x` no longer hold ", .listAt(lost, pair$after$genes), ". Choose other genes.")
  }
  observed <- .observedValues(pair, pair$sourceRows[rows], pair$sourceCells[cells])
  denoised <- .denseValues(pair$after, rows, cells)
  genes <- make.unique(pair$after$genes[rows] %||% paste("Gene", rows))
  data.frame(
    cell = cells,
    gene = rep(factor(genes, genes), each = length(cells)),
    state = gl(2L, length(denoised), labels = pair$states),
    value = c(t(observed), t(denoised))
  )
}

# Genes x cells of the input, on the scale of the result where they can be.
.observedValues <- function(pair, rows, cells) {
  counts <- .asSparse(pair$before$counts[rows, cells, drop = FALSE])
  if (pair$record$scale == "log") {
    return(log1p(sweep(as.matrix(counts), 2L, .sizeFactorsBehind(pair)[cells], "/")) / log(pair$record$logBase))
  }
  if (pair$record$scale == "input" && !identical(pair[["fit"]]$settings$transform, "none")) {
    factors <- if (is.null(pair[["fit"]])) .depthFactors(.depthNow(pair)) else pair$fit$factors[pair$fittedCells]
    counts <- .rewrite(counts, "freemanTukey", pair$session, factors = factors[cells])
  }
  as.matrix(counts)
}

# The fit remembers the depths, so a subset of genes or cells stays on the scale of its result.
.sizeFactorsBehind <- function(pair) {
  logScale <- .adapterFor(pair$before$container)$logScale
  if (!is.null(pair$before$sizeFactors)) {
    logScale(pair$before)$sizeFactors
  } else if (!is.null(pair[["fit"]])) {
    logScale(pair$fit$data)$sizeFactors[pair$fittedCells]
  } else {
    logScale(list(givenDepth = .depthNow(pair)))$sizeFactors
  }
}

.depthNow <- function(pair) {
  pair$before$cellTotals <- .survey(.asCounts(pair$before$counts, pair$session), pair$session)$cellTotals
  .depthOf(pair$before)
}

# Judged on a few cells, since a lazy result computes each value that is read.
.mostVaryingGenes <- function(pair) {
  rows <- which(!is.na(pair$sourceRows))
  values <- .denseValues(pair$after, rows, .thinCells(pair$after$dim[2L], most = 200L))
  rows[utils::head(order(-rowSums((values - rowMeans(values))^2)), 3L)]
}
