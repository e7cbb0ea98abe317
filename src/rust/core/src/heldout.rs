//! Scores predictions of held-out molecules (Batson, Royer and Webber 2019).

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::counts::{Counts, Entries, scan};
use crate::memory::{Need, Size};
use crate::output::{Denoiser, Scale, tile_need, write_tile};
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Error, Progress, Result};

/// Keeps the loss finite where a predicted zero meets a molecule.
const FLOOR: f64 = 1e-6;
/// The log error compares cells that are scaled to this total.
const COMMON_DEPTH: f64 = 1e4;
/// The least and the most values of a tile. Between them there are this many tiles, since preparing
/// one may read all the counts.
const TILE_VALUES: (usize, usize) = (1 << 24, 1 << 27);
const TILES: usize = 64;
const BLOCK_CELLS: usize = 128;

/// Sums over the genes of one cell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    /// The Poisson loss, without its constant. NaN if a value was not finite.
    pub loss: f64,
    pub squared_log_error: f64,
}

/// Values on a linear scale. They are cut off at zero, and only their shares of a cell count.
pub enum Prediction<'a> {
    /// Read a tile at a time.
    Denoiser(&'a dyn Denoiser),
    Sparse(&'a dyn Counts),
    /// Cells x genes, stored cell after cell.
    Dense(ArrayView2<'a, f64>),
    /// The same for every cell.
    Profile(&'a [f64]),
}

fn tile_cells(n_genes: usize, n_cells: usize) -> usize {
    (n_genes * n_cells / TILES).clamp(TILE_VALUES.0, TILE_VALUES.1).div_ceil(n_genes.max(1))
}

pub fn score_need(prediction: &Prediction<'_>, held_out: &Size) -> Result<Need> {
    let scores = Need::plain(64.0 * held_out.cells + 2.0 * held_out.reading(BLOCK_CELLS as f64));
    let Prediction::Denoiser(denoiser) = *prediction else { return Ok(scores) };
    let genes: Vec<usize> = (0..held_out.genes as usize).collect();
    let width = tile_cells(genes.len(), held_out.cells as usize).min(held_out.cells as usize);
    let tile = (8 * genes.len() * width) as f64 + held_out.reading(width as f64) / held_out.threads;
    Ok(scores + Need::plain(tile) + tile_need(denoiser, &genes, width, held_out.threads as usize)?)
}

/// `expected` is each cell's expected number of held-out molecules.
pub fn score(
    prediction: &Prediction<'_>,
    held_out: &dyn Counts,
    expected: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<Score>> {
    let (n_genes, n_cells) = (held_out.n_genes(), held_out.n_cells());
    Error::unless(expected.len() == n_cells && n_genes > 0, "expected")?;
    let cells: Vec<usize> = (0..n_cells).collect();
    let mut scores = vec![Score::default(); n_cells];
    let dense = |cell: usize, held_out: Entries<'_>, values: &[f64], sums: Sums| {
        sums.score(|gene| values[gene], held_out, expected[cell])
    };
    match *prediction {
        Prediction::Profile(values) => {
            Error::unless(values.len() == n_genes, "values")?;
            let sums = add_up(values);
            scan::by_cell(held_out, &mut scores, progress, |cell, entries, score| {
                score[0] = dense(cell, entries, values, sums);
            })?;
        }
        Prediction::Dense(values) => {
            let values = values.to_slice().filter(|_| values.dim() == (n_cells, n_genes));
            let values = values.ok_or(Error::Invalid("values"))?;
            scan::by_cell(held_out, &mut scores, progress, |cell, entries, score| {
                let values = &values[cell * n_genes..][..n_genes];
                score[0] = dense(cell, entries, values, add_up(values));
            })?;
        }
        Prediction::Sparse(values) => {
            let of_block = |(cells, scores): (&[usize], &mut [Score])| {
                let (values, held_out) =
                    (values.read(cells, 0..n_genes)?, held_out.read(cells, 0..n_genes)?);
                let columns = values.cells().zip(held_out.cells()).zip(cells);
                for (score, ((Entries { genes, values }, entries), &cell)) in
                    scores.iter_mut().zip(columns)
                {
                    let find = |gene: usize| {
                        genes.binary_search(&(gene as u32)).map_or(0.0, |at| values[at])
                    };
                    *score = add_up(values).score(find, entries, expected[cell]);
                }
                progress.advance(cells.len() as f64 / n_cells as f64)
            };
            cells
                .par_chunks(BLOCK_CELLS)
                .zip(scores.par_chunks_mut(BLOCK_CELLS))
                .try_for_each(of_block)?;
        }
        Prediction::Denoiser(denoiser) => {
            let (genes, cells) = (Vec::from_iter(0..n_genes), denoiser.order()?.unwrap_or(cells));
            let width = tile_cells(n_genes, n_cells);
            let mut buffer = vec![0.0; n_genes * width.min(n_cells)];
            for cells in cells.chunks(width) {
                let tile = &mut buffer[..n_genes * cells.len()];
                let progress = progress.part(cells.len() as f64 / n_cells as f64);
                write_tile(denoiser, Scale::Linear, &genes, cells, tile, progress)?;
                let block = held_out.read(cells, 0..n_genes)?;
                let columns =
                    tile.par_chunks(n_genes).zip(block.cells().collect::<Vec<_>>()).zip(cells);
                let of_cell = |((values, entries), &cell)| {
                    (cell, dense(cell, entries, values, add_up(values)))
                };
                for (cell, score) in columns.map(of_cell).collect::<Vec<_>>() {
                    scores[cell] = score;
                }
            }
        }
    }
    Ok(scores)
}

/// What a cell's values come to, whichever molecules were held out.
#[derive(Clone, Copy)]
struct Sums {
    /// Zero if the total is.
    per_total: f64,
    squared_logs: f64,
    /// Zero, or NaN if a value was not finite.
    fault: f64,
}

#[pulp::with_simd(add_up = arch())]
#[inline(always)]
fn add_up_with<S: Simd>(simd: S, values: &[f64]) -> Sums {
    let (mut total, mut faults) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
    for at in strides::<S>(values.len()) {
        let value = Lanes::load(simd, values, at);
        total += value.max(0.0);
        faults += value * 0.0;
    }
    let total = total.sum();
    let per_total = if total > 1e-290 { total.recip() } else { 0.0 };
    let mut squares = Lanes::splat(simd, 0.0);
    for at in strides::<S>(values.len()) {
        let log = (Lanes::load(simd, values, at).max(0.0) * (per_total * COMMON_DEPTH)).ln_1p();
        squares = log.mul_add(log, squares);
    }
    Sums { per_total, squared_logs: squares.sum(), fault: faults.sum() + total * 0.0 }
}

impl Sums {
    /// Starts as though nothing were held out, and corrects that where something was.
    fn score(self, value: impl Fn(usize) -> f64, held_out: Entries<'_>, expected: f64) -> Score {
        let loss = self.fault + if self.per_total > 0.0 { expected } else { 0.0 };
        let mut score = Score { loss, squared_log_error: self.squared_logs };
        let per_held_out = COMMON_DEPTH / held_out.values.iter().sum::<f64>();
        for (gene, count) in held_out.iter().filter(|&(_, count)| count > 0.0) {
            let share = value(gene).max(0.0) * self.per_total;
            let (found, target) = ((share * COMMON_DEPTH).ln_1p(), (count * per_held_out).ln_1p());
            score.loss -= count * (share * expected + FLOOR).ln();
            score.squared_log_error += target * (target - 2.0 * found);
        }
        score
    }
}
