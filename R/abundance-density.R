#' How densely each sample fills an embedding
#'
#' Gives the log density of each sample's cells at every cell, or at any points: the aggregated posterior of
#' scvi-tools' `differential_abundance()`. It describes; to test, use [runAbundance()].
#'
#' A sample's density is the mean of one component for each of its cells, centred on the cell. A component is a product
#' of Student's t densities, one for each dimension, with the root of the cell's variance as their scale. The sum over
#' cells is exact, to 0.001 plus 1e-5 of the value, unless there are over 100,000 of both cells and points; see
#' [limpid-large].
#'
#' A cell's own component is usually most of its sample's density there, so with it the densities mainly reveal which
#' sample the cell came from. It is therefore left out by default. `dof = Inf, leaveOut = FALSE` is the estimator of
#' scvi-tools. Small samples tend to get lower log densities.
#'
#' @inheritParams limpid-arguments
#' @param x An embedding with cells in rows, or a `SingleCellExperiment`, a `Seurat` object or an .h5ad that holds one.
#' @param sample Per cell: its sample, the unit of replication. Numbers are labels.
#' @param variance The posterior variances, from 1e-30 to 1e15: a matrix like the embedding, the name of one in `x`, or
#'   a single number, one for each cell or one for each dimension. By default they are the embedding named
#'   `<dimred>Var`, which `runVae()` and `runDecipher()` write. Without that, as for PCA or Harmony, all cells get the
#'   median squared distance to the 15th nearest cell, over the number of dimensions.
#' @param dof The degrees of freedom of the components, from 0.01 to 1e6; `Inf` makes them Normal.
#' @param leaveOut Whether a cell is left out of its own sample's density.
#' @param maxCells Cuts each larger sample to this many cells, at random. That saves time, but adds noise and lowers
#'   the densities; `at` saves time and stays exact.
#' @param at Where the densities are wanted: cells (by name, by position or as a logical vector), or a matrix with a
#'   row of coordinates for each point. All cells still make up the densities.
#' @param dimred For a container, the embedding: its name, or a matrix with cells in rows.
#' @return A matrix of natural logs, with a row for each cell or point and a column for each sample, in the order of the
#'   factor's levels. It is `NA` where leaving a cell out leaves its sample empty.
#' @references The scvi-tools user guide, "Differential Abundance".
#' @examples
#' points <- matrix(rnorm(600), ncol = 2) + rep(0:2, each = 100)
#' sample <- rep(c("a", "b", "c"), each = 100)
#' head(sampleDensity(points, sample))
#' sampleDensity(points, sample, at = rbind(left = c(0, 0), right = c(2, 2)))
#' @export
sampleDensity <- function(
  x,
  sample,
  variance = NULL,
  dof = 3,
  leaveOut = TRUE,
  maxCells = NULL,
  at = NULL,
  dimred = NULL,
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  input <- .readEmbeddedCells(.openPath(x, NULL, session)$x, sample, dimred)
  .sampleDensity(input, .densitySettings(input, variance, dof, leaveOut, maxCells, at), session)
}

# The cells, with their `sample`, their `points` and the name of those, `dimred`.
.readEmbeddedCells <- function(x, sample, dimred) {
  if (missing(sample)) {
    .stop("`sample` is needed: the name of a cell column, or each cell's sample.")
  }
  isBare <- !.isContainer(x)
  input <- if (isBare) .bareCells(x, sample, dimred) else .readCells(x)
  if (input$nCells < 2L) {
    .stop("`x` has {counted(input$nCells, 'cell')}. It needs at least 2.")
  }
  sample <- .perCellLabels(sample, input, "sample")
  if (!isBare && is.null(dimred)) {
    .stop("`dimred` is needed: name an embedding of `x` (it has: {listed(.embeddingNames(x), 10L)}).")
  }
  points <- if (isBare) .readEmbedding(x, input, "x") else .readEmbedding(dimred, input)
  # Distances are squared in single precision.
  largest <- max(points, -min(points))
  if (largest > 0 && largest < 1e-12) {
    .stop("No coordinate of the embedding reaches 1e-12 in size. Rescale it.")
  }
  .with(input, sample = sample, points = points, dimred = if (.isString(dimred)) dimred)
}

.bareCells <- function(x, sample, dimred) {
  if (length(dim(x)) != 2L) {
    .refuse("x", "an embedding with cells in rows, a SingleCellExperiment or a Seurat object", x)
  }
  if (!is.null(dimred)) {
    .stop("`dimred` chooses within a container, but `x` is itself the embedding. Leave it out.")
  }
  if (length(sample) == ncol(x) && length(sample) != nrow(x) && !.isString(sample)) {
    .stop("`sample` has a value for each column of `x`, but here `x` is an embedding, with cells in rows, not counts.")
  }
  .rowsAsCells(x)
}

# The arguments of sampleDensity(), checked. `at` is the positions of cells, unless there are `coordinates`.
.densitySettings <- function(input, variance, dof, leaveOut, maxCells, at) {
  isCoordinates <- length(dim(at)) == 2L
  settings <- list(
    variance = .readVariance(variance, input),
    dof = if (identical(dof, Inf)) dof else .checkNumber(dof, 0.01, 1e6),
    leaveOut = .checkFlag(leaveOut),
    maxCells = if (!is.null(maxCells) && !identical(maxCells, Inf)) .checkWhole(maxCells, 2L),
    at = if (!isCoordinates) .resolveCells(at, input, "at"),
    coordinates = if (isCoordinates) .readCoordinates(at, input)
  )
  settings$dimnames <- list(if (isCoordinates) .givenRowNames(at) else input$cells[settings$at], levels(input$sample))
  rows <- if (isCoordinates) nrow(at) else length(settings$at)
  .checkDense(
    8 * rows * nlevels(input$sample),
    .say("The densities of {counted(nlevels(input$sample), 'sample')} at {counted(rows, 'point')}"),
    "Check `sample`, ask for fewer points"
  )
  settings
}

# A matrix that broadcasts to cells x dimensions; NULL if the cells are to share a bandwidth.
.readVariance <- function(variance, input) {
  variance <- variance %||% .varianceBeside(input)
  if (is.null(variance)) {
    return(NULL)
  }
  size <- dim(input$points)
  if (.isString(variance) || length(dim(variance)) == 2L) {
    values <- .readEmbedding(variance, input, "variance")
    if (ncol(values) != size[2L]) {
      named <- if (.isString(variance)) .say(", {quoted(variance)},")
      .stop("`variance`{named} has {counted(ncol(values), 'column')}, but the embedding has {size[2L]}. Give the
        variances that belong to it.")
    }
  } else if (is.numeric(variance) && length(variance) %in% c(1L, size)) {
    values <- if (length(variance) == size[1L]) cbind(.align(variance, input, 2L, "variance")) else t(variance)
  } else {
    .refuse(
      "variance",
      "a matrix, the name of one, or one number for all, for each cell or for each dimension",
      variance
    )
  }
  isValid <- function(values) values >= 1e-30 & values <= 1e15
  matrix(.checkValues(c(values), isValid, "from 1e-30 to 1e15", "variance"), nrow(values))
}

# The name of the embedding's variances. A network's are not lent to an embedding that has taken the place of its own.
.varianceBeside <- function(input) {
  x <- input$container
  name <- Find(function(name) name == paste0(input$dimred, "Var"), .embeddingNames(x))
  ledger <- .readLedger(x)
  for (maker in names(Filter(function(record) any(record$embeddings %in% name), ledger$embeddings))) {
    own <- .holding(x, ledger, "embeddings", maker, .session(verbose = FALSE))$own
    if (.parts(name) %in% own && !.parts(input$dimred) %in% own) {
      return(NULL)
    }
  }
  name
}

.readCoordinates <- function(at, input) {
  if (ncol(at) != ncol(input$points) || nrow(at) == 0L) {
    .stop("`at` has {counted(nrow(at), 'row')} and {counted(ncol(at), 'column')}. Give a row for each point, with the
      {counted(ncol(input$points), 'dimension')} of the embedding.")
  }
  .readEmbedding(at, .rowsAsCells(at), "at")
}

.sampleDensity <- function(input, settings, session) {
  settings$variance <- settings[["variance"]] %||%
    matrix(.native(native_shared_variance, session, "Choosing the bandwidth", points = input$points))
  isCut <- any(tabulate(input$sample) > settings[["maxCells"]])
  cells <- list(points = input$points, sample = as.integer(input$sample), seed = if (isCut) session$seed() else 0L)
  .callNative(native_sample_density, session, "Estimating each sample's density", c(cells, settings))
}
