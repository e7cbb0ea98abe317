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
    capture <- rep(unname(capture), input$nCells)
  }
  .perCellNumbers(capture, input, .isCapture, "above 0 and at most 1", "capture")
}

.remarkOnAnchor <- function(settings, session) {
  .inform(session, "Numbers of molecules assume {numeral(settings$totalMolecules)} in a cell (`totalMolecules`).")
}

# The setting, or NULL where it was left to the default.
.checkTotalMolecules <- function(method) {
  if ("totalMolecules" %in% names(method$given)) .checkNumber(method$settings$totalMolecules, 1, 1e12, "totalMolecules")
}

.refuseIdleAnchor <- function(method) {
  isSkipped <- !identical(method$settings$capture, "anchor")
  .refuseIdle(isSkipped, "totalMolecules", method$given, "anchored captures", "use `capture = \"anchor\"`")
}

# A cell with more counts than molecules would have nothing left to estimate, so the default gives way.
.totalMoleculesFor <- function(method, depth) {
  method$settings$totalMolecules %||% max(method$defaults$totalMolecules, ceiling(1.25 * max(depth)))
}

# The centre of each cell's prior on its capture; NULL if that prior is flat. Without a session it does not warn.
.anchors <- function(settings, depth, session = NULL) {
  if (!identical(settings$capture, "anchor")) {
    return(NULL)
  }
  anchors <- depth / settings$totalMolecules
  if (!is.null(session) && any(anchors > 0.5)) {
    .warn(session, "The depth of {counted(sum(anchors > 0.5), 'cell')} (up to {numeral(round(max(depth)))}) is above
      half of `totalMolecules` ({numeral(settings$totalMolecules)}). Raise `totalMolecules`, and check that these are
      UMI counts.")
  }
  anchors
}
