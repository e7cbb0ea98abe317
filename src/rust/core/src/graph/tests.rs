//! The builder and diffusion against their definitions, written out densely.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;

use super::*;
use crate::Monitor;
use crate::counts::Csc;
use crate::neighbors::{Metric, Neighbors, Search, find_neighbors};
use crate::output::{Scale, write_tile};
use crate::testing::{Matrix, assert_near, dense_diffusion, rownorm, stream};

const MODES: [Mode; 4] = [
    Mode::Distances { global: false },
    Mode::Distances { global: true },
    Mode::Connectivities,
    Mode::Unweighted,
];

fn neighbors_of(points: &Array2<f64>, per_cell: usize) -> Neighbors {
    find_neighbors(
        points.view(),
        per_cell,
        Metric::Euclidean,
        Search::Exact,
        Monitor::default().progress(),
    )
    .unwrap()
}

fn scatter(n_cells: usize, seed: u64) -> Array2<f64> {
    let mut stream = stream(seed);
    Array2::from_shape_simple_fn((n_cells, 3), || stream.random::<f64>().powi(3))
}

fn build(neighbors: &Neighbors, kernel: Kernel) -> Graph {
    let (edges, monitor) = (Edges::new(neighbors).unwrap(), Monitor::default());
    Weights::new(&edges, kernel, monitor.progress())
        .unwrap()
        .graph(&edges, monitor.progress())
        .unwrap()
}

fn naive(neighbors: &Neighbors, Kernel { others, mode, decay, symmetrize }: Kernel) -> Array2<f64> {
    let n_cells = neighbors.n_cells();
    let distances = Array2::from_shape_fn((n_cells, others), |(cell, rank)| {
        f64::from(neighbors.of(cell)[rank].distance)
    });
    let means = distances.mean_axis(Axis(1)).unwrap();
    let mut affinity = Array2::<f64>::zeros((n_cells, n_cells));
    for (cell, own) in distances.rows().into_iter().enumerate() {
        let fuzzy = |width: f64| own.mapv(|distance| (-(distance - own[0]) / width).exp());
        let (low, _) = (0..200).fold((0.0, 1e3), |(low, high): (f64, f64), _| {
            let middle = low.midpoint(high);
            if fuzzy(middle).sum() > ((others + 1) as f64).log2() {
                (low, middle)
            } else {
                (middle, high)
            }
        });
        for (rank, other) in
            neighbors.of(cell)[..others].iter().map(|other| other.cell as usize).enumerate()
        {
            affinity[[cell, other]] = match mode {
                Mode::Distances { global } => (-(own[rank]
                    / if global { means.mean().unwrap() } else { means[other] })
                .powf(decay))
                .exp(),
                Mode::Connectivities => fuzzy(low)[rank],
                Mode::Unweighted => 1.0,
            };
        }
    }
    if mode == Mode::Connectivities || (mode == Mode::Unweighted && symmetrize) {
        affinity = (&affinity + &affinity.t() - &affinity * &affinity.t()).powf(decay);
    }
    let directed = rownorm(affinity);
    if symmetrize { rownorm(&directed + &directed.t()) } else { directed }
}

#[test]
fn every_kernel_follows_its_definition_at_every_smaller_k() {
    let neighbors = neighbors_of(&scatter(70, 1), 30);
    for (mode, others) in
        MODES.into_iter().flat_map(|mode| [3, 12, 30].map(|others| (mode, others)))
    {
        for (decay, symmetrize) in [(1.0, true), (1.0, false), (1.7, true), (0.5, false)] {
            let kernel = Kernel { others, mode, decay, symmetrize };
            // UMAP stops its bisection within 1e-5.
            let tolerance = if mode == Mode::Connectivities { 2e-5 } else { 1e-12 };
            let found = build(&neighbors, kernel).to_dense();
            found
                .iter()
                .zip(naive(&neighbors, kernel))
                .for_each(|(&found, expected)| assert_near(found, expected, tolerance));
        }
    }
}

#[test]
fn clumps_and_outliers_keep_whole_rows() {
    let mut awkward = scatter(60, 2);
    awkward.slice_mut(ndarray::s![..20, ..]).fill(0.25);
    awkward[[59, 0]] = 1e6;
    for points in [awkward, Array2::zeros((60, 3))] {
        let neighbors = neighbors_of(&points, 5);
        for (mode, decay, symmetrize) in
            MODES.into_iter().flat_map(|mode| [(mode, 1.0, false), (mode, 100.0, true)])
        {
            let graph = build(&neighbors, Kernel { others: 5, mode, decay, symmetrize }).to_dense();
            graph.sum_axis(Axis(1)).iter().for_each(|&total| assert_near(total, 1.0, 1e-12));
            assert_eq!(graph.diag(), Array1::<f64>::zeros(60));
            // A cell keeps its edges to identical cells, at distance zero.
            assert!((1..6).all(|other| graph[[0, other]] > 0.0
                && (symmetrize
                    || mode == Mode::Connectivities
                    || (graph[[0, other]] - 0.2).abs() < 1e-12)));
        }
    }
}

#[test]
fn smoothing_equals_dense_diffusion_in_any_tile() {
    let (n_genes, n_cells, monitor) = (2100, 45, Monitor::default());
    let (matrix, factors) =
        (Matrix::random(n_genes, n_cells, 3), Array1::linspace(0.5, 2.0, n_cells));
    let normalization = Normalization { factors: factors.as_slice().unwrap(), freeman_tukey: true };
    let values = Array2::from_shape_fn((n_cells, n_genes), |(cell, gene)| {
        normalization.apply(cell, matrix.get(gene, cell))
    });
    // With one neighbour, mutual pairs are trapped at the second step.
    for (others, steps) in [(6, 1), (6, 2), (4, 5), (1, 3)] {
        let graph = build(
            &neighbors_of(&scatter(n_cells, 4), others),
            Kernel { others, mode: MODES[0], decay: 1.0, symmetrize: others > 1 },
        );
        let (dense, powers) =
            (graph.to_dense(), power_coefficients(&graph, steps, monitor.progress()).unwrap());
        let counts = matrix.counts();
        let smoother = Smoother {
            counts: &counts,
            normalization,
            graph: GraphView::from(&graph),
            powers: (steps > 1).then(|| powers.view()),
            rescale: &[2.0; 45],
        };
        let tile = |genes: &[usize], cells: &[usize]| {
            let mut tile = vec![f64::NAN; genes.len() * cells.len()];
            write_tile(&smoother, Scale::Linear, genes, cells, &mut tile, monitor.progress())
                .unwrap();
            tile
        };
        let whole = tile(&(0..n_genes).collect::<Vec<_>>(), &(0..n_cells).collect::<Vec<_>>());
        let expected = dense_diffusion(&dense, steps).dot(&values) * 2.0;
        whole
            .iter()
            .zip(expected)
            .for_each(|(&found, expected)| assert_near(found, expected, 1e-10));
        let (genes, cells) = ([2099, 5, 5, 40], [44, 0, 0]);
        assert_eq!(
            tile(&genes, &cells),
            cells.map(|cell| genes.map(|gene| whole[cell * n_genes + gene])).concat()
        );
    }
}

#[test]
fn a_damaged_graph_is_an_error_only_where_it_is_read() {
    let (matrix, monitor) = (Matrix::random(40, 4, 1), Monitor::default());
    let (counts, weights, powers) = (matrix.counts(), [0.5; 8], Array2::ones((4, 3)));
    let sound = [0, 2, 4, 6, 8];
    // The last cell has a neighbour out of range, out of order or twice, or a span that runs backwards.
    for (starts, last) in [
        (sound, [0, 4]),
        (sound, [u32::MAX, 0]),
        (sound, [1, 0]),
        (sound, [1, 1]),
        ([0, 2, 4, 9, 8], [0, 1]),
    ] {
        let neighbors = [[1, 2], [0, 2], [0, 1], last].concat();
        let graph =
            GraphView::from_columns(Csc::new(4, &starts, &neighbors, &weights).unwrap()).unwrap();
        let tile = |n_genes: usize, cells: &[usize], powers| {
            let normalization = Normalization { factors: &[1.0; 4], freeman_tukey: false };
            let smoother =
                Smoother { counts: &counts, normalization, graph, powers, rescale: &[1.0; 4] };
            let (genes, mut tile) = (Vec::from_iter(0..n_genes), vec![0.0; n_genes * cells.len()]);
            write_tile(&smoother, Scale::Linear, &genes, cells, &mut tile, monitor.progress())
        };
        assert!(tile(1, &[0, 1], None).is_ok() && tile(1, &[0], Some(powers.view())).is_err());
        for (n_genes, cells) in [(1, &[3][..]), (1, &[0, 1, 2, 3]), (40, &[3])] {
            assert!(tile(n_genes, cells, None).is_err());
        }
        assert!(from_affinities(graph).is_err());
    }
    assert!(GraphView::from_columns(counts).is_err());
}
