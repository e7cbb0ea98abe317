# The shape of R/, as docs/architecture.md gives it.

floors <- c(
  "^(base|extendr|limpid)-",
  "^(session|native)",
  "^counts-",
  "^(container|io-)",
  "^(input|fit|ledger|plot-)",
  "^(local-|posterior-|dewakss-|network-|decipher-|vae-|abundance-|export-|materialize|mock)",
  "^(denoise|heldout-|report)"
)

sources <- function() {
  files <- list.files(test_path("..", "..", "R"), "[.]R$", full.names = TRUE)
  skip_if(length(files) == 0L, "needs the source tree")
  lapply(stats::setNames(files, basename(files)), function(file) as.list(parse(file, keep.source = FALSE)))
}

isCallTo <- function(code, names) is.call(code) && is.name(code[[1L]]) && as.character(code[[1L]]) %in% names

# The last argument of each call that writes a message.
templatesIn <- function(code) {
  own <- if (isCallTo(code, c(".say", ".stop", ".warn", ".inform"))) list(code[[length(code)]])
  c(
    own,
    if (is.call(code) || is.pairlist(code)) do.call(c, lapply(Filter(Negate(is.name), as.list(code)), templatesIn))
  )
}

codeWithin <- function(template) {
  lapply(gsub("\\s+", " ", regmatches(template, gregexpr("[{][^{}]*[}]", template))[[1L]]), str2lang)
}

# The names that a definition takes from outside itself, in its code or in its messages.
globalsOf <- function(code) {
  inner <- do.call(c, lapply(Filter(is.character, templatesIn(code)), codeWithin))
  value <- if (isCallTo(code, "<-")) code[[3L]] else code
  declared <- function(code) {
    own <- if (isCallTo(code, "function")) names(code[[2L]])
    c(own, codetools::findLocals(code), if (is.call(code)) lapply(Filter(Negate(is.name), as.list(code)), declared))
  }
  globals <- function(body) codetools::findGlobals(as.function(list(body)))
  c(globals(value), setdiff(unlist(lapply(inner, globals)), unlist(declared(value))))
}

namesOf <- function(file) {
  defined <- lapply(file, function(code) if (isCallTo(code, "<-")) as.character(code[[2L]]))
  list(defined = unlist(defined), used = unique(unlist(lapply(file, globalsOf))))
}

namesByFile <- remembered(function() lapply(sources(), namesOf))

# A file x file matrix: whether the first uses a name that the second defines.
callsBetween <- function(files) {
  calls <- sapply(files, function(called) vapply(files, function(caller) any(called$defined %in% caller$used), NA))
  `diag<-`(calls, FALSE)
}

# The upward calls, and the files that lie on a circle.
faultsOf <- function(files) {
  floor <- vapply(names(files), function(file) which(vapply(floors, grepl, NA, file)), 1L)
  calls <- reaches <- callsBetween(files)
  for (file in seq_along(files)) {
    reaches <- reaches | outer(reaches[, file], reaches[file, ], "&")
  }
  upward <- which(calls & outer(floor, floor, "<"), arr.ind = TRUE)
  c(
    paste(names(files)[upward[, 1L]], "calls", names(files)[upward[, 2L]], recycle0 = TRUE),
    names(which(diag(reaches)))
  )
}

test_that("no file calls upward, and none calls another in a circle", {
  files <- namesByFile()
  expect_identical(faultsOf(files), character())

  with <- function(file, code) faultsOf(replace(files, file, list(Map(c, files[[file]], namesOf(list(code))))))
  expect_true("input.R calls denoise.R" %in% with("input.R", quote(.new <- function(x) denoise(x))))
  expect_true("input.R calls denoise.R" %in% with("input.R", quote(.new <- function(x) .stop("{denoise(x)}"))))
  expect_true("input-cells.R" %in% with("input-cells.R", quote(.new <- function(x) lapply(x, .openInput))))
})

test_that("only the container's floor and the readers of files know the containers' packages", {
  known <- c("SeuratObject", "Seurat", "SingleCellExperiment", "SummarizedExperiment")
  knows <- vapply(sources(), function(file) any(unlist(lapply(file, all.names)) %in% known), NA)
  expect_match(names(which(knows)), "^(container|io-|mock)")
})

test_that("every message is a literal template, and every name in the code and its templates exists", {
  code <- do.call(c, unname(sources()[names(sources()) != "base-conditions.R"]))
  templates <- unname(do.call(c, lapply(code, templatesIn)))
  expect_gt(length(templates), 200L)
  expect_identical(Filter(Negate(is.character), templates), list())
  # cli would take these for markup.
  expect_identical(grep("[{][.?]", unlist(templates), value = TRUE), character())
  words <- c("counted", "described", "listed", "listedAt", "numeral", "quoted", "sized", ".data")
  used <- unlist(lapply(namesByFile(), `[[`, "used"))
  unknown <- Filter(function(name) !exists(name, asNamespace("limpid")), setdiff(used, words))
  expect_identical(unknown, character())
})
