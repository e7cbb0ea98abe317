//! The one source of counts: every algorithm reads its input through [`Counts`].

mod csc;
mod gather;
mod packed;
pub(crate) mod products;
mod rewrite;
pub(crate) mod scan;
mod store;
mod survey;

use std::borrow::Cow;
use std::ops::Range;

pub use csc::Csc;
pub use gather::{gather, gather_need};
pub use packed::Packed;
pub(crate) use packed::{TILE_GENES, add_cell};
pub use rewrite::{Rewrite, freeman_tukey, rewrite};
pub use store::Store;
pub use survey::{
    Survey, Tally, cell_sums, gene_sums, gene_totals, genes_seen, survey, survey_need,
};

use crate::{Error, Result};

/// A sparse genes x cells matrix. It may hold stored zeros, which must not change any result.
pub trait Counts: Sync {
    fn n_genes(&self) -> usize;

    fn n_cells(&self) -> usize;

    /// The entries of `cells`, in any order and with repeats, that lie within `genes`.
    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>>;
}

/// What one read returns. A source lends its own memory where it can, and decodes where it cannot.
#[derive(Debug)]
pub struct Block<'a> {
    genes: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    spans: Vec<Range<usize>>,
}

impl Block<'_> {
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.genes, Cow::Owned(_))
    }

    /// The cells, in the order that they were asked for.
    pub fn cells(&self) -> impl Iterator<Item = Entries<'_>> {
        self.spans.iter().map(|span| Entries {
            genes: &self.genes[span.clone()],
            values: &self.values[span.clone()],
        })
    }
}

/// The stored entries of one cell, by rising gene.
#[derive(Debug, Clone, Copy)]
pub struct Entries<'a> {
    pub genes: &'a [u32],
    pub values: &'a [f64],
}

impl Entries<'_> {
    /// The (gene, value) pairs.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (usize, f64)> {
        self.genes.iter().zip(self.values).map(|(&gene, &value)| (gene as usize, value))
    }
}

/// Some cells of another source, such as one level of a blocking factor.
pub struct CellSubset<'a> {
    source: &'a dyn Counts,
    cells: &'a [usize],
}

impl<'a> CellSubset<'a> {
    pub fn new(source: &'a dyn Counts, cells: &'a [usize]) -> Result<Self> {
        Error::unless(cells.iter().all(|&cell| cell < source.n_cells()), "cells")?;
        Ok(Self { source, cells })
    }
}

impl Counts for CellSubset<'_> {
    fn n_genes(&self) -> usize {
        self.source.n_genes()
    }

    fn n_cells(&self) -> usize {
        self.cells.len()
    }

    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>> {
        let cells: Vec<usize> = cells.iter().map(|&cell| self.cells[cell]).collect();
        self.source.read(&cells, genes)
    }
}
