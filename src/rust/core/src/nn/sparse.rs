//! The first layer: a product with the logarithms of the counts that skips their zeros.

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::batch::{Batch, Lists};
use super::matrix::{Block, Layout, Matrix};
use super::parameter::{Gradient, Parameter, Source, Start, Update};
use crate::Result;
use crate::simd::{Arch, Simd};

pub struct SparseLayer {
    /// Genes x outputs, in wide panels.
    pub(super) weights: Parameter,
}

impl SparseLayer {
    pub fn new(
        source: &mut Source<'_>,
        name: String,
        shape: (usize, usize),
        start: Start,
    ) -> Result<Self> {
        Ok(Self { weights: source.take(name, shape, Layout::Wide, start)? })
    }

    pub fn forward(&self, batch: &Batch) -> Matrix {
        let weights = &self.weights.values;
        let mut sums = Matrix::laid_out(batch.len(), weights.n_columns(), Layout::Wide);
        // The more cells to a task, the more often a weight is used once it is in the cache.
        let task_cells = batch.len().div_ceil(rayon::current_num_threads().div_ceil(2));
        let panels = weights.blocks().par_chunks(weights.height());
        sums.blocks_mut().par_chunks_mut(batch.len()).zip(panels).for_each(|(sums, weights)| {
            sums.par_chunks_mut(task_cells).enumerate().for_each(|(task, sums)| {
                gather(weights, &batch.by_cell, task * task_cells, sums);
            });
        });
        sums.transposed()
    }

    pub fn learn(&mut self, batch: &Batch, slopes: &Matrix, update: Update) {
        let slopes = slopes.transposed_as(Layout::Wide);
        self.weights.learn(&ByGene { genes: &batch.by_gene, slopes }, update);
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut Block, terms: &Block, factor: f32) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        sum.add_scaled(simd, term, factor);
    }
}

/// All cells go through one tile of genes before the next, which keeps the tile in the cache and
/// changes no sum's order.
#[pulp::with_simd(gather = Arch::new())]
#[inline(always)]
fn gather_with<S: Simd>(
    simd: S,
    weights: &[Block],
    cells: &Lists,
    first_cell: usize,
    sums: &mut [Block],
) {
    /// 24 kB of weights.
    const LEAST_TILE: usize = 96;
    /// With fewer entries of a cell in a tile, the loop's exit costs more than the cache saves.
    const LEAST_ENTRIES: usize = 24;
    let entries_per_cell = cells.n_entries() / (cells.offsets.len() - 1);
    let tile = LEAST_TILE.max(LEAST_ENTRIES * weights.len() / entries_per_cell.max(1));
    let mut unread: Vec<_> = (first_cell..).take(sums.len()).map(|cell| cells.span(cell)).collect();
    for start in (0..weights.len()).step_by(tile) {
        let reached = &weights[..weights.len().min(start + tile)];
        for (slot, span) in sums.iter_mut().zip(&mut unread) {
            let (mut sums, mut read) = (*slot, 0);
            for (&gene, &log) in cells.indices[span.clone()].iter().zip(&cells.logs[span.clone()]) {
                let Some(weights) = reached.get(gene as usize) else { break };
                add_scaled(simd, &mut sums, weights, log);
                read += 1;
            }
            (*slot, span.start) = (sums, span.start + read);
        }
    }
}

struct ByGene<'a> {
    genes: &'a Lists,
    /// Cells x outputs, in wide panels.
    slopes: Matrix,
}

impl Gradient for ByGene<'_> {
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, panel: usize, gene: usize) -> Block {
        let slopes = self.slopes.panel(panel).as_chunks().0;
        let (mut sums, span) = (Block::zeroed(), self.genes.span(gene));
        for (&cell, &log) in self.genes.indices[span.clone()].iter().zip(&self.genes.logs[span]) {
            add_scaled(simd, &mut sums, &slopes[cell as usize], log);
        }
        sums
    }
}
