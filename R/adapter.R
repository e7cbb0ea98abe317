# The container adapter: all that limpid knows about matrices, SingleCellExperiment and Seurat.
#
# An adapter is a list of functions:
#   read(x, assay, layer, session)  list(counts, genes, cells, cellColumns, countsCode, source, prefix, ...), where
#                                   `prefix` starts the default names of results that do not come from the RNA
#   logScale(input)                 list(logBase, sizeFactors): how the container log-normalises
#   holdsLazy()                     whether a result may be a DelayedMatrix
#   namesInUse(x)                   the names that a result cannot take without replacing something
#   checkTarget(x, input, name, rows)   fails if the result could not be written
#   write(x, input, name, values, rows, record, session)
#   getState(x, key), setState(x, key, value)   named lists that limpid keeps in the object

.adapterFor <- function(x) {
  # Asked by name, since is() would load the packages.
  if (isS4(x) && inherits(x, "Seurat")) {
    .seuratAdapter()
  } else if (isS4(x) && inherits(x, "SummarizedExperiment")) {
    .experimentAdapter()
  } else {
    .matrixAdapter()
  }
}

.matrixAdapter <- function() {
  list(
    read = function(x, assay, layer, session) {
      if (!is.null(assay) || !is.null(layer)) {
        .stop("`assay` and `layer` choose within a container, but `x` is not one. Leave them out.")
      }
      counts <- .asSparse(x)
      names <- if (is(x, "DelayedArray")) dimnames(x) else counts@Dimnames
      list(counts = counts, genes = names[[1L]], cells = names[[2L]], countsCode = "x")
    },
    logScale = .log2Scale,
    holdsLazy = function() TRUE,
    namesInUse = function(x) character(),
    checkTarget = function(x, input, name, rows) NULL,
    write = function(x, input, name, values, ...) values,
    getState = function(x, key) list(),
    setState = function(x, key, value) x
  )
}

# As scuttle's logNormCounts().
.log2Scale <- function(input) {
  sizeFactors <- if (is.null(input$sizeFactors)) {
    depth <- .depthOf(input)
    depth / mean(depth)
  } else {
    .perCellNumbers(input$sizeFactors, input, function(factors) factors >= 1e-100, "positive", "sizeFactors(x)")
  }
  list(logBase = 2, sizeFactors = sizeFactors)
}
