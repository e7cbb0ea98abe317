use statrs::distribution::{Discrete, NegativeBinomial, Poisson};

use super::Design;
use super::strength::{fit_spreads, log_ratios};
use crate::Monitor;
use crate::testing::{assert_near, negative_binomial, stream};

#[test]
fn log_ratios_are_those_of_the_negative_binomial_against_poisson() {
    for (observed, expected, scale) in
        [(0u32, 0.3, 1.0), (1, 0.01, 0.02), (7, 12.5, 0.4), (9000, 8800.0, 1.0)]
    {
        let found = log_ratios(&[([observed.into(), expected], scale), ([0.0, 0.0], 1.0)]);
        for (power, found) in (-1..).zip(found) {
            let shape = scale * 4f64.powi(power);
            let law = NegativeBinomial::new(shape, shape / (shape + expected)).unwrap();
            let poisson = Poisson::new(expected).unwrap().ln_pmf(observed.into());
            assert_near(found, law.ln_pmf(observed.into()) - poisson, 1e-8);
        }
    }
}

#[test]
fn spreads_are_recovered_and_genes_without_one_are_held_fast() {
    let mut stream = stream(1);
    let shape = |gene: usize| [4.0, 1e9][gene % 2];
    let mut sets = |gene| -> Vec<_> {
        (0..60)
            .map(|_| ([negative_binomial(&mut stream, shape(gene), 50.0 / shape(gene)), 50.0], 1.0))
            .collect()
    };
    let genes: Vec<_> = (0..40).map(&mut sets).collect();
    let spreads =
        fit_spreads(40, |gene| genes[gene].clone(), Monitor::default().progress()).unwrap();
    for pair in spreads.chunks(2) {
        assert_near(pair[0].strength() / 4.0, 1.0, 0.2);
        assert!(pair[1].strength() > 500.0);
    }
}

#[test]
fn a_second_label_is_a_condition_if_nested_and_a_type_if_crossed() {
    let (samples, conditions, types) =
        (vec![7, 7, 3, 3, 5, 5], vec![1, 1, 0, 0, 1, 1], vec![4, 2, 4, 2, 2, 2]);
    let design = |labels: &[&Vec<u32>]| {
        let labels: Vec<_> = labels.iter().map(|&label| label.clone()).collect();
        Design::new(&labels, 6).unwrap().map(|found| (found.samples, found.conditions, found.types))
    };
    let codes = vec![0, 0, 1, 1, 2, 2];
    let nested = Some((codes.clone(), Some(vec![0, 1, 0]), None));
    assert_eq!(
        [design(&[&samples, &conditions]), design(&[&conditions, &samples])],
        [nested.clone(), nested]
    );
    assert_eq!(
        design(&[&samples, &types]),
        Some((codes.clone(), None, Some(vec![0, 1, 0, 1, 1, 1])))
    );
    for idle in [&samples, &vec![9; 6]] {
        assert_eq!(design(&[idle, &samples]), Some((codes.clone(), None, None)));
    }
    assert_eq!(design(&[&vec![9; 6]]), None);
}
