use faer::Mat;
use faer::linalg::solvers::{DenseSolveCore, SolveLstsq};
use ndarray::{Array2, ArrayView1, ArrayView2, array};
use statrs::distribution::{Continuous, Normal, StudentsT};

use super::*;
use crate::Monitor;
use crate::neighbors::Search;
use crate::random::{Key, Purpose};
use crate::testing::{on_threads, rownorm};

fn uniform(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let key = Key::new(seed, Purpose::Mock);
    Array2::from_shape_fn((rows, columns), |(row, column)| key.at(row).at(column).uniform())
}

/// Samples of unequal size, mixed together.
fn mixed_samples(n_cells: usize, n_samples: usize) -> Vec<usize> {
    let sample = |(cell, u): (usize, &f64)| match cell {
        _ if cell < n_samples => cell,
        _ => (u.powf(1.5) * n_samples as f64) as usize,
    };
    uniform(n_cells, 1, 99).iter().enumerate().map(sample).collect()
}

fn densities(mixtures: &Mixtures<'_>, queries: Queries<'_>) -> Array2<f64> {
    densities_up_to(usize::MAX, mixtures, queries)
}

fn densities_up_to(
    exact_cells: usize,
    mixtures: &Mixtures<'_>,
    queries: Queries<'_>,
) -> Array2<f64> {
    let mut found = Array2::zeros((queries.count(), mixtures.spans.len()));
    log_densities(mixtures, queries, exact_cells, found.view_mut(), Monitor::default().progress())
        .unwrap();
    found
}

/// The mixture of the `members`, term by term.
fn naive_density(
    at: ArrayView1<'_, f64>,
    members: impl Iterator<Item = usize>,
    [means, variances]: [ArrayView2<'_, f64>; 2],
    dof: f64,
) -> f64 {
    let on_axis = |cell: usize, axis: usize| {
        let (mean, sd) = (means[[cell, axis]], variances[[cell, axis]].sqrt());
        match dof.is_finite() {
            true => StudentsT::new(mean, sd, dof).unwrap().ln_pdf(at[axis]),
            false => Normal::new(mean, sd).unwrap().ln_pdf(at[axis]),
        }
    };
    let logs: Vec<f64> =
        members.map(|cell| (0..at.len()).map(|axis| on_axis(cell, axis)).sum()).collect();
    let most = logs.iter().copied().fold(f64::NAN, f64::max);
    most + (logs.iter().map(|log| (log - most).exp()).sum::<f64>() / logs.len() as f64).ln()
}

fn assert_close(found: f64, expected: f64) {
    let tolerance = 3e-4 + 2e-6 * expected.abs();
    assert!((found - expected).abs() <= tolerance, "{found} against {expected}");
}

/// Returns whether single precision was used with three degrees of freedom.
fn assert_exact(points: &Array2<f64>, variances: &Array2<f64>, at: &Array2<f64>) -> bool {
    let samples = mixed_samples(points.nrows(), 3);
    let (cells, variances) = (Cells::new(points.view(), &samples).unwrap(), variances.view());
    let some: Vec<usize> = (0..points.nrows()).step_by(7).collect();
    let of_sample = |sample| (0..samples.len()).filter(move |&cell| cells.samples[cell] == sample);
    for dof in [0.3, 3.0, 7.5, 100.0, 1e4, f64::INFINITY] {
        let mixtures = Mixtures::new(cells, &variances, dof, None).unwrap();
        let tables = [points.view(), variances];
        for leave_out in [true, false] {
            let found = densities(&mixtures, Queries::Cells { cells: &some, leave_out });
            for ((query, sample), &found) in found.indexed_iter() {
                let members = of_sample(sample).filter(|&cell| !leave_out || cell != some[query]);
                assert_close(found, naive_density(points.row(some[query]), members, tables, dof));
            }
        }
        let found = densities(&mixtures, Queries::Points(at.view()));
        for ((query, sample), &found) in found.indexed_iter() {
            assert_close(found, naive_density(at.row(query), of_sample(sample), tables, dof));
        }
    }
    Mixtures::new(cells, &variances, 3.0, None).unwrap().single.is_some()
}

#[test]
fn densities_are_those_of_the_formula_near_and_far() {
    for dimensions in [1, 5, 30] {
        let points = uniform(200, dimensions, 1) * 4.0 + 1e4;
        let variances = uniform(200, dimensions, 2) * 0.2 + 0.05;
        let mut at = uniform(12, dimensions, 3) + 1e4;
        at.rows_mut().into_iter().zip(0..).for_each(|(mut row, power)| row += 20f64.powi(power));
        assert!(assert_exact(&points, &variances, &at));
    }
}

#[test]
fn extreme_components_are_summed_in_double_precision() {
    let (points, at) = (uniform(150, 9, 1), uniform(4, 9, 3) * 1e15);
    let wild = uniform(150, 9, 2).mapv(|u| 10f64.powf(60.0 * u - 30.0));
    assert!(!assert_exact(&points, &wild, &at));
    // Two clouds, each far narrower than the rounding of their positions in single precision.
    let apart = Array2::from_shape_fn((150, 9), |(cell, _)| (cell % 2) as f64) + points * 1e-8;
    assert!(!assert_exact(&apart, &Array2::from_elem((150, 9), 1e-17), &at));
}

#[test]
fn a_subsample_is_a_mixture_of_the_cells_that_it_keeps() {
    let (points, samples) = (uniform(300, 3, 1), mixed_samples(300, 3));
    let (cells, variances) = (Cells::new(points.view(), &samples).unwrap(), uniform(300, 3, 2));
    let variances = variances.view();
    let cut = |seed| Mixtures::new(cells, &variances, 3.0, Some(Subsample { most: 90, seed }));
    let mixtures = cut(1).unwrap();
    assert_ne!(mixtures.slots, cut(2).unwrap().slots);
    let all: Vec<usize> = (0..300).collect();
    let found = densities(&mixtures, Queries::Cells { cells: &all, leave_out: true });
    for ((query, sample), &found) in found.indexed_iter() {
        let own = (0..300).filter(|&cell| samples[cell] == sample);
        let kept = own.clone().filter(|&cell| mixtures.slots[cell].is_some());
        assert_eq!(kept.clone().count(), own.count().min(90));
        let (others, tables) = (kept.filter(|&cell| cell != query), [points.view(), variances]);
        assert_close(found, naive_density(points.row(query), others, tables, 3.0));
    }
}

#[test]
fn thinned_sums_are_close_unbiased_and_the_same_on_any_threads() {
    let (points, samples) = (uniform(6000, 3, 1), mixed_samples(6000, 3));
    let (cells, all) = (Cells::new(points.view(), &samples).unwrap(), Vec::from_iter(0..6000));
    let at = uniform(1000, 3, 5);
    // The wide components put most of a density in the thinned part.
    for (variance, dof) in [(0.002, 3.0), (0.2, 3.0), (0.2, 5.0), (0.2, f64::INFINITY)] {
        let variance = array![[variance]];
        let variance = variance.view();
        let mixtures = Mixtures::new(cells, &variance, dof, None).unwrap();
        for queries in [Queries::Cells { cells: &all, leave_out: true }, Queries::Points(at.view())]
        {
            let thinned = on_threads(1, || densities_up_to(500, &mixtures, queries));
            assert_eq!(thinned, on_threads(3, || densities_up_to(500, &mixtures, queries)));
            let errors = thinned - densities(&mixtures, queries);
            assert!(errors.mean().unwrap().abs() < 0.003, "{errors}");
            assert!((1e-6..0.02).contains(&errors.std(0.0)), "{errors}");
        }
    }
}

#[test]
fn a_group_is_the_mean_of_its_samples_that_have_a_density() {
    let logs = array![[1.0, 3.0, 4.0], [f64::NAN, 3.0, 4.0], [1.0, 3.0, f64::NAN]].mapv(f64::ln);
    let shifts = [0.0, 0.0, 0.5f64.ln()];
    let ratios = group_log_ratios((logs - 5e3).view(), &shifts, [&[0, 1], &[2]]).unwrap();
    assert!(ratios[0].abs() < 1e-9 && (ratios[1] - 1.5f64.ln()).abs() < 1e-9 && ratios[2].is_nan());
}

fn by_distance(points: &Array2<f64>, cell: usize) -> Vec<usize> {
    let square = |other: usize| (&points.row(cell) - &points.row(other)).pow2().sum();
    let mut others: Vec<usize> = (0..points.nrows()).filter(|&other| other != cell).collect();
    others.sort_by(|&a, &b| square(a).total_cmp(&square(b)));
    others
}

fn find(points: &Array2<f64>, samples: &[usize], reach: Reach) -> Neighborhoods {
    let (cells, all) =
        (Cells::new(points.view(), samples).unwrap(), Vec::from_iter(0..samples.len()));
    Neighborhoods::find(cells, &all, reach, Search::Exact, Monitor::default().progress()).unwrap()
}

#[test]
fn walks_end_as_powers_of_the_symmetric_graph_say() {
    let (points, samples) = (uniform(900, 2, 1), mixed_samples(900, 19));
    let mut graph = Array2::<f64>::zeros((900, 900));
    for cell in 0..900 {
        by_distance(&points, cell)[..15].iter().for_each(|&other| graph[[cell, other]] = 1.0);
    }
    let graph = rownorm((&graph + &graph.t()).mapv(|links| links.min(1.0)));
    let graph = rownorm(&graph + &graph.t());
    let found = find(&points, &samples, Reach::Walk);
    assert!(found.size == 60 && found.steps > Some(1));
    let mut ends =
        Array2::from_shape_fn((900, 19), |(cell, s)| 60.0 * f64::from(samples[cell] == s));
    (0..found.steps.unwrap()).for_each(|_| ends = graph.dot(&ends));
    found
        .counts
        .iter()
        .zip(ends)
        .for_each(|(&found, expected)| assert_close(found.into(), expected));
    let alone = shared_variance(points.view(), Monitor::default().progress());
    assert_eq!(found.variance, alone.ok());
}

/// Five donors in two groups, with a covariate whose square would swamp plain normal equations.
fn paired_design() -> Array2<f64> {
    Array2::from_shape_fn((10, 7), |(sample, column)| match column {
        0 => 1.0,
        1..=4 => f64::from(sample % 5 == column),
        5 => 1e6 + (sample * sample % 7) as f64,
        _ => f64::from(sample >= 5),
    })
}

#[test]
fn nearest_cells_are_counted_and_regressed_by_least_squares() {
    let (points, samples, matrix) = (uniform(400, 3, 1), mixed_samples(400, 10), paired_design());
    let totals: Vec<f64> =
        (0..10).map(|s| samples.iter().filter(|&&own| own == s).count() as f64).collect();
    let found = find(&points, &samples, Reach::Nearest(50));
    let design = Design::new(matrix.view()).unwrap();
    let estimates = estimate(&found, &totals, &design, Monitor::default().progress()).unwrap();

    let x = Mat::from_fn(10, 7, |s, j| matrix[[s, j]] - 1e6 * f64::from(j == 5));
    let unscaled = (x.transpose() * &x).partial_piv_lu().inverse()[(6, 6)];
    for (cell, estimate) in estimates.iter().enumerate() {
        let nearest = &by_distance(&points, cell)[..50];
        let y = Mat::from_fn(10, 1, |s, _| {
            let count = nearest.iter().filter(|&&other| samples[other] == s).count() as f64;
            let expected = 50.0 * (totals[s] - f64::from(samples[cell] == s)) / 399.0;
            ((count + 0.5) / (expected + 0.5)).ln()
        });
        let fit = x.qr().solve_lstsq(&y);
        assert!((estimate.effect - fit[(6, 0)]).abs() < 1e-8);
        assert!((estimate.unscaled_variance - unscaled).abs() < 1e-8);
        assert!((estimate.residual_squares - (&y - &x * &fit).squared_norm_l2()).abs() < 1e-8);
    }
}

#[test]
fn results_have_the_same_bits_on_any_threads_and_for_any_queries() {
    let (points, samples, matrix) = (uniform(1500, 4, 1), mixed_samples(1500, 10), paired_design());
    let (cells, variance) = (Cells::new(points.view(), &samples).unwrap(), array![[0.01]]);
    let run = |threads, at: &[usize]| {
        on_threads(threads, || {
            let (monitor, variance) = (Monitor::default(), variance.view());
            let mixtures = Mixtures::new(cells, &variance, 3.0, None).unwrap();
            let found =
                Neighborhoods::find(cells, at, Reach::Walk, Search::Exact, monitor.progress())
                    .unwrap();
            let design = Design::new(matrix.view()).unwrap();
            (
                densities(&mixtures, Queries::Cells { cells: at, leave_out: true }),
                estimate(&found, &[150.0; 10], &design, monitor.progress()).unwrap(),
            )
        })
    };
    let all = Vec::from_iter(0..1500);
    let (whole, some) = (run(1, &all), run(2, &[1203, 7]));
    assert_eq!(whole, run(3, &all));
    assert_eq!((whole.0.row(1203), whole.1[7]), (some.0.row(0), some.1[1]));
}
