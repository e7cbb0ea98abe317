use faer::Mat;

use super::*;
use crate::Monitor;
use crate::testing::{Matrix, assert_near, on_threads};

fn run(matrix: &Matrix, components: usize) -> Pca {
    pca(&matrix.packed(), components, Monitor::default().progress()).unwrap()
}

fn centred(matrix: &Matrix, about: &Matrix) -> Mat<f64> {
    let n_cells = matrix.n_cells();
    let mean = |gene| (0..n_cells).map(|cell| about.get(gene, cell)).sum::<f64>() / n_cells as f64;
    let means: Vec<f64> = (0..matrix.n_genes).map(mean).collect();
    Mat::from_fn(n_cells, matrix.n_genes, |cell, gene| matrix.get(gene, cell) - means[gene])
}

/// Pure noise is the hard case: its eigenvalues lie close together.
#[test]
fn scores_agree_with_a_dense_svd_at_any_shape() {
    for (n_genes, n_cells, components) in
        [(900, 700, 20), (600, 1100, 37), (9000, 50, 49), (7, 300, 7), (1, 2, 1), (33, 17, 5)]
    {
        let matrix = Matrix::random(n_genes, n_cells, 1);
        let (found, svd) =
            (run(&matrix, components), centred(&matrix, &matrix).thin_svd().unwrap());
        for component in 0..components {
            let value = svd.S()[component];
            assert_near(
                found.variances[component] * (n_cells - 1) as f64 / value.powi(2),
                1.0,
                1e-5,
            );
            let along: f64 = (0..n_cells)
                .map(|cell| found.scores[[cell, component]] * svd.U()[(cell, component)])
                .sum();
            assert_near(along.abs() / value, 1.0, 1e-4);
        }
    }
}

#[test]
fn repeated_cells_give_equal_scores_and_a_low_rank() {
    let kinds = Matrix::random(500, 20, 2);
    for (distinct, n_cells) in
        [(1, 100), (2, 100), (4, 100), (4, 400), (4, 800), (20, 300), (20, 900)]
    {
        let found =
            run(&Matrix::from_fn(500, n_cells, |gene, cell| kinds.get(gene, cell % distinct)), 30);
        assert_eq!(
            found.variances.iter().filter(|&&variance| variance > 0.0).count(),
            distinct - 1
        );
        assert_eq!(found.scores.row(1), found.scores.row(81));
        let apart = &found.scores.row(0) - &found.scores.row(1);
        let expected =
            (0..500).map(|gene| (kinds.get(gene, 0) - kinds.get(gene, 1 % distinct)).powi(2)).sum();
        assert_near(apart.dot(&apart), expected, 1e-5);
    }
}

#[test]
fn threads_do_not_change_a_bit() {
    let matrix = Matrix::random(1300, 1200, 3);
    assert_eq!(
        on_threads(1, || run(&matrix, 10).scores),
        on_threads(3, || run(&matrix, 10).scores)
    );
}

#[test]
fn cross_validation_that_goes_on_equals_a_fresh_one() {
    let monitor = Monitor::default();
    for (rows, columns) in [(700, 600), (600, 700), (60, 40)] {
        let half = |seed| Matrix::random(rows, columns, seed).packed();
        let [mut resumed, mut fresh] = [(); 2].map(|()| CrossValidation::new(half(4), half(5)));
        resumed.losses(3, monitor.progress()).unwrap();
        let [resumed, fresh] =
            [&mut resumed, &mut fresh].map(|halves| halves.losses(30, monitor.progress()).unwrap());
        assert_eq!(resumed.len(), 31);
        resumed
            .into_iter()
            .zip(fresh)
            .for_each(|(resumed, fresh)| assert_near(resumed, fresh, 1e-6));
    }
}

#[test]
fn cross_validation_equals_explicit_reconstruction() {
    let (train, test) = (Matrix::random(60, 40, 4), Matrix::random(60, 40, 5));
    let mut halves = CrossValidation::new(train.packed(), test.packed());
    let losses = halves.losses(12, Monitor::default().progress()).unwrap();
    let ours = centred(&train, &train);
    let svd = ours.thin_svd().unwrap();
    for (rank, loss) in losses.into_iter().enumerate() {
        let loadings = svd.V().subcols(0, rank);
        assert_near(
            loss,
            (&ours * loadings * loadings.transpose() - centred(&test, &train)).squared_norm_l2(),
            1e-5,
        );
    }
}
