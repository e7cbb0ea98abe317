# Seurat's merge() keeps assays and cell columns, but drops every place that could hold their records. So the R session
# remembers the latest records of Seurat objects. One counts only where its content is found again.

.memory <- list2env(list(entries = list()))

.mostRememberedBytes <- 2.5e8

# `records` is by kind and by name. Those of format 1 have no content to be found by.
.remember <- function(records) {
  for (kind in names(records)) {
    for (index in seq_along(records[[kind]])) {
      entry <- list(kind = kind, name = names(records[[kind]])[index], record = records[[kind]][[index]])
      isKnown <- vapply(.memory$entries, function(other) identical(other[names(entry)], entry), NA)
      if (!any(isKnown) && !isTRUE(entry$record[["isUnsigned"]])) {
        entry$bytes <- as.double(utils::object.size(entry))
        .memory$entries <- c(if (entry$bytes <= .mostRememberedBytes) list(entry), .memory$entries)
      }
    }
  }
  .memory$entries <- .memory$entries[cumsum(vapply(.memory$entries, `[[`, 0, "bytes")) <= .mostRememberedBytes]
}

# The newest first, and by name.
.recalled <- function(kind, name = NULL) {
  entries <- Filter(function(entry) entry$kind == kind && entry$name == (name %||% entry$name), .memory$entries)
  stats::setNames(lapply(entries, `[[`, "record"), vapply(entries, `[[`, "", "name"))
}
