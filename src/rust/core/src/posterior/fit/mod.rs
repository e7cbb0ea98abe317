//! The joint mode of the posterior (MAP), in the coordinates ln r, ln θ, logit π and logit ν.
//!
//! A sweep solves the genes at fixed captures, then the cells at fixed genes. Each half takes one of
//! the model's two ridges with it; what coupling is left is weak, and a few sweeps suffice.

mod cells;
mod genes;
mod priors;
#[cfg(test)]
mod tests;

pub use priors::CapturePrior;
use priors::OddsPrior;

use super::likelihood::{ByCell, ByGene, Data, GATE, Model, ODDS, Point, SHAPE};
use super::{Genes, logistic};
use crate::counts::Counts;
use crate::{Error, Progress, Result};

const MAX_SWEEPS: usize = 200;
/// The fit ends when no ln(θν) moves further than this in a sweep.
const TOLERANCE: f64 = 2e-5;
/// Gates start at 8%, near their prior's mean.
const FIRST_LOGIT_GATE: f64 = -2.5;

#[derive(Debug, Clone, Copy)]
pub enum Capture<'a> {
    Known(&'a [f64]),
    Learned(CapturePrior<'a>),
}

#[derive(Debug, Clone, Copy)]
pub struct FitOptions<'a> {
    pub gated: bool,
    /// One θ for all genes, in place of a learned log-normal prior on each gene's own.
    pub shared_odds: bool,
    pub capture: Capture<'a>,
    /// For each gene, whether it informs the captures; by default all do. All are fitted either way.
    pub capture_genes: Option<&'a [bool]>,
    /// Fit genes without a count too. Their prior alone would then give them a few molecules.
    pub keep_empty: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    pub genes: Genes,
    pub capture: Vec<f64>,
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
    let known = FitOptions { capture: Capture::Known(&first.capture), ..*options };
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

    // A gate can mimic overdispersion. Opening the gates last keeps them from taking that role.
    let model = Model { gated: false, shared_odds: options.shared_odds };
    let mut fit = state.sweep(model, progress.part(if options.gated { 0.2 } else { 0.9 }))?;
    if options.gated {
        fit = state.sweep(Model { gated: true, ..model }, progress.part(0.7))?;
    }
    Ok(fit)
}

/// The most probable capture of each cell, given the genes.
pub fn estimate_capture(
    counts: &dyn Counts,
    genes: &Genes,
    prior: CapturePrior<'_>,
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    check_capture(Capture::Learned(prior), counts.n_cells())?;
    let (data, model, points) = Data::of_known(counts, genes, progress.part(0.2))?;
    let molecules: f64 = points.iter().map(|point| (point[SHAPE] + point[ODDS]).exp()).sum();
    let mut log_capture =
        first_log_capture(data.cell_totals.iter().map(|total| total.max(1.0) / molecules.max(1.0)));
    let mut pace = Pace::new(progress.part(0.8));
    for _ in 0..MAX_SWEEPS {
        let likelihood = ByCell::new(&data, model, &points, &log_capture, progress.uncounted())?;
        let outcome = cells::optimize(&likelihood, prior, &mut log_capture, None, progress)?;
        if pace.arrived(outcome.largest_move)? {
            break;
        }
    }
    Ok(log_capture.iter().map(|z| z.exp()).collect())
}

fn check_capture(capture: Capture<'_>, n_cells: usize) -> Result<()> {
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
    points: Vec<Point>,
    odds_prior: OddsPrior,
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
        let odds_prior = if options.shared_odds {
            OddsPrior {
                centre: centre.max((totals.len() as f64 / total_capture).ln()),
                variance: None,
            }
        } else {
            OddsPrior {
                centre,
                variance: Some(average(&|log_mean| (log_mean - centre).powi(2)).max(0.1)),
            }
        };
        let point = |&log_mean: &f64| {
            let log_odds = if options.shared_odds { odds_prior.centre } else { log_mean };
            [log_mean - log_odds, log_odds, FIRST_LOGIT_GATE]
        };
        let points = log_means.iter().map(point).collect();
        Ok(Self { data, capture: options.capture, log_capture, points, odds_prior, sweeps: 0 })
    }

    fn sweep(&mut self, model: Model, progress: Progress<'_>) -> Result<Fit> {
        let (mut pace, progress) = (Pace::new(progress), progress.uncounted());
        let mut last_move: f64 = if matches!(self.capture, Capture::Known(_)) { 0.0 } else { 1.0 };
        let last_sweep = self.sweeps + MAX_SWEEPS;
        loop {
            self.sweeps += 1;
            let likelihood = ByGene::new(self.data, model, &self.log_capture, progress)?;
            // Genes need only be a little nearer to their optimum than the cells will be next.
            let tolerance = last_move.max(TOLERANCE) / 50.0;
            let settled = genes::optimize(
                &likelihood,
                model,
                &mut self.points,
                &mut self.odds_prior,
                tolerance,
                progress,
            )?;
            let arrived = pace.arrived(last_move)?;
            match self.capture {
                Capture::Learned(prior) if !arrived && self.sweeps < last_sweep => {
                    last_move = self.move_cells(model, prior, progress)?;
                }
                _ => {
                    return Ok(self.result(
                        model,
                        likelihood.log_likelihood(&self.points),
                        arrived && settled,
                    ));
                }
            }
        }
    }

    fn move_cells(
        &mut self,
        model: Model,
        prior: CapturePrior<'_>,
        progress: Progress<'_>,
    ) -> Result<f64> {
        let likelihood = ByCell::new(self.data, model, &self.points, &self.log_capture, progress)?;
        let centre = Some(self.odds_prior.centre);
        let outcome = cells::optimize(&likelihood, prior, &mut self.log_capture, centre, progress)?;
        self.odds_prior.centre += outcome.shift;
        self.points.iter_mut().for_each(|point| point[ODDS] += outcome.shift);
        Ok(outcome.largest_move)
    }

    fn result(&self, model: Model, log_likelihood: f64, converged: bool) -> Fit {
        let column = |coordinate: usize, natural: fn(f64) -> f64, unfitted: f64| {
            let mut values = vec![unfitted; self.data.n_genes()];
            for (histogram, point) in self.data.histograms.iter().zip(&self.points) {
                values[histogram.gene] = natural(point[coordinate]);
            }
            values
        };
        let genes = Genes {
            shape: column(SHAPE, f64::exp, 0.0),
            odds: column(ODDS, f64::exp, self.odds_prior.centre.exp()),
            gate: model.gated.then(|| column(GATE, logistic, 0.0)),
        };
        let capture = match self.capture {
            Capture::Known(capture) => capture.to_vec(),
            Capture::Learned(_) => self.log_capture.iter().map(|z| z.exp()).collect(),
        };
        Fit { genes, capture, log_likelihood, sweeps: self.sweeps, converged }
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
