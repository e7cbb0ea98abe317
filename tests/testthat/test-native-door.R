# "failure: detail", or "" if the routine succeeds.
failureOf <- function(routine, arguments) paste(unlist(routine(arguments)[c("failure", "detail")]), collapse = ": ")

tileOf <- function(method) {
  seed <- denoise(SingleCellExperiment::counts(tinyCells()), method, output = "lazy", seed = 1L, verbose = FALSE)@seed
  list(recipe = seed@recipe, counts = seed@counts, genes = 1:2, cells = 1:3)
}

test_that("every routine refuses a call that is not its own, as a bug", {
  routines <- mget(ls(asNamespace("limpid"), pattern = "^native_"), asNamespace("limpid"))
  routines[c("native_cores", "native_memory")] <- NULL
  for (call in list(NULL, 1, list(1))) {
    expect_match(vapply(routines, failureOf, "", call), "^(bug|damaged): ")
  }
  expect_error(.native(native_row_keys, .session(), "", values = 1, valeus = 1), "bug in limpid.*`valeus` is unknown")
})

test_that("a wrong field or word is named, and picks no algorithm", {
  call <- list(embedding = cbind(c(1, 2, 4)), others = 1L, metric = "euclidean", search = "exact")
  edited <- function(...) failureOf(native_neighbors, utils::modifyList(call, list(...)))
  expect_identical(edited(), "")
  for (search in list("exakt", NA_character_, c("exact", "exact"), 1, NULL)) {
    expect_match(edited(search = search), "^bug: `search` is missing")
  }
  for (others in list(-1, NA_integer_, NaN, 1:2, "1")) {
    expect_match(edited(others = others), "^bug: `others`")
  }
  expect_match(failureOf(native_neighbors, c(call, others = 2L)), "^bug: `others` is unknown or repeated")

  call <- list(counts = Matrix::sparseMatrix(1L, 1L, x = 1), stored = 1L, cellsBefore = 0L, factors = 1)
  expect_identical(failureOf(native_rewrite, c(call, rule = "freemanTukey")), "")
  expect_match(failureOf(native_rewrite, c(call, rule = "root")), "^bug: `rule`")
  expect_match(failureOf(native_rewrite, c(call, rule = "round", seed = 1L)), "^bug: `factors` is unknown")
})

test_that("a fault in a recipe is damage, and one beside it is a bug", {
  call <- tileOf("posterior")
  edited <- function(...) failureOf(native_tile, utils::modifyList(call, list(...)))
  expect_match(edited(recipe = list(scale = "molecule")), "^damaged: `recipe\\$scale`")
  expect_match(edited(recipe = list(logBase = NULL)), "^damaged: ")
  expect_match(edited(recipe = list(blokOf = 0L)), "^bug: `recipe\\$blokOf` is unknown")
  expect_match(edited(cells = 0L), "^bug: `cells`")
  call$recipe$parameters[[1L]]$capture <- 0.5
  expect_match(edited(), "^damaged: `capture`")

  call <- tileOf("local")
  call$recipe$blocks[[1L]]$folds[[1L]]$basis <- NULL
  expect_match(edited(), "^damaged: `recipe\\$blocks\\$folds\\$basis`")
})

test_that("arithmetic that breaks down is not called damage", {
  call <- list(points = cbind(c(1, 2)), sample = 1:2, variance = 0, dof = 3, leaveOut = FALSE, at = 1L)
  expect_error(
    .callNative(native_sample_density, .session(), "", call),
    "computation failed: the bandwidth is not",
    class = "limpid_error"
  )
})

# The files that a file of the binding names: by a path from the crate or the parent, or as its own modules.
filesUsedBy <- function(file, modules) {
  text <- paste(sub("//.*", "", readLines(file)), collapse = " ")
  found <- function(pattern) unlist(regmatches(text, gregexpr(pattern, text, perl = TRUE)))
  words <- unlist(strsplit(found("\\b(crate::|super::|mod )\\K(\\{[^;]*|\\w+)"), "\\W+"))
  # Anything else from `super` is an item of the parent.
  fromParent <- length(setdiff(found("\\bsuper::\\K(\\w+|\\{|\\*)"), modules)) > 0L
  c(intersect(words, modules), if (fromParent) basename(dirname(file)))
}

# Leaves are plucked until only circles, and what leads to them, are left.
inCircles <- function(uses) {
  isLeaf <- !mapply(function(used, own) any(setdiff(used, own) %in% names(uses)), uses, names(uses))
  if (all(isLeaf)) {
    character()
  } else if (any(isLeaf)) {
    inCircles(uses[!isLeaf])
  } else {
    names(uses)
  }
}

test_that("no files of the binding call each other in a circle", {
  expect_identical(inCircles(list(a = "b", b = c("a", "c"), c = "c")), c("a", "b"))
  files <- list.files(test_path("../../src/rust/binding/src"), "\\.rs$", recursive = TRUE, full.names = TRUE)
  skip_if(length(files) == 0L, "needs the sources")
  names(files) <- sub("\\.rs$", "", basename(files))
  uses <- lapply(files, filesUsedBy, names(files))
  expect_true(all(c("local", "source") %in% uses$tile) && "parameters" %in% uses$inference)
  expect_identical(inCircles(uses), character())
})
