# Read counts, as from Smart-seq2. Each molecule gives many reads, so a model of molecules would believe every count.
# They are divided down to molecules, and results are multiplied back.

# A gene that is seen in few cells is nearly always one molecule where it is seen.
.rareGenes <- function(survey) .genesSeenIn(survey, 0, 0.15)

# Markers of rare cell types have high counts in UMI data too, and may be most of the rare genes that a selection has
# left. So the commoner genes must agree, and more plainly if there are few to judge by.
.looksLikeReads <- function(survey) {
  rare <- .rareGenes(survey)
  amplified <- sum(.meanWhereSeen(survey, rare) >= 3)
  common <- .genesSeenIn(survey, 0.15, 0.9)
  leastExcess <- if (min(amplified, length(common)) >= 50L) 4.5 else 15
  amplified >= max(10, 0.2 * length(rare)) && length(common) >= 20L && .excessOverPoisson(survey, common) >= leastExcess
}

# NULL for molecules. Otherwise each cell's `divisors`, and the `gauge` that measured them. A fit of reads has its own
# gauge, and its cells, which stand at `places` in it, keep their divisors whichever genes are left.
.findReads <- function(input, counts, survey, fit, places, isScreened, session) {
  fitted <- fit$data[["fromReads"]]
  if (is.null(fitted) && !(isScreened && .looksLikeReads(survey))) {
    return(NULL)
  }
  gauge <- if (is.null(fitted)) .gaugeOf(survey) else .with(fitted$gauge, rows = .gaugeRows(fit$data, input))
  divisors <- .keepFitted(.divisorsBy(gauge, counts, survey, session), fitted$divisors, places)
  cure <- if (is.null(fitted)) " If they are UMI counts, set `assumeCounts = TRUE`." else ""
  isScaled <- divisors > 1 | all(divisors == 1)
  some <- if (all(isScaled)) "" else paste(.counted(sum(isScaled), "cell"), "of ")
  .warn(session, "The values of {some}`x` were taken as read counts, with about
    {numeral(signif(stats::median(divisors[isScaled]), 2L))} reads for each molecule, and modelled as molecules. Results
    as counts or logs are on the scale of the reads.{cure}")
  c(list(divisors = divisors, gauge = gauge), survey[c("cellTotals", "geneTotals")])
}

.keepFitted <- function(values, fitted, places) {
  if (is.null(fitted)) values else ifelse(is.na(places), values, fitted[places])
}

# The `rows` whose counts stand for one molecule, and the `share` that such a count is of any gene's. Strong markers of
# rare types are left out: they would pass for their cells' amplification.
.gaugeOf <- function(survey) {
  pooledMean <- function(rows) sum(survey$geneTotals[rows]) / sum(survey$geneNonZeros[rows])
  rare <- .rareGenes(survey)
  means <- .meanWhereSeen(survey, rare)
  rows <- rare[means <= 8 * pooledMean(rare[means <= stats::quantile(means, 0.95)])]
  list(rows = rows, share = pooledMean(rows) / pooledMean(TRUE))
}

.gaugeRows <- function(data, input) {
  rows <- data$fromReads$gauge$rows
  if (is.null(data$genes) || is.null(input$genes) || identical(data$genes, input$genes)) {
    return(rows[rows <= input$nGenes])
  }
  which(input$genes %in% data$genes[rows])
}

# A cell that shows few of the gauge's genes leans on the mean of all its counts, which also bounds the divisor, so
# that no cell loses every count. A cell under two reads for each molecule is taken for one of UMIs.
.divisorsBy <- function(gauge, counts, survey, session) {
  sums <- .sumsOver(counts, gauge$rows, session)
  meanCounts <- survey$cellTotals / pmax(survey$cellNonZeros, 1)
  divisors <- pmin((sums$totals + 10 * gauge$share * meanCounts) / (sums$nonZeros + 10), meanCounts)
  replace(divisors, divisors < 2, 1)
}

# Adds `perMolecule`, which takes each cell's `molecules` back to its total of reads. Rounding sets it a little apart
# from the divisor.
.withWayBack <- function(fromReads, molecules, fit, places) {
  perMolecule <- ifelse(molecules > 0, fromReads$cellTotals / molecules, fromReads$divisors)
  .with(fromReads, perMolecule = .keepFitted(perMolecule, fit$data[["fromReads"]]$perMolecule, places))
}

# A depth on the scale that the user gave, and back. `holder` is a loaded input, or a fit's data.
.depthAsGiven <- function(depth, holder) if (!is.null(depth)) depth * (holder[["fromReads"]]$perMolecule %||% 1)

.depthInMolecules <- function(depth, holder) if (!is.null(depth)) depth / (holder[["fromReads"]]$perMolecule %||% 1)
