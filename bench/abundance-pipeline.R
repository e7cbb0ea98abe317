# Whether a change that is there before the embedding is still there after it.

embedders <- list(
  "20 PCs" = function(counts, sample) logPcs(counts),
  "`runVae()`" = function(counts, sample) runVae(counts, seed = 1L, verbose = FALSE)$z,
  "`runVae(batch = sample)`" = function(counts, sample) runVae(counts, batch = sample, seed = 1L, verbose = FALSE)$z
)

# `state` has a level for each changed state; unchanged cells are NA. `direction` is 1 or -1 for each level.
reportPipeline <- function(title, counts, sample, group, state, direction) {
  truth <- log(prop.table(table(state, group, useNA = "ifany"), 2L))
  truth <- (truth[, "b"] - truth[, "a"])[seq_along(direction)]
  reportTable(
    paste0("Abundance, whole pipeline: ", title, " (mean effect, mean log ratio, share of cells called)"),
    c("Embedding", paste0(levels(state), " (", fixed(truth), ")"), "Other cells called", "AUROC: effect, log ratio")
  )
  for (name in names(embedders)) {
    result <- testExperiment(list(points = embedders[[name]](counts, sample), sample = sample, group = group))
    isFound <- result$fdr < 0.1 & sign(result$effect) == direction[state]
    reportRow(
      name,
      paste0(
        fixed(tapply(result$effect, state, mean)),
        ", ",
        fixed(tapply(result$logRatio, state, mean)),
        ", ",
        fixed(tapply(isFound, state, mean))
      ),
      fixed(mean(result$fdr[is.na(state)] < 0.1)),
      toString(fixed(vapply(
        lapply(result[c("effect", "logRatio")], if (all(direction > 0)) identity else abs),
        auroc,
        0,
        !is.na(state)
      )))
    )
  }
}

benchAbundancePipelineMock <- function() {
  cells <- mockCells(nCells = 6000L, nGenes = 1000L, nSamples = 8L, seed = 1L)
  cells <- cells[, cells$cellType != "rare" | cells$condition == "treated"]
  reportPipeline(
    "mockCells(), 4 v 4, the rare type in treated samples alone",
    SingleCellExperiment::counts(cells),
    cells$sample,
    ifelse(cells$condition == "treated", "b", "a"),
    factor(cells$cellType, c("rare", "fateB", "fateA")),
    c(1, 1, -1)
  )
}

benchAbundancePipelineDonors <- function() {
  cells <- readTable("kang_8donors_ctrl", "cells.tsv")
  set.seed(1L)
  group <- ifelse(cells$donor %in% sample(unique(cells$donor), 4L), "b", "a")
  state <- factor(cells$cell_type, c("FCGR3A+ Monocytes", "B cells"))
  chance <- rbind(a = c(0, 1), b = c(1, 0.25))[cbind(match(group, c("a", "b")), state)]
  kept <- is.na(state) | stats::runif(nrow(cells)) < chance
  reportPipeline(
    "kang_8donors_ctrl, 4 v 4, one type in one group alone and another thinned in it",
    readSet("kang_8donors_ctrl")[, kept],
    cells$donor[kept],
    group[kept],
    state[kept],
    c(1, -1)
  )
}

benchAbundancePipelineAml <- function() {
  cells <- readTable("aml_vangalen", "cells.tsv")
  reportPipeline(
    "aml_vangalen, 15 AML v 3 healthy",
    readSet("aml_vangalen", leastCells = 10L),
    cells$sample,
    ifelse(cells$condition == "AML", "b", "a"),
    factor(ifelse(endsWith(cells$CellType, "-like"), "malignant", NA)),
    1
  )
}
