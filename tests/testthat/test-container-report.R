withEverything <- function(x) {
  truth <- smallCells()
  x <- smallDecipher(denoise(x, "dewakss", pcs = 4:5, k = 10, genes = 1:20, verbose = FALSE))
  x <- runTrajectory(x, truth$cellType, c("stem", "fateB"), verbose = FALSE)
  runAbundance(x, truth$sample, truth$condition, dimred = "decipherZ", verbose = FALSE)
}

test_that("either container's report shows every result of a subset, and draws no random number", {
  expected <- c(denoised = 2L, dewakss = 1L, decipher = 1L, decipher = 1L, trajectory = 2L, abundance = 1L)
  for (make in list(smallCells, smallSeurat)) {
    x <- withEverything(make())[, 1:80]
    # Any fit would draw its seed.
    withr::local_seed(1L)
    before <- .Random.seed
    page <- expect_silent(reportOf(x))
    expect_identical(.Random.seed, before)
    expect_identical(figuresByHeading(page), expected)
    expect_length(gregexpr("subset since: 80 of 90 cells", page)[[1L]], 4L)
    expect_false(grepl("(src|href)=\"(?!PNG|#)", page, perl = TRUE))
  }
})

test_that("a Seurat object's observed values are those of NormalizeData()", {
  x <- Seurat::NormalizeData(denoise(smallSeurat(), "posterior", verbose = FALSE), verbose = FALSE)
  shown <- plotDenoised(x, "gene007")$data
  expect_equal(shown$value, unname(c(layerOf(x, "RNA")["gene007", ], layerOf(x)["gene007", ])))
})

test_that("a user's document knits without Python, with Seurat loaded first, and shows no progress or notes", {
  skip_if_not_installed("Seurat")
  skip_if_not_installed("callr")
  skip_if_not_installed("rmarkdown")
  skip_if_not(rmarkdown::pandoc_available(), "needs pandoc")
  skip_on_os("windows")
  folder <- withr::local_tempdir()
  # The path as it is, less Python.
  programs <- list.files(strsplit(Sys.getenv("PATH"), ":", fixed = TRUE)[[1L]], full.names = TRUE)
  programs <- programs[!duplicated(basename(programs)) & !grepl("python", basename(programs))]
  dir.create(bin <- file.path(folder, "bin"))
  file.symlink(normalizePath(programs, mustWork = FALSE), file.path(bin, basename(programs)))
  writeLines(
    con = file.path(folder, "mine.Rmd"),
    c(
      "---\ntitle: Mine\noutput: rmarkdown::html_vignette\n---",
      "```{r, include = FALSE}\nlibrary(Seurat)\nlibrary(limpid)",
      "x <- CreateSeuratObject(SingleCellExperiment::counts(mockCells(600, 300)))\n```",
      "```{r, echo = FALSE}",
      "x <- runDecipher(denoise(x), epochs = 200, patience = 200, threads = 1)",
      "plotDenoised(x)",
      "writeReport(x, 'report.html')",
      "cat('Python:', any(nzchar(Sys.which(c('python', 'python3')))))\n```"
    )
  )
  render <- function(path) rmarkdown::render(path, quiet = TRUE)
  page <- callr::r(render, list(file.path(folder, "mine.Rmd")), env = c(callr::rcmd_safe_env(), PATH = bin))
  page <- readLines(page)
  expect_identical(grep("<pre", page, value = TRUE), "<pre><code>## Python: FALSE</code></pre>")
  expect_length(grep("<img", page), 1L)
  expect_true(file.exists(file.path(folder, "report.html")))
})
