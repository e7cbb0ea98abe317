# Runs one denoiser on the training molecules of a split, and scores each cell: list(loss, squaredLogError).

# `...` is a `profile` for all cells, `dense` or `sparse` values, or a `recipe` with its `counts`.
.score <- function(split, session, ..., cells = NULL) {
  scores <- .native(
    native_score,
    session,
    "Scoring",
    ...,
    heldOut = if (is.null(cells)) split$test else .gather(split$test, session, cells = cells),
    expected = if (is.null(cells)) split$expected else split$expected[cells]
  )
  if (!all(is.finite(scores$loss))) {
    .stop("Its result has NA, NaN or infinite values. Replace them with zero.")
  }
  scores
}

# `method` is a name or a fit.
.scoreMethod <- function(method, split, session) {
  input <- list2env(as.list(split$input), parent = emptyenv())
  depth <- split$whole$givenDepth
  if (is.character(method)) {
    method <- list(method = method, settings = .defaultSettings(.denoisers()[[method]]$export))
  } else {
    carried <- .carrySettings(method, split)
    depth <- carried$depth %||% depth
    input$block <- carried$block %||% input$block
    method$settings <- carried$settings
  }
  input$givenDepth <- .trainingDepth(depth, split)
  denoiser <- .denoisers()[[method$method]]
  if (!"counts" %in% denoiser$scales(method$settings)) {
    .stop("This fit smooths normalised values, which cannot be split. Fit it on counts.")
  }
  rows <- seq_len(input$dim[1L])
  if (isTRUE(denoiser$fitsSomeGenes)) {
    method$settings$subsetRow <- rows
  }
  fit <- denoiser$fit(input, session, denoiser$check(method$settings, input))
  recipe <- denoiser$recipe(fit, input, rows, list(summary = "mean", scale = "counts"), session)
  .score(split, session, recipe = c(list(method = method$method), recipe), counts = input$counts)
}

# A fit's settings for the genes and cells that are scored: list(settings, depth, block). The depth is still that of
# all cells.
.carrySettings <- function(fit, split) {
  if (is.null(fit$data)) {
    .stop("Known parameters cannot be fitted again. Pass a function that calls denoise() with them.")
  }
  found <- .matchFit(fit, split$whole)
  denoiser <- .denoisers()[[fit$method]]
  settings <- fit$settings[intersect(names(fit$settings), names(.defaultSettings(denoiser$export)))]
  perCell <- names(Filter(
    function(value) is.list(value) || NROW(value) == fit$data$dim[2L],
    fit$settings[intersect(names(fit$settings), c(denoiser$perCell, "depth"))]
  ))
  if (is.null(found$cells) && (length(perCell) > 0L || !is.null(fit$data$block))) {
    .stop("This fit has a setting for each of its cells, and those of `x` are others. Fit `x` with the same settings.")
  }
  cells <- found$cells[split$cells]
  for (name in intersect(perCell, names(settings))) {
    settings[[name]] <- .subsetCells(settings[[name]], cells)
  }
  if (!is.null(settings$subsetRow)) {
    settings$subsetRow <- which(found$genes[split$rows] %in% settings$subsetRow)
  }
  block <- if (!is.null(fit$data$block)) droplevels(fit$data$block[cells])
  list(settings = settings, depth = fit$data$givenDepth[found$cells], block = block)
}

.subsetCells <- function(setting, cells) {
  if (is.list(setting)) {
    if (!identical(cells, seq_len(nrow(setting$index)))) {
      .stop("Its lists of neighbours include cells that are not scored. Fit it on cells with more counts.")
    }
    setting
  } else if (is(setting, "Matrix")) {
    setting[cells, cells, drop = FALSE]
  } else if (is.matrix(setting)) {
    setting[cells, , drop = FALSE]
  } else {
    setting[cells]
  }
}

.scoreFunction <- function(denoiser, split, session) {
  .checkNonZeros(split$input$nonZeros)
  train <- .gather(split$input$counts, session)
  train@Dimnames <- list(split$input$genes, split$input$cells)
  values <- denoiser(train)
  if (is.data.frame(values)) {
    values <- as.matrix(values)
  }
  isMatrix <- (is.matrix(values) && is.numeric(values)) || is(values, "Matrix") || is(values, "DelayedMatrix")
  if (!isMatrix || any(dim(values) != dim(train))) {
    .stop(
      "It must return a numeric matrix of ",
      .counted(nrow(train), "gene"),
      " x ",
      .counted(ncol(train), "cell"),
      ", like its input, but gave ",
      if (isMatrix) paste("one of", paste(.number(dim(values)), collapse = " x ")) else .describe(values),
      "."
    )
  }
  order <- lapply(1:2, function(margin) {
    .align(stats::setNames(seq_len(dim(train)[margin]), dimnames(values)[[margin]]), split$input, margin, "its result")
  })
  if (!identical(order, lapply(dim(train), seq_len))) {
    values <- values[order[[1L]], order[[2L]], drop = FALSE]
  }
  if (is.matrix(values) && is.double(values)) {
    return(.score(split, session, dense = values))
  }
  pieces <- split(seq_len(ncol(train)), (seq_len(ncol(train)) - 1L) %/% max(2^24 %/% nrow(train), 1L))
  scores <- lapply(pieces, function(cells) {
    dense <- matrix(as.double(DelayedArray::as.matrix(values[, cells, drop = FALSE])), nrow(train))
    .score(split, session, dense = dense, cells = cells)
  })
  do.call(Map, c(c, unname(scores)))
}
