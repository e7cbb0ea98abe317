# Against SCRIBE's output on fixed inputs, within the tolerances that come with it.

readReference <- function(file, ...) {
  utils::read.delim(sharedPath("reference", "posterior", file), check.names = FALSE, ...)
}

for (model in c("nbvcp", "zinbvcp")) {
  reference <- function() {
    column <- function(file, name) readReference(file)[[paste0(model, ".", name)]]
    globals <- jsonlite::read_json(sharedPath("reference", "posterior", "globals.json"))
    ofModel <- globals$fits[[model]]
    c(
      ofModel,
      list(
        counts = as.matrix(readReference("counts.tsv", row.names = 1L)),
        totalMolecules = globals$M0,
        known = knownPosterior(
          column("genes.tsv", "r"),
          1 / (1 + ofModel$theta),
          column("cells.tsv", "nu"),
          column("genes.tsv", "gate")
        ),
        map = list(
          r = column("genes.tsv", "map_r"),
          capture = column("cells.tsv", "map_nu"),
          gate = column("genes.tsv", "map_gate")
        )
      )
    )
  }

  test_that(paste(model, "denoises as SCRIBE does"), {
    given <- reference()
    expected <- readReference(paste0("denoised_", model, ".tsv"))
    of <- function(summary) {
      denoise(given$counts, given$known, summary, "molecules")[cbind(expected$gene, expected$cell)]
    }
    expect_lt(largestRelativeError(of("mean"), expected$mean), 1e-8)
    expect_lt(largestRelativeError(of("variance"), expected$variance), 1e-8)
    expect_identical(of("mode"), as.double(if (model == "zinbvcp") expected$exact_mode else expected$mode))
  })

  test_that(paste(model, "has NumPyro's log-likelihood"), {
    given <- reference()
    expect_lt(largestRelativeError(c(logLik(given$known, given$counts)), given$loglik), 1e-7)
  })

  test_that(paste(model, "finds the reference MAP"), {
    given <- reference()
    fit <- fitPosterior(given$counts, model, sharedP = TRUE, totalMolecules = given$totalMolecules, keepEmpty = TRUE)
    found <- coef(fit)
    tolerance <- c(nbvcp = 1e-4, zinbvcp = 1e-2)[[model]]
    expect_lt(largestRelativeError(unlist(found[c("r", "capture", "gate")]), unlist(given$map)), tolerance)
    expect_lt(largestRelativeError(1 / found$p - 1, given$map_theta), tolerance)
    expect_lt(largestRelativeError(c(logLik(fit)), given$map_loglik), 1e-7)
  })
}

test_that("a p for each gene keeps a marker out of the cells that lack it", {
  counts <- readShared("pbmc3k")
  train <- counts
  train@x <- as.double(withr::with_seed(1L, stats::rbinom(length(counts@x), counts@x, 0.8)))
  lacking <- train["LYZ", ] == 0
  share <- function(values) mean(values[lacking]) / mean(values)
  heldOut <- share(counts["LYZ", ] - train["LYZ", ])
  expect_lt(abs(share(linear(train, genes = "LYZ")) - heldOut), 0.05)
  expect_gt(share(linear(train, genes = "LYZ", sharedP = TRUE)), 5 * heldOut)
})
