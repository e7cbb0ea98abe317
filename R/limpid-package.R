#' @details
#' | To | Call | `vignette()` |
#' |---|---|---|
#' | denoise | [denoise()], [plotDenoised()] | `"limpid"`, `"seurat"` |
#' | see whether it helped | [compareDenoisers()], [checkDenoised()] | `"choosing"` |
#' | correlate genes | [geneCorrelations()] | `"choosing"` |
#' | embed and follow cells | [runDecipher()], [runTrajectory()] | `"trajectories"` |
#' | compare conditions | [runVae()], [runAbundance()] | `"abundance"` |
#' | work on disk | see [limpid-large] | `"large-data"` |
#' | hand over | [writeReport()], [exportH5AD()] | `"limpid"` |
#'
#' `vignette("migration")` translates the calls of other tools, [limpid-arguments] explains the shared arguments, and
#' [limpid-ledger] what becomes of results when an object is subset, edited or combined.
#' @keywords internal
#' @useDynLib limpid, .registration = TRUE
#' @importFrom methods as is new setClass setMethod
#' @importFrom stats coef logLik
"_PACKAGE"

# ggplot2 supplies this pronoun; importing it would load ggplot2 with the package.
utils::globalVariables(".data")

#' Arguments that mean the same everywhere
#'
#' A per-cell argument is the name of a cell column of `x`, or a vector with one value for each cell. A vector whose
#' names are the cells' is matched by name, and any other by position. Genes are given by name, by position or as a
#' logical vector.
#'
#' @section Input:
#' Genes are rows and cells are columns. A `dgCMatrix` is read in place; any other matrix, a numeric data frame or a
#' table is first converted to one. For input on disk see [limpid-large]. Counts must be finite, from 0 to
#' 2^32.
#'
#' Where a method needs whole counts, fractional ones (from ambient correction, say) are rounded up or down at random,
#' with a warning. That keeps their expectation, where plain rounding would undo much of the correction. Values that
#' look normalised or logged are refused. Genes without a count are kept; cells without a count are refused wherever
#' their depth is needed.
#'
#' @section Options:
#' * `limpid.threads`: the default of `threads`, and the threads that read a lazy assay.
#' * `limpid.maxDense`: the largest dense result, in bytes; 4e9 by default.
#' * `limpid.maxMemory`, `limpid.maxSparse`, `limpid.scratch` and `limpid.exactCells`: see [limpid-large].
#' * The environment variable `LIMPID_SIMD`, set to `scalar` or `avx2` before the first call, holds limpid's own kernels
#'   to that instruction set. By default they use the widest that the CPU has.
#'
#' @param x Raw UMI counts: a matrix (dense or sparse), a `SingleCellExperiment`, a `Seurat` object, or the path of
#'   a 10x folder, a 10x .h5 or an .h5ad (see [limpid-files]).
#' @param assay The assay to read. For a `SingleCellExperiment` the default is `"counts"`, and the name of an
#'   alternative experiment is taken too. For Seurat it is the default assay or, if that holds no raw counts (`SCT`,
#'   `integrated`), the assay that it came from.
#' @param layer The layer of a Seurat assay; by default `"counts"`. Split layers are all read, and stay split.
#'   Or the layer of an .h5ad.
#' @param depth Per cell: its total count, for input whose genes were already selected. By default the column sums.
#' @param block Per cell: a label. Cells of different blocks share no information.
#' @param subsetRow The genes behind the captures or the PCA. All genes are still denoised.
#' @param dimred An embedding to find neighbours in, in place of the PCA: the name of one in `x`, or a matrix with
#'   cells in rows. Row names that match no cell are refused, unless they are numbers.
#' @param assumeCounts Take the values as counts even if they look normalised or logged.
#' @param seed A whole number. By default it is drawn from R's generator when one is needed, so [set.seed()] works.
#'   On one type of CPU, a seed gives the same bits at any number of threads.
#' @param threads By default `getOption("limpid.threads")`, or else the cores that the process may use: at most two
#'   under package checks, and one inside a parallel worker.
#' @param verbose `TRUE` shows notes and progress bars, and `FALSE` neither. By default notes are shown, bars only in
#'   an interactive session, and nothing while knitting. Whatever changes the meaning of a result is a warning.
#' @param BPPARAM A BiocParallel back end, for the work that splits cleanly; see [limpid-large].
#' @name limpid-arguments
NULL
