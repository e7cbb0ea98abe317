cells <- plantedStates()
result <- abundanceOf(cells)
byState <- function(values, state = cells$state) as.vector(tapply(values, state, mean))

test_that("planted changes are found, at their size, and nothing else is", {
  large <- plantedStates(cells = 600L)
  found <- abundanceOf(large)
  # A state has at least 270 cells in a group, so the standard error of its log ratio is below 0.07.
  expect_lt(max(abs(byState(found$effect, large$state) - log(4) * c(1, -1, 0, 0))), 0.21)
  expect_gt(mean(found$fdr[large$state <= 2L] < 0.1), 0.95)
  expect_lt(mean(large$state[found$fdr < 0.1] > 2L), 0.1)
})

test_that("without a difference few runs find one, and the log ratio does not know a cell's group", {
  runs <- vapply(1:100, FUN.VALUE = double(3L), function(seed) {
    null <- plantedStates(1, 6L, 100L, seed)
    found <- abundanceOf(null)
    ranks <- rank(found$logRatio)[null$condition == "treated"]
    c(any = any(found$fdr < 0.1), low = mean(found$p < 0.05), auroc = (mean(ranks) - 150.5) / 300)
  })
  # 0.1, and two standard errors.
  expect_lte(mean(runs["any", ]), 0.16)
  expect_lt(abs(mean(runs["low", ]) - 0.05), 0.02)
  expect_lt(abs(mean(runs["auroc", ]) - 0.5), 0.02)
})

test_that("a result names its sides, and swapping them turns it over", {
  expect_identical(attr(result, "contrast"), c(numerator = "treated", reference = "control"))
  expect_output(print(head(result)), "\"treated\" against \"control\"")
  expect_message(runAbundance(cells$points, cells$sample, cells$condition), "\"treated\" against \"control\": of 1,200")
  swapped <- abundanceOf(cells, contrast = c("control", "treated"))
  expect_equal(valuesOf(swapped), Map(`*`, result, c(-1, -1, -1, 1, 1)))
  expect_identical(abundanceOf(cells, contrast = c(reference = "control", numerator = "treated")), result)
})

test_that("the log ratio is that of the groups' mean densities", {
  densities <- exp(sampleDensity(cells$points, cells$sample, dof = 5))
  expected <- log(rowMeans(densities[, 5:8]) / rowMeans(densities[, 1:4]))
  expect_equal(abundanceOf(cells, dof = 5)$logRatio, unname(expected))
})

test_that("the test does not depend on the cells' order, the threads or the embedding's units", {
  order <- withr::with_seed(1L, sample.int(1200L))
  moved <- runAbundance(cells$points[order, ] * 64, cells$sample[order], cells$condition[order], verbose = FALSE)
  expect_equal(valuesOf(moved), valuesOf(result[order, ]), tolerance = 1e-4)
  expect_identical(abundanceOf(cells, threads = 1L), abundanceOf(cells, threads = 3L))
})

test_that("one very far cell changes no other's neighbours", {
  near <- far <- cells
  near$points[1L, ] <- 1e3
  far$points[1L, ] <- 1e12
  expect_identical(abundanceOf(far, k = 50)$effect[-1L], abundanceOf(near, k = 50)$effect[-1L])
})

test_that("a state that one large sample alone has is not credited to the small samples that lack it", {
  null <- plantedStates(1, cells = 500L)
  kept <- (null$state != 4L | null$sample == "s8") & (null$condition == "treated" | seq_len(4000L) %% 10L == 0L)
  found <- runAbundance(null$points[kept, ], null$sample[kept], null$condition[kept], verbose = FALSE)
  private <- found[null$state[kept] == 4L, ]
  expect_true(all(private$effect > 0 & private$p > 0.1))
})

test_that("slopes, interactions, third levels and totals are limma's on counts made by hand", {
  skip_if_not_installed("limma")
  sample <- factor(cells$sample)
  samples <- data.frame(
    `the dose` = c(0, 1, 2, 4, 0, 1, 3, 5),
    sex = c("f", "m"),
    group = rep(c("a", "b"), each = 4L),
    arm = c("x", "x", "y", "y", "y", "z", "z", "z"),
    check.names = FALSE
  )
  totals <- stats::setNames(150 * c(1, 2, 3, 4, 2, 5, 1, 9), levels(sample))
  counts <- t(apply(as.matrix(stats::dist(cells$points)), 1L, function(row) tabulate(sample[order(row)[2:61]], 8L)))
  others <- t(vapply(as.integer(sample), function(own) totals - (1:8 == own), double(8L)))
  enrichments <- log((counts + 0.5) / (60 * others / (sum(totals) - 1) + 0.5))
  expectLimma <- function(formula, coefficient, ...) {
    fit <- limma::eBayes(limma::lmFit(enrichments, stats::model.matrix(formula, samples)))
    found <- runAbundance(cells$points, sample, ..., k = 60, totals = rev(totals), verbose = FALSE)
    expect_equal(found$effect, unname(fit$coefficients[, coefficient]))
    expect_equal(found$p, unname(fit$p.value[, coefficient]))
    found
  }
  perCell <- samples[sample, ]
  visible <- function(formula) `environment<-`(formula, list2env(perCell))
  slope <- expectLimma(~ sex + `the dose`, "`the dose`", design = visible(~ `the dose` + sex), contrast = "the dose")
  expect_true(all(is.na(slope$logRatio)))
  expectLimma(~ group * sex, "groupb:sexm", design = visible(~ group * sex), contrast = "groupb:sexm")
  level <- expectLimma(~ sex + arm, "army", design = visible(~ sex + arm), contrast = "army")
  expect_equal(
    expectLimma(~ sex + arm, "army", perCell$arm, c("y", "x"), covariates = perCell["sex"])$logRatio,
    level$logRatio
  )
  expect_identical(attr(level, "contrast"), c(numerator = "y", reference = "x"))
  expectLimma(~ `the dose` + relevel(factor(arm), "z"), 4L, perCell$arm, c("y", "z"), covariates = perCell[1L] + 1e9)
})

test_that("the walk's weights follow pairing, however it is written", {
  paired <- valuesOf(abundanceOf(cells, covariates = data.frame(donor = cells$donor)))
  withr::local_options(contrasts = c("contr.sum", "contr.poly"))
  formula <- with(cells, ~ ordered(condition) + donor)
  expect_equal(
    valuesOf(abundanceOf(cells, condition = NULL, design = formula, contrast = "ordered(condition)treated")),
    paired
  )
  table <- data.frame(donor = paste0("d", 3:0), sex = c("f", "m"), site = "one")[c(1:4, 1:4), ]
  rownames(table) <- paste0("s", 8:1)
  expect_equal(valuesOf(abundanceOf(cells, covariates = table)), paired)
})

test_that("`totals` restore a change that subsetting to one state hides", {
  kept <- cells$state == 1L
  lineage <- function(...) {
    runAbundance(cells$points[kept, ], cells$sample[kept], cells$condition[kept], ..., verbose = FALSE)
  }
  truth <- diff(log(as.vector(table(cells$condition[kept]))))
  within <- lineage(k = 100)
  whole <- lineage(k = 100, totals = table(cells$sample))
  expect_lt(abs(mean(within$effect)), 0.2)
  expect_lt(abs(mean(whole$effect) - truth), 0.2)
  expect_lt(abs(mean(whole$logRatio - within$logRatio) - truth), 0.1)
  expect_identical(lineage(k = 100, totals = rep(150, sum(kept))), whole)
  expectRefusal(lineage(totals = c(table(cells$sample), s9 = 100)), "\"s9\"")
  expectRefusal(lineage(totals = rep(150, 8L)), "Name each by its sample")
  expectRefusal(lineage(totals = table(cells$sample) / 10), "at least the cells")
})

test_that("`center` takes out the rise of all that did not change", {
  null <- plantedStates(1, cells = 400L)
  kept <- null$state != 3L | null$condition == "control"
  shift <- function(center) {
    found <- runAbundance(
      null$points[kept, ],
      null$sample[kept],
      null$condition[kept],
      center = center,
      verbose = FALSE
    )
    mean(found$effect[null$state[kept] != 3L])
  }
  expect_gt(shift(FALSE), 0.3)
  expect_lt(abs(shift(TRUE)), 0.1)
})

test_that("`at` tests some cells and leaves the rest missing", {
  some <- abundanceOf(cells, at = 900:1)
  expect_identical(valuesOf(some[1:900, 1:2]), valuesOf(result[1:900, 1:2]))
  expect_identical(some$fdr, stats::p.adjust(some$p, "BH"))
  expect_true(all(is.na(some[901:1200, ])))
  expectRefusal(abundanceOf(cells, at = cells$points), "cannot be coordinates")
})

test_that("without replicates there are log ratios, a warning and no p-values", {
  for (sample in list(cells$condition, ifelse(cells$condition == "treated", "only", cells$sample))) {
    expect_warning(found <- abundanceOf(cells, sample = sample), "no replicate", class = "limpid_warning")
    expect_identical(sign(byState(found$logRatio))[1:2], c(1, -1))
    expect_true(all(is.na(found[c("t", "p", "fdr")])))
    expect_identical(summarizeAbundance(found, cells$state)$up, rep(NA_real_, 4L))
    expect_silent(ggplot2::ggplot_build(plotDiffAbundance(found, cells$points)))
  }
})

test_that("identical cells and tiny data give finite results", {
  for (points in list(matrix(0, 120L, 2L), cells$points[1:12, ])) {
    sample <- rep_len(1:6, nrow(points))
    for (k in list(NULL, 6L, nrow(points) - 1L)) {
      expect_true(all(is.finite(as.matrix(runAbundance(points, sample, sample > 3L, k = k, verbose = FALSE)))))
    }
  }
})

test_that("bad designs are refused, with their cause", {
  refuse <- function(text, ...) expectRefusal(abundanceOf(cells, ...), text)
  index <- as.integer(factor(cells$sample))
  refuse("`condition` varies within 4 samples: \"d0\"", sample = cells$donor)
  refuse("`condition` is missing or empty for 1 cell", condition = replace(cells$condition, 5L, ""))
  refuse("has 3 levels", condition = index %% 3L)
  refuse("at least two levels", condition = rep("a", 1200L))
  refuse("two of \"control\", \"treated\"", contrast = c("treated", "healthy"))
  refuse("two of", contrast = c("treated", "treated"))
  refuse("not the cell's own name", sample = rownames(cells$points))
  refuse("confounded with \"run\".", covariates = data.frame(odd = index %% 2L == 0L, run = factor(ceiling(index / 2))))
  refuse("confounded with \"a\" and \"b\"", covariates = data.frame(a = index + 0, b = index + (index > 4L) + 0))
  refuse("labels, such as donors, or a number", covariates = data.frame(donor = index %% 4L))
  refuse("`depth` varies within", covariates = data.frame(depth = cells$points[, 1L]))
  refuse("`age` must be finite", covariates = data.frame(age = replace(index + 0, 3L, NA)))
  refuse("names of cell columns", covariates = "donor")
  refuse("`k` must be", k = 1200)
  refuse("cannot use \"bandwidth\"", bandwidth = 1)
  refuse("Give either", design = ~index)
  refuse("Give either", condition = NULL)

  byDesign <- function(text, design, ...) refuse(text, condition = NULL, design = design, ...)
  group <- cells$condition
  for (design in list("group", index ~ group, ~ 0 + group, ~ group + (1 | index), ~1)) {
    byDesign("must be a formula", design)
  }
  byDesign("(it has: \"grouptreated\", \"index\")", ~ group + index)
  byDesign("\"index\" holds integers", ~ group + index, contrast = "grouptreated")
  byDesign("uses \"absent\"", ~absent)
  byDesign("missing or infinite for the samples \"s1\"", ~ log(index - 1))
  byDesign("cannot be evaluated", ~ poly(index, 20))
  byDesign("the same for every sample", ~ I(index * 0))
})

test_that("a summary has each sample's share, and points at an outlying one", {
  type <- replace(letters[cells$state], cells$sample == "s3" & cells$state == 4L, "odd")
  summary <- summarizeAbundance(result, type)
  shares <- unclass(prop.table(table(type, cells$sample), 2L))
  expect_equal(as.matrix(summary[paste0("share.s", 1:8)]), shares, ignore_attr = TRUE)
  expect_equal(summary$numeratorShare, unname(rowMeans(shares[, 5:8])))
  expect_equal(summary$effect, byState(result$effect, type))
  expect_equal(summary$down, byState(result$fdr < 0.1 & result$effect < 0, type))
  expect_identical(
    as.list(summary[5L, c("numerator", "reference", "topSample", "topFraction")]),
    list(numerator = "treated", reference = "control", topSample = "s3", topFraction = 1)
  )

  rows <- rev(which(type == "b"))
  expect_message(part <- summarizeAbundance(result[rows, ], type[rows]), "subset")
  expect_equal(part[-1L], summary[2L, -1L], ignore_attr = TRUE)
  expectRefusal(summarizeAbundance(`rownames<-`(result[rows, ], NULL), type[rows]), "not those that were tested")
  expectRefusal(summarizeAbundance(result[1:2], type), "with all its columns")
})

test_that("plots show the cells' values, grey unless called", {
  drawn <- function(...) expect_silent(ggplot2::layer_data(plot <- plotDiffAbundance(result, ...), length(plot$layers)))
  embedded <- drawn(cells$points)
  expect_setequal(embedded$x[embedded$colour != "grey80"], cells$points[result$fdr < 0.1, 1L])
  expect_false(any(drawn(cells$points, fdr = 1)$colour == "grey80"))
  grouped <- drawn(by = cells$state, value = "logRatio")
  expect_equal(byState(grouped$x, round(as.double(grouped$y))), byState(result$logRatio))
  expect_equal(sort(drawn(by = cells$state, value = "share")$x^2), sort(c(table(cells$state, cells$sample))) / 150)
  expectRefusal(plotDiffAbundance(result), "Give the embedding")
  expectRefusal(plotDiffAbundance(result, cells$points, value = "share"), "needs `by`")
})

test_that("small samples against large ones do not seem depleted", {
  withr::local_seed(1L)
  shareOfRunsWithCalls <- function(dimensions, perSide) {
    points <- matrix(stats::rnorm(2400L * dimensions), ncol = dimensions)
    mean(replicate(60L, {
      sample <- sample(2L * perSide, 2400L, replace = TRUE, prob = rep(c(30, 1), each = perSide))
      any(runAbundance(points, sample, sample > perSide, variance = 1, maxCells = 2L, verbose = FALSE)$fdr < 0.1)
    }))
  }
  expect_lte(shareOfRunsWithCalls(dimensions = 8L, perSide = 4L), 0.1)
  # Samples of some eight cells are absent from most walks, and many of them make a slight bias significant.
  expect_lte(shareOfRunsWithCalls(dimensions = 3L, perSide = 10L), 0.1)
})
