//! The one kind of output: a dense tile of genes x cells, whatever the method and the destination.

mod selection;

use rayon::prelude::*;

pub use selection::GeneSelection;

use crate::simd::{Arch, Lanes, Simd, strides};
use crate::{Error, Progress, Result};

/// A fitted method, set up to give values for one [`GeneSelection`].
pub trait Denoiser: Sync {
    /// Writes every value of `tile`, one cell's genes after another, on a linear scale. A value must
    /// not depend on which other genes and cells are asked for.
    fn fill(&self, cells: &[usize], tile: &mut [f64]) -> Result<()>;
}

/// What becomes of a denoiser's linear values.
#[derive(Debug, Clone, Copy)]
pub enum Scale<'a> {
    Linear,
    /// log(1 + value / size factor), with a size factor for each cell.
    Log {
        base: f64,
        size_factors: &'a [f64],
    },
}

/// Values per piece of a tile: a piece is still in the cache when it is scaled.
const PIECE_VALUES: usize = 1 << 15;
/// Cells per piece, so that a tile of one gene is shared among threads too.
const PIECE_CELLS: usize = 1024;

/// Fills `tile` (selected genes x `cells`) in parallel.
pub fn write_tile(
    denoiser: &dyn Denoiser,
    scale: Scale<'_>,
    cells: &[usize],
    tile: &mut [f64],
    progress: Progress<'_>,
) -> Result<()> {
    if tile.is_empty() {
        return Ok(());
    }
    let n_genes = tile.len() / cells.len();
    let piece = (PIECE_VALUES / n_genes).clamp(1, PIECE_CELLS);
    let progress = progress.part(1.0 / cells.len() as f64);
    tile.par_chunks_mut(piece * n_genes).zip(cells.par_chunks(piece)).try_for_each(
        |(tile, cells)| {
            denoiser.fill(cells, tile)?;
            if let Scale::Log { base, size_factors } = scale {
                let per_nat = base.ln().recip();
                for (&cell, column) in cells.iter().zip(tile.chunks_mut(n_genes)) {
                    let size_factor =
                        size_factors.get(cell).ok_or(Error::Invalid("sizeFactors"))?;
                    log_normalize(column, size_factor.recip(), per_nat);
                }
            }
            progress.advance(cells.len() as f64)
        },
    )
}

#[pulp::with_simd(log_normalize = Arch::new())]
#[inline(always)]
fn log_normalize_with<S: Simd>(simd: S, column: &mut [f64], before: f64, after: f64) {
    for at in strides::<S>(column.len()) {
        ((Lanes::load(simd, column, at) * before).ln_1p() * after).store(column, at);
    }
}
