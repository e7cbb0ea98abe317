# All that limpid asks of a container. The methods are for SummarizedExperiment and for Seurat; the defaults here are
# for a bare matrix, which holds nothing but its values. They are not registered, so call a generic by its name.

.isContainer <- function(x) isS4(x) && (inherits(x, "Seurat") || inherits(x, "SummarizedExperiment"))

# The `counts` with their `genes`, `cells` and `cellColumns`, their `source` assay, and for input that is not the RNA,
# the `prefix` of its results' default names. `sourceOf(assay)` says what a result was made from, and is NULL otherwise.
.countsIn <- function(x, assay, layer, sourceOf, session) UseMethod(".countsIn")

.countsIn.default <- function(x, assay, layer, sourceOf, session) {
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
}

# The table of cell columns, in the order of the cells and with their names.
.cellTable <- function(x) UseMethod(".cellTable")

# For counts that the container holds in several parts, the name of each of the `input`'s cells' part; or NULL.
.partsOfCells <- function(x, input) UseMethod(".partsOfCells")
.partsOfCells.default <- function(x, input) NULL

# The `logBase` of its log-normalised values, and the `depth` that cells are scaled to; NULL for the mean depth.
.logConvention <- function(x) UseMethod(".logConvention")
.logConvention.default <- function(x) list(logBase = 2, depth = NULL)

.embeddingNames <- function(x) UseMethod(".embeddingNames")
.embeddingNames.default <- function(x) character()
.embeddingIn <- function(x, name) UseMethod(".embeddingIn")

# Graphs and lists of neighbours.
.graphNames <- function(x) UseMethod(".graphNames")
.graphNames.default <- function(x) character()
.graphIn <- function(x, name) UseMethod(".graphIn")

# A sparse matrix, in the form in which the container stores graphs.
.asGraph <- function(x, graph) UseMethod(".asGraph")
.asGraph.default <- function(x, graph) graph

.holdsLazy <- function(x) UseMethod(".holdsLazy")
.holdsLazy.default <- function(x) TRUE

# The names that an assay cannot take without replacing something.
.namesInUse <- function(x) UseMethod(".namesInUse")
.namesInUse.default <- function(x) character()

# What stands where .putAssay() writes, or NULL: its `values`, `genes` and `cells`, and the `others` that go with it.
# Seurat's may also hold values `asCounts`, a list of the same kind, and says if it `isNormalised` from those.
.assayIn <- function(x, name) UseMethod(".assayIn")

# Fails if .putAssay() would.
.checkAssayTarget <- function(x, input, name, rows) UseMethod(".checkAssayTarget")
.checkAssayTarget.default <- function(x, input, name, rows) NULL

# `values` are for these `rows` of the input, on this `scale`, and may be fit to serve as counts.
.putAssay <- function(x, input, name, values, rows, scale, areCounts, session) UseMethod(".putAssay")

# The gene columns that stand, or could come to stand, beside the assay `name`.
.geneColumnNames <- function(x, name) UseMethod(".geneColumnNames")
.geneColumnNames.default <- function(x, name) character()

# Writes a column for the genes of the assay `name`. NULL removes it.
.setGeneColumn <- function(x, name, column, values) UseMethod(".setGeneColumn")

# Fails if embeddings and cell columns of these names could not be written.
.checkAnnotationTargets <- function(x, embeddings, columns) UseMethod(".checkAnnotationTargets")

# These write a named list, with values in the order of the input's cells. A NULL among them removes that name.
.setEmbeddings <- function(x, input, embeddings) UseMethod(".setEmbeddings")
.setCellColumns <- function(x, input, columns) UseMethod(".setCellColumns")

# Replaces each matrix by `change(values, name)`.
.mapMatrices <- function(x, change) UseMethod(".mapMatrices")
.mapMatrices.default <- function(x, change) change(x, "values")

# All of them, by name.
.matricesOf <- function(x) {
  found <- list()
  .mapMatrices(x, function(values, name) {
    found <<- c(found, stats::setNames(list(values), name))
    values
  })
  found
}

# Replaces each container within this one.
.mapInner <- function(x, change) UseMethod(".mapInner")
.mapInner.default <- function(x, change) x

# Values in the form in which the container keeps them safely.
.asStored <- function(x, values) UseMethod(".asStored")
.asStored.default <- function(x, values) values

# limpid's own named lists in the object. NULL removes one.
.getState <- function(x, key) UseMethod(".getState")
.getState.default <- function(x, key) list()
.setState <- function(x, key, value) UseMethod(".setState")

# Whether combining objects drops those lists.
.losesState <- function(x) UseMethod(".losesState")
.losesState.default <- function(x) FALSE

# All that it holds, for handing it over whole. `results` names limpid's assays. A list of:
#   names, usual   the names of its matrices, the counts first; and of those that go unless others are asked for
#   fetch(name)    list(values, genes, cells, geneColumns, scale, logBase)
#   nameOf(assay)  the name of the matrix that holds an assay's counts
#   cells, cellColumns, notes
.contents <- function(x, results, sourceOf, session) UseMethod(".contents")

.contents.default <- function(x, results, sourceOf, session) {
  read <- .countsIn(x, NULL, NULL, sourceOf, session)
  values <- if (is.table(read$counts)) unclass(read$counts) else read$counts
  if (length(dim(values)) != 2L) {
    .refuse("x", "a matrix, a SingleCellExperiment, a Seurat object or a list of those", x)
  }
  fetch <- function(name) list(values = values, genes = read$genes, cells = read$cells)
  list(names = "X", usual = "X", fetch = fetch, nameOf = function(assay) NULL, cells = read$cells, cellColumns = NULL)
}
