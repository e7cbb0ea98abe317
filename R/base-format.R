# The version of all that users may save: fits, records and lazy assays.

# Raise it when a layout changes, and migrate the old one on reading.
.formatVersion <- 2L

.checkFormat <- function(version, noun) {
  if (!.isNumber(version)) {
    .stopDamaged("it has no format version")
  }
  if (version > .formatVersion) {
    .stop("This {noun} was saved by a newer limpid (format {version}). Upgrade limpid to use it.")
  }
}
