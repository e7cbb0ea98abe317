use super::*;
use crate::Monitor;
use crate::posterior::testing::{MODELS, Planted, derivative, nudged};
use crate::testing::{Matrix, assert_near};

fn with_data(check: impl Fn(&Planted, &Data<'_>, Progress<'_>)) {
    for (seed, model) in (0..).zip(MODELS) {
        let (planted, monitor) = (Planted::new(model, 25, 150, seed), Monitor::default());
        let counts = planted.matrix.counts();
        check(
            &planted,
            &Data::new(&counts, |_, _| true, monitor.progress()).unwrap(),
            monitor.progress(),
        );
    }
}

#[test]
fn the_value_is_the_sum_over_all_entries() {
    with_data(|planted, data, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let naive =
            (0..points.len()).map(|gene| planted.gene_sum(gene, points[gene], log_capture)).sum();
        assert_near(
            ByGene::new(data, *model, log_capture, progress).unwrap().log_likelihood(points),
            naive,
            1e-9,
        );
    });
}

#[test]
fn gene_derivatives_agree_with_finite_differences() {
    with_data(|planted, data, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let likelihood = ByGene::new(data, *model, log_capture, progress).unwrap();
        let (mut by_odds, mut naive_by_odds) = (0.0, 0.0);
        for (gene, &point) in points.iter().enumerate() {
            let found = likelihood.expand(gene, point);
            for i in [SHAPE, ODDS, GATE] {
                let naive =
                    derivative(|step| planted.gene_sum(gene, nudged(point, i, step), log_capture));
                if i == ODDS && model.shared_odds {
                    (by_odds, naive_by_odds) = (by_odds + found.gradient[i], naive_by_odds + naive);
                } else {
                    assert_near(found.gradient[i], naive, 1e-6);
                }
                for j in [SHAPE, ODDS, GATE] {
                    let second = derivative(|step| {
                        likelihood.expand(gene, nudged(point, j, step)).gradient[i]
                    });
                    assert_near(found.curvature[i][j], -second, 1e-6);
                }
            }
        }
        assert_near(by_odds, naive_by_odds, 1e-6);
    });
}

#[test]
fn cell_derivatives_agree_with_finite_differences() {
    with_data(|planted, data, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let likelihood = ByCell::new(data, *model, points, log_capture, progress).unwrap();
        for (cell, &z) in log_capture.iter().enumerate() {
            let found = likelihood.bend(cell, z);
            assert_near(
                found.slope,
                derivative(|step| planted.cell_sum(cell, points, z + step)),
                1e-5,
            );
            assert_near(
                found.curvature,
                -derivative(|step| likelihood.bend(cell, z + step).slope),
                1e-6,
            );
        }
    });
}

#[test]
fn extreme_counts_shapes_and_captures_stay_exact() {
    let values = [0.0, 1.0, 15.0, 16.0, 17.0, 18.0, 400.0, 2_147_483_647.0];
    let matrix = Matrix::from_fn(3, values.len(), |_, cell| values[cell]);
    let points = vec![[-12.0, 9.0, 0.0], [0.0, 3.0, 0.0], [8.0, -4.0, 0.0]];
    let log_capture: Vec<f64> = (0..values.len()).map(|cell| -2.0 * (7 - cell) as f64).collect();
    let planted = Planted { model: MODELS[1], points, log_capture, matrix };
    let column = |i: usize| planted.points.iter().map(|point| point[i].exp()).collect();
    let genes = Genes { shape: column(SHAPE), odds: column(ODDS), gate: None };
    let capture: Vec<f64> = planted.log_capture.iter().map(|z| z.exp()).collect();
    let found =
        log_likelihood(&planted.matrix.counts(), &genes, &capture, Monitor::default().progress());
    let naive =
        (0..3).map(|gene| planted.gene_sum(gene, planted.points[gene], &planted.log_capture)).sum();
    assert_near(found.unwrap(), naive, 1e-8);
}
