//! The counts of a few cells, over a network's genes.

use std::ops::Range;

use crate::counts::Counts;
use crate::simd::{Arch, Lanes, Simd};
use crate::{Error, Result};

const UNUSED: u32 = u32::MAX;

/// Counts as a network sees them. They are read in place, batch by batch.
pub struct Cells<'a> {
    counts: &'a dyn Counts,
    /// For each gene of the counts, its number in the network.
    number_of: Vec<u32>,
    n_genes: usize,
    in_order: bool,
    labels: Option<&'a [u32]>,
}

impl<'a> Cells<'a> {
    /// `genes` are the rows of `counts` that hold the network's genes, and `labels` the batch
    /// covariate.
    pub fn new(counts: &'a dyn Counts, genes: &[usize], labels: Option<&'a [u32]>) -> Result<Self> {
        let mut number_of = vec![UNUSED; counts.n_genes()];
        for (number, &gene) in (0..).zip(genes) {
            let slot = number_of.get_mut(gene).filter(|slot| **slot == UNUSED);
            *slot.ok_or(Error::Invalid("genes"))? = number;
        }
        Error::unless(labels.is_none_or(|labels| labels.len() == counts.n_cells()), "batch")?;
        Ok(Self { counts, number_of, n_genes: genes.len(), in_order: genes.is_sorted(), labels })
    }

    pub(crate) fn len(&self) -> usize {
        self.counts.n_cells()
    }

    pub fn n_genes(&self) -> usize {
        self.n_genes
    }

    pub(super) fn counts(&self) -> &'a dyn Counts {
        self.counts
    }

    pub(super) fn number_of(&self, gene: usize) -> Option<usize> {
        Some(self.number_of[gene]).filter(|&number| number != UNUSED).map(|number| number as usize)
    }

    /// Empty without a covariate.
    pub(super) fn labels_of(&self, cells: &[usize]) -> Vec<u32> {
        self.labels.map_or_else(Vec::new, |labels| cells.iter().map(|&cell| labels[cell]).collect())
    }

    /// Fills `batch`, whose memory is used again.
    pub(crate) fn read(&self, cells: &[usize], batch: &mut Batch) -> Result<()> {
        let Batch { by_cell, depths, .. } = batch;
        by_cell.offsets = vec![0];
        depths.clear();
        let mut end = 0;
        for entries in self.counts.read(cells, 0..self.counts.n_genes())?.cells() {
            let start = end;
            by_cell.reserve(start + entries.genes.len());
            let (genes, counts) = (&mut by_cell.indices[..], &mut by_cell.counts[..]);
            for (gene, value) in entries.iter() {
                let number = self.number_of.get(gene).copied().unwrap_or(UNUSED);
                (genes[end], counts[end]) = (number, value as f32);
                end += usize::from((number != UNUSED) & (value != 0.0));
            }
            if !self.in_order {
                by_cell.sort(start..end);
            }
            by_cell.offsets.push(end);
            depths.push(total(&by_cell.counts[start..end]));
        }
        logarithms(&by_cell.counts[..end], &mut by_cell.logs[..end]);
        batch.labels = self.labels_of(cells);
        Ok(())
    }

    /// The same, with the entries by gene too.
    pub(crate) fn read_to_learn(&self, cells: &[usize], batch: &mut Batch) -> Result<()> {
        self.read(cells, batch)?;
        batch.by_gene.transpose(&batch.by_cell, self.n_genes);
        Ok(())
    }
}

#[pulp::with_simd(total = Arch::new())]
#[inline(always)]
fn total_with<S: Simd>(simd: S, counts: &[f32]) -> f32 {
    let mut sum = Lanes::splat(simd, 0.0);
    for at in Lanes::<S, f32>::strides(counts.len()) {
        sum += Lanes::load(simd, counts, at);
    }
    sum.sum()
}

#[pulp::with_simd(logarithms = Arch::new())]
#[inline(always)]
fn logarithms_with<S: Simd>(simd: S, counts: &[f32], logs: &mut [f32]) {
    for at in Lanes::<S, f32>::strides(counts.len()) {
        Lanes::load(simd, counts, at).ln_1p().store(logs, at);
    }
}

#[derive(Debug, Default)]
pub struct Batch {
    pub(super) by_cell: Lists,
    pub(super) by_gene: Lists,
    /// Each cell's total over the network's genes.
    pub(super) depths: Vec<f32>,
    pub(super) labels: Vec<u32>,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.depths.len()
    }
}

/// The non-zero counts of each cell or of each gene, by rising index. The vectors may run on past
/// the last offset.
#[derive(Debug, Default)]
pub(super) struct Lists {
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub counts: Vec<f32>,
    /// ln(1 + count): what the encoders read.
    pub logs: Vec<f32>,
}

impl Lists {
    #[inline(always)]
    pub fn span(&self, list: usize) -> Range<usize> {
        self.offsets[list]..self.offsets[list + 1]
    }

    pub fn n_entries(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    fn reserve(&mut self, len: usize) {
        if len > self.indices.len() {
            self.indices.resize(len, 0);
            self.counts.resize(len, 0.0);
            self.logs.resize(len, 0.0);
        }
    }

    fn sort(&mut self, span: Range<usize>) {
        let mut entries: Vec<_> =
            span.clone().map(|at| (self.indices[at], self.counts[at])).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        span.zip(entries).for_each(|(at, entry)| (self.indices[at], self.counts[at]) = entry);
    }

    fn transpose(&mut self, other: &Self, n_lists: usize) {
        self.reserve(other.n_entries());
        // Each list's start is kept one place on, where filling the list moves it to the list's end.
        let mut offsets = vec![0; n_lists + 2];
        other.indices[..other.n_entries()].iter().for_each(|&list| offsets[list as usize + 2] += 1);
        (1..offsets.len()).for_each(|list| offsets[list] += offsets[list - 1]);
        let (indices, counts) = (&mut self.indices[..], &mut self.counts[..]);
        for (index, ends) in (0..).zip(other.offsets.windows(2)) {
            let span = ends[0]..ends[1];
            for (&list, &count) in other.indices[span.clone()].iter().zip(&other.counts[span]) {
                let next = &mut offsets[list as usize + 1];
                (indices[*next], counts[*next]) = (index, count);
                *next += 1;
            }
        }
        offsets.pop();
        self.offsets = offsets;
        logarithms(&self.counts[..other.n_entries()], &mut self.logs);
    }
}
