# Building HTML. Text is escaped unless it came from these functions, so no name from the data can become markup.

.markup <- function(html) structure(paste(html, collapse = ""), class = "limpidMarkup")

# `content` is markup, text, or a list of those to any depth.
.asHtml <- function(content) {
  if (inherits(content, "limpidMarkup")) {
    unclass(content)
  } else if (is.list(content)) {
    paste(vapply(content, .asHtml, ""), collapse = "")
  } else {
    paste(.escapeHtml(as.character(content)), collapse = "")
  }
}

.escapeHtml <- function(text) {
  text <- iconv(.asUtf8(text), "UTF-8", "UTF-8", sub = "byte")
  entities <- c("&" = "&amp;", "<" = "&lt;", ">" = "&gt;", "\"" = "&quot;")
  for (character in names(entities)) {
    text <- gsub(character, entities[[character]], text, fixed = TRUE)
  }
  text
}

.openTag <- function(name, attributes = NULL) {
  pairs <- if (length(attributes) > 0L) paste0(" ", names(attributes), "=\"", .escapeHtml(attributes), "\"")
  .markup(c("<", name, pairs, ">"))
}

.tag <- function(name, ..., attributes = NULL) {
  isInline <- name %in% c("a", "code", "i", "td", "th")
  .markup(c(.openTag(name, attributes), .asHtml(list(...)), "</", name, ">", if (!isInline) "\n"))
}

# NULL without text.
.htmlNote <- function(text) if (length(text) > 0L) .tag("p", text, attributes = c(class = "note"))

.htmlTable <- function(table, most = 50L) {
  shown <- utils::head(as.data.frame(table), most)
  columns <- lapply(shown, function(column) {
    lapply(.formatColumn(column), .tag, name = "td", attributes = .alignment(column))
  })
  heads <- Map(names(shown), shown, f = function(name, column) .tag("th", name, attributes = .alignment(column)))
  rows <- lapply(seq_len(nrow(shown)), function(row) .tag("tr", lapply(columns, `[[`, row)))
  list(
    .tag("div", .tag("table", .tag("tr", heads), rows), attributes = c(class = "table")),
    if (nrow(table) > most) .tag("p", "The first ", most, " of ", .counted(nrow(table), "row"), ".")
  )
}

.alignment <- function(column) if (is.numeric(column)) c(class = "number")

.formatColumn <- function(column) {
  entries <- if (length(dim(column)) == 2L) asplit(as.matrix(column), 1L) else as.list(column)
  vapply(entries, FUN.VALUE = "", function(entry) {
    if (!is.atomic(entry)) {
      return(.describe(entry))
    }
    entry <- entry[!is.na(entry)]
    toString(if (is.numeric(entry)) vapply(entry, format, "", digits = 3L, big.mark = ",", scientific = 2L) else entry)
  })
}

# The plot as a PNG within the page. `height` is in inches.
.htmlFigure <- function(plot, description, height = 4.2) {
  digits <- jsonlite::base64_enc(.pngBytes(plot, height))
  source <- paste0("data:image/png;base64,", gsub("\n", "", digits, fixed = TRUE))
  .tag("figure", .openTag("img", c(alt = description, src = source)), .tag("figcaption", description))
}

# Devices keep quiet about a full disk, so the file must be seen to end in a PNG's closing chunk.
.pngBytes <- function(plot, height) {
  file <- tempfile(fileext = ".png")
  on.exit(unlink(file))
  # The figure cannot even be begun when the folder is gone, or has no room for another file.
  if (suppressWarnings(file.create(file))) {
    ggplot2::ggsave(file, plot, width = 8, height = height, dpi = 144, bg = "white")
    bytes <- readBin(file, "raw", file.size(file))
    if (identical(utils::tail(bytes, 8L), c(charToRaw("IEND"), as.raw(c(0xae, 0x42, 0x60, 0x82))))) {
      return(bytes)
    }
  }
  text <- .say("A figure could not be written in the temporary folder {quoted(tempdir())}, so no report was made. Make
    room on that disk, or start R with `TMPDIR` set to a folder that has some.")
  stop(.condition("error", text, "limpid_disk_error"))
}

# `sections` is a list of contents, named by their headings.
.htmlPage <- function(title, lead, sections) {
  ids <- paste0("section-", seq_along(sections))
  links <- Map(names(sections), ids, f = function(name, id) .tag("a", name, attributes = c(href = paste0("#", id))))
  bodies <- Map(names(sections), sections, ids, f = function(name, content, id) {
    .tag("section", .tag("h2", name), content, attributes = c(id = id))
  })
  policy <- "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
  head <- .tag(
    "head",
    .openTag("meta", c(charset = "utf-8")),
    .openTag("meta", c(name = "viewport", content = "width=device-width, initial-scale=1")),
    .openTag("meta", c("http-equiv" = "Content-Security-Policy", content = policy)),
    .tag("title", title),
    .tag("style", .markup(readLines(system.file("report.css", package = "limpid", mustWork = TRUE))))
  )
  body <- .tag("body", .tag("h1", title), .tag("p", lead), .tag("nav", links), bodies)
  paste0("<!DOCTYPE html>\n", .tag("html", head, body, attributes = c(lang = "en")))
}
