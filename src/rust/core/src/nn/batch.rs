//! The counts of a few cells, over a network's genes.

use crate::counts::Counts;
use crate::simd::{Lanes, Simd, arch};
use crate::{Error, Result};

const UNUSED: u32 = u32::MAX;

/// Counts as a network sees them. They are read in place, batch by batch.
pub struct Cells<'a> {
    counts: &'a dyn Counts,
    /// For each gene of the counts, its number in the network.
    number_of: Vec<u32>,
    n_genes: usize,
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
        Ok(Self { counts, number_of, n_genes: genes.len(), labels })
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
        let Batch { by_cell, by_gene, depths, labels } = batch;
        (by_cell.offsets, *labels) = (vec![0], self.labels_of(cells));
        depths.clear();
        let mut end = 0;
        for entries in self.counts.read(cells, 0..self.counts.n_genes())?.cells() {
            let start = end;
            by_cell.reserve(start + entries.genes.len());
            let (genes, counts) = (&mut by_cell.indices[..], &mut by_cell.values[..]);
            for (gene, value) in entries.iter() {
                let number = self.number_of.get(gene).copied().unwrap_or(UNUSED);
                (genes[end], counts[end]) = (number, value as f32);
                end += usize::from((number != UNUSED) & (value != 0.0));
            }
            depths.push(total(&counts[start..end]));
            by_cell.offsets.push(end);
        }
        by_gene.transpose(by_cell, self.n_genes);
        take_logarithms(&mut by_gene.values[..end]);
        Ok(())
    }
}

/// Whole numbers add up exactly in double precision, so the order of the genes does not matter.
fn total(counts: &[f32]) -> f32 {
    let (groups, rest) = counts.as_chunks::<8>();
    let add = |sums: [f64; 8], group: &[f32; 8]| {
        std::array::from_fn(|at| sums[at] + f64::from(group[at]))
    };
    let sums = groups.iter().fold([0.0; 8], add);
    sums.into_iter().chain(rest.iter().map(|&count| count.into())).sum::<f64>() as f32
}

#[pulp::with_simd(take_logarithms = arch())]
#[inline(always)]
fn take_logarithms_with<S: Simd>(simd: S, counts: &mut [f32]) {
    for at in Lanes::<S, f32>::strides(counts.len()) {
        Lanes::load(simd, counts, at).ln_1p().store(counts, at);
    }
}

#[derive(Debug, Default)]
pub struct Batch {
    /// The counts.
    by_cell: Lists,
    /// ln(1 + count): what the encoders read.
    by_gene: Lists,
    /// Each cell's total over the network's genes.
    pub(super) depths: Vec<f32>,
    pub(super) labels: Vec<u32>,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.depths.len()
    }

    /// A cell's genes and counts.
    #[inline(always)]
    pub(super) fn counts_of(&self, cell: usize) -> (&[u32], &[f32]) {
        self.by_cell.list(cell)
    }

    /// A gene's cells, with the logarithms of their counts.
    #[inline(always)]
    pub(super) fn logs_of(&self, gene: usize) -> impl Iterator<Item = (usize, f32)> {
        let (cells, logs) = self.by_gene.list(gene);
        cells.iter().zip(logs).map(|(&cell, &log)| (cell as usize, log))
    }
}

/// The non-zero entries of each cell or of each gene. The vectors may run on past the last offset.
#[derive(Debug, Default)]
struct Lists {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl Lists {
    #[inline(always)]
    fn list(&self, list: usize) -> (&[u32], &[f32]) {
        let span = self.offsets[list]..self.offsets[list + 1];
        (&self.indices[span.clone()], &self.values[span])
    }

    fn reserve(&mut self, len: usize) {
        if len > self.indices.len() {
            self.indices.resize(len, 0);
            self.values.resize(len, 0.0);
        }
    }

    fn transpose(&mut self, other: &Self, n_lists: usize) {
        let n_others = other.offsets.len() - 1;
        let entries = &other.indices[..other.offsets[n_others]];
        self.reserve(entries.len());
        // Each list's start is kept one place on, where filling the list moves it to the list's end.
        let mut offsets = vec![0; n_lists + 2];
        entries.iter().for_each(|&list| offsets[list as usize + 2] += 1);
        (1..offsets.len()).for_each(|list| offsets[list] += offsets[list - 1]);
        let (indices, values) = (&mut self.indices[..], &mut self.values[..]);
        for index in 0..n_others {
            let (lists, entries) = other.list(index);
            for (&list, &value) in lists.iter().zip(entries) {
                let next = &mut offsets[list as usize + 1];
                (indices[*next], values[*next]) = (index as u32, value);
                *next += 1;
            }
        }
        offsets.pop();
        self.offsets = offsets;
    }
}
