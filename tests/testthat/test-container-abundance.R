cells <- plantedStates(cells = 40L)
variances <- matrix(seq(0.1, 1, length.out = 960L), 320L)

holding <- function(kind) {
  counts <- Matrix::sparseMatrix(rep(1:4, 80L), 1:320, x = 1, dimnames = list(letters[1:4], rownames(cells$points)))
  x <- if (kind == "Seurat") smallSeurat(counts) else SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  input <- .readCells(x)
  x <- .setCellColumns(x, input, cells[-1L])
  x <- .setEmbeddings(x, input, list(space = cells$points))
  .setEmbeddings(x, input, list(spaceVar = variances))
}

run <- function(x, sample = "sample", ...) runAbundance(x, sample, "condition", dimred = "space", ..., verbose = FALSE)

columnsOf <- function(x) as.list(.readCells(x)$cellColumns)

for (kind in c("SingleCellExperiment", "Seurat")) {
  test_that(paste("a", kind, "gets the numbers of the bare embedding, with the variances beside it"), {
    x <- holding(kind)
    bare <- abundanceOf(cells, covariates = data.frame(donor = cells$donor), variance = variances)
    result <- expect_silent(run(x, covariates = "donor"))
    expect_identical(
      columnsOf(result),
      c(columnsOf(x), stats::setNames(valuesOf(bare), paste0("abundance.", names(bare))))
    )
    densities <- sampleDensity(cells$points, cells$sample, variances)
    expect_identical(.embeddingIn(result, "abundance"), densities)
    expect_identical(sampleDensity(x, "sample", dimred = "space"), densities)
    expect_identical(summarizeAbundance(result, "state"), summarizeAbundance(bare, cells$state))
    expect_identical(plotDiffAbundance(result)$data, plotDiffAbundance(bare, cells$points)$data)

    formula <- runAbundance(
      x,
      "sample",
      NULL,
      "conditiontreated",
      "space",
      design = ~ donor + condition,
      verbose = FALSE
    )
    expect_equal(columnsOf(formula), columnsOf(result))
  })

  test_that(paste("in a", kind, "a result replaces its own, and follows subsets"), {
    x <- holding(kind)
    first <- run(x, cells$sample, at = 1:100)
    part <- summarizeAbundance(first[, cells$state == 2L], "state", verbose = FALSE)
    expect_equal(part[-1L], summarizeAbundance(first, "state")[2L, -1L], ignore_attr = TRUE)
    expect_identical(columnsOf(expect_silent(run(first))), columnsOf(run(x)))

    both <- run(first, contrast = c("control", "treated"), name = "reversed")
    expectRefusal(summarizeAbundance(both, "state"), "Choose one with `from`")
    expect_identical(unique(summarizeAbundance(both, "state", from = "reversed")$numerator), "control")
    expectRefusal(run(x, name = "space"), "no record of making")
    expectRefusal(runAbundance(x, "sample", "condition"), "it has: \"space\", \"spaceVar\"")
    expectRefusal(run(x, covariates = "age"), "names of cell columns")
    expectRefusal(plotDiffAbundance(x), "no result")
  })
}

test_that("results that were tested apart are not summarised together", {
  x <- holding("SingleCellExperiment")
  combined <- SingleCellExperiment::cbind(run(x[, c(TRUE, FALSE)]), run(x[, c(FALSE, TRUE)]))
  expectRefusal(summarizeAbundance(combined, "state"), "tested apart")
  expect_identical(summarizeAbundance(run(combined), "state")$cells, tabulate(cells$state))
})
