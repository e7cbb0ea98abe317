#' @details
#' | To | Call | `vignette()` |
#' |---|---|---|
#' | denoise | [denoise()], [plotDenoised()] | `"limpid"`, `"seurat"` |
#' | see whether it helped | [compareDenoisers()], [checkDenoised()] | `"choosing"` |
#' | find rare programs | [rarePrograms()] | `"choosing"` |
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
#' with a warning. That keeps their expectation, where plain rounding would undo much of the correction. Genes without
#' a count are kept; cells without a count are refused wherever their depth is needed.
#'
#' These would give wrong values, and are refused unless `assumeCounts = TRUE`:
#' * Values that look normalised or logged, also if they were rounded or divided by gene length (CPM, TPM, FPKM). Counts
#'   that were downsampled to one depth, or had ambient counts taken off, are accepted.
#' * Row names that look like cell barcodes.
#' * Unfiltered droplets: most barcodes have under a twenty-fifth of the counts of the deep cells, and few genes.
#'
#' @section Read counts:
#' Without UMIs (Smart-seq2) each molecule gives many reads, and a model of molecules would believe every count. Reads
#' are recognised by the genes that are seen in under 15% of the cells, which in UMI data nearly always count 1. A
#' cell's mean over those genes estimates its reads for each molecule. Every method divides by that and rounds, with a
#' warning, and then works on molecules.
#'
#' * The `"counts"` and `"log"` scales, variances and draws on them, `depth` and the parts of [splitMolecules()] are in
#'   reads, like the input. A small part of a molecule is still some reads, so logs stay well above zero where a gene is
#'   off.
#' * The `"molecules"` and `"input"` scales, [drawCounts()], [freemanTukey()], and a fit's parameters and simulations
#'   rest on the estimated molecules.
#' * Pass all genes, and select with `genes` or `subsetRow`: without its rare genes, a matrix of reads passes for UMIs.
#'   FPKM that were made from reads and then rounded pass for reads.
#' * `assumeCounts = TRUE` says that the values are molecules, and nothing is scaled.
#' * A fit decides for whatever it is applied to. One that was made on scaled reads always scales, and gives its own
#'   cells the divisors that they had. One that was made with `assumeCounts = TRUE`, by [knownPosterior()] or by limpid
#'   0.1.0 never does.
#'
#' @section Options:
#' * `limpid.threads`: the default of `threads`, and the threads that read a lazy assay.
#' * `limpid.maxDense`: the largest dense result, in bytes; 4e9 by default.
#' * `limpid.maxMemory`, `limpid.maxSparse`, `limpid.scratch` and `limpid.exactCells`: see [limpid-large].
#' * The environment variable `LIMPID_SIMD`, set to `scalar` or `avx2` before the first call, holds limpid's own kernels
#'   to that instruction set. By default they use the widest that the CPU has.
#'
#' @param x Raw counts, of UMIs or reads: a matrix (dense or sparse), a `SingleCellExperiment`, a `Seurat` object, or
#'   the path of a 10x folder, a 10x .h5 or an .h5ad (see [limpid-files]).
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
#' @param assumeCounts Take the values as they are, as counts of molecules with cells in columns, even if they look
#'   normalised, transposed, unfiltered or like reads; see [limpid-arguments].
#' @param seed A whole number. By default it is drawn from R's generator when one is needed, so [set.seed()] works.
#'   On one type of CPU, a seed gives the same bits at any number of threads.
#' @param threads By default `getOption("limpid.threads")`, or else the cores that the process may use: at most two
#'   under package checks, and one inside a parallel worker.
#' @param verbose `TRUE` shows notes and progress bars, and `FALSE` neither. By default notes are shown, bars only in
#'   an interactive session, and nothing while knitting. Whatever changes the meaning of a result is a warning.
#' @param BPPARAM A BiocParallel back end, for the work that splits cleanly; see [limpid-large].
#' @name limpid-arguments
NULL
