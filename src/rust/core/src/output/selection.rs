//! The genes of a tile, and the counts laid out for them.

use std::ops::Range;

use crate::Result;
use crate::counts::{Block, Counts, Entries};

/// Genes in any order, with repeats.
#[derive(Debug)]
pub struct GeneSelection {
    genes: Vec<usize>,
    /// The narrowest range that holds them all.
    range: Range<usize>,
    /// For each gene of the range, its first row in the tile, or `usize::MAX`.
    row_of: Vec<usize>,
    /// (row, the earlier row of the same gene)
    repeats: Vec<(usize, usize)>,
}

impl GeneSelection {
    pub fn new(genes: &[usize]) -> Self {
        let range = genes.iter().min().map_or(0, |&first| first)
            ..genes.iter().max().map_or(0, |last| last + 1);
        let mut row_of = vec![usize::MAX; range.len()];
        let mut repeats = Vec::new();
        for (row, gene) in genes.iter().enumerate() {
            match &mut row_of[gene - range.start] {
                first @ &mut usize::MAX => *first = row,
                &mut first => repeats.push((row, first)),
            }
        }
        Self { genes: genes.to_vec(), range, row_of, repeats }
    }

    pub fn genes(&self) -> &[usize] {
        &self.genes
    }

    /// The selected genes' entries of a vector that has one for every gene.
    pub fn pick(&self, values: &[f64]) -> Vec<f64> {
        self.genes.iter().map(|&gene| values[gene]).collect()
    }

    /// Entries of `cells` that include all the selected genes'.
    pub fn read<'a>(&self, counts: &'a dyn Counts, cells: &[usize]) -> Result<Block<'a>> {
        counts.read(cells, self.range.clone())
    }

    /// Calls `found(row, value)` for the selected genes among entries from [`Self::read`]. Of a
    /// repeated gene it may give only the first row.
    #[inline]
    pub fn for_each_entry(&self, entries: Entries<'_>, mut found: impl FnMut(usize, f64)) {
        /// About how many entries can be scanned in the time of one binary search.
        const SEARCH_COST: usize = 64;
        if self.genes.len() * SEARCH_COST < entries.genes.len() {
            for (row, &gene) in self.genes.iter().enumerate() {
                if let Ok(position) = entries.genes.binary_search(&(gene as u32)) {
                    found(row, entries.values[position]);
                }
            }
            return;
        }
        for (gene, value) in entries.iter() {
            let row = self.row_of[gene - self.range.start];
            if row != usize::MAX {
                found(row, value);
            }
        }
    }

    /// Gives each repeated gene the value of its first row.
    pub fn copy_repeats(&self, column: &mut [f64]) {
        self.repeats.iter().for_each(|&(row, first)| column[row] = column[first]);
    }

    /// Writes the observed values of the selected genes, a column for each of `cells`.
    pub fn densify(
        &self,
        counts: &dyn Counts,
        cells: &[usize],
        columns: &mut [&mut [f64]],
    ) -> Result<()> {
        for (entries, column) in self.read(counts, cells)?.cells().zip(columns) {
            column.fill(0.0);
            self.for_each_entry(entries, |row, value| column[row] = value);
            self.copy_repeats(column);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Matrix;

    #[test]
    fn any_selection_gives_the_dense_values() {
        let (matrix, cells) = (Matrix::random(900, 6, 3), [5, 0, 0, 2]);
        for genes in [
            vec![7],
            vec![899, 0, 899],
            (0..900).collect(),
            (100..400).rev().chain(150..160).collect(),
        ] {
            let mut tile = vec![f64::NAN; genes.len() * cells.len()];
            let expected: Vec<f64> = cells
                .iter()
                .flat_map(|&cell| genes.iter().map(move |&gene| (gene, cell)))
                .map(|(g, c)| matrix.get(g, c))
                .collect();
            let mut columns: Vec<_> = tile.chunks_mut(genes.len()).collect();
            GeneSelection::new(&genes).densify(&matrix.counts(), &cells, &mut columns).unwrap();
            assert_eq!(tile, expected);
        }
    }
}
