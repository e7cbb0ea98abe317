//! The working memory of a network.

use super::encoder::HIDDEN_UNITS;
use super::{BLOCK_CELLS, DecoderShape};
use crate::memory::{Need, Size};

/// What the memory of a network depends on. Only training counts the weights, since only it makes them.
#[derive(Debug, Clone, Copy)]
pub struct Bulk {
    genes: f64,
    weights: f64,
    /// Of all layers but those with a unit for each gene.
    units: f64,
    dim_z: f64,
}

impl Bulk {
    /// `prior_hidden` are the layers from v to z, if the network has a v and so a second encoder.
    pub fn new(decoder: &DecoderShape, prior_hidden: Option<&[usize]>) -> Self {
        let (genes, dim_z) = (decoder.n_genes as f64, decoder.dim_z as f64);
        let encoded = HIDDEN_UNITS as f64 * (1.0 + f64::from(prior_hidden.is_some()));
        let (mut weights, mut units) = (encoded * (genes + 3.0 * dim_z), encoded + 4.0 * dim_z);
        let stacks = [
            (dim_z + decoder.n_labels as f64, &decoder.hidden[..], genes),
            (dim_z, prior_hidden.unwrap_or_default(), 2.0 * dim_z),
        ];
        for (mut width, hidden, outputs) in stacks {
            units += width;
            for next in hidden.iter().map(|&next| next as f64) {
                (weights, units, width) = (weights + (width + 5.0) * next, units + next, next);
            }
            weights += (width + 2.0) * outputs;
        }
        Self { genes, weights, units, dim_z }
    }

    /// Of a batch on its way through. `size` is of the network's genes.
    fn batch_bytes(self, size: &Size, cells: usize) -> f64 {
        (cells as f64).min(size.cells).max(16.0)
            * (8.0 * self.genes + 32.0 * self.units + 48.0 * size.entries_per_cell())
    }

    pub fn training_need(self, size: &Size, genes: &[usize], batch_cells: usize) -> Need {
        let own = size.of_genes(genes.iter().copied());
        // A weight has two moments, an average and a best value, and is returned in double precision.
        let batches = self.batch_bytes(&own, batch_cells)
            + size.threads * self.batch_bytes(&own, BLOCK_CELLS / 2);
        Need::plain(
            28.0 * self.weights + batches + 40.0 * size.cells + size.reading(batch_cells as f64),
        )
    }

    /// Of [`super::embed`] if it `embeds`, and otherwise of [`super::log_scales`].
    pub fn pass_need(self, size: &Size, genes: &[usize], embeds: bool) -> Need {
        let batches =
            size.threads * self.batch_bytes(&size.of_genes(genes.iter().copied()), BLOCK_CELLS);
        let per_cell = 32.0 + if embeds { 16.0 * (2.0 * self.dim_z + 2.0) } else { 0.0 };
        Need::plain(batches + per_cell * size.cells + size.reading(BLOCK_CELLS as f64))
    }

    /// Of gene patterns at some points, with this many draws for their bands.
    pub fn patterns_need(self, genes: usize, points: usize, draws: usize, threads: usize) -> Need {
        let tables = if draws > 0 { 64.0 } else { 20.0 } * genes as f64 + 24.0 * self.dim_z;
        let scratch =
            threads as f64 * 64.0 * (2.0 * self.genes + draws as f64 * (self.units + 16.0));
        Need::plain(tables * (points + 16) as f64 + scratch + 1000.0 * draws as f64)
    }
}
