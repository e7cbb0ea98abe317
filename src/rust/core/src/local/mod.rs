//! The posterior whose prior comes from each cell's neighbours.
//!
//! A count is Poisson around an expected count, whose prior is a mixture of two Gammas with a common
//! mean. That mean is a weighted sum of several estimates, none of which uses the count itself. Genes
//! are dealt into folds, and a fold's neighbours are found from the other folds' genes, so a count
//! does not choose its own neighbours either. Groups, a calibration and rare programs then correct it.

mod bins;
mod calibration;
mod correct;
mod denoise;
mod embed;
mod estimates;
mod fit;
mod groups;
mod memory;
mod near_repeats;
mod pool;
mod pooling;
mod prior;
mod programs;
mod refit;
mod regions;
mod shape;
mod tasks;
#[cfg(test)]
mod tests;
mod update;
mod weights;

use ndarray::ArrayView2;

pub use denoise::{Block, Local};
pub use fit::{Embedding, Fit, FittedFold, Options, fit};
pub use groups::{Groups, Level};
pub use memory::fit_need;
pub use prior::{Corrections, Prior};
pub use programs::{Program, Raises};

use crate::counts::Counts;
use crate::graph::GraphView;
use crate::{Error, Result};

/// The near neighbours and the wide.
const GRAPHS: usize = 2;
/// How many leading components each regression uses. Weak genes lean on the short ones.
const REGRESSIONS: [usize; 3] = [7, 15, usize::MAX];
/// The gene's mean, then the graphs, then the regressions.
pub const ESTIMATES: usize = 1 + GRAPHS + REGRESSIONS.len();

/// How the cells lie, as the genes outside one fold see them.
pub struct Fold<'a> {
    /// A transition matrix.
    pub near: GraphView<'a>,
    /// The same number of other cells for each cell. So many gain nothing from weights.
    pub wide: &'a [u32],
    /// Cells x terms: the constant and the components, times the root of each cell's share of the
    /// depth, made orthonormal in that order.
    pub basis: ArrayView2<'a, f64>,
}

impl Fold<'_> {
    /// Checked as they are read, like the near neighbours.
    fn wide_of(&self, cell: usize) -> Result<&[u32]> {
        let (n_cells, len) = (self.basis.nrows(), self.wide.len());
        let others = &self.wide[cell * (len / n_cells)..][..len / n_cells];
        let last = others.iter().copied().fold(0, u32::max);
        Error::unless((last as usize) < n_cells, "wide").map(|()| others)
    }
}

/// All that the estimates are made from, for the cells of one block.
pub struct Neighborhoods<'a> {
    pub counts: &'a dyn Counts,
    /// Each cell's share of the total depth.
    pub shares: &'a [f64],
    pub folds: Vec<Fold<'a>>,
    pub fold_of: &'a [u32],
    /// Genes x terms: counts over the root of the share, projected on the basis of the gene's fold.
    /// The first term is the gene's total.
    pub slopes: ArrayView2<'a, f64>,
}

impl Neighborhoods<'_> {
    fn check(&self) -> Result<()> {
        let (n_genes, n_cells) = (self.counts.n_genes(), self.counts.n_cells());
        let terms = self.slopes.ncols();
        Error::unless(self.shares.len() == n_cells, "shares")?;
        Error::unless(self.slopes.nrows() == n_genes && terms > 0, "slopes")?;
        Error::unless(self.folds.iter().all(|fold| fold.basis.dim() == (n_cells, terms)), "basis")?;
        let fits = |fold: &Fold<'_>| {
            fold.near.n_cells() == n_cells
                && !fold.wide.is_empty()
                && fold.wide.len().is_multiple_of(n_cells)
        };
        Error::unless(self.folds.iter().all(fits), "folds")?;
        let known = |&fold: &u32| (fold as usize) < self.folds.len();
        Error::unless(self.fold_of.len() == n_genes && self.fold_of.iter().all(known), "foldOf")
    }
}
