//! The basis decomposition: each pattern is a scale times a mixture of a few shared curves.
//!
//! A pattern y, over its gene's mean, is normal around `scale * weights . curves` with the standard
//! deviation `noise * scale`. The weights have a flat Dirichlet prior, and a normal posterior in
//! stick-breaking coordinates; all else is a point estimate. Adam follows a one-draw ELBO.

mod curves;
mod mixtures;
#[cfg(test)]
mod tests;

use ndarray::{Array2, Array3, Array4, ArrayView2, ArrayView3, Axis, s};

use self::curves::Curves;
use self::mixtures::Mixtures;
use crate::memory::Need;
use crate::nn::{Adam, Source};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

const CURVES: usize = 5;
const ADAM: Adam = Adam { rate: 5e-3, epsilon: 1e-8, clip: f32::INFINITY, decay: 0.0 };
const MOST_STEPS: usize = 10_000;
/// Steps without a lower loss, after which the fit stops.
const PATIENCE: usize = 100;
const WEIGHT_DRAWS: usize = 10;
/// Patterns are smooth, so the likelihood is summed over this many of their points, each weighted
/// for those that it stands for.
const MOST_POINTS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Decomposition {
    /// Curves x points; each peaks at about 1.
    pub curves: Array2<f64>,
    /// Trajectories x genes, in the units of the patterns.
    pub scales: Array2<f64>,
    /// Trajectories x genes x draws x curves.
    pub weights: Array4<f64>,
}

/// How far a gene's patterns differ between two trajectories.
#[derive(Debug, Clone, Copy)]
pub struct Disruption {
    pub scale: f64,
    pub shape: f64,
    pub combined: f64,
    /// The root mean square, over time, of the log ratio of the fitted patterns.
    pub log_ratio: f64,
}

/// For patterns of this shape, and the scores of this many pairs of trajectories.
pub fn decompose_need((trajectories, genes, points): (usize, usize, usize), pairs: usize) -> Need {
    let per_pattern = 16 * points.min(MOST_POINTS) + 12 * WEIGHT_DRAWS * CURVES + 400;
    Need::plain((genes * (trajectories * per_pattern + 80 * pairs) + 3000 * points) as f64)
}

/// `patterns` is trajectories x genes x points, and positive.
pub fn decompose(
    patterns: ArrayView3<'_, f64>,
    times: &[f64],
    seed: u64,
    progress: Progress<'_>,
) -> Result<Decomposition> {
    let (n_trajectories, n_genes, n_points) = patterns.dim();
    Error::unless(!patterns.is_empty() && n_points == times.len() && n_points > 1, "patterns")?;
    let mean_of = |gene| patterns.index_axis(Axis(1), gene).mean().unwrap_or(0.0).max(1e-300);
    let means = ndarray::Array1::from_shape_fn(n_genes, mean_of);
    let n_used = n_points.min(MOST_POINTS);
    let used: Vec<usize> = (0..n_used).map(|at| at * (n_points - 1) / (n_used - 1)).collect();
    let values = Array2::from_shape_fn((n_used, n_trajectories * n_genes), |(at, pattern)| {
        patterns[(pattern / n_genes, pattern % n_genes, used[at])] / means[pattern % n_genes]
    });
    let used_times: Vec<f64> = used.iter().map(|&point| times[point]).collect();

    let key = Key::new(seed, Purpose::Patterns);
    let mut source = Source::Fresh(key.at(1).stream());
    let mut curves = Curves::new(&mut source)?;
    let mut mixtures = Mixtures::new(&mut source, values.view(), n_points as f32 / n_used as f32)?;
    let (mut lowest, mut waited, mut steps) = (f64::INFINITY, 0, 0);
    while steps < MOST_STEPS && waited < PATIENCE {
        steps += 1;
        let drawn = curves.forward(&used_times);
        let (loss, gradients) =
            mixtures.learn(&drawn.values, key.at(2).at(steps), ADAM.step(steps));
        let loss = loss + curves.learn(&drawn, &gradients, ADAM.step(steps));
        (lowest, waited) = if loss < lowest { (loss, 0) } else { (lowest, waited + 1) };
        progress.advance(1.0 / MOST_STEPS as f64)?;
    }

    let draws: Vec<_> = (0..WEIGHT_DRAWS).map(|draw| mixtures.draw(key.at(3).at(draw))).collect();
    let pattern = |trajectory, gene| trajectory * n_genes + gene;
    let values = curves.forward(times).values;
    Ok(Decomposition {
        curves: Array2::from_shape_fn((CURVES, n_points), |at| values[at].into()),
        scales: Array2::from_shape_fn((n_trajectories, n_genes), |(trajectory, gene)| {
            mixtures.scale(pattern(trajectory, gene)) * means[gene]
        }),
        weights: Array4::from_shape_fn(
            (n_trajectories, n_genes, WEIGHT_DRAWS, CURVES),
            |(trajectory, gene, draw, curve)| {
                draws[draw][(curve, pattern(trajectory, gene))].into()
            },
        ),
    })
}

/// The mean distance over all pairs of a row of `first` and a row of `second`.
fn mean_distance(first: ArrayView2<'_, f64>, second: ArrayView2<'_, f64>) -> f64 {
    let distance = |(i, j)| {
        let squares = first.row(i).into_iter().zip(second.row(j)).map(|(a, b)| (a - b).powi(2));
        squares.sum::<f64>().sqrt()
    };
    let pairs = ndarray::indices((first.nrows(), second.nrows()));
    pairs.into_iter().map(distance).sum::<f64>() / (first.nrows() * second.nrows()) as f64
}

impl Decomposition {
    /// Trajectories x genes x curves.
    pub fn mean_weights(&self) -> Array3<f64> {
        self.weights.sum_axis(Axis(2)) / WEIGHT_DRAWS as f64
    }

    pub fn disruption(&self, trajectories: [usize; 2], gene: usize) -> Disruption {
        let log_scales = trajectories.map(|one| self.scales[(one, gene)].ln());
        let weights = trajectories.map(|one| self.weights.slice(s![one, gene, .., ..]));
        let logs = [0, 1].map(|side| weights[side].ln() + log_scales[side]);
        let [first, second] = [0, 1].map(|side| {
            (weights[side].sum_axis(Axis(0)).dot(&self.curves) + f64::MIN_POSITIVE).ln()
                + log_scales[side]
        });
        Disruption {
            log_ratio: ((first - second).pow2().sum() / self.curves.ncols() as f64).sqrt(),
            scale: (log_scales[0] - log_scales[1]).abs(),
            shape: mean_distance(weights[0], weights[1]),
            combined: mean_distance(logs[0].view(), logs[1].view()),
        }
    }
}
