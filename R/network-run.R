# Networks' embeddings in a container, and what depends on them.

# By the name of the fit: its `embeddings`, their input, and whether they are `current`, which means that the fit now
# stored under that name made them.
.embeddingsKey <- "limpid.embeddings"

.storedEmbeddings <- function(x) .adapterFor(x)$getState(x, .embeddingsKey)

# The body of runDecipher() and runVae(); `arguments` is that function's frame. `suffixes` name the embeddings.
.runNetwork <- function(method, suffixes, arguments, extras) {
  session <- .session(arguments$threads, arguments$verbose, arguments$seed, arguments$BPPARAM)
  .openPath(arguments, session)
  x <- arguments$x
  name <- .checkString(arguments$name, "name")
  fit <- arguments$fit
  denoiser <- .denoisers()[[method]]
  settings <- .defaultSettings(denoiser$export)
  if (is.null(fit)) {
    .checkNoExtras(extras, c(names(settings), "depth"), "This function")
    settings[names(extras)] <- extras
  } else {
    .checkNoExtras(extras, character(), "With a finished fit, this function")
    if (!inherits(fit, "limpidFit") || .checkFit(fit)$method != method) {
      .refuse("fit", paste("a fit of the method", .quote(method)), fit)
    }
  }
  input <- .openInput(x, session, arguments$assay, arguments$layer, extras$depth, fit = fit)
  if (name == method) {
    name <- paste0(input$prefix, name)
  }
  embeddings <- stats::setNames(paste0(name, suffixes), names(suffixes))
  old <- .storedEmbeddings(x)[[name]]$embeddings
  if (.isContainer(x)) {
    .checkAnnotations(x, embeddings, own = old)
  }

  settings <- if (is.null(fit)) denoiser$check(settings, input)
  .loadCounts(input, session, arguments$assumeCounts, fit = fit)
  fit <- fit %||% denoiser$fit(input, session, settings)
  spaces <- .embed(fit, input, session)
  if (!.isContainer(x)) {
    return(spaces)
  }
  adapter <- .adapterFor(x)
  x <- .putState(.storeFit(x, adapter, name, fit, session), adapter, .fitsKey, name, fit)
  stale <- intersect(setdiff(old, embeddings), names(adapter$embeddings(x)))
  if (length(stale) > 0L) {
    x <- adapter$setEmbeddings(x, input, stats::setNames(vector("list", length(stale)), stale))
  }
  record <- list(
    formatVersion = .formatVersion,
    method = method,
    embeddings = embeddings,
    current = TRUE,
    source = input$source,
    layer = input$layer,
    cells = input$cells,
    nCells = input$dim[2L]
  )
  .putState(.writeSpaces(x, input, record, spaces), adapter, .embeddingsKey, name, record)
}

.writeSpaces <- function(x, input, record, spaces) {
  .adapterFor(x)$setEmbeddings(x, input, stats::setNames(spaces[names(record$embeddings)], record$embeddings))
}

# When the fit `name` is replaced, its trajectories go. Its embeddings stay, but no longer belong to a fit.
.releaseDependents <- function(x, adapter, name, session) {
  record <- .storedEmbeddings(x)[[name]]
  if (is.null(record)) {
    return(x)
  }
  record$current <- FALSE
  x <- .putState(x, adapter, .embeddingsKey, name, record)
  trajectories <- .storedTrajectories(x)
  isStale <- vapply(trajectories, function(trajectory) trajectory$fit == name, NA)
  if (any(isStale)) {
    stale <- unique(names(trajectories)[isStale])
    .inform(session, "Trajectories of the old fit were removed: ", .listSome(stale), ".")
    columns <- stats::setNames(vector("list", length(stale)), .timeColumn(stale))
    x <- adapter$setState(adapter$setCellColumns(x, .readCells(x), columns), .trajectoriesKey, trajectories[!isStale])
  }
  x
}

# The fit that denoise() may use without training: that of an embedding of these counts, by any seed given.
.reusableFit <- function(x, name, method, input, seed) {
  fit <- .soleFit(x, name)
  wasRun <- isTRUE(.storedEmbeddings(x)[[name]]$current)
  if (!wasRun || !identical(fit$method, method) || !is.null(input$block) || isTRUE(seed != fit$training$seed)) {
    return(NULL)
  }
  # Fractional counts are the fit's only if they are rounded as they were for it.
  if (!is.null(input$roundingSeed) && !is.null(fit$data$roundingSeed)) {
    quiet <- .session(verbose = FALSE)
    again <- suppressWarnings(.readInput(x, quiet, input$source, input$layer, assumeCounts = TRUE, fit = fit))
    if (identical(fit$data$checksum, again$checksum)) {
      list2env(mget(c("counts", .surveyed), again), input)
    }
  }
  if (identical(fit$data$checksum, input$checksum)) .checkFit(fit)
}
