use ndarray::Axis;

use super::score::Combination;
use super::*;
use crate::Monitor;
use crate::graph::Mode;
use crate::testing::{Matrix, assert_near, dense_diffusion, on_threads, stream};

/// Cells along a curve, so that there is a best amount of smoothing.
fn curve(n_genes: usize, n_cells: usize) -> Matrix {
    let mut stream = stream(1);
    Matrix::from_fn(n_genes, n_cells, |gene, cell| {
        stream.poisson(
            (1.5 * (gene as f64 + 9.0 * (cell * (1 + gene % 3)) as f64 / n_cells as f64).sin())
                .exp(),
        )
    })
}

fn grid(pcs: &[usize], others: &[usize]) -> Vec<Setting> {
    let kernel = |others| Kernel {
        others,
        mode: Mode::Distances { global: false },
        decay: 1.0,
        symmetrize: true,
    };
    pcs.iter()
        .flat_map(|&pcs| others.iter().map(move |&others| Setting { pcs, kernel: kernel(others) }))
        .collect()
}

fn run(
    matrix: &Matrix,
    settings: &[Setting],
    steps: Option<&[usize]>,
    exhaustive: bool,
    seed: u64,
) -> Fit {
    let factors = vec![1.0; matrix.n_cells()];
    let normalization = Normalization { factors: &factors, freeman_tukey: false };
    let (start, metric, search) = (Start::Values(None), Metric::Euclidean, Search::Exact);
    let options = Options {
        normalization,
        start,
        metric,
        search,
        settings,
        steps,
        exhaustive,
        seed,
        exact_cells: usize::MAX,
    };
    // Odd seeds take the route of large inputs.
    fit_holding(&matrix.counts(), &options, seed % 2 == 1, Monitor::default().progress()).unwrap()
}

#[test]
fn errors_equal_those_of_the_smoothed_matrix() {
    let matrix = curve(80, 150);
    let values = Array2::from_shape_fn((150, 80), |(cell, gene)| matrix.get(gene, cell));
    let settings = grid(&[3, 8], &[2, 9]);
    for score in run(&matrix, &settings, Some(&[1, 2, 5]), true, 0).scores {
        let alone = run(&matrix, &settings[score.setting..][..1], Some(&[score.steps]), false, 0);
        let errors = (dense_diffusion(&alone.graph.to_dense(), score.steps).dot(&values) - &values)
            .pow2()
            .mean_axis(Axis(1))
            .unwrap();
        alone
            .cell_errors
            .iter()
            .zip(&errors)
            .for_each(|(&found, &expected)| assert_near(found, expected, 1e-5));
        assert_near(score.mse, errors.mean().unwrap(), 1e-5);
        assert_eq!((score.se, score.cells), (0.0, 150));
    }
}

#[test]
fn all_routes_give_the_same_lengths() {
    let (matrix, monitor) = (Matrix::random(9000, 30, 2), Monitor::default());
    let (packed, cells) = (matrix.packed(), [1, 4, 17, 29]);
    let weights = [0.25, -1.0, 0.5, 0.25]
        .map(|weight| Row(std::array::from_fn(|lane| weight * (lane + 1) as f32)));
    let combined = |gene| {
        cells
            .iter()
            .zip(weights)
            .map(|(&cell, row)| f64::from(row.0[0]) * matrix.get(gene, cell as usize))
            .sum::<f64>()
    };
    let expected: f64 = (0..9000).map(|gene| combined(gene).powi(2)).sum();
    let (counts, as_is) =
        (matrix.counts(), Normalization { factors: &[1.0; 30], freeman_tukey: false });
    for scorer in [
        Scorer::Streamed(&counts, as_is),
        Scorer::Direct(&packed),
        Scorer::gram(&packed, monitor.progress()).unwrap(),
    ] {
        for lanes in [1, Row::LEN] {
            let found = scorer
                .squared_lengths(
                    &Combination { cells: cells.to_vec(), weights: weights.to_vec(), lanes },
                    &mut Vec::new(),
                )
                .unwrap();
            (0..lanes).for_each(|lane| {
                assert_near(found[lane], expected * ((lane + 1) as f64).powi(2), 1e-5)
            });
        }
    }
}

#[test]
fn the_race_finds_the_exhaustive_minimum_with_less_work() {
    let (matrix, settings) = (curve(150, 1500), grid(&[2, 4, 8, 16], &[4, 10, 25, 60, 150]));
    let all = run(&matrix, &settings, Some(&[1]), true, 0);
    for seed in 0..5 {
        let raced = run(&matrix, &settings, Some(&[1]), false, seed);
        assert_near(raced.scores[raced.best].mse / all.scores[all.best].mse, 1.0, 1e-4);
        // Holding one search at a time races further, on an input this small nearly to the end.
        let share = if seed % 2 == 0 { 3 } else { 1 };
        assert!(
            raced.scores.iter().map(|score| score.cells).sum::<usize>()
                < settings.len() * 1500 / share
        );
        for (estimate, exact) in raced.scores.iter().zip(&all.scores) {
            assert!((estimate.mse - exact.mse).abs() <= 5.0 * estimate.se + 1e-5);
            assert!(estimate.mse >= raced.scores[raced.best].mse);
        }
    }
}

#[test]
fn a_small_graph_runs_to_its_best_step() {
    let (matrix, settings) = (curve(150, 400), grid(&[6], &[3]));
    let (found, all) = (
        run(&matrix, &settings, None, true, 0),
        run(&matrix, &settings, Some(&(1..=40).collect::<Vec<_>>()), true, 0),
    );
    let first_rise = all.scores.windows(2).find(|pair| pair[1].mse >= pair[0].mse).unwrap()[0];
    assert!(first_rise.steps > 2);
    assert_eq!(found.scores[found.best].steps, first_rise.steps);
}

#[test]
fn threads_do_not_change_a_bit() {
    let (matrix, settings) = (curve(100, 700), grid(&[3, 20], &[3, 8]));
    assert_eq!(
        on_threads(1, || run(&matrix, &settings, None, false, 1)),
        on_threads(3, || run(&matrix, &settings, None, false, 1))
    );
}
