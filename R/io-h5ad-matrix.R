# Assays in an open HDF5 file, written without holding more than a part of one that is lazy or on disk.

# Writes `block` from `start` on.
.putBlock <- function(dataset, space, start, block) {
  if (length(block) == 0L) {
    return()
  }
  size <- dim(block) %||% length(block)
  rhdf5::H5Sselect_hyperslab(space, start = start, count = rep(1L, length(size)), block = size)
  .withH5Space(size, function(inMemory) {
    .h5Checked(rhdf5::H5Dwrite(dataset, block, h5spaceMem = inMemory, h5spaceFile = space))
  })
}

# Large counts on disk pass through a store, and are written a run of cells at a time.
.putSparse <- function(group, values, session) {
  counts <- .asCounts(values, session)
  stored <- if (is(counts, "LimpidStore")) .survey(counts, session)$nonZeros else length(counts@x)
  ends <- 0
  .putDataset(group, "data", NULL, .h5Type(0), stored, function(data, dataSpace) {
    .putDataset(group, "indices", NULL, .h5Type(0L), stored, function(indices, indexSpace) {
      .overCells(counts, session, function(part) {
        before <- ends[length(ends)]
        .putBlock(data, dataSpace, before + 1, part@x)
        .putBlock(indices, indexSpace, before + 1, part@i)
        ends <<- c(ends, before + part@p[-1L])
      })
    })
  })
  type <- if (stored > .Machine$integer.max) "H5T_STD_I64LE" else .h5Type(0L)
  .putDataset(group, "indptr", NULL, type, length(ends), function(dataset, space) .putBlock(dataset, space, 1, ends))
  .putAttribute(group, "shape", rev(dim(counts)), 2L)
}

# `values` is genes x cells: a dgCMatrix, a sparse matrix on disk, or anything that DelayedArray can read by blocks.
.putMatrix <- function(parent, name, values, compression, advance, session) {
  if (.isSparse(values)) {
    .putGroup(parent, name, "csr_matrix", function(group) .putSparse(group, values, session))
    return(advance(1))
  }
  values <- DelayedArray(values)
  byGenes <- .isReadByGenes(values)
  # Small blocks reuse the memory of earlier ones; from 32 MB on, each would take fresh pages from the system.
  width <- min(min(DelayedArray::getAutoBlockLength("double"), 2e6) %/% max(nrow(values), 1) + 1, ncol(values))
  grid <- if (byGenes) DelayedArray::rowAutoGrid(values) else DelayedArray::colAutoGrid(values, width)
  putBlocks <- function(dataset, space) {
    for (index in seq_along(grid)) {
      block <- DelayedArray::read_block(values, grid[[index]], as.sparse = FALSE)
      if (!is.double(block)) {
        storage.mode(block) <- "double"
      }
      .putBlock(dataset, space, DelayedArray::start(grid[[index]]), block)
      advance(1 / length(grid))
      rm(block)
    }
  }
  .withH5(rhdf5::H5Pcreate("H5P_DATASET_CREATE"), rhdf5::H5Pclose, function(layout) {
    if (byGenes || compression > 0L) {
      # No two blocks share a chunk, or it would be compressed twice. At 2 MB, chunks bypass HDF5's cache.
      block <- dim(grid[[1L]])
      side <- pmin(block, ceiling(2^18 / rev(block)))
      rhdf5::H5Pset_chunk(layout, if (byGenes) c(block[1L], side[2L]) else c(side[1L], block[2L]))
    }
    if (compression > 0L) {
      rhdf5::H5Pset_deflate(layout, compression)
    }
    .putDataset(parent, name, "array", .h5Type(0), dim(values), putBlocks, layout)
  })
}

# Writes a named list of matrices to one new file, and returns them as read from there.
.writeHdf5 <- function(matrices, path, session) {
  datasets <- make.unique(gsub("[^A-Za-z0-9_]", "_", names(matrices)), "_")
  fill <- function(file) .putLayers(file, stats::setNames(matrices, datasets), 0L, session)
  .onThreads(session, .writeWhole(path, overwrite = FALSE, function(draft) .withNewH5File(draft, 0, fill)))
  # HDF5Array can leave this off, and then fails to open a sparse matrix.
  rhdf5::h5errorHandling("normal")
  Map(matrices, paste0("layers/", datasets), f = function(values, dataset) {
    open <- if (.isSparse(values)) HDF5Array::H5SparseMatrix else HDF5Array::HDF5Array
    `dimnames<-`(open(path, dataset), dimnames(values))
  })
}

# Under one bar. If the file `hasMain`, the first is its "X".
.putLayers <- function(file, matrices, compression, session, hasMain = FALSE) {
  show <- session$show %||% .progressBar(session, "Writing", environment())
  done <- 0
  advance <- function(share) show(done <<- done + share / length(matrices))
  put <- function(parent, name, values) {
    .putMatrix(parent, name, values, compression, advance, .with(session, bars = FALSE, show = NULL))
  }
  if (hasMain) {
    put(file, "X", matrices[[1L]])
  }
  .putDict(file, "layers", if (hasMain) matrices[-1L] else matrices, put)
}
