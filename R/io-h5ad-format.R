# AnnData's elements in an open HDF5 file. HDF5 reverses R's dimensions, so genes x cells here is cells x genes there.

.h5adVersions <- c(
  anndata = "0.1.0",
  dict = "0.1.0",
  csr_matrix = "0.1.0",
  dataframe = "0.2.0",
  categorical = "0.2.0",
  array = "0.2.0",
  "string-array" = "0.2.0",
  string = "0.2.0",
  "numeric-scalar" = "0.2.0"
)

.h5adParts <- c("layers", "X", "uns", "obsm", "var", "obs")

# rhdf5 reports some failures only by what it returns: FALSE, or a negative status.
.h5Checked <- function(result) {
  if (isFALSE(result) || (is.numeric(result) && isTRUE(result < 0))) {
    stop("HDF5 reported a failure", call. = FALSE)
  }
  result
}

# Calls `use(handle)`, and closes the handle whatever happens.
.withH5 <- function(handle, close, use) {
  .h5Checked(handle)
  on.exit(try(close(handle), silent = TRUE))
  use(handle)
  on.exit()
  .h5Checked(close(handle))
}

# A file whose flush has failed cannot be closed, and its handle crashes the next read. So room for `textBytes` of names
# and for HDF5's caches (2 MB of headers, 1 MB of chunks) is held back until the flush, or until a write fails, when
# the file is also emptied.
.withNewH5File <- function(path, textBytes, fill) {
  reserve <- paste0(path, ".reserve")
  on.exit(unlink(reserve))
  .writeBytes(raw(3 * 2^20 + min(as.double(textBytes), 2^25)), reserve)
  .withH5(rhdf5::H5Fcreate(path), rhdf5::H5Fclose, function(file) {
    on.exit(
      for (name in .h5adParts) {
        try(rhdf5::H5Ldelete(file, name), silent = TRUE)
      }
    )
    release <- function(...) unlink(reserve)
    withCallingHandlers(fill(file), error = release, interrupt = release)
    release()
    .h5Checked(rhdf5::H5Fflush(file))
    on.exit()
  })
}

.h5Type <- function(values) {
  if (!is.character(values)) {
    return(if (is.integer(values)) "H5T_STD_I32LE" else "H5T_IEEE_F64LE")
  }
  type <- rhdf5::H5Tcopy("H5T_C_S1")
  rhdf5::H5Tset_size(type, NULL)
  rhdf5::H5Tset_cset(type, "UTF-8")
  type
}

# `dim` is NULL for a scalar.
.withH5Space <- function(dim, use) {
  space <- if (is.null(dim)) rhdf5::H5Screate("H5S_SCALAR") else rhdf5::H5Screate_simple(dim)
  .withH5(space, rhdf5::H5Sclose, use)
}

.h5Values <- function(values) if (is.character(values)) .asUtf8(values) else values

.putAttribute <- function(object, name, values, dim = NULL) {
  .withH5Space(dim, function(space) {
    .withH5(rhdf5::H5Acreate(object, name, .h5Type(values), space), rhdf5::H5Aclose, function(attribute) {
      if (length(values) > 0L) .h5Checked(rhdf5::H5Awrite(attribute, .h5Values(values)))
    })
  })
}

.putEncoding <- function(object, encoding) {
  if (!is.null(encoding)) {
    .putAttribute(object, "encoding-type", encoding)
    .putAttribute(object, "encoding-version", .h5adVersions[[encoding]])
  }
}

.putGroup <- function(parent, name, encoding, fill) {
  .withH5(rhdf5::H5Gcreate(parent, name), rhdf5::H5Gclose, function(group) {
    .putEncoding(group, encoding)
    fill(group)
  })
}

.putDataset <- function(parent, name, encoding, type, dim, fill, layout = NULL) {
  .withH5Space(dim, function(space) {
    .withH5(rhdf5::H5Dcreate(parent, name, type, space, dcpl = layout), rhdf5::H5Dclose, function(dataset) {
      .putEncoding(dataset, encoding)
      fill(dataset, space)
    })
  })
}

.putValues <- function(parent, name, values, encoding, dim = length(values)) {
  .putDataset(parent, name, encoding, .h5Type(values), dim, function(dataset, space) {
    if (length(values) > 0L) .h5Checked(rhdf5::H5Dwrite(dataset, .h5Values(values)))
  })
}

# Calls `put(group, name, item)` for each of a named list.
.putEach <- function(group, items, put) lapply(seq_along(items), function(i) put(group, names(items)[i], items[[i]]))

.putDict <- function(parent, name, items, put) {
  .putGroup(parent, name, "dict", function(group) .putEach(group, items, put))
}

# A factor or a plain numeric vector; NULL if `values` cannot be a column. rhdf5 cannot write HDF5's booleans, which
# AnnData's nullable types need, so missing values survive only in factors and doubles.
.asH5adColumn <- function(values) {
  if (is(values, "Rle")) {
    values <- S4Vectors::decode(values)
  }
  if (inherits(values, "POSIXlt")) {
    values <- as.POSIXct(values)
  }
  if (!is.atomic(values) || NCOL(values) != 1L || is.complex(values) || is.raw(values)) {
    NULL
  } else if (is.factor(values)) {
    factor(values, setdiff(levels(values), NA))
  } else if (is.logical(values)) {
    factor(c(values), c(FALSE, TRUE))
  } else if (!is.numeric(values) || inherits(values, "integer64")) {
    text <- .asUtf8(values)
    factor(text, sort(unique(text), method = "radix"))
  } else if (is.integer(values) && !anyNA(values)) {
    as.integer(values)
  } else {
    as.double(values)
  }
}

# `columns` are from .asH5adColumn().
.putFrame <- function(parent, name, index, columns) {
  .putGroup(parent, name, "dataframe", function(group) {
    .putAttribute(group, "_index", "_index")
    .putAttribute(group, "column-order", as.character(names(columns)), length(columns))
    .putValues(group, "_index", index, "string-array")
    .putEach(group, columns, .putColumn)
  })
}

.putColumn <- function(parent, name, values) {
  if (!is.factor(values)) {
    return(.putValues(parent, name, values, "array"))
  }
  .putGroup(parent, name, "categorical", function(group) {
    .putAttribute(group, "ordered", as.integer(is.ordered(values)))
    .putValues(group, "codes", replace(as.integer(values) - 1L, is.na(values), -1L), "array")
    .putValues(group, "categories", levels(values), "string-array")
  })
}

# Text, numbers, a factor, or a named list of those.
.putNote <- function(parent, name, value) {
  if (is.list(value)) {
    .putDict(parent, name, value, .putNote)
  } else if (is.factor(value)) {
    .putColumn(parent, name, value)
  } else if (length(value) == 1L && is.null(dim(value))) {
    .putValues(parent, name, value, if (is.character(value)) "string" else "numeric-scalar", NULL)
  } else {
    reversed <- aperm(as.array(value))
    .putValues(parent, name, reversed, if (is.character(value)) "string-array" else "array", dim(reversed))
  }
}
