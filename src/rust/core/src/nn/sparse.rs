//! The first layer: a product with the logarithms of the counts that skips their zeros.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::batch::Batch;
use super::matrix::{Block, Layout, Matrix};
use super::parameter::{Gradient, Parameter, Source, Start, Update};
use crate::Result;
use crate::simd::{Simd, arch};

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
        /// The genes are summed in this many parts, whatever the threads.
        const PARTS: usize = 4;
        let weights = &self.weights.values;
        let part_genes = weights.n_rows().div_ceil(PARTS);
        let mut sums = Matrix::laid_out(batch.len(), weights.n_columns(), Layout::Wide);
        let panels = weights.blocks().par_chunks(weights.height());
        sums.blocks_mut().par_chunks_mut(batch.len()).zip(panels).for_each(|(sums, weights)| {
            let parts = weights.par_chunks(part_genes).enumerate();
            let parts = parts.map(|(part, weights)| scatter(weights, part * part_genes, batch));
            for part in parts.collect::<Vec<_>>() {
                let pairs =
                    cast_slice_mut::<_, f32>(sums).iter_mut().zip(cast_slice::<_, f32>(&part));
                pairs.for_each(|(sum, term)| *sum += term);
            }
        });
        sums.transposed()
    }

    pub fn learn(&mut self, batch: &Batch, gradients: &Matrix, update: Update) {
        let gradients = gradients.transposed_as(Layout::Wide);
        self.weights.learn(&ByGene { batch, gradients }, update);
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut Block, terms: &Block, factor: f32) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        sum.add_scaled(simd, term, factor);
    }
}

/// Goes by gene, so that the weights stream by once while the cells' sums stay in the nearest cache.
#[pulp::with_simd(scatter = arch())]
#[inline(always)]
fn scatter_with<S: Simd>(
    simd: S,
    weights: &[Block],
    first_gene: usize,
    batch: &Batch,
) -> Vec<Block> {
    let mut sums = vec![Block::zeroed(); batch.len()];
    for (gene, &weights) in (first_gene..).zip(weights) {
        for (cell, log) in batch.logs_of(gene) {
            add_scaled(simd, &mut sums[cell], &weights, log);
        }
    }
    sums
}

struct ByGene<'a> {
    batch: &'a Batch,
    /// Cells x outputs, in wide panels.
    gradients: Matrix,
}

impl Gradient for ByGene<'_> {
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, panel: usize, gene: usize) -> Block {
        let gradients = self.gradients.panel(panel).as_chunks().0;
        let mut sums = Block::zeroed();
        for (cell, log) in self.batch.logs_of(gene) {
            add_scaled(simd, &mut sums, &gradients[cell], log);
        }
        sums
    }
}
