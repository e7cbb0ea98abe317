# Limits of size. Each is checked before the work that would pass it; ?limpid-large lists them.

# A count option, which may be Inf.
.sizeOption <- function(name, default, least = 0) {
  value <- getOption(name, default)
  if (identical(value, Inf)) value else .checkNumber(value, least, 2^53, paste0("options(", name, ")"))
}

.denseLimit <- function() .sizeOption("limpid.maxDense", 4e9)

# For a result. `subject` is what would take the bytes, and `cure` a sentence without its end.
.checkDense <- function(bytes, subject, cure) .checkBytes(bytes, .denseLimit(), "limpid.maxDense", subject, cure)

# For working memory, the lack of which would end R. `bytes` is a low estimate.
.checkMemory <- function(bytes, subject, cure) {
  limit <- function() .sizeOption("limpid.maxMemory", native_memory(list()))
  if (bytes > limit()) {
    # R's garbage counts as used until it is collected.
    gc()
    .checkBytes(bytes, limit(), "limpid.maxMemory", subject, cure)
  }
}

.checkBytes <- function(bytes, limit, option, subject, cure) {
  if (bytes > limit) {
    .stop("{subject} would take {sized(bytes)}, above the limit of {sized(limit)}. {cure}, or raise
      `options({option})`.")
  }
}

# For a dgCMatrix.
.checkNonZeros <- function(count, subject = "In memory, `x` would have") {
  if (count > .Machine$integer.max) {
    .stop("{subject} {numeral(round(count))} non-zero values; the limit is 2^31 - 1. Use fewer cells.")
  }
  .checkMemory(12 * count, "The sparse matrix", "Use fewer cells")
}

.exactCells <- function() .sizeOption("limpid.exactCells", 5e4, least = 100)

.mostDraws <- 100000L
