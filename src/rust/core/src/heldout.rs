//! Scores a denoiser on held-out molecules (Batson, Royer and Webber 2019), a tile at a time.

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::counts::{Counts, Entries};
use crate::output::{Denoiser, Filler, GeneSelection, Scale, write_tile};
use crate::simd::{Arch, Lanes, Simd, strides};
use crate::{Error, Progress, Result};

/// Keeps the loss finite where a predicted zero meets a molecule.
const FLOOR: f64 = 1e-6;
/// The log error compares cells that are scaled to this total.
const COMMON_DEPTH: f64 = 1e4;
/// Values per tile, and the most tiles worth their preparation, which may read all the counts.
const TILE_VALUES: usize = 1 << 23;
const MOST_TILES: usize = 64;

/// Sums over the genes of one cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    /// The Poisson loss, without its constant. NaN if a value was not finite.
    pub loss: f64,
    pub squared_log_error: f64,
}

/// Each cell's values are cut off at zero and scaled to its `expected` number of held-out molecules.
pub fn score(
    denoiser: &dyn Denoiser,
    held_out: &dyn Counts,
    expected: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<Score>> {
    let (n_genes, n_cells) = (held_out.n_genes(), held_out.n_cells());
    Error::unless(expected.len() == n_cells && n_genes > 0, "expected")?;
    let (genes, cells): (Vec<usize>, Vec<usize>) = ((0..n_genes).collect(), (0..n_cells).collect());
    let width = (TILE_VALUES / n_genes).max(n_cells.div_ceil(MOST_TILES)).max(1);
    let mut buffer = vec![0.0; n_genes * width.min(n_cells)];
    let mut scores = Vec::with_capacity(n_cells);
    for cells in cells.chunks(width) {
        let tile = &mut buffer[..n_genes * cells.len()];
        let progress = progress.part(cells.len() as f64 / n_cells as f64);
        write_tile(denoiser, Scale::Linear, &genes, cells, tile, progress)?;
        let block = held_out.read(cells, 0..n_genes)?;
        let entries: Vec<Entries<'_>> = block.cells().collect();
        let columns = tile.par_chunks(n_genes).zip(entries).zip(cells);
        scores.par_extend(
            columns.map(|((values, entries), &cell)| score_cell(values, entries, expected[cell])),
        );
    }
    Ok(scores)
}

#[pulp::with_simd(score_cell = Arch::new())]
#[inline(always)]
fn score_cell_with<S: Simd>(
    simd: S,
    values: &[f64],
    held_out: Entries<'_>,
    expected: f64,
) -> Score {
    let (mut total, mut faults) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
    for at in strides::<S>(values.len()) {
        let value = Lanes::load(simd, values, at);
        total += value.max(0.0);
        faults += value * 0.0;
    }
    let total = total.sum();
    let per_total = if total > 1e-290 { total.recip() } else { 0.0 };
    // As though nothing were held out, which the loop below corrects.
    let mut squares = Lanes::splat(simd, 0.0);
    for at in strides::<S>(values.len()) {
        let log = (Lanes::load(simd, values, at).max(0.0) * (per_total * COMMON_DEPTH)).ln_1p();
        squares = log.mul_add(log, squares);
    }
    let loss = expected * total * per_total + faults.sum();
    let mut score = Score { loss, squared_log_error: squares.sum() };
    let per_held_out = COMMON_DEPTH / held_out.values.iter().sum::<f64>();
    for (gene, count) in held_out.iter().filter(|&(_, count)| count > 0.0) {
        let share = values[gene].max(0.0) * per_total;
        let (found, target) = ((share * COMMON_DEPTH).ln_1p(), (count * per_held_out).ln_1p());
        score.loss -= count * (share * expected + FLOOR).ln();
        score.squared_log_error += target * (target - 2.0 * found);
    }
    score
}

/// Values that come from elsewhere.
pub enum Given<'a> {
    Sparse(&'a dyn Counts),
    /// Cells x genes. A single row stands for every cell.
    Dense(ArrayView2<'a, f64>),
}

impl Denoiser for Given<'_> {
    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        _: &[usize],
        _: Progress<'_>,
    ) -> Result<Filler<'s>> {
        Ok(Box::new(move |cells, columns| match self {
            Self::Sparse(values) => genes.densify(*values, cells, columns),
            Self::Dense(values) => {
                for (cell, column) in cells.iter().zip(columns) {
                    let row = values.row(cell % values.nrows());
                    column
                        .iter_mut()
                        .zip(genes.genes())
                        .for_each(|(value, &gene)| *value = row[gene]);
                }
                Ok(())
            }
        }))
    }
}
