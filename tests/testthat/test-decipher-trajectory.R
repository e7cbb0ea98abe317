# Cells on a Y, by a map that is known: a stem from "a" to "c", which forks into "d", "e" and into "f". "tiny" lies on a
# short cut from "a" to "e".
forked <- function() {
  places <- rbind(a = c(0, 0), b = c(2, 0), c = c(4, 0), d = c(5, 2), e = c(3.5, 4), f = c(6, -1), tiny = c(1, 1.5))
  x <- smallDecipher(mockCells(nCells = 130L, nGenes = 60L, seed = 1L))
  x$cluster <- rep(rownames(places), c(rep(20L, 6L), 10L))
  x$side <- rep(c(-0.25, 0.25), 65L)
  SingleCellExperiment::reducedDim(x, "decipherV") <- unname(places[x$cluster, ]) + cbind(0, x$side)
  x
}

recordOf <- function(x, name = "trajectory") .readLedger(x)$trajectories[[name]]

test_that("the spanning tree joins the ends, without small clusters", {
  x <- forked()
  expect_message(found <- runTrajectory(x, "cluster", start = "a", end = "e"), "\"a\", \"b\", \"c\", \"d\", \"e\"")
  expect_identical(is.na(found$trajectory.time), x$cluster %in% c("f", "tiny"))
  expect_equal(max(recordOf(found)$times), 4 + sqrt(5) + 2.5)
  expect_equal(found$trajectory.time[x$cluster == "b"], rep(2, 20L), tolerance = 0.01)
  back <- runTrajectory(x, "cluster", start = "e", end = "f", verbose = FALSE)
  expect_identical(recordOf(back)$path, c("e", "d", "c", "f"))
  expect_identical(recordOf(runTrajectory(x, "cluster", c("a", "tiny")))$path, c("a", "tiny"))
  expectRefusal(runTrajectory(x, "cluster", start = "a", end = "tiny"), "more than 10 cells")
})

test_that("the spanning tree follows the cells round a bend, though its ends lie closer", {
  x <- forked()
  angles <- seq(0, 1.7 * pi, length.out = 130L)
  SingleCellExperiment::reducedDim(x, "decipherV") <- cbind(cos(angles), sin(angles))
  parts <- rep(c("a", "b", "c", "d"), c(12L, 53L, 53L, 12L))
  expect_identical(recordOf(runTrajectory(x, parts, start = "a", end = "d", verbose = FALSE))$path, unique(parts))
})

test_that("a marker stands for the cluster that expresses it most, among the cells in use", {
  x <- forked()
  counts <- SingleCellExperiment::counts(x)
  counts[1L, ] <- c(a = 0, b = 1, c = 0, d = 0, e = 3, f = 5, tiny = 9)[x$cluster]
  counts[2L, ] <- 0
  SingleCellExperiment::counts(x) <- counts
  endOf <- function(...) utils::tail(recordOf(runTrajectory(x, "cluster", start = "a", ..., verbose = FALSE))$path, 1L)
  expect_identical(endOf(end = "gene01"), "f")
  expect_identical(endOf(end = "gene01", cells = x$cluster != "f"), "e")
  expectRefusal(endOf(end = "gene02"), "do not express")
  expectRefusal(endOf(end = "nothing"), "neither a gene")
})

test_that("`cells` restricts the centroids and the times, and each trajectory has its own column", {
  x <- forked()
  x$isUp <- x$side > 0
  x <- runTrajectory(x, "cluster", c("a", "c"), name = "all")
  for (cells in list(x$isUp, "isUp", which(x$isUp), colnames(x)[x$isUp])) {
    x <- runTrajectory(x, replace(x$cluster, 1L, NA), c("a", "b"), cells = cells, name = "up")
    expect_equal(unname(recordOf(x, "up")$centroids), cbind(c(0, 2), 0.25))
    expect_identical(!is.na(x$up.time), x$isUp & x$cluster %in% c("a", "b"))
  }
  expect_identical(!is.na(x$all.time), x$cluster %in% c("a", "c"))
})

test_that("times are the means over the ten nearest points, on a line that doubles back", {
  x <- smallDecipher()
  x <- runTrajectory(x, rep(1:6, 15L) + 6L * (x$cellType == "stem"), c(1, 7, 2, 8, 3, 9))
  record <- recordOf(x)
  expected <- apply(spaceOf(x, "decipherV"), 1L, function(cell) {
    mean(record$times[order(colSums((t(record$points) - cell)^2))[1:10]])
  })
  isOn <- !is.na(x$trajectory.time)
  expect_equal(x$trajectory.time[isOn], unname(expected[isOn]))
})

test_that("bad paths and names are refused", {
  x <- forked()
  expectRefusal(runTrajectory(smallCells(), "cellType", c("stem", "fateA")), "runDecipher()")
  expectRefusal(runTrajectory(smallCounts(), "cellType"), "SingleCellExperiment")
  expectRefusal(runTrajectory(x, "cluster", c("a", "z")), "lacks: \"z\"")
  expectRefusal(runTrajectory(x, "cluster", "a"), "two or more")
  expectRefusal(runTrajectory(x, "cluster"), "either `path`")
  expectRefusal(runTrajectory(x, "cluster", start = "a"), "either `path`")
  expectRefusal(runTrajectory(x, "cluster", c("a", "b"), end = "c"), "either `path`")
  expectRefusal(runTrajectory(x, "cluster", start = "a", end = "a"), "ends that differ")
  expectRefusal(runTrajectory(x, "cluster", c("a", "f"), cells = 1:50), "among `cells`")
  expectRefusal(runTrajectory(x, "cluster", c("a", "b"), cells = c(1, 999)), "`cells` must be")
  expectRefusal(runTrajectory(x, rep(c(1, 1, 2, 2), length.out = 130), 1:2, cells = 1:20), "a length of 0")
  x$mine.time <- 1
  expectRefusal(runTrajectory(x, "cluster", c("a", "b"), name = "mine"), "no record of making")
  expectRefusal(genePatterns(x), "runTrajectory()")
  x <- runTrajectory(x, "cluster", c("a", "b"))
  expectRefusal(genePatterns(x, "other"), "lacks: \"other\"")
  expectRefusal(disruptionScores(x), "at least two")
  expectRefusal(plotGenePatterns(x), "Choose up to 100")
  withr::local_options(limpid.maxDense = 1e4)
  expectRefusal(genePatterns(x), "fewer `genes`")
})

test_that("rotation aligns the axes, and carries new cells and trajectories along", {
  x <- runTrajectory(smallDecipher(), "cellType", c("stem", "fateA"))
  v <- spaceOf(x, "decipherV")
  x$along <- c(v %*% c(1, 2))
  rotated <- rotateDecipher(x, v2 = "along")
  expect_gt(stats::cor(spaceOf(rotated, "decipherV")[, 2L], x$along), 0.5)
  expect_equal(c(stats::dist(spaceOf(rotated, "decipherV"))), c(stats::dist(v)))
  expect_true(all(rowSums(stats::cor(spaceOf(rotated, "decipherZ"), spaceOf(rotated, "decipherV"))) > 0))
  expect_identical(predict(getFit(rotated), x[, 1:5])$v, spaceOf(rotated, "decipherV")[1:5, ])
  expect_identical(genePatterns(rotated, seed = 1), genePatterns(x, seed = 1))
  expect_equal(rotateDecipher(rotateDecipher(x, "pseudotime"), v2 = "along"), rotated)
  expect_identical(getFit(linear(rotated, getFit(x))), getFit(rotated))
  drawn <- ggplot2::layer_data(plotTrajectory(rotated), 2L)
  expect_equal(drawn$y[1L], mean(spaceOf(rotated, "decipherV")[x$cellType == "stem", 2L]))

  stage <- c(stem = 0, fateA = 1)[as.character(x$cellType)]
  ordered <- rotateDecipher(x, as.character(x$cellType), v1Order = c("stem", "fateA"))
  numbered <- rotateDecipher(x, unname(stage))
  expect_identical(SingleCellExperiment::reducedDims(ordered), SingleCellExperiment::reducedDims(numbered))
  expect_identical(getFit(ordered), getFit(numbered))
  expectRefusal(rotateDecipher(x), "Give `v1`")
  expectRefusal(rotateDecipher(x, as.character(x$cellType)), "`v1Order`")
  expectRefusal(rotateDecipher(x, "cellType", v1Order = c("stem", "leaf")), "lacks: \"leaf\"")
  expectRefusal(rotateDecipher(x, rep(1, 90)), "at least two values")
  expectRefusal(rotateDecipher(smallDecipher(dimV = 3), "pseudotime"), "`dimV = 2`")
})

test_that("a new fit removes the old one's trajectories, and no others", {
  x <- runTrajectory(smallDecipher(), "cellType", c("stem", "fateA"))
  x <- runTrajectory(smallDecipher(x, name = "other"), "cellType", c("stem", "fateB"), name = "kept", from = "other")
  expectRefusal(genePatterns(x), "different embeddings")
  expect_identical(runDecipher(x, getFit(x, "decipher"))$trajectory.time, x$trajectory.time)
  expect_warning(refitted <- smallDecipher(x, seed = 2), "removed: \"trajectory\"", class = "limpid_warning")
  expect_null(refitted$trajectory.time)
  expect_identical(genePatterns(refitted, seed = 1), genePatterns(x, "kept", seed = 1))
  S4Vectors::metadata(x)$limpid <- list(decipher = getFit(refitted, "decipher"))
  expectRefusal(geneCovariances(x, from = "decipher"), "its fit was replaced")
})

test_that("patterns are shares with bands, whatever genes are asked for", {
  x <- runTrajectory(smallDecipher(subsetRow = 11:120), "cellType", c("stem", "fateA"))
  patterns <- genePatterns(x, seed = 1, threads = 1)
  expect_equal(range(tapply(patterns$mean, patterns$time, sum)), c(1e4, 1e4), tolerance = 1e-5)
  expect_true(all(patterns$q25 < patterns$q75))
  one <- `rownames<-`(patterns[patterns$gene == "gene050", ], NULL)
  expect_identical(genePatterns(x, genes = "gene050", seed = 1, threads = 3), one)
  expect_identical(genePatterns(x[120:1, 1:10], genes = 71, seed = 1), one)
  expectRefusal(genePatterns(x, genes = "gene001"), "not fitted on")
  drawn <- plotGenePatterns(x, "gene050", seed = 1)
  expect_identical(ggplot2::layer_data(drawn, 1L)$ymax, one$q75)
  expect_identical(ggplot2::layer_data(drawn, 2L)$y, one$mean)
})

test_that("covariances are those of the imputed matrix, over several blocks", {
  x <- runDecipher(mockCells(nCells = 1500, nGenes = 1500, seed = 1), epochs = 1, seed = 1, verbose = FALSE)
  found <- geneCovariances(x)
  imputed <- assayOf(linear(x, "decipher"))[found$gene, ]
  expect_equal(as.matrix(found[-1L]), stats::cov(t(imputed), cbind(spaceOf(x, "decipherV"), spaceOf(x, "decipherZ"))))
})

test_that("the patterns of some cells follow their z, where the map does not part them from the rest", {
  x <- forked()
  x$isUp <- x$side > 0
  z <- spaceOf(x, "decipherZ")
  follow <- function(x) {
    # As though the network had made the planted embeddings.
    S4Vectors::metadata(x)$limpid.embeddings$decipher$made <- .keysOf(x, .parts(c("decipherV", "decipherZ")))
    runTrajectory(x, "cluster", c("a", "b", "c"), cells = "isUp")
  }
  before <- follow(x)
  z[x$isUp, 1L] <- z[x$isUp, 1L] + 2
  z[!x$isUp, 2L] <- 50
  SingleCellExperiment::reducedDim(x, "decipherZ") <- z
  after <- follow(x)
  moved <- recordOf(after)$shifts - recordOf(before)$shifts
  # Ten cells at an end, against the doubt of five.
  expect_equal(moved[1L, 1L], 2 * 10 / 15, tolerance = 0.01)
  expect_equal(max(abs(moved[, -1L])), 0)
  first <- function(x) with(genePatterns(x, seed = 1), log(mean[time == 0]))
  slopes <- coef(getFit(x))$weights$decoder.output.weights[1L, ]
  expect_equal(diff(first(after) - first(before)), diff(slopes) * moved[1L, 1L], tolerance = 1e-4)
  expect_null(recordOf(runTrajectory(after, "cluster", c("a", "c")))$shifts)
})

test_that("genes that were disrupted on purpose rank first", {
  x <- runDecipher(mockCells(nCells = 2000, nGenes = 400, nDisrupted = 20, seed = 1), seed = 1)
  for (name in c("control", "treated")) {
    x <- runTrajectory(x, "cellType", c("stem", "fateB"), cells = x$condition == name, name = name)
  }
  disrupted <- rownames(x)[SummarizedExperiment::rowData(x)$disrupted]
  for (align in c("time", "stretch")) {
    scores <- disruptionScores(x, align = align, seed = 1)
    expect_true(all(scores$gene[1:15] %in% disrupted))
    expect_true(all(disrupted %in% scores$gene[1:30]))
  }
  expect_true(all(scores$gene[order(-scores$scale)][1:10] %in% disrupted))
  parts <- attr(scores, "decomposition")
  gene <- scores$gene[1L]
  rebuilt <- parts$scales[gene, "treated"] * parts$basis %*% parts$weights[gene, "treated", ]
  pattern <- genePatterns(x, "treated", gene)$mean
  expect_equal(c(rebuilt), pattern[round(seq(1, length(pattern), length.out = length(rebuilt)))], tolerance = 0.1)
  expect_equal(scores$scale[1L], abs(diff(log(unname(parts$scales[gene, ])))))
})
