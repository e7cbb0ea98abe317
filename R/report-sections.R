# The parts of the report. Each gives content for .tag(); those for a stored result take (x, name, record, by).

.reportOverview <- function(stored, input) {
  rowsOf <- function(kind, label, describe, nCells = function(record) record$nCells) {
    Map(names(stored[[kind]]), stored[[kind]], f = function(name, record) {
      data.frame(name, kind = label, what = describe(record), cells = nCells(record) %||% NA_integer_)
    })
  }
  table <- do.call(
    rbind,
    unname(c(
      rowsOf("results", "denoised values", .describeResult),
      rowsOf("fits", "fit", function(fit) fit$method, function(fit) fit$data$dim[2L]),
      rowsOf("embeddings", "embedding", function(record) toString(record$embeddings)),
      rowsOf("trajectories", "trajectory", function(record) paste("through", .listSome(record$path, Inf))),
      rowsOf("abundance", "abundance", function(record) .describeContrast(record$contrast), function(record) {
        sum(record$samples$cells)
      })
    ))
  )
  if (!is.null(table)) {
    isChanged <- any(table$cells[table$kind != "fit"] > input$dim[2L])
    list(
      .htmlTable(table, Inf),
      if (isChanged) {
        .htmlNote("The object was subset after some of these were made. Fits still describe all their cells.")
      }
    )
  }
}

.describeResult <- function(record) {
  paste0(paste(record$summary, collapse = " and "), " by ", record$method, ", on the ", .quote(record$scale), " scale")
}

.reportVerdicts <- function(comparisons) {
  if (length(comparisons) == 0L) {
    return(list(
      .tag("p", "That was not checked. To judge the denoisers on held-out molecules and add the answer here, run:"),
      .tag("pre", "writeReport(x, path, results = compareDenoisers(x), overwrite = TRUE)")
    ))
  }
  Map(names(comparisons), comparisons, f = function(name, one) .reportEntry(name, .reportComparison(one)))
}

.reportComparison <- function(comparison) {
  description <- "How well each method predicts molecules that it did not see. Zero is one profile for all cells."
  figure <- .htmlFigure(plot(comparison), description, min(2.2 + 0.25 * nrow(comparison), 12))
  verdict <- .verdict(comparison)
  list(
    .tag("p", verdict$title, ". ", verdict$detail),
    figure,
    .htmlTable(Filter(function(column) !all(is.na(column)), as.data.frame(comparison)))
  )
}

.reportDenoised <- function(x, name, record, by) {
  pair <- .readBeforeAndAfter(x, name)
  genes <- .mostVaryingGenes(pair)
  nFitted <- pair[["fit"]]$data$dim[1L]
  settings <- record[c("method", "fit", "summary", "scale", "logBase", "seed", "parameterSource", "source", "layer")]
  list(
    .htmlNote(.describeCellChange(record, pair$after)),
    if (isTRUE(pair$before$dim[1L] < nFitted)) {
      .htmlNote(c(
        "The genes were subset since the fit: ",
        .number(pair$before$dim[1L]),
        " of ",
        .number(nFitted),
        " remain."
      ))
    },
    .reportSettings(settings),
    .htmlFigure(plotDenoised(x, genes, from = name), "The genes whose denoised values vary most, before and after."),
    if (length(genes) > 1L && .isUniqueName(pair$after$genes[genes[2L]], pair$after$genes)) {
      .htmlFigure(
        plotDenoised(x, genes[1L], pair$after$genes[genes[2L]], colorBy = by, from = name),
        "Two of those genes. Smoothing tightens such a picture whether or not it is right.",
        3.6
      )
    }
  )
}

.isUniqueName <- function(name, names) .isString(name) && sum(names %in% name) == 1L

.reportSettings <- function(settings) {
  settings <- Filter(length, settings)
  values <- vapply(settings, FUN.VALUE = "", function(value) {
    if (is.factor(value)) {
      paste0(.counted(nlevels(value), "label"), ": ", .listSome(levels(value)))
    } else if (!is.null(dim(value))) {
      paste("a matrix of", paste(.number(dim(value)), collapse = " x "))
    } else if (!is.atomic(value)) {
      .describe(value)
    } else if (length(value) > 12L) {
      .counted(length(value), "value")
    } else {
      toString(if (is.character(value)) .quote(value) else value)
    }
  })
  .tag("p", "Settings: ", .tag("code", paste(names(values), "=", values, collapse = "; ")))
}

.reportFit <- function(fit) {
  list(
    .tag("pre", paste(utils::capture.output(print(fit)), collapse = "\n")),
    .reportSettings(c(fit$settings, list(seed = fit[["training"]]$seed))),
    .htmlFigure(plot(fit), .denoisers()[[fit$method]]$figure)
  )
}

.reportEmbedding <- function(x, name, record, by) {
  .checkFormat(record$formatVersion, "embedding")
  input <- .readCells(x)
  dimred <- record$embeddings[[1L]]
  points <- .readEmbedding(dimred, input)
  figure <- if (ncol(points) == 1L) {
    .htmlFigure(.cellMap(cbind(points, points), by, input) + .mapAxes(dimred, c(1L, 1L)), "It has a single dimension.")
  } else {
    plane <- .mapPoints(dimred, input)
    description <- if (ncol(points) > 2L) paste("Two of its", ncol(points), "dimensions.") else "The whole embedding."
    .htmlFigure(.cellMap(plane, by, input) + .mapAxes(dimred, colnames(plane)), description)
  }
  list(
    .htmlNote(.describeCellChange(record, input)),
    if (!record$current) .htmlNote("The fit of this name was replaced after this embedding was made."),
    figure
  )
}

.reportTrajectory <- function(x, name, record, by) {
  found <- .findTrajectories(x, name, "trajectory")
  fit <- found$fit
  means <- .decodePoints(fit, record, TRUE, seq_along(fit$rows), .session(verbose = FALSE))[[1L]]
  genes <- .fittedGenes(fit)[order(-apply(log1p(means), 2L, stats::var))]
  if (is.character(genes)) {
    genes <- setdiff(genes, c(NA, fit$data$genes[duplicated(fit$data$genes)]))
  }
  list(
    .htmlNote(.describeCellChange(record, .readCells(x))),
    if (ncol(record$points) > 1L) .htmlFigure(plotTrajectory(x, name), "The path, and the Decipher time of its cells."),
    .htmlFigure(plotGenePatterns(x, utils::head(genes, 6L), name, seed = 1L), "The genes that change most along it.")
  )
}

.reportAbundance <- function(x, name, record, by) {
  input <- .readAbundance(x, name)
  dimred <- tryCatch(.embeddingToShow(input), limpid_error = function(error) NULL)
  hasMap <- !is.null(dimred) && ncol(.readEmbedding(dimred, input)) > 1L
  groups <- by %||% if (!hasMap) record$sampleColumn
  figure <- function(description, ...) .htmlFigure(plotDiffAbundance(x, ..., from = name), description)
  columns <- c("group", "cells", "effect", "up", "down", "numeratorShare", "referenceShare", "topSample", "topFraction")
  list(
    .htmlNote(.abundanceChange(input)),
    .tag("p", .describeCalls(input$values, record$contrast)),
    .reportSettings(record[c("dimred", "k", "steps", "center")]),
    .htmlTable(record$samples),
    if (hasMap) figure("The change in share around each cell.", dimred),
    if (!is.null(groups)) figure("The change in share around each cell, by group.", by = groups),
    if (!is.null(by)) {
      list(
        figure("Each group's share of each sample. One outlying sample shows here.", by = by, value = "share"),
        .htmlTable(summarizeAbundance(x, by, from = name, verbose = FALSE)[columns])
      )
    }
  )
}

.reportResults <- function(results) {
  names <- ifelse(nzchar(names(results)), names(results), paste("Result", seq_along(results)))
  Map(names, results, f = function(name, result) .reportEntry(name, .reportResult(result, name)))
}

.reportResult <- function(result, name) {
  if (inherits(result, "limpidFit")) {
    .reportFit(.checkFit(result))
  } else if (inherits(result, "ggplot")) {
    .htmlFigure(result, name)
  } else if (inherits(result, c("limpidPCs", "limpidSpectrum"))) {
    .htmlFigure(plot(result), name)
  } else {
    table <- as.data.frame(result, optional = TRUE)
    labels <- .givenRowNames(table)
    isRepeated <- is.null(labels) || any(vapply(table, identical, NA, labels))
    .htmlTable(if (isRepeated) table else cbind(" " = labels, table))
  }
}
