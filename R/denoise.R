#' Denoise counts
#'
#' Replaces each count with an estimate of the expression behind it. By default the result is log-normalised as the
#' container does it, so it can stand in for `logcounts` or Seurat's `data`.
#'
#' Denoised values suit plots, embeddings and clustering. They share information between cells, so **tests between
#' groups belong on the raw counts**, and correlation and network work on [drawCounts()] from a local fit. Means are
#' never zero, so Seurat's `DotPlot()` shows every gene as 100% expressed. Seurat 5's `VlnPlot()` needs
#' `layer = "data"` if the default assay was never normalised.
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
#' @param method `"local"` (see [fitLocal()]), `"posterior"` ([fitPosterior()]), `"dewakss"` ([fitDewakss()]),
#'   `"decipher"` ([fitDecipher()]) or `"vae"` ([fitVae()]), fitted afresh with `...`; or a fit. Without `...`, the
#'   network of [runDecipher()] or [runVae()] on the same counts is used as it is. [compareDenoisers()] shows which
#'   method suits your data.
#' @param summary What to report of each value's posterior: `"mean"`, `"mode"`, `"sample"` (one draw) or `"variance"`.
#'   With a pair such as `c("mean", "sample")`, the second applies to the zeros of gated models, so only the
#'   posterior takes one.
#' @param scale One of the scales below. By default `"log"` for means, and `"molecules"` otherwise.
#' @param genes The genes to return; all by default. This never changes a value.
#' @param output `"dense"`, `"lazy"` (see [limpid-lazy]), `"hdf5"` (written to `path`), or `"auto"`: dense up to 500 MB,
#'   and lazy above. Seurat 4 holds only dense assays, so there `"auto"` is dense. Dense output is refused above
#'   `getOption("limpid.maxDense")`.
#' @param path For `output = "hdf5"`, a new file. The result reads from it, so keep it where it is, also after
#'   `SaveSeuratRds()`.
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
  request <- .checkRequest(summary, scale, denoiser, denoiser$scales(chosen$settings))

  input <- .openForMethod(chosen, x, session, assay, layer, depth, block)
  adapter <- .adapterFor(x)
  rows <- .resolveGenes(genes, input, "genes")
  output <- .chooseOutput(if (is.null(path)) output else "lazy", c(length(rows), input$dim[2L]), adapter$holdsLazy())
  if (!isNamed) {
    name <- paste0(input$prefix, name)
  }
  .checkNameIsFree(x, adapter, name)
  adapter$checkTarget(x, input, name, rows)
  settings <- if (is.null(chosen$fit)) denoiser$check(chosen$settings, input)
  .loadCounts(input, session, assumeCounts, denoiser$reads(chosen$settings), chosen$fit)
  if (is.null(chosen$fit) && !is.null(denoiser$reuse) && ...length() == 0L) {
    chosen$fit <- denoiser$reuse(x, paste0(input$prefix, chosen$method), chosen$method, input, seed)
  }
  input$givenDepth <- input$givenDepth %||% .fittedDepth(chosen$fit, input)
  logScale <- if (request$scale == "log") adapter$logScale(input)

  fit <- chosen$fit %||% denoiser$fit(input, session, settings)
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

.checkRequest <- function(summary, scale, denoiser, scales) {
  if (!is.character(summary) || !length(summary) %in% 1:2) {
    .refuse("summary", "one summary or a pair", summary)
  }
  summary <- unique(vapply(summary, .checkChoice, "", denoiser$summaries, "summary", USE.NAMES = FALSE))
  if (length(summary) > 1L && !isTRUE(denoiser$pairs)) {
    .stop("The second of a pair in `summary` is for gated zeros, and this method has none. Give one summary.")
  }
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
