# Takes a copy of the package and a new folder, into which it writes the crates: vendor.tar.xz, pruned to what a build
# reads, and AUTHORS.

targets <- c(
  paste0(c("x86_64", "aarch64"), rep(c("-unknown-linux-gnu", "-apple-darwin"), each = 2L)),
  "x86_64-pc-windows-gnu"
)

run <- function(command, ...) {
  output <- system2(command, shQuote(c(...)), stdout = TRUE)
  if (!is.null(attr(output, "status"))) {
    stop(command, " failed.", call. = FALSE)
  }
  output
}

cargo <- function(...) run("cargo", ..., "--quiet", "--locked")

# The features of each crate that some target builds, named as its vendored folder is.
builtCrates <- function() {
  lines <- cargo(
    "tree",
    "-p",
    "limpid",
    "-e",
    "no-dev",
    "--prefix=none",
    "--format={p} |{f}|",
    paste0("--target=", targets)
  )
  lines <- lines[nzchar(lines)]
  features <- strsplit(sub(".*[|](.*)[|].*", "\\1", lines), ",", fixed = TRUE)
  lapply(split(features, sub("^(\\S+) v(\\S+) .*", "\\1-\\2", lines)), unlist)
}

# Cargo resolves the whole lock file, so it needs the manifest even of a crate that it will not build.
reduceToManifest <- function(folder) {
  kept <- c("Cargo.toml", ".cargo-checksum.json")
  unlink(file.path(folder, setdiff(list.files(folder, all.files = TRUE, no.. = TRUE), kept)), recursive = TRUE)
  dir.create(file.path(folder, "src"))
  file.create(file.path(folder, "src", "lib.rs"))
}

# Licences stay, and so does Markdown, which crates include in their source.
prune <- function(folder, features) {
  unused <- c(
    c("test", "tests", "testdata", "test_data", "examples", "bench", "benches", "docs", "ci", ".github"),
    c("Cargo.lock", "Cargo.toml.orig"),
    if (startsWith(basename(folder), "winapi-")) "lib"
  )
  # In the Windows bindings, the folder Win32/System/Memory belongs to the feature Win32_System_Memory.
  modules <- list.dirs(file.path(folder, "src", "Windows"), full.names = FALSE)
  off <- modules[nzchar(modules) & !chartr("/", "_", modules) %in% features]
  unlink(file.path(folder, c(unused, file.path("src", "Windows", off))), recursive = TRUE)
}

# The checksum of the whole crate stays, for cargo to compare with the lock file.
forgetFileChecksums <- function(folder) {
  path <- file.path(folder, ".cargo-checksum.json")
  writeLines(sprintf('{"files":{},"package":"%s"}', jsonlite::read_json(path)$package), path)
}

credit <- function(crate, folder) {
  authors <- trimws(sub("<.*", "", unlist(crate$authors)))
  authors <- if (any(nzchar(authors))) authors[nzchar(authors)] else paste("the contributors to", crate$name)
  notices <- list.files(folder, "^(licen[cs]e|unlicense|copying|copyright|notice)", ignore.case = TRUE)
  fields <- list(Authors = authors, Licence = crate$license, Notices = notices, Source = crate$repository)
  fields <- vapply(Filter(length, fields), toString, "")
  c("", paste(crate$name, crate$version), paste0("  ", names(fields), ": ", fields))
}

folders <- commandArgs(trailingOnly = TRUE)
dir.create(folders[2L])
output <- normalizePath(folders[2L])
setwd(file.path(folders[1L], "src", "rust"))
built <- builtCrates()
crates <- jsonlite::parse_json(cargo("metadata", "--format-version=1"))$packages
names(crates) <- vapply(crates, function(crate) paste0(crate$name, "-", crate$version), "")
invisible(cargo("vendor", "--versioned-dirs", "--respect-source-config", "vendor"))

credits <- c(
  "limpid is written by the limpid authors. It is built with the Rust crates below, whose authors hold their",
  "copyright. The source package has their code, with the notices named here, in src/rust/vendor.tar.xz."
)
for (folder in list.files("vendor", full.names = TRUE)) {
  name <- basename(folder)
  if (name %in% names(built)) {
    prune(folder, built[[name]])
    credits <- c(credits, credit(crates[[name]], folder))
  } else {
    reduceToManifest(folder)
  }
  forgetFileChecksums(folder)
}
writeLines(credits, file.path(output, "AUTHORS"), useBytes = TRUE)

archive <- file.path(output, "vendor.tar")
invisible(run("tar", "-cf", archive, "--sort=name", "--owner=0", "--group=0", "--mtime=2020-01-01", "vendor"))
invisible(run("xz", "-9", archive))
unlink("vendor", recursive = TRUE)
