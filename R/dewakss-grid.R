# The grid of a DEWAKSS search, before and after it is scored.

.logSpaced <- function(from, to) as.integer(round(exp(seq(log(from), log(to), length.out = 10L))))

# Above half a million cells the largest `k` falls, so that the graphs stay within 4 GB.
.defaultGrid <- function(nCells) {
  list(pcs = .logSpaced(10, 200), k = unique(pmin(.logSpaced(5, 200), as.integer(max(1e8 %/% nCells, 5)))))
}

# One block's grid (NA where a setting does not apply), the largest `pcs` and `k` that it allows, and its share of what
# the user brought.
.planDewakss <- function(cells, settings, input) {
  if (!is.null(settings$graph) && !is.list(settings$graph)) {
    grid <- data.frame(pcs = NA_integer_, k = NA_integer_, mode = NA_character_, decay = NA_real_)
    return(list(grid = grid, affinities = .affinitiesWithin(settings$graph, cells, input)))
  }
  plan <- list(
    neighbors = if (!is.null(settings$graph)) .neighborsWithin(settings$graph, cells, input),
    embedding = if (!is.null(settings$dimred)) settings$dimred[cells, , drop = FALSE]
  )
  nGenes <- length(settings$subsetRow %||% input$geneTotals)
  holder <- if (is.null(input$block)) "`x`" else paste("block", .quote(input$block[cells[1L]]))
  size <- paste(holder, "has", .counted(length(cells), "cell"))
  plan$most <- list(pcs = ncol(plan$embedding) %||% max(min(length(cells), nGenes) - 1L, 1L), k = length(cells))
  reasons <- list(pcs = paste(size, "and", .counted(nGenes, "gene")), k = size)
  if (!is.null(plan$embedding)) {
    reasons$pcs <- paste("`dimred` has", .counted(plan$most$pcs, "column"))
  }
  defaults <- .defaultGrid(input$nCells)
  if (!is.null(plan$neighbors)) {
    plan$most$k <- nrow(plan$neighbors$index) + 1L
    reasons$k <- paste("`graph` lists", .counted(plan$most$k - 1L, "other cell"))
    defaults$pcs <- NULL
  }

  values <- list(pcs = NA_integer_)
  for (name in names(defaults)) {
    values[[name]] <- .fitWithin(settings[[name]], defaults[[name]], plan$most[[name]], name, reasons[[name]])
    if (is.null(settings[[name]]) && max(values[[name]]) < max(.defaultGrid(1L)[[name]])) {
      plan$shrunk <- c(plan$shrunk, paste0("`", name, "` up to ", max(values[[name]])))
    }
  }
  axes <- list(k = values$k, mode = settings$mode, decay = settings$decay, pcs = values$pcs)
  .checkMetric(settings$metric, axes$pcs)
  plan$grid <- expand.grid(axes, KEEP.OUT.ATTRS = FALSE, stringsAsFactors = FALSE)[c("pcs", "k", "mode", "decay")]
  plan
}

.checkGrid <- function(settings, nCells) {
  axes <- utils::modifyList(.defaultGrid(nCells), Filter(length, settings[c("pcs", "k", "mode", "decay", "steps")]))
  # What the user brings bounds the defaults.
  axes$pcs <- if (is.null(settings$graph)) unique(pmin(axes$pcs, ncol(settings$dimred) %||% Inf)) else 0L
  if (!is.null(settings$graph)) {
    axes$k <- if (is.list(settings$graph)) unique(pmin(axes$k, ncol(settings$graph$index) + 1L)) else 1L
  }
  if (prod(lengths(axes)) > 1e5) {
    .stop("The grid has over 100,000 settings. Use fewer values.")
  }
  k <- min(max(axes$k), nCells)
  if (as.double(k) * nCells > 1e9) {
    .stop("`k` goes up to {numeral(k)}, but the limit for these cells is {numeral(1e+09%/%nCells)}. Lower `k`.")
  }
  # Bytes: a listed neighbour and its edges, scores in both precisions, three terms a setting, and doubles.
  perCell <- c(
    graphs = 40 * k,
    components = 12 * max(axes$pcs),
    weights = 24 * prod(lengths(axes[c("k", "mode", "decay")])),
    errors = if (settings$exhaustive) 8 * prod(lengths(axes)),
    powers = 16 * max(axes$steps, 0)
  )
  .checkMemory(nCells * sum(perCell), "This search", "Lower `k`, `pcs` or `steps`, give them fewer values")
}

# With fewer PCs, all cells fall on one or two points.
.checkMetric <- function(metric, pcs) {
  least <- switch(metric, cosine = 2L, correlation = 3L, 1L)
  if (isTRUE(min(pcs) < least)) {
    .stop("The {metric} metric needs `pcs` of at least {least}. Use more, or another `metric`.")
  }
}

# The core counts neighbours without the cell itself, and wants a value even where it will not look.
.nativeGrid <- function(grid, settings) {
  filled <- Map(function(values, unused) replace(values, is.na(values), unused), grid, list(0L, 2L, "unweighted", 1))
  unname(Map(
    list,
    pcs = filled$pcs,
    others = filled$k - 1L,
    mode = filled$mode,
    decay = filled$decay,
    symmetrize = settings$symmetrize,
    bandwidth = settings$bandwidth
  ))
}

.scoreTable <- function(fit, plan) {
  scores <- fit$scores
  table <- data.frame(
    plan$grid[scores$setting, ],
    scores[c("steps", "mse", "se", "cells")],
    sampled = scores$cells < length(fit$cellErrors),
    best = seq_along(scores$mse) == fit$best
  )
  table[order(table$pcs, table$k, table$mode, table$decay, table$steps), ]
}

# Where the best setting is at an end of a searched range that could have been longer.
.gridEdges <- function(table, plan) {
  limits <- list(pcs = c(1L, plan$most$pcs), k = c(2L, plan$most$k), steps = 1L)
  if (!identical(table$mode[table$best], "unweighted")) {
    limits$decay <- double()
  }
  unlist(lapply(names(limits), function(name) {
    best <- table[[name]][table$best]
    end <- c("smallest", "largest")[which(range(table[[name]]) == best)]
    if (length(end) == 1L && !best %in% limits[[name]]) paste0("the ", end, " `", name, "` (", best, ")")
  }))
}

.describeEdges <- function(edges) {
  paste0(
    "The best setting is on the edge of the grid, at ",
    paste(edges, collapse = " and "),
    ". A wider grid may do better."
  )
}
