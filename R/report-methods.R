# The report's methods paragraph. Its sources are the entries of inst/CITATION, by key.

.methodSentences <- list(
  local = list(
    text = paste(
      "Counts were denoised by a negative-binomial posterior whose prior comes from each cell's neighbours,",
      "which builds on SCRIBE and DEWAKSS"
    ),
    keys = c("scribe", "dewakss")
  ),
  posterior = list(
    text = "A negative-binomial model of true transcript counts and their capture was fitted, after SCRIBE",
    keys = "scribe"
  ),
  dewakss = list(
    text = "Cells were averaged with their neighbours, on the graph that DEWAKSS found to predict them best",
    keys = "dewakss"
  ),
  decipher = list(text = "Cells were modelled by Decipher, an autoencoder with two latent spaces", keys = "decipher"),
  vae = list(text = "Cells were modelled by a negative-binomial variational autoencoder, after scVI", keys = "scvi"),
  trajectories = list(
    text = "Trajectories were drawn through the centroids of clusters in Decipher's map, and genes decoded along them",
    keys = "decipher"
  ),
  abundance = list(
    text = paste(
      "Each sample's density in the embedding was estimated as in scvi-tools, and the samples' shares of each cell's",
      "neighbourhood were compared by moderated t statistics, with Benjamini-Hochberg adjustment where there were",
      "replicates"
    ),
    keys = c("density", "moderation")
  ),
  limpidComparison = list(
    text = "Denoisers were scored by the Poisson likelihood of held-out molecules",
    keys = "heldout"
  ),
  limpidPCs = list(
    text = "Numbers of principal components were compared by molecular cross-validation",
    keys = "heldout"
  )
)

.reportMethods <- function(stored, results) {
  fits <- Filter(function(result) inherits(result, "limpidFit"), results)
  used <- c(
    lapply(c(stored$results, stored$fits, stored$embeddings, fits), `[[`, "method"),
    names(Filter(length, stored)),
    lapply(results, class)
  )
  version <- stats::na.omit(c(unlist(lapply(stored$fits, `[[`, "packageVersion")), getNamespaceVersion("limpid")))
  sentences <- c(
    list(list(text = paste("The analysis used the R package limpid", toString(unique(version))), keys = "limpid")),
    .methodSentences[names(.methodSentences) %in% unlist(used)]
  )
  keys <- unique(unlist(lapply(sentences, `[[`, "keys")))
  entries <- utils::citation("limpid")
  list(
    .tag("p", lapply(sentences, function(one) c(one$text, " [", toString(sort(match(one$keys, keys))), "]. "))),
    .tag("ol", lapply(match(keys, unlist(entries$key)), function(index) .tag("li", .formatReference(entries[[index]]))))
  )
}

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
