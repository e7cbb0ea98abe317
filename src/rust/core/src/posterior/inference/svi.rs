//! Stochastic variational inference over all counts at once, from Laplace's approximation.
//!
//! A step takes one draw and one gradient, and moves along the natural gradient, so no ridge slows it.
//! Draws come in antithetic pairs. The spreads follow the path derivative (Roeder, Wu and Duvenaud
//! 2017), whose noise vanishes as the guide nears the posterior.
//!
//! The directions of the coupling stay those of the Hessian, and only their lengths are learned. Noise
//! in a direction of tens of thousands of coordinates would push it off its ridge, and shorten it.

use std::f64::consts::TAU;

use ndarray::{Axis, Slice, aview1};

use super::guide::{MOST_SKEW, ln_slope, normals, stretch_along, warp};
use super::{Guide, Joint};
use crate::random::Key;
use crate::{Error, Progress, Result};

/// The rate falls geometrically from the first to the second.
const RATES: (f64, f64) = (0.05, 0.002);
/// A draw far out in a tail can have any gradient. None counts for more standard deviations than this.
const MOST_PULL: f64 = 8.0;
/// Draws behind the evidence lower bound that is reported.
const FINAL_DRAWS: usize = 32;

pub struct Variational {
    pub guide: Guide,
    /// The evidence lower bound, and its Monte Carlo standard error.
    pub elbo: (f64, f64),
    /// False if the bound ended clearly below where it began.
    pub converged: bool,
}

pub fn optimize(
    joint: &Joint<'_>,
    laplace: Guide,
    rank: usize,
    steps: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Variational> {
    let mut guide = laplace.clone();
    guide.stretch.truncate(rank);
    guide.directions.slice_axis_inplace(Axis(0), Slice::from(..guide.stretch.len()));
    let (counted, progress) = (progress, progress.uncounted());
    let first = elbo(joint, &guide, key.at(0), progress)?;

    let (size, mut noise) = (guide.mean.len(), Vec::new());
    let mut gradient = vec![0.0; size];
    for step in 0..steps {
        if step % 2 == 0 {
            noise = normals(key.at(1).at(step), size);
        } else {
            noise.iter_mut().for_each(|noise| *noise = -*noise);
        }
        let draw = Draw::new(&guide, &noise);
        if joint.log_posterior_and_gradient(&draw.position, &mut gradient, progress)?.is_finite() {
            // Both draws of a pair have one rate, so that their noise cancels.
            let rate = RATES.0 * (RATES.1 / RATES.0).powf((step / 2 * 2) as f64 / steps as f64);
            move_mean(&mut guide, &laplace, gradient.clone(), rate);
            move_spreads(&mut guide, &draw, &mut gradient, rate);
        }
        counted.advance(1.0 / steps as f64)?;
    }
    let last = elbo(joint, &guide, key.at(0), progress)?;
    Error::unless_finite(&guide.mean, "variational inference diverged")?;
    let fell = last.0 < first.0 - 3.0 * first.1.hypot(last.1) - 1.0;
    Ok(Variational { guide, elbo: last, converged: last.0.is_finite() && !fell })
}

struct Draw<'a> {
    noise: &'a [f64],
    warped: Vec<f64>,
    slopes: Vec<f64>,
    position: Vec<f64>,
}

impl<'a> Draw<'a> {
    fn new(guide: &Guide, noise: &'a [f64]) -> Self {
        let (warped, slopes): (Vec<f64>, Vec<f64>) =
            noise.iter().zip(&guide.skew).map(|(&noise, &skew)| warp(noise, skew)).unzip();
        let mut position = warped.clone();
        guide.place(&mut position);
        Self { noise, warped, slopes, position }
    }
}

fn elbo(joint: &Joint<'_>, guide: &Guide, key: Key, progress: Progress<'_>) -> Result<(f64, f64)> {
    let size = guide.mean.len();
    let ln_volume = guide.frame.ln_determinant()
        + guide.local.ln_determinant()
        + guide.stretch.iter().map(|stretch| stretch.ln()).sum::<f64>()
        + size as f64 * TAU.ln() / 2.0;
    let mut gradient = vec![0.0; size];
    let mut ratios = Vec::new();
    for draw in 0..FINAL_DRAWS {
        let noise = normals(key.at(draw), size);
        let position = Draw::new(guide, &noise).position;
        let surprise = noise.iter().zip(&guide.skew).map(|(&x, &k)| x * x / 2.0 + ln_slope(x, k));
        let log_posterior = joint.log_posterior_and_gradient(&position, &mut gradient, progress)?;
        ratios.push(log_posterior + ln_volume + surprise.sum::<f64>());
    }
    let ratios = aview1(&ratios);
    Ok((ratios.sum() / FINAL_DRAWS as f64, ratios.std(1.0) / (FINAL_DRAWS as f64).sqrt()))
}

/// A damped Newton step. It knows the ridges from `laplace`, even where the guide has no coupling.
fn move_mean(guide: &mut Guide, laplace: &Guide, mut step: Vec<f64>, rate: f64) {
    let couple = |step: &mut [f64]| stretch_along(&laplace.directions, &laplace.stretch, step);
    guide.frame.transposed_times(&mut step);
    couple(&mut step);
    guide.local.transposed_times(&mut step);
    step.iter_mut().for_each(|pull| *pull = rate * pull.clamp(-MOST_PULL, MOST_PULL));
    guide.local.times(&mut step);
    couple(&mut step);
    guide.frame.times(&mut step);
    guide.mean.iter_mut().zip(step).for_each(|(mean, step)| *mean += step);
}

fn move_spreads(guide: &mut Guide, draw: &Draw<'_>, gradient: &mut [f64], rate: f64) {
    // The gradient of ln(posterior / guide) in the warped noise.
    guide.pull_back(gradient);
    for (i, pull) in gradient.iter_mut().enumerate() {
        let of_guide = (guide.skew[i] - draw.noise[i]) / draw.slopes[i];
        *pull = (*pull - of_guide).clamp(-MOST_PULL, MOST_PULL);
    }
    let bounded = |change: f64| (rate * change).clamp(-0.25, 0.25);

    if !guide.stretch.is_empty() {
        let (mut pulls, mut values) = (gradient.to_vec(), draw.warped.clone());
        guide.local.transposed_solve(&mut pulls);
        guide.local.times(&mut values);
        for (direction, stretch) in guide.directions.rows().into_iter().zip(&mut guide.stretch) {
            let slope = direction.dot(&aview1(&pulls)) * direction.dot(&aview1(&values));
            *stretch *= 1.0 + bounded(slope / 2.0);
        }
    }
    // The divisors are the Fisher information of each parameter, for a normal guide.
    guide
        .local
        .nudge(|i, j| bounded(gradient[i] * draw.warped[j] / if i == j { 2.0 } else { 1.0 }));
    for (i, skew) in guide.skew.iter_mut().enumerate() {
        let noise = draw.noise[i];
        let by_skew = match skew.abs() < 1e-4 {
            true => (1.0 - noise * noise) / 2.0,
            false => ((noise + *skew) * draw.slopes[i] - draw.warped[i]) / *skew,
        };
        *skew = (*skew + bounded(gradient[i] * by_skew / 1.5)).clamp(-MOST_SKEW, MOST_SKEW);
    }
}
