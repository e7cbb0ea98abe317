//! Estimates of working memory. Rust ends the process when an allocation fails, so a caller compares
//! these with what is free before it starts.
//!
//! Each algorithm has its own estimate beside it, in bytes at its peak. They count what a `Vec` has
//! reserved, and one copy of the result for the caller. Where they rest on the data they lean high.

use std::ops::Add;

use crate::Result;
use crate::counts::Counts;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Need {
    pub bytes: f64,
    /// Whether faer multiplies matrices, for which each thread maps a large buffer and touches little of it.
    pub multiplies: bool,
}

impl Need {
    pub fn plain(bytes: f64) -> Self {
        Self { bytes, multiplies: false }
    }

    pub fn with_products(bytes: f64) -> Self {
        Self { bytes, multiplies: true }
    }
}

impl Add for Need {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, multiplies: self.multiplies || other.multiplies }
    }
}

/// The size of some counts and of the pool that will work on them.
#[derive(Debug, Clone)]
pub struct Size {
    pub(crate) genes: f64,
    pub(crate) cells: f64,
    pub(crate) threads: f64,
    /// For each gene, its mean and the share of cells that have it.
    pub(crate) by_gene: Vec<(f32, f32)>,
    /// Whether a read makes a copy.
    decodes: bool,
}

impl Size {
    /// Reads a sample of the cells: enough to know their entries to a few percent, and at most an eighth
    /// of them, so that it costs little beside any work.
    pub fn of(counts: &dyn Counts, threads: usize) -> Result<Self> {
        let (n_genes, n_cells) = (counts.n_genes(), counts.n_cells());
        let sampled = (n_cells / 8).clamp(16, 512).min(n_cells);
        let (mut by_gene, mut decodes) = (vec![(0.0, 0.0); n_genes], false);
        let share = (sampled as f32).recip();
        for at in 0..sampled {
            // Anywhere within its own run of cells, or samples that take turns would be missed.
            let (first, end) = (at * n_cells / sampled, (at + 1) * n_cells / sampled);
            let cell = first + (crate::random::mix(at as u64) % (end - first) as u64) as usize;
            let block = counts.read(&[cell], 0..n_genes)?;
            decodes |= block.is_copy();
            for (gene, value) in block.cells().flat_map(|entries| entries.iter()) {
                if let Some((mean, seen)) = by_gene.get_mut(gene) {
                    (*mean, *seen) = (*mean + share * value.abs() as f32, *seen + share);
                }
            }
        }
        Ok(Self {
            genes: n_genes as f64,
            cells: n_cells as f64,
            threads: threads as f64,
            by_gene,
            decodes,
        })
    }

    /// The same counts, but for these genes.
    pub(crate) fn of_genes(&self, genes: impl IntoIterator<Item = usize>) -> Self {
        let by_gene: Vec<_> =
            genes.into_iter().filter_map(|gene| self.by_gene.get(gene).copied()).collect();
        Self { genes: by_gene.len() as f64, by_gene, ..*self }
    }

    pub(crate) fn of_marked(&self, marks: Option<&[bool]>) -> Self {
        let is_marked = |&gene: &usize| marks.is_none_or(|marks| marks.get(gene) == Some(&true));
        self.of_genes((0..self.by_gene.len()).filter(is_marked))
    }

    pub(crate) fn with_cells(&self, cells: f64) -> Self {
        Self { cells, ..self.clone() }
    }

    pub(crate) fn entries_per_cell(&self) -> f64 {
        self.by_gene.iter().map(|&(_, seen)| f64::from(seen)).sum()
    }

    pub(crate) fn entries(&self) -> f64 {
        self.cells * self.entries_per_cell()
    }

    /// For each thread to read this many cells at a time. A store reserves more than it fills.
    pub(crate) fn reading(&self, cells: f64) -> f64 {
        let per_entry = if self.decodes { 24.0 } else { 0.0 };
        self.threads * cells.min(self.cells) * (64.0 + per_entry * self.entries_per_cell())
    }

    /// How many of some parallel tasks hold their memory at once. A thread that waits for part of one
    /// task starts on another.
    pub(crate) fn at_once(&self, tasks: usize) -> usize {
        tasks.min(2 * self.threads as usize - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counts::Csc;

    #[test]
    fn a_sample_finds_the_entries_of_cells_that_take_turns() {
        let (mut offsets, mut genes) = (vec![0], Vec::new());
        for cell in 0..8192 {
            genes.extend(0..[1, 9][cell % 2]);
            offsets.push(genes.len() as u32);
        }
        let values = vec![2.0; genes.len()];
        let size = Size::of(&Csc::new(10, &offsets, &genes, &values).unwrap(), 1).unwrap();
        // Three standard errors.
        assert!((size.entries() / genes.len() as f64 - 1.0).abs() < 0.11);
        assert_eq!(size.of_genes([0, 9]).entries(), 8192.0);
    }
}
