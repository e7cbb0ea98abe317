//! SCRIBE's default priors, as densities of the fitted coordinates (Jacobians included).

use crate::newton::Bend;
use crate::posterior::likelihood::{Expansion, GATE, ODDS, Point, SHAPE};
use crate::posterior::{logistic, softplus};

/// The standard deviation of ln ν around its anchor.
const ANCHOR_SD: f64 = 0.3;
/// The gate's prior is Beta(1, 9).
const GATE_PRIOR: (f64, f64) = (1.0, 9.0);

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
    pub(super) fn bend(self, cell: usize, log_capture: f64) -> Bend {
        let odds = 1.0 / (-log_capture).exp_m1();
        let barrier = Bend { slope: -odds, curvature: odds * (1.0 + odds) };
        barrier
            + match self {
                Self::Flat => Bend { slope: 1.0, curvature: 0.0 },
                Self::Anchor(anchors) => {
                    normal(log_capture - anchors[cell].ln(), ANCHOR_SD.powi(2))
                }
            }
    }
}

/// ln θ is Normal across genes. Where θ is shared, it is `centre` for all.
#[derive(Debug, Clone, Copy)]
pub struct OddsPrior {
    pub centre: f64,
    pub variance: Option<f64>,
}

/// The prior of [`OddsPrior::centre`]: p = 1 / (1 + θ) is uniform.
pub fn centre_bend(centre: f64) -> Bend {
    logit_of_beta((1.0, 1.0), centre)
}

/// Adds the priors of one gene to its likelihood.
pub fn add_gene_priors(expansion: &mut Expansion, point: Point, odds: OddsPrior, gated: bool) {
    let mut add = |coordinate: usize, value: f64, bend: Bend| {
        expansion.value += value;
        expansion.gradient[coordinate] += bend.slope;
        expansion.curvature[coordinate][coordinate] += bend.curvature;
    };
    add(SHAPE, -point[SHAPE].powi(2) / 2.0, normal(point[SHAPE], 1.0));
    if let Some(variance) = odds.variance {
        let deviation = point[ODDS] - odds.centre;
        add(ODDS, -deviation.powi(2) / (2.0 * variance), normal(deviation, variance));
    }
    if gated {
        let (a, b) = GATE_PRIOR;
        add(
            GATE,
            a * point[GATE] - (a + b) * softplus(point[GATE]),
            logit_of_beta(GATE_PRIOR, point[GATE]),
        );
    }
}

fn normal(deviation: f64, variance: f64) -> Bend {
    Bend { slope: -deviation / variance, curvature: 1.0 / variance }
}

fn logit_of_beta((a, b): (f64, f64), logit: f64) -> Bend {
    let p = logistic(logit);
    Bend { slope: a - (a + b) * p, curvature: (a + b) * p * (1.0 - p) }
}
