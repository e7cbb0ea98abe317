//! Genes of like strength form a bin, and share information about their weights and shapes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Neighborhoods;
use super::estimates::{Panel, SLAB_GENES, Slab};
use super::memory::slab_bytes;
use super::shape::{fit_shapes, likelihoods};
use super::weights::{Evidence, PerEstimate, fit_weights};
use crate::graph::tour;
use crate::memory::Size;
use crate::output::GeneSelection;
use crate::random::{Key, Purpose};
use crate::simd::Row;
use crate::{Progress, Result};

const BINS: usize = 10;
const LEAST_BIN_GENES: usize = 100;
/// The weights of a bin with more non-zero counts than this are fitted on a sample of the cells.
const MOST_ENTRIES: f64 = 2e6;
/// Bins share a pass up to this many non-zero counts.
const SHARED_ENTRIES: f64 = 2.0 * MOST_ENTRIES;
/// Even a sample's neighbours are nearly all cells, so a bin with more entries than this is cut up.
pub const MOST_POOLED: f64 = 1.1e8;
/// Side by side, passes and folds hide each other's serial steps, but add up their memory. So with more
/// molecules than this they take turns.
pub const FEW_MOLECULES: f64 = 5e7;

/// Bins whose estimates are made in one pass over the graphs.
#[derive(Default)]
pub struct Pass {
    pub genes: Vec<usize>,
    sizes: Vec<usize>,
    /// About how many non-zero counts the genes have.
    pub entries: f64,
    /// With few molecules, a slab of all cells is made once and kept.
    kept: Option<OnceLock<Arc<Slab>>>,
}

pub struct Passes {
    pub all: Vec<Pass>,
    /// The least tasks that one thread takes.
    pub in_turn: usize,
}

/// About how many cells have a gene with this total.
fn seen(total: f64, n_cells: f64) -> f64 {
    -n_cells * (-total / n_cells).exp_m1()
}

/// What such a gene counts for in [`MOST_POOLED`].
pub fn pooled_entries(total: f64, n_cells: f64) -> f64 {
    seen(total, n_cells).max(n_cells / 8.0)
}

impl Passes {
    /// `ranked` are the genes with counts, from the largest total down.
    pub fn new(ranked: &[usize], totals: &[f64], n_cells: usize) -> Self {
        let (len, n_cells) = (ranked.len(), n_cells as f64);
        let bins = (len / LEAST_BIN_GENES).clamp(1, BINS).max(len.div_ceil(SLAB_GENES));
        let (mut all, are_few) = (Vec::<Pass>::new(), totals.iter().sum::<f64>() <= FEW_MOLECULES);
        let bins = (0..bins).map(|bin| &ranked[bin * len / bins..(bin + 1) * len / bins]);
        // The first gene is the densest.
        let within_memory = |genes: &[usize]| {
            (MOST_POOLED / pooled_entries(totals[genes[0]], n_cells)) as usize + 1
        };
        let bins = bins.flat_map(|mut rest| {
            std::iter::from_fn(move || {
                let size =
                    if rest.is_empty() { None } else { Some(within_memory(rest).min(rest.len())) };
                rest.split_off(..size?)
            })
        });
        for genes in bins {
            let entries: f64 = genes.iter().map(|&gene| seen(totals[gene], n_cells)).sum();
            let is_full = |pass: &Pass| {
                pass.genes.len() + genes.len() > SLAB_GENES
                    || pass.entries + entries > SHARED_ENTRIES
            };
            if all.last().is_none_or(is_full) {
                all.push(Pass { kept: are_few.then(OnceLock::new), ..Pass::default() });
            }
            let pass = all.last_mut().expect("one was just added");
            pass.genes.extend(genes);
            pass.sizes.push(genes.len());
            pass.entries += entries;
        }
        Self { all, in_turn: if are_few { 1 } else { usize::MAX } }
    }

    /// What `work` gives for each gene, in their ranked order.
    pub fn run<T: Send>(
        &self,
        progress: Progress<'_>,
        work: impl Fn(&Pass, Progress<'_>) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let work = |pass| work(pass, progress.part(1.0 / self.all.len() as f64));
        let done = self.all.par_iter().with_min_len(self.in_turn).map(work);
        Ok(done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

impl Pass {
    /// The positions of each bin's genes.
    pub fn bins(&self) -> impl Iterator<Item = Range<usize>> {
        self.sizes.iter().scan(0, |end, size| {
            *end += size;
            Some(*end - size..*end)
        })
    }

    /// Of the cells, for the weights.
    fn sampled_share(&self) -> f64 {
        (MOST_ENTRIES * self.sizes.len() as f64 / self.entries).min(1.0)
    }

    /// Its genes, for at least these `cells`.
    pub fn slab(
        &self,
        of: &Neighborhoods<'_>,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Arc<Slab>> {
        let make = |cells: &[usize]| {
            Slab::new(of, &GeneSelection::new(&self.genes), cells, progress.uncounted())
                .map(Arc::new)
        };
        let Some(kept) = &self.kept else { return make(cells) };
        let slab =
            kept.get().cloned().map_or_else(|| make(&Vec::from_iter(0..of.shares.len())), Ok)?;
        Ok(Arc::clone(kept.get_or_init(|| slab)))
    }

    /// At the peak of [`Pass::fit`], and those of its slab.
    pub fn bytes(&self, size: &Size, folds: usize) -> (f64, f64) {
        let size = size.of_genes(self.genes.iter().copied());
        let (making, kept) =
            slab_bytes(size.by_gene.iter().copied(), size.cells, size.cells, folds);
        let share = self.sampled_share();
        // Each gene's panels double as they grow, and a few blocks of cells wait to join them.
        let evidence = share * size.entries() * 1.5 * (size_of::<Panel>() / Row::LEN) as f64;
        let waiting =
            (share * size.cells).min(2048.0) * (32.0 * size.entries_per_cell() + 0.4 * size.genes);
        (making.max(kept + evidence + waiting) + 32.0 * size.cells, kept)
    }

    /// The coefficients and the shape of each gene.
    pub fn fit(
        &self,
        neighborhoods: &Neighborhoods<'_>,
        progress: Progress<'_>,
    ) -> Result<Vec<(PerEstimate, f64)>> {
        let (key, share) = (Key::new(0, Purpose::Local), self.sampled_share());
        let mut cells = tour(neighborhoods.folds[0].near)?;
        cells.retain(|&cell| key.at(cell).uniform() < share);
        let slab = self.slab(neighborhoods, &cells, progress)?;
        let evidence = Evidence::gather(neighborhoods, &slab, &cells, progress.part(0.7))?;
        drop(slab);

        let mut fitted = Vec::new();
        for bin in self.bins().map(|bin| &evidence[bin]) {
            let coefficients = fit_weights(bin, progress.part(0.3 / self.sizes.len() as f64))?;
            let of_gene = |(gene, &coefficients): (&Evidence, _)| {
                progress.check().map(|()| likelihoods(gene.predictions(coefficients)))
            };
            let spreads = bin.par_iter().zip(&coefficients).map(of_gene);
            let shapes = fit_shapes(&spreads.collect::<Result<Vec<_>>>()?);
            fitted.extend(coefficients.into_iter().zip(shapes));
        }
        Ok(fitted)
    }
}
