# Decipher and the VAE against their peers.

networkSets <- list(
  paul15 = c(type = "cluster"),
  kang_8donors_ctrl = c(type = "cell_type", batch = "donor"),
  cellbench_5lines = c(type = "cell_line_demuxlet", batch = "batch"),
  aml_vangalen = c(type = "CellType", batch = "sample")
)

# list(counts, type, batch, test), with 2,000 variable genes of a wide set. Neither side trains on the `test` cells.
networkInput <- function(set) {
  counts <- readSet(set)
  if (nrow(counts) > 5000L) {
    rownames(counts) <- seq_len(nrow(counts))
    spread <- Seurat::FindVariableFeatures(counts, verbose = FALSE)
    counts <- counts[sort(order(-spread[[grep("standardized", names(spread))]])[1:2000]), ]
  }
  rownames(counts) <- paste0("gene", seq_len(nrow(counts)))
  cells <- readTable(set, "cells.tsv")
  columns <- networkSets[[set]]
  set.seed(1L)
  list(
    counts = counts,
    type = cells[[columns[["type"]]]],
    batch = if ("batch" %in% names(columns)) as.character(cells[[columns[["batch"]]]]) else rep("all", nrow(cells)),
    test = seq_len(nrow(cells)) %in% sample(nrow(cells), nrow(cells) %/% 10L)
  )
}

runNetworkPeer <- function(model, input, epochs = 0L) {
  measurePython(
    "networks",
    input$counts,
    model = model,
    batch = input$batch,
    test = input$test,
    epochs = epochs,
    pins = "scvi"
  )
}

# Training a peer to its end takes minutes, so the result is kept beside its environment.
finishedPeer <- function(model, set, input, afresh = FALSE) {
  file <- file.path(Sys.getenv("LIMPID_CACHE"), "peer-scvi", paste0("finished-", model, "-", set, ".rds"))
  if (afresh || !file.exists(file)) {
    saveRDS(runNetworkPeer(model, input), file)
  }
  readRDS(file)
}

trainNetwork <- function(input, seed = 1L) {
  if (input$method == "vae") {
    fitVae(input$training, batch = input$batch[!input$test], seed = seed)
  } else {
    fitDecipher(input$training, seed = seed)
  }
}

withMethod <- function(input, model) {
  c(input, list(method = if (model == "SCVI") "vae" else "decipher", training = input$counts[, !input$test]))
}

# `result` is a peer's, or a fit.
networkScores <- function(result, input) {
  if (inherits(result, "limpidFit")) {
    loss <- networkLoss(result, input$counts[, input$test], input$batch[input$test])
    result <- c(stats::predict(result, input$counts), loss = loss, epochs = length(result$training$losses))
  }
  c(
    epochs = result$epochs,
    loss = result$loss,
    v = if (is.null(result$v)) NA else voteAccuracy(result$v, input$type),
    z = voteAccuracy(result$z, input$type),
    mixing = if (is.null(result$v)) batchMixing(result$z, input$batch) else NA
  )
}

# The time to a finished fit, with the embedding of all cells. The fit is its score.
timeNetwork <- function(input) {
  input$train <- trainNetwork
  work <- function(input) {
    fit <- input$train(input)
    stats::predict(fit, input$training)
    fit
  }
  measure(input, work, function(fit, input) fit, repeats = 1L)
}

networkTargets <- c(scdecipher = 20, Decipher = 12, SCVI = 20)

benchNetworksToTheEnd <- function() {
  reportRatios("Networks: trained to the end", "Epochs, test loss, accuracy in v and z: peer, then limpid")
  for (model in chosenSets(names(networkTargets))) {
    input <- withMethod(networkInput("paul15"), model)
    peer <- finishedPeer(model, "paul15", input, afresh = TRUE)
    ours <- timeNetwork(input)
    peer$score <- networkScores(peer, input)[c("epochs", "loss", "v", "z")]
    ours$score <- networkScores(ours$score, input)[c("epochs", "loss", "v", "z")]
    peer$score <- stats::na.omit(peer$score)
    ours$score <- stats::na.omit(ours$score)
    reportRatio(model, "paul15", peer, ours, networkTargets[[model]], digits = 5L)
  }
}

# SCVI always runs 400 epochs at these sizes. The other peers are granted an end as early as limpid's.
benchNetworksByEpoch <- function() {
  reportRatios("Networks: the peer's median epoch of five, multiplied (extrapolated)", "Epochs: peer, limpid")
  for (set in chosenSets(c("kang_8donors_ctrl", "aml_vangalen"))) {
    cells <- networkInput(set)
    for (models in list(c("scdecipher", "Decipher"), "SCVI")) {
      input <- withMethod(cells, models[1L])
      ours <- timeNetwork(input)
      ours$score <- length(ours$score$training$losses)
      for (model in models) {
        peer <- runNetworkPeer(model, input, epochs = 5L)
        peer$score <- if (model == "SCVI") 400L else ours$score
        peer$seconds <- peer$epoch * peer$score
        reportRatio(model, set, peer, ours, networkTargets[[model]])
      }
    }
  }
}

benchVaeQuality <- function() {
  columns <- c("Epochs", "Test loss", "Accuracy in v", "Accuracy in z", "Batch mixing")
  reportTable("VAE: quality; limpid's is the range over three seeds", c("Data", "Model", columns))
  show <- function(set, label, scores) {
    ranges <- Map(asplit(cbind(scores), 1L), c(0L, 1L, 3L, 3L, 3L), f = function(values, digits) {
      if (anyNA(values)) "" else paste(unique(formatC(range(values), digits, format = "f")), collapse = " to ")
    })
    reportRow(set, label, unlist(ranges))
  }
  for (set in chosenSets(c("cellbench_5lines", "kang_8donors_ctrl", "paul15"))) {
    input <- withMethod(networkInput(set), "SCVI")
    show(set, "SCVI", networkScores(finishedPeer("SCVI", set, input), input))
    show(set, "limpid", vapply(1:3, function(seed) networkScores(trainNetwork(input, seed), input), double(5L)))
  }
}

# With the validation cells of the authors' package, which reaches 1966.3, 0.659 and 0.728.
benchDecipherAcceptance <- function() {
  reportTable("Decipher on all of paul15", c("Seed", "Epochs", "Validation loss", "Accuracy in v", "Accuracy in z"))
  input <- networkInput("paul15")
  held <- scan(file.path(Sys.getenv("LIMPID_SHARED"), "reference/decipher/paul15_validation_rows.txt"), quiet = TRUE)
  input$test <- seq_along(input$test) %in% held
  for (seed in 1:3) {
    scores <- networkScores(fitDecipher(input$counts, validation = input$test, seed = seed), input)
    reportRow(seed, scores[["epochs"]], figure(scores[["loss"]], 5L), figure(scores[c("v", "z")]))
  }
}
