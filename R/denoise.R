#' Denoise counts
#'
#' Replaces each count with an estimate of the expression behind it. By default the result is log-normalised as the
#' container does it, so it can stand in for `logcounts` or Seurat's `data`.
#'
#' Denoised values help to **show** genes, and [geneCorrelations()] to **correlate** them. They do not help clustering,
#' which is as good on the log counts. They share information between cells, so they are **never a basis for tests**,
#' not even summed into pseudobulk, or with `groups`: test the raw counts. [checkDenoised()] shows where a group's mean
#' was changed.
#'
#' Means are never zero, so Seurat's `DotPlot()` shows every gene as 100% expressed. Seurat 5's `VlnPlot()` needs
#' `layer = "data"` if the default assay was never normalised, and its default `FindVariableFeatures()` needs counts, so
#' run that on the raw assay.
#'
#' @section Scales:
#' * `"counts"`: expected counts at the cell's own depth. They are not rescaled to sum to that depth. For read
#'   counts they are reads; see [limpid-arguments].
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
#' local or DEWAKSS fit applies only to all its own counts, in any order: denoise, then subset.
#'
#' A fit that is stored in `x` knows its cells by their counts, whatever they are called. On a subset of them it gives
#' the values that it gives them in the whole, on the same scale; only fractional counts are rounded anew.
#'
#' @inheritParams limpid-arguments
#' @param method `"local"` (see [fitLocal()]), `"posterior"` ([fitPosterior()]), `"dewakss"` ([fitDewakss()]),
#'   `"decipher"` ([fitDecipher()]) or `"vae"` ([fitVae()]), fitted afresh with `...`; or a fit. Without `...`, the
#'   network of [runDecipher()] or [runVae()] is used as it is, if all the cells are among its own.
#'   [compareDenoisers()] shows which method suits your data.
#' @param summary What to report of each value's posterior: `"mean"`, `"mode"`, `"sample"` (one draw) or `"variance"`.
#'   With a pair such as `c("mean", "sample")`, the second applies to the zeros of gated models, so only the
#'   posterior takes one.
#' @param scale One of the scales below. By default `"log"` for means, and `"molecules"` otherwise.
#' @param genes The genes to return; all by default. This never changes a value. Naming one that a network is not
#'   fitted on is an error.
#' @param output `"dense"`, `"lazy"` (see [limpid-lazy]), `"hdf5"` (written to `path`), or `"auto"`: dense up to 500 MB,
#'   and lazy above. Seurat 4 holds only dense assays, so there `"auto"` is dense. Dense output is refused above
#'   `getOption("limpid.maxDense")`.
#' @param path For `output = "hdf5"`, a new file. The result reads from it, so keep it where it is, also after
#'   `SaveSeuratRds()`.
#' @param name The name of the new assay and, if given, of the stored fit. It may replace an earlier result and that
#'   result's fit, but nothing else; see [limpid-ledger]. Gene and cell columns of that result are kept, and
#'   Seurat's `scale.data` is not. For input that is not the RNA, the default is
#'   `"<assay>.denoised"`.
#' @param ... Passed to the function that fits `method`.
#' @param groups For the local method: one or two labels of the cells whose differences are kept, by default the
#'   object's own samples; `FALSE` for none. See [fitLocal()].
#' @param from In place of `method`, the name of a fit that is stored in `x`. By default it is applied to the assay
#'   that it came from.
#' @return For a matrix, the genes x cells result. For a container, `x` with the result as a new assay and the fit kept
#'   for [getFit()]. A `SingleCellExperiment` holds a result for some `genes` in `altExp(x, name)`. In Seurat the values
#'   are the assay's `data`; a dense draw of molecules fills its `counts` too. A network leaves the genes that it is not
#'   fitted on as observed; they are `FALSE` in the gene column `"<name>.fitted"`, of `rowData()` or of the new assay.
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
  groups = NULL,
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
  settings <- c(list(...), if (!is.null(groups)) list(groups = groups))
  chosen <- .chooseMethod(x, if (!missing(method)) method, from, settings)
  request <- .checkRequest(summary, scale, .traits(chosen$method))
  arguments <- c(list(genes = genes, output = output, name = name, path = path, depth = depth, block = block), settings)

  # All that can be refused without the counts is refused before they are read.
  input <- .openFor(chosen, x, session, assay, layer, depth, block)
  x <- input$container
  ledger <- .readLedger(x)
  rows <- .resolveGenes(genes, input, "genes")
  input <- .with(input, namedRows = .rowsIfNamed(genes, rows))
  output <- .chooseOutput(if (is.null(path)) output else "lazy", c(length(rows), input$nCells), .holdsLazy(x))
  name <- paste0(if (!isNamed) input$prefix, name)
  .checkAssayIsFree(x, ledger, name, session)
  marks <- .fittedColumn(chosen$method, name)
  x <- .freeGeneColumn(x, ledger, name, marks)
  .checkAssayTarget(x, input, name, rows)
  if (request$scale == "log" && !is.null(input$sizeFactors)) {
    .logScale(input)
  }

  fitted <- .obtainFit(chosen, input, ledger, session, assumeCounts)
  if ("sample" %in% request$summary) {
    request$seed <- session$seed()
  }
  result <- .applyFit(fitted$fit, fitted$input, rows, request, chosen$applied, output, session)
  values <- if (is.null(path)) result$values else .writeHdf5(stats::setNames(result[1L], name), path, session)[[1L]]
  if (!.isContainer(x)) {
    return(values)
  }

  # Only a draw of the molecules is fit to be normalised and modelled as counts.
  areCounts <- all(request$summary == "sample") && request$scale == "molecules"
  x <- .putAssay(x, input, name, values, rows, request$scale, areCounts, session)
  if (!is.null(marks)) {
    x <- .setGeneColumn(x, name, marks, rows %in% result$recipe$rows)
  }
  # The repeated call finds this fit stored, and would take the depths that its cells had in the whole.
  if (.isFit(chosen$method) && is.null(from) && !identical(fitted$fit$data$checksum, fitted$input$checksum)) {
    arguments["depth"] <- list(depth %||% result$depth)
  }
  arguments <- c(
    if (.isFit(chosen$method)) list(from = name) else list(method = chosen$method$method),
    request[c("summary", "scale")],
    list(assay = input$source, layer = input$layer, assumeCounts = assumeCounts, seed = session$seedSoFar()),
    arguments
  )
  record <- .recordResult(result, fitted$input, rows, arguments, session)
  record <- .withFile(
    c(record, request, list(method = fitted$fit$method), geneColumn = marks),
    if (!is.null(path)) values
  )
  fitName <- if (isNamed) name else chosen$storedAs %||% paste0(input$prefix, fitted$fit$method)
  ledger <- .noteFiles(ledger, input$matrix, fitted$input$unrounded$checksum)
  .writeLedger(x, .enterResult(ledger, name, record, fitted$fit, fitName, session))
}

# The gene column that says which genes of a result were denoised; NULL for a method that denoises all.
.fittedColumn <- function(method, name) if (.traits(method)$fitsSomeGenes) paste0(name, ".fitted")

# Takes away the gene column that an earlier result of this `name` wrote, and refuses to replace anyone else's.
.freeGeneColumn <- function(x, ledger, name, column) {
  for (own in unique(unlist(lapply(.recordsOf(x, ledger, "results", name), `[[`, "geneColumn")))) {
    x <- .setGeneColumn(x, name, own, NULL)
  }
  if (!is.null(column)) {
    .refuseToReplace(intersect(column, .geneColumnNames(x, name)))
  }
  x
}

.checkRequest <- function(summary, scale, traits) {
  scales <- traits$scales
  if (!is.character(summary) || !length(summary) %in% 1:2) {
    .refuse("summary", "one summary or a pair", summary)
  }
  summary <- unique(vapply(summary, .checkChoice, "", traits$summaries, "summary", USE.NAMES = FALSE))
  if (length(summary) > 1L && !traits$pairs) {
    .stop("The second of a pair in `summary` is for gated zeros, and this method has none. Give one summary.")
  }
  scale <- .checkChoice(scale %||% if (identical(summary, "mean")) scales[1L] else "molecules", scales, "scale")
  if ("variance" %in% summary && length(summary) > 1L) {
    .stop("`summary` cannot pair a variance with an estimate. Ask for the variance in a call of its own.")
  }
  if ("mode" %in% summary && scale != "molecules") {
    .stop("A mode is a number of molecules, and has no meaning on the {quoted(scale)} scale. Use
      `scale = \"molecules\"`.")
  }
  if ("variance" %in% summary && scale == "log") {
    .stop("A variance cannot be given on the \"log\" scale. Use `scale = \"molecules\"` or `\"counts\"`.")
  }
  list(summary = summary, scale = scale)
}

# list(values, recipe, cells, depth), where `cells` are the places of the input's cells in the recipe.
.applyFit <- function(fit, input, rows, request, applied, output, session) {
  lined <- .lineUp(fit, input, session)
  input <- lined$input
  rows <- lined$genes[rows]
  logScale <- if (request$scale == "log") .logScale(input)
  # A method that keeps some genes as observed reads the counts as they were given, and gives its values on their scale.
  keepsCounts <- .traits(fit)$fitsSomeGenes
  toReads <- if (!keepsCounts) .backToReads(input, request)
  recipe <- c(do.call(.recipe, c(list(fit, input, rows, request, session), applied)), toReads, logScale)
  origin <- list(fit$id, input$checksum, rows, request, logScale, recipe[["batch"]], input$block)
  attr(recipe, "id") <- .digest(c(origin, input$fromReads["perMolecule"]))
  counts <- (if (keepsCounts) input$readCounts) %||% input$counts
  values <- .realize(recipe, counts, .namesOf(input), rows, lined$cells, output, session)
  depth <- .depthAsGiven(input$givenDepth %||% input$cellTotals, input)[lined$cells]
  # What puts the observed counts on the result's scale.
  factors <- if (isTRUE(recipe[["freemanTukey"]])) .depthInMolecules(recipe$factors, input) else logScale$sizeFactors
  list(
    values = values,
    recipe = recipe,
    cells = lined$cells,
    depth = if (all(depth > 0)) depth,
    factors = factors[lined$cells],
    perMolecule = input$fromReads$perMolecule[lined$cells]
  )
}

# The field of a recipe that takes its values from molecules to reads; NULL if none is needed.
.backToReads <- function(input, request) {
  if (!is.null(input$fromReads) && request$scale %in% c("counts", "log")) {
    list(cellFactors = input$fromReads$perMolecule^(if ("variance" %in% request$summary) 2 else 1))
  }
}

.recordResult <- function(result, input, rows, arguments, session) {
  recipe <- result$recipe
  .newRecord(
    input,
    session,
    arguments,
    nGenes = length(rows),
    parameterSource = recipe[["parameterSource"]],
    logBase = recipe[["logBase"]],
    factors = result$factors,
    perMolecule = result$perMolecule,
    counts = .signCounts(input, rows),
    signature = .signMatrix(result$values, session, attr(recipe, "id"), result$cells)
  )
}
