cells <- denoise(smallCells(), "posterior", verbose = FALSE)

test_that("names from the data stay text", {
  names <- c(
    "<script>alert(1)</script>",
    "\"><img src=x> &amp;",
    "**bold** [link](x) $\\alpha$ \\input{x}",
    "`r stop('ran')` 100%s {stop('ran')} \\1",
    "Tj\u00e4rnberg \u7d30\u80de"
  )
  escaped <- c("&lt;script&gt;alert(1)&lt;/script&gt;", "&quot;&gt;&lt;img src=x&gt; &amp;amp;", names[3:5])
  x <- smallCells()
  rownames(x) <- paste(names, seq_len(nrow(x)))
  x$sample <- factor(x$sample, labels = c(names, "sixth"))
  x$condition <- factor(x$condition, labels = names[1:2])
  SingleCellExperiment::reducedDim(x, names[4L]) <- cbind(sin(1:90), cos(1:90))
  x <- denoise(x, "posterior", name = names[1L], block = "condition", verbose = FALSE)
  x <- runAbundance(x, "sample", "condition", dimred = names[4L], name = names[3L], verbose = FALSE)
  table <- stats::setNames(data.frame(1:2, row.names = names[1:2]), names[1L])
  # A graphics device may lack a glyph, and say so.
  page <- suppressWarnings(reportOf(x, stats::setNames(list(table), names[2L]), title = names[1L]))
  for (text in escaped) {
    expect_match(page, paste0("<td>", text, "</td>"), fixed = TRUE)
  }
  expect_false(grepl("<script|<img src=x", page))
  expect_identical(figuresByHeading(page), stats::setNames(c(2L, 1L, 1L, 0L), escaped[c(1L, 1L, 3L, 2L)]))
})

test_that("the report says whether denoising helped, or how to find out, and cites only what was used", {
  page <- reportOf(cells)
  expect_match(page, "results = compareDenoisers(x)", fixed = TRUE)
  expect_match(page, "model = &quot;nbvcp&quot;", fixed = TRUE)
  expect_match(page, "Razo-Mejia")
  expect_false(grepl("Batson|Nazaret|subset", page))

  comparison <- compareDenoisers(cells, "posterior", seed = 1L)
  page <- reportOf(smallCells(), list(comparison, rows = data.frame(n = 1:60)))
  expect_match(page, .asHtml(.verdict(comparison)$title), fixed = TRUE)
  expect_match(page, "Batson")
  expect_match(page, "The first 50 of 60 rows")
})

test_that("a result that was removed is named, and the rest is shown", {
  SummarizedExperiment::assay(cells, "denoised") <- NULL
  expect_warning(page <- reportOf(cells), "cannot show \"denoised\"", class = "limpid_warning")
  expect_match(page, "no longer holds the assay")
  expect_identical(figuresByHeading(page), c(denoised = 0L, posterior = 1L))
})

test_that("a file is replaced only when asked, and only by a whole report", {
  folder <- withr::local_tempdir()
  path <- file.path(folder, "100%d report.html")
  writeLines("mine", path)
  write <- function(result, ...) writeReport(smallCells(), path, result, ..., verbose = FALSE)
  expectRefusal(write(data.frame(a = 1)), "overwrite = TRUE")
  broken <- ggplot2::ggplot(data.frame(a = 1), ggplot2::aes(a, stop("broken"))) + ggplot2::geom_point()
  expect_error(write(broken, overwrite = TRUE), "broken")
  expect_identical(readLines(path), "mine")
  expect_identical(write(data.frame(a = 1), overwrite = TRUE), path)
  expect_identical(readLines(path, 1L), "<!DOCTYPE html>")
  expect_identical(list.files(folder, all.files = TRUE, no.. = TRUE), basename(path))
})

test_that("writeReport() refuses bad input", {
  path <- withr::local_tempfile()
  expectRefusal(writeReport(smallCounts(), path), "a SingleCellExperiment or a Seurat object")
  expectRefusal(writeReport(smallCells(), path), "holds no result")
  expectRefusal(writeReport(cells), "Give `path`")
  expectRefusal(writeReport(cells, file.path(path, "report.html")), "not a folder that can be written to")
  expectRefusal(writeReport(cells, path, results = list(1)), "`results` must be")
  expectRefusal(writeReport(cells, path, by = "absent"), "not a cell column")
  expect_false(file.exists(path))
})
