//! A denoiser whose columns are changed once more, on the linear scale.

use super::{Denoiser, Filler, GeneSelection};
use crate::{Error, Progress, Result};

/// Changes the column of one cell, which holds the prepared genes.
pub type ColumnChange<'a> = Box<dyn Fn(usize, &mut [f64]) -> Result<()> + Sync + 'a>;

pub trait Adjustment: Sync {
    fn prepare(&self, genes: &GeneSelection) -> Result<ColumnChange<'_>>;
}

/// Multiplies each cell by its factor.
pub struct CellFactors<'a>(pub &'a [f64]);

impl Adjustment for CellFactors<'_> {
    fn prepare(&self, _: &GeneSelection) -> Result<ColumnChange<'_>> {
        Ok(Box::new(|cell, column| {
            let factor = self.0.get(cell).ok_or(Error::Invalid("cellFactors"))?;
            column.iter_mut().for_each(|value| *value *= factor);
            Ok(())
        }))
    }
}

/// Without an adjustment it is the denoiser itself.
pub struct Adjusted<'a, A> {
    pub denoiser: &'a dyn Denoiser,
    pub adjustment: Option<A>,
}

impl<A: Adjustment> Denoiser for Adjusted<'_, A> {
    fn slab_genes(&self) -> usize {
        self.denoiser.slab_genes()
    }

    fn order(&self) -> Result<Option<Vec<usize>>> {
        self.denoiser.order()
    }

    fn bytes(&self, genes: &[usize], cells: usize) -> Result<f64> {
        self.denoiser.bytes(genes, cells)
    }

    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let fill = self.denoiser.prepare(genes, cells, progress)?;
        let Some(adjustment) = &self.adjustment else { return Ok(fill) };
        let change = adjustment.prepare(genes)?;
        Ok(Box::new(move |cells, columns| {
            fill(cells, columns)?;
            cells.iter().zip(columns).try_for_each(|(&cell, column)| change(cell, column))
        }))
    }
}
