# Labels of the cells whose differences a denoiser is to keep.

.sampleColumns <- c("sample", "sample_id", "orig.ident")

# A data frame of one or two factors, named for where they came from; or NULL for none.
.resolveGroups <- function(groups, input) {
  if (is.null(groups)) {
    return(.ownSamples(input))
  }
  if (isFALSE(groups)) {
    return(NULL)
  }
  labels <- lapply(.listGroups(groups, input), .perCellLabels, input, "groups")
  for (label in labels) {
    if (nlevels(label) > max(input$nCells / 2, 2)) {
      .stop("`groups` has {counted(nlevels(label), 'value')} for {counted(input$nCells, 'cell')}, so most cells would be
        alone. Give labels such as the sample or the cell type; cut a continuous value into ranges.")
    }
  }
  .asGroupTable(Filter(function(label) .variesInBlocks(label, input), labels))
}

# A named list of per-cell arguments.
.listGroups <- function(groups, input) {
  if (is.data.frame(groups) || is(groups, "DataFrame")) {
    groups <- lapply(as.list(groups), stats::setNames, .givenRowNames(groups))
  } else if (is.character(groups) && (length(groups) != input$nCells || all(groups %in% names(input$cellColumns)))) {
    groups <- if (length(groups) <= 2L || all(groups %in% names(input$cellColumns))) as.list(groups) else list(groups)
  } else if (!is.list(groups) && !isTRUE(groups)) {
    groups <- list(groups)
  }
  if (!is.list(groups)) {
    .refuse("groups", "FALSE, or one or two labels: names of cell columns, or vectors in a list", groups)
  }
  if (!length(groups) %in% 1:2) {
    .stop("`groups` takes one or two labels, but has {numeral(length(groups))}. Give the sample and, if you like, the
      condition or the cell type.")
  }
  given <- names(groups) %||% character(length(groups))
  columns <- vapply(groups, function(label) if (.isString(label)) label else "groups", "")
  stats::setNames(groups, make.unique(ifelse(is.na(given) | !nzchar(given), columns, given)))
}

.asGroupTable <- function(labels) if (length(labels) > 0L) list2DF(labels)

.variesInBlocks <- function(labels, input) {
  codes <- as.integer(labels)
  any(vapply(.cellsByBlock(input$block, input$nCells), function(cells) any(codes[cells] != codes[cells[1L]]), NA))
}

# The first of the object's own labels that can stand for its samples.
.ownSamples <- function(input) {
  columns <- as.character(names(input$cellColumns))
  rank <- match(tolower(iconv(columns, "latin1", "ASCII")), .sampleColumns)
  columns <- columns[order(rank, !columns %in% .sampleColumns, na.last = NA)]
  candidates <- c(
    list("split layers" = .partsOfCells(input$container, input)),
    lapply(stats::setNames(nm = columns), function(column) {
      tryCatch(.perCell(column, input, "groups"), limpid_error = function(error) NULL)
    })
  )
  areSamples <- function(labels) {
    !anyNA(labels) && stats::median(tabulate(labels)) >= 10 && .variesInBlocks(labels, input)
  }
  .asGroupTable(utils::head(Filter(areSamples, lapply(Filter(Negate(is.null), candidates), .asLabels)), 1L))
}

.describeGroups <- function(groups) {
  each <- Map(names(groups), groups, f = function(name, labels) {
    .say("the {counted(nlevels(labels), 'group')} of {quoted(name)}")
  })
  paste(each, collapse = " and ")
}
