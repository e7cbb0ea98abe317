//! The one kind of output: a dense tile of genes x cells, whatever the method and the destination.

mod adjusted;
pub(crate) mod mixture_mode;
mod request;
mod selection;

use rayon::prelude::*;

pub use adjusted::{Adjusted, Adjustment, CellFactors, ColumnChange};
pub use request::{Quantity, Request, Summary};
pub use selection::GeneSelection;

use crate::memory::Need;
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Error, Progress, Result};

/// A fitted method with its counts. A value must not depend on which others are asked for.
pub trait Denoiser: Sync {
    /// The most genes to prepare at a time.
    fn slab_genes(&self) -> usize {
        usize::MAX
    }

    /// All cells, if they are quicker to fill in some order.
    fn order(&self) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }

    /// At the peak of [`Denoiser::prepare`] for any slab of `genes`, and about this many cells.
    fn bytes(&self, _genes: &[usize], _cells: usize) -> Result<f64> {
        Ok(0.0)
    }

    /// Does the work that `cells` share for these genes.
    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Filler<'s>>;
}

/// Writes, for some of the prepared cells, a column each: every prepared gene, on a linear scale.
pub type Filler<'a> = Box<dyn Fn(&[usize], &mut [&mut [f64]]) -> Result<()> + Sync + 'a>;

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
/// The least cells per piece, where they share their sources.
const SHARING_CELLS: usize = 48;

/// Fills `tile` (`genes` x `cells`) in parallel. Both may be in any order and have repeats, and must
/// lie within the denoiser's counts.
pub fn write_tile(
    denoiser: &dyn Denoiser,
    scale: Scale<'_>,
    genes: &[usize],
    cells: &[usize],
    tile: &mut [f64],
    progress: Progress<'_>,
) -> Result<()> {
    Error::unless(tile.len() == genes.len() * cells.len(), "tile")?;
    if tile.is_empty() {
        return Ok(());
    }
    let width = denoiser.slab_genes().min(genes.len());
    let mut piece = (PIECE_VALUES / width).clamp(1, PIECE_CELLS);
    let progress = progress.part(1.0 / tile.len() as f64);
    let mut columns: Vec<_> = cells.iter().copied().zip(tile.chunks_mut(genes.len())).collect();
    // A few genes of all cells fit in the cache anyway.
    if let Some(order) = if piece < PIECE_CELLS { denoiser.order()? } else { None } {
        let mut ranks = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(rank, cell)| ranks[cell] = rank);
        columns.sort_by_key(|&(cell, _)| ranks[cell]);
        piece = piece.max(SHARING_CELLS);
    }
    for (first, slab) in (0..).step_by(width).zip(genes.chunks(width)) {
        let selection = GeneSelection::new(slab);
        let fill = denoiser.prepare(&selection, cells, progress.uncounted())?;
        columns.par_chunks_mut(piece).try_for_each(|columns| {
            let parts = columns
                .iter_mut()
                .map(|(cell, column)| (*cell, &mut column[first..][..slab.len()]));
            let (cells, mut parts): (Vec<usize>, Vec<_>) = parts.unzip();
            fill(&cells, &mut parts)?;
            scale.apply(&cells, parts)?;
            progress.advance((cells.len() * slab.len()) as f64)
        })?;
    }
    Ok(())
}

/// Of [`write_tile`], apart from the tile.
pub fn tile_need(
    denoiser: &dyn Denoiser,
    genes: &[usize],
    cells: usize,
    threads: usize,
) -> Result<Need> {
    if genes.is_empty() || cells == 0 {
        return Ok(Need::default());
    }
    // A thread has some rows of scratch space, and a piece's counts.
    let scratch = threads.min(cells)
        * (96 * denoiser.slab_genes().min(genes.len())
            + 24 * PIECE_VALUES.min(genes.len() * cells));
    Ok(Need::plain(denoiser.bytes(genes, cells)? + (scratch + 64 * cells) as f64))
}

impl Scale<'_> {
    fn apply(self, cells: &[usize], columns: Vec<&mut [f64]>) -> Result<()> {
        if let Self::Log { base, size_factors } = self {
            let per_nat = base.ln().recip();
            for (&cell, column) in cells.iter().zip(columns) {
                let size_factor = size_factors.get(cell).ok_or(Error::Invalid("sizeFactors"))?;
                log_normalize(column, size_factor.recip(), per_nat);
            }
        }
        Ok(())
    }
}

#[pulp::with_simd(log_normalize = arch())]
#[inline(always)]
fn log_normalize_with<S: Simd>(simd: S, column: &mut [f64], before: f64, after: f64) {
    for at in strides::<S>(column.len()) {
        ((Lanes::load(simd, column, at) * before).ln_1p() * after).store(column, at);
    }
}
