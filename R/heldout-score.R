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

# A fit's settings for the genes and cells that are scored: list(settings, depth, block). The depth is still that of
# all cells.
.carrySettings <- function(fit, split) {
  if (is.null(fit$data)) {
    .stop("Known parameters cannot be fitted again. Pass a function that calls denoise() with them.")
  }
  found <- .matchFit(fit, split$whole)
  settings <- fit$settings[intersect(names(fit$settings), names(.methods()[[fit$method]]()$defaults))]
  perCell <- names(Filter(
    function(value) is.list(value) || NROW(value) == fit$data$dim[2L],
    fit$settings[intersect(names(fit$settings), c(.traits(fit)$perCell, "depth"))]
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
  depth <- .depthAsGiven(fit$data$givenDepth, fit$data)[found$cells]
  list(settings = settings, depth = .depthInMolecules(depth, split$whole), block = block)
}

.scoreFunction <- function(denoiser, split, session) {
  train <- Matrix::drop0(.inMemory(split$input$counts, split$input$nonZeros, session))
  train@Dimnames <- list(split$input$genes, split$input$cells)
  values <- denoiser(train)
  if (is.data.frame(values)) {
    values <- as.matrix(values)
  }
  isMatrix <- (is.matrix(values) && is.numeric(values)) || is(values, "Matrix") || is(values, "DelayedMatrix")
  if (!isMatrix || any(dim(values) != dim(train))) {
    gave <- if (isMatrix) paste("one of", paste(.number(dim(values)), collapse = " x ")) else .describe(values)
    .stop("It must return a numeric matrix of {counted(nrow(train), 'gene')} x {counted(ncol(train), 'cell')}, like its
      input, but gave {gave}.")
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
    .score(split, session, dense = .denseValues(values, seq_len(nrow(train)), cells), cells = cells)
  })
  do.call(Map, c(c, unname(scores)))
}

# `method` is a name or a fit.
.scoreMethod <- function(method, split, session) {
  carried <- if (.isFit(method)) .carrySettings(method, split)
  method <- .methods()[[if (.isFit(method)) method$method else method]](as.list(carried$settings))
  if (is.null(carried) && !is.null(split$groups) && "groups" %in% names(method$settings)) {
    method$settings$groups <- .subsetCells(split$groups, split$cells)
  }
  depth <- .trainingDepth(carried$depth %||% split$whole$givenDepth, split)
  input <- .with(split$input, givenDepth = depth, block = carried$block %||% split$input$block)
  if (!"counts" %in% .traits(method)$scales) {
    .stop("This fit smooths normalised values, which cannot be split. Fit it on counts.")
  }
  rows <- seq_len(input$nGenes)
  if (.traits(method)$fitsSomeGenes) {
    method$settings$subsetRow <- rows
  }
  fit <- .fit(.with(method, settings = .checkSettings(method, input)), input, session)
  recipe <- .recipe(fit, input, rows, list(summary = "mean", scale = "counts"), session)
  .score(split, session, recipe = recipe, counts = input$counts)
}

.subsetCells <- function(setting, cells) {
  if (is.data.frame(setting)) {
    list2DF(lapply(setting, `[`, cells))
  } else if (is.list(setting)) {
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
