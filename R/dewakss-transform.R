#' The Freeman-Tukey transform of depth-normalised counts
#'
#' Scales each cell to the median depth, then takes `sqrt(x) + sqrt(x + 1) - 1`. That evens out Poisson noise and keeps
#' zeros, so the result stays sparse. It is what [fitDewakss()] smooths. With `block`, each block is scaled to its own
#' median, so the values cannot be compared between blocks.
#'
#' The inverse is `((t^2 - 1) / (2 * t))^2` with `t = y + 1`. The inverse of an *average* is too low for weak genes, so
#' for smoothed counts use `denoise(x, "dewakss", scale = "counts")`.
#'
#' @inheritParams limpid-arguments
#' @return A genes x cells `dgCMatrix`, whatever the class of `x`.
#' @examples
#' freemanTukey(mockCells(nCells = 50, nGenes = 100))[1:5, 1:5]
#' @export
freemanTukey <- function(
  x,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose)
  input <- .readInput(x, session, assay, layer, depth, block, assumeCounts, reads = "counts")
  factors <- .depthFactors(.depthOf(input), input$block)
  values <- .rewrite(.inMemory(input$counts, input$nonZeros, session), "freemanTukey", session, factors = factors)
  values@Dimnames <- list(input$genes, input$cells)
  values
}
