# Four separate states in `samples` samples, whose donors pair a control with a treated one. Treated samples have
# `fold` times the cells of state 1 and that much fewer of state 2, which leaves the shares of the others as they were.
plantedStates <- function(fold = 4, samples = 8L, cells = 150L, seed = 1L) {
  withr::local_seed(seed)
  index <- rep(seq_len(samples), each = cells)
  isTreated <- index > samples / 2
  state <- vapply(isTreated, function(is) sample.int(4L, 1L, prob = c(if (is) c(fold, 1) else c(1, fold), 2, 2)), 1L)
  points <- matrix(stats::rnorm(3L * length(state)), ncol = 3L) + 8 * state
  rownames(points) <- paste0("c", seq_along(state))
  list(
    points = points,
    state = state,
    sample = paste0("s", index),
    donor = paste0("d", (index - 1L) %% (samples / 2)),
    condition = ifelse(isTreated, "treated", "control")
  )
}

abundanceOf <- function(cells, ..., sample = cells$sample, condition = cells$condition) {
  runAbundance(cells$points, sample, condition, ..., verbose = FALSE)
}

valuesOf <- function(result) lapply(result, identity)

readFixture <- function(name) utils::read.delim(sharedPath("reference", "abundance", paste0(name, ".tsv")))
