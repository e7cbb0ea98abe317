#' Write a report of what an object holds
#'
#' Writes one HTML page with every result that limpid has stored in `x`: what was run and with which settings, a figure
#' or more for each result, and a methods paragraph with citations.
#'
#' Nothing is fitted, and R's random numbers are not used. The page holds its own figures, runs no script and needs no
#' network; writing it needs neither pandoc nor R Markdown. Names from the data appear as plain text.
#'
#' The page says when cells or genes have been removed since a result was made. If a result can no longer be drawn,
#' because its assay was removed, say, the page gives the reason in its place, and there is a warning. The file gets its
#' name only once it is whole.
#'
#' @inheritParams limpid-arguments
#' @param x A `SingleCellExperiment` or `Seurat` object.
#' @param path The file to write.
#' @param results Results that are not stored in `x`: one, or a list whose names become headings. A result of
#'   [compareDenoisers()] answers whether denoising helped. Others may be fits, results of [choosePCs()] or
#'   [varianceSpectrum()], ggplots, or data frames, of which the first 50 rows are shown.
#' @param by Per cell: its cluster or type. It colours the embeddings, and abundance is summarised by it.
#' @param title The page's title.
#' @param overwrite Whether an existing file may be replaced.
#' @return `path`, invisibly.
#' @examples
#' sce <- denoise(mockCells(nCells = 200, nGenes = 200))
#' comparison <- compareDenoisers(sce, c("local", "posterior"))
#' path <- writeReport(sce, tempfile(fileext = ".html"), results = comparison)
#' if (interactive()) browseURL(path)
#' @export
writeReport <- function(
  x,
  path,
  results = NULL,
  by = NULL,
  title = "limpid report",
  overwrite = FALSE,
  verbose = NULL
) {
  session <- .session(verbose = verbose)
  input <- .readCells(x)
  if (missing(path)) {
    .stop("Give `path`: the file to write, such as \"report.html\".")
  }
  path <- path.expand(.checkString(path))
  .checkPaths(path, .checkFlag(overwrite))
  .checkString(title)
  results <- .checkReportResults(results)
  if (!is.null(by)) {
    .perCellLabels(by, input, "by")
  }
  stored <- .storedForReport(x)
  if (sum(lengths(stored), length(results)) == 0L) {
    .stop("`x` holds no result of limpid. Call denoise(), runDecipher(), runVae() or runAbundance() first.")
  }

  each <- function(kind, describe) {
    lapply(names(stored[[kind]]), function(name) .reportEntry(name, describe(x, name, stored[[kind]][[name]], by)))
  }
  isComparison <- vapply(results, inherits, NA, "limpidComparison")
  sections <- list(
    "What was run" = .reportOverview(stored, input),
    "Did denoising help?" = if (any(isComparison, length(stored$results) > 0L)) .reportVerdicts(results[isComparison]),
    "Denoised values" = each("results", .reportDenoised),
    "Fits" = each("fits", function(x, name, ...) .reportFit(getFit(x, name))),
    "Embeddings" = each("embeddings", .reportEmbedding),
    "Trajectories" = each("trajectories", .reportTrajectory),
    "Differential abundance" = each("abundance", .reportAbundance),
    "Further results" = .reportResults(results[!isComparison]),
    "Methods" = .reportMethods(stored, results)
  )
  lead <- list(
    c(.counted(input$dim[1L], "gene"), " x ", .counted(input$dim[2L], "cell"), " in a ", class(x)[1L], " object. "),
    c("Written on ", format(Sys.Date()), " by limpid ", getNamespaceVersion("limpid"), ".")
  )
  page <- .htmlPage(title, lead, Filter(length, sections))
  .writeWhole(path, overwrite, function(draft) .writeBytes(charToRaw(page), draft))
  .inform(session, "The report is in ", .quote(path), ".")
  invisible(path)
}

# Each kind of record, by name. Combined objects repeat names, of which the first is kept.
.storedForReport <- function(x) {
  stored <- list(
    results = .storedResults(x),
    fits = .storedFits(x),
    embeddings = .storedEmbeddings(x),
    trajectories = .storedTrajectories(x),
    abundance = .storedAbundance(x)
  )
  lapply(stored, function(records) records[!duplicated(names(records))])
}

# A list with a name for each entry, which may be empty.
.checkReportResults <- function(results) {
  isResult <- function(result) inherits(result, c("data.frame", "limpidFit", "ggplot")) || is(result, "DataFrame")
  if (is.null(results) || isResult(results)) {
    results <- if (is.null(results)) list() else list(results)
  }
  for (result in if (is.list(results)) results else list(results)) {
    if (!isResult(result)) {
      .refuse("results", "a data frame, a fit, a ggplot or a list of those", result)
    }
  }
  names <- names(results) %||% character(length(results))
  stats::setNames(results, replace(names, is.na(names), ""))
}

# One result under its name. One that can no longer be read should not cost the user all the others.
.reportEntry <- function(name, content) {
  content <- tryCatch(content, limpid_error = function(error) {
    if (inherits(error, "limpid_disk_error")) {
      stop(error)
    }
    .warn("The report cannot show ", if (nzchar(name)) .quote(name) else "a result", ": ", conditionMessage(error))
    .htmlNote(c("This cannot be shown: ", conditionMessage(error)))
  })
  list(if (nzchar(name)) .tag("h3", name), content)
}
