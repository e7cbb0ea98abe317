//! Planted parameters, and the likelihood summed naively, for the tests of this method.

use rand::RngExt;
use statrs::distribution::{Discrete, NegativeBinomial};

use super::likelihood::{GATE, Model, ODDS, Point, SHAPE};
use super::logistic;
use crate::testing::{Matrix, negative_binomial, stream};

pub const MODELS: [Model; 4] = [
    Model { gated: false, shared_odds: true },
    Model { gated: false, shared_odds: false },
    Model { gated: true, shared_odds: true },
    Model { gated: true, shared_odds: false },
];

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
            [stream.random_range(-1.0..1.7), log_odds, stream.random_range(-3.5..-0.5)]
        };
        let points: Vec<Point> = (0..n_genes).map(|_| point()).collect();
        let log_capture: Vec<f64> = (0..n_cells).map(|_| stream.random_range(-4.5..-1.5)).collect();
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| {
            let point = points[gene];
            let count = negative_binomial(
                &mut stream,
                point[SHAPE].exp(),
                (point[ODDS] + log_capture[cell]).exp(),
            );
            if model.gated && stream.random_bool(logistic(point[GATE])) { 0.0 } else { count }
        });
        Self { model, points, log_capture, matrix }
    }

    /// The likelihood of one entry, from statrs.
    pub fn entry(&self, gene: usize, cell: usize, point: Point, log_capture: f64) -> f64 {
        let count = self.matrix.get(gene, cell);
        let law = NegativeBinomial::new(point[SHAPE].exp(), logistic(-point[ODDS] - log_capture))
            .unwrap();
        let gate = if self.model.gated { logistic(point[GATE]) } else { 0.0 };
        if count == 0.0 {
            (gate + (1.0 - gate) * law.pmf(0)).ln()
        } else {
            (1.0 - gate).ln() + law.ln_pmf(count as u64)
        }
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
