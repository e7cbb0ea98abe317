# Writing to Seurat 4 and 5.

.muffling <- function(pattern, expression) {
  withCallingHandlers(expression, warning = function(warning) {
    if (grepl(pattern, conditionMessage(warning))) invokeRestart("muffleWarning")
  })
}

.checkSyntactic <- function(name, what) {
  if (make.names(name) != name) {
    .stop("Seurat cannot name {what} {quoted(name)}. Use a syntactic `name`, such as {quoted(make.names(name))}.")
  }
}

.holdsLazy.Seurat <- function(x) .isSeurat5()

.checkAssayTarget.Seurat <- function(x, input, name, rows) {
  .checkSyntactic(name, "an assay")
  if (anyDuplicated(rows)) {
    repeated <- unique(rows[duplicated(rows)])
    .stop("`genes` repeats {listedAt(repeated, input$genes)}, but a Seurat assay holds each gene once. Use unique().")
  }
}

.putAssay.Seurat <- function(x, input, name, values, rows, scale, areCounts, session) {
  isDraw <- areCounts && is.matrix(values)
  # An Assay5 cannot hold a single gene or cell.
  isOlder <- any(dim(values) == 1L) || (is.matrix(values) && !inherits(x[[input$source]], "Assay5"))
  assay <- .muffling(
    "^Feature names cannot have",
    if (isOlder) .newAssay(DelayedArray::as.matrix(values), isDraw) else .newAssay5(.asStored(x, values), isDraw)
  )
  if (name %in% .seuratAssays(x)) {
    assay <- .keepFeatureData(assay, x[[name]])
  }
  key <- .freeKey(name, x)
  SeuratObject::Key(assay) <- key
  # Seurat keeps the totals of an assay's counts, and does not renew them.
  hasTotals <- isDraw || (name %in% .seuratAssays(x) && length(.layerParts(x[[name]], "counts")) > 0L)
  for (column in intersect(if (hasTotals) paste0(c("nCount_", "nFeature_"), name), colnames(x[[]]))) {
    x[[column]] <- NULL
  }
  # Seurat looks for counts in every new assay, and remarks on any that replaces another.
  .muffling(
    "^(No layers found|Layer .?counts.? is|Different (features|cells)|Assay .* changing from)",
    x[[name]] <- assay
  )
  remark <- if (scale != "log") .say(" Its data layer is on the {quoted(scale)} scale, not log-normalised.")
  .inform(session, "The result is in assay {quoted(name)}. A bare gene name still plots the default assay: ask for
    {quoted(paste0(key, rownames(assay)[1L]))} and the like.{remark}")
  x
}

# What the user noted on an earlier result.
.keepFeatureData <- function(new, old) {
  genes <- rownames(new)
  table <- old[[]][match(genes, rownames(old)), , drop = FALSE]
  if (ncol(table) > 0L) {
    new <- SeuratObject::AddMetaData(new, `rownames<-`(table, genes))
  }
  variable <- intersect(SeuratObject::VariableFeatures(old), genes)
  if (length(variable) > 0L) {
    SeuratObject::VariableFeatures(new) <- variable
  }
  methods::slot(new, "misc") <- as.list(methods::slot(old, "misc"))
  new
}

.geneColumnNames.Seurat <- function(x, name) if (name %in% .seuratAssays(x)) colnames(x[[name]][[]])

# The slots, since Seurat's setters would check and copy the whole assay.
.setGeneColumn.Seurat <- function(x, name, column, values) {
  if (name %in% .seuratAssays(x)) {
    assay <- methods::slot(x, "assays")[[name]]
    table <- if (inherits(assay, "Assay5")) "meta.data" else "meta.features"
    methods::slot(assay, table)[[column]] <- values
    methods::slot(x, "assays")[[name]] <- assay
  }
  x
}

.newAssay <- function(values, isDraw) {
  assay <- SeuratObject::CreateAssayObject(data = values)
  if (isDraw) {
    methods::slot(assay, "counts") <- .asSparse(values)
  }
  assay
}

# Seurat's setters would make dense values sparse, or copy them. So they take the place of an empty layer.
.newAssay5 <- function(values, isDraw) {
  empty <- .emptySparse(dim(values), dimnames(values))
  assay <- .fromSeurat5("CreateAssay5Object")(counts = if (isDraw) .asSparse(values), data = empty)
  methods::slot(assay, "layers")[["data"]] <- values
  assay
}

# Of a layer that has one file, SaveSeuratRds() keeps just the path, so a subset would come back with the values of the
# first cells. A second, empty seed has it saved whole.
.asStored.Seurat <- function(x, values) {
  if (!is(values, "DelayedArray") || .isLazy(values)) {
    return(values)
  }
  BiocGenerics::cbind(values, DelayedArray(matrix(0, nrow(values), 0L)))
}

# Assays, graphs, reductions and cell columns share one namespace.
.checkAnnotationTargets.Seurat <- function(x, embeddings, columns) {
  for (name in embeddings) {
    .checkSyntactic(name, "a reduction")
  }
  clashes <- c(
    intersect(embeddings, c(setdiff(names(x), SeuratObject::Reductions(x)), colnames(x[[]]))),
    intersect(columns, names(x))
  )
  if (length(clashes) > 0L) {
    .stop("`x` already holds something of another kind named {listed(clashes)}. Choose another `name`.")
  }
}

.setEmbeddings.Seurat <- function(x, input, embeddings) {
  for (name in names(embeddings)) {
    key <- .freeKey(name, x)
    # Seurat 5 remarks on a reduction that replaces one of another size.
    methods::slot(x, "reductions")[[name]] <- NULL
    if (!is.null(embeddings[[name]])) {
      x[[name]] <- .newReduction(embeddings[[name]], input$cells, key, input$source %||% SeuratObject::DefaultAssay(x))
    }
  }
  x
}

.newReduction <- function(values, cells, key, assay) {
  misc <- if (is.null(colnames(values))) list() else list(limpid.columns = colnames(values))
  dimnames(values) <- list(cells, paste0(key, seq_len(ncol(values))))
  SeuratObject::CreateDimReducObject(values, assay = assay, key = key, global = TRUE, misc = misc)
}

# Keys are letters and digits, start with a letter, end in "_", and are unique in the object.
.freeKey <- function(name, x) {
  keys <- SeuratObject::Key(x)
  if (name %in% names(keys)) {
    return(keys[[name]])
  }
  stem <- sub("^(?![a-z])", "x", gsub("[^a-z0-9]", "", tolower(name), perl = TRUE), perl = TRUE)
  setdiff(paste0(stem, c("", seq_along(keys) + 1L), "_"), keys)[1L]
}

# The slot, since Seurat's setters differ between versions in how they treat NA, factors and absent cells.
.setCellColumns.Seurat <- function(x, input, columns) {
  table <- methods::slot(x, "meta.data")
  for (name in names(columns)) {
    table[[name]] <- unname(columns[[name]])[match(rownames(table), input$cells)]
  }
  x@meta.data <- table
  x
}

.asGraph.Seurat <- function(x, graph) {
  SeuratObject::`DefaultAssay<-`(SeuratObject::as.Graph(graph), value = SeuratObject::DefaultAssay(x))
}

# Only an Assay5 can hold anything but plain matrices.
.mapMatrices.Seurat <- function(x, change) {
  for (name in .seuratAssays(x)) {
    assay <- methods::slot(x, "assays")[[name]]
    if (inherits(assay, "Assay5")) {
      methods::slot(assay, "layers") <- lapply(methods::slot(assay, "layers"), change, name)
      methods::slot(x, "assays")[[name]] <- assay
    }
  }
  x
}

.setState.Seurat <- function(x, key, value) {
  x@misc[[key]] <- value
  x
}
