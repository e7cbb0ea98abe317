#' Rare programs: a few cells that raise a few genes together
#'
#' A handful of cycling cells, an interferon response or a weakly marked rare type is too small for a PCA, so neighbours
#' would smooth it away. [fitLocal()] searches what its prior leaves unexplained for such programs, and keeps them. This
#' lists them.
#'
#' A program has at least 3 cells, and a rise of about threefold or more. Rare types that the PCA already sees are kept
#' without being programs, so **an empty list does not mean that there are no rare cells**. A program may be technical,
#' such as doublets or stress. At most 30 are kept in each block, each with at most 100 genes.
#'
#' @param x A local fit, or a `SingleCellExperiment` or `Seurat` object that holds one. Of an object that was subset
#'   since, only the cells and genes that it still has are listed.
#' @param fit The name of a fit in `x`, or of an assay that was made from it. It may be left out if `x` holds one local
#'   fit.
#' @inheritParams limpid-arguments
#' @return A data frame with a row for each program, the best first:
#' * `block`, if the fit has blocks.
#' * `score`: the evidence, in natural log units. Counts without structure seldom reach 20, the least that is kept.
#' * `fold`: the molecules that the program's cells hold of its genes, over those expected without it.
#' * `cells` and `genes`: lists of names, or else of positions, the likeliest first.
#' @examples
#' counts <- SingleCellExperiment::counts(mockCells(nCells = 600, nGenes = 400, depth = 500, seed = 1))
#' weak <- order(Matrix::rowSums(counts))[101:115]
#' counts[weak, 1:6] <- counts[weak, 1:6] + 2
#' # These simple cells would leave spare components to see the program.
#' programs <- rarePrograms(fitLocal(counts, pcs = 3))
#' programs$score
#' programs$cells
#' @export
rarePrograms <- function(x, fit = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose)
  if (.isFit(x) && !is.null(fit)) {
    .stop("`x` is a fit already. Leave out `fit`.")
  }
  if (!.isFit(x) && !.isContainer(x)) {
    .refuse("x", "the result of fitLocal(), or an object that denoise() has stored one in", x)
  }
  stored <- if (!.isFit(x)) .storedLocalFit(x, fit)
  fit <- stored$fit %||% .checkFit(x)
  if (!inherits(fit, "limpidLocal")) {
    .stop("A {quoted(fit$method)} fit has no rare programs. Use denoise() with its default method, or fitLocal().")
  }
  if (is.null(fit$blocks[[1L]][["programs"]])) {
    .stop("This fit was made before limpid searched for rare programs. Fit the counts again.")
  }
  labels <- if (is.null(stored)) .fittedLabels(fit) else .currentLabels(x, stored, session)
  programs <- .stackBlocks(lapply(fit$blocks, .programTable, labels))
  programs <- programs[order(-programs$score), , drop = FALSE]
  `rownames<-`(programs[lengths(programs$cells) > 0L, , drop = FALSE], NULL)
}

# list(fit, origin).
.storedLocalFit <- function(x, name) {
  ledger <- .readLedger(x)
  local <- unique(names(Filter(function(fit) inherits(fit, "limpidLocal"), ledger$fits)))
  fit <- .findFit(x, ledger, name %||% if (length(local) == 1L) local, "fit")$fit
  list(fit = fit, origin = .originOf(ledger, fit))
}

# What to call each of the fit's `cells` and `genes`.
.fittedLabels <- function(fit) {
  data <- fit$data
  list(cells = data$cells %||% seq_len(data$dim[2L]), genes = data$genes %||% seq_len(data$dim[1L]))
}

# The same in an object that may have been changed since; NA for those that it has lost.
.currentLabels <- function(x, stored, session) {
  fit <- stored$fit
  input <- .readInput(x, session, stored$origin[["source"]], stored$origin[["layer"]], assumeCounts = TRUE, fit = fit)
  found <- .recognize(fit, input, session, .formerNames(x, .readLedger(x), fit, session))$known %||%
    .findInFit(fit, input, session) %||%
    .stop("The counts of `x` are no longer those that were fitted. Call denoise() again, or pass getFit(x) itself.")
  label <- function(names, places, size) (names %||% seq_along(places))[match(seq_len(size), places)]
  list(
    cells = label(input$cells, found$cells, fit$data$dim[2L]),
    genes = label(input$genes, found$genes, fit$data$dim[1L])
  )
}

.programTable <- function(block, labels) {
  present <- function(labels) labels[!is.na(labels)]
  table <- data.frame(score = vapply(block$programs, `[[`, 0, "score"), fold = vapply(block$programs, `[[`, 0, "fold"))
  table$cells <- lapply(block$programs, function(program) {
    copies <- block$repeats$cells[block$repeats$originals %in% program$cells]
    present(labels$cells[c(block$cells[program$cells], copies)])
  })
  table$genes <- lapply(block$programs, function(program) present(labels$genes[program$genes]))
  table
}
