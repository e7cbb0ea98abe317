//! Every summary against Bayes' rule, summed by brute force over the true count.

use rand::RngExt;
use statrs::distribution::{Binomial, Discrete, NegativeBinomial};

use super::*;
use crate::Monitor;
use crate::output::{Scale, write_tile};
use crate::testing::{Matrix, assert_follows, assert_near, on_threads, stream};

#[derive(Debug, Clone, Copy)]
struct Case {
    observed: u64,
    shape: f64,
    odds: f64,
    capture: f64,
    gate: Option<f64>,
}

impl Case {
    fn random(seed: u64) -> Self {
        let mut stream = stream(seed);
        Self {
            observed: if stream.random_bool(0.6) { 0 } else { stream.random_range(1..30) },
            shape: stream.random_range(-3.0..3.0f64).exp(),
            odds: stream.random_range(-2.0..4.0f64).exp(),
            capture: stream.random_range(-5.0..0.7f64).exp().min(1.0),
            gate: stream.random_bool(0.7).then(|| stream.random_range(-8.0..0.0f64).exp()),
        }
    }

    /// P(m | u) for m = 0, 1, 2, ...
    fn bayes(self) -> Vec<f64> {
        let prior = NegativeBinomial::new(self.shape, 1.0 / (1.0 + self.odds)).unwrap();
        let gate = self.gate.unwrap_or(0.0);
        let joint = |molecules: u64| {
            let captured = Binomial::new(self.capture, molecules).unwrap().pmf(self.observed);
            prior.ln_pmf(molecules).exp()
                * ((1.0 - gate) * captured + gate * f64::from(self.observed == 0))
        };
        let joint: Vec<f64> = (0..8000).map(joint).collect();
        let total: f64 = joint.iter().sum();
        joint.iter().map(|mass| mass / total).collect()
    }

    /// The summary, for `copies` cells that are all like this one.
    fn denoise(self, quantity: Quantity, summaries: [Summary; 2], copies: usize) -> Vec<f64> {
        let matrix = Matrix::from_fn(1, copies, |_, _| self.observed as f64);
        let genes = Genes {
            shape: vec![self.shape],
            odds: vec![self.odds],
            gate: self.gate.map(|gate| vec![gate]),
            tail: None,
        };
        let cells: Vec<usize> = (0..copies).collect();
        tile(&matrix, genes, &vec![self.capture; copies], (quantity, summaries), vec![0], &cells)
    }
}

fn tile(
    matrix: &Matrix,
    genes: Genes,
    capture: &[f64],
    what: (Quantity, [Summary; 2]),
    rows: Vec<usize>,
    cells: &[usize],
) -> Vec<f64> {
    let (quantity, [summary, zero_summary]) = what;
    let request = Request { quantity, summary, zero_summary, seed: 9, draw: 0 };
    let mut values = vec![f64::NAN; rows.len() * cells.len()];
    let counts = matrix.counts();
    let settings = vec![Setting { groups: vec![genes.view()], capture }];
    let posterior = Posterior {
        counts: &counts,
        settings,
        block_of: None,
        responsibilities: None,
        request,
        reading: Reading::Fitted,
    };
    write_tile(&posterior, Scale::Linear, &rows, cells, &mut values, Monitor::default().progress())
        .unwrap();
    values
}

fn expectation(masses: &[f64], f: impl Fn(f64) -> f64) -> f64 {
    masses.iter().enumerate().map(|(m, mass)| mass * f(m as f64)).sum()
}

#[test]
fn means_variances_and_modes_follow_from_bayes_rule() {
    for case in (0..600).map(Case::random) {
        let masses = case.bayes();
        let found = |quantity, summary| case.denoise(quantity, [summary; 2], 1)[0];
        let mean = expectation(&masses, |m| m);
        assert_near(found(Quantity::Molecules, Summary::Mean), mean, 1e-9);
        assert_near(
            found(Quantity::Molecules, Summary::Variance),
            expectation(&masses, |m| (m - mean).powi(2)),
            1e-8,
        );
        let mode =
            (0..masses.len()).rev().max_by(|&a, &b| masses[a].total_cmp(&masses[b])).unwrap();
        assert_eq!(found(Quantity::Molecules, Summary::Mode), mode as f64, "{case:?}");

        // Given m, the rate of the counts is Gamma(r + m, scale ν θ / (1 + θ)).
        let scale = case.capture * case.odds / (1.0 + case.odds);
        let rate = expectation(&masses, |m| (case.shape + m) * scale);
        let variance = expectation(&masses, |m| {
            (case.shape + m) * scale * scale + ((case.shape + m) * scale - rate).powi(2)
        });
        assert_near(found(Quantity::Counts, Summary::Mean), rate, 1e-9);
        assert_near(found(Quantity::Counts, Summary::Variance), variance, 1e-8);
    }
}

#[test]
fn draws_follow_from_bayes_rule() {
    const DRAWS: usize = 20_000;
    for case in (0..60).map(Case::random) {
        let cdf: Vec<f64> = case
            .bayes()
            .iter()
            .scan(0.0, |sum, mass| {
                *sum += mass;
                Some(*sum)
            })
            .collect();
        assert_follows(case.denoise(Quantity::Molecules, [Summary::Sample; 2], DRAWS), |m| {
            cdf[m as usize]
        });

        let moment = |summary| case.denoise(Quantity::Counts, [summary; 2], 1)[0];
        let mean = case.denoise(Quantity::Counts, [Summary::Sample; 2], DRAWS).iter().sum::<f64>()
            / DRAWS as f64;
        assert!(
            (mean - moment(Summary::Mean)).abs()
                < 4.5 * (moment(Summary::Variance) / DRAWS as f64).sqrt()
        );
    }
}

#[test]
fn the_second_summary_applies_only_to_gated_zeros() {
    for case in (0..40).map(Case::random) {
        let of = |summaries| case.denoise(Quantity::Molecules, summaries, 5);
        let applies =
            if case.gate.is_some() && case.observed == 0 { Summary::Sample } else { Summary::Mean };
        assert_eq!(of([Summary::Mean, Summary::Sample]), of([applies; 2]));
    }
}

#[test]
fn a_value_does_not_depend_on_its_tile_or_on_threads() {
    let (n_genes, n_cells) = (2500, 40);
    let matrix = Matrix::random(n_genes, n_cells, 4);
    let column =
        |f: fn(Case) -> f64| (0..n_genes as u64).map(Case::random).map(f).collect::<Vec<f64>>();
    let genes = Genes {
        shape: column(|case| case.shape),
        odds: column(|case| case.odds),
        gate: Some(column(|case| case.gate.unwrap_or(0.0))),
        tail: None,
    };
    let capture = &column(|case| case.capture)[..n_cells];
    let (rows, cells) = ([2499, 3, 3, 2050, 77], [39, 0, 7, 7]);
    for summary in [Summary::Mean, Summary::Variance, Summary::Mode, Summary::Sample] {
        let of = |rows, cells: &[usize]| {
            tile(&matrix, genes.clone(), capture, (Quantity::Molecules, [summary; 2]), rows, cells)
        };
        let whole = on_threads(3, || of((0..n_genes).collect(), &(0..n_cells).collect::<Vec<_>>()));
        let expected: Vec<f64> =
            cells.iter().flat_map(|cell| rows.map(|row| whole[cell * n_genes + row])).collect();
        assert_eq!(on_threads(1, || of(rows.to_vec(), &cells)), expected);
    }
}
