# Lining up the user's values with genes or cells.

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
    .stop("`{argument}` involves {counted(length(repeated), 'name')} that more than one {noun} has: {listed(repeated)}.
      Make the {noun} names unique, or use positions.")
  }
  found
}

# One value for each gene (margin 1) or cell (margin 2) of the input, by name where the names are theirs.
.align <- function(values, input, margin, argument) {
  noun <- c("gene", "cell")[margin]
  wanted <- list(input[["genes"]], input$cells)[[margin]]
  size <- c(input[["nGenes"]] %||% NA, input$nCells)
  if (!is.null(names(values)) && !is.null(wanted)) {
    found <- .matchNames(wanted, names(values), argument, noun)
    if (!anyNA(found)) {
      return(unname(values[found]))
    }
    if (!all(is.na(found))) {
      .stop("`{argument}` is named, but lacks {counted(sum(is.na(found)), noun)} of `x`: {listed(wanted[is.na(found)])}.
        Add them, or drop the names to match by position.")
    }
  }
  if (length(values) != size[margin]) {
    cure <- if (isTRUE(length(values) == size[3L - margin])) {
      .say("That is the number of {c('columns', 'rows')[margin]}: if cells are in rows, transpose `x`.")
    } else {
      .say("Give one value for each {noun}.")
    }
    .stop("`{argument}` has {counted(length(values), 'value')}, but `x` has {counted(size[margin], noun)}. {cure}")
  }
  unname(values)
}
