//! How far counts spread around their prior mean: the Gamma shape of each gene.

use std::sync::LazyLock;

use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use crate::simd::{Lanes, MAX_LANES, Simd, arch, strides};

/// The candidates are 2^-3, 2^-2, ..., 2^9.
const CANDIDATES: usize = 13;
const EM_ROUNDS: usize = 50;
/// Keeps every candidate possible.
const PSEUDO_GENES: f64 = 0.01;
/// Up to here a product is cheaper than two log-gammas.
const FEW: f64 = 32.0;

pub type PerCandidate = [f64; CANDIDATES];

fn candidate(index: usize) -> f64 {
    f64::from(1 << index) / 8.0
}

/// The log of the product of (1 + j / a) / (1 + j / b) over j below `count`: the part of a ratio of
/// negative-binomial likelihoods, at the shapes a and b, that does not depend on the mean.
#[inline]
pub fn ln_rising_ratio(count: f64, a: f64, b: f64) -> f64 {
    if count > FEW {
        let rising = |shape: f64| ln_gamma(shape + count) - ln_gamma(shape) - count * shape.ln();
        return rising(a) - rising(b);
    }
    let product = |step: f64| (1..count as u32).map(|j| 1.0 + f64::from(j) * step).product::<f64>();
    (product(a.recip()) / product(b.recip())).ln()
}

/// The likelihood of each candidate, up to a factor, from a gene's non-zero counts. Taking them as
/// truncated at zero loses little, since the spread shows in the counts above one.
pub fn likelihoods(mut counts: Vec<f64>, mut expected: Vec<f64>) -> PerCandidate {
    fn rising(count: f64) -> PerCandidate {
        std::array::from_fn(|index| ln_rising_ratio(count, candidate(index), 1.0))
    }
    static SMALL: LazyLock<Vec<PerCandidate>> =
        LazyLock::new(|| (0..512).map(|count| rising(count.into())).collect());
    let mut logs = [0.0; CANDIDATES];
    for &count in counts.iter().filter(|&&count| count > 1.0) {
        let terms = SMALL.get(count as usize).copied().unwrap_or_else(|| rising(count));
        logs.iter_mut().zip(terms).for_each(|(log, term)| *log += term);
    }
    counts.resize(counts.len().next_multiple_of(MAX_LANES), 0.0);
    expected.resize(counts.len(), 1.0);
    subtract_costs(&counts, &expected, &mut logs);
    let best = logs.into_iter().fold(f64::MIN, f64::max);
    logs.map(|log| (log - best).exp())
}

#[pulp::with_simd(subtract_costs = arch())]
#[inline(always)]
fn subtract_costs_with<S: Simd>(
    simd: S,
    counts: &[f64],
    expected: &[f64],
    logs: &mut PerCandidate,
) {
    for (index, log) in logs.iter_mut().enumerate() {
        let (shape, zero) = (candidate(index), Lanes::splat(simd, 0.0));
        let mut total = zero;
        for at in strides::<S>(counts.len()) {
            // Below this the probability of a non-zero count would be lost in rounding.
            let mean = Lanes::load(simd, expected, at).max(1e-7);
            let (count, spread) = (Lanes::load(simd, counts, at), (mean * shape.recip()).ln_1p());
            let cost = (count + shape) * spread + (1.0 - (spread * -shape).exp()).ln();
            total += count.if_below(0.5, zero, cost);
        }
        *log -= total.sum();
    }
}

/// Weak genes say little, so they share a distribution over the candidates. Each gene gets the shape
/// of its posterior mean variance.
pub fn fit_shapes(genes: &[PerCandidate]) -> Vec<f64> {
    let posterior = |prior: &PerCandidate, gene: &PerCandidate| -> PerCandidate {
        let per_total = prior.iter().zip(gene).map(|(p, l)| p * l).sum::<f64>().recip();
        std::array::from_fn(|index| prior[index] * gene[index] * per_total)
    };
    let mut prior = [1.0; CANDIDATES];
    for _ in 0..EM_ROUNDS {
        prior = genes.iter().fold([PSEUDO_GENES; CANDIDATES], |sum, gene| {
            let shares = posterior(&prior, gene);
            std::array::from_fn(|index| sum[index] + shares[index])
        });
    }
    let shape = |gene| {
        let shares = posterior(&prior, gene);
        (0..CANDIDATES).map(|index| shares[index] / candidate(index)).sum::<f64>().recip()
    };
    genes.par_iter().map(shape).collect()
}
