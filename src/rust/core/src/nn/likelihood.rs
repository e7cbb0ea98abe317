//! The last layer: a softmax over genes, fused with the negative binomial likelihood.
//!
//! A count x has the mean mu = depth * share + ε and the size r = exp(t) + ε. Its log-likelihood is
//! `-r ln(1 + mu/r) - x ln(1 + r/mu)`, plus log-gamma terms that hold no mu. Those are left to
//! [`Tallies`], and their gradients vanish at zeros.

use std::collections::BTreeMap;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use super::batch::Batch;
use super::layers::Linear;
use super::matrix::{Matrix, add_transposed_product};
use super::parameter::{Parameter, Source, Start, Update};
use crate::Result;
use crate::simd::{Lanes, Row, Simd, arch};

const EPSILON: f32 = 1e-5;
/// At this size the law is Poisson to single precision, and larger ones could overflow.
const LARGEST_LOG_SIZE: f32 = 20.0;

type Floats<S> = Lanes<S, f32>;

pub struct CountLayer {
    pub logits: Linear,
    log_sizes: Parameter,
}

/// The large buffers of a step, kept from one to the next.
#[derive(Debug, Default)]
pub struct Scratch {
    /// Genes x cells: the logits, then their exponentials, and at last their gradients.
    logits: Matrix,
    /// Genes x cells: the counts, then the gradients of the log means. It is zero between uses.
    counts: Matrix,
    /// For each panel of cells and each gene, the gradient of the size.
    of_sizes: Vec<f32>,
    sizes: Vec<f32>,
}

/// The work on one panel of sixteen cells.
struct Panel<'a> {
    logits: &'a mut [Row],
    counts: &'a mut [Row],
    of_sizes: &'a mut [f32],
    sizes: &'a [f32],
    /// Depth over the sum of the exponentials; zero for the padding.
    scales: Row,
}

impl CountLayer {
    pub fn new(source: &mut Source<'_>, n_genes: usize, n_features: usize) -> Result<Self> {
        Ok(Self {
            logits: Linear::new(source, "decoder.output", (n_genes, n_features))?,
            log_sizes: source.vector("decoder.logSizes".into(), n_genes, Start::Constant(0.0))?,
        })
    }

    pub fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut all = self.logits.parameters();
        all.push(&mut self.log_sizes);
        all
    }

    /// Starts the biases where the shares are those of these totals.
    pub fn start_at(&mut self, gene_totals: &[f64]) {
        let mean = gene_totals.iter().sum::<f64>() / gene_totals.len() as f64;
        let biases = self.logits.bias.values.values_mut().iter_mut();
        biases.zip(gene_totals).for_each(|(bias, total)| *bias = (total / mean).ln() as f32);
    }

    fn sizes(&self) -> Vec<f32> {
        let mut sizes = self.log_sizes.as_slice().to_vec();
        sizes_from_logs(&mut sizes);
        sizes
    }

    /// Runs `finish` on each panel, once its exponentials and its counts are in place.
    fn by_panel<T: Send>(
        &self,
        features: &Matrix,
        batch: &Batch,
        scratch: &mut Scratch,
        finish: impl Fn(Panel<'_>) -> T + Sync,
    ) -> Vec<T> {
        let n_genes = self.logits.n_outputs();
        if (scratch.logits.n_rows(), scratch.logits.n_columns()) != (n_genes, batch.len()) {
            scratch.logits = Matrix::zeros(n_genes, batch.len());
            scratch.counts = scratch.logits.clone();
            scratch.of_sizes = vec![0.0; n_genes * batch.len().div_ceil(Row::LEN)];
        }
        scratch.sizes = self.sizes();
        let Scratch { logits, counts, of_sizes, sizes } = scratch;
        let panels: Vec<_> = logits
            .panels_mut()
            .zip(counts.panels_mut())
            .zip(of_sizes.chunks_mut(n_genes))
            .collect();
        let tasks = panels.into_par_iter().with_max_len(1).enumerate();
        let run = tasks.map(|(panel, ((logits, counts), of_sizes))| {
            self.logits.write_panel(features.panel(panel), logits);
            let (logits, counts) = (&mut logits[..n_genes], &mut counts[..n_genes]);
            let (mut scales, (_, sums)) = (Row::default(), exponentiate(logits));
            for (lane, cell) in (0..Row::LEN).zip(panel * Row::LEN..batch.len()) {
                scales.0[lane] = batch.depths[cell] / sums.0[lane];
                let (genes, values) = batch.counts_of(cell);
                for (&gene, &count) in genes.iter().zip(values) {
                    counts[gene as usize].0[lane] = count;
                }
            }
            finish(Panel { logits, counts, of_sizes, sizes, scales })
        });
        run.collect()
    }

    /// Minus the log-likelihood of the batch, less the terms of [`Tallies`].
    pub fn loss(&self, features: &Matrix, batch: &Batch, scratch: &mut Scratch) -> f64 {
        let losses = self.by_panel(features, batch, scratch, |mut panel| panel_losses(&mut panel));
        losses.as_flattened()[..batch.len()].iter().sum()
    }

    /// Gives the gradients of the features, and leaves in `scratch` what [`Self::learn`] needs.
    pub fn gradients(&self, features: &Matrix, batch: &Batch, scratch: &mut Scratch) -> Matrix {
        let panels = self.by_panel(features, batch, scratch, |mut panel| {
            panel_gradients(&mut panel);
            let mut below = vec![Row::default(); features.panel(0).len()];
            add_transposed_product(&self.logits.dense.weights.values, panel.logits, &mut below);
            below
        });
        let mut below = Matrix::zeros(features.n_rows(), features.n_columns());
        below.panels_mut().zip(panels).for_each(|(to, from)| to.copy_from_slice(&from));
        below
    }

    /// The second update is for the sizes.
    pub fn learn(
        &mut self,
        features: &Matrix,
        batch: &Batch,
        scratch: &Scratch,
        [update, size_update]: [Update; 2],
    ) {
        let Self { logits: Linear { dense, bias }, log_sizes } = self;
        let learn_vectors = || {
            bias.learn_vector(&scratch.logits.row_sums(), update);
            let mut gradients = digamma_sums(batch, &scratch.sizes);
            for of_sizes in scratch.of_sizes.chunks(gradients.len()) {
                gradients.iter_mut().zip(of_sizes).for_each(|(gradient, term)| *gradient -= term);
            }
            gradients
                .iter_mut()
                .zip(&scratch.sizes)
                .for_each(|(gradient, r)| *gradient *= EPSILON - r);
            log_sizes.learn_vector(&gradients, size_update);
        };
        rayon::join(learn_vectors, || dense.learn_weights(features, &scratch.logits, update));
    }

    /// The log of each cell's sum of exponentials: a logit less this is the log of a share.
    pub fn log_normalizers(&self, features: &Matrix) -> Vec<f32> {
        let n_genes = self.logits.n_outputs();
        let mut logits = self.logits.empty_panel();
        let mut logs = Vec::new();
        for features in features.panels() {
            self.logits.write_panel(features, &mut logits);
            let (largest, sums) = exponentiate(&mut logits[..n_genes]);
            logs.extend(largest.0.iter().zip(sums.0).map(|(largest, sum)| largest + sum.ln()));
        }
        logs.truncate(features.n_columns());
        logs
    }
}

#[pulp::with_simd(sizes_from_logs = arch())]
#[inline(always)]
fn sizes_from_logs_with<S: Simd>(simd: S, values: &mut [f32]) {
    for at in Floats::<S>::strides(values.len()) {
        (Floats::load(simd, values, at).min(LARGEST_LOG_SIZE).exp() + EPSILON).store(values, at);
    }
}

/// Replaces each logit by the exponential of its distance from its cell's largest. Gives the largest
/// logits and the sums.
#[pulp::with_simd(exponentiate = arch())]
#[inline(always)]
fn exponentiate_with<S: Simd>(simd: S, logits: &mut [Row]) -> (Row, Row) {
    /// Far below what matters beside ε, and far above the subnormals.
    const LEAST_LOG_SHARE: f32 = -50.0;
    let (mut largest, mut sums) = (logits[0], Row::default());
    for row in &*logits {
        for at in Floats::<S>::strides(Row::LEN) {
            let so_far = Floats::load(simd, &largest.0, at);
            so_far.larger(Floats::load(simd, &row.0, at)).store(&mut largest.0, at);
        }
    }
    // Short partial sums keep the rounding of many small shares in check.
    for stretch in logits.chunks_mut(128) {
        let mut partial = Row::default();
        for row in stretch {
            for at in Floats::<S>::strides(Row::LEN) {
                let log = Floats::load(simd, &row.0, at) - Floats::load(simd, &largest.0, at);
                log.max(LEAST_LOG_SHARE).exp().store(&mut row.0, at);
            }
            partial.add_scaled(simd, row, 1.0);
        }
        sums.add_scaled(simd, &partial, 1.0);
    }
    (largest, sums)
}

#[pulp::with_simd(panel_losses = arch())]
#[inline(always)]
fn panel_losses_with<S: Simd>(simd: S, panel: &mut Panel<'_>) -> [f64; Row::LEN] {
    let mut totals = [0.0; Row::LEN];
    for ((weights, counts), &size) in panel.logits.iter().zip(&mut *panel.counts).zip(panel.sizes) {
        let mut losses = std::mem::take(counts).0;
        for at in Floats::<S>::strides(Row::LEN) {
            let scale = Floats::load(simd, &panel.scales.0, at);
            let mean = Floats::load(simd, &weights.0, at).mul_add(scale, scale.constant(EPSILON));
            let of_count = Floats::load(simd, &losses, at) * (size / mean).ln_1p();
            ((mean * size.recip()).ln_1p() * size + of_count).store(&mut losses, at);
        }
        totals = std::array::from_fn(|lane| totals[lane] + f64::from(losses[lane]));
    }
    totals
}

#[pulp::with_simd(panel_gradients = arch())]
#[inline(always)]
fn panel_gradients_with<S: Simd>(simd: S, panel: &mut Panel<'_>) {
    let (scales, mut pulls, mut sums) = (panel.scales, Row::default(), Row::default());
    let genes = panel.logits.iter().zip(&mut *panel.counts).zip(panel.sizes);
    for (((weights, counts), &size), of_size) in genes.zip(&mut *panel.of_sizes) {
        let (mut gradient, per_size) = (Floats::splat(simd, 0.0), size.recip());
        for at in Floats::<S>::strides(Row::LEN) {
            let expected = Floats::load(simd, &weights.0, at) * Floats::load(simd, &scales.0, at);
            let mean = expected + EPSILON;
            let excess = (Floats::load(simd, &counts.0, at) - mean) / ((mean + size) * mean);
            // For the padding these two terms cancel, up to ε².
            gradient += excess.mul_add(mean, (mean * per_size).ln_1p());
            (excess * expected * size).store(&mut counts.0, at);
        }
        *of_size = gradient.sum();
        pulls.add_scaled(simd, counts, 1.0);
        sums.add_scaled(simd, weights, 1.0);
    }
    let factors = Row(std::array::from_fn(|lane| pulls.0[lane] / sums.0[lane]));
    for (weights, pulls) in panel.logits.iter_mut().zip(&mut *panel.counts) {
        let pulls = std::mem::take(pulls);
        let (weights, pulls) = (cast_slice_mut(&mut weights.0), cast_slice(&pulls.0));
        for at in Floats::<S>::strides(Row::LEN) {
            let pushed = Floats::load(simd, weights, at) * Floats::load(simd, &factors.0, at);
            (pushed - Floats::load(simd, pulls, at)).store(weights, at);
        }
    }
}

/// digamma(y) - ln(y + 3), from three steps of its recurrence and then its asymptotic series.
#[inline(always)]
fn digamma_rest<S: Simd>(y: Floats<S>) -> Floats<S> {
    let (inverse, next) = (1.0 / (y + 3.0), y + 1.0);
    let square = inverse * inverse;
    let series = square.mul_add(y.constant(-1.0 / 252.0), y.constant(1.0 / 120.0));
    let series = square.mul_add(series, y.constant(-1.0 / 12.0));
    let outer = y * (y + 2.0);
    let steps = (next * next).mul_add(y.constant(2.0), outer) / (outer * next);
    square.mul_add(series, inverse * -0.5) - steps
}

/// For each gene, the sum of digamma(x + r) - digamma(r) over its counts.
#[pulp::with_simd(digamma_sums = arch())]
#[inline(always)]
fn digamma_sums_with<S: Simd>(simd: S, batch: &Batch, sizes: &[f32]) -> Vec<f32> {
    let (mut at_zero, mut sums, mut terms) = (sizes.to_vec(), vec![0.0; sizes.len()], Vec::new());
    for at in Floats::<S>::strides(sizes.len()) {
        digamma_rest(Floats::load(simd, sizes, at)).store(&mut at_zero, at);
    }
    for cell in 0..batch.len() {
        let (genes, counts) = batch.counts_of(cell);
        terms.clear();
        terms.extend(genes.iter().map(|&gene| sizes[gene as usize]));
        for at in Floats::<S>::strides(counts.len()) {
            let (count, size) = (Floats::load(simd, counts, at), Floats::load(simd, &terms, at));
            ((count / (size + 3.0)).ln_1p() + digamma_rest(count + size)).store(&mut terms, at);
        }
        for (&gene, term) in genes.iter().zip(&terms) {
            sums[gene as usize] += term - at_zero[gene as usize];
        }
    }
    sums
}

/// How often each gene shows each count, in some cells: all that the log-gamma terms depend on.
pub struct Tallies {
    /// Positive floats sort as their bits do.
    by_gene: Vec<BTreeMap<u32, u32>>,
}

impl Tallies {
    pub fn new(n_genes: usize) -> Self {
        Self { by_gene: vec![BTreeMap::new(); n_genes] }
    }

    pub fn add(&mut self, batch: &Batch) {
        for (genes, counts) in (0..batch.len()).map(|cell| batch.counts_of(cell)) {
            for (&gene, count) in genes.iter().zip(counts) {
                *self.by_gene[gene as usize].entry(count.to_bits()).or_default() += 1;
            }
        }
    }

    /// The part of the loss that [`CountLayer::loss`] leaves out.
    pub fn loss(&self, layer: &CountLayer) -> f64 {
        let of_gene = |(tally, size): (&BTreeMap<u32, u32>, f32)| {
            let (size, mut last, mut choices, mut total) = (f64::from(size), 0.0, 0.0, 0.0);
            for (&bits, &cells) in tally {
                let count = f64::from(f32::from_bits(bits));
                choices = if count == last + 1.0 {
                    choices + ((last + size) / count).ln()
                } else {
                    ln_gamma(count + size) - ln_gamma(size) - ln_gamma(count + 1.0)
                };
                (last, total) = (count, total - f64::from(cells) * choices);
            }
            total
        };
        let losses: Vec<f64> = self.by_gene.par_iter().zip(layer.sizes()).map(of_gene).collect();
        losses.iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use statrs::function::gamma::digamma;

    use super::*;
    use crate::nn::testing::batch_of;

    #[test]
    fn digamma_differences_hold_from_tiny_to_huge_arguments() {
        for size in [1e-5, 0.03, 1.0, 7.5, 300.0, 1e5] {
            for count in [1f32, 2.0, 9.0, 900.0, 4e9] {
                let batch =
                    batch_of(&crate::testing::Matrix::from_fn(1, 1, |_, _| count.into()), None);
                let expected = digamma(f64::from(count) + f64::from(size)) - digamma(size.into());
                let found = f64::from(digamma_sums(&batch, &[size])[0]);
                assert!((found / expected - 1.0).abs() < 2e-6, "{size} {count}: {found}");
            }
        }
    }
}
