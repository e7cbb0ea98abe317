//! Copies out some genes of some cells.

use rayon::prelude::*;

use super::Counts;
use crate::memory::{Need, Size};
use crate::{Error, Progress, Result};

const BLOCK_CELLS: usize = 128;

/// The entries of consecutive cells of the result.
#[derive(Default)]
pub struct Piece {
    pub lengths: Vec<u32>,
    pub rows: Vec<u32>,
    pub values: Vec<f64>,
}

/// `genes` must rise, and are numbered from zero in the result. Stored zeros are left out.
pub fn gather(
    counts: &dyn Counts,
    genes: &[usize],
    cells: &[usize],
    progress: Progress<'_>,
) -> Result<Vec<Piece>> {
    let range = genes.first().map_or(0, |&first| first)..genes.last().map_or(0, |last| last + 1);
    Error::unless(genes.is_sorted_by(|a, b| a < b) && range.end <= counts.n_genes(), "genes")?;
    let mut row_of = vec![u32::MAX; counts.n_genes()];
    (0..).zip(genes).for_each(|(row, &gene)| row_of[gene] = row);
    let piece = |block: &[usize]| {
        let mut piece = Piece::default();
        for entries in counts.read(block, range.clone())?.cells() {
            let start = piece.rows.len();
            for (gene, value) in
                entries.iter().filter(|&(gene, value)| value != 0.0 && row_of[gene] != u32::MAX)
            {
                piece.rows.push(row_of[gene]);
                piece.values.push(value);
            }
            piece.lengths.push((piece.rows.len() - start) as u32);
        }
        progress.advance(block.len() as f64 / cells.len() as f64).map(|()| piece)
    };
    cells.par_chunks(BLOCK_CELLS).map(piece).collect()
}

/// `size` is that of the cells that are wanted.
pub fn gather_need(size: &Size, genes: &[usize]) -> Need {
    // An entry takes 12 bytes, in pieces that are two thirds full and again in the result.
    let entries = size.of_genes(genes.iter().copied()).entries();
    Need::plain(
        30.0 * entries + 32.0 * size.cells + 4.0 * size.genes + size.reading(BLOCK_CELLS as f64),
    )
}
