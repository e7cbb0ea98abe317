//! Parallel sums over blocks of cells, whose bits do not depend on the threads.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::{Progress, Result};

/// Cells per task.
pub const BLOCK_CELLS: usize = 64;

/// Does the `tasks` in parallel and merges their results in order. It takes a few at a time, so that
/// the results are never all held twice.
pub fn in_order<T: Sync, R: Send>(
    tasks: &[T],
    progress: Progress<'_>,
    work: impl Fn(&T) -> Result<R> + Sync,
    mut merge: impl FnMut(&T, R),
) -> Result<()> {
    let work = |task| progress.advance(1.0 / tasks.len() as f64).and_then(|()| work(task));
    for tasks in tasks.chunks(16.max(4 * rayon::current_num_threads())) {
        let results = tasks.par_iter().map(work).collect::<Result<Vec<_>>>()?;
        tasks.iter().zip(results).for_each(|(task, result)| merge(task, result));
    }
    Ok(())
}

/// For sums that are made of rows.
pub fn add_rows<T: Pod>(sums: &mut [T], terms: &[T]) {
    let (sums, terms): (&mut [f32], &[f32]) = (cast_slice_mut(sums), cast_slice(terms));
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
