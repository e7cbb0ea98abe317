//! Each pattern's weights and scale, with sixteen patterns to a row.
//!
//! The likelihood needs only a pattern's sum of squares, its products with the curves, and the
//! curves' products with each other.

use std::array::from_fn;

use ndarray::ArrayView2;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::CURVES;
use crate::Result;
use crate::nn::{Matrix, Parameter, Source, Start, Update, add_product};
use crate::random::Key;
use crate::simd::{Lanes, Row, Simd, arch};

const STICKS: usize = CURVES - 1;
/// The rows of a pattern's parameters: the sticks' means, the logs of their sds, and the log scale.
const LOG_SDS: usize = STICKS;
const LOG_SCALE: usize = 2 * STICKS;
const FIRST_SD: f32 = 0.2;
/// Below this noise, single precision could not tell a residual from zero.
const LEAST_NOISE: f32 = 3e-3;
/// Panels of patterns per task.
const TASK_PANELS: usize = 16;

type Floats<S> = Lanes<S, f32>;

pub struct Mixtures {
    /// Points x patterns.
    values: Matrix,
    /// For each panel of patterns, its values with the points in columns.
    transposed: Vec<Matrix>,
    squares: Matrix,
    /// The points that each one stands for.
    point_weight: f32,
    pub(super) patterns: Parameter,
    pub(super) log_noise: Parameter,
}

/// What all patterns share in a step.
struct Shared<'a> {
    curves: &'a Matrix,
    gram: [[f32; CURVES]; CURVES],
    /// The point weight over the noise's variance.
    precision: f32,
    n_points: f32,
    key: Key,
}

/// What some patterns add to the loss and to the gradients of the curves.
struct Sums {
    loss: f64,
    residuals: f64,
    /// Of the weights, lane by lane.
    gram: [[Row; CURVES]; CURVES],
    /// Curves x points: the weights times the scaled patterns.
    pulls: Matrix,
}

pub(super) fn scores(key: Key, panel: usize) -> [Row; STICKS] {
    let mut stream = key.at(panel).stream();
    from_fn(|_| Row(from_fn(|_| stream.sample(StandardNormal))))
}

/// One draw for a register of patterns.
struct Sticks<S: Simd> {
    weights: [Floats<S>; CURVES],
    /// The share of the rest that each stick takes.
    breaks: [Floats<S>; STICKS],
    /// Of each coordinate from its mean.
    deviations: [Floats<S>; STICKS],
}

#[inline(always)]
fn break_sticks<S: Simd>(
    simd: S,
    parameters: &[Row],
    scores: &[Row; STICKS],
    at: usize,
) -> Sticks<S> {
    let one = Floats::splat(simd, 1.0);
    let mut drawn =
        Sticks { weights: [one; CURVES], breaks: [one; STICKS], deviations: [one; STICKS] };
    for stick in 0..STICKS {
        let sd = Floats::load(simd, &parameters[LOG_SDS + stick].0, at).exp();
        let deviation = sd * Floats::load(simd, &scores[stick].0, at);
        let coordinate =
            (Floats::load(simd, &parameters[stick].0, at) + deviation).max(-18.0).min(18.0);
        // Coordinates of zero give equal weights.
        let against = (-coordinate).exp() * (STICKS - stick) as f32;
        let (share, rest) = (1.0 / (against + 1.0), drawn.weights[STICKS]);
        (drawn.weights[stick], drawn.weights[STICKS]) = (rest * share, rest * share * against);
        (drawn.breaks[stick], drawn.deviations[stick]) = (share, deviation);
    }
    drawn
}

#[pulp::with_simd(draw_panel = arch())]
#[inline(always)]
fn draw_panel_with<S: Simd>(
    simd: S,
    parameters: &[Row],
    scores: &[Row; STICKS],
    weights: &mut [Row],
) {
    for at in Floats::<S>::strides(Row::LEN) {
        for (row, weight) in
            weights.iter_mut().zip(break_sticks(simd, parameters, scores, at).weights)
        {
            weight.store(&mut row.0, at);
        }
    }
}

#[pulp::with_simd(add_panel = arch())]
#[inline(always)]
fn add_panel_with<S: Simd>(
    simd: S,
    mixtures: &Mixtures,
    shared: &Shared<'_>,
    panel: usize,
    gradients: &mut [Row],
    sums: &mut Sums,
) {
    let (parameters, scores) = (mixtures.patterns.values.panel(panel), scores(shared.key, panel));
    let mut products = [Row::default(); CURVES.next_multiple_of(4)];
    add_product(shared.curves, mixtures.values.panel(panel), &mut products);
    let n_present = mixtures.transposed[panel].n_rows();
    let (present, mut pulls) =
        (Row(from_fn(|lane| f32::from(lane < n_present))), Matrix::zeros(CURVES, n_present));
    for at in Floats::<S>::strides(Row::LEN) {
        let Sticks { weights, breaks, deviations } = break_sticks(simd, parameters, &scores, at);
        let present = Floats::load(simd, &present.0, at);
        let log_scale = Floats::load(simd, &parameters[LOG_SCALE].0, at);
        let shrink = (-log_scale).exp();
        let squares = Floats::load(simd, &mixtures.squares.panel(panel)[0].0, at) * shrink * shrink;
        let (zero, mut loss) = (present.constant(0.0), log_scale * shared.n_points);
        let (mut matched, mut fitted, mut of_logs) = (zero, zero, [zero; CURVES]);
        for (curve, &weight) in weights.iter().enumerate() {
            let product = Floats::load(simd, &products[curve].0, at) * shrink;
            let mut mixed = zero;
            for (other, &factor) in weights.iter().enumerate() {
                mixed += factor * shared.gram[curve][other];
                let sum = &mut sums.gram[curve][other].0;
                (weight * present).mul_add(factor, Floats::load(simd, sum, at)).store(sum, at);
            }
            (matched, fitted) = (matched + weight * product, fitted + weight * mixed);
            // The sum of the log weights is the Jacobian of stick-breaking.
            loss = loss - weight.ln();
            of_logs[curve] = weight * (mixed - product) * shared.precision - 1.0;
            (weight * shrink).store(&mut pulls.blocks_mut().as_flattened_mut()[curve].0, at);
        }
        let mut of_later = of_logs[STICKS];
        for stick in (0..STICKS).rev() {
            let gradient = of_logs[stick] - breaks[stick] * (of_logs[stick] + of_later);
            (gradient * present).store(&mut gradients[stick].0, at);
            ((gradient * deviations[stick] - 1.0) * present)
                .store(&mut gradients[LOG_SDS + stick].0, at);
            loss = loss - Floats::load(simd, &parameters[LOG_SDS + stick].0, at);
            of_later += of_logs[stick];
        }
        let of_scale = (matched - squares) * shared.precision + shared.n_points;
        (of_scale * present).store(&mut gradients[LOG_SCALE].0, at);
        sums.residuals += f64::from((((squares - matched) + (fitted - matched)) * present).sum());
        sums.loss += f64::from((loss * present).sum());
    }
    for (sums, values) in sums.pulls.panels_mut().zip(mixtures.transposed[panel].panels()) {
        add_product(&pulls, values, sums);
    }
}

impl Mixtures {
    /// `values` is points x patterns.
    pub fn new(
        source: &mut Source<'_>,
        values: ArrayView2<'_, f64>,
        point_weight: f32,
    ) -> Result<Self> {
        let ((n_points, n_patterns), zero) = (values.dim(), Start::Constant(0.0));
        let mut patterns = source.matrix(String::new(), (LOG_SCALE + 1, n_patterns), zero)?;
        let is_sd = |row| (LOG_SDS..LOG_SCALE).contains(&row);
        patterns.values.change(|row, _| if is_sd(row) { FIRST_SD.ln() } else { 0.0 });
        let transpose = |panel: ArrayView2<'_, f64>| {
            Matrix::from_fn(panel.ncols(), n_points, |pattern, point| {
                panel[(point, pattern)] as f32
            })
        };
        Ok(Self {
            values: Matrix::from_fn(n_points, n_patterns, |row, column| {
                values[(row, column)] as f32
            }),
            transposed: values
                .axis_chunks_iter(ndarray::Axis(1), Row::LEN)
                .map(transpose)
                .collect(),
            squares: Matrix::from_fn(1, n_patterns, |_, at| values.column(at).pow2().sum() as f32),
            point_weight,
            patterns,
            log_noise: source.vector(String::new(), 1, zero)?,
        })
    }

    pub fn scale(&self, pattern: usize) -> f64 {
        f64::from(self.patterns.values[(LOG_SCALE, pattern)]).exp()
    }

    /// Curves x patterns.
    pub fn draw(&self, key: Key) -> Matrix {
        let mut weights = Matrix::zeros(CURVES, self.values.n_columns());
        for (panel, weights) in weights.panels_mut().enumerate() {
            draw_panel(self.patterns.values.panel(panel), &scores(key, panel), weights);
        }
        weights
    }

    /// Takes a step. Gives the loss, without constants, and the gradients of `curves`.
    pub fn learn(&mut self, curves: &Matrix, key: Key, update: Update) -> (f64, Matrix) {
        let (n_points, n_patterns) = (curves.n_columns(), self.values.n_columns());
        let log_noise = self.log_noise.as_slice()[0].max(LEAST_NOISE.ln());
        let product = |a, b| (0..n_points).map(|at| curves[(a, at)] * curves[(b, at)]).sum();
        let shared = Shared {
            curves,
            gram: from_fn(|a| from_fn(|b| product(a, b))),
            precision: self.point_weight * (-2.0 * log_noise).exp(),
            n_points: self.point_weight * n_points as f32,
            key,
        };
        let mut gradients = Matrix::zeros(LOG_SCALE + 1, n_patterns);
        let mut panels: Vec<_> = gradients.panels_mut().enumerate().collect();
        let run = |panels: &mut [(usize, &mut [Row])]| {
            let (gram, pulls) = (Default::default(), Matrix::zeros(CURVES, n_points));
            let mut sums = Sums { loss: 0.0, residuals: 0.0, gram, pulls };
            for (panel, gradients) in panels {
                add_panel(self, &shared, *panel, gradients, &mut sums);
            }
            sums
        };
        let parts: Vec<Sums> = panels.par_chunks_mut(TASK_PANELS).map(run).collect();

        let gram: [[f32; CURVES]; CURVES] =
            from_fn(|a| from_fn(|b| parts.iter().flat_map(|part| part.gram[a][b].0).sum()));
        let of_curves = Matrix::from_fn(CURVES, n_points, |curve, at| {
            let fitted: f32 =
                (0..CURVES).map(|other| gram[curve][other] * curves[(other, at)]).sum();
            shared.precision
                * (fitted - parts.iter().map(|part| part.pulls[(curve, at)]).sum::<f32>())
        });
        let misfit =
            f64::from(shared.precision) * parts.iter().map(|part| part.residuals).sum::<f64>();
        let n_values = f64::from(shared.n_points) * n_patterns as f64;
        self.patterns.learn_matrix(&gradients, update);
        self.log_noise.values[(0, 0)] = log_noise;
        self.log_noise.learn_vector(&[(n_values - misfit) as f32], update);
        let loss = parts.iter().map(|part| part.loss).sum::<f64>();
        (loss + 0.5 * misfit + n_values * f64::from(log_noise), of_curves)
    }
}
