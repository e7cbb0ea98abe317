# Values as they appear in messages.

# A line break or a no-break space in a name would pass for a plain space.
.quote <- function(text) {
  text <- gsub("\n", "\\n", iconv(.asUtf8(text), "UTF-8", "UTF-8", sub = "byte"), fixed = TRUE)
  paste0("\"", gsub("\u00a0", "\\u00a0", text, fixed = TRUE), "\"")
}

.number <- function(n) format(n, big.mark = ",", scientific = FALSE, trim = TRUE)

.counted <- function(n, noun) paste0(.number(n), " ", noun, if (n != 1) "s")

.bytes <- function(n) format(structure(n, class = "object_size"), units = "auto", standard = "SI")

# Names are quoted and positions are not.
.listSome <- function(items, most = 5L) {
  if (length(items) == 0L) {
    return("none")
  }
  shown <- utils::head(items, most)
  paste0(
    paste(if (is.character(items)) .quote(shown) else shown, collapse = ", "),
    if (length(items) > most) paste0(" and ", .number(length(items) - most), " more")
  )
}

.listAt <- function(positions, names) .listSome(if (is.null(names)) positions else names[positions])

.describe <- function(value) {
  if (is.null(value)) {
    "NULL"
  } else if (is.atomic(value) && is.null(dim(value)) && length(value) %in% 1:5) {
    .listSome(if (is.factor(value)) as.character(value) else value)
  } else {
    paste0("an object of class ", .quote(class(value)[1L]))
  }
}
