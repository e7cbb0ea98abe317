# Applies a network to any cells: their embedding, and the recipe of their expected counts.

# The row of the input for each of the network's genes. Only those genes need be there, or have unique names.
.networkRows <- function(fit, input, session) {
  data <- fit$data
  if (!is.null(input$known) || identical(data$genes, input$genes) || identical(data$checksum, input$checksum)) {
    rows <- match(fit$rows, .matchFit(fit, input)$genes)
  } else {
    # Without names on either side, this raises the error.
    if (is.null(data$genes) || is.null(input$genes)) {
      .matchFit(fit, input)
    }
    rows <- .matchNames(data$genes[fit$rows], input$genes, "x", "gene")
    rows[duplicated(rows)] <- NA
  }
  if (anyNA(rows)) {
    .stop("`x` lacks {numeral(sum(is.na(rows)))} of the network's {counted(length(rows), 'gene')}:
      {listedAt(fit$rows[is.na(rows)], data$genes)}. If they were measured but never seen, add them as rows of zeros;
      otherwise fit on the shared genes.")
  }
  .refuseEmptyCells(input, rows, session)
  rows
}

# list(z, zVar), and v for Decipher, as the network gives them: before any rotation.
.encode <- function(fit, input, rows, session) {
  parts <- if (.countWorkers(session) == 1L) {
    .native(native_embed, session, "Embedding", network = fit$network, counts = input$counts, rows = rows)
  } else {
    rising <- sort(rows)
    calls <- lapply(.shareCells(seq_len(input$nCells), session), function(cells) {
      list(network = fit$network, counts = .gather(input$counts, session, rising, cells), rows = match(rows, rising))
    })
    do.call(Map, c(rbind, .onWorkers(session, calls, .callOnWorker, native_embed)))
  }
  bad <- which(!is.finite(Reduce(`+`, lapply(parts, rowSums))))
  if (length(bad) > 0L) {
    .stop("The network overflows on {counted(length(bad), 'cell')}: {listedAt(bad, input$cells)}. Remove those cells if
      they are unlike the fitted ones, or fit again with a lower `learningRate`.")
  }
  stats::setNames(parts, c("z", "zVar", "v")[seq_along(parts)])
}

# The same as users see it.
.embed <- function(fit, input, session) {
  parts <- .encode(fit, input, .networkRows(fit, input, session), session)
  .labelSpaces(if (is.null(fit[["rotation"]])) parts else .turnSpaces(parts, fit$rotation), input$cells)
}

.labelSpaces <- function(parts, cells) {
  Map(parts, names(parts), f = function(values, part) {
    `dimnames<-`(values, list(cells, paste0(substr(part, 1L, 1L), seq_len(ncol(values)))))
  })
}

.recipe.limpidNetwork <- function(fit, input, rows, request, session, batch = NULL) {
  recipe <- list(network = fit$network, rows = .networkRows(fit, input, session))
  .refuseUnfitted(input, recipe$rows)
  batch <- .batchNumbers(.matchBatches(fit, input, batch))
  recipe$z <- .encode(fit, input, recipe$rows, session)$z
  arguments <- c(recipe, list(counts = input$counts, batch = batch))
  toReads <- log(input$fromReads$perMolecule %||% 1)
  recipe$logScales <- .callNative(native_log_scales, session, "Denoising", arguments) + toReads
  recipe$batch <- if (!is.null(batch)) batch - 1L
  if (!all(is.finite(recipe$logScales))) {
    .stop("The network overflows on these cells. Fit again with a lower `learningRate`.")
  }
  kept <- sum(input$geneTotals[setdiff(rows, recipe$rows)] > 0)
  if (kept > 0L) {
    .warn(session, "The network was not fitted on {counted(kept, 'gene')}, whose observed values are kept.")
  }
  c(list(method = fit$method), recipe)
}

# The batch of each cell of the input, as a factor with the fit's levels; NULL if the fit has none.
.matchBatches <- function(fit, input, batch) {
  fitted <- fit$settings[["batch"]]
  if (is.null(fitted)) {
    if (!is.null(batch)) {
      .stop("This fit has no batches. Leave out `batch`, or fit again with it.")
    }
    return(NULL)
  }
  if (is.null(batch)) {
    cells <- .matchFit(fit, input)$cells
    if (!is.null(cells)) {
      return(fitted[cells])
    }
    if (!isTRUE(fit$batchColumn %in% names(input$cellColumns))) {
      .stop("This fit has batches, and these cells are new to it. Give their batches with `batch`.")
    }
    batch <- fit$batchColumn
  }
  if (length(batch) == 1L && .labelText(batch) %in% setdiff(levels(fitted), names(input$cellColumns))) {
    batch <- rep(unname(batch), input$nCells)
  }
  batch <- .perCellLabels(batch, input, "batch")
  .refuseUnknown(levels(batch), levels(fitted), "batch", "label", "the fit", "Fit those cells afresh.")
  factor(batch, levels(fitted))
}

# From the network's own coordinates to those that users see.
.turnSpaces <- function(spaces, rotation) {
  list(v = .turn(spaces$v, rotation$matrix), z = sweep(spaces$z, 2L, rotation$signs, "*"), zVar = spaces$zVar)
}

# A matrix product that gives a row the same bits among any other rows, which BLAS does not.
.turn <- function(points, matrix) {
  turned <- 0
  for (axis in seq_len(ncol(points))) {
    turned <- turned + outer(unname(points[, axis]), matrix[axis, ])
  }
  turned
}
