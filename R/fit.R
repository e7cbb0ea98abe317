# What all fits share: their format, their memory of the counts, and how they are matched to an input.

# Raise it when the layout of a fit or of a lazy assay changes, and migrate the old one on reading.
.formatVersion <- 1L

.sharedArguments <- c("x", "assay", "layer", "depth", "block", "assumeCounts", "seed", "threads", "verbose", "BPPARAM")

# The arguments that are particular to a fit*() function, with their defaults.
.defaultSettings <- function(export) {
  defaults <- formals(export)
  lapply(defaults[setdiff(names(defaults), .sharedArguments)], eval, baseenv())
}

# The body of every fit*() function; `arguments` is that function's frame.
.runFit <- function(method, arguments) {
  denoiser <- .denoisers()[[method]]
  session <- .session(arguments$threads, arguments$verbose, arguments$seed, arguments$BPPARAM)
  settings <- mget(names(.defaultSettings(denoiser$export)), arguments)
  input <- .openInput(arguments$x, session, arguments$assay, arguments$layer, arguments$depth, arguments$block)
  settings <- denoiser$check(settings, input)
  denoiser$fit(.loadCounts(input, session, arguments$assumeCounts, denoiser$reads(settings)), session, settings)
}

# `input` is NULL for a fit that never saw counts.
.newFit <- function(method, class, input, settings, ...) {
  remembered <- c(
    "checksum",
    "dim",
    "genes",
    "cells",
    "geneTotals",
    "cellTotals",
    "givenDepth",
    "block",
    "blockColumn",
    "roundingSeed",
    "source",
    "layer"
  )
  fit <- list(
    formatVersion = .formatVersion,
    packageVersion = unname(getNamespaceVersion("limpid")),
    method = method,
    settings = c(settings, list(depth = input$givenDepth, block = input$block)),
    # Absent fields are kept as NULL, or `$` could match a longer name.
    data = if (!is.null(input)) lapply(stats::setNames(nm = remembered), function(field) input[[field]])
  )
  .sealFit(structure(c(fit, list(...)), class = c(class, "limpidFit")))
}

# Notes the outline of every field, by which .checkFit() notices an edit. Whatever changes a fit seals it again.
.sealFit <- function(fit) {
  fit$outlines <- lapply(unclass(fit)[names(fit) != "outlines"], .outline)
  fit
}

# Types, sizes and extremes: cheap, and the same on any platform.
.outline <- function(value) {
  if (isS4(value)) {
    value <- attributes(value)[intersect(c("Dim", "i", "p", "x"), names(attributes(value)))]
  }
  if (is.list(value)) {
    return(lapply(unclass(value), .outline))
  }
  plain <- if (is.factor(value)) as.integer(value) else value
  extremes <- if (is.numeric(plain)) c(min(plain, Inf, na.rm = TRUE), max(plain, -Inf, na.rm = TRUE))
  list(
    typeof(value),
    dim(value) %||% length(value),
    nlevels(value),
    anyNA(plain),
    extremes,
    if (length(plain) == 1L) plain
  )
}

.describeData <- function(fit) {
  data <- fit$data
  empty <- sum(data$geneTotals == 0)
  paste0(
    .counted(data$dim[1L], "gene"),
    if (empty > 0L) paste0(" (", .number(empty), " without counts)"),
    " x ",
    .counted(data$dim[2L], "cell"),
    if (!is.null(data$block)) paste0(" in ", .counted(nlevels(data$block), "block"))
  )
}

.checkFormat <- function(version, noun) {
  if (!.isNumber(version)) {
    .stopDamaged("it has no format version")
  }
  if (version > .formatVersion) {
    .stop("This ", noun, " was saved by a newer limpid (format ", version, "). Upgrade limpid to use it.")
  }
}

.stopDamaged <- function(reason) .stop("The fit or lazy assay is damaged: ", reason, ". Make it again from the counts.")

.checkFit <- function(fit) {
  if (!is.list(fit)) {
    .stopDamaged("it is not a list")
  }
  .checkFormat(fit[["formatVersion"]], "fit")
  outlines <- fit[["outlines"]]
  if (!is.list(outlines) || !all(c("method", "settings", "data") %in% names(outlines))) {
    .stopDamaged("it is incomplete")
  }
  changed <- Filter(function(field) !identical(.outline(fit[[field]]), outlines[[field]]), names(outlines))
  if (length(changed) > 0L) {
    .stopDamaged(c("it was changed in ", .listSome(changed)))
  }
  fit
}

# Where the input's genes and cells are in the fit: list(genes, cells). `genes` is NA for a gene that the fit lacks.
# `cells` is NULL unless the input is the fitted counts, or a slice of them.
.matchFit <- function(fit, input) {
  data <- fit$data
  if (identical(data$checksum, input$checksum)) {
    return(list(genes = seq_len(input$dim[1L]), cells = seq_len(input$dim[2L])))
  }
  if (is.null(data$genes) || is.null(input$genes)) {
    .stop(
      "The counts of `x` are not those that were fitted, and the genes of ",
      if (is.null(input$genes)) "`x`" else "the fit",
      " have no names to match by. Give both row names, or fit `x` afresh."
    )
  }
  genes <- .matchNames(input$genes, data$genes, "x", "gene")
  if (anyDuplicated(genes, incomparables = NA)) {
    repeated <- unique(input$genes[duplicated(genes, incomparables = NA)])
    .stop("`x` repeats ", .counted(length(repeated), "gene"), " of the fit: ", .listSome(repeated), ". Keep each once.")
  }
  list(genes = genes, cells = .sliceCells(data, input, genes))
}

# For a fit that holds a graph of its own cells.
.requireFittedCounts <- function(fit, input) {
  if (!identical(fit$data$checksum, input$checksum)) {
    .stop(
      "This fit ties each cell to its neighbours, so it applies only to the values that it was made from, and those ",
      "of `x` differ. Denoise the whole input and then subset, or fit `x` afresh."
    )
  }
  .matchBlocks(fit, input, seq_len(input$dim[2L]))
}

# Barcodes recur between runs, and counts may have been thinned or corrected, so the totals must agree with the names:
# exactly where a margin is whole, and as an upper bound where it is not.
.sliceCells <- function(data, input, genes) {
  # Cells without names are known only by their exact totals, which takes all genes.
  canBeKnown <- !is.null(data$cells) || length(genes) == data$dim[1L]
  cells <- if (canBeKnown && identical(input$cells, data$cells) && input$dim[2L] == data$dim[2L]) {
    seq_len(input$dim[2L])
  } else if (!anyDuplicated(data$cells)) {
    match(input$cells, data$cells)
  }
  if (length(cells) == 0L || anyNA(cells) || anyNA(genes) || anyDuplicated(cells)) {
    return(NULL)
  }
  agree <- function(now, before, whole) all(if (whole) now == before else now <= before)
  cellsAgree <- agree(input$cellTotals, data$cellTotals[cells], length(genes) == data$dim[1L])
  if (cellsAgree && agree(input$geneTotals, data$geneTotals[genes], length(cells) == data$dim[2L])) cells
}

# The `depth` that a fit was given, if the input's cells are among its own.
.fittedDepth <- function(fit, input) {
  if (!is.null(fit$data$givenDepth)) {
    cells <- .matchFit(fit, input)$cells
    if (!is.null(cells)) fit$data$givenDepth[cells]
  }
}
