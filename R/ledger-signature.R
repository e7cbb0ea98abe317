# An assay is known by its signature, from which its genes and cells are found again after any subset, reordering,
# renaming or binding. Margin 1 is the genes and margin 2 the cells.
#
#   dim, names   as they were
#   anchors      for each margin, a few positions along it
#   probes       for each margin, the anchors' values across the whole other margin, a column each
#   sums, bits   of a dense assay: a key for each cell, and one bit of each value, by which any edit shows
#   id, cells    of a lazy one, which is known without reading it: its recipe, and its cells within that recipe

.mostAnchors <- 32L

.signMatrix <- function(values, session, id = NULL, cells = NULL) {
  size <- dim(values)
  # Up to 2 million probes on each side, and a quarter of a small assay.
  most <- pmin(.mostAnchors, pmax(2e6 %/% rev(size), 4), pmax(size %/% 4, 4))
  anchors <- list(NULL, if (!.isReadByGenes(values)) .evenlySpaced(size[2L], most[2L]))
  ofCells <- .readAcross(values, 2L, anchors[[2L]])
  # Zeros tell no cells apart.
  filled <- rowSums(ofCells != 0)
  telling <- which(filled >= sort(filled, decreasing = TRUE)[min(most[1L], size[1L])])
  anchors[[1L]] <- telling[.evenlySpaced(length(telling), most[1L])]
  c(
    list(dim = size, names = dimnames(values), anchors = anchors, id = id, cells = cells),
    list(probes = list(.readAcross(values, 1L, anchors[[1L]]), ofCells)),
    if (.isPlain(values)) .native(native_sign, session, "", values = values)
  )
}

.isPlain <- function(values) is.matrix(values) && is.double(values)

# A column for each of the positions `at` along a margin.
.readAcross <- function(values, margin, at) {
  if (length(at) == 0L) {
    matrix(0, dim(values)[3L - margin], 0L)
  } else if (margin == 1L) {
    t(.denseValues(values, at, seq_len(ncol(values))))
  } else {
    .denseValues(values, seq_len(nrow(values)), at)
  }
}

# For each margin of the assay `held`, list(places, has): where each position is in the signed assay (NA if that is not
# known), and whether it is there at all. NULL if `held` has no part of it.
.locateMatrix <- function(signature, held, session) {
  lazily <- .placesInSeed(held$values, signature[["id"]])
  if (!is.null(lazily)) {
    return(lapply(list(lazily[[1L]], match(lazily[[2L]], signature[["cells"]])), .placed))
  }
  # It is there, but under an operation that may change any value.
  if (.hasSeed(held$values, function(recipe) identical(attr(recipe, "id"), signature[["id"]] %||% NA))) {
    return(NULL)
  }
  guesses <- lapply(1:2, .guessPlaces, signature, held)
  first <- lapply(guesses, function(guess) guess$named %||% guess$unmoved)
  asGuessed <- function() if (all(lengths(first) > 0L)) lapply(first, .placed)
  follow <- function(margin, guess) function() .followGuess(signature, held$values, margin, guess, first, session)
  search <- function(margin) function() follow(margin, .findAnchors(signature, held$values, margin))()
  routes <- c(
    if (!anyNA(first, recursive = TRUE)) asGuessed,
    do.call(c, lapply(1:2, function(margin) lapply(guesses[[margin]], function(guess) follow(margin, .placed(guess))))),
    function() follow(2L, .findBySums(signature, held$values, session))(),
    lapply(1:2, search),
    asGuessed
  )
  for (route in routes) {
    found <- route()
    if (!is.null(found) && .agrees(signature, held$values, found, session)) {
      return(found)
    }
  }
  NULL
}

.placed <- function(places) list(places = places, has = !is.na(places))

# Guesses at the places along a margin: those that its names give, and its present order.
.guessPlaces <- function(margin, signature, held) {
  size <- dim(held$values)[margin]
  names <- list(held$genes, held$cells)[[margin]]
  unmoved <- if (size == signature$dim[margin]) seq_len(size)
  named <- .matchKeys(names, signature$names[[margin]], unmoved)
  Filter(length, list(named = if (!all(is.na(named))) named, unmoved = if (!identical(named, unmoved)) unmoved))
}

# Where one margin is guessed right, its anchors give the other, whose anchors then give the first.
.followGuess <- function(signature, values, margin, guess, hints, session) {
  across <- if (!is.null(guess)) .matchProbes(signature, values, margin, guess$places, hints[[3L - margin]], session)
  if (!is.null(across)) {
    along <- .matchProbes(signature, values, 3L - margin, across$places, guess$places, session) %||% guess
    replace(list(across, across), margin, list(along))
  }
}

# The other margin, by the anchors among these `places`; NULL if those single out nothing.
.matchProbes <- function(signature, values, margin, places, hint, session) {
  at <- match(signature$anchors[[margin]], places)
  if (all(is.na(at))) {
    return(NULL)
  }
  recorded <- .rowKeys(signature$probes[[margin]][, !is.na(at), drop = FALSE], session)
  found <- .placed(.matchKeys(.rowKeys(.readAcross(values, margin, at[!is.na(at)]), session), recorded, hint))
  isTied <- recorded[found$places] %in% recorded[duplicated(recorded)]
  # Sparse genes tie on a few cells, though they differ in others.
  if (margin == 2L && !identical(found$places, hint)) {
    found$places[isTied] <- NA
  }
  if (any(found$has & !isTied)) found
}

.findBySums <- function(signature, values, session) {
  if (!is.null(signature[["sums"]]) && .isPlain(values) && nrow(values) == signature$dim[1L]) {
    .placed(.matchKeys(.native(native_sign, session, "", values = values)$sums, signature$sums))
  }
}

# Without names or order to go by, an anchor is where its probes turn up.
.findAnchors <- function(signature, values, margin) {
  probes <- signature$probes[[margin]]
  sampled <- .readAcross(values, 3L - margin, .evenlySpaced(dim(values)[3L - margin], 2L * .mostAnchors))
  anchor <- col(probes)[match(sampled, probes, incomparables = 0)]
  hits <- matrix(tabulate(row(sampled) + nrow(sampled) * (anchor - 1L), nrow(sampled) * ncol(probes)), nrow(sampled))
  isFound <- hits > max(hits, 0) / 2
  places <- rep(NA_integer_, nrow(sampled))
  places[row(hits)[isFound]] <- signature$anchors[[margin]][col(hits)[isFound]]
  list(places = places, has = !is.na(places) | length(places) <= signature$dim[margin])
}

# Whether the values that were placed are those that were signed.
.agrees <- function(signature, values, found, session) {
  places <- lapply(found, function(margin) as.integer(margin$places))
  for (margin in 1:2) {
    at <- match(signature$anchors[[margin]], places[[margin]])
    across <- places[[3L - margin]]
    now <- .readAcross(values, margin, at[!is.na(at)])[!is.na(across), , drop = FALSE]
    if (!isTRUE(all(now == signature$probes[[margin]][across[!is.na(across)], !is.na(at), drop = FALSE]))) {
      return(FALSE)
    }
  }
  if (is.null(signature[["bits"]])) {
    return(TRUE)
  }
  cells <- places[[2L]]
  if (!.isPlain(values)) {
    sampled <- which(!is.na(cells))
    sampled <- sampled[.evenlySpaced(length(sampled), max(2e6 %/% nrow(values), 1))]
    values <- .readAcross(values, 2L, sampled)
    cells <- cells[sampled]
  }
  if (nrow(values) == signature$dim[1L] && all(found[[1L]]$has) && !anyDuplicated(places[[1L]], incomparables = NA)) {
    all(.native(native_sign, session, "", values = values)$sums == signature$sums[cells], na.rm = TRUE)
  } else {
    all(.native(
      native_agrees,
      session,
      "",
      values = values,
      genes = places[[1L]],
      cells = cells,
      bits = signature$bits
    ))
  }
}
