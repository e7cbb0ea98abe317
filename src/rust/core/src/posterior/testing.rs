//! Planted parameters, and the likelihood summed naively, for the tests of this method.

use rand::RngExt;
use statrs::distribution::{Discrete, NegativeBinomial};
use statrs::function::beta::ln_beta;
use statrs::function::gamma::ln_gamma;

use super::likelihood::{GATE, Model, ODDS, Point, SHAPE, TAIL};
use super::{Capture, Fit, FitOptions, fit, logistic, softplus};
use crate::Monitor;
use crate::testing::{Matrix, negative_binomial, stream};

pub const MODELS: [Model; 4] = [
    Model { gated: false, tailed: false, shared_odds: true },
    Model { gated: false, tailed: false, shared_odds: false },
    Model { gated: true, tailed: false, shared_odds: true },
    Model { gated: true, tailed: false, shared_odds: false },
];

/// Those, and each with heavy tails.
pub fn all_models() -> impl Iterator<Item = Model> {
    MODELS.into_iter().chain(MODELS.map(|model| Model { tailed: true, ..model }))
}

pub fn options(model: Model, capture: Capture<'_>) -> FitOptions<'_> {
    FitOptions { model, capture, capture_genes: None, keep_empty: false }
}

pub fn run(matrix: &Matrix, model: Model, capture: Capture<'_>) -> Fit {
    fit(&matrix.counts(), &options(model, capture), Monitor::default().progress()).unwrap()
}

/// α and κ, for observed odds with this mean.
fn beta_shapes(point: Point, odds: f64) -> (f64, f64) {
    let concentration = 2.0 + (point[SHAPE].exp() + 1.0) / softplus(point[TAIL]);
    (odds * (concentration - 1.0), concentration)
}

pub struct Planted {
    pub model: Model,
    pub points: Vec<Point>,
    pub log_capture: Vec<f64>,
    pub matrix: Matrix,
}

impl Planted {
    pub fn new(model: Model, n_genes: usize, n_cells: usize, seed: u64) -> Self {
        let mut stream = stream(seed);
        let mut point = || {
            let log_odds = if model.shared_odds { 4.0 } else { stream.random_range(2.5..5.5) };
            let (log_shape, gate) =
                (stream.random_range(-1.0..1.7), stream.random_range(-3.5..-0.5));
            [
                log_shape,
                log_odds,
                gate,
                if model.tailed { stream.random_range(-3.0..2.0) } else { 0.0 },
            ]
        };
        let points: Vec<Point> = (0..n_genes).map(|_| point()).collect();
        let log_capture: Vec<f64> = (0..n_cells).map(|_| stream.random_range(-4.5..-1.5)).collect();
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| {
            let point = points[gene];
            let mut odds = (point[ODDS] + log_capture[cell]).exp();
            if model.tailed {
                let (alpha, concentration) = beta_shapes(point, odds);
                odds = stream.gamma(alpha, 1.0) / stream.gamma(concentration, 1.0);
            }
            let count = negative_binomial(&mut stream, point[SHAPE].exp(), odds);
            if model.gated && stream.random_bool(logistic(point[GATE])) { 0.0 } else { count }
        });
        Self { model, points, log_capture, matrix }
    }

    /// The likelihood of one entry, from statrs.
    pub fn entry(&self, gene: usize, cell: usize, point: Point, log_capture: f64) -> f64 {
        let count = self.matrix.get(gene, cell);
        let (shape, log_odds) = (point[SHAPE].exp(), point[ODDS] + log_capture);
        let ln_mass = if self.model.tailed {
            let (alpha, concentration) = beta_shapes(point, log_odds.exp());
            ln_gamma(shape + count) - ln_gamma(shape) - ln_gamma(count + 1.0)
                + ln_beta(alpha + count, concentration + shape)
                - ln_beta(alpha, concentration)
        } else {
            NegativeBinomial::new(shape, logistic(-log_odds)).unwrap().ln_pmf(count as u64)
        };
        let gate = if self.model.gated { logistic(point[GATE]) } else { 0.0 };
        if count == 0.0 {
            (gate + (1.0 - gate) * ln_mass.exp()).ln()
        } else {
            (1.0 - gate).ln() + ln_mass
        }
    }

    pub fn capture(&self) -> Vec<f64> {
        self.log_capture.iter().map(|z| z.exp()).collect()
    }

    pub fn gene_sum(&self, gene: usize, point: Point, log_capture: &[f64]) -> f64 {
        log_capture.iter().enumerate().map(|(cell, &z)| self.entry(gene, cell, point, z)).sum()
    }

    pub fn cell_sum(&self, cell: usize, points: &[Point], log_capture: f64) -> f64 {
        points
            .iter()
            .enumerate()
            .map(|(gene, &point)| self.entry(gene, cell, point, log_capture))
            .sum()
    }
}

/// A five-point central difference.
pub fn derivative(f: impl Fn(f64) -> f64) -> f64 {
    const STEP: f64 = 3e-3;
    (8.0 * (f(STEP) - f(-STEP)) - (f(2.0 * STEP) - f(-2.0 * STEP))) / (12.0 * STEP)
}

pub fn nudged(mut point: Point, coordinate: usize, step: f64) -> Point {
    point[coordinate] += step;
    point
}
