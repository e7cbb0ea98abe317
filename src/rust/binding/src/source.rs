//! Counts, however R holds them: a dgCMatrix, or a scratch file that lives as long as R holds its handle.

use std::ops::Range;
use std::sync::Arc;

use extendr_api::prelude::*;
use limpid_core::counts::{Block, CellSubset, Counts, Csc, Store};
use limpid_core::graph::GraphView;
use limpid_core::{Error, Result};

use crate::borrow::{Value, kind};
use crate::failure::{Failure, Fault, Outcome};
use crate::fields::{Positions, Read, fields, fit};

pub type Handle = ExternalPtr<Arc<Store>>;

pub enum Source<'a> {
    Borrowed(Csc<'a>),
    Stored(Arc<Store>),
}

fields! {
    /// The cells of one level of a blocking factor.
    pub struct BlockOfCells<'a> {
        counts: Source<'a>,
        cells: Positions,
    }
}

impl BlockOfCells<'_> {
    pub fn counts(&self) -> Result<CellSubset<'_>> {
        CellSubset::new(&self.counts, &self.cells)
    }
}

impl Read<'_> for Handle {
    /// A handle that was saved and read back points nowhere.
    fn read(value: Value<'_>) -> Outcome<Self> {
        let live = Self::try_from(value.robj()).ok().filter(|handle| handle.try_addr().is_ok());
        live.ok_or(Failure::Field { path: String::new(), fault: Fault::Damaged })
    }
}

impl<'a> Read<'a> for GraphView<'a> {
    fn read(matrix: Value<'a>) -> Outcome<Self> {
        // Slots that do not fit together are the graph's fault, not that of the counts.
        let columns = <Csc as Read>::read(matrix).ok();
        fit(columns.and_then(|columns| Self::from_columns(columns).ok()))
    }
}

impl<'a> Read<'a> for Csc<'a> {
    fn read(matrix: Value<'a>) -> Outcome<Self> {
        fit((matrix.kind() != kind::NULL).then_some(()))?;
        let integers = |slot| matrix.attribute(slot)?.integers();
        let slots = || {
            Some((
                integers("Dim")?,
                integers("p")?,
                integers("i")?,
                matrix.attribute("x")?.reals()?,
            ))
        };
        match slots() {
            Some((&[n_genes, n_cells], offsets, genes, values))
                if offsets.len() == n_cells as usize + 1 =>
            {
                Ok(Csc::new(n_genes as usize, offsets, genes, values)?)
            }
            _ => Err(Error::Malformed { cell: None }.into()),
        }
    }
}

impl<'a> Read<'a> for Source<'a> {
    fn read(value: Value<'a>) -> Outcome<Self> {
        match value.attribute("handle") {
            Some(handle) => Ok(Self::Stored(Arc::clone(&*Handle::read(handle)?))),
            None => <Csc as Read>::read(value).map(Self::Borrowed),
        }
    }
}

impl Source<'_> {
    fn inner(&self) -> &dyn Counts {
        match self {
            Self::Borrowed(counts) => counts,
            Self::Stored(counts) => &**counts,
        }
    }
}

impl Counts for Source<'_> {
    fn n_genes(&self) -> usize {
        self.inner().n_genes()
    }

    fn n_cells(&self) -> usize {
        self.inner().n_cells()
    }

    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>> {
        self.inner().read(cells, genes)
    }
}
