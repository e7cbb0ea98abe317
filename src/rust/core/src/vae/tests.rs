//! Against the loss written out in double precision, and its finite differences.

use ndarray::{Array2, Axis, concatenate, s};
use statrs::distribution::{Discrete, NegativeBinomial};

use super::Vae;
use crate::nn::testing::{
    Named, batch_of, check_training, dropout_factor, gradients, weights, whole_loss,
};
use crate::nn::{DecoderShape, Mode, Pass, Source, normal_noise};
use crate::random::{Key, Purpose};
use crate::testing::{Matrix, assert_near};

const GENES: usize = 23;
const CELLS: usize = 19;
const DIM: usize = 3;

/// Cells are rows here.
fn plain_loss(weights: &Named, x: &Array2<f64>, labels: &[u32], pass: &Pass) -> f64 {
    let get = |layer: &str, part: &str| &weights[&format!("{layer}.{part}")];
    let hidden = |layer: &str, sums: Array2<f64>| {
        let sums = sums + get(layer, "bias");
        let normalized = if pass.mode.live {
            (&sums - sums.mean_axis(Axis(0)).unwrap()) / (sums.var_axis(Axis(0), 0.0) + 1e-3).sqrt()
        } else {
            (sums - get(layer, "mean")) / (get(layer, "variance") + 1e-3).sqrt()
        };
        (normalized * get(layer, "scale") + get(layer, "shift")).mapv(|x| x.max(0.0))
    };
    let product = |layer: &str, input: Array2<f64>| input.dot(&get(layer, "weights").t());
    let linear = |layer: &str, input| product(layer, input) + get(layer, "bias");

    let mut units =
        hidden("encoder.hidden", x.mapv(f64::ln_1p).dot(get("encoder.genes", "weights")));
    for ((cell, unit), value) in units.indexed_iter_mut() {
        *value *=
            pass.mode.dropout.map_or(1.0, |dropout| dropout_factor(dropout, unit, cell).into());
    }
    let law = linear("encoder.output", units);
    let (mean, variance) = (law.slice(s![.., ..DIM]), law.slice(s![.., DIM..]).exp() + 1e-4);
    let noise =
        Array2::from_shape_fn((CELLS, DIM), |(cell, row)| f64::from(pass.noise[(row, cell)]));
    let one_hot =
        Array2::from_shape_fn((CELLS, 2), |(cell, at)| f64::from(labels[cell] == at as u32));
    let input = concatenate![Axis(1), variance.sqrt() * noise + mean, one_hot];
    let units = hidden("decoder.hidden1", product("decoder.hidden1", input));
    let shares = crate::testing::rownorm(linear("decoder.output", units).exp());
    let log_likelihood = x.indexed_iter().map(|((cell, gene), &count)| {
        let mean = x.row(cell).sum() * shares[(cell, gene)] + 1e-5;
        let size = get("decoder", "logSizes")[(0, gene)].exp() + 1e-5;
        NegativeBinomial::new(size, size / (size + mean)).unwrap().ln_pmf(count as u64)
    });
    let divergence = 0.5 * (mean.pow2() + &variance - variance.ln() - 1.0).sum();
    f64::from(pass.prior_weight) * divergence - log_likelihood.sum::<f64>()
}

#[test]
fn the_loss_is_its_formula_and_the_gradients_are_its_finite_differences() {
    let (counts, key) = (Matrix::random(GENES, CELLS, 5), Key::new(1, Purpose::Mock));
    let x = Array2::from_shape_fn((CELLS, GENES), |(cell, gene)| counts.get(gene, cell));
    let labels: Vec<u32> = (0..CELLS as u32).map(|cell| cell % 2).collect();
    let batch = batch_of(&counts, Some(&labels));
    let shape = DecoderShape { n_genes: GENES, dim_z: DIM, n_labels: 2, hidden: vec![18] };
    // Away from the start, where every scale and size is 1.
    let mut start = weights(&mut Vae::new(&mut Source::fresh(2), shape.clone()).unwrap());
    for values in start.values_mut() {
        values.iter_mut().zip(0..).for_each(|(x, at)| *x += 0.2 * (key.at(at).uniform() - 0.5));
    }
    for mode in [Mode { live: true, dropout: Some((0.1, key)) }, Mode::FROZEN] {
        let find = |name: &str| start[name].as_slice();
        let mut network = Vae::new(&mut Source::Stored(&find), shape.clone()).unwrap();
        let noise = normal_noise(key, DIM, &(0..CELLS).collect::<Vec<_>>());
        let (pass, mut moved) = (Pass { noise, mode, prior_weight: 0.7 }, weights(&mut network));
        assert_near(
            whole_loss(&network, &batch, &pass),
            plain_loss(&moved, &x, &labels, &pass),
            1e-6,
        );
        let found = gradients(&mut network, &batch, &pass);
        assert_eq!(found.len(), 13);
        for (name, gradient) in found {
            let largest = gradient.fold(0.1_f64, |most, value| most.max(value.abs()));
            for (at, found) in gradient.indexed_iter().step_by(gradient.len().div_ceil(100) | 1) {
                let [above, below, _] = [1e-6, -2e-6, 1e-6].map(|step| {
                    moved.get_mut(&name).unwrap()[at] += step;
                    plain_loss(&moved, &x, &labels, &pass)
                });
                let expected = (above - below) / 2e-6;
                assert!(
                    (found - expected).abs() < 1e-4 * largest,
                    "{name}: {found} for {expected}"
                );
            }
        }
    }
}

#[test]
fn training_parts_two_types_with_the_same_bits_on_any_threads() {
    let shape = DecoderShape { n_genes: 301, dim_z: DIM, n_labels: 0, hidden: vec![128] };
    check_training(301, |source| Vae::new(source, shape.clone()));
}
