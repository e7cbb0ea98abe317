ask <- function(routine, ..., threads = 2L) .native(routine, .session(threads), "", ...)
digestOf <- function(value) ask(native_digest, value = value)

# The expected values were worked out from the definitions, in exact integers.
test_that("the hashes are those of the saved format", {
  values <- 1:70 / 4
  signed <- ask(native_sign, values = cbind(values))
  expect_identical(signed$sums, 615555339982494)
  expect_identical(paste(signed$bits, collapse = ""), "3e142fee7f9190711b")
  expect_identical(ask(native_row_keys, values = cbind(0.25, 2)), 4712242081996312)
  expect_identical(ask(native_survey, counts = Matrix::sparseMatrix(2L, 1L, x = 3))$cellKeys, 2738277838250316)
  expect_identical(digestOf(list(values, 1:3, c("a", NA), TRUE, NULL, as.raw(1:9))), "d755950f7e76be20")
})

test_that("a digest sees types, lengths, order and nesting, but no attributes", {
  leaves <- list(
    NULL,
    logical(),
    integer(),
    double(),
    character(),
    raw(),
    TRUE,
    1L,
    1,
    "1",
    as.raw(1L),
    sum,
    globalenv()
  )
  texts <- list("NA", NA_character_, "", c("", ""), c("ab", "c"), c("a", "bc"))
  lists <- list(list(), list(NULL), list(1), list(1, 2), list(2, 1), list(list(1), 2), list(list(1, 2)), c(1, 2))
  expect_identical(anyDuplicated(vapply(c(leaves, texts, lists), digestOf, "")), 0L)
  expect_identical(digestOf(list(a = cbind(0, NA), factor("u"))), digestOf(list(c(-0, NaN), b = 1L)))
  expect_match(digestOf(Reduce(function(inner, i) list(inner), 1:20000, 1)), "^[0-9a-f]{16}$")
})

test_that("signed values are known after genes and cells have moved", {
  values <- matrix(sqrt(1:300000), 300L)
  signed <- ask(native_sign, values = values)
  expect_identical(dim(signed$bits), c(38L, 1000L))
  expect_identical(ask(native_sign, values = values, threads = 1L), signed)
  expect_identical(ask(native_sign, values = values[300:1, ])$sums, signed$sums)
  moved <- rbind(values[200:101, 1:3], 0)
  expect_identical(
    ask(native_agrees, values = moved, genes = c(200:101, NA), cells = c(1L, 3L, NA), bits = signed$bits),
    c(TRUE, FALSE, TRUE)
  )
  expect_error(
    ask(native_agrees, values = cbind(1), genes = 0L, cells = 1L, bits = signed$bits),
    class = "limpid_error"
  )
})

test_that("empty matrices can be signed", {
  expect_identical(dim(ask(native_sign, values = matrix(0, 0L, 2L))$bits), c(0L, 2L))
  expect_identical(ask(native_sign, values = matrix(0, 2L, 0L))$sums, double())
  expect_length(ask(native_row_keys, values = matrix(0, 2L, 0L)), 2L)
})
