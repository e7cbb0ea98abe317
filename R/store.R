# Fits and records of results, kept inside the container as plain data.

.fitsKey <- "limpid"
.resultsKey <- "limpid.results"

.storedResults <- function(x) .adapterFor(x)$getState(x, .resultsKey)

.storedFits <- function(x) .adapterFor(x)$getState(x, .fitsKey)

# Unchecked; NULL if there is none of this name, or several from objects that were combined.
.soleFit <- function(x, name) {
  fits <- .storedFits(x)
  if (sum(names(fits) == name) == 1L) fits[[name]]
}

.putState <- function(x, adapter, key, name, value) {
  state <- adapter$getState(x, key)
  adapter$setState(x, key, c(state[names(state) != name], stats::setNames(list(value), name)))
}

.checkNameIsFree <- function(x, adapter, name) {
  .refuseToReplace(intersect(name, setdiff(adapter$namesInUse(x), names(.storedResults(x)))))
}

.storeFit <- function(x, adapter, name, fit, session) {
  old <- adapter$getState(x, .fitsKey)[[name]]
  denoiser <- if (.isString(old$method)) .denoisers()[[old$method]]
  if (!is.null(denoiser$identity) && identical(old[denoiser$identity], fit[denoiser$identity])) {
    return(x)
  }
  if (!is.null(old) && !identical(old[c("method", "settings")], fit[c("method", "settings")])) {
    .inform(session, "The stored fit ", .quote(name), " had other settings, and was replaced. Set `name` to keep both.")
  }
  if (!is.null(denoiser$release)) {
    x <- denoiser$release(x, adapter, name, session)
  }
  .putState(x, adapter, .fitsKey, name, fit)
}

#' Get a fit out of a container
#'
#' [denoise()] keeps its fit in the object, under the method's name or under the `name` that it was given.
#'
#' Fits are in `metadata(x)$limpid` or `Misc(x, "limpid")`. Beside them, `limpid.results` records how each assay was
#' made: its method, fit, summary, scale, log base, seed and cells. Subsetting the object leaves both whole; Seurat's
#' `merge()` drops them.
#'
#' @param x A `SingleCellExperiment` or `Seurat` object.
#' @param name The name of the fit, or of an assay that was made from it. It may be left out if there is one fit.
#' @return The fit.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), "posterior")
#' getFit(sce, "posterior")
#' @export
getFit <- function(x, name = NULL) .findFit(x, name, "name")[[1L]]

# The name of the one stored `noun` that is meant.
.chooseStored <- function(name, stored, noun, argument) {
  if (is.null(name) && length(stored) > 1L) {
    .stop(
      "`x` holds ",
      .counted(length(stored), noun),
      ": ",
      .listSome(stored, 10L),
      ". Choose one with `",
      argument,
      "`."
    )
  }
  if (!.checkString(name %||% stored, argument) %in% stored) {
    .stop(
      "`x` holds no ",
      noun,
      " named ",
      .quote(name),
      " (it has: ",
      .listSome(stored, 10L),
      "). Choose one with `",
      argument,
      "`."
    )
  }
  name %||% stored
}

# A list of one fit, named as it is stored.
.findFit <- function(x, name, argument) {
  fits <- .storedFits(x)
  stored <- unique(names(fits))
  if (length(stored) == 0L) {
    .stop("`x` holds no fit. denoise() stores one in a SingleCellExperiment or a Seurat object, but not in a matrix.")
  }
  if (.isString(name) && !name %in% stored) {
    name <- .storedResults(x)[[name]]$fit %||% name
  }
  name <- .chooseStored(name, stored, "fit", argument)
  found <- fits[names(fits) == name]
  if (!all(vapply(found, identical, NA, found[[1L]]))) {
    .stop(
      "`x` holds ",
      length(found),
      " different fits named ",
      .quote(name),
      ", one from each object that was combined. ",
      "Take the fit from one of those objects, or fit again."
    )
  }
  .checkFit(found[[1L]])
  found[1L]
}
