//! The counts as each component of a mixture sees them: every cell weighted by its responsibility.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::{Data, pick};
use crate::counts::{CellSubset, Counts};
use crate::{Error, Progress, Result};

/// A cell with a smaller responsibility is left out. Most cells then take part in one component.
const NEGLIGIBLE: f64 = 1e-6;

pub struct Part<'a> {
    pub data: Data<'a>,
    /// The cells of `data`, among all.
    pub cells: &'a [usize],
}

impl Part<'_> {
    /// This part's entries of a vector that has one for every cell.
    pub fn pick(&self, values: &[f64]) -> Vec<f64> {
        pick(values, self.cells)
    }
}

/// Calls `work` with a part for each column of `responsibilities`, over `genes`, which must rise.
pub fn with_parts<T>(
    counts: &dyn Counts,
    genes: &[usize],
    responsibilities: ArrayView2<'_, f64>,
    progress: Progress<'_>,
    work: impl FnOnce(&[Part<'_>]) -> Result<T>,
) -> Result<T> {
    Error::unless(responsibilities.nrows() == counts.n_cells(), "responsibilities")?;
    let members: Vec<(Vec<usize>, Vec<f64>)> = (responsibilities.columns().into_iter())
        .map(|shares| {
            shares.iter().copied().enumerate().filter(|&(_, share)| share > NEGLIGIBLE).unzip()
        })
        .collect();
    let subsets: Vec<CellSubset<'_>> =
        members.iter().map(|(cells, _)| CellSubset::new(counts, cells)).collect::<Result<_>>()?;
    let parts = subsets.par_iter().zip(&members).map(|(counts, (cells, weights))| {
        let wanted = |gene, _| genes.binary_search(&gene).is_ok();
        Ok(Part { data: Data::weighted(counts, weights.clone(), wanted, progress)?, cells })
    });
    work(&parts.collect::<Result<Vec<_>>>()?)
}
