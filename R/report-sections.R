# The parts of the report. Each gives content for .tag(); those for a stored result take (x, standing, by, session).

# One result under its name. One that can no longer be read should not cost the user all the others.
.reportEntry <- function(name, content, session) {
  content <- tryCatch(content, limpid_error = function(error) {
    if (inherits(error, "limpid_disk_error")) {
      stop(error)
    }
    .warn(session, "The report cannot show {if (nzchar(name)) quoted(name) else 'a result'}: {conditionMessage(error)}")
    .htmlNote(c("This cannot be shown: ", conditionMessage(error)))
  })
  list(if (nzchar(name)) .tag("h3", name), content)
}

# `standings` is by kind and by name.
.reportOverview <- function(standings) {
  rowsOf <- function(kind, label, describe) {
    lapply(standings[[kind]], function(standing) {
      record <- if (isTRUE(standing$isOwn)) c(.recordsIn(standing), standing$records)[[1L]]
      what <- if (is.null(record)) "" else describe(if (kind == "fits") standing$records[[1L]] else record)
      state <- sub("foreign", "removed, or not limpid's", standing$state)
      data.frame(name = standing$name, kind = label, what, cells = record[["nCells"]] %||% NA_integer_, state)
    })
  }
  rows <- c(
    rowsOf("results", "denoised values", .describeResult),
    rowsOf("fits", "fit", function(fit) fit$method),
    rowsOf("embeddings", "embedding", function(record) toString(record$embeddings)),
    rowsOf("trajectories", "trajectory", function(record) paste("through", .listSome(record$path, Inf))),
    rowsOf("abundance", "abundance", function(record) .describeContrast(record$contrast))
  )
  if (length(rows) > 0L) .htmlTable(do.call(rbind, unname(rows)), Inf)
}

# What has become of a result, and what its call warned of.
.reportNotes <- function(standing) {
  warnings <- unique(unlist(lapply(standing$claims, function(claim) claim$record[["warnings"]])))
  lapply(c(standing$notes, paste("Warning:", warnings, recycle0 = TRUE)), .htmlNote)
}

.describeResult <- function(record) {
  paste0(paste(record$summary, collapse = " and "), " by ", record$method, ", on the ", .quote(record$scale), " scale")
}

.reportVerdicts <- function(comparisons, session) {
  if (length(comparisons) == 0L) {
    return(list(
      .tag("p", "That was not checked. To judge the denoisers on held-out molecules and add the answer here, run:"),
      .tag("pre", "writeReport(x, path, results = compareDenoisers(x), overwrite = TRUE)")
    ))
  }
  Map(names(comparisons), comparisons, f = function(name, one) .reportEntry(name, .reportComparison(one), session))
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

.reportDenoised <- function(x, standing, by, session) {
  pair <- .pairOf(x, .requireOwn(standing, "denoise()"), session)
  genes <- .mostVaryingGenes(pair)
  list(
    lapply(unique(lapply(.recordsIn(standing), `[`, c(.madeFields, "layer"))), .reportSettings),
    .htmlFigure(.plotPair(pair, genes), "The genes whose denoised values vary most, before and after."),
    if (length(genes) > 1L && .isUniqueName(pair$after$genes[genes[2L]], pair$after$genes)) {
      .htmlFigure(
        .plotPair(pair, genes[1L], pair$after$genes[genes[2L]], colorBy = by),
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
    } else if (is.data.frame(value)) {
      .describeGroups(value)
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
    .htmlFigure(plot(fit), .describeMethod(fit)$figure)
  )
}

.reportEmbedding <- function(x, standing, by, session) {
  record <- .soleRecord(.requireOwn(standing, "runDecipher() or runVae()"), "Embed the whole of it.")
  input <- .readCells(x)
  dimred <- record$embeddings[[1L]]
  points <- .readEmbedding(dimred, input)
  if (ncol(points) == 1L) {
    map <- .cellMap(cbind(points, points), by, input) + .mapAxes(dimred, c(1L, 1L))
    return(.htmlFigure(map, "It has a single dimension."))
  }
  plane <- .mapPoints(dimred, input)
  description <- if (ncol(points) > 2L) paste("Two of its", ncol(points), "dimensions.") else "The whole embedding."
  .htmlFigure(.cellMap(plane, by, input) + .mapAxes(dimred, colnames(plane)), description)
}

.reportTrajectory <- function(x, standing, by, session) {
  name <- standing$name
  found <- .findTrajectories(x, .readLedger(x), name, "trajectory", session)
  fit <- found$fit
  record <- found$trajectories[[1L]]
  map <- if (ncol(record$points) > 1L) {
    .htmlFigure(plotTrajectory(x, name), "The path, and the Decipher time of its cells.")
  }
  if (isTRUE(record[["isOffNetwork"]])) {
    return(map)
  }
  means <- .decodePoints(fit, record, TRUE, seq_along(fit$rows), session)[[1L]]
  genes <- .fittedGenes(fit)[order(-apply(log1p(means), 2L, stats::var))]
  if (is.character(genes)) {
    genes <- setdiff(genes, c(NA, fit$data$genes[duplicated(fit$data$genes)]))
  }
  patterns <- plotGenePatterns(x, utils::head(genes, 6L), name, seed = 1L)
  list(map, .htmlFigure(patterns, "The genes that change most along it."))
}

.reportAbundance <- function(x, standing, by, session) {
  name <- standing$name
  input <- .readAbundance(x, name, session)
  record <- input$record
  dimred <- tryCatch(.embeddingToShow(input), limpid_error = function(error) NULL)
  hasMap <- !is.null(dimred) && ncol(.readEmbedding(dimred, input)) > 1L
  groups <- by %||% if (!hasMap) record$sampleColumn
  figure <- function(description, ...) .htmlFigure(plotDiffAbundance(x, ..., from = name), description)
  columns <- c("group", "cells", "effect", "up", "down", "numeratorShare", "referenceShare", "topSample", "topFraction")
  list(
    .tag("p", .describeCalls(input$values, record$contrast)),
    .reportSettings(record[c("dimred", "k", "steps", "center")]),
    .htmlTable(if (length(record[["variables"]]) > 0L) cbind(record$samples, record$variables) else record$samples),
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

.reportResults <- function(results, session) {
  names <- ifelse(nzchar(names(results)), names(results), paste("Result", seq_along(results)))
  Map(names, results, f = function(name, result) .reportEntry(name, .reportResult(result, name), session))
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
