//! Counts borrowed from compressed sparse columns, such as the slots of a dgCMatrix.

use std::borrow::Cow;
use std::ops::Range;

use super::{Block, Counts};
use crate::{Error, Result};

/// Building one is free: offsets are checked as they are read, and genes by [`super::survey`].
#[derive(Debug, Clone, Copy)]
pub struct Csc<'a> {
    n_genes: usize,
    offsets: &'a [u32],
    genes: &'a [u32],
    values: &'a [f64],
}

impl<'a> Csc<'a> {
    pub fn new(
        n_genes: usize,
        offsets: &'a [u32],
        genes: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        let consistent = offsets.first() == Some(&0)
            && offsets.last().is_some_and(|&end| end as usize == genes.len())
            && genes.len() == values.len();
        if consistent {
            Ok(Self { n_genes, offsets, genes, values })
        } else {
            Err(Error::Malformed { cell: None })
        }
    }

    /// The number of rows, the columns' offsets, and each entry's row and value.
    pub(crate) fn slots(self) -> (usize, &'a [u32], &'a [u32], &'a [f64]) {
        (self.n_genes, self.offsets, self.genes, self.values)
    }

    fn span(&self, cell: usize) -> Result<Range<usize>> {
        match self.offsets.get(cell..cell + 2) {
            Some(&[start, end]) if start <= end && end as usize <= self.genes.len() => {
                Ok(start as usize..end as usize)
            }
            _ => Err(Error::Malformed { cell: Some(cell) }),
        }
    }

    /// For each span, the first position whose gene is `gene` or later. The searches advance
    /// together, so that their cache misses overlap.
    fn seek(&self, spans: &[Range<usize>], gene: usize) -> Vec<usize> {
        let mut windows: Vec<_> = spans.iter().map(|span| (span.start, span.len())).collect();
        for group in windows.chunks_mut(32) {
            while group.iter().any(|&(_, len)| len > 0) {
                for (start, len) in group.iter_mut().filter(|(_, len)| *len > 0) {
                    let half = *len / 2;
                    let before = (self.genes[*start + half] as usize) < gene;
                    *start += usize::from(before) * (*len - half);
                    *len = half;
                }
            }
        }
        windows.into_iter().map(|(start, _)| start).collect()
    }
}

impl Counts for Csc<'_> {
    fn n_genes(&self) -> usize {
        self.n_genes
    }

    fn n_cells(&self) -> usize {
        self.offsets.len() - 1
    }

    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>> {
        let mut spans = cells.iter().map(|&cell| self.span(cell)).collect::<Result<Vec<_>>>()?;
        if genes.start > 0 {
            for (start, span) in self.seek(&spans, genes.start).into_iter().zip(&mut spans) {
                span.start = start;
                span.end = span.end.min(start + genes.len());
            }
        }
        if genes.end < self.n_genes {
            for (end, span) in self.seek(&spans, genes.end).into_iter().zip(&mut spans) {
                span.end = end;
            }
        }
        Ok(Block { genes: Cow::Borrowed(self.genes), values: Cow::Borrowed(self.values), spans })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Matrix;

    #[test]
    fn every_range_of_genes_reads_as_a_filter_would() {
        let matrix = Matrix::random(19, 40, 1);
        let cells = [39, 3, 3, 0, 17];
        for (start, end) in (0..=19).flat_map(|start| (start..=19).map(move |end| (start, end))) {
            let counts = matrix.counts();
            let block = counts.read(&cells, start..end).unwrap();
            for (&cell, entries) in cells.iter().zip(block.cells()) {
                let expected = (start..end).map(|gene| (gene, matrix.get(gene, cell)));
                let expected: Vec<_> = expected.filter(|&(_, value)| value != 0.0).collect();
                assert_eq!(entries.iter().collect::<Vec<_>>(), expected);
            }
        }
    }

    #[test]
    fn broken_offsets_are_errors() {
        assert!(Csc::new(3, &[0, 3], &[0, 1], &[1.0, 1.0]).is_err());
        let counts = Csc::new(3, &[0, 9, 2], &[0, 1], &[1.0, 1.0]).unwrap();
        for cell in 0..3 {
            assert_eq!(
                counts.read(&[cell], 0..3).unwrap_err(),
                Error::Malformed { cell: Some(cell) }
            );
        }
    }
}
