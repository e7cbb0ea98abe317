# Lines a posterior fit up with an input.

# The fit, for the input's genes and cells. The genes in `rows` must be in the fit. It gives:
#   point                    list(blocks, capture) at the point estimate
#   carry(draw)              the same for a draw of the fit's parameters
#   block, responsibilities  of the input's cells; NULL if the fit has none
.alignPosterior <- function(fit, input, rows, session) {
  if (is.null(fit$data)) {
    return(.alignKnown(fit, input))
  }
  found <- .matchFit(fit, input)
  unknown <- rows[is.na(found$genes[rows])]
  if (length(unknown) > 0L) {
    .stop("`x` has {counted(length(unknown), 'gene')} that the fit lacks: {listedAt(unknown, input$genes)}. Leave them
      out of `x` or of `genes`, or fit `x` afresh.")
  }
  pickGenes <- function(blocks) {
    if (identical(found$genes, seq_len(fit$data$dim[1L]))) {
      return(unname(blocks))
    }
    lapply(unname(blocks), lapply, function(values) {
      if (!is.null(values)) replace(values[found$genes], is.na(found$genes), 0)
    })
  }
  point <- list(blocks = pickGenes(fit$blocks))
  block <- .matchBlocks(fit, input, found$cells)
  if (!is.null(found$cells)) {
    point$capture <- fit$capture[found$cells]
    responsibilities <- if (!is.null(fit$responsibilities)) fit$responsibilities[, found$cells, drop = FALSE]
    captureAt <- function(draw) draw$capture[found$cells]
  } else {
    point$capture <- if (.hasCapture(fit$settings)) {
      .estimateCapture(fit, input, found$genes, point$blocks, block, session)
    } else {
      rep(1, input$nCells)
    }
    responsibilities <- if (!is.null(fit$responsibilities)) .assign(fit, input, point, block, session)$responsibilities
    # A draw trades p against all captures at once, and the new cells must go along.
    captureAt <- function(draw) {
      moves <- log(draw$capture / fit$capture)
      shifts <- vapply(.cellsByBlock(fit$data$block, length(moves)), function(cells) mean(moves[cells]), 0)
      pmin(point$capture * exp(unname(shifts)[as.integer(block %||% 1L)]), 1)
    }
  }
  carry <- function(draw) list(blocks = pickGenes(draw$blocks), capture = captureAt(draw))
  list(point = point, carry = carry, block = block, responsibilities = responsibilities)
}

.alignKnown <- function(fit, input) {
  size <- c(input$nGenes, input$nCells)
  spread <- function(values, argument, margin = 1L) {
    if (length(values) > 1L) .align(values, input, margin, argument) else rep(unname(values), size[margin])
  }
  genes <- Map(spread, fit$blocks[[1L]], c("r", "p", "gate", "tail"))
  point <- list(blocks = list(genes), capture = spread(fit$capture, "capture", 2L))
  list(point = point, block = .matchBlocks(fit, input, NULL))
}

# list(responsibilities, logLik) of the input, at aligned parameters.
.assign <- function(fit, input, point, block, session) {
  cellsByBlock <- .cellsByBlock(block, input$nCells)
  found <- .nativeByBlock(native_assign, session, "Scoring", input, cellsByBlock, function(cells, block) {
    c(.componentsOf(fit, block, point$blocks), list(capture = point$capture[cells]))
  })
  list(responsibilities = .joinResponsibilities(found, cellsByBlock), logLik = sum(vapply(found, `[[`, 0, "logLik")))
}

.estimateCapture <- function(fit, input, genes, blocks, block, session) {
  .depthOf(input)
  shared <- which(!is.na(genes))
  informs <- !is.na(genes) & genes %in% (fit$settings$subsetRow %||% genes)
  if (sum(fit$data$geneTotals[genes[informs]]) == 0) {
    .stop("`x` has none of the genes behind the fit's captures, so its own cannot be estimated. Fit `x` afresh.")
  }
  # The shared genes hold only part of a cell's molecules; the fitted cells say which part.
  share <- sum(fit$data$geneTotals[genes[shared]]) / sum(fit$data$givenDepth %||% fit$data$cellTotals)
  depth <- input$givenDepth %||% (pmax(.cellTotalsOver(input, shared, session), 1) / share)
  anchors <- .anchors(fit$settings, depth, session)
  blocks <- lapply(blocks, function(genes) replace(genes, "shape", list(genes$shape * informs)))

  cellsByBlock <- .cellsByBlock(block, input$nCells)
  captures <- .nativeByBlock(
    native_estimate_capture,
    session,
    "Estimating captures",
    input,
    cellsByBlock,
    function(cells, block) c(.componentsOf(fit, block, blocks), list(anchors = anchors[cells]))
  )
  .unblock(captures, cellsByBlock)
}
