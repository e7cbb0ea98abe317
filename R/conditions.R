# Messages are pasted together and never interpolated, so users' names appear as they were typed.

.condition <- function(kind, ...) {
  structure(
    class = c(paste0("limpid_", kind), kind, "condition"),
    list(message = paste0(c(...), collapse = ""), call = NULL)
  )
}

.stop <- function(...) stop(.condition("error", ...))

.warn <- function(...) warning(.condition("warning", ...))

.inform <- function(session, ...) {
  if (session$notes) message(.condition("message", ..., "\n"))
}

.quote <- function(text) paste0("\"", text, "\"")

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
