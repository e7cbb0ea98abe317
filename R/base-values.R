# Small helpers on plain values.

`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value

# A copy of a list with these fields set. One that is NULL stays, so that `$` cannot match a longer name.
.with <- function(.list, ...) replace(.list, ...names(), list(...))

# The class attribute, since inherits() would need the package that defines the class.
.isClass <- function(object, name) name %in% class(object)

# At most `most` positions, from the first to the last.
.evenlySpaced <- function(size, most) round(seq(1, size, length.out = min(size, most)))

# A data frame that was given no row names still has numbers for them.
.givenRowNames <- function(table) if (!is.data.frame(table) || is.character(attr(table, "row.names"))) rownames(table)

# Unmarked text that is valid UTF-8 already is left alone, since in the C locale enc2utf8() would spell out its bytes.
.asUtf8 <- function(text) {
  text <- as.character(text)
  isUnmarked <- Encoding(text) == "unknown" & validUTF8(text)
  text[isUnmarked] <- `Encoding<-`(text[isUnmarked], "UTF-8")
  enc2utf8(text)
}

# as.character() keeps 15 digits, which would give long ids the same label.
.labelText <- function(values) {
  text <- as.character(values)
  if (is.double(values) && !is.object(values)) {
    isLong <- is.finite(values) & abs(values) >= 1e15
    text[isLong] <- sprintf("%.0f", values[isLong])
  }
  text
}

# A factor without unused levels, in which a missing or empty label is NA. Numbers are labels like any other.
.asLabels <- function(values) {
  distinct <- unique(values)
  text <- .labelText(distinct)
  levels <- unique(text[order(distinct, na.last = NA)])
  factor(text, levels[!is.na(levels) & nzchar(trimws(levels))])[match(values, distinct)]
}

# Whether each of these names singles out one gene or cell.
.areDistinctNames <- function(names) is.character(names) && !anyNA(names) && !anyDuplicated(names)
