#' Did denoising help? Compare denoisers on held-out molecules
#'
#' Hides a share of the molecules (see [splitMolecules()]), gives each denoiser the rest, and scores how well it
#' predicts the hidden ones. Every method gets the same split, and is set beside `"none"` (the counts as they are) and
#' `"gene means"` (one profile for all cells).
#'
#' Only genes that are seen in 10 cells or more are used. A method's values are cut off at zero and scaled so that each
#' cell sums to its expected number of held-out molecules, so their overall size does not matter. limpid's methods are
#' scored a tile at a time, and their result is never held whole.
#'
#' Read counts are scaled to molecules first (see [limpid-arguments]), and every method gets those. A molecule that
#' was amplified far more than most counts as several, which flatters methods that keep close to the counts. The plot
#' says that denoising helped only if the best method clearly beat both `"gene means"` and `"none"`.
#'
#' @section Reading the result:
#' * `gain`: the Poisson log likelihood of the held-out molecules above that of the gene means, in millinats for each
#'   molecule. **Choose by this.** Zero is no better than giving all cells one profile, and below zero is worse.
#'   On shallow cells `"none"` is far below zero, since each molecule that meets a zero costs it 13.8 nats.
#' * `se`: the standard error of `gain`, over cells. Methods rise and fall together, so compare two by `seToBest`: the
#'   standard error of the gap to the best method.
#' * `poissonLoss`: the mean of `y - v log(y + 1e-6)` over all entries, for predictions `y` and held-out counts `v`.
#' * `logMse`: the mean squared error of `log(1 + counts per 10,000)`, as published benchmarks give it. It rewards
#'   starving weak genes, so do not choose by it.
#' * `seconds`: the time to fit the method and to score it.
#' * `heldOut`: `FALSE` if the method was given an embedding or a graph. Those saw the hidden molecules, so its gain
#'   is too high.
#' * `error`: why a method failed. Its figures are then `NA`, and the others still run.
#'
#' @inheritParams limpid-arguments
#' @param methods A list, or a vector of names. Each entry is one of the following, and its row takes its name in the
#'   list, or else its method's.
#'   * The name of a method of [denoise()], which is fitted with its defaults, `depth`, `block` and `groups`.
#'   * A fit of `x`, which is fitted again on the training molecules with its own settings. Networks are fitted on all
#'     the genes scored.
#'   * A function that takes the training counts (a `dgCMatrix`) and returns a matrix of the same shape on a *linear*
#'     scale, so undo any logarithm or square root. It may be dense, sparse or a `DelayedMatrix`.
#' @param prop The share of molecules that the methods see, from 0.01 to 0.99.
#' @param groups For the entry `"local"`, as in [fitLocal()]: by default the object's own samples.
#' @param ... Unused.
#' @return A data frame with a row for each method; see below. `plot()` gives a ggplot of the gains.
#' @references Batson, Royer and Webber (2019). Molecular cross-validation for single-cell RNA-seq. *bioRxiv* 786269.
#' @examples
#' sce <- mockCells(nCells = 300, nGenes = 300)
#' pseudocount <- function(counts) as.matrix(counts) + Matrix::rowMeans(counts)
#' comparison <- compareDenoisers(sce, list("local", "posterior", pseudocount = pseudocount))
#' comparison
#' plot(comparison)
#' @export
compareDenoisers <- function(
  x,
  methods = c("local", "posterior", "dewakss"),
  prop = 0.9,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  assumeCounts = FALSE,
  groups = NULL
) {
  session <- .session(threads, verbose, seed)
  prop <- .checkNumber(prop, 0.01, 0.99)
  methods <- .nameMethods(methods)
  given <- Filter(Negate(is.null), list(groups = groups))
  .refuseIdle(!any(vapply(methods, identical, NA, "local")), "groups", given, "the entry \"local\"", "add that entry")
  input <- .openInput(x, session, assay, layer, depth, block)
  groups <- .resolveGroups(groups, input)
  split <- .with(.holdOut(.loadCounts(input, session, assumeCounts, "exact"), prop, session), groups = groups)
  # Notes on a fit that is thrown away would only mislead.
  quiet <- .quiet(session)

  baselines <- list(
    none = function() .score(split, quiet, sparse = split$input$counts),
    "gene means" = function() .score(split, quiet, profile = split$input$geneTotals)
  )
  contenders <- lapply(methods, function(method) {
    function() {
      score <- if (is.function(method)) .scoreFunction else .scoreMethod
      tryCatch(score(method, split, quiet), error = function(error) list(error = conditionMessage(error)))
    }
  })
  scores <- lapply(c(baselines, contenders), function(run) {
    started <- Sys.time()
    c(run(), seconds = as.double(Sys.time() - started, units = "secs"))
  })
  table <- .comparisonTable(scores, split)
  table$heldOut <- !table$method %in% names(Filter(.sawAllMolecules, methods))
  for (row in which(!is.na(table$error))) {
    .warn(session, "{quoted(table$method[row])} failed, and has no score: {table$error[row]}")
  }
  structure(table[c(setdiff(names(table), "error"), "error")], class = c("limpidComparison", "data.frame"))
}

.baselines <- c("none", "gene means")

.nameMethods <- function(methods) {
  if (is.function(methods) || inherits(methods, "limpidFit")) {
    methods <- list(methods)
  }
  if (!(is.list(methods) || is.character(methods)) || length(methods) == 0L) {
    .refuse("methods", "a list of method names, fits or functions", methods)
  }
  own <- vapply(methods, FUN.VALUE = "", USE.NAMES = FALSE, function(method) {
    if (is.function(method)) {
      "function"
    } else if (inherits(method, "limpidFit")) {
      .checkFit(method)$method
    } else if (.isString(method) && method %in% c(names(.methods()), .baselines)) {
      method
    } else {
      .refuse("methods", paste("a list of fits, functions or the names", .listSome(names(.methods()), Inf)), method)
    }
  })
  given <- names(methods) %||% own
  labels <- ifelse(is.na(given) | !nzchar(given), own, given)
  isExtra <- !own %in% .baselines
  stats::setNames(as.list(methods)[isExtra], make.unique(c(.baselines, labels[isExtra]), " ")[-(1:2)])
}

.sawAllMolecules <- function(method) {
  inherits(method, "limpidFit") && !is.null(method$settings[["dimred"]] %||% method$settings[["graph"]])
}

.comparisonTable <- function(scores, split) {
  byCell <- function(field) {
    vapply(scores, function(score) score[[field]] %||% rep(NA_real_, length(split$cells)), split$expected)
  }
  losses <- byCell("loss")
  perMolecule <- 1000 / sum(split$heldOut)
  errorOfSum <- function(terms) perMolecule * sqrt(nrow(terms)) * apply(terms, 2L, stats::sd)
  gains <- losses[, "gene means"] - losses
  data.frame(
    method = names(scores),
    gain = perMolecule * colSums(gains),
    se = errorOfSum(gains),
    poissonLoss = colMeans(losses) / length(split$rows),
    logMse = colMeans(byCell("squaredLogError")) / length(split$rows),
    seconds = vapply(scores, `[[`, 0, "seconds"),
    seToBest = errorOfSum(gains - gains[, which.max(colSums(gains))]),
    error = vapply(scores, function(score) score[["error"]] %||% NA_character_, ""),
    row.names = NULL
  )
}

#' @rdname compareDenoisers
#' @export
plot.limpidComparison <- function(x, ...) {
  if (!all(c("method", "gain", "se", "seToBest", "heldOut") %in% names(x)) || !any(is.finite(x$gain))) {
    .stop("`x` has lost columns or rows that the plot needs. Plot the result of compareDenoisers() as it is.")
  }
  table <- as.data.frame(x)[order(x$gain, na.last = FALSE), ]
  table$method <- factor(table$method, unique(table$method))
  kinds <- c(
    "better than gene means" = .palette[["blue"]],
    "no better" = "grey55",
    "not held out" = .palette[["orange"]]
  )
  table$kind <- factor(names(kinds)[ifelse(table$heldOut, 2L - (table$gain > 2 * table$se), 3L)], names(kinds))
  # The raw counts lose by so much that they would flatten the rest.
  lowest <- -max(abs(table$gain[table$method != "none"]), 1, na.rm = TRUE) / 2
  isCut <- !is.na(table$gain) & table$gain < lowest
  table$shown <- pmax(table$gain, lowest)
  table$label <- ifelse(is.na(table$gain), "failed", paste0(round(table$gain, 1L), ifelse(isCut, " (cut off)", "")))
  table$end <- pmax(table$shown + 2 * table$se * !isCut, 0, na.rm = TRUE)
  scored <- table[!is.na(table$gain), ]
  ggplot2::ggplot(table, ggplot2::aes(y = .data$method)) +
    list(
      ggplot2::geom_text(ggplot2::aes(.data$end, label = paste0("  ", .data$label)), hjust = 0, size = 3.3),
      ggplot2::geom_col(ggplot2::aes(.data$shown, fill = .data$kind), scored, width = 0.6, orientation = "y"),
      ggplot2::geom_errorbar(
        ggplot2::aes(xmin = .data$gain - 2 * .data$se, xmax = .data$gain + 2 * .data$se),
        table[!is.na(table$gain) & !isCut, ],
        width = 0.2,
        orientation = "y"
      ),
      ggplot2::geom_vline(xintercept = 0),
      ggplot2::scale_fill_manual(values = kinds, limits = force),
      ggplot2::scale_x_continuous(expand = ggplot2::expansion(c(0.02, 0.2))),
      ggplot2::labs(x = "gain over gene means (millinats per held-out molecule, with 2 standard errors)", y = NULL),
      ggplot2::labs(fill = NULL, title = .verdict(table)$title, subtitle = .verdict(table)$detail),
      .plotTheme(),
      ggplot2::theme(legend.position = "bottom")
    )
}

# The comparison in two sentences: list(title, detail).
.verdict <- function(table) {
  fair <- table[table$heldOut & !is.na(table$gain) & !table$method %in% .baselines, ]
  if (nrow(fair) == 0L) {
    return(list(title = "No method could be judged", detail = "Each failed, or had seen the held-out molecules."))
  }
  best <- fair[which.max(fair$gain), ]
  if (best$gain <= 2 * best$se) {
    return(list(title = "Denoising did not help", detail = "No method clearly beat giving all cells one profile."))
  }
  # The paired errors are to the top row, which may be one that was not held out.
  isBeaten <- function(rows) best$gain - rows$gain > 2 * (rows$seToBest + best$seToBest)
  raw <- table[table$method == "none", ]
  if (!all(isBeaten(raw))) {
    return(list(title = "Denoising did not help", detail = "No method clearly beat the counts as they are."))
  }
  isLevel <- !isBeaten(fair) & fair$method != best$method
  list(
    title = paste0(if (nrow(raw) > 0L) "Denoising helped; ", .quote(best$method), " did best"),
    detail = if (any(isLevel)) paste("Level with it:", .listSome(as.character(fair$method[isLevel])))
  )
}
