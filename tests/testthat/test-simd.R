everyKernel <- function() {
  x <- limpid::mockCells(nCells = 203L, nGenes = 67L, depth = 400, seed = 1L)
  counts <- SingleCellExperiment::counts(x)
  values <- function(method, ...) limpid::denoise(counts, method, ..., seed = 1L, verbose = FALSE)
  x <- limpid::runDecipher(x, epochs = 2L, seed = 1L, verbose = FALSE)
  x <- limpid::runTrajectory(x, "cellType", c("stem", "common"))
  points <- stats::prcomp(t(log1p(as.matrix(counts))), rank. = 5L)$x
  list(
    local = values("local", pcs = 5L),
    posterior = values("posterior", "variance"),
    gated = values("posterior", model = "zinbvcp", sharedP = TRUE),
    tails = values("posterior", tails = "bnb", components = 2L),
    laplace = values("posterior", inference = "laplace", draws = 3L),
    draws = values("posterior", "sample"),
    dewakss = values("dewakss", pcs = 4L, k = c(5L, 20L), steps = 1:2),
    manhattan = values("dewakss", pcs = 4L, k = 9L, metric = "manhattan"),
    decipher = values("decipher", epochs = 2L),
    vae = values("vae", batch = x$sample, epochs = 2L),
    patterns = limpid::genePatterns(x, genes = 1:3, seed = 1L)[1:9, c("mean", "q25", "q75")],
    scores = limpid::compareDenoisers(counts, "posterior", seed = 1L)$gain,
    densities = lapply(c(3, 5, Inf), function(dof) limpid::sampleDensity(points, x$sample, dof = dof)),
    abundance = limpid::runAbundance(points, x$sample, x$condition, verbose = FALSE)
  )
}

# Lanes sum in another order. Each bound is about 100 to 1,000 times the difference that this makes with AVX-512.
tolerances <- c(
  # Double precision throughout.
  posterior = 1e-11,
  gated = 1e-11,
  scores = 1e-11,
  # Double precision, with the rounding carried through the many rounds of a mixture's fit.
  tails = 1e-8,
  # Double precision, but the curvature is inverted, which magnifies the rounding.
  laplace = 1e-6,
  # Whole numbers, from the same random stream.
  draws = 0,
  # Single precision, whose unit is 1e-7, in PCs, neighbours' weights and kernels.
  local = 1e-5,
  dewakss = 1e-5,
  manhattan = 1e-5,
  densities = 1e-5,
  abundance = 1e-5,
  # Single precision, carried through training.
  decipher = 1e-4,
  vae = 1e-4,
  patterns = 1e-4
)

test_that("every instruction set of this machine agrees with the scalar code", {
  with <- function(simd) callr::r(everyKernel, env = c(callr::rcmd_safe_env(), LIMPID_SIMD = simd))
  flags <- if (file.exists("/proc/cpuinfo")) paste(readLines("/proc/cpuinfo"), collapse = " ") else ""
  scalar <- with("scalar")
  for (found in c(list(everyKernel()), if (grepl("avx512f", flags)) list(with("avx2")))) {
    for (part in names(scalar)) {
      expect_equal(found[[part]], scalar[[part]], tolerance = tolerances[[part]], label = part)
    }
    expect_true(!grepl("avx2", flags) || !identical(found, scalar))
  }
})
