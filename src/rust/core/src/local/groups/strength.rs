//! How far a gene's factors may stray from one within a level, by empirical Bayes.

use rayon::prelude::*;

use crate::local::pooling::posterior_means;
use crate::logistic::logistic;
use crate::simd::gamma::rising;
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Progress, Result};

/// A set's factor is Gamma with a mean of one, and one of these shapes times the set's scale.
const SHAPES: [f64; 8] = [0.25, 1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0];
const LEAST_SCALE: f64 = 1.0 / 64.0;
const EM_ROUNDS: usize = 60;
/// The log likelihood ratio, against factors of one, at which a gene's spread is half trusted.
const HALF_TRUSTED: f64 = 4.0;

/// The variance of a gene's factors.
#[derive(Clone, Copy)]
pub struct Spread {
    pub variance: f64,
    trust: f64,
}

impl Spread {
    /// Cells of a set share its factor's noise, so a gene without clear differences must get none.
    pub fn strength(self) -> f64 {
        (self.variance * self.trust).max(1e-7).recip()
    }
}

/// The posterior mean of a set's factor.
pub fn factor([observed, expected]: [f64; 2], strength: f64) -> f64 {
    (observed + strength) / (expected + strength)
}

/// Where a gene is expected to be nearly off, its factor may stray further, since what is expected there
/// has mostly leaked in from elsewhere. `sums` are each set's observed and expected molecules.
pub fn scales(sums: &[[f64; 2]], depths: &[f64]) -> impl Iterator<Item = f64> {
    let total: f64 = sums.iter().map(|sums| sums[1]).sum();
    sums.iter()
        .zip(depths)
        .map(move |(sums, depth)| (sums[1] / (total * depth).max(1e-300)).clamp(LEAST_SCALE, 1.0))
}

/// `sets_of(gene)` gives the observed and the expected molecules of each set, and its scale.
pub fn fit_spreads(
    n_genes: usize,
    sets_of: impl Fn(usize) -> Vec<([f64; 2], f64)> + Sync,
    progress: Progress<'_>,
) -> Result<Vec<Spread>> {
    let of_gene = |gene| {
        let logs = log_ratios(&sets_of(gene));
        let best = logs.into_iter().fold(f64::MIN, f64::max);
        progress.check().map(|()| (logs.map(|log| (log - best).exp()), best))
    };
    let (likelihoods, advantages): (Vec<_>, Vec<_>) =
        (0..n_genes).into_par_iter().map(of_gene).collect::<Result<_>>()?;
    let variances = posterior_means(&likelihoods, SHAPES.map(f64::recip), EM_ROUNDS);
    let spread =
        |(variance, advantage)| Spread { variance, trust: logistic(advantage - HALF_TRUSTED) };
    Ok(variances.into_iter().zip::<Vec<f64>>(advantages).map(spread).collect())
}

/// For each shape, the negative binomial's log likelihood less Poisson's.
#[pulp::with_simd(log_ratios = arch())]
#[inline(always)]
pub fn log_ratios_with<S: Simd>(simd: S, sets: &[([f64; 2], f64)]) -> [f64; SHAPES.len()] {
    let mut logs = [0.0; SHAPES.len()];
    for at in strides::<S>(SHAPES.len()) {
        let (shapes, mut total) = (Lanes::load(simd, &SHAPES, at), Lanes::splat(simd, 0.0));
        for &([observed, expected], scale) in sets.iter().filter(|(sums, _)| sums[1] > 0.0) {
            let shape = shapes * scale;
            total += expected - shape * (expected / shape).ln_1p();
            if observed > 0.0 {
                let rising = rising(shape, shape.constant(observed), SHAPES[at] * scale).0;
                total += rising - (shape + expected).ln() * observed;
            }
        }
        total.store(&mut logs, at);
    }
    logs
}
