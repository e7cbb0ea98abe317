//! The uncertainty of the parameters: Laplace's approximation, SVI and NUTS, on one log posterior.
//!
//! The priors that were learned across genes stay as the fit left them, and so do a mixture's weights
//! and responsibilities.

mod diagnostics;
mod guide;
mod joint;
mod laplace;
mod layout;
mod nuts;
mod svi;
#[cfg(test)]
mod tests;
mod triangles;

pub use diagnostics::Diagnostics;
pub use guide::Guide;
use joint::Joint;
pub use layout::Layout;
use ndarray::ArrayView2;
pub use nuts::Chains;
pub use svi::Variational;
pub use triangles::Triangles;

use super::likelihood::with_parts;
use super::{CapturePrior, GenePriors};
use crate::counts::Counts;
use crate::random::Key;
use crate::{Error, Progress, Result};

/// A fit at its mode.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub layout: &'a Layout,
    pub priors: &'a [GenePriors],
    pub responsibilities: ArrayView2<'a, f64>,
    /// Not used if the layout holds the captures fixed.
    pub capture_prior: CapturePrior<'a>,
}

impl Problem<'_> {
    fn with_joint<T>(
        self,
        counts: &dyn Counts,
        progress: Progress<'_>,
        work: impl FnOnce(&Joint<'_>) -> Result<T>,
    ) -> Result<T> {
        let Self { layout, priors, responsibilities, capture_prior } = self;
        Error::unless(layout.dim() == (counts.n_genes(), counts.n_cells()), "counts")?;
        Error::unless(priors.len() == layout.n_components(), "priors")?;
        Error::unless(responsibilities.ncols() == priors.len(), "responsibilities")?;
        let progress = progress.uncounted();
        with_parts(counts, &layout.genes, responsibilities, progress, |parts| {
            work(&Joint::new(layout, parts, priors, capture_prior, progress)?)
        })
    }
}

/// The approximation around the mode. It is deterministic.
pub fn laplace(counts: &dyn Counts, problem: Problem<'_>, progress: Progress<'_>) -> Result<Guide> {
    problem.with_joint(counts, progress, |joint| laplace::approximate(joint, 0, progress))
}

/// Maximises the evidence lower bound over guides that couple genes and cells in `rank` directions.
pub fn svi(
    counts: &dyn Counts,
    problem: Problem<'_>,
    rank: usize,
    steps: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Variational> {
    problem.with_joint(counts, progress, |joint| {
        let start = laplace::approximate(joint, rank, progress.part(0.05))?;
        svi::optimize(joint, start, rank, steps, key, progress.part(0.95))
    })
}

/// Fills `samples` with positions in the layout: all of the first chain's, then the next chain's.
pub fn nuts(
    counts: &dyn Counts,
    problem: Problem<'_>,
    chains: Chains,
    key: Key,
    samples: &mut [f64],
    progress: Progress<'_>,
) -> Result<Diagnostics> {
    problem.with_joint(counts, progress, |joint| {
        let metric = laplace::approximate(joint, 0, progress.part(0.01))?;
        nuts::sample(joint, &metric, chains, key, samples, progress.part(0.99))
    })
}
