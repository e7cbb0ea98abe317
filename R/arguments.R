# Checks of single values. Each returns the value, or names the argument in an error.

.refuse <- function(argument, expected, value) {
  .stop("`", argument, "` must be ", expected, ", not ", .describe(value), ".")
}

.isString <- function(value) is.character(value) && length(value) == 1L && !is.na(value) && nzchar(value)

.isNumber <- function(value) is.numeric(value) && length(value) == 1L && is.finite(value)

.checkString <- function(value, argument = deparse(substitute(value))) {
  if (!.isString(value)) {
    .refuse(argument, "one non-empty string", value)
  }
  value
}

.checkFlag <- function(value, argument = deparse(substitute(value))) {
  if (!isTRUE(value) && !isFALSE(value)) {
    .refuse(argument, "TRUE or FALSE", value)
  }
  isTRUE(value)
}

.checkChoice <- function(value, choices, argument = deparse(substitute(value))) {
  if (!.isString(value) || !value %in% choices) {
    .refuse(argument, paste0(if (length(choices) > 1L) "one of ", .listSome(choices, Inf)), value)
  }
  unname(value)
}

.checkNumber <- function(value, least, most, argument = deparse(substitute(value)), whole = FALSE) {
  if (!.isNumber(value) || value < least || value > most || (whole && value != round(value))) {
    .refuse(
      argument,
      paste(if (whole) "a whole number" else "a number", "from", .number(least), "to", .number(most)),
      value
    )
  }
  as.double(value)
}

.checkWhole <- function(value, least, most = .Machine$integer.max, argument = deparse(substitute(value))) {
  as.integer(.checkNumber(value, least, most, argument, whole = TRUE))
}

# Checks a vector whose values must all pass `valid`.
.checkValues <- function(values, valid, expected, argument) {
  if (!is.numeric(values) || length(values) == 0L) {
    .refuse(argument, "numeric", values)
  }
  bad <- which(!is.finite(values) | !valid(values))
  if (length(bad) > 0L) {
    .stop(
      "`",
      argument,
      "` must be ",
      expected,
      ", but has ",
      .counted(length(bad), "other value"),
      ": ",
      .listSome(unname(values[bad])),
      " (at ",
      .listAt(bad, names(values)),
      ")."
    )
  }
  stats::setNames(as.double(values), names(values))
}

.checkNoExtras <- function(extras, allowed, caller) {
  given <- if (is.null(names(extras))) rep("", length(extras)) else names(extras)
  unknown <- given[!given %in% allowed]
  if (length(unknown) > 0L) {
    .stop(
      caller,
      " cannot use ",
      if (all(nzchar(unknown))) .listSome(unknown) else "an unnamed argument",
      ". ",
      if (length(allowed) > 0L) c("The method takes ", .listSome(allowed, Inf), ".") else "Remove it, or fit again."
    )
  }
}

.refuseUnknown <- function(wanted, known, argument, noun, holder, cure) {
  unknown <- setdiff(wanted, known)
  if (length(unknown) > 0L) {
    .stop(
      c("`", argument, "` has ", .counted(length(unknown), noun), " that ", holder, " lacks: ", .listSome(unknown)),
      c(" (it has: ", .listSome(known, 10L), "). ", cure)
    )
  }
}
