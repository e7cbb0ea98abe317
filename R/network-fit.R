# What Decipher and the VAE share: the choice of genes, and training.

.traits.limpidNetwork <- function(method) {
  applies <- if (inherits(method, "limpidVae")) "batch"
  .newTraits("mean", c("log", "counts"), perCell = c("validation", "batch"), fitsSomeGenes = TRUE, applies = applies)
}

.checkIdle.limpidNetwork <- function(method, input) {
  isSkipped <- !any(method$settings$validation > 0)
  .refuseIdle(isSkipped, "patience", method$given, "early stopping", "hold out some `validation` cells")
}

.checkLayers <- function(layers, argument) {
  if (length(layers) > 8L) {
    .refuse(argument, "the sizes of at most 8 layers", layers)
  }
  valid <- function(sizes) sizes == round(sizes) & sizes >= 1 & sizes <= 1024
  as.integer(if (length(layers) > 0L) .checkValues(layers, valid, "whole numbers from 1 to 1,024", argument))
}

.checkTraining <- function(settings, input) {
  if (!is.null(input$block)) {
    .stop("A network learns from all cells together, so it takes no `block`. For batches, use the VAE's `batch`.")
  }
  if (input$nCells < 10L) {
    .stop("`x` has {counted(input$nCells, 'cell')}, but a network needs at least 10. Use more cells.")
  }
  dimZ <- .checkWhole(settings$dimZ, 1L, 256L, "dimZ")
  .checkMemory(40 * dimZ * input$nCells, "The embedding", "Lower `dimZ`")
  list(
    dimZ = dimZ,
    epochs = .checkWhole(settings$epochs, 1L, 1e5, "epochs"),
    layersZ = .checkLayers(settings$layersZ, "layersZ"),
    learningRate = .checkNumber(settings$learningRate, 1e-8, 1e3, "learningRate"),
    batchSize = .checkWhole(settings$batchSize, 2L, 1024L, "batchSize"),
    patience = .checkWhole(settings$patience, 1L, 1e5, "patience"),
    validation = .checkValidation(settings$validation, input),
    subsetRow = .resolveSubset(settings$subsetRow, input)
  )
}

# A share, or a flag for each cell.
.checkValidation <- function(validation, input) {
  if (is.numeric(validation)) {
    return(.checkNumber(validation, 0, 0.5, "validation"))
  }
  isHeld <- .perCell(validation, input, "validation")
  if (!is.logical(isHeld) || anyNA(isHeld) || mean(isHeld) > 0.5) {
    .refuse("validation", "a share, or TRUE or FALSE for each cell, with at most half of them TRUE", validation)
  }
  isHeld
}

# Above this many expressed genes, the input is taken for a whole transcriptome.
.mostUnselectedGenes <- 5000L
.variableGenes <- 2000L

# The rows that are fitted. Genes without a count have nothing to teach, and are left out.
.chooseNetworkGenes <- function(subsetRow, input, session) {
  .depthOf(.with(input, givenDepth = NULL))
  rows <- intersect(subsetRow %||% seq_len(input$nGenes), which(input$geneTotals > 0))
  if (is.null(subsetRow) && length(rows) > .mostUnselectedGenes) {
    chosen <- .mostVariable(rows, input, session)
    .inform(session, "Fitting the {numeral(length(chosen))} most variable of {counted(length(rows), 'expressed gene')}.
      Choose them yourself with `subsetRow`.")
    return(chosen)
  }
  if (length(rows) < 2L) {
    .stop("A network needs at least 2 genes with counts, but got {length(rows)}. Use genes that are expressed.")
  }
  .refuseEmptyCells(input, rows, session)
  rows
}

# Ranks genes by how far the variance of their log-normalised counts lies above its trend in the mean.
.mostVariable <- function(rows, input, session) {
  factors <- input$cellTotals / mean(input$cellTotals)
  moments <- .native(native_log_moments, session, "Choosing genes", counts = input$counts, sizeFactors = factors)
  means <- moments$mean[rows]
  variances <- moments$variance[rows]
  trend <- stats::lowess(log(means), variances / means, f = 0.2)
  ranked <- rows[order(means * trend$y[rank(means, ties.method = "first")] - variances)]
  chosen <- utils::head(ranked, .variableGenes)
  # A shallow cell may show none of those, and then brings its own best gene.
  empty <- which(.cellTotalsOver(input, chosen, session) == 0)
  if (length(empty) > 0L) {
    seen <- Matrix::mat2triplet(.gatherGenes(input$counts, session, ranked, empty))
    chosen <- union(chosen, ranked[tapply(seen$i, seen$j, min)])
  }
  sort(chosen)
}

.refuseEmptyCells <- function(input, rows, session) {
  empty <- which(.cellTotalsOver(input, rows, session) == 0)
  if (length(empty) > 0L) {
    .stop("`x` has {counted(length(empty), 'cell')} without any count in the network's {counted(length(rows), 'gene')}:
      {listedAt(empty, input$cells)}. Remove them, or fit more genes with `subsetRow`.")
  }
}

# Genes that were asked for by name must be among the network's `rows`, unless they have no counts to denoise.
.refuseUnfitted <- function(input, rows) {
  raw <- setdiff(input[["namedRows"]], c(rows, which(input$geneTotals == 0)))
  if (length(raw) > 0L) {
    .stop("`genes` names {counted(length(raw), 'gene')} that the network is not fitted on, and would leave as observed:
      {listedAt(raw, input$genes)}. Fit it with a `subsetRow` that includes them, or use another `method`.")
  }
}

# `sizes` are the method's own part of the network's description. `...` is added to the fit.
.fitNetwork <- function(method, input, session, sizes, ...) {
  settings <- method$settings
  rows <- .chooseNetworkGenes(settings$subsetRow, input, session)
  .refuseUnfitted(input, rows)
  network <- list(method = method$method, nGenes = length(rows), nBatches = nlevels(settings[["batch"]]))
  network <- c(network, settings[sizes])
  validation <- settings$validation
  trained <- .callNative(
    native_train_network,
    session,
    "Training",
    c(
      settings[c("epochs", "batchSize", "learningRate", "patience")],
      list(
        network = network,
        counts = input$counts,
        rows = rows,
        geneTotals = input$geneTotals[rows],
        batch = .batchNumbers(settings[["batch"]]),
        heldCells = if (is.logical(validation)) which(validation),
        nHeld = if (!is.logical(validation)) ceiling(round(validation * input$nCells, 6L)),
        seed = session$seed()
      )
    )
  )
  if (!all(is.finite(trained$losses))) {
    .stop("Training diverged: the loss was not finite after epoch {length(trained$losses)}. Lower `learningRate` (it was
      {format(settings$learningRate)}), or remove cells and genes with extreme counts.")
  }
  if (!trained$stoppedEarly && length(trained$validation) > 0L) {
    .inform(session, "Training reached its limit of {counted(settings$epochs, 'epoch')}; see plot() of the fit.")
  }
  .newFit(
    method,
    input,
    settings,
    network = c(network, trained["weights"]),
    rows = rows,
    training = c(trained[c("losses", "keptEpoch", "stoppedEarly", "validation")], seed = session$seed()),
    ...
  )
}

.batchNumbers <- function(batch) if (!is.null(batch)) as.integer(batch)
