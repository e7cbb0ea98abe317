# Finding a fit's genes and cells in a loaded input.

# list(genes, cells) by name. `genes` is NA for a gene that the fit lacks. `cells` is NULL unless the input is the
# fitted counts, or a slice of them.
.matchFit <- function(fit, input) {
  data <- fit$data
  if (!is.null(input$known)) {
    return(input$known)
  }
  if (identical(data$checksum, input$checksum)) {
    return(list(genes = seq_len(input$nGenes), cells = seq_len(input$nCells)))
  }
  if (is.null(data$genes) || is.null(input$genes)) {
    .stop("The counts of `x` are not those that were fitted, and the genes of
      {if (is.null(input$genes)) '`x`' else 'the fit'} have no names to match by. Give both row names, or fit `x`
      afresh.")
  }
  genes <- .matchNames(input$genes, data$genes, "x", "gene")
  if (anyDuplicated(genes, incomparables = NA)) {
    repeated <- unique(input$genes[duplicated(genes, incomparables = NA)])
    .stop("`x` repeats {counted(length(repeated), 'gene')} of the fit: {listed(repeated)}. Keep each once.")
  }
  list(genes = genes, cells = .sliceCells(data, input, genes))
}

# Barcodes recur between runs, and counts may have been thinned or corrected, so the totals must agree with the names.
.sliceCells <- function(data, input, genes) {
  # Cells without names are known only by their exact totals, which takes all genes.
  canBeKnown <- !is.null(data$cells) || length(genes) == data$dim[1L]
  cells <- if (canBeKnown && identical(input$cells, data$cells) && input$nCells == data$dim[2L]) {
    seq_len(input$nCells)
  } else if (!anyDuplicated(data$cells)) {
    match(input$cells, data$cells)
  }
  if (length(cells) == 0L || anyNA(cells) || anyNA(genes) || anyDuplicated(cells)) {
    return(NULL)
  }
  now <- if (is.null(data[["fromReads"]] %||% input[["fromReads"]])) input else input$unrounded
  before <- data[["fromReads"]] %||% data
  cellsAgree <- .totalsAgree(now$cellTotals, before$cellTotals[cells], length(genes) == data$dim[1L])
  if (cellsAgree && .totalsAgree(now$geneTotals, before$geneTotals[genes], length(cells) == data$dim[2L])) cells
}

# The same by content, whatever the names; `cells` is NA for those that the fit lacks. NULL if it has none of them.
.findInFit <- function(fit, input, session) {
  data <- fit$data
  byKeys <- function(genes, keys) {
    cells <- .matchKeys(keys, data[["cellKeys"]], if (!is.null(input$cells)) match(input$cells, data$cells))
    if (!all(is.na(cells))) list(genes = genes, cells = cells)
  }
  hasAllGenes <- input$nGenes == data$dim[1L]
  found <- if (identical(data$checksum, input$checksum)) {
    .matchFit(fit, input)
  } else if (hasAllGenes) {
    byKeys(seq_len(input$nGenes), input$unrounded$cellKeys)
  }
  named <- if (is.null(found)) tryCatch(.matchFit(fit, input), limpid_error = function(error) NULL)
  if (hasAllGenes && !is.null(named) && !anyNA(named$genes) && is.unsorted(named$genes)) {
    sorted <- .asCounts(input$matrix[order(named$genes), , drop = FALSE], session)
    found <- byKeys(named$genes, .survey(sorted, session)$cellKeys)
  }
  found %||% if (!is.null(named$cells)) named
}

# The input for a stored fit. If all its cells are the fit's, they keep the depths and the scale that they had there.
# `formerNames` of the cells are evaluated only if the counts alone do not tell, as after genes were dropped.
.recognize <- function(fit, input, session, formerNames = NULL) {
  found <- if (!is.null(fit$data)) {
    .findInFit(fit, input, session) %||%
      if (length(formerNames) == input$nCells) .findInFit(fit, .with(input, cells = formerNames), session)
  }
  if (is.null(found) || anyNA(found$cells)) {
    return(input)
  }
  if (!is.null(input$givenDepth)) {
    return(.with(input, known = found))
  }
  depth <- fit$data$givenDepth %||% fit$data$cellTotals
  isAsFitted <- identical(depth[found$cells], input$cellTotals)
  meanDepth <- mean(.depthAsGiven(depth, fit$data))
  .with(input, known = found, givenDepth = if (!isAsFitted) depth[found$cells], meanDepth = meanDepth)
}

# list(input, genes, cells): the input as the fit needs it, and where the genes and cells that were given are in that.
.lineUp <- function(fit, input, session) {
  lined <- list(input = input, genes = seq_len(input$nGenes), cells = seq_len(input$nCells))
  if (.traits(fit)$holdsCells && !identical(fit$data$checksum, input$checksum)) {
    lined <- .inFittedOrder(fit, input, session)
  }
  if (is.null(input$givenDepth) && !is.null(fit$data$givenDepth)) {
    cells <- .matchFit(fit, lined$input)$cells
    lined$input <- .with(lined$input, givenDepth = if (!is.null(cells)) fit$data$givenDepth[cells])
  }
  if (.traits(fit)$holdsCells) {
    .matchBlocks(fit, lined$input, seq_len(input$nCells))
  }
  lined
}

.inFittedOrder <- function(fit, input, session) {
  found <- .findInFit(fit, input, session)
  isEach <- function(places, size) length(places) == size && setequal(places, seq_len(size))
  if (isEach(found$genes, fit$data$dim[1L]) && isEach(found$cells, fit$data$dim[2L])) {
    sorted <- .rearrange(input, order(found$genes), order(found$cells))
    # The first reading gave the warnings, and took the depth to molecules.
    loaded <- suppressWarnings(.loadCounts(.with(sorted, givenDepth = NULL), session, TRUE, .traits(fit)$reads, fit))
    if (identical(loaded$checksum, fit$data$checksum)) {
      return(c(list(input = .with(loaded, givenDepth = sorted$givenDepth, meanDepth = input$meanDepth)), found))
    }
  }
  .stop("This fit ties each cell to its neighbours, so it applies only to all the values that it was made from, and
    those of `x` differ. Denoise the whole input and then subset, or fit `x` afresh.")
}

.rearrange <- function(input, rows, cells) {
  perCell <- c("cells", "sizeFactors", "block", "givenDepth")
  .with(
    replace(input, perCell, lapply(input[perCell], `[`, cells)),
    matrix = input$matrix[rows, cells, drop = FALSE],
    genes = input$genes[rows],
    cellColumns = input$cellColumns[cells, , drop = FALSE]
  )
}

# The block of each cell of the input, as a factor with the fit's levels; NULL if the fit has none.
.matchBlocks <- function(fit, input, cells) {
  fitted <- fit$data$block
  if (is.null(fitted)) {
    if (!is.null(input$block)) {
      .stop("This fit has no blocks. Leave out `block`, or fit again with it.")
    }
    return(NULL)
  }
  block <- input$block %||% if (!is.null(cells)) fitted[cells]
  if (is.null(block) && isTRUE(fit$data$blockColumn %in% names(input$cellColumns))) {
    block <- .perCellLabels(fit$data$blockColumn, input, "block")
  }
  if (is.null(block)) {
    .stop("This fit has blocks, and these cells are new to it. Give their blocks with `block`.")
  }
  .refuseUnknown(as.character(block), levels(fitted), "block", "label", "the fit", "Fit those cells afresh.")
  block <- factor(block, levels(fitted))
  if (!is.null(cells) && any(block != fitted[cells])) {
    .stop("`block` differs from the blocks that these cells were fitted in. Leave it out, or fit again with it.")
  }
  block
}
