# Checks of single values. Each returns the value, or names the argument in an error.

.refuse <- function(argument, expected, value) {
  .stop("`{argument}` must be {expected}, not {described(value)}.")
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
    .stop("`{argument}` must be {expected}, but has {counted(length(bad), 'other value')}: {listed(unname(values[bad]))}
      (at {listedAt(bad, names(values))}).")
  }
  stats::setNames(as.double(values), names(values))
}

.refuseUnknown <- function(wanted, known, argument, noun, holder, cure) {
  unknown <- setdiff(wanted, known)
  if (length(unknown) > 0L) {
    .stop("`{argument}` has {counted(length(unknown), noun)} that {holder} lacks: {listed(unknown)} (it has:
      {listed(known, 10L)}). {cure}")
  }
}

.checkNoExtras <- function(extras, allowed, caller) {
  unknown <- setdiff(names(extras) %||% character(length(extras)), allowed)
  if (length(unknown) > 0L) {
    which <- if (all(nzchar(unknown))) .listSome(unknown) else "an unnamed argument"
    cure <- if (length(allowed) > 0L) .say("The method takes {listed(allowed, Inf)}.") else "Remove it, or fit again."
    .stop("{caller} cannot use {which}. {cure}")
  }
}

# Settings that belong to a `step` which is skipped would silently do nothing. `given` is a list of the user's.
.refuseIdle <- function(isSkipped, settings, given, step, cure) {
  idle <- intersect(settings, names(given))
  if (isSkipped && length(idle) > 0L) {
    .stop("Here {listed(idle, Inf)} would have no effect: `{idle[1L]}` belongs to {step}. Leave it out, or {cure}.")
  }
}

# The name of the one stored `noun` that is meant.
.chooseStored <- function(name, stored, noun, argument) {
  if (is.null(name) && length(stored) > 1L) {
    .stop("`x` holds {counted(length(stored), noun)}: {listed(stored, 10L)}. Choose one with `{argument}`.")
  }
  if (!.checkString(name %||% stored, argument) %in% stored) {
    .stop("`x` holds no {noun} named {quoted(name)} (it has: {listed(stored, 10L)}). Choose one with `{argument}`.")
  }
  name %||% stored
}

# Explicit values above `most` are an error; defaults are cut down to it.
.fitWithin <- function(values, defaults, most, argument, reason) {
  if (any(values > most)) {
    .stop("`{argument}` goes up to {numeral(max(values))}, but {reason}. Use at most {numeral(most)}.")
  }
  values %||% unique(pmin(defaults, as.integer(most)))
}
