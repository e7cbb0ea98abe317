//! The shared curves: each is a small network of time, scaled to a peak of 1.

use rayon::prelude::*;

use super::CURVES;
use crate::Result;
use crate::nn::{Linear, Matrix, Source, Start, Update};
use crate::simd::{Lanes, Simd, arch};

/// (outputs, inputs) of each layer. Every weight has the prior N(0, 1 / inputs).
const LAYERS: [(usize, usize); 3] = [(32, 1), (32, 32), (1, 32)];
const PEAK_FLOOR: f32 = 1e-6;

pub struct Curves(Vec<Vec<Linear>>);

pub struct Drawn {
    /// Curves x points.
    pub values: Matrix,
    /// For each curve, the times and then each layer's output.
    layers: Vec<Vec<Matrix>>,
}

/// The logistic function, or tanh.
#[pulp::with_simd(squash = arch())]
#[inline(always)]
fn squash_with<S: Simd>(simd: S, values: &mut [f32], is_tanh: bool) {
    let (gain, offset) = if is_tanh { (2.0, 1.0) } else { (1.0, 0.0) };
    for at in Lanes::<S, f32>::strides(values.len()) {
        let odds = (Lanes::<S, f32>::load(simd, values, at) * -gain).min(30.0).exp();
        (odds.constant(gain) / (odds + 1.0) - offset).store(values, at);
    }
}

/// Where a curve peaks, and what it is divided by.
fn peak(curve: &Matrix) -> (usize, f32) {
    let highest = (0..curve.n_columns()).max_by(|&a, &b| curve[(0, a)].total_cmp(&curve[(0, b)]));
    highest.map_or((0, 1.0), |point| (point, curve[(0, point)] + PEAK_FLOOR))
}

impl Curves {
    pub fn new(source: &mut Source<'_>) -> Result<Self> {
        let mut layer = |shape: (usize, usize)| {
            Linear::starting(
                source,
                "",
                shape,
                Start::Normal { sd: (shape.1 as f32).sqrt().recip() },
            )
        };
        (0..CURVES)
            .map(|_| LAYERS.into_iter().map(&mut layer).collect())
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn forward(&self, times: &[f64]) -> Drawn {
        let run = |network: &Vec<Linear>| {
            let mut outputs = vec![Matrix::from_fn(1, times.len(), |_, point| times[point] as f32)];
            for (depth, layer) in network.iter().enumerate() {
                let mut output = layer.forward(&outputs[depth]);
                squash(output.values_mut(), depth + 1 < LAYERS.len());
                outputs.push(output);
            }
            outputs
        };
        let layers: Vec<Vec<Matrix>> = self.0.par_iter().map(run).collect();
        let peaks: Vec<f32> = layers.iter().map(|outputs| peak(&outputs[LAYERS.len()]).1).collect();
        let value = |curve: usize, point| layers[curve][LAYERS.len()][(0, point)] / peaks[curve];
        Drawn { values: Matrix::from_fn(CURVES, times.len(), value), layers }
    }

    /// Takes a step on the gradients of [`Drawn::values`] and on the prior. Gives the prior's loss.
    pub fn learn(&mut self, drawn: &Drawn, of_values: &Matrix, update: Update) -> f64 {
        let through_peaks =
            of_values.row_sums_with(&drawn.values, |_, gradient, value| gradient * value);
        let learn = |(curve, (network, outputs)): (usize, (&mut Vec<Linear>, &Vec<Matrix>))| {
            let raw = &outputs[LAYERS.len()];
            let (top, height) = peak(raw);
            let mut gradients = Matrix::from_fn(1, raw.n_columns(), |_, point| {
                let of_peak = if point == top { through_peaks[curve] } else { 0.0 };
                (of_values[(curve, point)] - of_peak) / height
                    * raw[(0, point)]
                    * (1.0 - raw[(0, point)])
            });
            let mut loss = 0.0;
            for (depth, layer) in network.iter_mut().enumerate().rev() {
                let precision = LAYERS[depth].1 as f32;
                for parameter in layer.parameters() {
                    loss += 0.5
                        * precision
                        * parameter.values.values().iter().map(|x| x * x).sum::<f32>();
                }
                gradients = layer.learn(&outputs[depth], &gradients, update.with_decay(precision));
                gradients
                    .combine(&outputs[depth], |_, gradient, tanh| gradient * (1.0 - tanh * tanh));
            }
            f64::from(loss)
        };
        let losses: Vec<f64> =
            self.0.par_iter_mut().zip(&drawn.layers).enumerate().map(learn).collect();
        losses.iter().sum()
    }

    #[cfg(test)]
    pub fn layers(&mut self) -> &mut [Vec<Linear>] {
        &mut self.0
    }
}
