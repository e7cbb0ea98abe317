# The adapter for Seurat 4 and 5. Version 5 objects may hold assays of either generation.

.seuratAdapter <- function() {
  list(
    read = .readSeurat,
    # As NormalizeData().
    logScale = function(input) list(logBase = exp(1), sizeFactors = .depthOf(input) / 1e4),
    embeddings = function(x) .fetchers(SeuratObject::Reductions(x), function(name) .readReduction(x[[name]])),
    graphs = function(x) .fetchers(c(SeuratObject::Graphs(x), SeuratObject::Neighbors(x)), function(name) x[[name]]),
    asGraph = function(x, graph) {
      SeuratObject::`DefaultAssay<-`(SeuratObject::as.Graph(graph), value = SeuratObject::DefaultAssay(x))
    },
    resultLayer = "data",
    holdsLazy = .isSeurat5,
    namesInUse = function(x) c(names(x), colnames(x[[]])),
    checkTarget = .checkSeuratTarget,
    asStored = .asLayer,
    write = .writeSeurat,
    contents = .seuratContents,
    mapMatrices = .mapSeuratMatrices,
    mapInner = function(x, change) x,
    getState = function(x, key) as.list(SeuratObject::Misc(x)[[key]]),
    setState = function(x, key, value) {
      .muffling("^Overwriting miscell", SeuratObject::Misc(x, key) <- value)
      x
    },
    readCells = function(x) {
      table <- .seuratCellColumns(x)
      list(cells = rownames(table), cellColumns = table, dim = c(nrow(x), nrow(table)))
    },
    checkAnnotations = .checkSeuratAnnotations,
    setEmbeddings = function(x, input, embeddings) {
      for (name in names(embeddings)) {
        x <- .setReduction(x, input, name, embeddings[[name]])
      }
      x
    },
    setCellColumns = function(x, input, columns) {
      # The slot, since Seurat's setters differ between versions in how they treat NA, factors and absent cells.
      table <- methods::slot(x, "meta.data")
      for (name in names(columns)) {
        table[[name]] <- unname(columns[[name]])[match(rownames(table), input$cells)]
      }
      x@meta.data <- table
      x
    }
  )
}

.isSeurat5 <- function() package_version(getNamespaceVersion("SeuratObject")) >= "5.0.0"

# R CMD check objects to `::` on a function that SeuratObject 4 lacks.
.fromSeurat5 <- function(name) getExportedValue("SeuratObject", name)

.muffling <- function(pattern, expression) {
  withCallingHandlers(expression, warning = function(warning) {
    if (grepl(pattern, conditionMessage(warning))) invokeRestart("muffleWarning")
  })
}

# The class attribute, since inherits() would need the package that defines the class.
.isClass <- function(object, name) name %in% class(object)

.seuratAssays <- function(x) names(methods::slot(x, "assays"))

# In the order of the cells, which Seurat 4 does not require of the table.
.seuratCellColumns <- function(x) {
  table <- x[[]]
  rows <- match(colnames(x), rownames(table))
  if (anyNA(rows) || identical(rows, seq_len(nrow(table)))) table else table[rows, , drop = FALSE]
}

.readSeurat <- function(x, assay, layer, session) {
  if (!.isSeurat5() && any(vapply(methods::slot(x, "assays"), .isClass, NA, "Assay5"))) {
    .stop("`x` was made by Seurat 5, but SeuratObject 4 is installed. Upgrade SeuratObject.")
  }
  layer <- layer %||% "counts"
  if (is.null(assay)) {
    assay <- if (layer == "counts") .rawAssay(x, session) else SeuratObject::DefaultAssay(x)
  } else if (!assay %in% .seuratAssays(x)) {
    .stop(
      "`x` has no assay ",
      .quote(assay),
      " (it has: ",
      .listSome(.seuratAssays(x), 10L),
      "). Name one with `assay`."
    )
  } else if (.isClass(x[[assay]], "SCTAssay")) {
    .warn(
      "The counts of assay ",
      .quote(assay),
      " were corrected by SCTransform. Leave out `assay` to use the raw ones."
    )
  }
  parts <- .layerParts(x[[assay]], layer)
  if (length(parts) == 0L) {
    .stop("Assay ", .quote(assay), " has no ", .quote(layer), " layer. Point `assay` and `layer` at raw counts.")
  }
  input <- .joinLayers(parts, rownames(x[[assay]]), colnames(x))
  isRna <- assay == "RNA" || (!"RNA" %in% .seuratAssays(x) && assay == .seuratAssays(x)[1L])
  c(
    input,
    list(
      cellColumns = .seuratCellColumns(x)[match(input$cells, colnames(x)), , drop = FALSE],
      source = assay,
      prefix = if (!isRna) paste0(assay, "."),
      totalsCode = paste0("x$nCount_", assay)
    )
  )
}

# The default assay or, if that is derived, the assay that it came from.
.rawAssay <- function(x, session) {
  default <- SeuratObject::DefaultAssay(x)
  results <- .storedResults(x)
  isRaw <- function(assay) {
    assay %in%
      setdiff(.seuratAssays(x), names(results)) &&
      !.isClass(x[[assay]], "SCTAssay") &&
      length(.layerParts(x[[assay]], "counts")) > 0L
  }
  if (isRaw(default)) {
    return(default)
  }
  models <- attr(x[[default]], "SCTModel.list")
  origins <- c(results[[default]]$source, lapply(models, attr, "umi.assay"), attr(x[[default]], "assay.orig"), "RNA")
  origin <- Find(isRaw, Filter(.isString, origins))
  if (is.null(origin)) {
    .stop(
      "The default assay of `x`, ",
      .quote(default),
      ", holds no raw counts, and none were found behind it (assays: ",
      .listSome(.seuratAssays(x), 10L),
      "). Point `assay` and `layer` at raw counts."
    )
  }
  .inform(session, "The default assay, ", .quote(default), ", holds no raw counts, so ", .quote(origin), " was used.")
  origin
}

.checkSyntactic <- function(name, what) {
  if (make.names(name) != name) {
    .stop(
      "Seurat cannot name ",
      what,
      " ",
      .quote(name),
      ". Use a syntactic `name`, such as ",
      .quote(make.names(name)),
      "."
    )
  }
}

.checkSeuratTarget <- function(x, input, name, rows) {
  .checkSyntactic(name, "an assay")
  if (anyDuplicated(rows)) {
    repeated <- unique(rows[duplicated(rows)])
    .stop(
      "`genes` repeats ",
      .listAt(repeated, input$genes),
      ", but a Seurat assay holds each gene once. Use unique()."
    )
  }
}

.writeSeurat <- function(x, input, name, values, rows, record, session) {
  # Only a draw of the molecules is fit to be normalised and modelled as counts.
  isDraw <- all(record$summary == "sample") && record$scale == "molecules" && is.matrix(values)
  # An Assay5 cannot hold a single gene.
  isOlder <- nrow(values) == 1L || (is.matrix(values) && !inherits(x[[input$source]], "Assay5"))
  assay <- .muffling(
    "^Feature names cannot have",
    if (isOlder) .newAssay(DelayedArray::as.matrix(values), isDraw) else .newAssay5(values, isDraw)
  )
  key <- .freeKey(name, x)
  SeuratObject::Key(assay) <- key
  for (column in intersect(paste0(c("nCount_", "nFeature_"), name), colnames(x[[]]))) {
    x[[column]] <- NULL
  }
  # Seurat looks for counts in every new assay, and remarks on any that replaces another.
  .muffling(
    "^(No layers found|Layer .?counts.? is|Different (features|cells)|Assay .* changing from)",
    x[[name]] <- assay
  )
  .inform(
    session,
    "The result is in assay ",
    .quote(name),
    ". A bare gene name still plots the default assay: ask for ",
    .quote(paste0(key, rownames(assay)[1L])),
    " and the like.",
    if (record$scale != "log") c(" Its data layer is on the ", .quote(record$scale), " scale, not log-normalised.")
  )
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
  methods::slot(assay, "layers")[["data"]] <- .asLayer(values)
  assay
}

# Of a layer that has one file, SaveSeuratRds() keeps just the path, so a subset would come back with the values of the
# first cells. A second, empty seed has it saved whole.
.asLayer <- function(values) {
  if (!is(values, "DelayedArray") || .isLazy(values)) {
    return(values)
  }
  BiocGenerics::cbind(values, DelayedArray(matrix(0, nrow(values), 0L)))
}

# Assays, graphs, reductions and cell columns share one namespace.
.checkSeuratAnnotations <- function(x, embeddings, columns) {
  for (name in embeddings) {
    .checkSyntactic(name, "a reduction")
  }
  clashes <- c(
    intersect(embeddings, c(setdiff(names(x), SeuratObject::Reductions(x)), colnames(x[[]]))),
    intersect(columns, names(x))
  )
  if (length(clashes) > 0L) {
    .stop("`x` already holds something of another kind named ", .listSome(clashes), ". Choose another `name`.")
  }
}

# Seurat names a reduction's columns by its key, so their own names are kept in its `misc`.
.setReduction <- function(x, input, name, values) {
  if (is.null(values)) {
    methods::slot(x, "reductions")[[name]] <- NULL
    return(x)
  }
  key <- .freeKey(name, x)
  misc <- if (is.null(colnames(values))) list() else list(limpid.columns = colnames(values))
  dimnames(values) <- list(input$cells, paste0(key, seq_len(ncol(values))))
  assay <- input$source %||% SeuratObject::DefaultAssay(x)
  reduction <- SeuratObject::CreateDimReducObject(values, assay = assay, key = key, global = TRUE, misc = misc)
  # Seurat 5 remarks on a reduction that replaces one of another size.
  x <- .setReduction(x, input, name, NULL)
  x[[name]] <- reduction
  x
}

.readReduction <- function(reduction) {
  values <- SeuratObject::Embeddings(reduction)
  columns <- SeuratObject::Misc(reduction)[["limpid.columns"]]
  if (length(columns) == ncol(values)) {
    colnames(values) <- columns
  }
  values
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
