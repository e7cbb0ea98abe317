# The first small call of each routine that `work` reaches, with its reply.
recordCalls <- function(work) {
  calls <- list()
  routines <- mget(ls(asNamespace("limpid"), pattern = "^native_"), asNamespace("limpid"))
  note <- function(routine, arguments) {
    name <- paste(names(Filter(function(known) identical(known, routine), routines)), arguments$recipe$method)
    calls[[name]] <<- calls[[name]] %||% c(arguments, list(threads = 2L, exactCells = 1000, poll = isTRUE))
  }
  suppressMessages(trace(
    ".callNative",
    bquote(.(note)(routine, arguments)),
    print = FALSE,
    where = asNamespace("limpid")
  ))
  on.exit(suppressMessages(untrace(".callNative", where = asNamespace("limpid"))))
  suppressMessages(suppressWarnings(work))
  calls
}

# In an R that has loaded no package, where a collection is quick.
replay <- function(calls, library, tortures) {
  # Compiling these functions under torture would take longer than the calls.
  compiler::enableJIT(0L)
  dyn.load(library)
  run <- function(name, arguments) {
    arguments$poll <- function(done) TRUE
    .Call(paste0("wrap__", sub(" .*", "", name)), arguments, PACKAGE = "limpid")
  }
  tortured <- function(...) {
    gctorture(tortures)
    on.exit(gctorture(FALSE))
    run(...)
  }
  store <- list(counts = calls[["native_survey "]]$counts)
  store$handle <- tortured("native_new_store", list(path = tempfile(), nGenes = attr(store$counts, "Dim")[1L]))$value
  isStored <- is.null(tortured("native_append", store)$failure)
  c(
    store = isStored,
    mapply(names(calls), calls, FUN = function(name, arguments) {
      reply <- tortured(name, arguments)
      is.null(reply$failure) && identical(reply, run(name, arguments))
    })
  )
}

test_that("every routine gives the same while R collects garbage at each allocation", {
  calls <- recordCalls({
    x <- tinyCells()
    held <- tinyResults(x)
    fits <- tinyFits(x)
    lapply(fits, denoise, x = x)
    list(denoise(x[, 1:9], fits$mixture), denoise(x[14:1, ], fits$vae), parameterDraws(fits$svi, 2L))
    list(genePatterns(held), disruptionScores(held, genes = 1:2), varianceSpectrum(held, "denoised"))
    list(choosePCs(x), compareDenoisers(x, "posterior"), splitMolecules(x), sampleDensity(cbind(1:9), rep(1:3, 3L)))
    list(
      denoise(x[, 1:9], fitPosterior(x[, 10:48])),
      runTrajectory(held, "condition", start = "control", end = "treated")
    )
    list(checkDenoised(held, "condition", from = "denoised"), geneCorrelations(x, 1:3, fit = fits$local))
    .mostVariable(1:14, .readInput(x, .session()), .session())
    list(plotDenoised(denoise(x)[2:9, 2:9]), plot(fits$posterior, x, nsim = 2L))
  })
  unreached <- setdiff(ls(asNamespace("limpid"), pattern = "^native_"), sub(" .*", "", names(calls)))
  expect_identical(unreached, c("native_append", "native_cores", "native_memory", "native_new_store", "native_pca"))

  # LIMPID_VALGRIND=true runs this under valgrind instead, whose errors fail the test.
  debugger <- if (nzchar(Sys.getenv("LIMPID_VALGRIND"))) c("-d", "valgrind")
  withr::local_envvar(VALGRIND_OPTS = "--error-exitcode=9 --exit-on-first-error=yes")
  sound <- callr::r(
    replay,
    list(calls, getLoadedDLLs()[["limpid"]][["path"]], tortures = is.null(debugger)),
    cmdargs = c(debugger, "--slave", "--no-save", "--no-restore"),
    env = c(callr::rcmd_safe_env(), R_DEFAULT_PACKAGES = "NULL"),
    show = !is.null(debugger)
  )
  expect_identical(names(which(!sound)), character())
})
