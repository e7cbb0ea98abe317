#' Fit the local denoiser: a posterior whose prior comes from each cell's neighbours
#'
#' The default of [denoise()]. Similar cells say what to expect of each gene in a cell, and the cell's own count then
#' updates that. How far to trust either is learnt for each gene, so there is nothing to tune.
#'
#' Genes are dealt into `folds`. For each fold, cells are embedded by a PCA of the *other* folds' Pearson residuals, so
#' that a count cannot choose its own neighbours. The prior mean of an entry mixes the gene's mean, the pooled counts of
#' near and of wider neighbours, and regressions on the PCs; none of them uses the entry itself. A gene that its
#' neighbours do not predict keeps its mean. The prior has a heavy tail, so a count that is far from it is believed.
#'
#' Neighbours blur whatever the PCA does not see, so the prior is then corrected three times, again without the entry:
#' for the differences between `groups`; by a curve for each gene, which takes a marker out of cells where it is off;
#' and for [rarePrograms()]. Cells with the very same counts are fitted once.
#'
#' @section Groups:
#' Without labels, a change that is small or in few genes is mostly smoothed away, since cells of both conditions are
#' then each other's neighbours. With `groups`, each gene may differ between them, overall and within cell states, as
#' far as its counts show that it does. Labels that mean nothing cost nearly nothing. Unlike `block`, groups still share
#' what they have in common. Use them with an integrated `dimred` above all, since that hides the conditions.
#'
#' * The sample alone is usually enough: the fit looks for the two halves in which the samples differ most.
#' * A second label is taken as the condition if it is constant within the other, and otherwise as the cell type. Give
#'   the condition if there are many small samples, and the types to keep markers out of types that look alike.
#' * By default the groups are the object's own samples: the split layers of a Seurat assay, or else the first of the
#'   columns `sample`, `sample_id` and `orig.ident`, in any letter case, that has several values. One that has a missing
#'   value, or a median of under 10 cells for each, is passed over. `print()` says which was taken.
#'
#' @section Limits:
#' * A few genes that change in one type of one condition are still mostly lost, and so is a rise of about twofold in a
#'   rare type. [checkDenoised()] finds the larger losses.
#' * Means of neighbouring cells share noise, which shows as some correlation between genes. Use [geneCorrelations()] or
#'   [drawCounts()] for correlation and network work, and the **raw counts for tests**, with `groups` too.
#' * Batch effects are kept as though they were biology. To smooth over them, give a corrected `dimred` and
#'   `groups = FALSE`, or only the condition as `groups`.
#'
#' @inheritParams limpid-arguments
#' @param folds The number of gene folds, up to 20. One is faster and nearly as accurate, but invents more correlation
#'   and has intervals that are too narrow.
#' @param pcs The number of PCs, or of leading columns of `dimred`, up to 200. Like the numbers of neighbours, it
#'   shrinks on small inputs.
#' @param capture The share of each cell's molecules that was counted: `"anchor"` for its depth over `totalMolecules`,
#'   or a per-cell argument, or one number. It matters only on the `"molecules"` scale.
#' @param totalMolecules The assumed number of mRNA molecules in a cell; see [fitPosterior()].
#' @param dimred An embedding to use in place of the PCA, such as a batch-corrected one: the name of one in `x`, or a
#'   matrix with cells in rows. It has seen every gene, so there is one fold.
#' @param groups One or two labels whose differences are kept: names of cell columns, a vector, or a list or data frame
#'   of vectors. By default the object's own samples; `FALSE` for none.
#' @return A fit; see [limpidLocal] for its methods. It applies only to the counts that it was made from, in any
#'   order.
#' @references The prior joins those of SCRIBE (see [fitPosterior()]) and DEWAKSS (see [fitDewakss()]).
#' @examples
#' sce <- mockCells(nCells = 400, nGenes = 400)
#' fit <- fitLocal(sce)
#' fit
#' sce <- denoise(sce, fit)
#' @export
fitLocal <- function(
  x,
  folds = 3,
  pcs = 30,
  capture = "anchor",
  totalMolecules = 2e5,
  dimred = NULL,
  subsetRow = NULL,
  assay = NULL,
  layer = NULL,
  depth = NULL,
  block = NULL,
  assumeCounts = FALSE,
  seed = NULL,
  threads = NULL,
  verbose = NULL,
  BPPARAM = NULL,
  groups = NULL
) {
  session <- .session(threads, verbose, seed, BPPARAM)
  method <- .localMethod(mget(.settingsIn(match.call()), environment()))
  .fitCounts(method, .openInput(x, session, assay, layer, depth, block), session, assumeCounts)
}

.localMethod <- function(given = list()) .newMethod("local", "limpidLocal", fitLocal, given)

.traits.limpidLocal <- function(method) {
  summaries <- c("mean", "mode", "sample", "variance")
  perCell <- c("dimred", "capture", "groups")
  .newTraits(summaries, c("log", "counts", "molecules"), perCell = perCell, holdsCells = TRUE)
}

.describeMethod.limpidLocal <- function(method) {
  list(
    sentence = paste(
      "Counts were denoised by a negative-binomial posterior whose prior comes from each cell's neighbours,",
      "which builds on SCRIBE and DEWAKSS"
    ),
    sources = c("scribe", "dewakss"),
    figure = "The weight of each source in the prior, from weak genes to strong ones."
  )
}

.fit.limpidLocal <- function(method, input, session) {
  depth <- .depthOf(input)
  settings <- .with(method$settings, totalMolecules = .totalMoleculesFor(method, depth))
  distinct <- .distinctCells(.blocksToFit(input), input, session)
  cellsByBlock <- lapply(distinct, `[[`, "cells")
  .checkBlocksHaveCounts(cellsByBlock, input, settings$subsetRow, session)
  if (!is.null(settings$groups)) {
    .inform(session, "Keeping the differences between {(.describeGroups(settings$groups))}. See `groups`.")
  }
  plans <- lapply(lengths(cellsByBlock), .planLocal, settings, input)
  shrunk <- plans[[which.min(lengths(cellsByBlock))]]
  if (shrunk$isShrunk) {
    .inform(session, "To suit {if (is.null(input$block)) 'the size of `x`' else 'the smallest block'}, the fit uses
      {counted(shrunk$pcs, 'component')} and up to {counted(max(shrunk$others), 'neighbour')}.")
  }

  fits <- .nativeByBlock(native_fit_local, session, "Fitting", input, cellsByBlock, function(cells, block) {
    plan <- plans[[block]]
    codes <- lapply(settings$groups, function(labels) as.integer(labels)[cells])
    list(
      depth = depth[cells],
      group = if (length(codes) > 0L) codes[[1L]],
      secondGroup = if (length(codes) > 1L) codes[[2L]],
      folds = settings$folds,
      pcs = plan$pcs,
      others = plan$others,
      embedded = if (!is.null(settings$subsetRow)) tabulate(settings$subsetRow, input$nGenes),
      embedding = if (!is.null(settings$dimred)) settings$dimred[cells, seq_len(plan$pcs), drop = FALSE]
    )
  })
  blocks <- Map(fits, distinct, plans, f = function(block, distinct, plan) {
    block$folds <- lapply(block$folds, function(fold) {
      fold$near <- .sparseFromSlots(fold$near$i, fold$near$p, fold$near$x, length(distinct$cells))
      fold
    })
    c(block, distinct, list(others = plan$others))
  })
  .warnOfNearRepeats(blocks, session)
  .newFit(method, input, settings, blocks = blocks)
}

.checkSettings.limpidLocal <- function(method, input) {
  settings <- method$settings
  if (identical(unname(settings$capture), "flat")) {
    .stop("The local model says nothing about capture, so it cannot be \"flat\". Use \"anchor\", or give numbers.")
  }
  checked <- list(
    folds = .checkWhole(settings$folds, 1L, 20L, "folds"),
    pcs = .checkWhole(settings$pcs, 1L, 200L, "pcs"),
    capture = .checkCaptureSetting(settings$capture, input),
    totalMolecules = .checkTotalMolecules(method),
    dimred = if (!is.null(settings$dimred)) .readEmbedding(settings$dimred, input),
    subsetRow = .resolveSubset(settings$subsetRow, input),
    groups = .resolveGroups(settings$groups, input)
  )
  # A cell has 760 bytes of graphs in each fold, in Rust and again in R; a gene has 59 numbers in each block.
  perCell <- if (is.null(checked$dimred)) checked$folds * (760 + 8 * checked$pcs) else 760
  .checkMemory(
    2 * perCell * input$nCells + 470 * input$nGenes * nlevels(input$block),
    "This fit",
    "Use fewer `folds`, `pcs`, blocks or cells"
  )
  checked
}

.checkIdle.limpidLocal <- function(method, input) {
  settings <- method$settings
  ofPca <- c(if (settings$folds != 1L) "folds", if (!is.null(settings$subsetRow)) "subsetRow")
  .refuseIdle(!is.null(settings$dimred), ofPca, method$given, "the PCA", "leave out `dimred`")
  .refuseIdleAnchor(method)
}

# The sizes that suit a block. A regression needs many cells for each term, and the widest graph must differ from
# the gene's mean.
.planLocal <- function(nCells, settings, input) {
  wanted <- list(pcs = min(settings$pcs, ncol(settings$dimred)), others = c(19L, 99L))
  available <- if (is.null(settings$dimred)) length(settings$subsetRow %||% input$geneTotals)
  plan <- list(
    pcs = as.integer(max(min(wanted$pcs, nCells %/% 10L, available), 1L)),
    others = as.integer(pmax(pmin(wanted$others, nCells %/% c(8L, 2L)), 1L))
  )
  c(plan, isShrunk = any(unlist(plan) < unlist(wanted)))
}

.recipe.limpidLocal <- function(fit, input, rows, request, session, ...) {
  list(
    method = "local",
    blocks = unname(fit$blocks),
    capture = if (request$scale == "molecules") .localCapture(fit, session),
    summary = request$summary,
    seed = request$seed,
    draw = 0L
  )
}

.drawer.limpidLocal <- function(fit, input, rows, request, session, ...) {
  recipe <- .recipe(fit, input, rows, request, session)
  function(draw) .with(recipe, draw = draw - 1L)
}

.localCapture <- function(fit, session) {
  anchors <- .anchors(fit$settings, fit$data$givenDepth %||% fit$data$cellTotals, session)
  if (is.null(anchors)) {
    return(fit$settings$capture)
  }
  .remarkOnAnchor(fit$settings, session)
  pmin(pmax(anchors, 1e-12), 1)
}
