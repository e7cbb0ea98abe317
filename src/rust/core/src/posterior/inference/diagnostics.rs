//! Whether chains have mixed: the rank-normalised split R-hat and the bulk effective sample size of
//! Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::{Progress, Result};

/// What one chain reports.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effort {
    pub divergences: usize,
    pub gradients: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Diagnostics {
    /// After warm-up.
    pub divergences: usize,
    /// Warm-up included.
    pub gradients: u64,
    /// For each coordinate of the layout.
    pub mean: Vec<f64>,
    pub r_hat: Vec<f64>,
    pub effective_size: Vec<f64>,
}

/// `samples` holds positions of `size` coordinates, chain after chain.
pub fn diagnose(
    samples: &[f64],
    size: usize,
    chains: &[Effort],
    progress: Progress<'_>,
) -> Result<Diagnostics> {
    let all = ArrayView2::from_shape((samples.len() / size, size), samples).expect("whole rows");
    let per_chain = all.nrows() / chains.len();
    let half = per_chain / 2;
    let rows: Vec<usize> =
        (0..chains.len()).flat_map(|chain| (chain * per_chain..).take(2 * half)).collect();
    let score = |rank: usize| (rank as f64 + 0.625) / (rows.len() as f64 + 0.25);
    let scores: Vec<f64> =
        (0..rows.len()).map(|rank| Normal::standard().inverse_cdf(score(rank))).collect();

    let of_coordinate = |coordinate: usize| {
        progress.check()?;
        let values: Vec<f64> = rows.iter().map(|&row| all[(row, coordinate)]).collect();
        let (bulk, median) = normal_scores(&values, &scores, half);
        // Chains that differ in spread alone show in the distances from the median.
        let folded: Vec<f64> = values.iter().map(|value| (value - median).abs()).collect();
        let folded = normal_scores(&folded, &scores, half).0;
        Ok((r_hat(&bulk).max(r_hat(&folded)), effective_size(bulk)))
    };
    let (r_hat, effective_size) =
        (0..size).into_par_iter().map(of_coordinate).collect::<Result<_>>()?;
    Ok(Diagnostics {
        divergences: chains.iter().map(|chain| chain.divergences).sum(),
        gradients: chains.iter().map(|chain| chain.gradients).sum(),
        mean: (all.sum_axis(Axis(0)) / all.nrows() as f64).to_vec(),
        r_hat,
        effective_size,
    })
}

/// Each value's score by its rank, in rows of `half`; and the median.
fn normal_scores(values: &[f64], scores: &[f64], half: usize) -> (Array2<f64>, f64) {
    let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut table, mut below) = (Array2::zeros((values.len() / half, half)), 0);
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        let score = scores[below + tied.len() / 2];
        tied.iter().for_each(|&(_, at)| table[(at / half, at % half)] = score);
        below += tied.len();
    }
    (table, order[order.len() / 2].0)
}

/// The variance within the rows, and the estimate of the whole variance that allows for their means.
fn variances(chains: &Array2<f64>) -> (f64, f64) {
    let n = chains.ncols() as f64;
    let within =
        chains.rows().into_iter().map(|row| row.var(1.0)).sum::<f64>() / chains.nrows() as f64;
    (within, within * (n - 1.0) / n + (chains.sum_axis(Axis(1)) / n).var(1.0))
}

/// Infinite for chains that never moved.
fn r_hat(chains: &Array2<f64>) -> f64 {
    let (within, whole) = variances(chains);
    if within > 0.0 { (whole / within).sqrt() } else { f64::INFINITY }
}

/// By Geyer's initial monotone sequence.
fn effective_size(mut chains: Array2<f64>) -> f64 {
    let ((within, whole), n, total) = (variances(&chains), chains.ncols(), chains.len() as f64);
    if within == 0.0 {
        return 1.0;
    }
    chains -= &(chains.sum_axis(Axis(1)) / n as f64).insert_axis(Axis(1));
    let correlation = |lag: usize| {
        let products = chains
            .rows()
            .into_iter()
            .map(|row| row.slice(s![lag..]).dot(&row.slice(s![..n - lag])));
        if lag == 0 { 1.0 } else { 1.0 - (within - products.sum::<f64>() / total) / whole }
    };
    let (mut time, mut least) = (-1.0, f64::INFINITY);
    let pairs = (0..n / 2).map(|pair| correlation(2 * pair) + correlation(2 * pair + 1));
    for pair in pairs.take_while(|&pair| pair > 0.0) {
        least = pair.min(least);
        time += 2.0 * least;
    }
    total / f64::max(time, total.log10().recip())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::posterior::inference::guide::normals;
    use crate::random::{Key, Purpose};
    use crate::testing::assert_near;

    /// Four autoregressive chains of 5,000, of which the first is then changed.
    fn diagnosed(memory: f64, change: fn(f64) -> f64) -> (f64, f64) {
        let mut samples = normals(Key::new(1, Purpose::Mock), 20_000);
        (1..samples.len()).for_each(|i| samples[i] += memory * samples[i - 1]);
        samples[..5000].iter_mut().for_each(|value| *value = change(*value));
        let found =
            diagnose(&samples, 1, &[Effort::default(); 4], Monitor::default().progress()).unwrap();
        (found.r_hat[0], found.effective_size[0])
    }

    #[test]
    fn mixed_chains_have_the_effective_size_of_their_memory() {
        for memory in [-0.3, 0.0, 0.5, 0.8] {
            let (r_hat, effective_size) = diagnosed(memory, |value| value);
            assert!(r_hat < 1.005);
            assert_near(effective_size, 20_000.0 * (1.0 - memory) / (1.0 + memory), 0.15);
        }
    }

    #[test]
    fn a_shifted_wider_or_stuck_chain_is_noticed() {
        for change in [|value| value + 1.0, |value| value * 3.0, |_| 0.1] {
            assert!(diagnosed(0.0, change).0 > 1.05);
        }
        assert!(diagnosed(0.0, |value| value + 1.0).1 < 100.0);
    }
}
