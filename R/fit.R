# What all fits share: their format, and their memory of the counts.

# `input` is NULL for a fit that never saw counts.
.newFit <- function(method, input, settings, ...) {
  remembered <- c("checksum", "genes", "cells", "geneTotals", "cellTotals", "givenDepth", "block", "blockColumn")
  fit <- list(
    formatVersion = .formatVersion,
    packageVersion = unname(getNamespaceVersion("limpid")),
    method = method$method,
    settings = c(settings, list(depth = input$givenDepth, block = input$block)),
    data = if (!is.null(input)) {
      own <- input[c(remembered, "roundingSeed", "fromReads", "isScreened", "source", "layer")]
      .with(own, dim = c(input$nGenes, input$nCells), cellKeys = input$unrounded$cellKeys)
    }
  )
  .sealFit(structure(c(fit, list(...)), class = c(class(method), "limpidFit")))
}

# Whatever changes a fit seals it again. The `id` is that of its content, less the rotation, which changes no value.
.sealFit <- function(fit) {
  fit$id <- .digest(unclass(fit)[!names(fit) %in% c("id", "seal", "rotation")])
  fit$seal <- .digest(list(fit$id, class(fit), fit[["rotation"]]))
  fit
}

# The fit, in the current format.
.checkFit <- function(fit) {
  if (!is.list(fit)) {
    .stopDamaged("it is not a list")
  }
  .checkFormat(fit[["formatVersion"]], "fit")
  if (fit$formatVersion == 1L) {
    return(.sealFit(.upgradeFit(fit)))
  }
  if (!identical(.sealFit(fit)[c("id", "seal")], fit[c("id", "seal")])) {
    .stopDamaged("it was changed after it was made")
  }
  fit
}

# Format 1 noted the outline of each field, in place of an id.
.upgradeFit <- function(fit) {
  outlines <- fit[["outlines"]]
  if (!is.list(outlines) || !all(c("method", "settings", "data") %in% names(outlines))) {
    .stopDamaged("it is incomplete")
  }
  changed <- Filter(function(field) !identical(.outline(fit[[field]]), outlines[[field]]), names(outlines))
  if (length(changed) > 0L) {
    .stopDamaged(.say("it was changed in {listed(changed)}"))
  }
  fit$outlines <- NULL
  fit$formatVersion <- .formatVersion
  fit
}

# Types, sizes and extremes.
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

.isFit <- function(value) inherits(value, "limpidFit")

.describeData <- function(fit) {
  data <- fit$data
  empty <- sum(data$geneTotals == 0)
  paste0(
    .counted(data$dim[1L], "gene"),
    if (empty > 0L) paste0(" (", .number(empty), " without counts)"),
    " x ",
    .counted(data$dim[2L], "cell"),
    if (!is.null(data$block)) paste0(" in ", .counted(nlevels(data$block), "block")),
    if (!is.null(data[["fromReads"]])) ", scaled from reads"
  )
}
