# Lints every R file of the project, and fails on any finding. Findings are kept by the content that decides them.

# The benchmarks and the tests share definitions between files, which lintr must be able to see.
library(testthat)
for (file in setdiff(Sys.glob(c("bench/*.R", "tests/testthat/helper-*.R")), "bench/run.R")) {
  source(file)
}

# Local, so that lintr does not take these names for definitions of the project.
local({
  files <- list.files(c("R", "tests", "bench", "tools", "vignettes"), "[.]R(md)?$", recursive = TRUE, full.names = TRUE)
  shelf <- file.path(Sys.getenv("LIMPID_CACHE", tempdir()), "lintr")
  dir.create(shelf, showWarnings = FALSE, recursive = TRUE)
  kept <- dir(shelf, full.names = TRUE)
  unlink(kept[difftime(Sys.time(), file.mtime(kept), units = "days") > 30])

  hashes <- function(paths) unname(tools::md5sum(paths))
  packages <- Sys.glob(file.path(.libPaths(), "*", "DESCRIPTION"))
  isOwn <- basename(dirname(packages)) == "limpid"
  settings <- hashes(c(".lintr", "NAMESPACE", "tools/dev/lint.R", packages[!isOwn]))
  # Only the linter of usage looks beyond its file: at the installed package, and at what was sourced above.
  everything <- hashes(c(files, system.file("R", "limpid.rdb", package = "limpid", mustWork = TRUE)))
  linters <- eval(str2lang(read.dcf(".lintr", "linters")), asNamespace("lintr"))
  isUsage <- names(linters) == "object_usage_linter"

  # One parse serves both sets of linters, if neither has seen this content.
  findingsOf <- function(file) {
    content <- list(file, hashes(file), settings)
    paths <- file.path(shelf, c(rlang::hash(content), rlang::hash(list(content, everything))))
    if (all(file.exists(paths))) {
      return(c(readRDS(paths[1L]), readRDS(paths[2L])))
    }
    isKept <- file.exists(paths[1L])
    found <- lapply(lintr::lint(file, if (isKept) linters[isUsage] else linters), `[[<-`, "filename", file)
    isOfUsage <- vapply(found, function(finding) finding$linter == "object_usage_linter", NA)
    style <- if (isKept) readRDS(paths[1L]) else found[!isOfUsage]
    usage <- dropTemplateUses(found[isOfUsage], file)
    # A file that was edited meanwhile has findings of some other content.
    if (identical(hashes(file), content[[2L]])) {
      Map(keep, list(style, usage), paths)
    }
    c(style, usage)
  }

  keep <- function(findings, path) {
    saveRDS(findings, draft <- tempfile(tmpdir = shelf))
    file.rename(draft, path)
  }

  # The variables that a cli template reads. Doubled braces are literal, and markup such as {.val {x}} is not R.
  templateVariables <- function(text) {
    fields <- regmatches(text, gregexpr("\\{\\{(*SKIP)(*FAIL)|(\\{(?:[^{}]|(?1))*\\})", text, perl = TRUE))[[1L]]
    unlist(lapply(substr(fields, 2L, nchar(fields) - 1L), function(code) {
      tryCatch(codetools::findGlobals(as.function(list(str2lang(code)))), error = function(...) templateVariables(code))
    }))
  }

  dropTemplateUses <- function(findings, file) {
    unused <- "^local variable .(.+). assigned but may not be used$"
    tree <- NULL
    isUsed <- vapply(findings, FUN.VALUE = NA, function(finding) {
      if (!grepl(unused, finding$message) || !endsWith(file, ".R")) {
        return(FALSE)
      }
      tree <<- if (is.null(tree)) {
        xml2::read_xml(xmlparsedata::xml_parse_data(parse(file, keep.source = TRUE)))
      } else {
        tree
      }
      symbol <- sprintf("//SYMBOL[@line1 = %d and @col1 = %d]", finding$line_number, finding$column_number)
      strings <- xml2::xml_find_all(tree, paste0(symbol, "/ancestor::expr[FUNCTION or OP-LAMBDA][1]//STR_CONST"))
      variables <- lapply(xml2::xml_text(strings), function(string) templateVariables(str2lang(string)))
      sub(unused, "\\1", finding$message) %in% unlist(variables)
    })
    findings[!isUsed]
  }

  # lintr knows a generic only in the file that declares it. A class keeps its own spelling, and has its own length.
  generics <- Filter(function(value) is.function(value) && "UseMethod" %in% all.names(body(value)), {
    as.list(asNamespace("limpid"), all.names = TRUE)
  })
  isMethodName <- function(finding) {
    if (!finding$linter %in% c("object_name_linter", "object_length_linter")) {
      return(FALSE)
    }
    name <- gsub("`", "", substr(finding$line, finding$ranges[[1L]][1L], finding$ranges[[1L]][2L]))
    prefixes <- paste0(names(generics), ".")
    any(startsWith(name, prefixes) & (nchar(name) - nchar(prefixes)) %in% 1:30)
  }

  findings <- Filter(Negate(isMethodName), do.call(c, lapply(setdiff(files, "R/extendr-wrappers.R"), findingsOf)))
  lapply(findings, print)
  quit(status = as.integer(length(findings) > 0L))
})
