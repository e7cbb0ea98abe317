//! The entries that a graph draws on for some cells, copied out for one slab of genes.

use rayon::prelude::*;

use super::view::{DAMAGED, GraphView};
use crate::counts::Counts;
use crate::output::GeneSelection;
use crate::{Error, Progress, Result};

/// Cells per read.
const BLOCK_CELLS: usize = 256;

/// Marks `cells` and their neighbours.
pub fn mark_neighbors(graph: GraphView<'_>, cells: &[usize], marks: &mut [bool]) -> Result<()> {
    Error::unless(graph.n_cells() == marks.len(), "graph")?;
    if cells.len() >= marks.len() {
        marks.fill(true);
        return Ok(());
    }
    for &cell in cells {
        graph.of(cell)?.iter().for_each(|(other, _)| marks[other] = true);
        marks[cell] = true;
    }
    Ok(())
}

/// All cells, in an order that keeps neighbours together. Cells that are filled in it find most of
/// their sources in the cache.
pub fn tour(graph: GraphView<'_>) -> Result<Vec<usize>> {
    /// Listing a few neighbours at a time keeps the order tight, and the cost low on any graph.
    const MOST_LISTED: usize = 32;
    let n_cells = graph.n_cells();
    let (mut order, mut is_listed) = (Vec::with_capacity(n_cells), vec![false; n_cells]);
    let mut open: Vec<usize> = (0..n_cells).collect();
    while let Some(cell) = open.pop() {
        let around = graph.unchecked_neighbors(cell)?.iter().take(MOST_LISTED);
        for other in around.map(|&other| other as usize).chain([cell]) {
            if !std::mem::replace(is_listed.get_mut(other).ok_or(DAMAGED)?, true) {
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

impl<T: Copy + Send> Sources<T> {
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
}
