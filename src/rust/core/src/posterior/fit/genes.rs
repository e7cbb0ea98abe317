//! The best gene parameters at fixed captures.
//!
//! Given the prior on θ, genes are independent, and each climbs by Newton's method. The centre of that
//! prior then takes a Newton step on the profile over all genes, which carries them along the ridge
//! (r up, θ down) in one move.

use rayon::prelude::*;

use super::priors::{GenePriors, Normal, TAIL_CENTRE_PRIOR, centre_prior};
use crate::logistic::{logistic, softplus};
use crate::newton::{Bend, LONGEST_STEP};
use crate::posterior::factors::Factors;
use crate::posterior::likelihood::{
    ByGene, Expansion, GATE, Model, ODDS, Order, Point, SHAPE, TAIL,
};
use crate::{Progress, Result};

const MAX_ROUNDS: usize = 100;
const MAX_GENE_STEPS: usize = 100;
/// A Newton step this short is taken on trust, without checking that it climbs.
const TRUSTED_STEP: f64 = 0.1;
/// The variance of ln θ is left alone once it would change by less than this share.
const VARIANCE_TOLERANCE: f64 = 0.01;
/// The same for the tails' prior, which the counts say far less about: its centre, in its own
/// standard errors, and its variance.
const TAIL_TOLERANCE: (f64, f64) = (0.5, 0.05);
/// A gene can have a light-tailed and a heavy-tailed peak, and hop between them for ever as the
/// prior follows. After this many moves the prior stays where it is.
const MAX_TAIL_MOVES: usize = 50;

/// The genes of one component, on their way to the mode.
#[derive(Clone)]
pub struct Climb {
    pub points: Vec<Point>,
    pub priors: GenePriors,
    tail_moves: usize,
}

impl Climb {
    pub fn new(points: Vec<Point>, priors: GenePriors) -> Self {
        Self { points, priors, tail_moves: 0 }
    }

    /// Multiplies every θ by one factor.
    pub fn shift_odds(&mut self, shift: f64) {
        self.priors.odds.centre += shift;
        self.points.iter_mut().for_each(|point| point[ODDS] += shift);
    }

    /// Moves to within about `tolerance` of the optimum; false if it ran out of rounds.
    pub fn optimize(
        &mut self,
        likelihood: &ByGene<'_>,
        model: Model,
        tolerance: f64,
        progress: Progress<'_>,
    ) -> Result<bool> {
        let (mut reach, mut last_shift) = (LONGEST_STEP, 0.0);
        let mut peaks = Vec::new();
        for _ in 0..MAX_ROUNDS {
            progress.check()?;
            let likelihood = likelihood.expander(self.priors.odds.centre, Order::Second);
            let climber = Climber { likelihood, model, priors: self.priors };
            (self.points.par_iter_mut().enumerate())
                .map(|(index, point)| climber.climb(index, point))
                .collect_into_vec(&mut peaks);

            let profile = peaks.iter().map(|peak| peak.profile).sum::<Bend>()
                + centre_prior(self.priors.odds.centre).1;
            if profile.slope * last_shift < 0.0 && last_shift.abs() > 0.5 * reach {
                reach /= 2.0;
            }
            let shift = (profile.slope / profile.curvature.max(f64::EPSILON)).clamp(-reach, reach);
            self.priors.odds.centre += shift;
            self.follow(shift, peaks.iter().map(|peak| peak.follow));
            last_shift = shift;

            let mut prior_moved = model.tailed && self.update_tails(&peaks);
            if !model.shared_odds {
                let pinned = pinned_genes(peaks.iter().map(|peak| peak.follow[ODDS]));
                let prior = &mut self.priors.odds;
                let change = update_variance(prior, &self.points, ODDS, pinned, VARIANCE_TOLERANCE);
                prior_moved |= change > tolerance.sqrt().max(VARIANCE_TOLERANCE);
            }
            // A Newton step leaves an error near its own square.
            let largest = peaks.iter().map(|peak| peak.last_step).fold(shift.abs(), f64::max);
            if largest.powi(2) < tolerance && !prior_moved {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves each point as it would follow a `shift` of a prior's centre.
    fn follow(&mut self, shift: f64, responses: impl Iterator<Item = Point>) {
        for (point, response) in self.points.iter_mut().zip(responses) {
            *point = std::array::from_fn(|i| {
                point[i] + (shift * response[i]).clamp(-LONGEST_STEP, LONGEST_STEP)
            });
        }
    }

    /// True if the tails' prior moved.
    fn update_tails(&mut self, peaks: &[Peak]) -> bool {
        if self.tail_moves == MAX_TAIL_MOVES {
            return false;
        }
        let before = self.priors.tail;
        let pinned = pinned_genes(peaks.iter().map(|peak| peak.follow_tail[TAIL]));
        let pull: f64 = self.points.iter().map(|point| -before.bend(point[TAIL]).slope).sum();
        let profile = Bend { slope: pull, curvature: pinned / before.variance }
            + TAIL_CENTRE_PRIOR.bend(before.centre);
        if profile.slope.abs() > TAIL_TOLERANCE.0 * profile.curvature.sqrt() {
            let shift = (profile.slope / profile.curvature).clamp(-1.0, 1.0);
            self.priors.tail.centre += shift;
            self.follow(shift, peaks.iter().map(|peak| peak.follow_tail));
        }
        update_variance(&mut self.priors.tail, &self.points, TAIL, pinned, TAIL_TOLERANCE.1);
        self.tail_moves += usize::from(self.priors.tail != before);
        self.priors.tail != before
    }
}

/// The number of genes that their own counts pin down, from how far each follows the prior's centre.
fn pinned_genes(follow: impl Iterator<Item = f64>) -> f64 {
    follow.map(|follow| (1.0 - follow).clamp(0.0, 1.0)).sum()
}

/// Empirical Bayes by MacKay's update, which has the fixed point of EM and gets there sooner: the
/// squared deviations, over the genes that are pinned. Returns the relative change, which is made
/// only if it is above `least`.
fn update_variance(
    prior: &mut Normal,
    points: &[Point],
    coordinate: usize,
    pinned: f64,
    least: f64,
) -> f64 {
    let squares: f64 = points.iter().map(|point| (point[coordinate] - prior.centre).powi(2)).sum();
    // One imagined gene at variance 1 keeps a handful of real ones from collapsing to one value.
    let estimate = (squares + 1.0) / (pinned + 1.0);
    let change = (estimate / prior.variance).ln().abs();
    if change > least {
        prior.variance = estimate;
    }
    change
}

/// What one gene reports from its maximum.
struct Peak {
    last_step: f64,
    /// The gene's maximum as a function of the centre of ln θ.
    profile: Bend,
    /// How its point moves with that centre, and with the centre of the tails.
    follow: Point,
    follow_tail: Point,
}

struct Climber<L> {
    likelihood: L,
    model: Model,
    priors: GenePriors,
}

impl<L: Fn(usize, Point) -> Expansion> Climber<L> {
    fn expand(&self, index: usize, point: Point) -> Expansion {
        let mut expansion = (self.likelihood)(index, point);
        self.priors.add_to(&mut expansion, point, self.model);
        expansion
    }

    fn climb(&self, index: usize, point: &mut Point) -> Peak {
        let mut here = self.expand(index, *point);
        let mut steps_left = MAX_GENE_STEPS;
        loop {
            let factors = Factors::new(here.curvature, self.model.free());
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
                        Point::default(),
                        found.map_or(0.0, |_| length),
                    );
                }
            }
        }
    }

    /// A straight step would leave the curved ridge on which the observed mean, r θ (1 - π), is
    /// constant. The shape makes up for the bend.
    fn moved(&self, from: Point, step: Point, scale: f64) -> Point {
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
        step: Point,
        last_step: f64,
    ) -> Peak {
        // The derivatives in the centre at a fixed point, and the mixed ones with the point.
        let (direct, mixed) = if self.model.shared_odds {
            let row = here.curvature[ODDS];
            let direct = Bend { slope: here.gradient[ODDS], curvature: row[ODDS] };
            (direct, [-row[SHAPE], 0.0, -row[GATE], -row[TAIL]])
        } else {
            let Bend { slope, curvature } = self.priors.odds.bend(point[ODDS]);
            (Bend { slope: -slope, curvature }, [0.0, curvature, 0.0, 0.0])
        };
        let mut follow = factors.solve(mixed);
        let along = |direction: Point| mixed.iter().zip(direction).map(|(a, b)| a * b).sum::<f64>();
        let profile = direct + Bend { slope: along(step), curvature: -along(follow) };
        if self.model.shared_odds {
            follow[ODDS] = 1.0;
        }
        let follow_tail = match self.model.tailed {
            true => factors.solve([0.0, 0.0, 0.0, self.priors.tail.variance.recip()]),
            false => Point::default(),
        };
        Peak { last_step, profile, follow, follow_tail }
    }
}
