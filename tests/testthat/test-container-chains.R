# Random chains of what users do to an object, beside a plain account of what it must then hold.
#
# A `world` has the object `x`, whose cells carry an `id`; the ids of its `genes`; and by those ids the result's
# `values`, the `observed` ones on its scale, the `effect` of the test and the `fits` behind each cell. `isOwn`,
# `hasCounts` and `hasTest` say whether the result, its counts and the test are still as limpid left them.

isSeurat <- function(x) inherits(x, "Seurat")
cellIds <- function(x) unname(x$id)
countsOf <- function(x) as.matrix(if (isSeurat(x)) layerOf(x, "RNA", "counts") else assayOf(x, "counts"))
resultOf <- function(x) .denseValues(.assayIn(x, "denoised")$values, seq_len(nrow(x)), seq_len(ncol(x)))
some <- function(n, least) sample.int(n, least - 1L + sample.int(n - least + 1L, 1L))
orRefusal <- function(call) tryCatch(suppressWarnings(call, classes = "limpid_warning"), limpid_error = identity)
isRefusal <- function(value) inherits(value, "limpid_error")

newWorld <- function(kind, seed, genes = 1:40) {
  counts <- SingleCellExperiment::counts(mockCells(48L, 40L, depth = 600, seed = seed))[genes, ] + 0
  counts[1L, ] <- counts[1L, ] + 1
  x <- if (kind == "Seurat") smallSeurat(counts) else SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  x$id <- paste(seed, 1:48)
  x$sample <- rep_len(letters[1:6], 48L)
  x$condition <- rep_len(c("p", "q"), 48L)
  steps$retest(steps$refit(list(x = x, genes = genes, isOwn = TRUE, hasTest = TRUE, isBare = FALSE)))
}

pick <- function(world, rows = NULL, cells = NULL) {
  world$x <- suppressWarnings(if (is.null(rows)) world$x[, cells] else world$x[rows, ])
  world$genes <- world$genes[rows %||% TRUE]
  world
}

steps <- list(
  subsetCells = function(world) pick(world, cells = sort(some(ncol(world$x), 24L))),
  subsetGenes = function(world) pick(world, sort(some(nrow(world$x), min(20L, nrow(world$x))))),
  reorderCells = function(world) pick(world, cells = sample.int(ncol(world$x))),
  reorderGenes = function(world) if (isSeurat(world$x)) world else pick(world, sample.int(nrow(world$x))),
  renameCells = function(world) {
    # The new names may be other cells' old ones.
    names <- sprintf(sample(c("cell%02d", "new%d"), 1L), sample.int(ncol(world$x)))
    if (isSeurat(world$x)) {
      world$x <- SeuratObject::RenameCells(world$x, new.names = names)
    } else {
      colnames(world$x) <- if (stats::runif(1L) < 0.6) names
    }
    world
  },
  renameGenes = function(world) {
    if (!isSeurat(world$x)) {
      rownames(world$x) <- if (stats::runif(1L) < 0.6) sprintf("gene%02d", sample.int(nrow(world$x)))
      world$isBare <- TRUE
    }
    world
  },
  bind = function(world) {
    other <- newWorld(class(world$x)[1L], sample.int(1e6, 1L), world$genes)
    if (isSeurat(world$x)) {
      world$x <- suppressWarnings(merge(world$x, other$x))
      if (hasSeurat5()) world$x <- SeuratObject::JoinLayers(world$x)
    } else {
      rownames(other$x) <- rownames(world$x)
      other$x$sizeFactor <- if (!is.null(world$x$sizeFactor)) 1
      SingleCellExperiment::reducedDims(world$x) <- SingleCellExperiment::reducedDims(other$x) <- list()
      # Bioconductor cannot bind a lazy assay to a dense one, or cells with names to cells without.
      other$x <- withAssay(other$x, "denoised", resultOf(other$x))
      world$x <- withAssay(world$x, "denoised", resultOf(world$x))
      colnames(other$x) <- if (!is.null(colnames(world$x))) colnames(other$x)
      world$x <- BiocGenerics::cbind(world$x, other$x)
    }
    for (field in c("values", "observed")) {
      world[[field]] <- cbind(world[[field]], other[[field]])
    }
    world[c("effect", "fits")] <- Map(c, world[c("effect", "fits")], other[c("effect", "fits")])
    world
  },
  overwrite = function(world) {
    values <- resultOf(world$x)
    edited <- if (stats::runif(1L) < 0.5) TRUE else seq_len(ncol(values)) %% 2L == 0L
    values[, edited] <- values[, edited] + 0.5
    replace(
      world,
      c("x", "isOwn"),
      list(withAssay(world$x, "denoised", `dimnames<-`(values, dimnames(world$x))), FALSE)
    )
  },
  overwriteColumn = function(world) {
    world$x$abundance.effect <- unname(world$x$abundance.effect) + 1
    replace(world, "hasTest", FALSE)
  },
  overwriteCounts = function(world) {
    if (!isSeurat(world$x)) {
      world[c("x", "hasCounts")] <- list(withAssay(world$x, "counts", assayOf(world$x, "counts") * 50), FALSE)
    }
    world
  },
  normalize = function(world) {
    if (!isSeurat(world$x)) {
      SingleCellExperiment::sizeFactors(world$x) <- stats::runif(ncol(world$x), 0.5, 2)
    }
    world
  },
  save = function(world) replace(world, "x", list(unserialize(serialize(world$x, NULL)))),
  materialize = function(world) replace(world, "x", list(orRefusal(materialize(world$x)))),
  refit = function(world) {
    x <- world$x
    method <- sample(c("local", "posterior", "dewakss"), 1L)
    output <- sample(c("dense", if (!isSeurat(x) || hasSeurat5()) "lazy"), 1L)
    after <- orRefusal(denoised(x, method, output = output))
    if (isRefusal(after)) {
      expect_true(!world$isOwn || world$isBare, label = conditionMessage(after))
      return(world)
    }
    expect_true(world$isOwn, label = "Only limpid's own assay was replaced")
    depth <- colSums(countsOf(x))
    factors <- if (isSeurat(x)) depth / 1e4 else x$sizeFactor %||% (depth / mean(depth))
    byId <- function(values) `colnames<-`(values[match(1:40, world$genes), ], cellIds(x))
    world$observed <- byId(log1p(sweep(countsOf(x), 2L, factors, "/")) / if (isSeurat(x)) 1 else log(2))
    world$values <- byId(resultOf(after))
    world$fits <- stats::setNames(rep(list(getFit(after, method)), ncol(x)), cellIds(x))
    replace(world, c("x", "hasCounts"), list(after, TRUE))
  },
  retest = function(world) {
    points <- matrix(stats::rnorm(2L * ncol(world$x)), ncol = 2L)
    after <- orRefusal(runAbundance(world$x, "sample", "condition", dimred = points, verbose = FALSE))
    expect_identical(isRefusal(after), !world$hasTest)
    if (!isRefusal(after)) {
      world[c("x", "effect")] <- list(after, stats::setNames(after$abundance.effect, cellIds(after)))
    }
    world
  }
)

expectRightReadings <- function(world, withReport) {
  x <- world$x
  ids <- cellIds(x)
  rows <- sample.int(nrow(x), 3L)
  plot <- orRefusal(plotDenoised(x, rows))
  # With names on its genes a result is always found again.
  if (!world$isBare || !isRefusal(plot)) {
    isOneMethod <- length(unique(lapply(world$fits[ids], `[[`, "method"))) == 1L
    isDrawable <- world$isOwn && world$hasCounts && isOneMethod
    expect_identical(!isRefusal(plot), isDrawable, label = paste("plot:", plot$message))
  }
  if (!isRefusal(plot)) {
    expect_equal(shownValues(plot, 1L), unname(world$observed[world$genes[rows], ids]))
    expect_identical(shownValues(plot, 2L), unname(world$values[world$genes[rows], ids]))
  }

  fit <- orRefusal(getFit(x, "denoised"))
  expect_true(isRefusal(fit) || (world$isOwn && identical(unique(unname(world$fits[ids])), list(fit))))

  summary <- orRefusal(summarizeAbundance(x, "condition", verbose = FALSE))
  isOneTest <- length(unique(sub(" .*", "", ids))) == 1L
  expect_true(!isRefusal(summary) || !world$hasTest || !isOneTest, label = paste("summary:", summary$message))
  if (!isRefusal(summary)) {
    expect_true(world$hasTest)
    expect_equal(summary$effect, as.vector(tapply(world$effect[ids], x$condition, mean)))
  }

  method <- suppressWarnings(exportedAs(x), classes = "limpid_warning")$method
  expect_true(is.null(method) || (world$isOwn && all(vapply(world$fits[ids], `[[`, "", "method") == method)))
  if (withReport) {
    figures <- figuresByHeading(orRefusal(reportOf(x)))
    expect_identical(isTRUE(figures["denoised"] > 0L), !isRefusal(plot))
  }
  steps$refit(world)
}

for (kind in c("SingleCellExperiment", "Seurat")) {
  nChains <- c(SingleCellExperiment = 10L, Seurat = 3L)[[kind]]
  for (seed in seq_len(nChains * if (nzchar(Sys.getenv("LIMPID_ALL_CASES"))) 5L else 1L)) {
    chain <- withr::with_seed(seed, sample(names(steps), sample(2:7, 1L), replace = TRUE))
    test_that(paste0("a ", kind, " reads right after chain ", seed, ": ", toString(chain)), {
      withr::local_seed(seed)
      world <- Reduce(function(world, step) steps[[step]](world), chain, newWorld(kind, seed))
      expectRightReadings(world, withReport = seed %% 10L == 1L)
    })
  }
}
