//! Whole counts from fractional ones.

use rayon::prelude::*;

use super::survey::WHOLE_TOLERANCE;
use super::{Counts, Csc};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// Writes each stored value of `counts` to `rounded`, rounded up with probability equal to its
/// fraction. Plain rounding would undo much of an ambient correction; this keeps every expectation.
pub fn round_unbiased(
    counts: &Csc<'_>,
    seed: u64,
    mut rounded: &mut [f64],
    progress: Progress<'_>,
) -> Result<()> {
    let cells: Vec<usize> = (0..counts.n_cells()).collect();
    let block = counts.read(&cells, 0..counts.n_genes())?;
    let mut jobs = Vec::with_capacity(cells.len());
    for entries in block.cells() {
        let own = rounded.split_off_mut(..entries.values.len()).ok_or(Error::Invalid("rounded"))?;
        jobs.push((entries, own));
    }
    let key = Key::new(seed, Purpose::Rounding);
    jobs.into_par_iter().enumerate().try_for_each(|(cell, (entries, rounded))| {
        let key = key.at(cell);
        for ((gene, value), rounded) in entries.iter().zip(rounded) {
            let is_whole = (value - value.round()).abs() <= WHOLE_TOLERANCE;
            *rounded = (value + if is_whole { 0.5 } else { key.at(gene).uniform() }).floor();
        }
        progress.advance(1.0 / cells.len() as f64)
    })
}
