# Reading and turning the space that runDecipher() left in a container.

# list(name, fit, record, standing, isEdited, input, v, z), with `v` and `z` as they are stored: rotated. They must be
# the network's, unless they `mayBeEdited`.
.decipherSpace <- function(x, ledger, from, session, mayBeEdited = FALSE) {
  input <- .readCells(x)
  names <- unique(names(Filter(function(record) record$method == "decipher", ledger$embeddings)))
  if (length(names) == 0L) {
    remark <- if (.losesState(x)) " merge() drops the network; to keep using it, give it as `fit`."
    .stop("`x` holds no Decipher embedding with its network. Make one with runDecipher().{remark}")
  }
  name <- .chooseStored(from, names, "Decipher result", "from")
  # The counts are not needed, and may be far away.
  standing <- .judge(.holding(x, ledger, "embeddings", name, session))
  record <- .soleRecord(standing, "Call runDecipher() on the whole of it.")
  fit <- .fitOf(ledger, record)
  embeddings <- record$embeddings[c("v", "z")]
  if (is.null(fit) || !all(embeddings %in% .embeddingNames(x))) {
    .stop("The embeddings of {quoted(name)} were removed, or its fit was replaced after they were made. Run
      runDecipher() again, perhaps with a `fit`.")
  }
  fit <- .checkFit(fit)
  isEdited <- !all(.parts(embeddings) %in% standing$own)
  spaces <- lapply(embeddings, .readEmbedding, input)
  if (isEdited && !(mayBeEdited && ncol(spaces$v) == fit$settings$dimV)) {
    .requireOwn(standing, "runDecipher()")
  }
  input <- .with(input, source = record$source)
  c(list(name = name, fit = fit, record = record, standing = standing, isEdited = isEdited, input = input), spaces)
}

# Back to the network's own coordinates.
.unturn <- function(space) {
  .turnSpaces(space, list(matrix = t(space$fit$rotation$matrix), signs = space$fit$rotation$signs))
}

#' Align Decipher's axes with cell variables
#'
#' The orientation of `v` is arbitrary. This rotates it, and mirrors it if need be, so that its first axis follows `v1`
#' and its second follows `v2`. Each axis of `z` is then flipped to rise with `v`.
#'
#' The best of 100 angles is taken: the one with the greatest correlation between each variable and its own axis, less
#' the absolute correlation with the other axis. The network is not changed. The stored fit remembers the rotation, so
#' [predict()][limpidNetwork] puts new cells on the same map, and trajectories turn with the cells.
#'
#' @param x A `SingleCellExperiment` or `Seurat` object, after [runDecipher()].
#' @param v1,v2 Per cell: a number, or a factor whose levels are in order. Cells with `NA` are left out. One may be
#'   omitted.
#' @param v1Order,v2Order The labels of `v1` or `v2` in their order; cells with other labels are left out. Text with
#'   more than two values needs this.
#' @param from The `name` that was given to [runDecipher()], if there are several.
#' @return `x`, with its embeddings and its fit updated.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 300, nGenes = 200), epochs = 30)
#' sce <- rotateDecipher(sce, v1 = "pseudotime", v2 = "cellType", v2Order = c("fateA", "fateB"))
#' @export
rotateDecipher <- function(x, v1 = NULL, v2 = NULL, v1Order = NULL, v2Order = NULL, from = NULL) {
  ledger <- .readLedger(x)
  space <- .decipherSpace(x, ledger, from, .session(verbose = FALSE))
  if (ncol(space$v) != 2L) {
    .stop("Only a two-dimensional `v` can be rotated, and this one has {ncol(space$v)}. Fit with `dimV = 2`.")
  }
  targets <- list(.axisTarget(v1, v1Order, space$input, "v1"), .axisTarget(v2, v2Order, space$input, "v2"))
  if (all(lengths(targets) == 0L)) {
    .stop("Give `v1`, `v2` or both: the cell variables that the axes should follow.")
  }
  spaces <- .unturn(space)
  turn <- .bestRotation(spaces$v, targets)
  # A constant axis has no correlation, and keeps its sign.
  rises <- stats::cov(spaces$z, scale(.turn(spaces$v, turn)))
  rotation <- list(matrix = turn, signs = ifelse(rowSums(rises, na.rm = TRUE) < 0, -1, 1))
  fit <- .sealFit(.with(space$fit, rotation = rotation))
  ledger <- .putEntry(ledger, "fits", space$name, fit)
  arguments <- Filter(length, list(v1 = v1, v2 = v2, v1Order = v1Order, v2Order = v2Order, from = space$name))
  record <- .with(space$record, rotationArguments = .tieToCells(arguments, space$input))
  ledger <- .putEntry(ledger, "embeddings", space$name, .withFit(record, space$name, fit))
  spaces <- .labelSpaces(.turnSpaces(spaces, rotation)[c("v", "z")], space$input$cells)
  .turnEmbeddings(x, ledger, space$input, space$record$embeddings[c("v", "z")], spaces, space$standing$own)
}

# A number for each cell, NA for those that are left out; NULL if the axis has no variable.
.axisTarget <- function(values, order, input, argument) {
  orderArgument <- paste0(argument, "Order")
  if (is.null(values)) {
    return(if (!is.null(order)) .stop("`{orderArgument}` needs `{argument}`. Give both, or neither."))
  }
  values <- .perCell(values, input, argument)
  if (!is.null(order)) {
    if (!is.atomic(order) || anyNA(order) || length(unique(order)) < 2L) {
      .refuse(orderArgument, "a vector of two or more labels", order)
    }
    order <- unique(.labelText(order))
    values <- .labelText(values)
    .refuseUnknown(order, unique(values), orderArgument, "label", .say("`{argument}`"), "Check them.")
    values <- factor(values, order)
  } else if (is.character(values)) {
    values <- factor(values)
    if (nlevels(values) > 2L) {
      .stop("`{argument}` is text, which has no order. List its labels in order with `{orderArgument}`.")
    }
  }
  values <- as.double(values)
  if (any(is.infinite(values)) || length(unique(values[!is.na(values)])) < 2L) {
    .stop("`{argument}` must be finite and take at least two values. Use a variable that differs between cells.")
  }
  values
}

.bestRotation <- function(v, targets) {
  grid <- expand.grid(flip = c(1, -1), angle = seq(0, 2 * pi, length.out = 100L))
  axes <- list(
    rbind(cos(grid$angle), -sin(grid$angle)),
    rbind(grid$flip * sin(grid$angle), grid$flip * cos(grid$angle))
  )
  scores <- 0
  for (own in which(lengths(targets) > 0L)) {
    moments <- stats::cov(cbind(v, targets[[own]]), use = "complete.obs")
    correlation <- function(axis) {
      variances <- colSums(axis * (moments[1:2, 1:2] %*% axis)) * moments[3L, 3L]
      colSums(axis * moments[1:2, 3L]) / sqrt(pmax(variances, .Machine$double.xmin))
    }
    scores <- scores + correlation(axes[[own]]) - abs(correlation(axes[[3L - own]]))
  }
  vapply(axes, function(axis) axis[, which.max(scores)], double(2L))
}

#' Covariances of genes with Decipher's axes
#'
#' For each fitted gene, the covariance over cells of its imputed counts with each axis of `v` and of `z`. The genes at
#' either end of a column say what that axis stands for.
#'
#' Imputed counts are at each cell's own depth, so abundant genes have large covariances, and so does any axis that
#' follows depth. They are computed a block of cells at a time, and never held whole.
#'
#' @inheritParams rotateDecipher
#' @inheritParams limpid-arguments
#' @return A data frame with a row for each fitted gene: `gene` (its name, or else its row), `v1`, `v2`, `z1`, `z2` and
#'   so on.
#' @examples
#' sce <- runDecipher(mockCells(nCells = 300, nGenes = 200), epochs = 30)
#' covariances <- geneCovariances(sce)
#' head(covariances[order(-covariances$v1), 1:4])
#' @export
geneCovariances <- function(x, from = NULL, threads = NULL, verbose = NULL) {
  session <- .session(threads, verbose)
  ledger <- .readLedger(x)
  space <- .decipherSpace(x, ledger, from, session)
  if ("counts" %in% .standing(x, ledger, "embeddings", space$name, session)$changed) {
    .stop("`x` no longer holds the counts that {quoted(space$name)} was made from. Call runDecipher() again.")
  }
  input <- .readInput(x, session, space$record$source, space$record[["layer"]], assumeCounts = TRUE, fit = space$fit)
  input <- .recognize(space$fit, input, session)
  if (input$nCells < 2L) {
    .stop("A covariance needs at least 2 cells, but `x` has one. Use more cells.")
  }
  recipe <- .recipe(space$fit, input, integer(), NULL, session)
  axes <- do.call(cbind, .labelSpaces(space[c("v", "z")], space$input$cells))
  axes <- scale(axes[.rowsForCells(axes, input, "x"), , drop = FALSE], scale = FALSE) / (input$nCells - 1)
  show <- .progressBar(session, "Imputing", environment())
  covariances <- 0
  # Blocks of 16 MB.
  for (cells in split(seq_len(nrow(axes)), seq_len(nrow(axes)) %/% ceiling(2e6 / length(recipe$rows)))) {
    covariances <- covariances +
      .tile(recipe, input$counts, recipe$rows, cells, session) %*% axes[cells, , drop = FALSE]
    show(max(cells) / nrow(axes))
  }
  .geneTable(.fittedGenes(space$fit, .genesNow(space$fit, input, session)), covariances)
}

.geneTable <- function(genes, values) {
  data.frame(gene = genes, values, row.names = if (.areDistinctNames(genes)) genes)
}

# Names, or else rows.
.fittedGenes <- function(fit, names = fit$data$genes) names[fit$rows] %||% fit$rows

# What the input, if there is one, calls the genes of a fit's counts. Those that it has lost keep their names.
.genesNow <- function(fit, input, session) {
  mayBeSwapped <- length(input$genes) == fit$data$dim[1L] && !identical(input$genes, fit$data$genes)
  places <- if (mayBeSwapped || !all(input$genes %in% fit$data$genes)) .genesInFit(fit, input, session)
  if (is.null(places)) fit$data$genes else replace(fit$data$genes, stats::na.omit(places), input$genes[!is.na(places)])
}

# Where the genes of an opened or loaded input are in the fit, by their counts; NULL if those do not tell.
.genesInFit <- function(fit, input, session) {
  if (is.null(input[["counts"]])) {
    input <- .loadCounts(input, session, assumeCounts = TRUE, reads = "values")
  }
  (input$known %||% .findInFit(fit, input, session))$genes
}
