containers <- list(SingleCellExperiment = smallCells, Seurat = smallSeurat)

for (kind in names(containers)) {
  test_that(paste("embeddings are written, replaced and removed in a", kind), {
    x <- containers[[kind]]()
    input <- .readCells(x)
    values <- matrix(sin(seq_len(270L)), 90L, dimnames = list(colnames(x), c("a b", "%s", "3")))
    values[2L, 1L] <- NA
    written <- expect_silent(.setEmbeddings(x, input, list(my.space = values)))
    expect_identical(.embeddingIn(written, "my.space"), values)
    expect_identical(.embeddingIn(written[, 3:9], "my.space"), values[3:9, ])

    replaced <- expect_silent(.setEmbeddings(
      written,
      input,
      list(my.space = unname(values[, 2L, drop = FALSE]))
    ))
    expect_identical(.readEmbedding("my.space", .readCells(replaced)), unname(values[, 2L, drop = FALSE]))
    expect_length(.embeddingNames(.setEmbeddings(replaced, input, list(my.space = NULL))), 0L)
    expect_length(.embeddingNames(.setEmbeddings(x, input, list(absent = NULL))), 0L)
  })

  test_that(paste("cell columns are written and removed in a", kind), {
    x <- containers[[kind]]()
    input <- .readCells(x)
    columns <- list(`a b.p` = rep(NA_real_, 90L), group = factor(rep(c("z", "y"), 45L), c("z", "y")))
    written <- expect_silent(.setCellColumns(x, input, columns))
    expect_identical(as.list(.readCells(written)$cellColumns[names(columns)]), columns)
    removed <- .setCellColumns(written, input, list(`a b.p` = NULL, group = NULL, absent = NULL))
    expect_identical(.readCells(removed)$cellColumns, input$cellColumns)
  })

  test_that(paste("only limpid's own annotations may be replaced in a", kind), {
    x <- containers[[kind]]()
    x <- .setEmbeddings(x, .readCells(x), list(space = matrix(as.double(1:180), 90L)))
    expectRefusal(.checkAnnotationsAreFree(x, embeddings = "space"), "no record of making")
    expectRefusal(.checkAnnotationsAreFree(x, columns = "sample"), "no record of making")
    expect_silent(.checkAnnotationsAreFree(x, c("space", "new"), c("sample", "other"), own = .parts("space", "sample")))
  })
}

test_that("cells are read from an object without counts, and not from a matrix", {
  x <- smallCells()
  SummarizedExperiment::assays(x) <- list()
  expect_identical(.perCellLabels("sample", .readCells(x), "sample"), x$sample)
  expectRefusal(.readCells(smallCounts()), "a SingleCellExperiment or a Seurat object")
})

test_that("annotations that a container cannot hold are refused", {
  expectRefusal(.checkAnnotationsAreFree(as(smallCells(), "SummarizedExperiment"), "space"), "cannot hold an embedding")
  x <- smallSeurat()
  expectRefusal(.checkAnnotationsAreFree(x, "my space"), "syntactic")
  expectRefusal(.checkAnnotationsAreFree(x, "sample", own = .parts("sample")), "another kind")
  expectRefusal(.checkAnnotationsAreFree(x, columns = "RNA", own = .parts(columns = "RNA")), "another kind")
})
