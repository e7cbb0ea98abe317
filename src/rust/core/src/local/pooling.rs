//! Empirical Bayes over a few candidates: weak genes say little, so all share one distribution.

/// Keeps every candidate possible.
const PSEUDO_GENES: f64 = 0.01;

/// Each gene's posterior mean of the candidates' `values`, from its likelihoods and a prior fitted by EM.
pub fn posterior_means<const N: usize>(
    genes: &[[f64; N]],
    values: [f64; N],
    rounds: usize,
) -> Vec<f64> {
    let posterior = |prior: &[f64; N], gene: &[f64; N]| -> [f64; N] {
        let per_total = prior.iter().zip(gene).map(|(p, l)| p * l).sum::<f64>().recip();
        std::array::from_fn(|index| prior[index] * gene[index] * per_total)
    };
    let mut prior = [1.0; N];
    for _ in 0..rounds {
        prior = genes.iter().fold([PSEUDO_GENES; N], |sum, gene| {
            let shares = posterior(&prior, gene);
            std::array::from_fn(|index| sum[index] + shares[index])
        });
    }
    let mean = |gene| posterior(&prior, gene).iter().zip(values).map(|(p, value)| p * value).sum();
    genes.iter().map(mean).collect()
}
