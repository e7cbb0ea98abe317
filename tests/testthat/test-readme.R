test_that("the README's example runs as written", {
  path <- test_path("..", "..", "README.md")
  skip_if_not(file.exists(path), "needs the source tree")
  lines <- readLines(path)
  first <- match("```r", lines)
  code <- lines[seq(first + 1L, first + match("```", lines[-seq_len(first)]) - 1L)]
  frame <- new.env()
  suppressMessages(eval(parse(text = code), frame))
  expect_identical(SummarizedExperiment::assayNames(frame$sce), c("counts", "truth", "denoised", "dewakss"))
})
