# A re-implementation of Milo (Dann et al. 2022, Nature Biotechnology 40:245), not the miloR package: refined sampling
# of a tenth of the cells, neighbourhoods on the symmetric kNN graph, edgeR's quasi-likelihood F test with TMM, and
# Benjamini-Hochberg weighted by the inverse distance to the k-th neighbour.

# The tested coefficient is the design's last. Gives a row for each neighbourhood, named by its index `cell`.
milo <- function(points, sample, design, k = 5L * nlevels(sample), workers = 1L) {
  workers <- if (workers > 1L) BiocParallel::MulticoreParam(workers) else BiocParallel::SerialParam()
  index <- BiocNeighbors::buildIndex(points)
  nearest <- BiocNeighbors::findKNN(BNINDEX = index, k = k, BPPARAM = workers)
  drawn <- sample.int(nrow(points), nrow(points) %/% 10L)
  medians <- vapply(drawn, function(cell) matrixStats::colMedians(points, nearest$index[cell, ]), points[1L, ])
  cells <- unique(BiocNeighbors::queryKNN(BNINDEX = index, query = t(medians), k = 1L)$index[, 1L])

  size <- rep(nrow(points), 2L)
  edges <- Matrix::sparseMatrix(c(row(nearest$index), cells), c(nearest$index, cells), dims = size)
  members <- edges[, cells] | Matrix::t(edges[cells, ])
  counts <- t(as.matrix(Matrix::fac2sparse(sample) %*% members))

  libraries <- edgeR::calcNormFactors(edgeR::DGEList(counts, lib.size = colSums(counts)), method = "TMM")
  fit <- edgeR::glmQLFit(edgeR::estimateDisp(libraries, design), design, robust = TRUE)
  tests <- edgeR::glmQLFTest(fit, coef = ncol(design))$table
  data.frame(
    cell = cells,
    effect = tests$logFC * log(2),
    t = sign(tests$logFC) * sqrt(pmax(tests$F, 0)),
    p = tests$PValue,
    fdr = weightedFdr(tests$PValue, 1 / nearest$distance[cells, k])
  )
}

weightedFdr <- function(p, weights) {
  ranked <- order(p)
  adjusted <- p[ranked] * sum(weights) / cumsum(weights[ranked])
  pmin(rev(cummin(rev(adjusted))), 1)[order(ranked)]
}
