# Arguments that refer to genes.

.resolveGenes <- function(genes, input, argument) .pickGenes(genes, input$genes, input$nGenes, argument)

.rowsIfNamed <- function(genes, rows) if (is.character(genes) || is.factor(genes)) rows

.resolveSubset <- function(subsetRow, input) {
  if (!is.null(subsetRow)) sort(unique(.resolveGenes(subsetRow, input, "subsetRow")))
}

# The rows that `genes` picks, in its order, from a `total` with these `names`.
.pickGenes <- function(genes, names, total, argument) {
  if (is.null(genes)) {
    return(seq_len(total))
  }
  if (is.factor(genes)) {
    genes <- as.character(genes)
  }
  if (is.atomic(genes) && anyNA(genes)) {
    .stop("`{argument}` has {counted(sum(is.na(genes)), 'missing value')}. Remove them.")
  }
  rows <- if (is.character(genes)) {
    .rowsNamed(unname(genes), names, argument)
  } else if (is.logical(genes) && length(genes) == total) {
    which(genes)
  } else if (is.numeric(genes) && all(genes == round(genes) & genes >= 1 & genes <= total)) {
    genes
  } else {
    .refuse(argument, .say("gene names, positions from 1 to {numeral(total)}, or a logical vector that long"), genes)
  }
  if (length(rows) == 0L) {
    .stop("`{argument}` selects no gene. Select at least one, or leave it out.")
  }
  as.integer(rows)
}

.rowsNamed <- function(wanted, available, argument) {
  if (is.null(available)) {
    .stop("`{argument}` gives names, but the genes of `x` have none. Set row names, or use positions.")
  }
  rows <- .matchNames(wanted, available, argument, "gene")
  if (anyNA(rows)) {
    unknown <- unique(wanted[is.na(rows)])
    .stop("`{argument}` has {counted(length(unknown), 'name')} not among the genes of `x`: {listed(unknown)}. Check the
      spelling against the row names.")
  }
  rows
}
