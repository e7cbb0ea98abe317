//! The likelihood of every model, at a cost that does not grow with genes x cells.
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
//! Heavy tails have other terms, in [`tails`], and are interpolated likewise.

mod by_cell;
mod by_gene;
mod chebyshev;
mod histogram;
mod parts;
pub mod tails;
#[cfg(test)]
mod tests;

use std::f64::consts::PI;

pub use by_cell::{ByCell, constant_terms};
pub use by_gene::{ByGene, Expansion, Order};
pub use chebyshev::{Chebyshev, share_out};
use histogram::{Histogram, histograms};
pub use parts::{Part, with_parts};

use crate::counts::{Counts, scan};
use crate::{Error, Progress, Result};

/// A gene's parameters where they are fitted: ln r, ln θ, logit π, and the inverse softplus of ω.
pub type Point = [f64; COORDINATES];
pub const COORDINATES: usize = 4;
pub const SHAPE: usize = 0;
pub const ODDS: usize = 1;
pub const GATE: usize = 2;
pub const TAIL: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Model {
    pub gated: bool,
    /// The beta negative binomial, in place of the negative binomial.
    pub tailed: bool,
    /// All genes have the same θ.
    pub shared_odds: bool,
}

impl Model {
    /// The coordinates of a [`Point`] that are a gene's own.
    pub(super) fn free(self) -> [bool; COORDINATES] {
        [true, !self.shared_odds, self.gated, self.tailed]
    }

    /// How far the likelihood's singularities in z lie from the real line. The gate's term has them
    /// where γ + r h = iπ, which is this near for gates down to 5%. A smaller gate is nearer still, but
    /// then the term is negligible wherever zeros are seen.
    fn clearance(self) -> f64 {
        if self.gated { 0.8 } else { PI }
    }
}

/// The counts of the genes that take part, and the statistics that no parameter changes.
pub struct Data<'a> {
    counts: &'a dyn Counts,
    /// How much each cell counts for in the histograms and in [`ByGene`].
    pub weights: Vec<f64>,
    pub histograms: Vec<Histogram>,
    /// Each gene's place in `histograms`, or beyond their end.
    places: Vec<u32>,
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
        Self::weighted(counts, vec![1.0; counts.n_cells()], wanted, progress)
    }

    fn weighted(
        counts: &'a dyn Counts,
        weights: Vec<f64>,
        wanted: impl Fn(usize, bool) -> bool,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let histograms = histograms(counts, &weights, wanted, progress.part(0.7))?;
        let mut places = vec![u32::MAX; counts.n_genes()];
        (0..).zip(&histograms).for_each(|(place, histogram)| places[histogram.gene] = place);
        let takes_part: Vec<f64> = places.iter().map(|&at| f64::from(at != u32::MAX)).collect();
        let mut cell_totals = vec![0.0; counts.n_cells()];
        scan::by_cell(counts, &mut cell_totals, progress.part(0.3), |_, entries, total| {
            total[0] = entries.iter().map(|(gene, value)| value * takes_part[gene]).sum();
        })?;
        Ok(Self { counts, weights, histograms, places, cell_totals })
    }

    /// All genes, whether they take part or not.
    pub fn n_genes(&self) -> usize {
        self.counts.n_genes()
    }

    /// The genes that take part.
    pub fn genes(&self) -> impl Iterator<Item = usize> {
        self.histograms.iter().map(|histogram| histogram.gene)
    }

    /// The place of an entry's histogram, and its level there; nothing if its gene takes no part.
    #[inline(always)]
    fn locate(&self, gene: usize, count: f64) -> Option<(usize, usize)> {
        let place = self.places[gene] as usize;
        self.histograms.get(place).map(|histogram| (place, histogram.level_of(count)))
    }
}

/// Nodes for finding a mode. They leave each cell room to move before new ones are needed.
pub fn nodes_around(log_capture: &[f64], model: Model) -> Result<Chebyshev> {
    Ok(Chebyshev::new(span(log_capture, 0.4)?, model.clearance(), 1e-8))
}

/// Nodes for one evaluation, whose error need only be far below the posterior's own spread.
///
/// Where the cells are many, the sparse products outweigh the work at the nodes. The range is then cut
/// into pieces, so that an entry touches only the nodes of its cell's piece: one cache line.
pub fn pieces_over(log_capture: &[f64], model: Model) -> Result<Vec<Chebyshev>> {
    const MANY_CELLS: usize = 400;
    const ERROR: f64 = 1e-6;
    let range = span(log_capture, 0.02)?;
    Ok(match log_capture.len() {
        MANY_CELLS.. => Chebyshev::in_pieces(range, model.clearance(), ERROR),
        _ => vec![Chebyshev::new(range, model.clearance(), ERROR)],
    })
}

fn span(log_capture: &[f64], room: f64) -> Result<(f64, f64)> {
    Error::unless(!log_capture.is_empty(), "capture")?;
    Error::unless_finite(log_capture, "the capture of a cell is zero or not finite")?;
    let low = log_capture.iter().copied().fold(f64::INFINITY, f64::min);
    let high = log_capture.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    Ok((low - room, high + room))
}

/// The entries of `values` at `positions`.
fn pick(values: &[f64], positions: &[usize]) -> Vec<f64> {
    positions.iter().map(|&position| values[position]).collect()
}
