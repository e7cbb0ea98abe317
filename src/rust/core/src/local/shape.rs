//! How far counts spread around their prior mean: the Gamma shape of each gene.

use std::sync::LazyLock;

use statrs::function::gamma::ln_gamma;

use super::pooling::posterior_means;

/// The candidates are 2^-3, 2^-2, ..., 2^9.
const CANDIDATES: usize = 13;
const EM_ROUNDS: usize = 50;
/// Up to here a product is cheaper than two log-gammas.
const FEW: f64 = 32.0;
/// Means are held between these. Below, the probability of a non-zero count would be lost in rounding.
const MEANS: (f32, f32) = (1.0 / (1u64 << 24) as f32, (1u64 << 34) as f32);
/// The bits of a mean that lie below the grid, which so has 16 intervals in each doubling.
const FINE_BITS: u32 = 19;
/// Each interval has a node at both ends and one in the middle.
const NODES: usize = 2 * ((MEANS.1.to_bits() - MEANS.0.to_bits()) >> FINE_BITS) as usize + 3;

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

/// The likelihood of each candidate, up to a factor, from a gene's non-zero counts and their means.
/// Taking them as truncated at zero loses little, since the spread shows in the counts above one.
///
/// What depends on the mean is smooth in it. So each entry is dealt to the three nodes around its
/// mean, by the weights of a parabola through them, and the logarithms are taken once for all genes.
pub fn likelihoods(entries: impl Iterator<Item = (f32, f32)>) -> PerCandidate {
    fn rising(count: f64) -> PerCandidate {
        std::array::from_fn(|index| ln_rising_ratio(count, candidate(index), 1.0))
    }
    static SMALL: LazyLock<Vec<PerCandidate>> =
        LazyLock::new(|| (0..512).map(|count| rising(count.into())).collect());
    static COSTS: LazyLock<Vec<[PerCandidate; 2]>> =
        LazyLock::new(|| (0..NODES).map(costs_at).collect());

    let (mut logs, mut nodes) = ([0.0; CANDIDATES], [[0.0; 2]; NODES]);
    for (count, mean) in entries {
        let count = f64::from(count);
        if count > 1.0 {
            let terms = SMALL.get(count as usize).copied().unwrap_or_else(|| rising(count));
            logs.iter_mut().zip(terms).for_each(|(log, term)| *log += term);
        }
        let place = mean.min(MEANS.1).max(MEANS.0).to_bits() - MEANS.0.to_bits();
        let t = f64::from(place % (1 << FINE_BITS)) / f64::from(1 << FINE_BITS);
        let weights = [(2.0 * t - 1.0) * (t - 1.0), 4.0 * t * (1.0 - t), t * (2.0 * t - 1.0)];
        let around = &mut nodes[2 * (place >> FINE_BITS) as usize..][..3];
        for ([entries, counts], weight) in around.iter_mut().zip(weights) {
            *entries += weight;
            *counts += weight * count;
        }
    }
    let used = nodes.iter().zip(&*COSTS).filter(|(node, _)| **node != [0.0; 2]);
    for ([entries, counts], [of_entry, of_count]) in used {
        for index in 0..CANDIDATES {
            logs[index] -= entries * of_entry[index] + counts * of_count[index];
        }
    }
    let best = logs.into_iter().fold(f64::MIN, f64::max);
    logs.map(|log| (log - best).exp())
}

/// What an entry with this node's mean takes from the log likelihood, and each of its molecules.
fn costs_at(node: usize) -> [PerCandidate; 2] {
    let mean = f64::from(f32::from_bits(MEANS.0.to_bits() + ((node as u32) << (FINE_BITS - 1))));
    let spreads: PerCandidate = std::array::from_fn(|index| (mean / candidate(index)).ln_1p());
    let of_entry = |index: usize| {
        let against_zero = candidate(index) * spreads[index];
        against_zero + (-(-against_zero).exp_m1()).ln()
    };
    [std::array::from_fn(of_entry), spreads]
}

/// Each gene gets the shape of its posterior mean variance.
pub fn fit_shapes(genes: &[PerCandidate]) -> Vec<f64> {
    let variances = std::array::from_fn(|index| candidate(index).recip());
    posterior_means(genes, variances, EM_ROUNDS).into_iter().map(f64::recip).collect()
}
