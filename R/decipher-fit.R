#' Embed cells with Decipher
#'
#' A two-level variational autoencoder. `z` holds a cell's state, and the log of its expression is linear in it. `v` is
#' a two-dimensional summary from which `z` is generated, so it serves as a map on which trajectories can be drawn.
#'
#' Decipher takes no batch covariate: conditions are meant to separate in `v`, and so do batches. To compare samples in
#' a shared space, use [runVae()]. After training, see [rotateDecipher()], [runTrajectory()] and [geneCovariances()];
#' `denoise(x, "decipher")` gives the imputed expression from the stored fit.
#'
#' @section Genes:
#' All genes with counts are fitted, up to 5,000. Of more, the 2,000 are taken whose log-normalised counts vary most,
#' beyond the trend with the mean, and a message says so. A cell's depth is its total over the fitted genes. [denoise()]
#' leaves the observed values of the other genes as they are, with a warning, and refuses one that `genes` names. In a
#' container, the gene column `"<name>.fitted"` beside the result is `FALSE` for them.
#'
#' @section Training:
#' Adam runs on batches of cells. After each epoch the validation cells are scored with a running average of the
#' weights. Training stops once that loss has hardly fallen for `patience` epochs, and the best average is kept.
#'
#' @inheritParams limpid-arguments
#' @param dimV,dimZ The dimensions of `v` and of `z`, up to 256.
#' @param beta The weight of `v`'s standard normal prior. Lower values let the map spread.
#' @param epochs The most passes over the cells.
#' @param layersV The sizes of the hidden layers from `v` to `z`.
#' @param layersZ The sizes of the hidden layers from `z` to the genes; `NULL` for none.
#' @param learningRate Adam's step size.
#' @param batchSize The cells in a step, up to 1,024.
#' @param patience The epochs without progress after which training stops.
#' @param validation The share of cells that is held out, up to 0.5; or per cell, whether it is. With none, all `epochs`
#'   are run.
#' @param subsetRow The genes to fit.
#' @param fit A finished fit, to be applied without training.
#' @param name The name of the fit, and the stem of the embeddings' names.
#' @param ... Passed to `fitDecipher()`.
#' @return `fitDecipher()` gives a fit; see [limpidNetwork] for its methods. `runDecipher()` gives the container, with
#'   the fit and the embeddings `"decipherV"`, `"decipherZ"` and `"decipherZVar"` (the posterior variances of `z`).
#'   Trajectories of a fit that it replaces are removed, with a warning. For a matrix it gives
#'   `list(v, z, zVar)`.
#' @references Nazaret et al. (2024). Joint representation and visualization of derailed cell states with Decipher.
#'   *bioRxiv*.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 300, nGenes = 200), epochs = 30)
#' plot(SingleCellExperiment::reducedDim(sce, "decipherV"), col = sce$cellType)
#' getFit(sce, "decipher")
#' @export
fitDecipher <- function(
  x,
  dimV = 2,
  dimZ = 10,
  beta = 0.1,
  epochs = 1000,
  layersV = 64,
  layersZ = NULL,
  learningRate = 0.008,
  batchSize = 64,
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
  method <- .decipherMethod(mget(.settingsIn(match.call()), environment()))
  .fitCounts(method, .openInput(x, session, assay, layer, depth), session, assumeCounts)
}

#' @rdname fitDecipher
#' @export
runDecipher <- function(
  x,
  fit = NULL,
  ...,
  name = "decipher",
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
  .runNetwork(x, .decipherMethod(list(...)), fit, c(v = "V", z = "Z", zVar = "ZVar"), arguments, session)
}

.decipherMethod <- function(given = list()) {
  .newMethod("decipher", c("limpidDecipher", "limpidNetwork"), fitDecipher, given)
}

.describeMethod.limpidDecipher <- function(method) {
  list(
    title = "Decipher",
    sentence = "Cells were modelled by Decipher, an autoencoder with two latent spaces",
    sources = "decipher",
    figure = "The loss during training."
  )
}

.checkSettings.limpidDecipher <- function(method, input) {
  settings <- method$settings
  c(
    list(
      dimV = .checkWhole(settings$dimV, 1L, 256L, "dimV"),
      beta = .checkNumber(settings$beta, 0, 1e3, "beta"),
      layersV = .checkLayers(settings$layersV, "layersV")
    ),
    .checkTraining(settings, input)
  )
}

.fit.limpidDecipher <- function(method, input, session) {
  rotation <- list(matrix = diag(method$settings$dimV), signs = rep(1, method$settings$dimZ))
  .fitNetwork(method, input, session, c("dimV", "dimZ", "beta", "layersV", "layersZ"), rotation = rotation)
}
