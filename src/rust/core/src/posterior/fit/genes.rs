//! The best gene parameters at fixed captures.
//!
//! Given the prior on θ, genes are independent, and each climbs by Newton's method. The centre of that
//! prior then takes a Newton step on the profile over all genes, which carries them along the ridge
//! (r up, θ down) in one move.

use rayon::prelude::*;

use super::priors::{OddsPrior, add_gene_priors, centre_bend};
use crate::newton::{Bend, LONGEST_STEP};
use crate::posterior::likelihood::{ByGene, Expansion, GATE, Model, ODDS, Point, SHAPE};
use crate::posterior::{logistic, softplus};
use crate::{Progress, Result};

const MAX_ROUNDS: usize = 100;
const MAX_GENE_STEPS: usize = 100;
/// A Newton step this short is taken on trust, without checking that it climbs.
const TRUSTED_STEP: f64 = 0.1;
/// The variance of ln θ is left alone once it would change by less than this share.
const VARIANCE_TOLERANCE: f64 = 0.01;

/// Moves `points` and `prior` to within about `tolerance` of their optimum; false if it ran out of
/// rounds.
pub fn optimize(
    likelihood: &ByGene<'_>,
    model: Model,
    points: &mut [Point],
    prior: &mut OddsPrior,
    tolerance: f64,
    progress: Progress<'_>,
) -> Result<bool> {
    let (mut reach, mut last_shift) = (LONGEST_STEP, 0.0);
    let mut peaks = Vec::new();
    for _ in 0..MAX_ROUNDS {
        progress.check()?;
        let climber = Climber { likelihood, model, prior: *prior };
        points
            .par_iter_mut()
            .enumerate()
            .map(|(index, point)| climber.climb(index, point))
            .collect_into_vec(&mut peaks);

        let profile =
            peaks.iter().map(|peak| peak.profile).sum::<Bend>() + centre_bend(prior.centre);
        if profile.slope * last_shift < 0.0 && last_shift.abs() > 0.5 * reach {
            reach /= 2.0;
        }
        let shift = (profile.slope / profile.curvature.max(f64::EPSILON)).clamp(-reach, reach);
        prior.centre += shift;
        for (point, peak) in points.iter_mut().zip(&peaks) {
            *point = std::array::from_fn(|i| {
                point[i] + (shift * peak.follow[i]).clamp(-LONGEST_STEP, LONGEST_STEP)
            });
        }
        last_shift = shift;

        let variance_moved =
            update_variance(prior, points, &peaks, tolerance.sqrt().max(VARIANCE_TOLERANCE));
        // A Newton step leaves an error near its own square.
        let largest = peaks.iter().map(|peak| peak.last_step).fold(shift.abs(), f64::max);
        if largest.powi(2) < tolerance && !variance_moved {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Empirical Bayes by MacKay's update, which has the fixed point of EM and gets there sooner: the
/// squared deviations, over the number of genes that their own counts pin down.
fn update_variance(
    prior: &mut OddsPrior,
    points: &[Point],
    peaks: &[Peak],
    tolerance: f64,
) -> bool {
    let Some(variance) = &mut prior.variance else { return false };
    let squares: f64 = points.iter().map(|point| (point[ODDS] - prior.centre).powi(2)).sum();
    let pinned: f64 = peaks.iter().map(|peak| (1.0 - peak.follow[ODDS]).clamp(0.0, 1.0)).sum();
    // One imagined gene at variance 1 keeps a handful of real ones from collapsing to a shared θ.
    let estimate = (squares + 1.0) / (pinned + 1.0);
    let change = (estimate / *variance).ln().abs();
    if change > VARIANCE_TOLERANCE {
        *variance = estimate;
    }
    change > tolerance
}

/// What one gene reports from its maximum.
struct Peak {
    last_step: f64,
    /// The gene's maximum as a function of the prior's centre.
    profile: Bend,
    /// How its point moves with that centre.
    follow: [f64; 3],
}

struct Climber<'a> {
    likelihood: &'a ByGene<'a>,
    model: Model,
    prior: OddsPrior,
}

impl Climber<'_> {
    fn expand(&self, index: usize, point: Point) -> Expansion {
        let mut expansion = self.likelihood.expand(index, point);
        add_gene_priors(&mut expansion, point, self.prior, self.model.gated);
        expansion
    }

    fn climb(&self, index: usize, point: &mut Point) -> Peak {
        let free = [true, !self.model.shared_odds, self.model.gated];
        let mut here = self.expand(index, *point);
        let mut steps_left = MAX_GENE_STEPS;
        loop {
            let factors = Factors::new(here.curvature, free);
            let step = factors.solve(here.gradient);
            let length = step.iter().fold(0.0, |length, x| x.abs().max(length));
            steps_left -= 1;
            if length < TRUSTED_STEP && factors.definite {
                let peak = self.peak(*point, &here, &factors, step, length);
                *point = self.moved(*point, step, 1.0);
                return peak;
            }
            // Halve the step until it climbs. If none does, rounding hides the rest of the way.
            let scales =
                (0..20).map(|halvings| (LONGEST_STEP / length).min(1.0) / f64::from(1 << halvings));
            let mut trials = scales
                .map(|scale| self.moved(*point, step, scale))
                .map(|to| (to, self.expand(index, to)));
            match trials.find(|(_, there)| there.value > here.value) {
                Some(found) if steps_left > 0 => (*point, here) = found,
                found => {
                    return self.peak(
                        *point,
                        &here,
                        &factors,
                        [0.0; 3],
                        found.map_or(0.0, |_| length),
                    );
                }
            }
        }
    }

    /// A straight step would leave the curved ridge on which the observed mean, r θ (1 - π), is
    /// constant. The shape makes up for the bend.
    fn moved(&self, from: Point, step: [f64; 3], scale: f64) -> Point {
        let mut to: Point = std::array::from_fn(|i| from[i] + scale * step[i]);
        if self.model.gated {
            to[SHAPE] += softplus(to[GATE])
                - softplus(from[GATE])
                - logistic(from[GATE]) * scale * step[GATE];
        }
        to
    }

    fn peak(
        &self,
        point: Point,
        here: &Expansion,
        factors: &Factors,
        step: [f64; 3],
        last_step: f64,
    ) -> Peak {
        // The derivatives in the centre at a fixed point, and the mixed ones with the point.
        let (direct, mixed) = match self.prior.variance {
            Some(variance) => {
                let slope = (point[ODDS] - self.prior.centre) / variance;
                (Bend { slope, curvature: 1.0 / variance }, [0.0, 1.0 / variance, 0.0])
            }
            None => {
                let row = here.curvature[ODDS];
                (
                    Bend { slope: here.gradient[ODDS], curvature: row[ODDS] },
                    [-row[SHAPE], 0.0, -row[GATE]],
                )
            }
        };
        let mut follow = factors.solve(mixed);
        let along = |direction: [f64; 3]| (0..3).map(|i| mixed[i] * direction[i]).sum::<f64>();
        let profile = direct + Bend { slope: along(step), curvature: -along(follow) };
        if self.model.shared_odds {
            follow[ODDS] = 1.0;
        }
        Peak { last_step, profile, follow }
    }
}

/// L D L' of a gene's curvature on its free coordinates. Pivots are forced positive, so that a solve
/// always points uphill.
struct Factors {
    lower: [[f64; 3]; 3],
    /// Zero for a fixed coordinate.
    inverse_pivots: [f64; 3],
    definite: bool,
}

impl Factors {
    fn new(mut matrix: [[f64; 3]; 3], free: [bool; 3]) -> Self {
        const SMALLEST_PIVOT: f64 = 1e-3;
        let mut factors = Self { lower: [[0.0; 3]; 3], inverse_pivots: [0.0; 3], definite: true };
        for k in (0..3).filter(|&k| free[k]) {
            let pivot_row = matrix[k];
            factors.definite &= pivot_row[k] >= SMALLEST_PIVOT;
            factors.inverse_pivots[k] = pivot_row[k].abs().max(SMALLEST_PIVOT).recip();
            for (row, lower) in matrix.iter_mut().zip(&mut factors.lower).skip(k + 1) {
                lower[k] = row[k] * factors.inverse_pivots[k];
                *row = std::array::from_fn(|j| row[j] - lower[k] * pivot_row[j]);
            }
        }
        factors
    }

    fn solve(&self, [a, b, c]: [f64; 3]) -> [f64; 3] {
        let Self { lower, inverse_pivots, .. } = self;
        let b = b - lower[1][0] * a;
        let c = (c - lower[2][0] * a - lower[2][1] * b) * inverse_pivots[2];
        let b = b * inverse_pivots[1] - lower[2][1] * c;
        [a * inverse_pivots[0] - lower[1][0] * b - lower[2][0] * c, b, c]
    }
}
