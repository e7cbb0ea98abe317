# The share of a cell's molecules that were captured, for the methods that report molecules.

.isCapture <- function(capture) capture >= 1e-12 & capture <= 1

.checkCaptureSetting <- function(capture, input) {
  if (is.character(capture) && (!isTRUE(capture %in% names(input$cellColumns)) || capture %in% c("anchor", "flat"))) {
    if (!isTRUE(capture %in% c("anchor", "flat"))) {
      .refuse("capture", "\"anchor\", \"flat\", a cell column or numbers", capture)
    }
    return(unname(capture))
  }
  if (is.numeric(capture) && length(capture) == 1L) {
    capture <- rep(unname(capture), input$dim[2L])
  }
  .perCellNumbers(capture, input, .isCapture, "above 0 and at most 1", "capture")
}

# A cell with more counts than molecules would have nothing left to estimate, so the default gives way.
.totalMoleculesFor <- function(settings, depth, export) {
  isDefault <- settings$totalMolecules == formals(export)$totalMolecules
  max(settings$totalMolecules, if (isDefault) ceiling(1.25 * max(depth)))
}

# The centre of each cell's prior on its capture; NULL if that prior is flat.
.anchors <- function(settings, depth, warn = TRUE) {
  if (!identical(settings$capture, "anchor")) {
    return(NULL)
  }
  anchors <- depth / settings$totalMolecules
  if (warn && any(anchors > 0.5)) {
    .warn(
      "The depth of ",
      .counted(sum(anchors > 0.5), "cell"),
      " (up to ",
      .number(round(max(depth))),
      ") is above half of ",
      "`totalMolecules` (",
      .number(settings$totalMolecules),
      "). Raise `totalMolecules`, and check that these are UMI counts."
    )
  }
  anchors
}

.remarkOnAnchor <- function(settings, session) {
  .inform(session, "Numbers of molecules assume ", .number(settings$totalMolecules), " in a cell (`totalMolecules`).")
}
