use std::collections::BTreeSet;

use statrs::distribution::{Discrete, NegativeBinomial};

use super::shape::{fit_shapes, likelihoods, ln_rising_ratio};
use super::{Embedding, Options, fit};
use crate::Monitor;
use crate::output::mixture_mode::{Component, mixture_mode};
use crate::testing::{Matrix, assert_near, negative_binomial, on_threads, stream};

#[test]
fn the_mode_is_the_highest_point_of_the_mixture() {
    let mut stream = stream(1);
    for _ in 0..400 {
        let weight = stream.gamma(0.3, 1.0).min(0.999);
        let [a, b] = [1.0 - weight, weight].map(|weight| Component {
            weight,
            shape: 0.1 + stream.gamma(0.7, 30.0),
            odds: 0.01 + stream.gamma(1.0, 3.0),
        });
        let laws =
            [a, b].map(|part| NegativeBinomial::new(part.shape, 1.0 / (1.0 + part.odds)).unwrap());
        let mass = |k: u64| a.weight * laws[0].pmf(k) + b.weight * laws[1].pmf(k);
        let end = (a.shape * a.odds).max(b.shape * b.odds) as u64 + 2;
        assert_near(
            mass(mixture_mode(a, b) as u64) / (0..end).map(mass).fold(0.0, f64::max),
            1.0,
            1e-9,
        );
    }
}

#[test]
fn both_routes_to_the_rising_ratio_equal_its_definition() {
    for count in [0, 1, 2, 32, 33, 5000] {
        let term = |j: i32| (f64::from(j) / 0.3).ln_1p() - (f64::from(j) / 40.0).ln_1p();
        assert_near(ln_rising_ratio(count.into(), 0.3, 40.0), (0..count).map(term).sum(), 1e-10);
    }
}

#[test]
fn likelihoods_are_those_of_the_truncated_negative_binomial() {
    for (count, mean) in [(1u16, 3e-6), (2, 0.013), (9, 4.7), (40, 77.7), (3000, 2811.0)] {
        let ln_truncated = |index: i32| {
            let shape = 2f64.powi(index - 3);
            let law = NegativeBinomial::new(shape, shape / (shape + f64::from(mean))).unwrap();
            law.ln_pmf(count.into()) - (-law.ln_pmf(0).exp_m1()).ln()
        };
        let found = likelihoods([(count.into(), mean)].into_iter());
        for (index, likelihood) in (0..).zip(found) {
            let error = (likelihood / found[6]).ln() - (ln_truncated(index) - ln_truncated(6));
            // The parabola errs by up to 1e-5 of the smaller of the count and the shape.
            assert!(error.abs() < 1e-5 * f64::from(count.min(512)), "{count} {index}: {error}");
        }
    }
}

#[test]
fn shapes_are_recovered_from_the_non_zero_counts() {
    let mut stream = stream(2);
    for (shape, level) in [(0.5, 0.1), (4.0, 1.0), (32.0, 20.0)] {
        let gene = |_| {
            let means = (0..3000).map(|cell| level * f64::from(1 + cell % 5) / 3.0);
            let pairs =
                means.map(|mean| (negative_binomial(&mut stream, shape, mean / shape), mean));
            likelihoods(pairs.filter(|&(count, _)| count > 0.0).map(|(x, y)| (x as f32, y as f32)))
        };
        let genes: Vec<_> = (0..30).map(gene).collect();
        fit_shapes(&genes).into_iter().for_each(|found| assert_near(found / shape, 1.0, 0.2));
    }
}

/// Two types of cell, told apart by the even genes.
fn two_types() -> Matrix {
    let mut stream = stream(3);
    Matrix::from_fn(240, 400, |gene, cell| {
        stream.poisson(if gene % 2 == 0 && (cell + gene / 2) % 2 == 0 { 4.0 } else { 1.0 })
    })
}

fn fit_matrix(matrix: &Matrix, groups: &[Vec<u32>]) -> super::Fit {
    let embedding = Embedding::Residuals { folds: 3, pcs: 10, genes: None };
    let (depth, exact_cells) = (&vec![1.0; matrix.n_cells()], matrix.n_cells());
    let options = Options { depth, embedding, neighbors: [14, 99], groups, exact_cells };
    fit(&matrix.counts(), &options, Monitor::default().progress()).unwrap()
}

fn fit_two_types() -> super::Fit {
    fit_matrix(&two_types(), &[])
}

/// Cells 100 to 107 raise genes 20 to 39 fivefold, beneath eleven types that take up the components. Genes 0
/// to 2 are doubled in the first of the samples that cells take in turn.
fn with_program(samples: usize) -> Matrix {
    let mut stream = stream(4);
    Matrix::from_fn(600, 1200, |gene, cell| {
        let of_type = if gene >= 200 && gene % 11 == cell / 110 { 8.0 } else { 1.0 };
        let of_program =
            if (20..40).contains(&gene) && (100..108).contains(&cell) { 5.0 } else { 1.0 };
        let of_sample = if gene < 3 && cell % samples == 0 { 2.0 } else { 1.0 };
        stream.poisson(0.6 * of_type * of_program * of_sample)
    })
}

#[test]
fn a_planted_program_and_a_planted_sample_are_all_that_is_found_on_any_threads() {
    let (matrix, samples) = (with_program(3), (0..1200).map(|cell| cell % 3).collect());
    let groups = [samples];
    let [one, three] = [1, 3].map(|threads| on_threads(threads, || fit_matrix(&matrix, &groups)));
    assert!(one.corrections == three.corrections && one.programs == three.programs);

    let [program] = &one.programs[..] else { panic!("{:?}", one.programs) };
    let sorted = |members: &[usize]| Vec::from_iter(BTreeSet::from_iter(members.iter().copied()));
    assert_eq!(sorted(&program.cells), Vec::from_iter(100..108));
    assert_eq!(sorted(&program.genes), Vec::from_iter(20..40));
    assert_near(program.fold / 5.0, 1.0, 0.2);
    let by_half = &one.corrections.groups.as_ref().unwrap().levels[0];
    assert_eq!(*by_half.classes, [0, 1, 1]);
    assert!(
        by_half.genes.starts_with(&[0, 1, 2]) && by_half.genes.len() < 10,
        "{:?}",
        by_half.genes
    );
}

#[test]
fn only_genes_with_structure_leave_their_mean() {
    let on_mean = fit_two_types().coefficients.column(0).to_vec();
    let (markers, flat): (Vec<f64>, Vec<f64>) =
        on_mean.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
    assert!(markers.iter().all(|&weight| weight < 0.15), "{markers:?}");
    assert!(flat.iter().sum::<f64>() > 0.85 * flat.len() as f64, "{flat:?}");
}

#[test]
fn threads_do_not_change_a_bit() {
    let (one, three) = (on_threads(1, fit_two_types), on_threads(3, fit_two_types));
    assert!(one.coefficients == three.coefficients && one.shapes == three.shapes);
    assert!(one.slopes == three.slopes && one.folds == three.folds);
}
