test_that("a result is one new assay, with the numbers of the bare matrix", {
  object <- smallSeurat()
  expect_message(
    expect_warning(result <- denoise(object, "posterior", scale = "counts"), NA),
    "denoised_gene001.*not log"
  )
  expect_identical(layerOf(result), linear(smallCounts()))
  expect_identical(coef(getFit(result, "posterior")), coef(fitPosterior(smallCounts())))
  expect_identical(result[["RNA"]], object[["RNA"]])
  expect_identical(result[[]], object[[]])
  expect_identical(SeuratObject::DefaultAssay(result), "RNA")
  expect_identical(SeuratObject::Idents(result), SeuratObject::Idents(object))
  expect_identical(layerOf(linear(object, block = "sample")), linear(smallCounts(), block = object$sample))
})

test_that("the log scale is that of NormalizeData(), and the counts are read even after it", {
  object <- Seurat::NormalizeData(smallSeurat(), verbose = FALSE)
  counts <- smallCounts()
  expected <- log1p(1e4 * sweep(linear(counts), 2L, Matrix::colSums(counts), "/"))
  expect_equal(layerOf(denoise(object, "posterior", verbose = FALSE)), expected, tolerance = 1e-12)
  expectRefusal(linear(object, layer = "data"), "natural log")
  expectRefusal(linear(object, layer = "raw"), "no \"raw\" layer")
  expectRefusal(linear(object, assay = "ADT"), "no assay \"ADT\" (it has: \"RNA\")")
})

test_that("a second call replaces its own result alone, without warnings", {
  object <- withEmbedding(linear(smallSeurat()))
  SeuratObject::DefaultAssay(object[["xy"]]) <- "denoised"
  fit <- getFit(object)
  draw <- expect_silent(denoise(object, fit, "sample", seed = 1L, verbose = FALSE))
  expect_identical(as.matrix(layerOf(draw, layer = "counts")), layerOf(draw))
  # A draw must not be taken for raw counts.
  SeuratObject::DefaultAssay(draw) <- "denoised"
  for (genes in list(c(9L, 4L), 5L, NULL)) {
    draw <- expect_silent(linear(draw, genes = genes))
    expect_identical(layerOf(draw), linear(smallCounts(), genes = genes))
    expect_identical(c(SeuratObject::FetchData(draw, rownames(layerOf(draw))[1L])[[1L]]), unname(layerOf(draw)[1L, ]))
  }
  expect_identical(draw[[]], object[[]])
  expect_identical(draw[["xy"]], object[["xy"]])
  for (name in c("RNA", "sample", "xy")) {
    expectRefusal(linear(object, name = name), "Choose another `name`")
  }
  expectRefusal(linear(object, name = "my result"), "syntactic")
  expectRefusal(linear(object, genes = c(1L, 1L)), "each gene once")
  expect_identical(SeuratObject::Key(expect_silent(linear(object, name = "r.n.a"))[["r.n.a"]]), "rna2_")
})

test_that("a fit follows subsets, and genes match under either spelling", {
  counts <- smallCounts()
  rownames(counts)[1:2] <- c("HLA_A", "a|b")
  object <- linear(suppressWarnings(smallSeurat(counts)))
  expect_identical(rownames(linear(object, genes = c("HLA_A", "a-b"))[["denoised"]]), c("HLA-A", "a-b"))
  some <- subset(object, cells = colnames(object)[3:20])
  expect_identical(
    layerOf(denoise(some, from = "posterior", scale = "counts", verbose = FALSE)),
    layerOf(object)[, 3:20]
  )
  expect_identical(layerOf(linear(some, fitPosterior(counts))), layerOf(object)[, 3:20])
})

test_that("a derived default assay leads back to the raw counts", {
  object <- suppressWarnings(Seurat::SCTransform(smallSeurat(), verbose = FALSE))
  expect_match(
    capture_messages(result <- denoise(object, "posterior", scale = "counts")),
    "\"SCT\".*\"RNA\" was used",
    all = FALSE
  )
  expect_identical(layerOf(result), linear(smallCounts()))
  expect_identical(SeuratObject::DefaultAssay(result), "SCT")
  expect_warning(linear(object, assay = "SCT"), "corrected by SCTransform")

  suppressWarnings(object[["integrated"]] <- SeuratObject::CreateAssayObject(data = log1p(smallCounts())))
  SeuratObject::DefaultAssay(object) <- "integrated"
  expect_identical(layerOf(linear(object)), linear(smallCounts()))
  expectRefusal(linear(object, assay = "integrated"), "no \"counts\" layer")
})

test_that("antibodies do not replace the RNA", {
  object <- linear(smallSeurat())
  object[["ADT"]] <- SeuratObject::CreateAssayObject(smallCounts(2L)[1:30, ])
  both <- expect_silent(linear(object, assay = "ADT"))
  expect_identical(layerOf(both, "ADT.denoised"), linear(smallCounts(2L)[1:30, ]))
  expect_identical(both[["denoised"]], object[["denoised"]])
  expect_identical(getFit(both, "posterior"), getFit(object))
})

test_that("Seurat plots the result, dense or lazy", {
  expected <- layerOf(denoise(smallSeurat(), "posterior", verbose = FALSE))["gene007", ]
  normalized <- Seurat::NormalizeData(withEmbedding(smallSeurat()), verbose = FALSE)
  file <- withr::local_tempfile()
  for (output in c("dense", if (hasSeurat5()) "lazy")) {
    saveRDS(denoise(normalized, "posterior", output = output, verbose = FALSE), file)
    object <- readRDS(file)
    expect_identical(is.matrix(layerOf(object)), output == "dense")
    plotted <- function(plot) as.vector(plot[[1L]]$data[names(expected), "denoised_gene007"])
    suppressWarnings({
      expect_equal(plotted(Seurat::FeaturePlot(object, "denoised_gene007", reduction = "xy")), unname(expected))
      # VlnPlot() adds noise of sd 1e-5.
      expect_equal(plotted(Seurat::VlnPlot(object, "denoised_gene007")), unname(expected), tolerance = 1e-3)
    })
    expect_identical(as.matrix(layerOf(subset(object, cells = names(expected)[1:9])))["gene007", ], expected[1:9])
  }
})

test_that("Seurat 4 is dense up to the limit, and says what to do above it", {
  object <- smallSeurat()
  skip_if(hasSeurat5(), "needs Seurat 4")
  expectRefusal(linear(object, output = "lazy"), "Seurat 4 cannot hold a lazy assay")
  expectRefusal(linear(readRDS(sharedPath("data", "formats", "kang300_seurat5_split.rds"))), "Upgrade SeuratObject")
  withr::local_options(limpid.maxDense = 5e4)
  expectRefusal(linear(object), "Ask for fewer `genes`, or raise")
})

test_that("split layers are all read, in the object's order, and stay split", {
  skipUnlessSeurat5()
  object <- smallSeurat()
  object[["RNA"]] <- split(object[["RNA"]], f = object$sample)
  result <- expect_silent(linear(object))
  expect_identical(layerOf(result), linear(smallCounts()))
  expect_identical(result[["RNA"]], object[["RNA"]])
  expect_identical(layerOf(linear(object, layer = "counts.b")), linear(smallCounts()[, object$sample == "b"]))

  saved <- readRDS(sharedPath("data", "formats", "kang300_seurat5_split.rds"))
  expect_identical(layerOf(linear(saved)), linear(layerOf(SeuratObject::JoinLayers(saved), "RNA", "counts")))
})

test_that("merged objects with different genes read as JoinLayers() joins them", {
  skipUnlessSeurat5()
  merged <- merge(smallSeurat(smallCounts()[100:1, 1:40]), smallSeurat(smallCounts()[21:120, 41:90]))
  expect_identical(layerOf(linear(merged)), linear(layerOf(SeuratObject::JoinLayers(merged), "RNA", "counts")))
})

test_that("Seurat 5 holds lazy results of any shape, from assays of either generation", {
  skipUnlessSeurat5()
  old <- SeuratObject::CreateSeuratObject(SeuratObject::CreateAssayObject(smallCounts()))
  for (object in list(old, smallSeurat())) {
    for (genes in list(NULL, 7L, 90:1)) {
      for (output in c("dense", "lazy")) {
        object <- expect_silent(linear(object, genes = genes, output = output))
        expect_identical(as.matrix(layerOf(object)), linear(smallCounts(), genes = genes))
      }
    }
  }
})

test_that("cell columns are matched by name if their table was reordered", {
  object <- smallSeurat()
  skip_if(hasSeurat5(), "Seurat 5 takes such an object to be invalid")
  expected <- linear(smallCounts(), block = unname(object$sample))
  object@meta.data <- object@meta.data[order(object$sample), ]
  expect_identical(layerOf(linear(object, block = "sample"))[, colnames(expected)], expected)
})

test_that("a fit applies to a subset of one cell", {
  object <- smallSeurat()
  fit <- fitPosterior(object)
  expect_equal(
    c(.readInput(suppressWarnings(object[, 7L]), .session(), fit = fit)$geneTotals),
    unname(smallCounts()[, 7L])
  )
  found <- layerOf(linear(suppressWarnings(object[, 7L]), fit))
  expect_identical(as.matrix(found), linear(smallCounts()[, 7L, drop = FALSE], fit))
  expect_equal(as.matrix(found), linear(smallCounts(), fit)[, 7L, drop = FALSE])
})

test_that("a draw that was normalised is still limpid's, and is not taken for the raw counts", {
  x <- denoised(smallSeurat(), summary = "sample", name = "draw", seed = 1L)
  draw <- as.matrix(layerOf(x, "draw"))
  SeuratObject::DefaultAssay(x) <- "draw"
  x <- Seurat::NormalizeData(x, verbose = FALSE)
  expect_identical(layerOf(denoised(x)), layerOf(denoised(smallSeurat())))
  expect_equal(c(shownValues(plotDenoised(x, 4L), 2L)), unname(draw[4L, ]))
  path <- exportH5AD(x, withr::local_tempfile(), "draw", verbose = FALSE)
  expect_equal(c(rhdf5::h5read(path, "X/data")), draw[draw != 0])
  expect_identical(as.matrix(layerOf(denoised(x, summary = "sample", name = "draw", seed = 1L), "draw")), draw)
})

test_that("counts and totals that the user put with a result are not replaced with it", {
  x <- smallSeurat()
  x$nCount_denoised <- seq_len(ncol(x))
  x <- denoised(x)
  expect_equal(unname(x$nCount_denoised), seq_len(ncol(x)))
  x[["denoised"]] <- SeuratObject::SetAssayData(x[["denoised"]], "counts", smallCounts())
  expectRefusal(denoised(x), "also holds \"counts\"")
})

test_that("a result is replaced after a merge with an object that had none", {
  other <- smallSeurat(smallCounts(2L))
  merged <- suppressWarnings(merge(denoised(smallSeurat()), other, add.cell.ids = c("a", "b")))
  expect_identical(standingOf(denoised(merged)), "current")
})

test_that("what was noted on the genes of a result goes to the one that replaces it", {
  x <- denoised(smallSeurat())
  genes <- rownames(x)
  assay <- SeuratObject::AddMetaData(x[["denoised"]], data.frame(note = seq_along(genes), row.names = genes))
  SeuratObject::VariableFeatures(assay) <- genes[c(9L, 2L, 50L)]
  assay@misc$remark <- "mine"
  x[["denoised"]] <- assay
  for (rows in list(seq_along(genes), 1:10)) {
    again <- denoised(x, genes = rows)[["denoised"]]
    expect_identical(again[[]]$note, rows)
    expect_identical(SeuratObject::VariableFeatures(again), genes[intersect(c(9L, 2L, 50L), rows)])
    expect_identical(again@misc$remark, "mine")
  }
})
