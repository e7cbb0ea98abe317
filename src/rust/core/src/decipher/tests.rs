//! Against scvi-tools' Decipher in double precision, on the shared fixture.

use std::collections::HashMap;

use serde_json::Value;

use super::{Decipher, DecipherShape};
use crate::nn::testing::{Named, batch_of, check_training, gradients, weights, whole_loss};
use crate::nn::{Batch, DecoderShape, Matrix, Mode, Network, Pass, Scratch, Source, Training};
use crate::testing::{self, assert_near};

pub(super) fn shape(n_genes: usize, prior_hidden: &[usize], hidden: &[usize]) -> DecipherShape {
    let decoder = DecoderShape { n_genes, dim_z: 3, n_labels: 0, hidden: hidden.to_vec() };
    DecipherShape { decoder, dim_v: 2, prior_hidden: prior_hidden.to_vec(), beta: 0.1 }
}

fn read_fixture() -> Option<Value> {
    let root = std::env::var("LIMPID_SHARED").unwrap_or_default();
    let Ok(text) = std::fs::read_to_string(format!("{root}/reference/decipher/step.json")) else {
        assert!(std::env::var("CI").is_err(), "LIMPID_SHARED does not name the shared data");
        eprintln!("skipped: LIMPID_SHARED does not name the shared data");
        return None;
    };
    serde_json::from_str(&text).unwrap()
}

/// A vector is one row.
fn rows(value: &Value) -> Vec<Vec<f64>> {
    let one_row = || vec![serde_json::from_value(value.clone()).unwrap()];
    serde_json::from_value(value.clone()).unwrap_or_else(|_| one_row())
}

/// The fixture's arrays, under our names and in our order.
fn translate(arrays: &Value) -> HashMap<String, Vec<f64>> {
    let mut ours = HashMap::new();
    for (name, value) in arrays.as_object().unwrap() {
        let rows = rows(value);
        let by_gene = |first: usize| -> Vec<f64> {
            (first..rows[0].len()).flat_map(|gene| rows.iter().map(move |row| row[gene])).collect()
        };
        let (net, part) = name.split_once('.').unwrap_or(("D2", name));
        let (net, hidden) = match net {
            "E1" => ("encoderZ", "hidden"),
            "E2" => ("encoderV", "hidden"),
            "D1" => ("prior", "hidden1"),
            _ => ("decoder", "output"),
        };
        let (part, values) = match (net, part) {
            ("encoderZ", "linear0.weight") => ("genes.weights".into(), by_gene(0)),
            ("encoderV", "linear0.weight") => {
                let of_z = rows.iter().flat_map(|row| &row[..3]).copied().collect();
                ours.insert("encoderV.latent.weights".into(), of_z);
                ("genes.weights".into(), by_gene(3))
            }
            (_, "t") => ("logSizes".into(), rows.concat()),
            _ => {
                let part = part.replace("bn.weight", "bn.scale").replace("bn.bias", "bn.shift");
                let part = part.replace("running_var", "variance").replace("running_", "");
                let part = part.replace("linear0", hidden).replace("bn", hidden);
                (part.replace("linear1", "output").replace("weight", "weights"), rows.concat())
            }
        };
        ours.insert(format!("{net}.{part}"), values);
    }
    ours
}

fn set_up(fixture: &Value, live: bool) -> (Decipher, Batch, Pass) {
    let stored = translate(&fixture["weights"]);
    let find = |name: &str| stored.get(name).map(Vec::as_slice);
    let network = Decipher::new(&mut Source::Stored(&find), shape(12, &[5], &[])).unwrap();
    let [x, of_z, of_v] = ["x", "e_z", "e_v"].map(|name| rows(&fixture[name]));
    let noise =
        Matrix::from_fn(5, 8, |row, cell| [&of_z[cell][..], &of_v[cell]].concat()[row] as f32);
    (
        network.like_the_reference(),
        batch_of(&testing::Matrix::from_fn(12, 8, |gene, cell| x[cell][gene]), None),
        Pass { noise, mode: Mode { live, dropout: None }, prior_weight: 0.1 },
    )
}

/// Single precision gives 1e-5 of an array's largest value. A bias below live normalisation has no
/// gradient, so there the tolerance is absolute.
#[track_caller]
fn assert_arrays_near(found: &Named, expected: &Value) {
    for (name, expected) in translate(expected) {
        let largest = expected.iter().fold(1e-6_f64, |most, value| most.max(value.abs()));
        assert_eq!(found[&name].len(), expected.len());
        for (found, expected) in found[&name].iter().zip(expected) {
            assert!((found - expected).abs() <= 1e-5 * largest, "{name}: {found} for {expected}");
        }
    }
}

#[test]
fn the_loss_and_every_gradient_match_the_reference() {
    let Some(fixture) = read_fixture() else { return };
    for (live, expected) in [(true, &fixture["batch_statistics"]), (false, &fixture["frozen"])] {
        let (mut network, batch, pass) = set_up(&fixture, live);
        assert_near(whole_loss(&network, &batch, &pass), expected["loss"].as_f64().unwrap(), 1e-5);
        let found = gradients(&mut network, &batch, &pass);
        assert_eq!(found.len(), translate(&expected["gradients"]).len());
        assert_arrays_near(&found, &expected["gradients"]);
        assert_arrays_near(&weights(&mut network), &expected["running_after"]);
    }
}

#[test]
fn three_optimiser_steps_match_the_reference() {
    let Some(fixture) = read_fixture() else { return };
    let ((mut network, batch, pass), expected) =
        (set_up(&fixture, false), &fixture["three_frozen_steps"]);
    let training = Training { most_epochs: 1, batch_cells: 8, rate: 5e-3, patience: 1, seed: 0 };
    let (adam, mut scratch) = (network.schedule(&training).adam, Scratch::default());
    for (step, &loss) in (1..).zip(&rows(&expected["losses"])[0]) {
        assert_near(whole_loss(&network, &batch, &pass), loss, 1e-5);
        network.learn(&batch, &pass, adam.step(step), &mut scratch);
    }
    assert_arrays_near(&weights(&mut network), &expected["weights_after"]);
}

#[test]
fn training_parts_two_types_with_the_same_bits_on_any_threads() {
    check_training(301, |source| Decipher::new(source, shape(301, &[64], &[])));
    check_training(67, |source| Decipher::new(source, shape(67, &[], &[21, 9])));
}
