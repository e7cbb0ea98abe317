//! SCRIBE's default priors, as densities of the fitted coordinates (Jacobians included).

use std::f64::consts::TAU;

use statrs::distribution::ContinuousCDF;

use crate::logistic::{logistic, softplus};
use crate::newton::Bend;
use crate::posterior::likelihood::{Expansion, GATE, Model, ODDS, Point, SHAPE, TAIL};

/// The standard deviation of ln ν around its anchor.
const ANCHOR_SD: f64 = 0.3;
/// The gate's prior is Beta(1, this).
const GATE_PRIOR: f64 = 9.0;
const SHAPE_PRIOR: Normal = Normal { centre: 0.0, variance: 1.0 };
/// The prior of the centre of the tails, at which ω is 0.007.
pub const TAIL_CENTRE_PRIOR: Normal = Normal { centre: -5.0, variance: 1.0 };

/// The likelihood sees only θν, so this prior alone sets the size of the true counts.
#[derive(Debug, Clone, Copy)]
pub enum CapturePrior<'a> {
    /// ν is uniform.
    Flat,
    /// ν is log-normal around these values, one for each cell: its depth over the molecules in a cell.
    Anchor(&'a [f64]),
}

impl CapturePrior<'_> {
    /// The density of logit ν, as a function of ln ν. It vanishes at ν = 1.
    pub(in crate::posterior) fn bend(self, cell: usize, log_capture: f64) -> Bend {
        let odds = 1.0 / (-log_capture).exp_m1();
        let barrier = Bend { slope: -odds, curvature: odds * (1.0 + odds) };
        barrier
            + match self {
                Self::Flat => Bend { slope: 1.0, curvature: 0.0 },
                Self::Anchor(anchors) => around(anchors[cell]).bend(log_capture),
            }
    }

    /// The logarithm of that density, less [`Self::constant`].
    pub(in crate::posterior) fn value(self, cell: usize, log_capture: f64) -> f64 {
        (-log_capture.exp_m1()).ln()
            + match self {
                Self::Flat => log_capture,
                Self::Anchor(anchors) => around(anchors[cell]).value(log_capture),
            }
    }

    /// What it takes for the densities of all cells to integrate to 1.
    pub(in crate::posterior) fn constant(self) -> f64 {
        let Self::Anchor(anchors) = self else { return 0.0 };
        let below_one = |anchor: f64| {
            let mass = statrs::distribution::Normal::standard().cdf(-anchor.ln() / ANCHOR_SD);
            mass.max(f64::MIN_POSITIVE)
        };
        anchors.iter().map(|&anchor| around(anchor).constant() - below_one(anchor).ln()).sum()
    }
}

fn around(anchor: f64) -> Normal {
    Normal { centre: anchor.ln(), variance: ANCHOR_SD.powi(2) }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Normal {
    pub centre: f64,
    pub variance: f64,
}

impl Normal {
    pub(super) fn bend(self, x: f64) -> Bend {
        Bend { slope: (self.centre - x) / self.variance, curvature: 1.0 / self.variance }
    }

    fn value(self, x: f64) -> f64 {
        -(x - self.centre).powi(2) / (2.0 * self.variance)
    }

    fn constant(self) -> f64 {
        -(TAU * self.variance).ln() / 2.0
    }
}

/// The priors that are learned across genes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GenePriors {
    /// Of ln θ. Where θ is shared, it is the centre for all, and the variance plays no part.
    pub odds: Normal,
    pub tail: Normal,
}

impl GenePriors {
    /// Adds the priors of one gene to its likelihood, less [`Self::constant`].
    #[inline]
    pub(in crate::posterior) fn add_to(self, sum: &mut Expansion, point: Point, model: Model) {
        let mut add = |coordinate: usize, value: f64, bend: Bend| {
            sum.value += value;
            sum.gradient[coordinate] += bend.slope;
            sum.curvature[coordinate][coordinate] += bend.curvature;
        };
        for (i, prior) in self.normals(model) {
            add(i, prior.value(point[i]), prior.bend(point[i]));
        }
        if model.gated {
            let (value, bend) = logit_of_beta(GATE_PRIOR, point[GATE]);
            add(GATE, value, bend);
        }
    }

    /// What it takes for one gene's priors to integrate to 1.
    pub(in crate::posterior) fn constant(self, model: Model) -> f64 {
        let of_gate = if model.gated { GATE_PRIOR.ln() } else { 0.0 };
        self.normals(model).map(|(_, prior)| prior.constant()).sum::<f64>() + of_gate
    }

    #[inline]
    fn normals(self, model: Model) -> impl Iterator<Item = (usize, Normal)> {
        let all = [(SHAPE, SHAPE_PRIOR), (ODDS, self.odds), (TAIL, self.tail)];
        all.into_iter().filter(move |&(coordinate, _)| model.free()[coordinate])
    }
}

/// The prior of the centre of ln θ, under which p = 1 / (1 + θ) is uniform.
pub fn centre_prior(centre: f64) -> (f64, Bend) {
    logit_of_beta(1.0, centre)
}

/// The log density of the logit of a Beta(1, `b`), less ln `b`.
fn logit_of_beta(b: f64, logit: f64) -> (f64, Bend) {
    let p = logistic(logit);
    let bend = Bend { slope: 1.0 - (1.0 + b) * p, curvature: (1.0 + b) * p * (1.0 - p) };
    (logit - (1.0 + b) * softplus(logit), bend)
}
