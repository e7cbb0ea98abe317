#' Simulate cells whose true expression is known
#'
#' Makes a small or large data set with cell types, a branching trajectory, samples and two conditions.
#'
#' Stem cells mature to a fork and then into fate A or fate B; a common and a rare type lie off that trajectory. Treated
#' samples have twice the fate B cells of controls, and half the fate A cells. Each sample has a small batch effect on
#' every gene, and each cell its own noise (a coefficient of variation of 0.35). Counts are Poisson around the result.
#'
#' @inheritParams limpid-arguments
#' @param nCells,nGenes The size of the data.
#' @param nSamples The number of samples; they alternate between the conditions.
#' @param depth The median total count of a cell.
#' @param nDisrupted The number of genes, up to a quarter of all, whose course differs in treated samples. They are
#'   2.8 times higher or lower at the root, and 8 times from the fork on.
#' @param output How the truth is held: `"dense"`, `"lazy"` (see [limpid-lazy]), or `"auto"`: lazy above 500 MB.
#' @return A `SingleCellExperiment` with the assays `counts` (sparse) and `truth` (the expected counts, on the
#'   `"counts"` scale of [denoise()]), and the cell columns `cellType`, `pseudotime` (0 at the root, 0.5 at the fork and
#'   1 at both ends; `NA` off the trajectory), `sample` and `condition`. The gene column `disrupted` marks
#'   those genes, if there are any.
#' @examples
#' sce <- mockCells(nCells = 300, nGenes = 400, seed = 1)
#' table(sce$cellType, sce$condition)
#' @export
mockCells <- function(
  nCells = 1000,
  nGenes = 1000,
  nSamples = 6,
  depth = 2000,
  nDisrupted = 0,
  output = "auto",
  seed = NULL,
  threads = NULL,
  verbose = NULL
) {
  session <- .session(threads, verbose, seed)
  size <- c(.checkWhole(nGenes, 1L, 1e6), .checkWhole(nCells, 1L, 1e7))
  if (prod(size) > 1e11) {
    .stop("`nCells` times `nGenes` is {numeral(prod(size))}; the limit is 1e11. Ask for fewer.")
  }
  nSamples <- .checkWhole(nSamples, 1L, min(1000, 1e8 %/% nGenes))
  depth <- .checkNumber(depth, 1, 1e8)
  nDisrupted <- .checkWhole(nDisrupted, 0L, nGenes %/% 4)
  output <- .chooseOutput(output, size)
  population <- .native(
    native_mock_population,
    session,
    "Simulating cells",
    nGenes = size[1L],
    nCells = size[2L],
    nSamples = nSamples,
    depth = depth,
    nDisrupted = nDisrupted,
    seed = session$seed()
  )
  population <- c(population, list(method = "truth", seed = session$seed()))
  # An upper estimate of the genes seen: every cell at the mean depth, with the mean profile.
  .checkNonZeros(nCells * sum(-expm1(-mean(population$depth) * rowMeans(population$profiles))), "That would give about")

  slots <- .native(native_mock_counts, session, "Simulating counts", population = population)
  names <- list(.numbered("gene", size[1L]), .numbered("cell", size[2L]))
  counts <- .sparseFromSlots(slots$i, slots$p, slots$x, size[1L])
  counts@Dimnames <- names
  # The truth does not depend on the counts, so a lazy one need not carry them.
  truth <- .realize(population, .emptySparse(size), names, seq_len(size[1L]), seq_len(size[2L]), output, session)
  SingleCellExperiment::SingleCellExperiment(
    list(counts = counts, truth = truth),
    rowData = if (nDisrupted > 0L) list(disrupted = seq_len(size[1L]) %in% population$disrupted),
    colData = .mockColumns(population, nSamples, names[[2L]])
  )
}

.numbered <- function(stem, n) sprintf("%s%0*d", stem, nchar(sprintf("%d", n)), seq_len(n))

.mockColumns <- function(population, nSamples, cells) {
  labelled <- function(codes, labels) droplevels(factor(labels[codes + 1L], labels))
  S4Vectors::DataFrame(
    cellType = labelled(population$cellType, c("stem", "fateA", "fateB", "common", "rare")),
    pseudotime = c(0, 0.5, 0.5, NA, NA)[population$cellType + 1L] + population$position / 2,
    sample = labelled(population$sample, .numbered("sample", nSamples)),
    condition = labelled(population$sample %% 2L, c("control", "treated")),
    row.names = cells
  )
}
