# The report's text, with each figure's data cut down to "PNG".
reportOf <- function(x, ...) {
  path <- withr::local_tempfile(fileext = ".html")
  writeReport(x, path, ..., verbose = FALSE)
  page <- paste(readLines(path, encoding = "UTF-8"), collapse = "\n")
  # Every PNG starts with these bytes.
  gsub("data:image/png;base64,iVBORw0KGgo[A-Za-z0-9+/=]+", "PNG", page, perl = TRUE)
}

# The number of figures under each result's heading.
figuresByHeading <- function(page) {
  parts <- strsplit(page, "<h3>", fixed = TRUE)[[1L]][-1L]
  stats::setNames(lengths(regmatches(parts, gregexpr("src=\"PNG\"", parts))), sub("</h3>.*", "", parts))
}
