//! The model: v ~ N(0, I), z ~ N(prior(v)), and counts from z. The encoders go the other way.

use crate::Result;
use crate::nn::{
    Adam, Batch, Decoder, DecoderShape, Encoder, Linear, Matrix, Mode, Network, Normalization,
    Parameter, Pass, Schedule, Scratch, Source, Stack, Training, Update,
};
use crate::simd::{Lanes, Simd, arch};

const NORMALIZATION: Normalization = Normalization { momentum: 0.1, epsilon: 1e-5 };

/// How much faster than the rest v's networks learn, and the last layer of z's prior. At one rate v
/// settles on a curve while z still has only one direction, and most maps stay a horseshoe.
const UPPER_RATES: [f32; 2] = [1.75, 5.0];
/// The same for the log sizes, which on a few hundred cells would not arrive before training stops.
const SIZE_RATE: f32 = 3.0;

#[derive(Debug, Clone)]
pub struct DecipherShape {
    pub decoder: DecoderShape,
    pub dim_v: usize,
    /// The hidden layers from v to the prior of z.
    pub prior_hidden: Vec<usize>,
    /// The weight of v's divergence from its prior.
    pub beta: f32,
}

pub struct Decipher {
    encoder_z: Encoder,
    upper: Upper,
    decoder: Decoder,
    beta: f32,
    size_rate: f32,
}

/// All that involves v.
struct Upper {
    encoder: Encoder,
    stack: Stack,
    prior: Linear,
    dim_v: usize,
    /// Added to every standard deviation.
    least_sd: f32,
    rates: [f32; 2],
}

/// Independent normal laws, dimensions x cells.
pub(super) struct Normal {
    pub mean: Matrix,
    pub sd: Matrix,
    /// The derivative of the standard deviation in its raw value.
    steepness: Matrix,
}

#[pulp::with_simd(softplus = arch())]
#[inline(always)]
fn softplus_with<S: Simd>(simd: S, values: &mut [f32], derivatives: &mut [f32], least: f32) {
    for at in Lanes::<S, f32>::strides(values.len()) {
        let (value, derivative) = Lanes::load(simd, values, at).softplus_and_logistic();
        (value + least).store(values, at);
        derivative.store(derivatives, at);
    }
}

impl Normal {
    fn new(law: &Matrix, least_sd: f32) -> Self {
        let dim = law.n_rows() / 2;
        let (mut sd, mut steepness) = (law.rows(dim..2 * dim), Matrix::zeros(dim, law.n_columns()));
        softplus(sd.values_mut(), steepness.values_mut(), least_sd);
        Self { mean: law.rows(0..dim), sd, steepness }
    }

    pub fn draw(&self, noise: &Matrix) -> Matrix {
        let mut draw = self.sd.clone();
        draw.combine(noise, |_, sd, noise| sd * noise);
        draw.combine(&self.mean, |_, deviation, mean| mean + deviation);
        draw
    }

    fn standardize(&self, values: &Matrix) -> Matrix {
        let mut scores = values.clone();
        scores.combine(&self.mean, |_, value, mean| value - mean);
        scores.combine(&self.sd, |_, deviation, sd| deviation / sd);
        scores
    }

    /// The log density at these standard scores, without its constant.
    fn log_density(&self, scores: &Matrix) -> f32 {
        self.sd.row_sums_with(scores, |_, sd, score| -sd.ln() - 0.5 * score * score).iter().sum()
    }

    /// The gradients of the raw law, from `gradients(place)`: those of the mean and of the sd.
    fn raw_gradients(&self, gradients: impl Fn((usize, usize)) -> (f32, f32)) -> Matrix {
        let dim = self.mean.n_rows();
        Matrix::from_fn(2 * dim, self.mean.n_columns(), |row, cell| match row.checked_sub(dim) {
            None => gradients((row, cell)).0,
            Some(row) => gradients((row, cell)).1 * self.steepness[(row, cell)],
        })
    }

    /// The same for a posterior, whose own log density enters the loss with `weight`.
    fn posterior_gradients(&self, of_draw: &Matrix, noise: &Matrix, weight: f32) -> Matrix {
        self.raw_gradients(|at| (of_draw[at], of_draw[at] * noise[at] - weight / self.sd[at]))
    }
}

impl Upper {
    fn normal(&self, law: &Matrix) -> Normal {
        Normal::new(law, self.least_sd)
    }

    fn noise(&self, pass: &Pass) -> Matrix {
        pass.noise.rows(pass.noise.n_rows() - self.dim_v..pass.noise.n_rows())
    }

    fn prior_of_z(&self, v: Matrix, live: bool) -> Normal {
        self.normal(&self.prior.forward(self.stack.forward(v, live).output()))
    }

    fn loss(&self, batch: &Batch, z: &Matrix, pass: &Pass) -> f32 {
        let posterior = self.normal(&self.encoder.forward(batch, Some(z), pass.mode).law);
        let noise = self.noise(pass);
        let v = posterior.draw(&noise);
        let of_prior: f32 = v.row_sums_with(&v, |_, v, _| 0.5 * v * v).iter().sum();
        let prior = self.prior_of_z(v, pass.mode.live);
        pass.prior_weight * (posterior.log_density(&noise) + of_prior)
            - prior.log_density(&prior.standardize(z))
    }

    /// Gives the gradients of z.
    fn learn(&mut self, batch: &Batch, z: &Matrix, pass: &Pass, update: Update) -> Matrix {
        let [update, of_prior] = self.rates.map(|rate| update.faster(rate));
        let encoded = self.encoder.forward(batch, Some(z), pass.mode);
        let (posterior, noise) = (self.normal(&encoded.law), self.noise(pass));
        let v = posterior.draw(&noise);
        let trace = self.stack.forward(v.clone(), pass.mode.live);
        let prior = self.normal(&self.prior.forward(trace.output()));
        let mut scores = prior.standardize(z);

        let gradients = prior.raw_gradients(|at| {
            (-scores[at] / prior.sd[at], (1.0 - scores[at].powi(2)) / prior.sd[at])
        });
        let gradients = self.prior.learn(trace.output(), &gradients, of_prior);
        let mut of_v = self.stack.learn(&trace, gradients, update);
        of_v.combine(&v, |_, gradient, v| gradient + pass.prior_weight * v);
        let gradients = posterior.posterior_gradients(&of_v, &noise, pass.prior_weight);
        scores.combine(&prior.sd, |_, score, sd| score / sd);
        if let Some(of_z) = self.encoder.learn((batch, Some(z)), &encoded, &gradients, update) {
            scores.combine(&of_z, |_, direct, encoded| direct + encoded);
        }
        scores
    }
}

impl Decipher {
    pub fn new(source: &mut Source<'_>, shape: DecipherShape) -> Result<Self> {
        let DecipherShape { decoder, dim_v, prior_hidden, beta } = shape;
        let DecoderShape { n_genes, dim_z, .. } = decoder;
        let encoder_z = Encoder::new(source, "encoderZ", [n_genes, 0, dim_z], NORMALIZATION)?;
        let encoder = Encoder::new(source, "encoderV", [n_genes, dim_z, dim_v], NORMALIZATION)?;
        let (stack, n_features) =
            Stack::new(source, "prior", (dim_v, &prior_hidden), NORMALIZATION)?;
        let prior = Linear::new(source, "prior.output", (2 * dim_z, n_features))?;
        let upper = Upper { encoder, stack, prior, dim_v, least_sd: 1e-5, rates: UPPER_RATES };
        let decoder = Decoder::new(source, decoder, NORMALIZATION)?;
        Ok(Self { encoder_z, upper, decoder, beta, size_rate: SIZE_RATE })
    }

    #[cfg(test)]
    pub(super) fn like_the_reference(mut self) -> Self {
        (self.upper.least_sd, self.upper.rates, self.size_rate) = (0.0, [1.0; 2], 1.0);
        self
    }

    pub(super) fn dim_v(&self) -> usize {
        self.upper.dim_v
    }

    pub(super) fn prior_of_z(&self, v: Matrix) -> Normal {
        self.upper.prior_of_z(v, false)
    }
}

impl Network for Decipher {
    fn schedule(&self, training: &Training) -> Schedule {
        Schedule {
            adam: Adam { rate: training.rate, epsilon: 1e-8, clip: 10.0, decay: 1e-4 },
            // The authors found that live normalisation acts as a strong normal prior on v.
            live_epochs: 1,
            dropout: 0.0,
            prior_weight: self.beta,
            warms_up: false,
        }
    }

    /// Those of z come first.
    fn n_draws(&self) -> usize {
        self.decoder.shape().dim_z + self.upper.dim_v
    }

    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn decoder_mut(&mut self) -> &mut Decoder {
        &mut self.decoder
    }

    fn parameters(&mut self) -> Vec<&mut Parameter> {
        let Upper { encoder, stack, prior, .. } = &mut self.upper;
        let encoders = [self.encoder_z.parameters(), encoder.parameters()];
        let decoders = [stack.parameters(), prior.parameters(), self.decoder.parameters()];
        encoders.into_iter().chain(decoders).flatten().collect()
    }

    fn loss(&self, batch: &Batch, pass: &Pass, scratch: &mut Scratch) -> f64 {
        let posterior = self.upper.normal(&self.encoder_z.forward(batch, None, pass.mode).law);
        let z = posterior.draw(&pass.noise);
        f64::from(posterior.log_density(&pass.noise) + self.upper.loss(batch, &z, pass))
            + self.decoder.loss(&z, batch, pass.mode.live, scratch)
    }

    fn learn(&mut self, batch: &Batch, pass: &Pass, update: Update, scratch: &mut Scratch) {
        let encoded = self.encoder_z.forward(batch, None, pass.mode);
        let posterior = self.upper.normal(&encoded.law);
        let z = posterior.draw(&pass.noise);
        let updates = [update, update.faster(self.size_rate)];
        let (mut of_z, from_counts) = rayon::join(
            || self.upper.learn(batch, &z, pass, update),
            || self.decoder.learn((&z, batch), pass.mode.live, updates, scratch),
        );
        of_z.combine(&from_counts, |_, above, below| above + below);
        let gradients = posterior.posterior_gradients(&of_z, &pass.noise, 1.0);
        self.encoder_z.learn((batch, None), &encoded, &gradients, update);
    }

    /// The third part is v.
    fn embed(&self, batch: &Batch) -> Vec<Matrix> {
        let Normal { mean, sd: mut variance, .. } =
            self.upper.normal(&self.encoder_z.forward(batch, None, Mode::FROZEN).law);
        variance.change(|_, sd| sd * sd);
        let law = self.upper.encoder.forward(batch, Some(&mean), Mode::FROZEN).law;
        vec![mean, variance, law.rows(0..self.upper.dim_v)]
    }
}
