use ndarray::{Array1, Array2, Array3};

use super::*;
use crate::Monitor;
use crate::nn::Parameter;
use crate::testing::{assert_near, on_threads};

/// Minus the ELBO by its definition. `all` holds each curve's weights and biases, and then the
/// patterns' parameters and the log of the noise.
fn plain_loss(all: &[Array2<f64>], values: &Array2<f64>, times: &[f64], key: Key) -> f64 {
    let (networks, [patterns, log_noise]) = all.split_last_chunk().unwrap();
    let (mut loss, mut curves) = (0.0, Vec::new());
    for network in networks.chunks(6) {
        let mut sums = Array1::from(times.to_vec()).insert_axis(Axis(0));
        for (depth, layer) in network.chunks(2).enumerate() {
            loss += 0.5 * layer[0].ncols() as f64 * (layer[0].pow2().sum() + layer[1].pow2().sum());
            sums =
                layer[0].dot(&if depth == 0 { sums } else { sums.mapv(f64::tanh) }) + layer[1].t();
        }
        let raw = sums.row(0).mapv(|sum| 1.0 / (1.0 + (-sum).exp()));
        curves.push(&raw / (raw.fold(0.0, |most, &x| x.max(most)) + 1e-6));
    }
    for (pattern, parameters) in patterns.columns().into_iter().enumerate() {
        let (mut rest, mut mean) = (1.0, Array1::<f64>::zeros(times.len()));
        for (stick, scores) in mixtures::scores(key, pattern / 16).iter().enumerate() {
            let log_sd = parameters[4 + stick];
            let coordinate = parameters[stick] + log_sd.exp() * f64::from(scores.0[pattern % 16]);
            let share = 1.0 / (1.0 + (((4 - stick) as f64).ln() - coordinate).exp());
            loss -= log_sd + (rest * share * (1.0 - share)).ln();
            mean = mean + &curves[stick] * (rest * share);
            rest *= 1.0 - share;
        }
        let (scale, mean) = (parameters[8].exp(), mean + &curves[4] * rest);
        let sd = scale * log_noise[(0, 0)].exp();
        loss +=
            2.5 * (((&values.column(pattern) - mean * scale) / sd).pow2() * 0.5 + sd.ln()).sum();
    }
    loss
}

fn parameters<'a>(curves: &'a mut Curves, mixtures: &'a mut Mixtures) -> Vec<&'a mut Parameter> {
    let of_curves = curves.layers().iter_mut().flatten().flat_map(|layer| layer.parameters());
    of_curves.chain([&mut mixtures.patterns, &mut mixtures.log_noise]).collect()
}

#[test]
fn a_step_follows_the_finite_differences_of_the_elbo() {
    let key = Key::new(1, Purpose::Mock);
    let times: Vec<f64> = (0..19).map(|point| f64::from(point) / 6.0).collect();
    let values = Array2::from_shape_fn((19, 21), |(at, one)| 0.5 + key.at(at).at(one).uniform());
    let mut source = Source::fresh(1);
    let mut curves = Curves::new(&mut source).unwrap();
    let mut mixtures = Mixtures::new(&mut source, values.view(), 2.5).unwrap();
    for (value, at) in mixtures.patterns.values.values_mut().iter_mut().zip(0..) {
        *value += key.at(at).uniform() as f32 - 0.5;
    }
    mixtures.log_noise.values[(0, 0)] = -0.7;
    let mut all: Vec<_> =
        parameters(&mut curves, &mut mixtures).iter().map(|one| one.to_array()).collect();

    let drawn = curves.forward(&times);
    let (loss, gradients) = mixtures.learn(&drawn.values, key, ADAM.step(1));
    let loss = loss + curves.learn(&drawn, &gradients, ADAM.step(1));
    assert_near(loss, plain_loss(&all, &values, &times, key), 1e-5);
    for (index, parameter) in parameters(&mut curves, &mut mixtures).iter().enumerate() {
        let gradient = parameter.first_gradient().unwrap();
        for (at, &found) in gradient.indexed_iter().step_by(gradient.len().div_ceil(40) | 1) {
            let [above, below, _] = [1e-6, -2e-6, 1e-6].map(|step| {
                all[index][at] += step;
                plain_loss(&all, &values, &times, key)
            });
            assert_near(found, (above - below) / 2e-6, 1e-3);
        }
    }
}

#[test]
fn planted_changes_of_scale_and_of_shape_are_found() {
    let times: Vec<f64> = (0..150).map(|point| f64::from(point) / 30.0).collect();
    let patterns = Array3::from_shape_fn((2, 300, times.len()), |(trajectory, gene, point)| {
        let (rise, factor) = match (trajectory, gene) {
            (1, 0) => (-2.0, 4.0),
            (1, 1) => (2.0, 1.0),
            (_, 0 | 1) => (-2.0, 1.0),
            _ => (gene as f64 / 75.0 - 2.0, 1.0),
        };
        factor * (1 + gene % 7) as f64 * (rise * (times[point] / 5.0 - 0.5)).exp()
    });
    let run = |threads| {
        on_threads(threads, || decompose(patterns.view(), &times, 1, Monitor::default().progress()))
    };
    let found = run(1).unwrap();
    assert!(run(3).unwrap() == found);
    let weights = found.mean_weights();
    for (trajectory, gene) in ndarray::indices((2, 300)) {
        let fitted = weights.slice(s![trajectory, gene, ..]).dot(&found.curves);
        let errors =
            fitted * found.scales[(trajectory, gene)] / patterns.slice(s![trajectory, gene, ..]);
        assert!((errors - 1.0).abs().mean().unwrap() < 0.05);
    }
    let scores: Vec<_> = (0..300).map(|gene| found.disruption([0, 1], gene)).collect();
    assert_near(scores[0].scale, 4f64.ln(), 0.1);
    assert_near(scores[0].log_ratio, 4f64.ln(), 0.02);
    assert_near(scores[1].log_ratio, 4.0 / 12f64.sqrt(), 0.05);
    for other in &scores[2..] {
        assert!(other.scale < 0.1 && other.shape < 0.5 * scores[1].shape, "{other:?}");
        assert!(other.combined < scores[0].combined.min(scores[1].combined), "{other:?}");
    }
}
