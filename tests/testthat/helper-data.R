# Makes each value once in a session. Callers get copies, so that a write in place could not change what they compare.
remembered <- function(make) {
  made <- list()
  function(...) {
    key <- paste(deparse(list(...)), collapse = "")
    if (is.null(made[[key]])) {
      made[[key]] <<- serialize(make(...), NULL, xdr = FALSE)
    }
    unserialize(made[[key]])
  }
}

# A path under LIMPID_SHARED. Without that folder a test skips, or fails in CI.
sharedPath <- function(...) {
  root <- Sys.getenv("LIMPID_SHARED")
  if (!dir.exists(root)) {
    reason <- "LIMPID_SHARED does not name the folder of shared data"
    if (isTRUE(as.logical(Sys.getenv("CI")))) stop(reason) else testthat::skip(reason)
  }
  file.path(root, ...)
}

readShared <- remembered(function(set) {
  counts <- methods::as(Matrix::readMM(sharedPath("data", set, "matrix.mtx.gz")), "CsparseMatrix")
  genes <- utils::read.delim(sharedPath("data", set, "features.tsv.gz"), header = FALSE)[[2L]]
  dimnames(counts) <- list(genes, readLines(sharedPath("data", set, "barcodes.tsv.gz")))
  counts
})

smallCells <- remembered(function(seed = 1L) mockCells(nCells = 90L, nGenes = 120L, depth = 400, seed = seed))

smallCounts <- remembered(function(seed = 1L) SingleCellExperiment::counts(smallCells(seed)))

assayOf <- function(x, name = "denoised") SummarizedExperiment::assay(x, name)

# The posterior on a linear scale, without notes.
linear <- function(x, method = "posterior", ...) denoise(x, method, scale = "counts", verbose = FALSE, ...)

# limpid's own error, with this text in it.
expectRefusal <- function(call, text) testthat::expect_error(call, text, fixed = TRUE, class = "limpid_error")

largestRelativeError <- function(found, expected) max(abs(found - expected) / pmax(abs(expected), 1e-300))

# A sparse matrix whose entries are `change(values, cell)`, without cells that are left empty.
changed <- function(counts, change) {
  counts@x <- withr::with_seed(1L, as.double(change(counts@x, rep(seq_len(ncol(counts)), diff(counts@p)))))
  Matrix::drop0(counts)[, Matrix::colSums(counts) > 0]
}

thinned <- function(counts, share) changed(counts, function(values, cell) stats::rbinom(length(values), values, share))

# Cells with enough rare genes to tell reads from molecules.
wideCells <- remembered(function() mockCells(nCells = 200L, nGenes = 800L, depth = 1500, seed = 1L))

wideCounts <- remembered(function() SingleCellExperiment::counts(wideCells()))

# Molecules that give very unequal numbers of reads, about 100 each, and more in some cells than in others.
wideReads <- remembered(function() {
  changed(wideCounts(), function(molecules, cell) {
    round(stats::rgamma(length(cell), 1.5 * molecules, 1.5 / stats::rlnorm(200L, log(100), 0.5)[cell]))
  })
})

# The value of a call that must warn of reads.
onReads <- function(call) {
  testthat::expect_warning(value <- call, "taken as read counts", class = "limpid_warning")
  value
}
