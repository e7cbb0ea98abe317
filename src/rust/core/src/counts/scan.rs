//! The two parallel passes over all counts. In both, each sum runs in the order of the matrix, so
//! the bits do not depend on the number of threads or on the storage.

use rayon::prelude::*;

use super::{Counts, Entries};
use crate::{Progress, Result};

/// Cells per read: enough to hide the cost of a read, few enough to stop promptly.
const BLOCK_CELLS: usize = 128;

/// Calls `visit(cell, entries, row)` for every cell, where `rows` holds an equal share for each.
pub fn by_cell<T: Send>(
    counts: &dyn Counts,
    rows: &mut [T],
    progress: Progress<'_>,
    visit: impl Fn(usize, Entries<'_>, &mut [T]) + Sync,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let n_cells = counts.n_cells();
    let width = rows.len() / n_cells;
    rows.par_chunks_mut(BLOCK_CELLS * width).enumerate().try_for_each(|(index, rows)| {
        let cells: Vec<usize> = (index * BLOCK_CELLS..).take(rows.len() / width).collect();
        let block = counts.read(&cells, 0..counts.n_genes())?;
        for ((&cell, entries), row) in cells.iter().zip(block.cells()).zip(rows.chunks_mut(width)) {
            visit(cell, entries, row);
        }
        progress.advance(cells.len() as f64 / n_cells as f64)
    })
}

/// Lets every cell, in order, add to the rows of its genes; `rows` holds an equal share for each.
///
/// Each thread owns a range of genes and calls `visit(cell, entries, first_gene, rows)` with the
/// entries and the rows of that range.
pub fn by_gene<T: Send>(
    counts: &dyn Counts,
    mut rows: &mut [T],
    progress: Progress<'_>,
    visit: impl Fn(usize, Entries<'_>, usize, &mut [T]) + Sync,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let width = rows.len() / counts.n_genes();
    let bounds = even_gene_bounds(counts, rayon::current_num_threads())?;
    let mut shares = Vec::new();
    for pair in bounds.windows(2) {
        let (share, rest) = rows.split_at_mut((pair[1] - pair[0]) * width);
        shares.push((pair[0]..pair[1], share));
        rows = rest;
    }
    let all_cells: Vec<usize> = (0..counts.n_cells()).collect();
    let progress = progress.part(1.0 / shares.len() as f64);
    shares.into_par_iter().try_for_each(|(genes, rows)| {
        all_cells.chunks(BLOCK_CELLS).try_for_each(|cells| {
            let block = counts.read(cells, genes.clone())?;
            for (&cell, entries) in cells.iter().zip(block.cells()) {
                visit(cell, entries, genes.start, rows);
            }
            progress.advance(cells.len() as f64 / all_cells.len() as f64)
        })
    })
}

/// Cuts the genes into at most `parts` ranges with about as many entries each, judged on a few cells.
fn even_gene_bounds(counts: &dyn Counts, parts: usize) -> Result<Vec<usize>> {
    const SAMPLED_CELLS: usize = 16;
    let stride = counts.n_cells().div_ceil(SAMPLED_CELLS).max(1);
    let cells: Vec<usize> = (0..counts.n_cells()).step_by(stride).collect();
    let block = counts.read(&cells, 0..counts.n_genes())?;
    let mut genes: Vec<u32> = block.cells().flat_map(|entries| entries.genes).copied().collect();
    let mut bounds = vec![0];
    if !genes.is_empty() {
        let len = genes.len();
        bounds.extend(
            (1..parts).map(|part| *genes.select_nth_unstable(part * len / parts).1 as usize),
        );
    }
    bounds.push(counts.n_genes());
    bounds.dedup();
    Ok(bounds)
}
