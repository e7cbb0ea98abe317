//! The likelihood of all eight models, at a cost that does not grow with genes x cells.
//!
//! With z = ln ν and h = ln(1 + θ e^z), an entry contributes
//!
//! ```text
//! ln Γ(r + u) - ln Γ(r) - ln u!  +  u (ln θ + z - h)  -  r h
//!     - softplus(γ)  +  [u = 0] softplus(γ + r h)             (gated models; γ = logit π)
//! ```
//!
//! The gamma functions need only each gene's histogram. All the rest is smooth in z, so it is
//! interpolated from a few nodes. One product with the sparse counts then reduces the data to a few
//! numbers for each gene ([`ByGene`]) or for each cell ([`ByCell`]), and either can be maximised
//! without another look at the counts. With one θ and no gate, not even that product is needed.

mod by_cell;
mod by_gene;
mod chebyshev;
mod histogram;
#[cfg(test)]
mod tests;

use std::f64::consts::PI;

pub use by_cell::ByCell;
pub use by_gene::{ByGene, Expansion};
use chebyshev::Chebyshev;
use histogram::{Histogram, histograms};

use super::Genes;
use crate::counts::{Counts, scan};
use crate::{Error, Progress, Result};

/// A gene's parameters where they are fitted: ln r, ln θ and logit π.
pub type Point = [f64; 3];
pub const SHAPE: usize = 0;
pub const ODDS: usize = 1;
pub const GATE: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Model {
    pub gated: bool,
    /// All genes have the same θ.
    pub shared_odds: bool,
}

/// The counts of the genes that take part, and the statistics that no parameter changes.
pub struct Data<'a> {
    counts: &'a dyn Counts,
    pub histograms: Vec<Histogram>,
    /// Each cell's total over those genes.
    pub cell_totals: Vec<f64>,
}

impl<'a> Data<'a> {
    /// `wanted(gene, is_empty)` picks the genes.
    pub fn new(
        counts: &'a dyn Counts,
        wanted: impl Fn(usize, bool) -> bool,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let histograms = histograms(counts, wanted, progress.part(0.7))?;
        let mut takes_part = vec![0.0; counts.n_genes()];
        histograms.iter().for_each(|histogram| takes_part[histogram.gene] = 1.0);
        let mut cell_totals = vec![0.0; counts.n_cells()];
        scan::by_cell(counts, &mut cell_totals, progress.part(0.3), |_, entries, total| {
            total[0] = entries.iter().map(|(gene, value)| value * takes_part[gene]).sum();
        })?;
        Ok(Self { counts, histograms, cell_totals })
    }

    /// All genes, whether they take part or not.
    pub fn n_genes(&self) -> usize {
        self.counts.n_genes()
    }

    /// The genes that `genes` says are expressed, with their model and their points.
    pub fn of_known(
        counts: &'a dyn Counts,
        genes: &Genes,
        progress: Progress<'_>,
    ) -> Result<(Self, Model, Vec<Point>)> {
        genes.check(counts.n_genes())?;
        let data = Self::new(counts, |gene, _| genes.shape[gene] > 0.0, progress)?;
        let point = |&Histogram { gene, .. }: &Histogram| {
            let gate = genes.gate.as_ref().map_or(0.0, |gate| gate[gene]);
            // Gates of 0 and 1 are allowed. At these limits they are the same to double precision.
            [
                genes.shape[gene].ln(),
                genes.odds[gene].ln(),
                (gate / (1.0 - gate)).ln().clamp(-700.0, 40.0),
            ]
        };
        let points = data.histograms.iter().map(point).collect();
        Ok((data, Model { gated: genes.gate.is_some(), shared_odds: false }, points))
    }
}

/// Nodes that cover `log_capture`, and leave each cell room to move before new ones are needed.
fn nodes_around(log_capture: &[f64], model: Model) -> Result<Chebyshev> {
    const ROOM: f64 = 0.4;
    /// The gate's term is singular where γ + r h = iπ, which is this near for gates down to 5%. A
    /// smaller gate is nearer still, but then the term is negligible wherever zeros are seen.
    const GATED_CLEARANCE: f64 = 0.8;
    Error::unless(!log_capture.is_empty() && log_capture.iter().all(|z| z.is_finite()), "capture")?;
    let low = log_capture.iter().copied().fold(f64::INFINITY, f64::min);
    let high = log_capture.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    Ok(Chebyshev::new((low - ROOM, high + ROOM), if model.gated { GATED_CLEARANCE } else { PI }))
}

/// ln P(counts | parameters), over the genes whose shape is not zero.
pub fn log_likelihood(
    counts: &dyn Counts,
    genes: &Genes,
    capture: &[f64],
    progress: Progress<'_>,
) -> Result<f64> {
    Error::unless(capture.len() == counts.n_cells(), "capture")?;
    let (data, model, points) = Data::of_known(counts, genes, progress.part(0.5))?;
    let log_capture: Vec<f64> = capture.iter().map(|capture| capture.ln()).collect();
    Ok(ByGene::new(&data, model, &log_capture, progress.part(0.5))?.log_likelihood(&points))
}
