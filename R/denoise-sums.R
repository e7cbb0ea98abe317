# Sums over groups of cells of a stored result, turned back into counts, and of the counts behind it.

# The way back to counts: the `undo` of the transform, as the native sums take it, and then each cell's `factors`.
.wayToCounts <- function(pair) {
  if ("variance" %in% pair$record$summary) {
    .stopNotCounts(pair, "it holds variances")
  }
  if (pair$record$scale == "input" && is.null(pair$factors)) {
    .stopNotCounts(pair, "it was made with `transform = \"none\"`, from values of an unknown scale")
  }
  switch(
    pair$record$scale,
    log = list(undo = list(transform = "log", logBase = pair$record$logBase), factors = pair$factors),
    input = list(undo = list(transform = "freemanTukey"), factors = 1 / pair$factors),
    molecules = list(undo = list(transform = "none"), factors = .capturesBehind(pair)),
    counts = list(undo = list(transform = "none"), factors = rep(1, pair$after$nCells))
  )
}

.stopNotCounts <- function(pair, reason) {
  .stop("{quoted(pair$name)} cannot be turned back into counts: {reason}. Check a result of means on the \"log\" or
    \"counts\" scale.")
}

# Records do not keep the captures, so each part of a result asks its fit.
.capturesBehind <- function(pair) {
  ledger <- .readLedger(pair$before$container)
  captures <- double(pair$after$nCells)
  for (claim in rev(pair$claims)) {
    fit <- .fitOf(ledger, claim$record) %||%
      .stopNotCounts(pair, "it holds molecules, and the fit that knew their capture is gone")
    own <- which(claim$cells$has)
    input <- .onlyCells(pair$before, pair$sourceCells[own])
    formerNames <- claim$record[["cells"]][claim$cells$places[own]]
    captures[own] <- .capturesOf(.checkFit(fit), input, formerNames, .quiet(pair$session)) %||%
      .stopNotCounts(pair, "it holds molecules, and its fit no longer knows these cells")
  }
  captures
}

# One for each cell of UMIs.
.readsPerMolecule <- function(pair) {
  reads <- rep(1, pair$after$nCells)
  for (claim in Filter(function(claim) !is.null(claim$record[["perMolecule"]]), rev(pair$claims))) {
    reads[claim$cells$has] <- claim$record$perMolecule[claim$cells$places[claim$cells$has]]
  }
  reads
}

.onlyCells <- function(input, cells) {
  if (identical(cells, seq_len(input$nCells))) {
    return(input)
  }
  .with(.rearrange(input, seq_len(input$nGenes), cells), nCells = length(cells))
}

# NULL if the fit cannot tell. Its warnings were given when the result was made.
.capturesOf <- function(fit, input, formerNames, session) {
  suppressWarnings({
    input <- .recognize(fit, .loadCounts(input, session, assumeCounts = TRUE, fit = fit), session, formerNames)
    if (!.traits(fit)$holdsCells) {
      .alignPosterior(fit, input, integer(), session)$point$capture
    } else if (!is.null(input$known)) {
      .localCapture(fit, session)[input$known$cells]
    }
  })
}

# The results of `summarize(sums, rows)` for blocks of the result's `rows`. `sums` are genes x groups matrices: those of
# the counts (`u`), the denoised counts (`m`), and their products `uu`, `um` and `mm`.
.overGroupSums <- function(pair, rows, groups, summarize) {
  session <- pair$session
  values <- pair$after$matrix
  size <- .tileSize(values)
  .checkMemory(
    24 * prod(pmin(size, c(length(rows), ncol(values)))) + 160 * min(size[1L], length(rows)) * nlevels(groups),
    "The sums by group",
    "Use fewer labels or `genes`"
  )
  way <- .wayToCounts(pair)
  source <- .sourceOfRows(pair, rows)
  # Noise is judged in molecules.
  perMolecule <- .readsPerMolecule(pair)
  valueFactors <- if (pair$record$scale == "molecules") way$factors else way$factors / perMolecule
  show <- .progressBar(session, "Summing", environment())
  runs <- function(n, most) unname(split(seq_len(n), (seq_len(n) - 1L) %/% most))
  # Genes that lie together in the counts are read together.
  rising <- order(source$rows)
  lapply(runs(length(rows), size[1L]), function(block) {
    at <- rising[block]
    sums <- NULL
    for (cells in runs(ncol(values), size[2L])) {
      tile <- list(
        values = .onThreads(session, .denseValues(values, rows[at], cells)),
        counts = source$counts,
        genes = source$rows[at],
        cells = pair$sourceCells[cells],
        groups = as.integer(groups[cells]),
        nGroups = nlevels(groups),
        countFactors = 1 / perMolecule[cells],
        valueFactors = valueFactors[cells],
        sums = sums
      )
      sums <- .callNative(native_group_sums, .with(session, bars = FALSE), "", c(tile, way$undo))
      show((block[1L] - 1 + max(cells) / ncol(values) * length(block)) / length(rows))
    }
    if (!is.finite(sum(sums))) {
      .stop("{quoted(pair$name)} has missing or infinite values, so it was edited. Call denoise() again.")
    }
    dim(sums) <- c(length(at), 5L, nlevels(groups))
    kinds <- c(u = 1L, m = 2L, uu = 3L, um = 4L, mm = 5L)
    summarize(lapply(kinds, function(kind) matrix(sums[, kind, ], length(at))), rows[at])
  })
}

# The most genes and cells of a tile. A lazy result shares work among cells, and any other is stored cell after cell.
.tileSize <- function(values) {
  leastGenes <- if (.isReadByGenes(values)) {
    1
  } else if (.isLazy(values)) {
    256
  } else {
    8192
  }
  most <- DelayedArray::getAutoBlockLength("double")
  genes <- min(max(most %/% ncol(values), leastGenes), nrow(values))
  c(genes, if (.isReadByGenes(values)) ncol(values) else max(most %/% genes, 1))
}

# list(counts, rows), for these rows of the result. Of counts on disk only those are kept.
.sourceOfRows <- function(pair, rows) {
  matrix <- pair$before$matrix
  rows <- .sourceRowsOf(pair, rows)
  kept <- sort(unique(rows))
  if (is(matrix, "dgCMatrix") || length(kept) == nrow(matrix)) {
    return(list(counts = .asCounts(matrix, pair$session), rows = rows))
  }
  list(counts = .asCounts(matrix[kept, , drop = FALSE], pair$session), rows = match(rows, kept))
}
