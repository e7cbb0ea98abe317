# The report's methods paragraph. Its sources are the entries of inst/CITATION, by key.

# Those of the denoisers come from .describeMethod().
.methodSentences <- list(
  trajectories = list(
    sentence = "Trajectories were drawn through cluster centroids in Decipher's map, and genes decoded along them",
    sources = "decipher"
  ),
  abundance = list(
    sentence = paste(
      "Each sample's density in the embedding was estimated as in scvi-tools, and the samples' shares of each cell's",
      "neighbourhood were compared by moderated t statistics, with Benjamini-Hochberg adjustment where there were",
      "replicates"
    ),
    sources = c("density", "moderation")
  ),
  limpidComparison = list(
    sentence = "Denoisers were scored by the Poisson likelihood of held-out molecules",
    sources = "heldout"
  ),
  limpidPCs = list(
    sentence = "Numbers of principal components were compared by molecular cross-validation",
    sources = "heldout"
  )
)

.formatReference <- function(entry) {
  authors <- sub(", others$", " et al.", toString(format(entry$author, include = c("given", "family"))))
  place <- c(entry$volume, if (!is.null(entry$number)) c("(", entry$number, ")"))
  link <- if (is.null(entry$doi)) entry$url else paste0("doi:", entry$doi)
  details <- c(if (length(place) > 0L) paste(place, collapse = ""), entry$pages, entry$note, link)
  list(
    c(authors, " (", entry$year, "). ", entry$title, ". "),
    if (!is.null(entry$journal)) list(.tag("i", entry$journal), if (length(details) > 0L) " "),
    c(toString(details), ".")
  )
}

.reportMethods <- function(standings, results) {
  own <- lapply(standings, Filter, f = function(standing) isTRUE(standing$isOwn))
  records <- unlist(lapply(unlist(unname(own), recursive = FALSE), `[[`, "records"), recursive = FALSE)
  described <- c(records, Filter(.isFit, results))
  used <- unlist(c(lapply(described, `[[`, "method"), names(Filter(length, own)), lapply(results, class)))
  version <- unique(c(unlist(lapply(described, `[[`, "packageVersion")), getNamespaceVersion("limpid")))
  known <- c(lapply(.methods(), function(method) .describeMethod(method())), .methodSentences)
  ours <- list(sentence = paste("The analysis used the R package limpid", toString(version)), sources = "limpid")
  sentences <- c(list(ours), known[names(known) %in% used])
  keys <- unique(unlist(lapply(sentences, `[[`, "sources")))
  entries <- utils::citation("limpid")
  list(
    .tag("p", lapply(sentences, function(one) c(one$sentence, " [", toString(sort(match(one$sources, keys))), "]. "))),
    .tag("ol", lapply(match(keys, unlist(entries$key)), function(index) .tag("li", .formatReference(entries[[index]]))))
  )
}
