#' Draw data sets of true counts
#'
#' Each data set is one draw of every true count from its posterior. Unlike means, draws keep the noise that the counts
#' could not remove. So draws from a local fit are the input for **correlations between genes and for networks**: run
#' the analysis on each, and see what varies between them. A posterior fit with one component takes genes to be
#' independent, so its draws correlate less than the raw counts do. **Tests between groups belong on the raw counts**,
#' since draws share information between cells just as means do.
#'
#' @inheritParams limpid-arguments
#' @inheritParams denoise
#' @param fit A fit of a method that can sample, or the name of one that is stored in `x`. It may be left out if `x`
#'   holds one fit.
#' @param n The number of data sets.
#' @param preserveCorrelations For a posterior fit: give each data set its own draw of the parameters, which all its
#'   entries share. A MAP fit takes those from Laplace's approximation, which needs `x` to be the fitted counts. With
#'   `FALSE` the first data set uses [coef()], and for a MAP fit so do all. These correlations come from the
#'   uncertainty of the parameters and fade as cells are added; they are not co-expression. Local fits and known
#'   parameters have no such uncertainty, so there it has no effect.
#' @param output As in [denoise()]. The limits apply to all data sets together.
#' @return A list of `n` genes x cells matrices of whole numbers of molecules, whatever the class of `x`. Its
#'   attribute `made` says how they were made, for [exportH5AD()].
#' @examples
#' sce <- mockCells(nCells = 200, nGenes = 300)
#' draws <- drawCounts(sce, fitLocal(sce), n = 3)
#' vapply(draws, function(molecules) cor(molecules[1, ], molecules[2, ]), 0)
#' @export
drawCounts <- function(
  x,
  fit = NULL,
  n = 1,
  preserveCorrelations = TRUE,
  genes = NULL,
  output = "auto",
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  n <- .checkWhole(n, 1L, .mostDraws)
  .checkFlag(preserveCorrelations)
  .openPath(environment(), session)
  chosen <- .chooseFit(x, fit)
  denoiser <- .denoisers()[[chosen$method]]
  if (!"sample" %in% denoiser$summaries) {
    .stop(
      "A ",
      .quote(chosen$method),
      " fit gives only means, so it cannot be drawn from. Use a local or posterior fit."
    )
  }
  input <- .openForMethod(chosen, x, session, assay, layer, depth, block)
  rows <- .resolveGenes(genes, input, "genes")
  output <- .chooseDrawsOutput(output, n, rows, input)
  .loadCounts(input, session, assumeCounts, denoiser$reads(chosen$settings), chosen$fit)
  input$givenDepth <- input$givenDepth %||% .fittedDepth(chosen$fit, input)

  request <- list(summary = "sample", scale = "molecules", seed = session$seed())
  drawer <- denoiser$drawer %||% .drawerOf(denoiser$recipe)
  recipeOf <- drawer(chosen$fit, input, rows, request, session, n, preserveCorrelations)
  sources <- vector("list", n)
  draws <- .eachDataSet(n, session, "Drawing", function(draw, session) {
    recipe <- c(list(method = chosen$method), recipeOf(draw))
    sources[draw] <<- list(recipe$parameterSource)
    .realize(recipe, input, rows, output, session)
  })
  structure(
    draws,
    made = c(request, list(method = chosen$method, source = input$source, parameterSource = unlist(sources)))
  )
}

# A method's `drawer` returns a function from the number of a data set to its recipe. This is the one for methods whose
# data sets differ in nothing but that number.
.drawerOf <- function(recipe) {
  function(fit, input, rows, request, session, ...) {
    function(draw) {
      session$notes <- session$notes && draw == 1L
      recipe(fit, input, rows, c(request, draw = draw - 1L), session)
    }
  }
}

.mostDraws <- 100000L

# A lazy data set has parameters of its own, for each gene and each cell.
.chooseDrawsOutput <- function(output, n, rows, input) {
  output <- .chooseOutput(output, c(length(rows), as.double(n) * input$dim[2L]))
  if (output == "lazy") {
    .checkMemory(16 * n * sum(as.double(input$dim)), .counted(n, "lazy data set"), "Ask for fewer")
  }
  output
}
