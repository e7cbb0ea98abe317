# From the cells' columns to a model of the samples.
#
# A model is a list of
#   matrix        samples x coefficients, of full rank, with the tested coefficient last
#   contrast      the names of its numerator and its reference
#   group         for each sample, its condition, or else its value in the tested column
#   sides         the samples of the numerator and of the reference; NULL unless two groups are compared
#   isReplicated  whether the effect could be estimated without any one sample
#   variables     the covariates, or the variables of the design: a data frame with a row for each sample
#   columns       the cell columns that it was read from
#   arguments     those that would give the same model again

.checkSamples <- function(input) {
  if (nlevels(input$sample) > max(2, input$nCells / 2)) {
    .stop("`sample` has {counted(nlevels(input$sample), 'label')} for {counted(input$nCells, 'cell')}. Give the sample
      that each cell came from, not the cell's own name.")
  }
}

.readModel <- function(input, condition, contrast, covariates, design) {
  if (is.null(design) == is.null(condition) || (!is.null(design) && !is.null(covariates))) {
    .stop("Give either `condition`, with any `covariates`, or a `design` formula that holds them all.")
  }
  model <- if (is.null(design)) {
    .groupModel(input, condition, contrast, covariates)
  } else {
    .formulaModel(input, design, contrast)
  }
  named <- c(if (.isString(condition)) condition, if (is.character(covariates)) covariates, all.vars(design))
  .with(model, columns = intersect(named, names(input$cellColumns)))
}

.groupModel <- function(input, condition, contrast, covariates) {
  group <- .perSample(.perCellLabels(condition, input, "condition"), input, "condition")
  contrast <- .chooseContrast(contrast, levels(group))
  covariates <- .readCovariates(covariates, input)
  nuisance <- lapply(covariates, function(values) {
    if (is.factor(values)) .indicators(values, levels(values)[-1L]) else cbind(values)
  })
  nuisance <- c(list("the other conditions" = .indicators(group, setdiff(levels(group), contrast))), nuisance)
  names(nuisance)[-1L] <- .quote(names(nuisance)[-1L])
  variables <- .sampleTable(covariates, input)
  arguments <- list(
    condition = if (.isString(condition)) condition else group[input$sample],
    contrast = contrast,
    covariates = if (length(covariates) > 0L) variables
  )
  model <- .newModel(nuisance, as.double(group == contrast[1L]), contrast, group)
  .with(model, variables = variables, arguments = arguments)
}

.sampleTable <- function(variables, input) {
  `rownames<-`(list2DF(as.list(variables), nlevels(input$sample)), levels(input$sample))
}

.indicators <- function(labels, levels) outer(as.character(labels), levels, "==") + 0

.chooseContrast <- function(contrast, levels) {
  if (length(levels) == 1L) {
    .stop("`condition` is {quoted(levels)} for every cell. It needs at least two levels.")
  }
  if (is.null(contrast) && length(levels) > 2L) {
    .stop("`condition` has {length(levels)} levels: {listed(levels, 10L)}. Choose two with
      `contrast = c(numerator, reference)`.")
  }
  chosen <- if (is.null(contrast)) {
    rev(levels)
  } else if (is.atomic(contrast)) {
    .labelText(contrast)
  }
  if (setequal(names(contrast), c("numerator", "reference"))) {
    chosen <- chosen[order(names(contrast))]
  }
  if (length(chosen) != 2L || anyDuplicated(chosen) || !all(chosen %in% levels)) {
    .refuse("contrast", paste0("c(numerator, reference), two of ", .listSome(levels, 10L)), contrast)
  }
  chosen
}

# One value for each sample, from one for each cell.
.perSample <- function(values, input, argument) {
  sample <- as.integer(input$sample)
  own <- values[match(seq_len(nlevels(input$sample)), sample)]
  mixed <- sort(unique(sample[unclass(values) != unclass(own)[sample]]))
  if (length(mixed) > 0L) {
    .stop("`{argument}` varies within {counted(length(mixed), 'sample')}: {listedAt(mixed, levels(input$sample))}. It
      must describe whole samples. If these are donors with several samples, give each sample a label of its own, and
      add the donor as a covariate.")
  }
  own
}

# A named list of factors and doubles, each with a value for each sample.
.readCovariates <- function(covariates, input) {
  if (is.data.frame(covariates) || is(covariates, "DataFrame")) {
    rows <- .covariateRows(covariates, input)
    columns <- lapply(as.list(covariates), function(column) if (NCOL(column) == 1L) unname(column[rows]) else column)
  } else if (is.null(covariates) || (is.character(covariates) && all(covariates %in% names(input$cellColumns)))) {
    columns <- as.list(stats::setNames(nm = unname(covariates)))
  } else {
    has <- .listSome(as.character(names(input$cellColumns)), 10L)
    .refuse("covariates", paste0("a data frame, or names of cell columns of `x` (it has: ", has, ")"), covariates)
  }
  Map(columns, names(columns), f = function(column, name) {
    values <- .sampleVariable(column, input, name)
    if (is.integer(values)) .refuseIntegers(name) else values
  })
}

# The row for each cell, in a table of cells or of named samples.
.covariateRows <- function(table, input) {
  names <- .givenRowNames(table)
  if (nrow(table) != input$nCells && all(levels(input$sample) %in% names)) {
    return(match(as.character(input$sample), names))
  }
  .rowsForCells(matrix(nrow = nrow(table), ncol = 0L, dimnames = list(names, NULL)), input, "covariates")
}

.sampleVariable <- function(column, input, name) {
  values <- .perCell(column, input, name)
  if (is.numeric(values)) {
    .perCellNumbers(values, input, function(values) abs(values) <= 1e15, "finite, and at most 1e15 in size", name)
  } else {
    values <- .perCellLabels(values, input, name)
  }
  .perSample(values, input, name)
}

.refuseIntegers <- function(name) {
  .stop("The covariate {quoted(name)} holds integers. Are they labels, such as donors, or a number, such as an age?
    Convert it with factor() or with as.double().")
}

.formulaModel <- function(input, design, contrast) {
  variables <- .designVariables(design, input)
  frame <- .blamingDesign(stats::model.frame(design, variables, na.action = stats::na.pass, drop.unused.levels = TRUE))
  # The formula's own environment could hold anything, and would be saved with the record.
  others <- variables[!names(variables) %in% names(input$cellColumns)]
  cells <- if (.areDistinctNames(input$cells)) input$cells
  others <- lapply(others, function(one) if (length(one) > 1L) stats::setNames(one[input$sample], cells) else one)
  environment(design) <- if (length(others) > 0L) list2env(others, parent = globalenv()) else globalenv()
  .with(
    .frameModel(frame, input, contrast),
    variables = .sampleTable(variables[lengths(variables) > 1L], input),
    arguments = list(design = design, contrast = contrast)
  )
}

.frameModel <- function(frame, input, contrast) {
  terms <- attr(frame, "terms")
  # Whatever the user's options, a level's coefficient compares it with the first level.
  coding <- lapply(Filter(Negate(is.numeric), frame), function(labels) "contr.treatment")
  matrix <- .blamingDesign(stats::model.matrix(terms, frame, contrasts.arg = if (length(coding) > 0L) coding))
  if (!all(is.finite(matrix))) {
    bad <- which(rowSums(!is.finite(matrix)) > 0)
    .stop("`design` is missing or infinite for the samples {listedAt(bad, levels(input$sample))}. Check its terms.")
  }
  tested <- .chooseCoefficient(contrast, colnames(matrix))
  term <- attr(matrix, "assign")
  uses <- attr(terms, "factors") > 0L
  variables <- which(uses[, term[tested]])
  # An integer whose slope is asked for is plainly a number.
  for (name in names(Filter(is.integer, frame[-variables]))) {
    .refuseIntegers(name)
  }

  others <- seq_len(ncol(matrix))[-c(1L, tested)]
  nuisance <- lapply(split(others, .quote(colnames(uses))[term[others]]), function(j) matrix[, j, drop = FALSE])
  column <- unname(matrix[, tested])
  if (length(variables) == 1L && sum(uses[variables, ]) == 1L && !is.numeric(frame[[variables]])) {
    group <- as.factor(frame[[variables]])
    return(.newModel(
      nuisance,
      column,
      c(levels(group)[match(tested, which(term == term[tested])) + 1L], levels(group)[1L]),
      group
    ))
  }
  name <- gsub("`", "", colnames(matrix)[tested], fixed = TRUE)
  .newModel(nuisance, column, c(paste(name, "+ 1"), name), column)
}

# The variables of `design`, for each sample. They are cell columns, or else vectors that the formula can see.
.designVariables <- function(design, input) {
  isPlain <- inherits(design, "formula") && length(design) == 2L && !any(c("|", "offset", ".") %in% all.names(design))
  terms <- if (isPlain) .blamingDesign(stats::terms(design))
  if (!isPlain || attr(terms, "intercept") == 0L || length(attr(terms, "term.labels")) == 0L) {
    .stop("`design` must be a formula such as `~ donor + dose`: one-sided, with an intercept and fixed effects alone.")
  }
  lapply(stats::setNames(nm = all.vars(design)), function(name) {
    value <- if (name %in% names(input$cellColumns)) name else get0(name, environment(design))
    if (is.null(value) || is.function(value)) {
      .stop("`design` uses {quoted(name)}, which is neither a cell column of `x` (it has:
        {listed(as.character(names(input$cellColumns)), 10L)}) nor a vector with a value for each cell.")
    }
    if (length(value) == 1L && !name %in% names(input$cellColumns)) value else .sampleVariable(value, input, name)
  })
}

.blamingDesign <- function(expression) {
  tryCatch(expression, error = function(error) .stop("`design` cannot be evaluated: {conditionMessage(error)}."))
}

# The position of the coefficient among `names`, of which the first is the intercept.
.chooseCoefficient <- function(contrast, names) {
  plain <- gsub("`", "", names[-1L], fixed = TRUE)
  found <- if (is.null(contrast)) {
    seq_along(plain)
  } else if (.isString(contrast)) {
    which(plain == contrast | names[-1L] == contrast)
  }
  if (length(found) != 1L) {
    .refuse(
      "contrast",
      paste0("the name of one coefficient of `design` (it has: ", .listSome(plain, 20L), ")"),
      contrast
    )
  }
  found + 1L
}

# `nuisance` is a list of matrices, named as messages should name them. Their redundant columns are dropped.
.newModel <- function(nuisance, tested, contrast, group) {
  decompose <- function(parts) {
    columns <- unname(do.call(cbind, c(list(1), parts, list(tested))))
    # Centred, lest the spread of a number far from zero be taken for rounding.
    isNumber <- colSums(columns != 0 & columns != 1) > 0
    columns <- sweep(columns, 2L, colMeans(columns) * isNumber)
    qr <- qr(columns)
    kept <- qr$pivot[seq_len(qr$rank)]
    if (ncol(columns) %in% kept) list(matrix = columns[, kept], basis = qr.Q(qr)[, seq_len(qr$rank)])
  }
  found <- decompose(nuisance)
  if (is.null(found)) {
    nuisance <- Filter(length, nuisance)
    isCulprit <- vapply(seq_along(nuisance), function(part) is.null(decompose(nuisance[part])), NA)
    .stopConfounded(contrast, if (!is.null(decompose(list()))) names(nuisance)[isCulprit | !any(isCulprit)])
  }
  # A sample that the model fits exactly has no replicate. That matters if it bears on the effect.
  isAlone <- rowSums(found$basis^2) > 1 - 1e-8 & abs(found$basis[, ncol(found$basis)]) > 1e-8
  list(
    matrix = found$matrix,
    contrast = c(numerator = contrast[1L], reference = contrast[2L]),
    group = group,
    sides = if (is.factor(group)) lapply(contrast, function(level) which(group == level)),
    isReplicated = !any(isAlone)
  )
}

.describeContrast <- function(contrast) paste(.quote(contrast[[1L]]), "against", .quote(contrast[[2L]]))

# The cells that each sample's shares refer to.
.readTotals <- function(totals, input) {
  samples <- levels(input$sample)
  sizes <- tabulate(input$sample)
  if (is.null(totals)) {
    return(as.double(sizes))
  }
  if (.isString(totals) || (length(totals) == input$nCells && !all(samples %in% names(totals)))) {
    totals <- stats::setNames(.sampleVariable(totals, input, "totals"), samples)
  }
  lacking <- setdiff(samples, names(totals))
  if (length(lacking) > 0L) {
    .stop("`totals` has no value named {listed(lacking)}. Name each by its sample, as table() does, or give a cell
      column.")
  }
  own <- stats::setNames(c(totals)[.matchNames(samples, names(totals), "totals", "sample")], samples)
  own <- .checkValues(
    own,
    function(own) own >= sizes & own <= 1e15,
    "at least the cells that each sample has in `x`",
    "totals"
  )
  absent <- setdiff(names(totals)[totals > 0], samples)
  if (length(absent) > 0L) {
    .stop("`totals` names {counted(length(absent), 'sample')} without a cell in `x`: {listed(absent)}. Leaving them out
      would hide their depletion. Test the whole object, with the lineage's cells in `at`; or, if they are no part of
      the comparison, drop them from `totals`.")
  }
  unname(own)
}

.stopConfounded <- function(contrast, culprits) {
  effect <- .describeContrast(contrast)
  if (length(culprits) == 0L) {
    .stop("The effect of {effect} cannot be estimated: it is the same for every sample.")
  }
  .stop("The effect of {effect} cannot be estimated: it is confounded with {paste(culprits, collapse = ' and ')}. Drop
    what is confounded, or add samples that separate the two.")
}
