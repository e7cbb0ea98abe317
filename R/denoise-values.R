# A stored result of denoise(), read back beside the counts that it came from.

# The standing of the result that `from` names, which must be limpid's.
.findResult <- function(x, from, session) {
  ledger <- .readLedger(x)
  names <- .recordNames(x, ledger, "results", session)
  if (length(names) == 0L) {
    .stop("`x` holds no result of denoise(). Call that first.")
  }
  .requireOwn(.standing(x, ledger, "results", .chooseStored(from, names, "result", "from"), session), "denoise()")
}

# A result as an opened input.
.openResult <- function(x, held) {
  .checkValuesExist(held$values)
  table <- .cellTable(x)
  cells <- .placesByName(held$cells, ncol(held$values), rownames(table), nrow(table))
  table <- table[cells, , drop = FALSE]
  .newInput(list(counts = held$values, genes = held$genes, cells = held$cells, cellColumns = table), x)
}

# A list of its `name`, `record`, `claims` and `notes`, the inputs `before` and `after`, each cell's `factors`, and what
# .describeUnits() gives. `sourceRows` and `sourceCells` say where the genes and cells of `after` are in `before`.
.pairOf <- function(x, standing, session) {
  name <- standing$name
  pairing <- standing$pairing %||%
    .stop("`x` no longer holds the counts that {quoted(name)} was made from. Call denoise() again.")
  records <- .recordsIn(standing)
  isAlike <- length(unique(lapply(records, `[`, c(.meaningFields, "source")))) == 1L
  if (!isAlike || !all(vapply(standing$claims, function(claim) all(claim$genes$has), NA))) {
    .stop("{quoted(name)} was combined from results of other methods, scales or genes. Call denoise() again.")
  }
  pair <- list(
    name = name,
    record = records[[1L]],
    claims = standing$claims,
    notes = standing$notes,
    before = pairing$input,
    after = .openResult(x, standing$held),
    sourceRows = pairing$rows,
    sourceCells = pairing$cells,
    factors = .factorsBehind(x, standing, session),
    session = session
  )
  c(pair, .describeUnits(pair$record))
}

# For each cell of the result, what put it on its scale; NULL if nothing did.
.factorsBehind <- function(x, standing, session) {
  factors <- NULL
  for (claim in rev(standing$claims)) {
    own <- if (isTRUE(claim$record[["isUnsigned"]])) {
      .unrecordedFactors(x, claim, standing$pairing, session)
    } else {
      claim$record[["factors"]][claim$cells$places]
    }
    if (!is.null(own)) {
      factors <- ifelse(claim$cells$has, own, factors %||% NA)
    }
  }
  if (anyNA(factors)) {
    .stop("The cells of {quoted(standing$name)} can no longer be told apart. Call denoise() again.")
  }
  factors
}

# A record of format 1 lacks them. Its fit has the depths, if it was made from the same cells.
.unrecordedFactors <- function(x, claim, pairing, session) {
  record <- claim$record
  fit <- .fitOf(.readLedger(x), record)
  if (!record$scale %in% c("log", "input") || identical(fit$settings$transform, "none")) {
    return(NULL)
  }
  places <- claim$cells$places
  input <- .loadCounts(pairing$input, session, assumeCounts = TRUE, reads = "values")
  now <- (if (record$scale == "log") .logScale(input)$sizeFactors else .depthFactors(.depthOf(input)))[pairing$cells]
  isOwn <- identical(fit$data$cells, record[["cells"]]) && identical(fit$data$dim[2L], record$nCells)
  depth <- fit$data$givenDepth %||% fit$data$cellTotals
  fitted <- if (isOwn && record$scale == "input") {
    fit$factors
  } else if (isOwn && is.null(input$sizeFactors)) {
    .logScale(.with(input, givenDepth = depth))$sizeFactors
  }
  if (is.null(fitted)) now else ifelse(is.na(places), now, fitted[places])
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
  observed <- .observedValues(pair, rows, cells)
  denoised <- .denseValues(pair$after$matrix, rows, cells)
  genes <- make.unique(pair$after$genes[rows] %||% paste("Gene", rows))
  data.frame(
    cell = cells,
    gene = rep(factor(genes, genes), each = length(cells)),
    state = gl(2L, length(denoised), labels = pair$states),
    value = c(t(observed), t(denoised))
  )
}

.sourceRowsOf <- function(pair, rows) {
  lost <- rows[is.na(pair$sourceRows[rows])]
  if (length(lost) > 0L) {
    .stop("The counts of `x` no longer hold {listedAt(lost, pair$after$genes)}. Choose other genes.")
  }
  pair$sourceRows[rows]
}

# Genes x cells of the result, as they were observed, and on its scale where they can be.
.observedValues <- function(pair, rows, cells) {
  sourceRows <- .sourceRowsOf(pair, rows)
  counts <- .denseValues(pair$before$matrix, sourceRows, pair$sourceCells[cells])
  if (is.null(pair$factors)) {
    counts
  } else if (pair$record$scale == "log") {
    log1p(sweep(counts, 2L, pair$factors[cells], "/")) / log(pair$record$logBase)
  } else {
    as.matrix(.rewrite(.asSparse(counts), "freemanTukey", pair$session, factors = pair$factors[cells]))
  }
}

# Judged on a few cells, since a lazy result computes each value that is read.
.mostVaryingGenes <- function(pair) {
  rows <- which(!is.na(pair$sourceRows))
  values <- .denseValues(pair$after$matrix, rows, .thinCells(pair$after$nCells, most = 200L))
  rows[utils::head(order(-rowSums((values - rowMeans(values))^2)), 3L)]
}
