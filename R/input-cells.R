# The cells of an input, and the arguments that refer to them. An input is a list that is never changed, and comes in
# three stages, each of which extends the last: cells (here), opened (input.R) and loaded (input-counts.R).

.newCells <- function(cells, nCells, cellColumns = NULL, container = NULL) {
  list(cells = cells, nCells = as.integer(nCells), cellColumns = cellColumns, container = container)
}

# For work that uses no counts.
.readCells <- function(x) {
  if (!.isContainer(x)) {
    .refuse("x", "a SingleCellExperiment or a Seurat object", x)
  }
  table <- .cellTable(x)
  .newCells(rownames(table), nrow(table), table, x)
}

.rowsAsCells <- function(table) .newCells(.givenRowNames(table), nrow(table))

# A per-cell argument: the name of a cell column, or a vector.
.perCell <- function(value, input, argument) {
  if (.isString(value) && (input$nCells > 1L || value %in% names(input$cellColumns))) {
    if (!value %in% names(input$cellColumns)) {
      .stop("`{argument}` is {quoted(value)}, which is not a cell column of `x` (it has:
        {listed(as.character(names(input$cellColumns)), 10L)}). Name a column, or give one value for each cell.")
    }
    value <- unname(input$cellColumns[[value]])
  }
  if (
    is.character(value) && length(value) %in% setdiff(2:5, input$nCells) && all(value %in% names(input$cellColumns))
  ) {
    .stop("`{argument}` names {counted(length(value), 'cell column')}, but takes one. Choose one, or paste them.")
  }
  if (is(value, "Rle")) {
    value <- S4Vectors::decode(value)
  }
  if (!is.atomic(value) || NCOL(value) > 1L) {
    .refuse(argument, "a column name, or a vector with one value for each cell", value)
  }
  .align(if (is.array(value)) c(drop(value)) else value, input, 2L, argument)
}

.perCellNumbers <- function(value, input, valid, expected, argument) {
  values <- .perCell(value, input, argument)
  if (is.numeric(values)) {
    names(values) <- input$cells
  }
  unname(.checkValues(values, valid, expected, argument))
}

# A label for each cell, none of which may be missing.
.perCellLabels <- function(value, input, argument) {
  labels <- .asLabels(.perCell(value, input, argument))
  blank <- which(is.na(labels))
  if (length(blank) > 0L) {
    .stop("`{argument}` is missing or empty for {counted(length(blank), 'cell')}: {listedAt(blank, input$cells)}. Label
      them, or remove them.")
  }
  labels
}

# Labels to show cells by. Those without one are a group of their own.
.asGroups <- function(values) {
  groups <- .asLabels(values)
  if (anyNA(groups)) {
    levels(groups) <- make.unique(c(levels(groups), "(no label)"))
    groups[is.na(groups)] <- levels(groups)[nlevels(groups)]
  }
  groups
}

# The positions that `cells` picks, in its order: names, positions, or a flag for each cell or a column of flags.
.resolveCells <- function(cells, input, argument) {
  all <- seq_len(input$nCells)
  if (.isString(cells) && !cells %in% input$cells && cells %in% names(input$cellColumns)) {
    cells <- .perCell(cells, input, argument)
  }
  picked <- if (is.null(cells)) {
    all
  } else if (is.character(cells) || is.factor(cells)) {
    .refuseUnknown(as.character(cells), input$cells, argument, "name", "`x`", "Check them against the column names.")
    .matchNames(as.character(cells), input$cells, argument, "cell")
  } else if (is.logical(cells) && length(cells) == input$nCells && !anyNA(cells)) {
    which(.perCell(cells, input, argument))
  } else if (is.numeric(cells) && all(cells %in% all)) {
    cells
  } else {
    expected <- .say("cell names, positions from 1 to {numeral(input$nCells)}, or TRUE or FALSE for each cell")
    .refuse(argument, expected, cells)
  }
  if (length(picked) == 0L) {
    .stop("`{argument}` selects no cell. Select at least one, or leave it out.")
  }
  as.integer(picked)
}
