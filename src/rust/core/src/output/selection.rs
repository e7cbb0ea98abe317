//! The genes of a tile, and the counts laid out for them.

use std::ops::Range;

use crate::counts::{Counts, Entries};
use crate::{Error, Result};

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
    pub fn new(genes: Vec<usize>, n_genes: usize) -> Result<Self> {
        Error::unless(genes.iter().all(|&gene| gene < n_genes), "genes")?;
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
        Ok(Self { genes, range, row_of, repeats })
    }

    pub fn genes(&self) -> &[usize] {
        &self.genes
    }

    /// The selected genes' entries of a vector that has one for every gene.
    pub fn pick(&self, values: &[f64]) -> Vec<f64> {
        self.genes.iter().map(|&gene| values[gene]).collect()
    }

    /// Writes the observed values of the selected genes x `cells` to `tile`.
    pub fn densify(&self, counts: &dyn Counts, cells: &[usize], tile: &mut [f64]) -> Result<()> {
        tile.fill(0.0);
        let block = counts.read(cells, self.range.clone())?;
        for (entries, column) in block.cells().zip(tile.chunks_mut(self.genes.len())) {
            self.place(entries, column);
        }
        Ok(())
    }

    fn place(&self, entries: Entries<'_>, column: &mut [f64]) {
        /// About how many entries can be scanned in the time of one binary search.
        const SEARCH_COST: usize = 64;
        if self.genes.len() * SEARCH_COST < entries.genes.len() {
            for (&gene, value) in self.genes.iter().zip(column) {
                if let Ok(position) = entries.genes.binary_search(&(gene as u32)) {
                    *value = entries.values[position];
                }
            }
            return;
        }
        for (gene, value) in entries.iter() {
            if let Some(slot) = column.get_mut(self.row_of[gene - self.range.start]) {
                *slot = value;
            }
        }
        for &(row, first) in &self.repeats {
            column[row] = column[first];
        }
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
            GeneSelection::new(genes, 900)
                .unwrap()
                .densify(&matrix.counts(), &cells, &mut tile)
                .unwrap();
            assert_eq!(tile, expected);
        }
    }
}
