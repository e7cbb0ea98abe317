# What the checks make of a matrix: "molecules", "reads", or the message that refuses it.
verdictOn <- function(x) {
  input <- tryCatch(suppressWarnings(.readInput(x, .session(), reads = "counts")), limpid_error = conditionMessage)
  if (is.character(input)) {
    input
  } else if (is.null(input$fromReads)) {
    "molecules"
  } else {
    "reads"
  }
}

scaledTo <- function(counts, total, by = counts) {
  changed(counts, function(values, cell) values * total / Matrix::colSums(by)[cell])
}

perKilobase <- function(counts) counts / withr::with_seed(1L, stats::rlnorm(nrow(counts), log(2), 0.7))

test_that("normalised values are refused, though they were rounded or divided by gene length", {
  counts <- wideCounts()
  depth <- stats::median(Matrix::colSums(counts))
  for (total in c(1e6, 1e4, depth, depth / 3)) {
    expect_match(verdictOn(round(scaledTo(counts, total))), "normalised and then rounded", label = total)
  }
  fpkm <- scaledTo(perKilobase(counts), 1e6, counts)
  tpm <- scaledTo(fpkm, 1e6)
  ofReads <- scaledTo(perKilobase(wideReads()), 1e6, wideReads())
  byLength <- list(fpkm, round(fpkm), tpm[1:400, ], round(tpm), perKilobase(counts), ofReads)
  for (values in c(byLength, round(scaledTo(ofReads, 1e6)))) {
    expect_match(verdictOn(values), "normalised by gene length")
  }
  expect_match(verdictOn(changed(thinned(counts, 0.3), function(values, cell) log2(1 + values))), "log2")
  expect_match(verdictOn(log1p(tpm)), "log-transformed")
})

test_that("whatever refuses them takes `assumeCounts`", {
  values <- round(scaledTo(smallCounts(), 1e4))
  for (export in list(fitPosterior, splitMolecules, function(...) compareDenoisers(..., methods = "local"))) {
    expectRefusal(export(values, verbose = FALSE), "`assumeCounts = TRUE`")
    expect_silent(export(values, assumeCounts = TRUE, verbose = FALSE))
  }
})

test_that("counts of one depth, copies of cells and panels less their ambient counts are accepted", {
  counts <- wideCounts()
  oneDepth <- withr::with_seed(
    1L,
    apply(as.matrix(counts), 2L, function(cell) {
      tabulate(sample(rep(seq_along(cell), cell), min(Matrix::colSums(counts))), length(cell))
    })
  )
  panel <- thinned(smallCounts(), 0.1)
  accepted <- list(
    oneDepth,
    oneDepth[rowSums(oneDepth > 0) >= 10L, ],
    counts[, rep(1L, 100L)],
    counts[, rep(1:2, 50L)],
    changed(panel, function(values, cell) pmin(values, 15) - stats::runif(length(values), 0, 0.1)),
    changed(panel, function(values, cell) pmin(values, 15) * stats::runif(length(values), 0.6, 1))
  )
  expect_identical(vapply(accepted, verdictOn, ""), rep("molecules", 6L))
})

test_that("unfiltered droplets are refused, with a cut that works", {
  counts <- unname(wideCounts())
  x <- cbind(counts, thinned(counts[, rep(1:200, 5L)], 0.01), Matrix::Matrix(0, 800L, 100L))
  refusal <- verdictOn(x)
  expect_match(refusal, "unfiltered droplets")
  eval(str2lang(sub(".*`(x <- [^`]*)`.*", "\\1", refusal)))
  expect_identical(dim(x), dim(counts))
  # One strong gene in a few cells makes no droplets of the rest.
  counts[1L, 1:30] <- 1e5
  expect_identical(verdictOn(counts), "molecules")
})

test_that("real UMI counts pass for molecules, whichever genes and cells are kept", {
  for (set in c("ercc_zheng", "grun_mesc", "tal1_chimera", "zeisel_1000genes", "kang_2cond")) {
    whole <- readShared(set)
    for (counts in list(whole[, .evenlySpaced(ncol(whole), 500L)], whole[, 1:20])) {
      strongest <- order(-Matrix::rowSums(counts))
      mostVarying <- order(-Matrix::rowSums(counts^2) / Matrix::rowSums(counts))
      cuts <- c(lapply(c(20L, 100L, 1000L, Inf), utils::head, x = strongest), list(utils::head(mostVarying, 300L)))
      found <- vapply(cuts, function(rows) verdictOn(counts[rows, ]), "")
      expect_identical(unique(c(found, verdictOn(thinned(counts, 0.02)))), "molecules", label = set)
    }
  }
})

test_that("reads are recognised, also among stray reads or as estimates", {
  strays <- thinned(wideCounts()[, 200:1], 0.2) > 0
  estimated <- changed(wideReads(), function(values, cell) values + 0.3 * (stats::runif(length(values)) < 0.6))
  for (reads in list(wideReads() + strays, estimated, thinned(wideReads(), 0.1), 50 * wideCounts())) {
    expect_identical(verdictOn(reads), "reads")
  }
})
