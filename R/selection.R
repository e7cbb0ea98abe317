# Arguments that refer to genes or cells.

# The positions of `wanted` among `available`, NA where absent. Ambiguous names are an error.
.matchNames <- function(wanted, available, argument, noun) {
  if (identical(wanted, available)) {
    return(seq_along(wanted))
  }
  found <- match(wanted, available)
  ambiguous <- wanted %in% available[duplicated(available)]
  if (anyNA(found) && noun == "gene") {
    # Seurat writes "_" and "|" in gene names as "-".
    respelled <- chartr("_|", "--", available)
    second <- match(chartr("_|", "--", wanted), respelled)
    second[second %in% found] <- NA
    ambiguous <- ambiguous | (is.na(found) & respelled[second] %in% respelled[duplicated(respelled)])
    found[is.na(found)] <- second[is.na(found)]
  }
  if (any(ambiguous)) {
    repeated <- unique(wanted[ambiguous])
    .stop(
      "`",
      argument,
      "` involves ",
      .counted(length(repeated), "name"),
      " that more than one ",
      noun,
      " has: ",
      .listSome(repeated),
      ". Make the ",
      noun,
      " names unique, or use positions."
    )
  }
  found
}

# The rows that `genes` picks, in its order.
.resolveGenes <- function(genes, input, argument) {
  total <- input$dim[1L]
  if (is.null(genes)) {
    return(seq_len(total))
  }
  if (is.factor(genes)) {
    genes <- as.character(genes)
  }
  if (is.atomic(genes) && anyNA(genes)) {
    .stop("`", argument, "` has ", .counted(sum(is.na(genes)), "missing value"), ". Remove them.")
  }
  rows <- if (is.character(genes)) {
    .rowsNamed(unname(genes), input$genes, argument)
  } else if (is.logical(genes) && length(genes) == total) {
    which(genes)
  } else if (is.numeric(genes) && all(genes == round(genes) & genes >= 1 & genes <= total)) {
    genes
  } else {
    .refuse(
      argument,
      paste0("gene names, positions from 1 to ", .number(total), ", or a logical vector that long"),
      genes
    )
  }
  if (length(rows) == 0L) {
    .stop("`", argument, "` selects no gene. Select at least one, or leave it out.")
  }
  as.integer(rows)
}

.resolveSubset <- function(subsetRow, input) {
  if (!is.null(subsetRow)) sort(unique(.resolveGenes(subsetRow, input, "subsetRow")))
}

.rowsNamed <- function(wanted, available, argument) {
  if (is.null(available)) {
    .stop("`", argument, "` gives names, but the genes of `x` have none. Set row names, or use positions.")
  }
  rows <- .matchNames(wanted, available, argument, "gene")
  if (anyNA(rows)) {
    unknown <- unique(wanted[is.na(rows)])
    .stop(
      "`",
      argument,
      "` has ",
      .counted(length(unknown), "name"),
      " not among the genes of `x`: ",
      .listSome(unknown),
      ". Check the spelling against the row names."
    )
  }
  rows
}

# One value for each gene (margin 1) or cell (margin 2) of the input, by name where the names are theirs.
.align <- function(values, input, margin, argument) {
  noun <- c("gene", "cell")[margin]
  wanted <- list(input$genes, input$cells)[[margin]]
  if (!is.null(names(values)) && !is.null(wanted)) {
    found <- .matchNames(wanted, names(values), argument, noun)
    if (!anyNA(found)) {
      return(unname(values[found]))
    }
    if (!all(is.na(found))) {
      .stop(
        "`",
        argument,
        "` is named, but lacks ",
        .counted(sum(is.na(found)), noun),
        " of `x`: ",
        .listSome(wanted[is.na(found)]),
        ". Add them, or drop the names to match by position."
      )
    }
  }
  if (length(values) != input$dim[margin]) {
    .stop(
      "`",
      argument,
      "` has ",
      .counted(length(values), "value"),
      ", but `x` has ",
      .counted(input$dim[margin], noun),
      ". ",
      if (length(values) == input$dim[3L - margin]) {
        c("That is the number of ", c("columns", "rows")[margin], ": if cells are in rows, transpose `x`.")
      } else {
        c("Give one value for each ", noun, ".")
      }
    )
  }
  unname(values)
}

# A per-cell argument: the name of a cell column, or a vector.
.perCell <- function(value, input, argument) {
  if (.isString(value) && (input$dim[2L] > 1L || value %in% names(input$cellColumns))) {
    if (!value %in% names(input$cellColumns)) {
      .stop(
        "`",
        argument,
        "` is ",
        .quote(value),
        ", which is not a cell column of `x` (it has: ",
        .listSome(as.character(names(input$cellColumns)), 10L),
        "). Name a column, or give one value for each cell."
      )
    }
    value <- unname(input$cellColumns[[value]])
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

# A factor without unused levels. Numbers are labels like any other.
.perCellLabels <- function(value, input, argument) {
  labels <- .perCell(value, input, argument)
  text <- as.character(labels)
  blank <- which(is.na(labels) | is.na(text) | !nzchar(trimws(text)))
  if (length(blank) > 0L) {
    .stop(
      "`",
      argument,
      "` is missing or empty for ",
      .counted(length(blank), "cell"),
      ": ",
      .listAt(blank, input$cells),
      ". Label them, or remove them."
    )
  }
  factor(labels, ordered = FALSE)
}

# A data frame that was given no row names still has numbers for them.
.givenRowNames <- function(table) if (!is.data.frame(table) || is.character(attr(table, "row.names"))) rownames(table)

# At most `most` positions, from the first to the last.
.evenlySpaced <- function(size, most) round(seq(1, size, length.out = min(size, most)))
