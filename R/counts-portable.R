# Stands for large counts in results and on workers: plain data from which the same counts can be read again.
setClass("LimpidOnDisk", slots = c(Dim = "integer", source = "ANY", checksum = "ANY", roundingSeed = "ANY"))

# The same for molecules that were scaled from the reads in the source.
setClass("LimpidReadsOnDisk", contains = "LimpidOnDisk", slots = c(divisors = "numeric"))

# The store behind the last lazy result that needed one.
.lastStore <- new.env()

.stampOf <- function(onDisk) list(onDisk@checksum, .fileStamp(.filesOf(onDisk@source)))

# Counts in a form that can be saved or sent.
.portable <- function(counts) {
  if (!is(counts, "LimpidStore")) {
    return(counts)
  }
  list2env(list(stamp = .stampOf(counts@origin), counts = counts), .lastStore)
  counts@origin
}

# Undoes .portable().
.reopen <- function(counts, session) {
  if (!is(counts, "LimpidOnDisk")) {
    return(counts)
  }
  subject <- "This lazy result reads its counts from "
  .checkFilesExist(counts, subject, ", which is gone. If it has moved, give the new path to `materialize(source = )`.")
  stamp <- .stampOf(counts)
  if (!identical(stamp, .lastStore$stamp)) {
    rm(list = ls(.lastStore), envir = .lastStore)
    read <- .asCounts(counts@source, session)
    if (is(counts, "LimpidReadsOnDisk")) {
      read <- .rewrite(read, "molecules", session, divisors = counts@divisors)
    } else if (!is.null(counts@roundingSeed)) {
      read <- .rewrite(read, "round", session, seed = counts@roundingSeed)
    }
    if (!identical(.survey(read, session)$checksum, counts@checksum)) {
      .stop("{subject}{listed(.filesOf(counts))}, and they have changed. Restore the file, or denoise it again.")
    }
    list2env(list(stamp = stamp, counts = read), .lastStore)
  }
  .lastStore$counts
}

.callOnWorker <- function(arguments, routine, session) {
  arguments$counts <- .reopen(arguments$counts, session)
  .callNative(routine, session, "", arguments)
}
