# How good an embedding and a network are, worked out apart from the package.

# Each cell's nearest others.
nearestCells <- function(points, k) {
  BiocNeighbors::findKNN(unname(points), k, get.distance = FALSE, warn.ties = FALSE)$index
}

# The share of cells whose label wins the vote of their 15 neighbours.
voteAccuracy <- function(points, labels) {
  labels <- as.integer(factor(labels))
  mean(apply(nearestCells(points, 15L), 1L, function(cells) which.max(tabulate(labels[cells]))) == labels)
}

# The entropy of batches among 50 neighbours, over that of all cells: 1 if they are wholly mixed.
batchMixing <- function(points, batch) {
  batch <- as.integer(factor(batch))
  entropy <- function(labels) -mean(log(tabulate(labels)[labels] / length(labels)))
  mean(apply(nearestCells(points, 50L), 1L, function(cells) entropy(batch[cells]))) / entropy(batch)
}

# Minus the ELBO of a cell, as the mean over 20 draws. It is worked out from the weights alone, with cells in columns.
networkLoss <- function(fit, counts, batch = NULL) {
  weight <- function(layer, part) stats::coef(fit)$weights[[paste0(layer, ".", part)]]
  product <- function(layer, input) crossprod(weight(layer, "weights"), input)
  linear <- function(layer, input) product(layer, input) + c(weight(layer, "bias"))
  hidden <- function(layer, sums) {
    part <- function(name) c(weight(layer, name))
    sds <- sqrt(part("variance") + if (fit$method == "vae") 1e-3 else 1e-5)
    pmax((sums + part("bias") - part("mean")) / sds * part("scale") + part("shift"), 0)
  }
  normal <- function(law) {
    raw <- law[-seq_len(nrow(law) / 2), ]
    list(
      mean = law[seq_len(nrow(raw)), ],
      sd = if (fit$method == "vae") sqrt(exp(raw) + 1e-4) else log1p(exp(raw)) + 1e-5
    )
  }
  x <- as.matrix(counts[names(stats::coef(fit)$theta), ])
  encode <- function(net, latent = 0) {
    sums <- weight(net, "genes.weights") %*% log1p(x) + latent
    normal(linear(paste0(net, ".output"), hidden(paste0(net, ".hidden"), sums)))
  }
  draw <- function(law) law$mean + law$sd * stats::rnorm(length(law$sd))
  density <- function(values, law = list(mean = 0, sd = 1)) sum(stats::dnorm(values, law$mean, law$sd, log = TRUE))
  posterior <- encode(if (fit$method == "vae") "encoder" else "encoderZ")
  losses <- replicate(20L, {
    z <- draw(posterior)
    if (fit$method == "vae") {
      oneHot <- if (!is.null(fit$settings$batch)) outer(levels(fit$settings$batch), batch, "==")
      features <- hidden("decoder.hidden1", product("decoder.hidden1", rbind(z, oneHot)))
      prior <- density(z)
    } else {
      features <- z
      above <- encode("encoderV", product("encoderV.latent", z))
      v <- draw(above)
      law <- normal(linear("prior.output", hidden("prior.hidden1", product("prior.hidden1", v))))
      prior <- density(z, law) + density(v) - density(v, above)
    }
    odds <- exp(linear("decoder.output", features))
    means <- sweep(odds, 2L, colSums(x) / colSums(odds), "*") + 1e-5
    density(z, posterior) - prior - sum(stats::dnbinom(x, stats::coef(fit)$theta + 1e-5, mu = means, log = TRUE))
  })
  mean(losses) / ncol(x)
}
