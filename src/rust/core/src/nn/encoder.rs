//! From a cell's counts to the parameters of a normal law.

use super::layers::{Activation, Dense, Hidden, Linear, Normalization};
use super::parameter::{Parameter, Source, Start, Update};
use super::sparse::SparseLayer;
use super::{Batch, Matrix, Mode};
use crate::Result;

/// As in both Decipher and scVI.
pub const HIDDEN_UNITS: usize = 128;

pub struct Encoder {
    genes: SparseLayer,
    /// For a latent variable that is read beside the counts.
    latent: Option<Dense>,
    hidden: Hidden,
    output: Linear,
}

pub struct Encoded {
    /// The means, and then as many raw spreads.
    pub law: Matrix,
    hidden: Activation,
}

impl Encoder {
    pub fn new(
        source: &mut Source<'_>,
        name: &str,
        [n_genes, n_latent, n_dimensions]: [usize; 3],
        constants: Normalization,
    ) -> Result<Self> {
        let fan_in = n_genes + n_latent;
        let (start, part) = (Start::FanIn(fan_in), |part| format!("{name}.{part}"));
        Ok(Self {
            genes: SparseLayer::new(source, part("genes.weights"), (n_genes, HIDDEN_UNITS), start)?,
            latent: (n_latent > 0)
                .then(|| Dense::new(source, &part("latent"), (HIDDEN_UNITS, n_latent), start))
                .transpose()?,
            hidden: Hidden::new(source, &part("hidden"), (HIDDEN_UNITS, fan_in), constants)?,
            output: Linear::new(source, &part("output"), (2 * n_dimensions, HIDDEN_UNITS))?,
        })
    }

    pub fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut all = vec![&mut self.genes.weights];
        all.extend(self.latent.as_mut().map(|dense| &mut dense.weights));
        all.extend(self.hidden.parameters());
        all.extend(self.output.parameters());
        all
    }

    pub fn forward(&self, batch: &Batch, latent: Option<&Matrix>, mode: Mode) -> Encoded {
        let mut sums = self.genes.forward(batch);
        if let Some((dense, latent)) = self.latent.as_ref().zip(latent) {
            dense.add_to(latent, &mut sums);
        }
        let hidden = self.hidden.forward(sums, mode);
        Encoded { law: self.output.forward(&hidden.output), hidden }
    }

    /// From the gradients of the law, gives those of `latent`.
    pub fn learn(
        &mut self,
        (batch, latent): (&Batch, Option<&Matrix>),
        seen: &Encoded,
        gradients: &Matrix,
        update: Update,
    ) -> Option<Matrix> {
        let gradients = self.output.learn(&seen.hidden.output, gradients, update);
        let gradients = self.hidden.learn(&seen.hidden, gradients, update);
        self.genes.learn(batch, &gradients, update);
        self.latent
            .as_mut()
            .zip(latent)
            .map(|(dense, latent)| dense.learn(latent, &gradients, update))
    }
}
