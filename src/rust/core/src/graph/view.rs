//! A graph in borrowed memory, such as the slots of a dgCMatrix.

use std::ops::Range;

use sprs::CsVecViewI;

use super::Graph;
use crate::counts::Csc;
use crate::{Error, Result};

pub(super) const DAMAGED: Error = Error::Invalid("graph");

/// One cell's weights, by rising neighbour.
pub type Neighborhood<'a> = CsVecViewI<'a, f64, u32>;

/// Each cell's neighbours and their weights. A cell's are checked as they are read, so that a tile of
/// a few cells does not pay for the whole graph.
#[derive(Debug, Clone, Copy)]
pub struct GraphView<'a> {
    starts: &'a [u32],
    neighbors: &'a [u32],
    weights: &'a [f64],
}

impl<'a> GraphView<'a> {
    /// Of a square matrix that has each cell's weights in its column.
    pub fn from_columns(matrix: Csc<'a>) -> Result<Self> {
        let (n_rows, starts, neighbors, weights) = matrix.slots();
        let graph = Self { starts, neighbors, weights };
        if n_rows == graph.n_cells() { Ok(graph) } else { Err(DAMAGED) }
    }

    pub fn n_edges(self) -> usize {
        self.neighbors.len()
    }

    pub fn n_cells(self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(self, cell: usize) -> Result<Neighborhood<'a>> {
        let span = self.span(cell)?;
        Neighborhood::try_new(self.n_cells(), &self.neighbors[span.clone()], &self.weights[span])
            .map_err(|_| DAMAGED)
    }

    /// For a caller that needs only some neighbours, and checks those itself.
    pub(super) fn unchecked_neighbors(self, cell: usize) -> Result<&'a [u32]> {
        self.span(cell).map(|span| &self.neighbors[span])
    }

    fn span(self, cell: usize) -> Result<Range<usize>> {
        match self.starts.get(cell..cell + 2) {
            Some(&[start, end]) if start <= end && end as usize <= self.neighbors.len() => {
                Ok(start as usize..end as usize)
            }
            _ => Err(DAMAGED),
        }
    }
}

impl<'a> From<&'a Graph> for GraphView<'a> {
    fn from(graph: &'a Graph) -> Self {
        let starts = graph.indptr().into_raw_storage();
        Self { starts, neighbors: graph.indices(), weights: graph.data() }
    }
}
