//! From z, and a batch label if there is one, to the law of a cell's counts.

use super::layers::{Normalization, Stack, Trace};
use super::likelihood::{CountLayer, Scratch};
use super::parameter::{Parameter, Source, Update};
use super::{Batch, Matrix};
use crate::Result;

#[derive(Debug, Clone)]
pub struct DecoderShape {
    pub n_genes: usize,
    pub dim_z: usize,
    /// The levels of the batch covariate; zero without one.
    pub n_labels: usize,
    pub hidden: Vec<usize>,
}

pub struct Decoder {
    shape: DecoderShape,
    stack: Stack,
    pub(crate) counts: CountLayer,
}

impl Decoder {
    pub(crate) fn new(
        source: &mut Source<'_>,
        shape: DecoderShape,
        constants: Normalization,
    ) -> Result<Self> {
        let sizes = (shape.dim_z + shape.n_labels, &shape.hidden[..]);
        let (stack, n_features) = Stack::new(source, "decoder", sizes, constants)?;
        Ok(Self { counts: CountLayer::new(source, shape.n_genes, n_features)?, stack, shape })
    }

    pub fn shape(&self) -> &DecoderShape {
        &self.shape
    }

    pub(crate) fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut all = self.stack.parameters();
        all.extend(self.counts.parameters());
        all
    }

    /// Its output is what the genes' logits are linear in.
    pub(crate) fn features(&self, z: &Matrix, labels: &[u32], live: bool) -> Trace {
        let DecoderShape { dim_z, n_labels, .. } = self.shape;
        let input = Matrix::from_fn(dim_z + n_labels, z.n_columns(), |row, cell| {
            match row.checked_sub(dim_z) {
                None => z[(row, cell)],
                Some(label) => f32::from(labels.get(cell) == Some(&(label as u32))),
            }
        });
        self.stack.forward(input, live)
    }

    pub(crate) fn loss(&self, z: &Matrix, batch: &Batch, live: bool, scratch: &mut Scratch) -> f64 {
        self.counts.loss(self.features(z, &batch.labels, live).output(), batch, scratch)
    }

    /// Gives the gradients of z, in its first rows. The second update is for the genes' sizes.
    pub(crate) fn learn(
        &mut self,
        (z, batch): (&Matrix, &Batch),
        live: bool,
        updates: [Update; 2],
        scratch: &mut Scratch,
    ) -> Matrix {
        let trace = self.features(z, &batch.labels, live);
        let gradients = self.counts.gradients(trace.output(), batch, scratch);
        let learn_counts = || self.counts.learn(trace.output(), batch, scratch, updates);
        rayon::join(|| self.stack.learn(&trace, gradients, updates[0]), learn_counts).0
    }
}
