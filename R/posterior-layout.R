# The layout of a posterior fit. Its `blocks` and `weights` have one entry for each group: the components of the first
# block, then those of the next. Its `responsibilities` are components x cells.

.mostComponents <- 100L

.nComponents <- function(settings) {
  if (is.factor(settings$components)) nlevels(settings$components) else settings$components
}

.componentNames <- function(fit) levels(fit$settings$components) %||% as.character(seq_len(fit$settings$components))

# NULL for a fit with neither blocks nor components.
.groupNames <- function(fit) {
  blocks <- levels(fit$data$block)
  if (is.null(fit$responsibilities)) {
    return(blocks)
  }
  components <- .componentNames(fit)
  if (is.null(blocks)) components else paste(rep(blocks, each = length(components)), components, sep = ".")
}

.groupsOf <- function(fit, block) (block - 1L) * .nComponents(fit$settings) + seq_len(.nComponents(fit$settings))

.componentsOf <- function(fit, block, blocks = fit$blocks) {
  list(blocks = blocks[.groupsOf(fit, block)], weights = fit$weights[.groupsOf(fit, block)])
}

# For each cell.
.likeliestGroup <- function(fit) {
  component <- if (is.null(fit$responsibilities)) 1L else max.col(t(fit$responsibilities), "first")
  (as.integer(fit$data$block %||% 1L) - 1L) * .nComponents(fit$settings) + component
}

# One set of parameters, from one for each block.
.joinParameters <- function(parts, cellsByBlock) {
  field <- function(name) unname(lapply(parts, `[[`, name))
  list(
    blocks = do.call(c, field("blocks")),
    weights = unlist(field("weights")),
    capture = if (length(parts) == 1L) parts[[1L]]$capture else .unblock(field("capture"), cellsByBlock)
  )
}

.joinResponsibilities <- function(parts, cellsByBlock) {
  joined <- do.call(cbind, lapply(parts, `[[`, "responsibilities"))
  joined[, order(unlist(cellsByBlock, use.names = FALSE)), drop = FALSE]
}

# A number, or a factor in which unlabelled cells are NA.
.checkComponents <- function(components, input) {
  if (length(components) <= 1L && !.isString(components)) {
    return(.checkWhole(components, 1L, .mostComponents))
  }
  labels <- .asLabels(.perCell(components, input, "components"))
  if (nlevels(labels) < 2L || nlevels(labels) > .mostComponents) {
    .stop("`components` has {counted(nlevels(labels), 'distinct label')}, but a mixture takes from 2 to
      {numeral(.mostComponents)}. Give labels such as cell types, or a number.")
  }
  labels
}

.checkComponentsFit <- function(components, cellsByBlock) {
  where <- function(blocks) if (is.null(names(blocks))) "`x`" else paste("block", .listSome(names(blocks)))
  if (is.factor(components)) {
    bare <- Filter(function(cells) all(is.na(components[cells])), cellsByBlock)
    if (length(bare) > 0L) {
      .stop("`components` labels no cell of {where(bare)}. Label some, or give a number of components.")
    }
  } else if (any(lengths(cellsByBlock) < components)) {
    small <- cellsByBlock[lengths(cellsByBlock) < components]
    .stop("`components` is {components}, more than the cells of {where(small)}. Ask for fewer.")
  }
}

.hasCapture <- function(settings) settings$model %in% c("nbvcp", "zinbvcp")

.isAnchored <- function(fit) .hasCapture(fit$settings) && identical(fit$settings$capture, "anchor")

.learnsCapture <- function(settings) {
  .hasCapture(settings) && is.character(settings$capture) && is.null(settings$subsetRow)
}

# The parameters of which each gene has its own, in the core's order.
.ownParameters <- function(settings) {
  c(
    "r",
    if (!settings$sharedP) "p",
    if (startsWith(settings$model, "zinb")) "gate",
    if (settings$tails == "bnb") "tail"
  )
}

# The number of distinct draws that a fit can give.
.storedSamples <- function(fit) {
  if (fit$settings$inference == "mcmc") as.double(fit$settings$chains) * fit$settings$samples else Inf
}

# The `blocks` and `capture` of `parameters`, in the users' terms.
.asCoefficients <- function(fit, parameters) {
  ofGenes <- function(field, shared = FALSE) {
    columns <- lapply(parameters$blocks, function(genes) {
      values <- genes[[field]]
      if (shared) {
        values[1L]
      } else if (!is.null(values)) {
        stats::setNames(values, fit$data$genes %||% names(values))
      }
    })
    if (is.null(.groupNames(fit))) columns[[1L]] else do.call(cbind, stats::setNames(columns, .groupNames(fit)))
  }
  coefficients <- list(
    r = ofGenes("shape"),
    p = 1 / (1 + ofGenes("odds", fit$settings$sharedP)),
    capture = stats::setNames(parameters$capture, fit$data$cells %||% names(parameters$capture)),
    gate = ofGenes("gate")
  )
  coefficients$tail <- ofGenes("tail")
  coefficients
}

.inputArguments <- c("assay", "layer", "depth", "block", "assumeCounts")

# Of one set of all parameters.
.bytesOfDraw <- function(settings, block, nGenes, nCells) {
  width <- length(.ownParameters(settings)) + settings$sharedP
  8 * (max(nlevels(block), 1L) * .nComponents(settings) * as.double(nGenes) * width + nCells)
}

.checkDrawsFit <- function(bytes, what = "draws") {
  .checkDense(bytes, .say("These {what} of the parameters"), .say("Ask for fewer {what}"))
}
