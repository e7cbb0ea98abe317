//! The entries that a graph draws on for some cells, copied out for one slab of genes.

use std::ops::{AddAssign, Mul};

use rayon::prelude::*;

use crate::counts::{Counts, Entries};
use crate::output::GeneSelection;
use crate::simd::Real;
use crate::{Error, Progress, Result};

/// Cells per read.
const BLOCK_CELLS: usize = 256;

/// Marks `cells` and their neighbours in `graph`, which has each cell's row in its column.
pub fn mark_neighbors(graph: &dyn Counts, cells: &[usize], marks: &mut [bool]) -> Result<()> {
    Error::unless([graph.n_cells(), graph.n_genes()] == [marks.len(); 2], "graph")?;
    if cells.len() >= marks.len() {
        marks.fill(true);
        return Ok(());
    }
    for (&cell, entries) in cells.iter().zip(graph.read(cells, 0..marks.len())?.cells()) {
        marks[cell] = true;
        entries.genes.iter().for_each(|&other| marks[other as usize] = true);
    }
    Ok(())
}

/// All cells, in an order that keeps neighbours together. Cells that take their turns so find most of
/// their sources in the cache.
pub fn tour(graph: &dyn Counts) -> Result<Vec<usize>> {
    /// Listing a few neighbours at a time keeps the order tight, and the cost low on any graph.
    const MOST_LISTED: usize = 32;
    let cells: Vec<usize> = (0..graph.n_cells()).collect();
    Error::unless(graph.n_genes() == cells.len(), "graph")?;
    let block = graph.read(&cells, 0..cells.len())?;
    let rows: Vec<&[u32]> = block.cells().map(|entries| entries.genes).collect();
    let (mut order, mut is_listed) = (Vec::with_capacity(cells.len()), vec![false; cells.len()]);
    let mut open = cells;
    while let Some(cell) = open.pop() {
        let around = rows[cell].iter().take(MOST_LISTED).map(|&other| other as usize);
        for other in around.chain([cell]) {
            if !std::mem::replace(&mut is_listed[other], true) {
                order.push(other);
                open.push(other);
            }
        }
    }
    Ok(order)
}

/// Sparse rows, one for each cell; empty for a cell that was not asked for.
#[derive(Clone)]
pub struct Sources<T> {
    starts: Vec<usize>,
    positions: Vec<u16>,
    values: Vec<T>,
}

impl<T: Real + Mul<Output = T> + AddAssign + Send> Sources<T> {
    fn empty() -> Self {
        Self { starts: vec![0], positions: Vec::new(), values: Vec::new() }
    }

    /// Deals the selected genes of the marked cells into `parts`. `place(cell, row, value)` gives an
    /// entry's part, its position there and its value.
    pub fn read(
        counts: &dyn Counts,
        genes: &GeneSelection,
        marks: &[bool],
        parts: usize,
        place: impl Fn(usize, usize, f64) -> (usize, u16, T) + Sync,
        progress: Progress<'_>,
    ) -> Result<Vec<Self>> {
        let read = |(index, marks): (usize, &[bool])| {
            let span = index * BLOCK_CELLS..index * BLOCK_CELLS + marks.len();
            let cells: Vec<usize> = span.clone().filter(|cell| marks[cell - span.start]).collect();
            let (block, mut pieces) = (genes.read(counts, &cells)?, vec![Self::empty(); parts]);
            let mut entries = block.cells();
            for (cell, &is_marked) in span.zip(marks) {
                if let Some(entries) = is_marked.then(|| entries.next()).flatten() {
                    genes.for_each_entry(entries, |row, value| {
                        let (part, position, value) = place(cell, row, value);
                        pieces[part].positions.push(position);
                        pieces[part].values.push(value);
                    });
                }
                pieces.iter_mut().for_each(|piece| piece.starts.push(piece.values.len()));
            }
            progress.check().map(|()| pieces)
        };
        let blocks = marks.par_chunks(BLOCK_CELLS).enumerate().map(read);
        let mut all = vec![Self::empty(); parts];
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        for (part, whole) in all.iter_mut().enumerate() {
            let len = blocks.iter().map(|pieces| pieces[part].values.len()).sum();
            whole.positions.reserve_exact(len);
            whole.values.reserve_exact(len);
        }
        for pieces in blocks {
            for (whole, piece) in all.iter_mut().zip(pieces) {
                whole.starts.extend(piece.starts[1..].iter().map(|end| whole.values.len() + end));
                whole.positions.extend(piece.positions);
                whole.values.extend(piece.values);
            }
        }
        Ok(all)
    }

    /// A cell's (position, value) pairs.
    #[inline(always)]
    pub fn of(&self, cell: usize) -> impl Iterator<Item = (usize, T)> {
        let span = self.starts[cell]..self.starts[cell + 1];
        let pairs = self.positions[span.clone()].iter().zip(&self.values[span]);
        pairs.map(|(&position, &value)| (usize::from(position), value))
    }

    /// Adds the weighted rows of a cell's neighbours to `sums`. `N` is a power of two.
    #[inline(always)]
    pub fn add_to<const N: usize>(&self, weights: Entries<'_>, sums: &mut [T; N]) {
        for (other, weight) in weights.iter() {
            let weight = T::of(weight);
            // The remainder only spares the bounds check.
            self.of(other).for_each(|(position, value)| sums[position % N] += weight * value);
        }
    }
}
