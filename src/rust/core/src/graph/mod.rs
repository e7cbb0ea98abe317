//! The one graph builder, and what is done with its graphs: walks, and smoothing.

mod edges;
pub(crate) mod memory;
mod smooth;
mod sources;
#[cfg(test)]
mod tests;
mod view;
mod walk;
mod weights;

use sprs::CsMatI;

pub(crate) use edges::Edges;
pub use smooth::{Normalization, Smoother};
pub(crate) use sources::{Sources, mark_neighbors, tour};
pub use view::{GraphView, Neighborhood};
pub(crate) use walk::Walk;
pub use walk::power_coefficients;
pub(crate) use weights::{Scratch, Weights};

use crate::{Error, Result};

/// A transition matrix, by rows: each cell's weights on other cells, which sum to 1.
pub type Graph = CsMatI<f64, u32>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// exp(-(distance / bandwidth)^decay). The bandwidth is the mean distance of the neighbour's own
    /// list or, if `global`, of all lists.
    Distances {
        global: bool,
    },
    /// UMAP's fuzzy union, to the power `decay`.
    Connectivities,
    Unweighted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kernel {
    /// Neighbours of each cell, not counting itself.
    pub others: usize,
    pub mode: Mode,
    pub decay: f64,
    /// Use rownorm(B + B') in place of B.
    pub symmetrize: bool,
}

fn from_rows(rows: impl Iterator<Item = Result<Vec<(u32, f64)>>>) -> Result<Graph> {
    let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
    for row in rows {
        entries.extend(row?);
        starts.push(u32::try_from(entries.0.len()).map_err(|_| Error::Invalid("k"))?);
    }
    entries.0.shrink_to_fit();
    entries.1.shrink_to_fit();
    let n_cells = starts.len() - 1;
    Ok(Graph::new((n_cells, n_cells), starts, entries.0, entries.1))
}

/// The transition matrix of non-negative affinities: each cell's own is dropped and the rest
/// normalised. Every cell must have a neighbour.
pub fn from_affinities(affinities: GraphView<'_>) -> Result<Graph> {
    from_rows((0..affinities.n_cells()).map(|cell| {
        let around = affinities.of(cell)?;
        let others = || around.iter().filter(|&(other, &weight)| other != cell && weight > 0.0);
        let total: f64 = others().map(|(_, weight)| weight).sum();
        Error::unless(total > 0.0, "graph")?;
        Error::unless_finite(
            &[total],
            "the affinities of a cell add up to more than a number can hold",
        )?;
        Ok(others().map(|(other, weight)| (other as u32, weight / total)).collect())
    }))
}
