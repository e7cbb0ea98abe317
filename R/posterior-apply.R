# Lines a posterior fit up with an input.

.posteriorRecipe <- function(fit, input, rows, request, session) {
  parameters <- .alignPosterior(fit, input, rows, session)
  if (fit$settings$model == "nbdm") {
    .warn(
      "Model \"nbdm\" assumes that every molecule was captured, so the true counts are the input itself. ",
      "Use \"nbvcp\" to correct for capture."
    )
  } else if (request$scale == "molecules" && .isAnchored(fit)) {
    .inform(
      session,
      "Numbers of molecules assume ",
      .number(fit$settings$totalMolecules),
      " in a cell (`totalMolecules`)."
    )
  }
  list(
    blocks = unname(parameters$blocks),
    blockOf = if (!is.null(parameters$block)) as.integer(parameters$block) - 1L,
    capture = parameters$capture,
    scale = request$scale,
    summary = request$summary[1L],
    zeroSummary = request$summary[length(request$summary)],
    seed = request$seed,
    draw = request[["draw"]] %||% 0L
  )
}

.isAnchored <- function(fit) .hasCapture(fit$settings) && identical(fit$settings$capture, "anchor")

# list(blocks, block, capture), for the input's genes and cells. The genes in `rows` must be in the fit.
.alignPosterior <- function(fit, input, rows, session) {
  if (is.null(fit$data)) {
    return(.alignKnown(fit, input))
  }
  found <- .matchFit(fit, input)
  unknown <- rows[is.na(found$genes[rows])]
  if (length(unknown) > 0L) {
    .stop(
      "`x` has ",
      .counted(length(unknown), "gene"),
      " that the fit lacks: ",
      .listAt(unknown, input$genes),
      ". Leave them out of `x` or of `genes`, or fit `x` afresh."
    )
  }
  blocks <- lapply(fit$blocks, lapply, function(values) {
    if (!is.null(values)) replace(values[found$genes], is.na(found$genes), 0)
  })
  block <- .matchBlocks(fit, input, found$cells)
  capture <- if (!is.null(found$cells)) {
    fit$capture[found$cells]
  } else if (.hasCapture(fit$settings)) {
    .estimateCapture(fit, input, found$genes, blocks, block, session)
  } else {
    rep(1, input$dim[2L])
  }
  list(blocks = blocks, block = block, capture = capture)
}

.alignKnown <- function(fit, input) {
  spread <- function(values, argument, margin = 1L) {
    if (length(values) > 1L) .align(values, input, margin, argument) else rep(unname(values), input$dim[margin])
  }
  list(
    blocks = list(Map(spread, fit$blocks[[1L]], c("r", "p", "gate"))),
    block = .matchBlocks(fit, input, NULL),
    capture = spread(fit$capture, "capture", 2L)
  )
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
  anchors <- .anchors(fit$settings, input$givenDepth %||% (pmax(.cellTotalsOver(input, shared), 1) / share))

  cellsByBlock <- .cellsByBlock(block, input$dim[2L])
  captures <- .nativeByBlock(
    native_estimate_capture,
    session,
    "Estimating captures",
    input,
    cellsByBlock,
    function(cells, block) {
      parameters <- blocks[[block]]
      parameters$shape[!informs] <- 0
      list(genes = parameters, anchors = anchors[cells])
    }
  )
  .unblock(captures, cellsByBlock)
}
