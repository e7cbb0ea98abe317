#' Denoise counts
#'
#' Replaces each count with an estimate of the expression behind it. By default the result is log-normalised as the
#' container does it, so it can stand in for `logcounts` or Seurat's `data`.
#'
#' Denoised values suit plots, embeddings and clustering. They share information between cells, so **tests between
#' groups belong on the raw counts**, and correlation and network work on [drawCounts()]. Means are never zero, so
#' Seurat's `DotPlot()` shows every gene as 100% expressed. Seurat 5's `VlnPlot()` needs `layer = "data"` if the
#' default assay was never normalised.
#'
#' @section Scales:
#' * `"counts"`: expected counts at the cell's own depth. They are not rescaled to sum to that depth.
#' * `"log"`: `"counts"`, log-normalised. For Seurat that is ln(1 + 10,000 counts / depth). Otherwise it is
#'   log2(1 + counts / size factor), with `sizeFactors(x)` as they are if present, or else depth over mean depth.
#' * `"molecules"`: the true number of transcripts. Its overall size rests on the assumed capture; see [fitPosterior()].
#' * `"input"`: for DEWAKSS, the values that were smoothed. Those are Freeman-Tukey values or, with
#'   `transform = "none"`, the input's own, and then there is no other scale.
#'
#' DEWAKSS gives only means, and no molecules. A mode needs `"molecules"`, and a variance refuses `"log"`. A draw on
#' `"counts"` or `"log"` is a draw of the expected count, so it is not a whole number.
#'
#' @section Reusing a fit:
#' A fit holds a checksum of its counts, so the same counts match with or without names. On other input, genes are
#' matched by name, and each gene that is returned must be in the fit. A slice of the fitted counts, if those are
#' whole and their cells named, keeps its captures; those of other cells are estimated, with the genes held fixed. A
#' local or DEWAKSS fit applies only to its own counts: denoise, then subset.
#'
#' @inheritParams limpid-arguments
#' @param method `"local"` (see [fitLocal()]), `"posterior"` (see [fitPosterior()]) or `"dewakss"` (see
#'   [fitDewakss()]), fitted afresh with `...`; or a fit. [compareDenoisers()] shows which suits your data.
#' @param summary What to report of each value's posterior: `"mean"`, `"mode"`, `"sample"` (one draw) or `"variance"`.
#'   With a pair such as `c("mean", "sample")`, the second applies to the zeros of gated models.
#' @param scale One of the scales below. By default `"log"` for means, and `"molecules"` otherwise.
#' @param genes The genes to return; all by default. This never changes a value.
#' @param output `"dense"`, `"lazy"` (see [limpid-lazy]), `"hdf5"` (written to `path`), or `"auto"`: dense up to 500 MB,
#'   and lazy above. Seurat 4 holds only dense assays, so there `"auto"` is dense. Dense output is refused above
#'   `getOption("limpid.maxDense")`.
#' @param path For `output = "hdf5"`, a new file. The result reads from it, so keep it where it is.
#' @param name The name of the new assay and, if given, of the stored fit. It may replace an earlier result, but
#'   nothing else. For input that is not the RNA, the default is `"<assay>.denoised"`.
#' @param ... Passed to the function that fits `method`.
#' @param from In place of `method`, the name of a fit that is stored in `x`. By default it is applied to the assay
#'   that it came from.
#' @return For a matrix, the genes x cells result. For a container, `x` with the result as a new assay and the fit kept
#'   for [getFit()]. A `SingleCellExperiment` holds a result for some `genes` in `altExp(x, name)`. In Seurat the values
#'   are the assay's `data`; a dense draw of molecules fills its `counts` too.
#' @examples
#' sce <- mockCells(nCells = 300, nGenes = 400)
#' sce <- denoise(sce)
#' SummarizedExperiment::assay(sce, "denoised")[1:3, 1:4]
#'
#' # More from the same fit: one draw of the true counts.
#' sce <- denoise(sce, from = "local", summary = "sample", name = "draw")
#' @export
denoise <- function(
  x,
  method = "local",
  summary = "mean",
  scale = NULL,
  genes = NULL,
  output = "auto",
  name = "denoised",
  ...,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  from = NULL,
  path = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL
) {
  session <- .session(threads, verbose, seed, BPPARAM)
  isNamed <- .checkString(name) != "denoised"
  path <- .checkOutputPath(output, path)
  .openPath(environment(), session)
  chosen <- .chooseMethod(x, if (!missing(method)) method, from, list(...))
  denoiser <- .denoisers()[[chosen$method]]
  request <- .checkRequest(summary, scale, denoiser$summaries, denoiser$scales(chosen$settings))

  if (is.null(assay) && is.null(layer)) {
    assay <- chosen$origin$source
    layer <- chosen$origin[["layer"]]
  }
  input <- .readInput(x, session, assay, layer, depth, block, assumeCounts, denoiser$reads(chosen$settings), chosen$fit)
  adapter <- .adapterFor(x)
  rows <- .resolveGenes(genes, input, "genes")
  output <- .chooseOutput(if (is.null(path)) output else "lazy", c(length(rows), input$dim[2L]), adapter$holdsLazy())
  if (!isNamed) {
    name <- paste0(input$prefix, name)
  }
  .checkNameIsFree(x, adapter, name)
  adapter$checkTarget(x, input, name, rows)
  input$givenDepth <- input$givenDepth %||% .fittedDepth(chosen$fit, input)
  logScale <- if (request$scale == "log") adapter$logScale(input)

  if (is.null(chosen$fit) && isTRUE(denoiser$reusable) && ...length() == 0L) {
    chosen$fit <- .reusableFit(x, paste0(input$prefix, chosen$method), chosen$method, input, seed)
  }
  fit <- chosen$fit %||% denoiser$fit(input, session, chosen$settings)
  if ("sample" %in% request$summary) {
    request$seed <- session$seed()
  }
  recipe <- do.call(denoiser$recipe, c(list(fit, input, rows, request, session), chosen$applied))
  recipe <- c(list(method = chosen$method), recipe, logScale)
  values <- .realize(recipe, input, rows, output, session)
  if (!is.null(path)) {
    values <- .writeHdf5(stats::setNames(list(values), name), path, session)[[1L]]
  }

  fitName <- if (isNamed) name else chosen$storedAs %||% paste0(input$prefix, chosen$method)
  record <- c(
    request,
    list(
      formatVersion = .formatVersion,
      method = chosen$method,
      fit = fitName,
      parameterSource = recipe$parameterSource,
      source = input$source,
      layer = input$layer,
      logBase = logScale$logBase,
      cells = input$cells,
      nCells = input$dim[2L]
    )
  )
  x <- adapter$write(x, input, name, values, rows, record, session)
  .putState(.storeFit(x, adapter, fitName, fit, session), adapter, .resultsKey, name, record)
}

# Each method gives:
#   export                                        its fit*() function, whose own arguments hold the defaults
#   fit(input, session, settings)                 the fit, from checked input and a list of those arguments
#   check(fit)                                    fails if the fit was damaged
#   recipe(fit, input, rows, request, session)    its part of the recipe
#   drawer(...)                                   optional; see .drawerOf()
#   reads(settings)                               the kind of input, as .readInput() takes it
#   summaries, scales(settings)                   what it can report; the first scale is the default for means
#   perCell                                       the settings that may hold a value for each cell
# and perhaps:
#   fitsSomeGenes                                 TRUE if genes outside `subsetRow` are not denoised
#   applies                                       further arguments of recipe(), which users may give with a fit
#   reusable                                      TRUE if a stored fit of the same counts serves a call without settings
.denoisers <- function() {
  list(
    local = .localDenoiser(),
    posterior = .posteriorDenoiser(),
    dewakss = .dewakssDenoiser(),
    decipher = .decipherDenoiser(),
    vae = .vaeDenoiser()
  )
}

# list(method, applied, settings, fit, storedAs, origin), where `fit` is NULL if one is still to be made. `origin`
# holds the assay and layer that a stored fit belongs to, and `applied` the arguments that came with a finished fit.
.chooseMethod <- function(x, method, from, arguments) {
  storedAs <- NULL
  origin <- NULL
  if (!is.null(from)) {
    if (!is.null(method)) {
      .stop("`from` names a stored fit, so `method` is not needed. Give one of the two.")
    }
    stored <- .findFit(x, from, "from")
    method <- stored[[1L]]
    storedAs <- names(stored)
    origin <- Find(function(result) identical(result$fit, storedAs), .storedResults(x), right = TRUE) %||% method$data
  }
  method <- method %||% formals(denoise)$method
  if (inherits(method, "limpidFit")) {
    .checkNoExtras(arguments, .denoisers()[[.checkFit(method)$method]]$applies, "With a finished fit, denoise()")
    return(list(
      method = method$method,
      applied = arguments,
      settings = method$settings,
      fit = method,
      storedAs = storedAs,
      origin = origin
    ))
  }
  if (!.isString(method) || !method %in% names(.denoisers())) {
    .refuse("method", paste("a fit, or one of", .listSome(names(.denoisers()))), method)
  }
  settings <- .defaultSettings(.denoisers()[[method]]$export)
  .checkNoExtras(arguments, names(settings), "denoise()")
  settings[names(arguments)] <- arguments
  list(method = unname(method), settings = settings)
}

.checkRequest <- function(summary, scale, summaries, scales) {
  if (!is.character(summary) || !length(summary) %in% 1:2) {
    .refuse("summary", "one summary or a pair", summary)
  }
  summary <- unique(vapply(summary, .checkChoice, "", summaries, "summary", USE.NAMES = FALSE))
  scale <- .checkChoice(scale %||% if (identical(summary, "mean")) scales[1L] else "molecules", scales, "scale")
  if ("variance" %in% summary && length(summary) > 1L) {
    .stop("`summary` cannot pair a variance with an estimate. Ask for the variance in a call of its own.")
  }
  if ("mode" %in% summary && scale != "molecules") {
    .stop(
      "A mode is a number of molecules, and has no meaning on the ",
      .quote(scale),
      " scale. Use `scale = \"molecules\"`."
    )
  }
  if ("variance" %in% summary && scale == "log") {
    .stop("A variance cannot be given on the \"log\" scale. Use `scale = \"molecules\"` or `\"counts\"`.")
  }
  list(summary = summary, scale = scale)
}
