use ndarray::{Array2, ArrayView1};
use rand::RngExt;

use super::*;
use crate::Monitor;
use crate::testing::{assert_near, on_threads, stream};

const METRICS: [Metric; 4] =
    [Metric::Euclidean, Metric::Cosine, Metric::Correlation, Metric::Manhattan];

fn cloud(n_cells: usize, dimensions: usize) -> Array2<f64> {
    let mut stream = stream(n_cells as u64);
    Array2::from_shape_fn((n_cells, dimensions), |(cell, axis)| {
        stream.random::<f64>() + ((cell % 5) * (axis % 3)) as f64
    })
}

fn find(points: &Array2<f64>, per_cell: usize, metric: Metric, search: Search) -> Neighbors {
    find_neighbors(points.view(), per_cell, metric, search, Monitor::default().progress()).unwrap()
}

fn naive_distance(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>, metric: Metric) -> f64 {
    let chord = |a: &ndarray::Array1<f64>, b: &ndarray::Array1<f64>| {
        (2.0 - 2.0 * a.dot(b) / (a.dot(a) * b.dot(b)).sqrt()).max(0.0).sqrt()
    };
    match metric {
        Metric::Euclidean => (&a - &b).pow2().sum().sqrt(),
        Metric::Manhattan => (&a - &b).abs().sum(),
        Metric::Cosine => chord(&a.to_owned(), &b.to_owned()),
        Metric::Correlation => chord(&(&a - a.mean().unwrap()), &(&b - b.mean().unwrap())),
    }
}

#[test]
fn the_exact_search_equals_sorting_all_distances() {
    for (n_cells, dimensions, per_cell) in [(600, 11, 25), (130, 40, 129), (2, 3, 1), (900, 3, 1)] {
        let points = cloud(n_cells, dimensions);
        for metric in METRICS {
            let found = find(&points, per_cell, metric, Search::Exact);
            for cell in 0..n_cells {
                let to = |other: usize| naive_distance(points.row(cell), points.row(other), metric);
                let mut sorted: Vec<f64> =
                    (0..n_cells).filter(|&other| other != cell).map(to).collect();
                sorted.sort_by(f64::total_cmp);
                for (neighbor, expected) in found.of(cell).iter().zip(sorted) {
                    assert_near(f64::from(neighbor.distance), expected, 2e-6);
                    assert_near(to(neighbor.cell as usize), expected, 2e-6);
                }
            }
        }
    }
}

#[test]
fn identical_cells_are_at_zero_and_ties_go_to_the_earlier() {
    let points =
        Array2::from_shape_fn((400, 6), |(cell, axis)| 1e4 * (cell % 2) as f64 + axis as f64 / 7.0);
    let found = find(&points, 3, Metric::Euclidean, Search::Exact);
    assert_eq!(found.of(3), [1, 5, 7].map(|cell| Neighbor { cell, distance: 0.0 }));
    assert!(Neighbors::new(find(&points, 150, Metric::Euclidean, Search::Hnsw).all, 400).is_ok());
}

#[test]
fn hnsw_is_repeatable_and_finds_nearly_all() {
    let points = cloud(1500, 12);
    for metric in [Metric::Euclidean, Metric::Manhattan] {
        let (exact, found) = (
            find(&points, 20, metric, Search::Exact),
            on_threads(3, || find(&points, 20, metric, Search::Hnsw)),
        );
        assert_eq!(found, on_threads(1, || find(&points, 20, metric, Search::Hnsw)));
        let hits = (0..1500).map(|cell| {
            found.of(cell).iter().filter(|other| exact.of(cell).contains(other)).count()
        });
        assert!(hits.sum::<usize>() as f64 >= 0.98 * 1500.0 * 20.0);
    }
}

#[test]
fn inverted_lists_keep_their_recall_and_their_bits() {
    let mut points = cloud(12_000, 9);
    // Identical cells, and an outlier.
    points.slice_mut(ndarray::s![..700, ..]).fill(0.5);
    points.row_mut(900).fill(40.0);
    let lists = || find(&points, 20, Metric::Euclidean, Search::Auto { exact_cells: 100 });
    let (found, exact) =
        (on_threads(1, lists), find(&points, 20, Metric::Euclidean, Search::Exact));
    assert!(found == on_threads(3, lists) && found != exact);
    let hits = |cell: usize| {
        found.of(cell).iter().filter(|other| other.distance <= exact.of(cell)[19].distance).count()
    };
    assert!((0..12_000).map(hits).sum::<usize>() as f64 >= 0.98 * 20.0 * 12_000.0);
    let all = (0..12_000).flat_map(|cell| found.of(cell)).copied().collect();
    assert!(Neighbors::new(all, 12_000).is_ok());
}
