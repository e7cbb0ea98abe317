# Reads a Seurat layer as one matrix, whether or not it is split. Version 5 objects may hold assays of either
# generation.

.isSeurat5 <- function() package_version(getNamespaceVersion("SeuratObject")) >= "5.0.0"

# R CMD check objects to `::` on a function that SeuratObject 4 lacks.
.fromSeurat5 <- function(name) getExportedValue("SeuratObject", name)

.seuratAssays <- function(x) names(methods::slot(x, "assays"))

# The matrices that make up a layer, each as list(counts, genes, cells, layer); none if it is absent.
.layerParts <- function(assay, layer) {
  if (!inherits(assay, "Assay5")) {
    counts <- if (layer %in% c("counts", "data", "scale.data")) methods::slot(assay, layer)
    part <- list(counts = counts, genes = rownames(counts), cells = colnames(counts), layer = layer)
    # merge() fills absent counts with zeros.
    isFilled <- layer == "counts" && is(counts, "dgCMatrix") && length(counts@x) == 0L
    return(if (length(counts) > 0 && !isFilled) list(part))
  }
  layers <- .fromSeurat5("Layers")(assay)
  wanted <- if (layer %in% layers) layer else layers[startsWith(layers, paste0(layer, "."))]
  lapply(wanted, function(name) {
    # LayerData() would copy the matrix, and trust its slots while doing so.
    counts <- methods::slot(assay, "layers")[[name]]
    genes <- as.character(SeuratObject::Features(assay, layer = name))
    list(
      # subset() leaves the layer of one cell as a vector.
      counts = if (is.vector(counts, "numeric")) matrix(counts, length(genes)) else counts,
      genes = genes,
      cells = as.character(SeuratObject::Cells(assay, layer = name)),
      layer = name
    )
  })
}

# One matrix, in the object's order. A gene that a layer lacks is zero there, as in JoinLayers().
.joinLayers <- function(parts, genes, cells) {
  partCells <- unlist(lapply(parts, `[[`, "cells"))
  if (anyDuplicated(partCells)) {
    repeated <- unique(partCells[duplicated(partCells)])
    .stop("The layers of `x` overlap in {counted(length(repeated), 'cell')}: {listed(repeated)}. Name one layer with
      `layer`.")
  }
  cells <- as.character(cells[cells %in% partCells])
  if (length(parts) == 1L && identical(partCells, cells)) {
    return(parts[[1L]])
  }
  genes <- as.character(genes[genes %in% unlist(lapply(parts, `[[`, "genes"))])
  counts <- .bindLayers(parts, genes)
  if (!identical(partCells, cells)) {
    counts <- counts[, match(cells, partCells), drop = FALSE]
  }
  list(counts = counts, genes = genes, cells = cells)
}

# Layers may lack some of `genes`. Those on disk stay there, if their library can bind them as they are.
.bindLayers <- function(parts, genes) {
  holdsForAll <- function(test) all(vapply(parts, test, NA))
  padded <- function(part, counts, bind, wrap) {
    if (identical(part$genes, genes)) {
      return(counts)
    }
    absent <- setdiff(genes, part$genes)
    if (length(absent) > 0L) {
      counts <- bind(counts, wrap(.emptySparse(c(length(absent), ncol(counts)))))
    }
    counts[match(genes, c(part$genes, absent)), , drop = FALSE]
  }
  if (holdsForAll(function(part) is(part$counts, "DelayedArray"))) {
    delayed <- lapply(parts, function(part) padded(part, part$counts, BiocGenerics::rbind, DelayedArray))
    return(Reduce(BiocGenerics::cbind, delayed))
  }
  if (holdsForAll(function(part) is.matrix(part$counts) && identical(part$genes, genes))) {
    return(do.call(cbind, lapply(parts, `[[`, "counts")))
  }
  isAlike <- function(part) {
    inherits(part$counts, "IterableMatrix") &&
      identical(part$genes, genes) &&
      identical(attr(part$counts, "transpose"), attr(parts[[1L]]$counts, "transpose"))
  }
  if (holdsForAll(isAlike)) {
    return(Reduce(methods::cbind2, lapply(parts, `[[`, "counts")))
  }
  .bindColumns(lapply(parts, function(part) {
    counts <- .asSparse(part$counts)
    .checkSlots(counts)
    padded(part, counts, methods::rbind2, identity)
  }))
}

.readLayer <- function(x, assay, layer) {
  parts <- .layerParts(x[[assay]], layer)
  if (length(parts) > 0L) .joinLayers(parts, rownames(x[[assay]]), colnames(x))
}
