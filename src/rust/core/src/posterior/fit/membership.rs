//! The cells at fixed genes: how probable each is, the component it belongs to, and its capture.

use ndarray::{Array2, Zip};

use super::{Capture, CapturePrior, MAX_SWEEPS, Pace, cells, check_capture, first_log_capture};
use crate::counts::Counts;
use crate::posterior::likelihood::{
    ByCell, Data, Model, ODDS, Point, SHAPE, constant_terms, nodes_around,
};
use crate::posterior::{Component, Responsibilities, expressed_genes};
use crate::{Error, Progress, Result};

/// Each component's likelihood of every cell.
pub struct Scores {
    pub by_cell: Vec<ByCell>,
    /// Cells x components, at the captures that they were made for, with the components' weights.
    pub log_joint: Array2<f64>,
}

impl Scores {
    pub fn new(
        data: &Data<'_>,
        model: Model,
        components: &[(&[Point], f64)],
        log_capture: &[f64],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let nodes = nodes_around(log_capture, model)?;
        let progress = progress.part(0.5 / components.len() as f64);
        let mut log_joint = Array2::zeros((log_capture.len(), components.len()));
        let mut by_cell = Vec::new();
        for (&(points, weight), mut column) in components.iter().zip(log_joint.columns_mut()) {
            let likelihood = ByCell::new(data, model, &nodes, points, progress)?;
            let constants = constant_terms(data, model, points, progress)?;
            for (cell, score) in column.iter_mut().enumerate() {
                *score =
                    likelihood.evaluate(cell, log_capture[cell]).0 + constants[cell] + weight.ln();
            }
            by_cell.push(likelihood);
        }
        Ok(Self { by_cell, log_joint })
    }
}

/// Bayes' rule on each row, and the sum of the rows' log-probabilities.
pub fn normalize(mut log_joint: Array2<f64>) -> (Responsibilities, f64) {
    let mut log_likelihood = 0.0;
    Zip::from(log_joint.rows_mut()).for_each(|mut row| {
        let top = row.fold(f64::NEG_INFINITY, |top, &score| top.max(score));
        row.mapv_inplace(|score| (score - top).exp());
        let total = row.sum();
        row /= total;
        log_likelihood += top + total.ln();
    });
    (log_joint, log_likelihood)
}

/// Parameters that are taken as they are, with the counts of the genes that they say are expressed.
struct Given<'a> {
    data: Data<'a>,
    model: Model,
    components: Vec<(Vec<Point>, f64)>,
}

impl<'a> Given<'a> {
    fn new(counts: &'a dyn Counts, given: &[Component], progress: Progress<'_>) -> Result<Self> {
        let expressed = expressed_genes(given, counts.n_genes())?;
        let points = |Component { genes, weight }: &Component| {
            (expressed.iter().map(|&gene| genes.point(gene)).collect(), *weight)
        };
        Ok(Self {
            data: Data::new(counts, |gene, _| given[0].genes.shape[gene] > 0.0, progress)?,
            model: given[0].genes.model(false),
            components: given.iter().map(points).collect(),
        })
    }

    fn score(&self, log_capture: &[f64], progress: Progress<'_>) -> Result<Scores> {
        let components: Vec<_> =
            self.components.iter().map(|(points, weight)| (&points[..], *weight)).collect();
        Scores::new(&self.data, self.model, &components, log_capture, progress)
    }
}

/// The cells' responsibilities, and ln P(counts | parameters) over the genes whose shape is not zero.
pub fn assign(
    counts: &dyn Counts,
    components: &[Component],
    capture: &[f64],
    progress: Progress<'_>,
) -> Result<(Responsibilities, f64)> {
    Error::unless(capture.len() == counts.n_cells(), "capture")?;
    let given = Given::new(counts, components, progress.part(0.3))?;
    let log_capture: Vec<f64> = capture.iter().map(|capture| capture.ln()).collect();
    Ok(normalize(given.score(&log_capture, progress.part(0.7))?.log_joint))
}

/// The most probable capture of each cell, given the genes.
pub fn estimate_capture(
    counts: &dyn Counts,
    components: &[Component],
    prior: CapturePrior<'_>,
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    check_capture(Capture::Learned(prior), counts.n_cells())?;
    let given = Given::new(counts, components, progress.part(0.2))?;
    let molecules = |(points, weight): &(Vec<Point>, f64)| {
        weight * points.iter().map(|point| (point[SHAPE] + point[ODDS]).exp()).sum::<f64>()
    };
    let molecules = given.components.iter().map(molecules).sum::<f64>().max(1.0);
    let mut log_capture =
        first_log_capture(given.data.cell_totals.iter().map(|total| total.max(1.0) / molecules));
    let mut pace = Pace::new(progress.part(0.8));
    for _ in 0..MAX_SWEEPS {
        let Scores { by_cell, log_joint } = given.score(&log_capture, progress.uncounted())?;
        let likelihood = ByCell::blend(&by_cell, normalize(log_joint).0.view());
        let outcome = cells::optimize(&likelihood, prior, &mut log_capture, None, progress)?;
        if pace.arrived(outcome.largest_move)? {
            break;
        }
    }
    Ok(log_capture.iter().map(|z| z.exp()).collect())
}
