# The benchmarks' inputs.

# One of the real data sets, with the genes that are seen in at least `leastCells` cells.
readSet <- function(name, leastCells = 0L) {
  folder <- file.path(Sys.getenv("LIMPID_SHARED"), "data", name)
  if (!dir.exists(folder)) {
    stop("No data at ", folder, ". Point LIMPID_SHARED at the shared folder.", call. = FALSE)
  }
  counts <- methods::as(Matrix::readMM(file.path(folder, "matrix.mtx.gz")), "CsparseMatrix")
  counts[Matrix::rowSums(counts > 0) >= leastCells, ]
}

# The data sets that a job runs on: `sets`, or those of them that the variable SETS lists.
chosenSets <- function(sets) {
  chosen <- strsplit(Sys.getenv("SETS"), "[, ]+")[[1L]]
  if (length(chosen) > 0L) intersect(sets, chosen) else sets
}

allSets <- function() basename(dirname(Sys.glob(file.path(Sys.getenv("LIMPID_SHARED"), "data", "*", "matrix.mtx.gz"))))

readTable <- function(set, file, ...) utils::read.delim(file.path(Sys.getenv("LIMPID_SHARED"), "data", set, file), ...)

# Holds out molecules at random: list(train, test), without genes or cells that have none left to train on.
holdOut <- function(counts, prop = 0.9) {
  set.seed(1L)
  train <- counts
  train@x <- as.double(stats::rbinom(length(counts@x), counts@x, prop))
  keep <- function(part) Matrix::drop0(part)[Matrix::rowSums(train) > 0, Matrix::colSums(train) > 0]
  list(train = keep(train), test = keep(counts - train))
}
