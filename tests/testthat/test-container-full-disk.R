# Runs `work(disk, leave, ...)` in another R, whose `disk` and temporary folder share a small file system.
# `leave(bytes)` fills all but that much of it. Gives the value, and fails unless that R also ends cleanly.
onSmallDisk <- function(work, ...) {
  skip_on_os(c("windows", "mac", "solaris"))
  disk <- withr::local_tempdir()
  size <- 2^24
  mounted <- function(command) {
    script <- sprintf(
      "mount -t tmpfs -o size=%.0f tmpfs %s && trap %s EXIT && TMPDIR=%2$s %s",
      size,
      shQuote(disk),
      shQuote(paste("umount", shQuote(disk))),
      command
    )
    # In a chroot, the propagation of mounts cannot be changed.
    arguments <- c("--mount", "--propagation", "unchanged", "sh", "-c", shQuote(script))
    suppressWarnings(system2("unshare", arguments, stdout = TRUE, stderr = TRUE))
  }
  skip_if(!nzchar(Sys.which("unshare")) || !is.null(attr(mounted("true"), "status")), "A tmpfs cannot be mounted.")

  files <- c(withr::local_tempfile(fileext = ".R"), withr::local_tempfile(fileext = ".rds"))
  child <- bquote({
    library(limpid)
    options(limpid.verbose = FALSE, limpid.threads = 1L)
    leave <- function(bytes) suppressWarnings(writeBin(raw(.(size) - bytes), file.path(tempdir(), "filler")))
    saveRDS(do.call(.(work), c(.(disk), leave, .(list(...)))), .(files[2L]))
  })
  writeLines(deparse(child), files[1L])
  output <- mounted(paste(shQuote(file.path(R.home("bin"), "Rscript")), shQuote(files[1L])))
  if (!is.null(attr(output, "status"))) {
    stop(paste(c("The other R failed:", output), collapse = "\n"))
  }
  readRDS(files[2L])
}

test_that("a disk that fills at any point leaves an error, no file and no handle", {
  outcomes <- onSmallDisk(sound = withr::local_tempfile(), function(disk, leave, sound) {
    sce <- denoise(mockCells(nCells = 400L, nGenes = 400L), "posterior", output = "lazy")
    counts <- SingleCellExperiment::counts(sce)
    draws <- drawCounts(sce, n = 2L)
    # HDF5 caches text, so the disk fills as the file is flushed; and a small array until that is closed.
    noted <- sce[1:5, 1:5]
    S4Vectors::metadata(noted)$text <- rep(strrep("a", 1000L), 1200L)
    numbered <- sce[1:5, 1:5]
    S4Vectors::metadata(numbered)$numbers <- stats::setNames(rep(list(sqrt(1:7000)), 20L), letters[1:20])
    exportH5AD(counts, sound)
    path <- file.path(disk, "new.h5ad")
    calls <- list(
      text = function() exportH5AD(list(noted, noted, noted), path, "counts"),
      numbers = function() exportH5AD(list(numbered, numbered), path, "counts"),
      draws = function() exportH5AD(sce, path, draws = draws, originalCounts = FALSE),
      sparse = function() exportH5AD(list(counts, counts), path),
      compressed = function() exportH5AD(list(sqrt(as.matrix(counts)), sce), path, compression = 1),
      denoise = function() denoise(sce, "posterior", output = "hdf5", path = path),
      materialize = function() materialize(sce, path)
    )
    written <- function() list.files(disk, "new|limpid", all.files = TRUE, full.names = TRUE)
    cases <- expand.grid(free = c(0.5, 3.1, 3.9, 4.7, 6, 15) * 2^20, call = names(calls), stringsAsFactors = FALSE)
    outcomes <- Map(cases$call, cases$free, f = function(call, free) {
      leave(free)
      error <- tryCatch(is.null(calls[[call]]()), limpid_error = conditionMessage)
      on.exit(unlink(written()))
      data.frame(
        error = if (is.character(error)) error else NA,
        files = length(written()),
        handles = length(rhdf5::h5validObjects()),
        isRead = identical(c(rhdf5::h5read(sound, "X/data")), counts@x)
      )
    })
    cbind(cases, do.call(rbind, outcomes))
  })
  failed <- !is.na(outcomes$error)
  expect_true(all(failed[outcomes$free == min(outcomes$free)]))
  expect_false(any(failed[outcomes$free == max(outcomes$free)]))
  expect_match(outcomes$error[failed], "no file was changed. Check that the disk has room")
  expect_identical(outcomes$files == 0L, failed)
  expect_identical(unique(outcomes$handles), 0L)
  expect_true(all(outcomes$isRead))
})

test_that("a report whose figures have no room is an error, and no page", {
  page <- withr::local_tempfile(fileext = ".html")
  errors <- onSmallDisk(page = page, function(disk, leave, page) {
    sce <- denoise(mockCells(nCells = 100L, nGenes = 100L))
    # An empty figure, and a truncated one.
    lapply(c(0, 2^13), function(free) {
      leave(free)
      tryCatch(writeReport(sce, page, overwrite = TRUE), error = identity)
    })
  })
  for (error in errors) {
    expect_error(stop(error), "could not be written in the temporary folder.*TMPDIR", class = "limpid_error")
  }
  expect_false(file.exists(page))
})
