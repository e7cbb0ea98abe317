//! The joint mode of the posterior (MAP), in the coordinates ln r, ln θ, logit π and logit ν.
//!
//! A sweep solves the genes at fixed captures, then the cells at fixed genes. Each half takes one of
//! the model's two ridges with it; what coupling is left is weak, and a few sweeps suffice.

mod cells;
pub(super) mod clusters;
mod genes;
mod membership;
mod mixture;
mod priors;
#[cfg(test)]
mod tests;

use std::slice::from_ref;

use genes::Climb;
pub use membership::{assign, estimate_capture};
pub use mixture::{Start, fit_mixture};
use ndarray::Array2;
pub(super) use priors::centre_prior;
pub use priors::{CapturePrior, GenePriors, Normal};

use super::likelihood::{ByCell, ByGene, Data, Model, nodes_around};
use super::{Component, Genes, Parameters, Responsibilities};
use crate::counts::Counts;
use crate::{Error, Progress, Result};

const MAX_SWEEPS: usize = 200;
/// The fit ends when no ln(θν) moves further than this in a sweep.
const TOLERANCE: f64 = 2e-5;
/// Gates start at 8%, near their prior's mean.
const FIRST_LOGIT_GATE: f64 = -2.5;
/// Tails start wide, around ω = 0.3. Among much lighter ones the likelihood is too flat to climb.
const FIRST_TAILS: Normal = Normal { centre: -1.0, variance: 4.0 };

#[derive(Debug, Clone, Copy)]
pub enum Capture<'a> {
    Known(&'a [f64]),
    Learned(CapturePrior<'a>),
}

#[derive(Debug, Clone, Copy)]
pub struct FitOptions<'a> {
    pub model: Model,
    pub capture: Capture<'a>,
    /// For each gene, whether it informs the captures; by default all do. All are fitted either way.
    pub capture_genes: Option<&'a [bool]>,
    /// Fit genes without a count too. Their prior alone would then give them a few molecules.
    pub keep_empty: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    pub parameters: Parameters,
    /// One for each component.
    pub priors: Vec<GenePriors>,
    pub responsibilities: Responsibilities,
    pub log_likelihood: f64,
    pub sweeps: usize,
    pub converged: bool,
}

/// Fits whole, non-negative counts.
pub fn fit(counts: &dyn Counts, options: &FitOptions<'_>, progress: Progress<'_>) -> Result<Fit> {
    let (Some(informs), Capture::Learned(_)) = (options.capture_genes, options.capture) else {
        return fit_genes(counts, options, |_| true, progress);
    };
    Error::unless(informs.len() == counts.n_genes(), "subsetRow")?;
    let first = fit_genes(counts, options, |gene| informs[gene], progress.part(0.7))?;
    let known = FitOptions { capture: Capture::Known(&first.parameters.capture), ..*options };
    let all = fit_genes(counts, &known, |_| true, progress.part(0.3))?;
    Ok(Fit {
        sweeps: first.sweeps + all.sweeps,
        converged: first.converged && all.converged,
        ..all
    })
}

fn fit_genes(
    counts: &dyn Counts,
    options: &FitOptions<'_>,
    wanted: impl Fn(usize) -> bool,
    progress: Progress<'_>,
) -> Result<Fit> {
    let wanted = |gene, is_empty: bool| wanted(gene) && (options.keep_empty || !is_empty);
    let data = Data::new(counts, wanted, progress.part(0.1))?;
    Error::unless(!data.histograms.is_empty(), "counts")?;
    let mut state = State::start(&data, options)?;
    in_stages(options.model, progress.part(0.9), |model, progress| state.sweep(model, progress))
}

/// Fits ever fuller models, and returns the last. A gate can mimic a heavy tail, and either can mimic
/// overdispersion; opening them late keeps them from taking those roles.
fn in_stages(
    model: Model,
    progress: Progress<'_>,
    mut fit: impl FnMut(Model, Progress<'_>) -> Result<Fit>,
) -> Result<Fit> {
    const PLAIN_SHARE: f64 = 0.2;
    let mut earlier =
        vec![Model { gated: false, tailed: false, ..model }, Model { gated: false, ..model }];
    earlier.dedup();
    earlier.retain(|&stage| stage != model);
    for &stage in &earlier {
        fit(stage, progress.part(PLAIN_SHARE))?;
    }
    fit(model, progress.part(1.0 - PLAIN_SHARE * earlier.len() as f64))
}

pub(super) fn check_capture(capture: Capture<'_>, n_cells: usize) -> Result<()> {
    match capture {
        Capture::Learned(CapturePrior::Flat) => Ok(()),
        Capture::Known(values) | Capture::Learned(CapturePrior::Anchor(values)) => {
            Error::unless(values.len() == n_cells && values.iter().all(|&x| x > 0.0), "capture")
        }
    }
}

/// Logs of `guesses`, all lowered as far as it takes to keep the largest clear of ν = 1.
fn first_log_capture(guesses: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let excess = guesses.clone().fold(1.0, |excess, guess| f64::max(excess, guess / 0.95));
    guesses.map(|guess| (guess / excess).ln()).collect()
}

struct State<'a> {
    data: &'a Data<'a>,
    capture: Capture<'a>,
    log_capture: Vec<f64>,
    genes: Climb,
    sweeps: usize,
}

impl<'a> State<'a> {
    fn start(data: &'a Data<'a>, options: &FitOptions<'a>) -> Result<Self> {
        let totals = &data.cell_totals;
        check_capture(options.capture, totals.len())?;
        let log_capture = match options.capture {
            Capture::Known(capture) => capture.iter().map(|capture| capture.ln()).collect(),
            Capture::Learned(CapturePrior::Anchor(anchors)) => {
                first_log_capture(anchors.iter().copied())
            }
            Capture::Learned(CapturePrior::Flat) => {
                first_log_capture(totals.iter().map(|total| total.max(1.0)))
            }
        };
        let total_capture: f64 = log_capture.iter().map(|z| z.exp()).sum();
        let log_means: Vec<f64> =
            data.histograms.iter().map(|gene| ((gene.total + 0.5) / total_capture).ln()).collect();
        let average = |f: &dyn Fn(f64) -> f64| {
            log_means.iter().map(|&x| f(x)).sum::<f64>() / log_means.len() as f64
        };
        let centre = average(&|log_mean| log_mean);
        let shared = options.model.shared_odds;
        let odds = Normal {
            centre: if shared {
                centre.max((totals.len() as f64 / total_capture).ln())
            } else {
                centre
            },
            variance: average(&|log_mean| (log_mean - centre).powi(2)).max(0.1),
        };
        let point = |&log_mean: &f64| {
            let log_odds = if shared { odds.centre } else { log_mean };
            [log_mean - log_odds, log_odds, FIRST_LOGIT_GATE, FIRST_TAILS.centre]
        };
        let points = log_means.iter().map(point).collect();
        let genes = Climb::new(points, GenePriors { odds, tail: FIRST_TAILS });
        Ok(Self { data, capture: options.capture, log_capture, genes, sweeps: 0 })
    }

    fn sweep(&mut self, model: Model, progress: Progress<'_>) -> Result<Fit> {
        let (mut pace, progress) = (Pace::new(progress), progress.uncounted());
        let mut last_move: f64 = if matches!(self.capture, Capture::Known(_)) { 0.0 } else { 1.0 };
        let last_sweep = self.sweeps + MAX_SWEEPS;
        loop {
            self.sweeps += 1;
            let nodes = nodes_around(&self.log_capture, model)?;
            let likelihood =
                ByGene::new(self.data, model, from_ref(&nodes), &self.log_capture, progress)?;
            // Genes need only be a little nearer to their optimum than the cells will be next.
            let tolerance = last_move.max(TOLERANCE) / 50.0;
            let settled = self.genes.optimize(&likelihood, model, tolerance, progress)?;
            let arrived = pace.arrived(last_move)?;
            match self.capture {
                Capture::Learned(prior) if !arrived && self.sweeps < last_sweep => {
                    let cells =
                        ByCell::new(self.data, model, &nodes, &self.genes.points, progress)?;
                    let centre = Some(self.genes.priors.odds.centre);
                    let outcome =
                        cells::optimize(&cells, prior, &mut self.log_capture, centre, progress)?;
                    self.genes.shift_odds(outcome.shift);
                    last_move = outcome.largest_move;
                }
                _ => {
                    let components = vec![component(self.data, model, &self.genes, 1.0)];
                    let capture = self.capture.at(&self.log_capture);
                    return Ok(Fit {
                        parameters: Parameters { components, capture },
                        priors: vec![self.genes.priors],
                        responsibilities: Array2::ones((self.log_capture.len(), 1)),
                        log_likelihood: likelihood.log_likelihood(&self.genes.points),
                        sweeps: self.sweeps,
                        converged: arrived && settled,
                    });
                }
            }
        }
    }
}

fn component(data: &Data<'_>, model: Model, climb: &Climb, weight: f64) -> Component {
    let points = data.genes().zip(climb.points.iter().copied());
    let other_odds = climb.priors.odds.centre.exp();
    Component { genes: Genes::from_points(points, model, data.n_genes(), other_odds), weight }
}

impl Capture<'_> {
    /// Known captures as they were given, and learned ones from their logarithms.
    fn at(self, log_capture: &[f64]) -> Vec<f64> {
        match self {
            Self::Known(capture) => capture.to_vec(),
            Self::Learned(_) => log_capture.iter().map(|z| z.exp()).collect(),
        }
    }
}

/// Reports convergence as progress: moves shrink about geometrically, from 1 to the tolerance.
struct Pace<'a> {
    progress: Progress<'a>,
    done: f64,
}

impl<'a> Pace<'a> {
    fn new(progress: Progress<'a>) -> Self {
        Self { progress, done: 0.0 }
    }

    fn arrived(&mut self, last_move: f64) -> Result<bool> {
        let done = (last_move.ln() / TOLERANCE.ln()).min(1.0).max(self.done);
        self.progress.advance(done - std::mem::replace(&mut self.done, done))?;
        Ok(last_move < TOLERANCE)
    }
}
