# The one way to write a message: a literal cli template. Whatever comes from the user is a value within braces, and so
# is never read as markup. Besides the caller's variables, a template can use the words below.

.say <- function(template, frame = parent.frame()) {
  words <- list(
    counted = .counted,
    described = .describe,
    listed = .listSome,
    listedAt = .listAt,
    numeral = .number,
    quoted = .quote,
    sized = .bytes
  )
  cli::format_inline(gsub("\\s*\n\\s*", " ", template), .envir = list2env(words, parent = frame))
}

.condition <- function(kind, text, class = NULL) {
  structure(class = c(class, paste0("limpid_", kind), kind, "condition"), list(message = text, call = NULL))
}

.stop <- function(template) stop(.condition("error", .say(template, parent.frame())))

# For what changes the meaning of a result. The session keeps it for the result's record.
.warn <- function(session, template) {
  text <- .say(template, parent.frame())
  session$keepWarning(text)
  warning(.condition("warning", text))
}

.inform <- function(session, template) {
  if (session$notes) message(.condition("message", paste0(.say(template, parent.frame()), "\n")))
}

.stopDamaged <- function(reason) .stop("The fit or lazy assay is damaged: {reason}. Make it again from the counts.")

.stopMalformed <- function(reason, argument = "x") {
  .stop("The matrix in `{argument}` is malformed: {reason}. That comes from editing its slots; build it again, with
    Matrix::sparseMatrix() if it is sparse.")
}
