# Runs every bench*() function of the suites, or those whose names match an argument. Run it through `make bench`.

suppressPackageStartupMessages(library(limpid))
for (file in setdiff(list.files("bench", "[.]R$"), "run.R")) {
  source(file.path("bench", file))
}

patterns <- paste(commandArgs(trailingOnly = TRUE), collapse = "|")
jobs <- grep(patterns, ls(pattern = "^bench[A-Z]"), value = TRUE, ignore.case = TRUE)
if (length(jobs) == 0L) {
  stop("No such job. There are: ", toString(ls(pattern = "^bench[A-Z]")), call. = FALSE)
}

unlink("build/bench.md")
cpu <- sub(".*: ", "", grep("^model name", readLines("/proc/cpuinfo"), value = TRUE)[1L])
peers <- intersect(c("glmGamPoi", "irlba", "BiocNeighbors", "SeuratObject"), .packages(all.available = TRUE))
peers <- vapply(peers, function(peer) paste(peer, packageVersion(peer)), "")
reportLine(paste0(cpu, ", ", threads, " threads; ", R.version.string, "; ", toString(peers)))
for (job in jobs) {
  get(job)()
}
cat("\nThese tables are in build/bench.md\n")
