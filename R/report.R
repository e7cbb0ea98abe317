#' Write a report of what an object holds
#'
#' Writes one HTML page with every result that limpid has stored in `x`: what was run and with which settings, a figure
#' or more for each result, and a methods paragraph with citations.
#'
#' Nothing is fitted, and R's random numbers are not used. The page holds its own figures, runs no script and needs no
#' network; writing it needs neither pandoc nor R Markdown. Names from the data appear as plain text.
#'
#' The page says how each result stands (see [limpid-ledger]), and what its call warned of. If one can no longer be
#' drawn, because its assay was removed, say, the page gives the reason in its place, and there is a warning. The file
#' gets its name only once it is whole.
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
    .perCell(by, input, "by")
  }
  standings <- .allStandings(x, .quiet(session))
  if (sum(lengths(standings), length(results)) == 0L) {
    .stop("`x` holds no result of limpid. Call denoise(), runDecipher(), runVae() or runAbundance() first.")
  }

  each <- function(kind, describe) {
    lapply(standings[[kind]], function(standing) {
      content <- function() {
        if (!is.null(standing[["error"]])) {
          stop(standing$error)
        }
        list(.reportNotes(standing), describe(x, standing, by, .quiet(session)))
      }
      .reportEntry(standing$name, content(), session)
    })
  }
  isComparison <- vapply(results, inherits, NA, "limpidComparison")
  hasVerdict <- any(isComparison, length(standings$results) > 0L)
  sections <- list(
    "What was run" = .reportOverview(standings),
    "Did denoising help?" = if (hasVerdict) .reportVerdicts(results[isComparison], session),
    "Denoised values" = each("results", .reportDenoised),
    "Fits" = each("fits", function(x, standing, ...) lapply(standing$records, .reportFit)),
    "Embeddings" = each("embeddings", .reportEmbedding),
    "Trajectories" = each("trajectories", .reportTrajectory),
    "Differential abundance" = each("abundance", .reportAbundance),
    "Further results" = .reportResults(results[!isComparison], session),
    "Methods" = .reportMethods(standings, results)
  )
  lead <- list(
    c(.counted(nrow(x), "gene"), " x ", .counted(input$nCells, "cell"), " in a ", class(x)[1L], " object. "),
    c("Written on ", format(Sys.Date()), " by limpid ", getNamespaceVersion("limpid"), ".")
  )
  page <- .htmlPage(title, lead, Filter(length, sections))
  .writeWhole(path, overwrite, function(draft) .writeBytes(charToRaw(page), draft))
  .inform(session, "The report is in {quoted(path)}.")
  invisible(path)
}

# By kind and by name. One that cannot be judged holds the `error`.
.allStandings <- function(x, session) {
  ledger <- .readLedger(x)
  lapply(stats::setNames(nm = c("fits", .recordKinds)), function(kind) {
    lapply(.recordNames(x, ledger, kind, session), function(name) {
      unreadable <- function(error) list(name = name, state = "unreadable", error = error)
      tryCatch(.standing(x, ledger, kind, name, session), limpid_error = unreadable)
    })
  })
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
