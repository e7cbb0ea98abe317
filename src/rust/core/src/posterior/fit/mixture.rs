//! Mixtures, by EM. Each component has its own genes; a whole cell belongs to one, and keeps its capture.
//!
//! The M step is the plain fit's sweep, with the cells weighted by their responsibilities.

use std::slice::from_ref;

use ndarray::{Array2, Axis};

use super::clusters::cluster;
use super::membership::{Scores, normalize};
use super::{
    Capture, CapturePrior, Climb, FIRST_LOGIT_GATE, FIRST_TAILS, Fit, FitOptions, cells,
    centre_prior, component, fit, in_stages,
};
use crate::counts::Counts;
use crate::newton::Bend;
use crate::posterior::likelihood::{
    ByCell, ByGene, Data, Model, ODDS, SHAPE, nodes_around, with_parts,
};
use crate::posterior::{Parameters, Responsibilities};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

const MAX_SWEEPS: usize = 200;
/// EM ends when a sweep moves no more than this share of the cells between components, and moves the
/// captures by no more than this on average.
const TOLERANCE: f64 = 5e-4;

/// Where the components come from.
#[derive(Debug, Clone, Copy)]
pub enum Start<'a> {
    Clusters {
        seed: u64,
        /// With more cells, the axes of the PCA come from a sample of this many.
        exact_cells: usize,
    },
    /// Each cell's component; a number beyond the last means that it is not known. A label adds
    /// `confidence` to its component's log odds throughout.
    Labels { labels: &'a [u32], confidence: f64 },
}

pub fn fit_mixture(
    counts: &dyn Counts,
    options: &FitOptions<'_>,
    n_components: usize,
    start: Start<'_>,
    progress: Progress<'_>,
) -> Result<Fit> {
    Error::unless(n_components > 0, "components")?;
    let model = Model { gated: false, tailed: false, ..options.model };
    let pooled = fit(counts, &FitOptions { model, ..*options }, progress.part(0.05))?;
    let genes = &pooled.parameters.components[0].genes;
    let data = Data::new(counts, |gene, _| genes.shape[gene] > 0.0, progress.uncounted())?;

    let (labels, confidence) = match start {
        Start::Labels { labels, confidence } => {
            (labels.iter().map(|&label| label as usize).collect(), confidence)
        }
        Start::Clusters { seed, exact_cells } => {
            let informs = |&gene: &usize| options.capture_genes.is_none_or(|informs| informs[gene]);
            let genes: Vec<usize> = data.genes().filter(informs).collect();
            let (key, totals) = (Key::new(seed, Purpose::Components).at(0), &data.cell_totals);
            let progress = progress.part(0.05);
            (cluster(counts, &genes, totals, n_components, exact_cells, key, progress)?, 0.0)
        }
    };
    Error::unless(labels.len() == counts.n_cells(), "labels")?;
    Error::unless(labels.iter().any(|&label| label < n_components), "labels")?;
    let responsibilities = Array2::from_shape_fn((labels.len(), n_components), |(cell, k)| {
        f64::from(labels[cell] == k)
    });

    let point = |gene| {
        let point = genes.point(gene);
        [point[SHAPE], point[ODDS], FIRST_LOGIT_GATE, FIRST_TAILS.centre]
    };
    let climb = Climb::new(data.genes().map(point).collect(), pooled.priors[0]);
    let capture = &pooled.parameters.capture;
    let mut state = State {
        counts,
        data: &data,
        // Captures that come from some of the genes stay as those genes left them.
        capture: options.capture_genes.map_or(options.capture, |_| Capture::Known(capture)),
        log_capture: capture.iter().map(|capture| capture.ln()).collect(),
        components: vec![climb; n_components],
        bonus: &responsibilities * confidence,
        responsibilities,
        sweeps: 0,
    };
    in_stages(options.model, progress.part(0.9), |model, progress| state.sweep(model, progress))
}

struct State<'a> {
    counts: &'a dyn Counts,
    data: &'a Data<'a>,
    capture: Capture<'a>,
    log_capture: Vec<f64>,
    components: Vec<Climb>,
    responsibilities: Responsibilities,
    /// What the labels add to the log odds.
    bonus: Array2<f64>,
    sweeps: usize,
}

impl State<'_> {
    fn sweep(&mut self, model: Model, counted: Progress<'_>) -> Result<Fit> {
        let (progress, n_cells) = (counted.uncounted(), self.log_capture.len() as f64);
        let (mut last_move, mut left) = (1.0, 1.0);
        let last_sweep = self.sweeps + MAX_SWEEPS;
        loop {
            self.sweeps += 1;
            let settled = self.move_genes(model, f64::max(last_move, TOLERANCE), progress)?;
            let weights = self.responsibilities.sum_axis(Axis(0)) / self.responsibilities.sum();
            let components: Vec<_> = self
                .components
                .iter()
                .map(|genes| &genes.points[..])
                .zip(weights.to_vec())
                .collect();
            let scores = Scores::new(self.data, model, &components, &self.log_capture, progress)?;
            let (responsibilities, _) = normalize(&scores.log_joint + &self.bonus);
            let moved = (&responsibilities - &self.responsibilities).abs().sum() / (2.0 * n_cells);
            self.responsibilities = responsibilities;

            let arrived = moved.max(last_move) < TOLERANCE;
            if arrived || self.sweeps == last_sweep {
                counted.advance(left)?;
                let components = (self.components.iter().zip(weights))
                    .map(|(genes, weight)| component(self.data, model, genes, weight))
                    .collect();
                let capture = self.capture.at(&self.log_capture);
                return Ok(Fit {
                    parameters: Parameters { components, capture },
                    priors: self.components.iter().map(|genes| genes.priors).collect(),
                    responsibilities: self.responsibilities.clone(),
                    log_likelihood: normalize(scores.log_joint).1,
                    sweeps: self.sweeps,
                    converged: arrived && settled,
                });
            }
            last_move = match self.capture {
                Capture::Learned(prior) => self.move_cells(&scores.by_cell, prior, progress)?,
                Capture::Known(_) => moved,
            };
            // The number of sweeps is not known, so each counts for a part of what is left.
            counted.advance(0.1 * left)?;
            left *= 0.9;
        }
    }

    fn move_genes(&mut self, model: Model, tolerance: f64, progress: Progress<'_>) -> Result<bool> {
        let nodes = nodes_around(&self.log_capture, model)?;
        let genes: Vec<usize> = self.data.genes().collect();
        with_parts(self.counts, &genes, self.responsibilities.view(), progress, |parts| {
            let mut settled = true;
            for (part, genes) in parts.iter().zip(&mut self.components) {
                let log_capture = part.pick(&self.log_capture);
                let likelihood =
                    ByGene::new(&part.data, model, from_ref(&nodes), &log_capture, progress)?;
                settled &= genes.optimize(&likelihood, model, tolerance, progress)?;
            }
            Ok(settled)
        })
    }

    /// Returns the mean size of the moves.
    fn move_cells(
        &mut self,
        by_cell: &[ByCell],
        prior: CapturePrior<'_>,
        progress: Progress<'_>,
    ) -> Result<f64> {
        let before = self.log_capture.clone();
        let blend = ByCell::blend(by_cell, self.responsibilities.view());
        cells::optimize(&blend, prior, &mut self.log_capture, None, progress)?;

        // Each component has a ridge of its own: its θ up, and its cells' captures down.
        let shifts: Vec<f64> = (by_cell.iter().enumerate())
            .map(|(component, own)| self.ridge_step(component, own, &blend, prior))
            .collect();
        for (genes, &shift) in self.components.iter_mut().zip(&shifts) {
            genes.shift_odds(shift);
        }
        let lowered = self.responsibilities.dot(&ndarray::aview1(&shifts));
        self.log_capture.iter_mut().zip(lowered).for_each(|(z, by)| *z = (*z - by).min(*z / 2.0));
        let moves = self.log_capture.iter().zip(&before).map(|(now, before)| (now - before).abs());
        Ok(moves.sum::<f64>() / before.len() as f64)
    }

    /// Newton's step along one component's ridge. Cells that it shares with another hold it back.
    fn ridge_step(
        &self,
        component: usize,
        own: &ByCell,
        blend: &ByCell,
        prior: CapturePrior<'_>,
    ) -> f64 {
        let mut total = centre_prior(self.components[component].priors.odds.centre).1;
        let mut least: f64 = -0.5;
        for (cell, &share) in self.responsibilities.column(component).iter().enumerate() {
            let z = self.log_capture[cell];
            let (own, prior) = (own.bend(cell, z), prior.bend(cell, z));
            total = total
                + Bend {
                    slope: share * (own.slope - blend.bend(cell, z).slope - prior.slope),
                    curvature: share * (prior.curvature + (1.0 - share) * own.curvature.max(0.0)),
                };
            // No capture may go more than half of the way to 1.
            least = least.max(z / (2.0 * share));
        }
        (total.slope / total.curvature).clamp(least, 0.5)
    }
}
