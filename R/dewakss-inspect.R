#' Inspect a DEWAKSS fit
#'
#' Methods for the result of [fitDewakss()].
#'
#' The fit also holds `cellErrors`, each cell's mean squared error under the best setting (`NaN` if it was not
#' scored), and `variances`, those of the PCs (by block, if there are blocks).
#'
#' @param object,x A fit. `getGraph()` also takes a container that holds one.
#' @param from The name of the fit in a container; see [getFit()].
#' @param ... Unused.
#' @return `as.data.frame()` gives a row for each setting tried: `block` (if any), `pcs`, `k`, `mode`, `decay`, `steps`,
#'   `mse`, `se`, `cells` (how many were scored), `sampled` (not all were) and `best`. In a sampled row, `mse` is the
#'   best MSE plus the paired difference from it on those cells, and `se` is the standard error of that difference.
#'
#'   `coef()` gives the chosen row, one for each block. `plot()` gives a ggplot of the MSE over the grid.
#'
#'   `getGraph()` gives the chosen graph for one step, whose rows sum to 1. From a fit it is a sparse cells x cells
#'   matrix. From a container it is ready to be stored there: a `SelfHits` for `colPair<-`, or a Seurat `Graph`.
#'   The container must hold all the fit's cells, in any order. Subsetting the cells of a stored graph loses edges.
#' @examples
#' sce <- mockCells(nCells = 400, nGenes = 400)
#' sce <- denoise(sce, "dewakss", pcs = c(5, 10, 20), k = c(10, 30, 90))
#' fit <- getFit(sce)
#' fit
#' head(as.data.frame(fit))
#' plot(fit)
#' SingleCellExperiment::colPair(sce, "dewakss") <- getGraph(sce)
#' @name limpidDewakss
NULL

#' @rdname limpidDewakss
#' @export
as.data.frame.limpidDewakss <- function(x, ...) .checkFit(x)$scores

#' @rdname limpidDewakss
#' @export
coef.limpidDewakss <- function(object, ...) {
  scores <- as.data.frame(object)
  `rownames<-`(scores[scores$best, setdiff(names(scores), c("cells", "sampled", "best"))], NULL)
}

#' @rdname limpidDewakss
#' @export
getGraph <- function(x, from = NULL) {
  ledger <- .readLedger(x)
  found <- if (.isFit(x)) list(fit = .checkFit(x)) else .findFit(x, ledger, from, "from")
  fit <- found$fit
  if (fit$method != "dewakss") {
    .stop("A {fit$method} fit has no single graph. Use a fit from fitDewakss().")
  }
  graph <- Matrix::t(fit$graph)
  if (.isFit(x)) {
    return(`dimnames<-`(graph, list(fit$data$cells, fit$data$cells)))
  }
  cells <- .fittedCellsIn(x, ledger, found$name, fit)
  .asGraph(x, `dimnames<-`(graph[cells, cells], list(colnames(x), colnames(x))))
}

# The fit's cell for each of the container's, which must be all of them.
.fittedCellsIn <- function(x, ledger, name, fit) {
  session <- .session(verbose = FALSE)
  claims <- .standing(x, .putEntry(ledger, "fits", name, fit), "fits", name, session)$claims
  cells <- if (length(claims) == 1L) claims[[1L]]$cells$places
  if (ncol(x) != fit$data$dim[2L] || !setequal(cells, seq_len(ncol(x)))) {
    .stop("The cells of `x` have changed since the fit. For the graph of the fitted cells, use getGraph(getFit(x)).")
  }
  cells
}

#' @rdname limpidDewakss
#' @export
print.limpidDewakss <- function(x, ...) {
  scores <- as.data.frame(x)
  cat(
    "DEWAKSS on ",
    .describeData(x),
    "\n",
    "Best of ",
    .counted(nrow(scores), "setting"),
    if (any(scores$sampled)) c(" (", sum(scores$sampled), " dropped after a sample of cells)"),
    ":\n",
    sep = ""
  )
  best <- coef(x)
  print(best[!vapply(best, anyNA, NA) & names(best) != "se"], row.names = FALSE)
  if (length(x$edges) > 0L) {
    cat(.describeEdges(x$edges), "\n", sep = "")
  }
  cat("The MSE chooses among settings; it does not show that denoising helped.\n")
  invisible(x)
}

#' @rdname limpidDewakss
#' @export
plot.limpidDewakss <- function(x, ...) {
  scores <- as.data.frame(x)
  axes <- c(k = "neighbours (k)", steps = "steps", pcs = "PCs", decay = "decay")
  varying <- function(columns) Filter(function(column) length(unique(scores[[column]])) > 1L, columns)
  shown <- TRUE
  # Only a few settings ran on to their best step, so the lines compare all at the first.
  if (is.null(x$settings$steps) && length(varying(c("k", "pcs"))) > 0L) {
    shown <- scores$steps == 1L
    axes <- axes[names(axes) != "steps"]
  }
  across <- c(varying(names(axes)), "steps")[1L]
  colour <- utils::head(setdiff(varying(intersect(c("pcs", "steps", "decay"), names(axes))), across), 1L)
  facets <- setdiff(varying(c("block", "mode", names(axes))), c(across, colour))
  scores$line <- if (length(colour) > 0L) factor(scores[[colour]]) else ""
  scores$scored <- factor(ifelse(scores$sampled, "a sample", "all cells"), c("all cells", "a sample"))
  ggplot2::ggplot(scores[shown, ], ggplot2::aes(.data[[across]], .data$mse, colour = .data$line)) +
    list(
      if (length(varying(across)) > 0L) ggplot2::geom_line(),
      ggplot2::geom_point(ggplot2::aes(shape = .data$scored)),
      ggplot2::geom_point(data = scores[scores$best, ], shape = 0, size = 5, colour = "black"),
      .logAxis("x"),
      ggplot2::scale_shape_manual(values = c("all cells" = 16, "a sample" = 1)),
      ggplot2::scale_colour_viridis_d(end = 0.9, guide = if (length(colour) > 0L) "legend" else "none"),
      if (length(facets) > 0L) {
        ggplot2::facet_wrap(facets, labeller = "label_both", scales = if ("block" %in% facets) "free_y" else "fixed")
      },
      ggplot2::labs(
        x = paste0(c(axes, steps = "steps")[[across]], ", log scale"),
        y = "mean squared error",
        colour = unname(axes[colour]),
        shape = "scored on"
      ),
      ggplot2::ggtitle(
        "DEWAKSS: the objective",
        paste0("The best setting is boxed (steps: ", toString(coef(x)$steps), ")")
      ),
      .plotTheme()
    )
}
