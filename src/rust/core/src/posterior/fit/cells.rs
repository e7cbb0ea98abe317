//! The best captures at fixed gene parameters.
//!
//! Raising every θ and lowering every ν by one factor leaves the likelihood as it is. Alternating
//! between genes and cells would crawl along that ridge, so the factor is found here, with the cells.

use rayon::prelude::*;

use super::priors::{CapturePrior, centre_prior};
use crate::newton::{Bend, maximize};
use crate::posterior::likelihood::ByCell;
use crate::{Progress, Result};

/// In posterior standard deviations. The step that passes it leaves an error near its square.
const TOLERANCE: f64 = 1e-3;

pub struct Outcome {
    /// To be added to every ln θ.
    pub shift: f64,
    /// The largest change in any ln(θν).
    pub largest_move: f64,
}

/// Moves each of `log_capture` to its best value within the range of `likelihood`. Given the `centre`
/// of ln θ, it also slides along the ridge.
pub fn optimize(
    likelihood: &ByCell,
    prior: CapturePrior<'_>,
    log_capture: &mut [f64],
    centre: Option<f64>,
    progress: Progress<'_>,
) -> Result<Outcome> {
    // ln ν + shift: what the likelihood sees, in terms of the θ that it was built with.
    let mut seen = log_capture.to_vec();
    let mut settle = |shift: f64| -> Result<Bend> {
        progress.check()?;
        let cells = seen.par_iter_mut().enumerate().with_min_len(256);
        let profiles = cells.map(|(cell, seen)| climb(likelihood, prior, cell, seen, shift));
        Ok(profiles.collect::<Result<Vec<Bend>>>()?.into_iter().sum())
    };
    let shift = match centre {
        Some(centre) => maximize(0.0, (likelihood.range().0, f64::INFINITY), TOLERANCE, |shift| {
            Ok(settle(shift)? + centre_prior(centre + shift).1)
        })?,
        None => 0.0,
    };
    settle(shift)?;

    let mut largest_move = 0.0;
    for (log_capture, seen) in log_capture.iter_mut().zip(seen) {
        largest_move = f64::max(largest_move, (seen - *log_capture).abs());
        *log_capture = seen - shift;
    }
    Ok(Outcome { shift, largest_move })
}

/// Maximises over one cell, and returns that maximum as a function of `shift`.
fn climb(
    likelihood: &ByCell,
    prior: CapturePrior<'_>,
    cell: usize,
    seen: &mut f64,
    shift: f64,
) -> Result<Bend> {
    let (low, high) = likelihood.range();
    let start = if *seen < shift { *seen } else { low.midpoint(shift).max(shift - 0.1) };
    let mut firmness = 0.0;
    *seen = maximize(start, (low, high.min(shift)), TOLERANCE, |seen| {
        let data = likelihood.bend(cell, seen);
        firmness = data.curvature.max(f64::EPSILON);
        Ok(data + prior.bend(cell, seen - shift))
    })?;
    let Bend { slope, curvature } = prior.bend(cell, *seen - shift);
    Ok(Bend { slope: -slope, curvature: curvature * firmness / (curvature + firmness) })
}
