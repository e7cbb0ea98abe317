//! A variational autoencoder in the style of scVI (Lopez et al. 2018), with a negative binomial
//! likelihood. Only the decoder sees a cell's batch, so z need not describe it.

#[cfg(test)]
mod tests;

use crate::Result;
use crate::nn::{
    Adam, Batch, Decoder, DecoderShape, Encoder, Matrix, Mode, Network, Normalization, Parameter,
    Pass, Schedule, Scratch, Source, Training, Update,
};

const NORMALIZATION: Normalization = Normalization { momentum: 0.1, epsilon: 1e-3 };
const LEAST_VARIANCE: f32 = 1e-4;
/// The log sizes have far to go, and at the weights' rate would not arrive before training stops.
const SIZE_RATE: f32 = 5.0;

pub struct Vae {
    encoder: Encoder,
    decoder: Decoder,
}

/// The posterior of z: dimensions x cells.
struct Posterior {
    mean: Matrix,
    variance: Matrix,
}

impl Posterior {
    fn new(law: &Matrix) -> Self {
        let dim = law.n_rows() / 2;
        let mut variance = law.rows(dim..2 * dim);
        variance.change(|_, raw| raw.exp() + LEAST_VARIANCE);
        Self { mean: law.rows(0..dim), variance }
    }

    fn draw(&self, noise: &Matrix) -> Matrix {
        Matrix::from_fn(noise.n_rows(), noise.n_columns(), |row, cell| {
            self.mean[(row, cell)] + self.variance[(row, cell)].sqrt() * noise[(row, cell)]
        })
    }
}

impl Vae {
    pub fn new(source: &mut Source<'_>, shape: DecoderShape) -> Result<Self> {
        let sizes = [shape.n_genes, 0, shape.dim_z];
        Ok(Self {
            encoder: Encoder::new(source, "encoder", sizes, NORMALIZATION)?,
            decoder: Decoder::new(source, shape, NORMALIZATION)?,
        })
    }
}

impl Network for Vae {
    fn schedule(&self, training: &Training) -> Schedule {
        // Per cell, the decay is scVI's. Its large epsilon, raised with the rate, keeps the weights
        // of rare genes from chasing noise.
        let cells = training.batch_cells as f32;
        Schedule {
            adam: Adam {
                rate: training.rate,
                epsilon: 0.04 * cells,
                clip: f32::INFINITY,
                decay: 1e-6 * cells,
            },
            live_epochs: usize::MAX,
            dropout: 0.1,
            prior_weight: 1.0,
            warms_up: true,
        }
    }

    fn n_draws(&self) -> usize {
        self.decoder.shape().dim_z
    }

    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn decoder_mut(&mut self) -> &mut Decoder {
        &mut self.decoder
    }

    fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut all = self.encoder.parameters();
        all.extend(self.decoder.parameters());
        all
    }

    fn loss(&self, batch: &Batch, pass: &Pass, scratch: &mut Scratch) -> f64 {
        let posterior = Posterior::new(&self.encoder.forward(batch, None, pass.mode).law);
        let divergences = posterior.mean.row_sums_with(&posterior.variance, |_, mean, variance| {
            0.5 * (mean * mean + variance - variance.ln() - 1.0)
        });
        f64::from(pass.prior_weight * divergences.iter().sum::<f32>())
            + self.decoder.loss(&posterior.draw(&pass.noise), batch, pass.mode.live, scratch)
    }

    fn learn(&mut self, batch: &Batch, pass: &Pass, update: Update, scratch: &mut Scratch) {
        let encoded = self.encoder.forward(batch, None, pass.mode);
        let (posterior, dim) = (Posterior::new(&encoded.law), self.n_draws());
        let z = posterior.draw(&pass.noise);
        let updates = [update, update.faster(SIZE_RATE)];
        let of_z = self.decoder.learn((&z, batch), pass.mode.live, updates, scratch);
        let gradients = Matrix::from_fn(2 * dim, batch.len(), |row, cell| {
            let at = (row % dim, cell);
            if row < dim {
                return of_z[at] + pass.prior_weight * posterior.mean[at];
            }
            let variance = posterior.variance[at];
            let of_draw = of_z[at] * pass.noise[at] / variance.sqrt();
            0.5 * (of_draw + pass.prior_weight * (1.0 - variance.recip()))
                * (variance - LEAST_VARIANCE)
        });
        self.encoder.learn((batch, None), &encoded, &gradients, update);
    }

    fn embed(&self, batch: &Batch) -> Vec<Matrix> {
        let posterior = Posterior::new(&self.encoder.forward(batch, None, Mode::FROZEN).law);
        vec![posterior.mean, posterior.variance]
    }
}
