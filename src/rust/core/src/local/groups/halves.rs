//! Splits the samples in two by what the prior misses in them. That is most often the condition, and a
//! gene that changes a little in many samples shows only in their sum.

use ndarray::{Array1, Array2, Axis};

use super::strength::fit_spreads;
use crate::random::{Key, Purpose};
use crate::{Progress, Result};

/// A residual is clipped here, so that no one gene decides.
const CLIP: f64 = 3.0;
const POWER_ROUNDS: usize = 100;

/// Each sample's half; `None` if there is no split. `sums_of(gene)` gives each sample's observed and
/// expected molecules.
pub fn halves(
    (n_genes, n_samples): (usize, usize),
    sums_of: impl Fn(usize) -> Vec<[f64; 2]> + Sync,
    progress: Progress<'_>,
) -> Result<Option<Vec<u32>>> {
    let unscaled = |gene| sums_of(gene).into_iter().map(|sums| (sums, 1.0)).collect();
    let spreads = fit_spreads(n_genes, unscaled, progress)?;
    let mut residuals = Array2::zeros((n_genes, n_samples));
    for (gene, (mut row, spread)) in residuals.rows_mut().into_iter().zip(spreads).enumerate() {
        let sums = sums_of(gene);
        let signal =
            spread.variance * sums.iter().map(|sums| sums[1]).sum::<f64>() / n_samples as f64;
        for (residual, [observed, expected]) in row.iter_mut().zip(sums) {
            let pearson = (observed - expected) / (expected + 1.0).sqrt();
            *residual = pearson.clamp(-CLIP, CLIP) * signal / (1.0 + signal);
        }
    }
    let squares = residuals
        .rows()
        .into_iter()
        .fold(Array1::<f64>::zeros(n_samples), |sum, row| sum + row.pow2());
    residuals /= &squares.mapv(|square| square.sqrt().max(1e-300));
    residuals -= &(residuals.sum_axis(Axis(1)) / n_samples as f64).insert_axis(Axis(1));

    let key = Key::new(0, Purpose::Local);
    let mut leading = Array1::from_shape_fn(n_samples, |sample| key.at(sample).uniform() - 0.5);
    for _ in 0..POWER_ROUNDS {
        let mut next = Array1::zeros(n_samples);
        residuals.rows().into_iter().for_each(|row| next.scaled_add(row.dot(&leading), &row));
        leading = &next / next.dot(&next).sqrt().max(1e-300);
        progress.check()?;
    }
    let halves: Vec<u32> =
        leading.iter().map(|&value| u32::from(value * leading[0] < 0.0)).collect();
    Ok(halves.contains(&1).then_some(halves))
}
