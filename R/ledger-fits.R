# Fits in a container.

#' Get a fit out of a container
#'
#' [denoise()] keeps its fit in the object, under the method's name or under the `name` that it was given. If another
#' result still rests on the fit of that name, the new one is named after its assay.
#'
#' Given the name of an assay, this returns the fit that made it, or else an error. But a name that was given to
#' [runDecipher()] or [runVae()] always means that network; the fit of an assay of the same name is `"<name>.1"`. See
#' [limpid-ledger] for what is kept, and for objects that were subset or combined.
#'
#' @param x A `SingleCellExperiment` or `Seurat` object.
#' @param name The name of the fit, or of an assay that was made from it. It may be left out if there is one fit.
#' @return The fit.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), "posterior")
#' getFit(sce, "posterior")
#' @export
getFit <- function(x, name = NULL) .findFit(x, .readLedger(x), name, "name")$fit

#' What limpid keeps in an object
#'
#' Beside its assays, embeddings and cell columns, limpid keeps a ledger in `metadata(x)` or `Misc(x)`: the fits in
#' `limpid`, and records by name in `limpid.results`, `limpid.embeddings`, `limpid.trajectories` and
#' `limpid.abundance`. `limpid.files` notes the files that counts were read from.
#'
#' A record has the `arguments` of its call, with the seed, and the `warnings` that the call gave. So
#' `do.call(denoise, c(list(x), record$arguments))` repeats it, given a new `path` if it had one. Values for each
#' cell follow the cells' names; without those, and for genes given by position, the order must be as it was. A network
#' that was passed as `fit` is passed again as `getFit(x, name)`, and [rotateDecipher()] leaves its own arguments in the
#' embedding's `rotationArguments`.
#'
#' @section Results are known by their content:
#' Subset, reorder, rename, bind or merge the object as you like. Each result is then one of these, and
#' [writeReport()] says which.
#'
#' * **Current**, or a **subset**: it is plotted beside the observed values on its own scale, however the object was
#'   normalised since.
#' * **Combined** from results that were made apart: an assay is still plotted and exported. Whatever needs a single fit
#'   or test is an error.
#' * **Stale**: its counts, fit or embedding were replaced, or the columns of a test's model. It is never shown with the
#'   new ones.
#' * **Not limpid's**: you edited or replaced the values. limpid then neither replaces, describes nor exports them as
#'   its own.
#'
#' @section Limits:
#' * Seurat's `merge()` drops the ledger and the fits. The R session that wrote a result still recognises it after a
#'   merge; in another session it counts as yours, so remove it or choose another `name`.
#' * An assay that was cut to a few genes and a few cells at once needs the names of both to be recognised.
#' * Results that were saved in format 1 are known by their names alone, until they are made again.
#'
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 300), "posterior", sharedP = TRUE)
#' str(S4Vectors::metadata(sce)$limpid.results$denoised$arguments)
#' @name limpid-ledger
NULL

# list(name, fit): the stored fit that is meant, checked.
.findFit <- function(x, ledger, name, argument) {
  if (length(ledger$fits) == 0L) {
    .stop("`x` holds no fit. denoise() stores one in a SingleCellExperiment or a Seurat object, but not in a matrix.")
  }
  if (.isString(name) && name %in% setdiff(names(ledger$results), names(ledger$embeddings))) {
    found <- .fitsBehindResult(x, ledger, name)
  } else {
    name <- .chooseStored(name, unique(names(ledger$fits)), "fit", argument)
    found <- ledger$fits[names(ledger$fits) == name]
  }
  if (length(unique(found)) > 1L) {
    .stop("`x` holds {length(unique(found))} different fits for {quoted(name)}, one from each object that was combined.
      Take the fit from one of those objects, or fit again.")
  }
  list(name = names(found)[1L], fit = .checkFit(found[[1L]]))
}

.fitsBehindResult <- function(x, ledger, name) {
  holding <- .holding(x, ledger, "results", name, .session(verbose = FALSE))
  # The assay may be gone, and the name still be that of a fit.
  if (!holding$isOwn && name %in% names(ledger$fits)) {
    return(ledger$fits[names(ledger$fits) == name])
  }
  if (!is.null(holding$held)) {
    .requireOwn(holding, "denoise()")
  }
  records <- if (holding$isOwn) .recordsIn(holding) else holding$records
  fits <- lapply(records, .fitOf, ledger = ledger)
  if (any(lengths(fits) == 0L)) {
    .stop("The fit that made {quoted(name)} was replaced or removed since. Call denoise() again, or name a fit.")
  }
  stats::setNames(fits, vapply(records, `[[`, "", "fit"))
}

# The names of the fits that records rest on.
.fitsInUse <- function(ledger) as.character(unlist(lapply(ledger[.recordKinds], lapply, `[[`, "fit")))

.isStoredAs <- function(ledger, name, fit) {
  ids <- lapply(ledger$fits[names(ledger$fits) == name], function(stored) if (is.list(stored)) stored[["id"]])
  length(ids) > 0L && all(vapply(ids, identical, NA, fit$id))
}

# What the cells of `x` were called when a result of this fit was made; NULL if none tells.
.formerNames <- function(x, ledger, fit, session) {
  for (name in unique(names(Filter(function(record) identical(record[["fitId"]], fit$id), ledger$results)))) {
    holding <- .holding(x, ledger, "results", name, session)
    claim <- if (holding$isOwn && length(holding$claims) == 1L) holding$claims[[1L]]
    if (identical(claim$record[["fitId"]], fit$id) && identical(holding$held$cells, colnames(x))) {
      return(claim$record[["cells"]][claim$cells$places])
    }
  }
}

.replaceFit <- function(ledger, name, fit, session) {
  old <- ledger$fits[[name]]
  if (is.list(old) && !identical(old[c("method", "settings")], fit[c("method", "settings")])) {
    .inform(session, "The stored fit {quoted(name)} had other settings, and was replaced. Set `name` to keep both.")
  }
  .putEntry(ledger, "fits", name, fit)
}

.withFit <- function(record, name, fit) .with(record, fit = name, fitId = fit$id, fitSeal = fit$seal)

# Enters a result with its fit, which takes the `wanted` name unless something else rests on the fit that has it.
.enterResult <- function(ledger, name, record, fit, wanted, session) {
  earlier <- unlist(lapply(ledger$results[names(ledger$results) == name], `[[`, "fit"))
  ledger <- .putEntry(ledger, "results", name, NULL)
  inUse <- unique(.fitsInUse(ledger))
  if (wanted %in% inUse && !.isStoredAs(ledger, wanted, fit)) {
    wanted <- utils::tail(make.unique(c(inUse, name)), 1L)
  }
  # A stored copy stays, since it may have been rotated.
  if (!.isStoredAs(ledger, wanted, fit)) {
    ledger <- .replaceFit(ledger, wanted, fit, session)
  }
  if (!is.null(record$arguments[["from"]])) {
    record$arguments$from <- wanted
  }
  # A fit that was named after this result has no other use.
  spent <- setdiff(earlier[startsWith(as.character(earlier), name)], c(wanted, inUse))
  .putEntry(.putEntry(ledger, "fits", spent, NULL), "results", name, .withFit(record, wanted, fit))
}
