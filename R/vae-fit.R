#' Embed cells with a variational autoencoder
#'
#' A model in the style of scVI. An encoder gives each cell a normal posterior over `z`, and a decoder turns `z` and the
#' cell's batch into negative binomial counts. The encoder never sees the batch, so `z` is a space in which samples can
#' be compared, and new cells need no label to be embedded.
#'
#' The decoder can explain away whatever sets a batch apart, including biology: a state that occurs in only one batch
#' may be merged with its neighbours. Mixing is encouraged, not enforced.
#'
#' `denoise(x, "vae")` gives the decoder's expected counts, in each cell's own batch. With a finished fit, its `batch`
#' gives the batches of new cells, or names one batch in which to express all cells.
#'
#' @inheritSection fitDecipher Genes
#' @inheritSection fitDecipher Training
#' @inheritParams fitDecipher
#' @inheritParams limpid-arguments
#' @param dimZ The number of dimensions of the embedding, up to 256.
#' @param batch Per cell: a label, such as the sample, with at most 1,000 values.
#' @param name The name of the fit and of the embedding of means; the variances get `"Var"` added.
#' @param ... Passed to `fitVae()`.
#' @return `fitVae()` gives a fit; see [limpidNetwork] for its methods. `runVae()` gives the container, with the fit and
#'   with the posterior means and variances as the embeddings `"vae"` and `"vaeVar"`. For a matrix it gives
#'   `list(z, zVar)`.
#' @references Lopez et al. (2018). Deep generative modeling for single-cell transcriptomics. *Nature Methods* 15,
#'   1053-1058.
#' @examples
#' sce <- runVae(mockCells(nCells = 300, nGenes = 200), batch = "sample", epochs = 30)
#' head(SingleCellExperiment::reducedDim(sce, "vae"), 3)
#' sce <- denoise(sce, "vae")
#' @export
fitVae <- function(
  x,
  batch = NULL,
  dimZ = 10,
  epochs = 400,
  layersZ = 128,
  learningRate = 0.005,
  batchSize = 128,
  patience = 10,
  validation = 0.1,
  subsetRow = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  session <- .session(threads, verbose, seed, BPPARAM)
  method <- .vaeMethod(mget(.settingsIn(match.call()), environment()))
  .fitCounts(method, .openInput(x, session, assay, layer, depth), session, assumeCounts)
}

#' @rdname fitVae
#' @export
runVae <- function(
  x,
  fit = NULL,
  ...,
  name = "vae",
  assay = NULL,
  layer = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  arguments <- list(name = name, assay = assay, layer = layer, assumeCounts = assumeCounts, ...)
  session <- .session(threads, verbose, seed, BPPARAM)
  .runNetwork(x, .vaeMethod(list(...)), fit, c(z = "", zVar = "Var"), arguments, session)
}

.vaeMethod <- function(given = list()) .newMethod("vae", c("limpidVae", "limpidNetwork"), fitVae, given)

.describeMethod.limpidVae <- function(method) {
  list(
    title = "VAE",
    sentence = "Cells were modelled by a negative-binomial variational autoencoder, after scVI",
    sources = "scvi",
    figure = "The loss during training."
  )
}

.checkSettings.limpidVae <- function(method, input) {
  given <- method$settings[["batch"]]
  batch <- if (!is.null(given)) .perCellLabels(given, input, "batch")
  if (nlevels(batch) > 1000L) {
    .stop("`batch` has {counted(nlevels(batch), 'label')}; the limit is 1,000. Give labels, not measurements.")
  }
  c(list(batch = batch), .checkTraining(method$settings, input))
}

.fit.limpidVae <- function(method, input, session) {
  column <- method$given[["batch"]]
  .fitNetwork(method, input, session, c("dimZ", "layersZ"), batchColumn = if (.isString(column)) column)
}
