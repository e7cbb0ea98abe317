# The container adapter: all that limpid knows about matrices, SingleCellExperiment and Seurat.
#
# An adapter is a list with these entries.
#   read         the counts, with their genes, cells and cellColumns, their source assay, and for input that is not the
#                RNA, the prefix of its results' default names
#   logScale     how the container log-normalises: a logBase, and sizeFactors
#   embeddings   a function to fetch each embedding, by name
#   graphs       the same for graphs and neighbour lists
#   asGraph      a sparse matrix, in the form in which the container stores graphs
#   resultLayer  the layer that holds a result
#   holdsLazy    whether a result may be a DelayedMatrix
#   namesInUse   the names that a result cannot take without replacing something
#   checkTarget  fails if the result could not be written
#   asStored     the values of a result, in the form in which the container keeps them safely
#   write        adds the result
#   contents     all matrices, columns and notes, for export; see adapter-contents.R
#   mapMatrices  replaces each matrix; see adapter-matrices.R
#   mapInner     replaces each container within this one
#   getState and setState keep limpid's own named lists in the object
#
# Containers, but not matrices, also hold annotations: embeddings and cell columns. `input` is from .readInput() or
# .readCells(), and values are in the order of its cells.
#   readCells(x)                              the cells, cellColumns and dim, without a look at the counts
#   checkAnnotations(x, embeddings, columns)  fails if these names could not be written; see .checkAnnotations()
#   setEmbeddings(x, input, embeddings)       writes a named list of cells x dimensions matrices; a NULL removes one
#   setCellColumns(x, input, columns)         writes a named list of vectors; a NULL among them removes that column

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

.isContainer <- function(x) !is.null(.adapterFor(x)$readCells)

# What per-cell arguments and .readEmbedding() need of a container, for work that uses no counts.
.readCells <- function(x) {
  if (!.isContainer(x)) {
    .refuse("x", "a SingleCellExperiment or a Seurat object", x)
  }
  list2env(c(.adapterFor(x)$readCells(x), list(container = x)), parent = emptyenv())
}

# To be called before the work. `own` are the names that limpid has a record of making, which alone may be replaced.
.checkAnnotations <- function(x, embeddings = NULL, columns = NULL, own = NULL) {
  adapter <- .adapterFor(x)
  adapter$checkAnnotations(x, embeddings, columns)
  taken <- c(
    intersect(embeddings, names(adapter$embeddings(x))),
    intersect(columns, names(adapter$readCells(x)$cellColumns))
  )
  .refuseToReplace(setdiff(taken, own))
}

.refuseToReplace <- function(names) {
  if (length(names) > 0L) {
    .stop(
      "`x` already holds something named ",
      .listSome(names),
      " that limpid has no record of making. Choose another `name`, or remove it first."
    )
  }
}

.matrixAdapter <- function() {
  list(
    read = function(x, assay, layer, session) {
      if (!is.null(assay) || !is.null(layer)) {
        .stop("`assay` and `layer` choose within a container, but `x` is not one. Leave them out.")
      }
      if (is.data.frame(x) || is(x, "DataFrame")) {
        x <- .frameAsMatrix(x)
      }
      .checkInputExists(x)
      names <- if (is(x, "dgCMatrix")) {
        x@Dimnames
      } else if (length(dim(x)) == 2L) {
        dimnames(x)
      }
      list(counts = x, genes = names[[1L]], cells = names[[2L]], totalsCode = "Matrix::colSums(x)")
    },
    logScale = .log2Scale,
    embeddings = function(x) list(),
    graphs = function(x) list(),
    asGraph = function(x, graph) graph,
    holdsLazy = function() TRUE,
    namesInUse = function(x) character(),
    checkTarget = function(x, input, name, rows) NULL,
    asStored = identity,
    write = function(x, input, name, values, ...) values,
    contents = .matrixContents,
    mapMatrices = function(x, change) change(x, "values"),
    mapInner = function(x, change) x,
    getState = function(x, key) list(),
    setState = function(x, key, value) x
  )
}

# For each name, a function that fetches it.
.fetchers <- function(names, fetch) {
  lapply(stats::setNames(nm = as.character(names)), function(name) function() fetch(name))
}

# Size factors are not centred again, so a subset stays on the scale of the logcounts that it already holds.
.log2Scale <- function(input) {
  sizeFactors <- if (is.null(input$sizeFactors)) {
    depth <- .depthOf(input)
    depth / mean(depth)
  } else {
    .perCellNumbers(input$sizeFactors, input, function(factors) factors >= 1e-100, "positive", "sizeFactors(x)")
  }
  list(logBase = 2, sizeFactors = sizeFactors)
}

.embeddingNames <- function(x) as.character(names(.adapterFor(x)$embeddings(x)))
