# Denoised shares (genes x cells) against measurements that were made apart from the counts.

logShares <- function(shares) log1p(1e4 * shares)

# Each well against the pooled raw counts of the other wells with its mixture.
againstMixture <- function(shares, cells, counts) {
  mixture <- paste(cells$H2228_prop, cells$H1975_prop)
  pooled <- t(rowsum(t(as.matrix(counts)), mixture))[, mixture] - as.matrix(counts)
  truth <- logShares(prop.table(pooled, 2L))
  centred <- function(logs) c(logs - rowMeans(logs))
  c(
    "RMS error of log values" = sqrt(mean((logShares(shares) - truth)^2)),
    "Correlation, genes centred" = stats::cor(centred(logShares(shares)), centred(truth))
  )
}

# Day 7 over day 0, for genes with 50 bulk counts or more.
againstBulk <- function(shares, cells, counts) {
  bulk <- as.matrix(readTable("adipo_scrbseq", "bulk.tsv.gz", row.names = 1L))
  days <- sapply(c("T0_", "T7_"), function(day) rowSums(bulk[, grep(day, colnames(bulk))]))
  genes <- intersect(rownames(days)[rowSums(days) >= 50], rownames(shares))
  change <- function(days) log2((days[genes, 2L] + 1e-6) / (days[genes, 1L] + 1e-6))
  truth <- change(prop.table(days, 2L))
  found <- change(sapply(c(0, 7), function(day) rowMeans(shares[, cells$day == day])))
  c(
    "Correlation of fold changes" = stats::cor(found, truth),
    "RMS error of log2 changes" = sqrt(mean((found - truth)^2))
  )
}

# The coefficient of variation of each gene in each condition. smFISH counts are divided by the cell's area.
againstFish <- function(shares, cells, counts) {
  fish <- readTable("grun_mesc", "smfish.tsv")
  fish <- fish[fish$gene %in% rownames(shares) & is.finite(fish$molecules / fish$area), ]
  spread <- function(values) stats::sd(values) / mean(values)
  ratios <- vapply(split(fish, fish[c("gene", "condition")], drop = TRUE), FUN.VALUE = 0, function(one) {
    spread(shares[one$gene[1L], cells$condition == one$condition[1L]]) / spread(one$molecules / one$area)
  })
  ratios <- ratios[is.finite(ratios)]
  c(
    "Median CV over smFISH's" = stats::median(ratios),
    "Median absolute log2 of that" = stats::median(abs(log2(ratios)))
  )
}
