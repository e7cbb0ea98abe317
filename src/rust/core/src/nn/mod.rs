//! The small network library behind Decipher and the VAE, in single precision.
//!
//! Activations are features x cells, with sixteen cells to a SIMD [`crate::simd::Row`]. A layer's
//! `learn` passes the gradient down and takes its optimiser step at once, so no gradient of a weight
//! is ever stored. Every sum runs in a fixed order, whatever the threads, and outside training a
//! cell's result does not depend on the cells beside it.

mod batch;
mod decoder;
mod encoder;
mod impute;
mod layers;
mod likelihood;
mod matrix;
mod memory;
mod parameter;
mod sparse;
#[cfg(test)]
pub(crate) mod testing;
mod train;
mod variable;

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

pub use batch::{Batch, Cells};
pub use decoder::{Decoder, DecoderShape};
pub(crate) use encoder::Encoder;
pub use impute::{Imputer, log_scales};
pub(crate) use layers::{Linear, Normalization, Stack};
pub use likelihood::Scratch;
pub use matrix::Matrix;
pub(crate) use matrix::add_product;
pub use memory::Bulk;
pub(crate) use parameter::Start;
pub use parameter::{Adam, Parameter, Source, Update};
pub use train::{History, Schedule, Split, Training, train};
pub use variable::log_moments;

use crate::random::Key;
use crate::{Error, Progress, Result};

/// Cells per task outside training.
const BLOCK_CELLS: usize = 64;

/// A variational autoencoder of counts.
pub trait Network: Send + Sync {
    fn schedule(&self, training: &Training) -> Schedule;

    /// The standard normal draws that a cell needs.
    fn n_draws(&self) -> usize;

    fn decoder(&self) -> &Decoder;

    fn decoder_mut(&mut self) -> &mut Decoder;

    fn parameters(&mut self) -> Vec<&mut Parameter>;

    /// The batch's total loss, less the terms that depend only on counts and dispersions.
    fn loss(&self, batch: &Batch, pass: &Pass, scratch: &mut Scratch) -> f64;

    /// Takes one optimiser step on that total.
    fn learn(&mut self, batch: &Batch, pass: &Pass, update: Update, scratch: &mut Scratch);

    /// The mean and the variance of z, and then any further coordinates.
    fn embed(&self, batch: &Batch) -> Vec<Matrix>;
}

/// How one batch goes through a network.
pub struct Pass {
    /// Draws x cells.
    pub noise: Matrix,
    pub mode: Mode,
    /// Of the divergence from the standard normal prior.
    pub prior_weight: f32,
}

/// How the hidden layers behave.
#[derive(Debug, Clone, Copy)]
pub struct Mode {
    /// Normalise by the batch's own statistics, and not by the running ones.
    pub live: bool,
    /// The share of hidden units to drop, and the key that picks them.
    pub dropout: Option<(f32, Key)>,
}

impl Mode {
    pub const FROZEN: Self = Self { live: false, dropout: None };
}

/// Standard normal draws, with a column for each of `columns`.
pub(crate) fn normal_noise(key: Key, n_draws: usize, columns: &[usize]) -> Matrix {
    let mut noise = Matrix::zeros(n_draws, columns.len());
    for (column, &index) in columns.iter().enumerate() {
        let mut stream = key.at(index).stream();
        (0..n_draws).for_each(|draw| noise[(draw, column)] = stream.sample(StandardNormal));
    }
    noise
}

/// The parts of [`Network::embed`] for all cells, each dimensions x cells.
pub fn embed(
    network: &dyn Network,
    cells: &Cells<'_>,
    progress: Progress<'_>,
) -> Result<Vec<Array2<f64>>> {
    Error::unless(cells.n_genes() == network.decoder().shape().n_genes, "genes")?;
    let all: Vec<usize> = (0..cells.len()).collect();
    let embed_block = |batch: &mut Batch, block: &[usize]| {
        cells.read(block, batch)?;
        progress.advance(block.len() as f64 / all.len() as f64).map(|()| network.embed(batch))
    };
    let blocks: Vec<Vec<Matrix>> =
        all.par_chunks(BLOCK_CELLS).map_init(Batch::default, embed_block).collect::<Result<_>>()?;
    let join = |(part, first): (usize, &Matrix)| {
        Array2::from_shape_fn((first.n_rows(), all.len()), |(row, cell)| {
            blocks[cell / BLOCK_CELLS][part][(row, cell % BLOCK_CELLS)].into()
        })
    };
    Ok(blocks.first().into_iter().flatten().enumerate().map(join).collect())
}
