use std::slice::from_ref;

use super::*;
use crate::Monitor;
use crate::posterior::testing::{MODELS, Planted, all_models, derivative, nudged};
use crate::posterior::{Component, Genes, assign};
use crate::testing::{Matrix, assert_near};

fn with_data(check: impl Fn(&Planted, &Data<'_>, &Chebyshev, Progress<'_>)) {
    for (seed, model) in (0..).zip(all_models()) {
        let (planted, monitor) = (Planted::new(model, 25, 150, seed), Monitor::default());
        let counts = planted.matrix.counts();
        check(
            &planted,
            &Data::new(&counts, |_, _| true, monitor.progress()).unwrap(),
            &nodes_around(&planted.log_capture, model).unwrap(),
            monitor.progress(),
        );
    }
}

#[test]
fn the_value_is_the_sum_over_all_entries() {
    with_data(|planted, data, nodes, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let naive =
            (0..points.len()).map(|gene| planted.gene_sum(gene, points[gene], log_capture)).sum();
        assert_near(
            ByGene::new(data, *model, from_ref(nodes), log_capture, progress)
                .unwrap()
                .log_likelihood(points),
            naive,
            1e-9,
        );
    });
}

#[test]
fn gene_derivatives_agree_with_finite_differences() {
    with_data(|planted, data, nodes, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let likelihood = ByGene::new(data, *model, from_ref(nodes), log_capture, progress).unwrap();
        let expand =
            |gene, point: Point| likelihood.expander(point[ODDS], Order::Second)(gene, point);
        let (mut by_odds, mut naive_by_odds) = (0.0, 0.0);
        for (gene, &point) in points.iter().enumerate() {
            let found = expand(gene, point);
            for i in [SHAPE, ODDS, GATE, TAIL] {
                let naive =
                    derivative(|step| planted.gene_sum(gene, nudged(point, i, step), log_capture));
                if i == ODDS && model.shared_odds {
                    (by_odds, naive_by_odds) = (by_odds + found.gradient[i], naive_by_odds + naive);
                } else {
                    assert_near(found.gradient[i], naive, 1e-6);
                }
                for j in [SHAPE, ODDS, GATE, TAIL] {
                    let second =
                        derivative(|step| expand(gene, nudged(point, j, step)).gradient[i]);
                    // That of heavy tails is itself a forward difference.
                    assert_near(
                        found.curvature[i][j],
                        -second,
                        if model.tailed { 1e-3 } else { 1e-6 },
                    );
                }
            }
        }
        assert_near(by_odds, naive_by_odds, 1e-6);
    });
}

#[test]
fn cell_derivatives_agree_with_finite_differences() {
    with_data(|planted, data, nodes, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let likelihood = ByCell::new(data, *model, nodes, points, progress).unwrap();
        let constants = constant_terms(data, *model, points, progress).unwrap();
        for (cell, &z) in log_capture.iter().enumerate() {
            let (value, found) = likelihood.evaluate(cell, z);
            assert_near(value + constants[cell], planted.cell_sum(cell, points, z), 1e-7);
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
    let points = vec![[-12.0, 9.0, 0.0, 0.0], [0.0, 3.0, 0.0, 0.0], [8.0, -4.0, 0.0, 0.0]];
    let log_capture: Vec<f64> = (0..values.len()).map(|cell| -2.0 * (7 - cell) as f64).collect();
    let planted = Planted { model: MODELS[1], points, log_capture, matrix };
    let genes =
        Genes::from_points(planted.points.iter().copied().enumerate(), planted.model, 3, 1.0);
    let (counts, monitor) = (planted.matrix.counts(), Monitor::default());
    let by_cell = assign(
        &counts,
        &[Component { genes, weight: 1.0 }],
        &planted.capture(),
        monitor.progress(),
    );
    let data = Data::new(&counts, |_, _| true, monitor.progress()).unwrap();
    let nodes = nodes_around(&planted.log_capture, planted.model).unwrap();
    let by_gene = ByGene::new(
        &data,
        planted.model,
        from_ref(&nodes),
        &planted.log_capture,
        monitor.progress(),
    );
    let naive =
        (0..3).map(|gene| planted.gene_sum(gene, planted.points[gene], &planted.log_capture)).sum();
    assert_near(by_cell.unwrap().1, naive, 1e-8);
    assert_near(by_gene.unwrap().log_likelihood(&planted.points), naive, 1e-8);
}

#[test]
fn a_component_counts_each_cell_by_its_responsibility() {
    with_data(|planted, data, nodes, progress| {
        let Planted { model, points, log_capture, .. } = planted;
        let shares = ndarray::Array2::from_shape_fn((150, 1), |(cell, _)| (cell % 5) as f64 / 4.0);
        let genes: Vec<usize> = data.genes().collect();
        let found = with_parts(data.counts, &genes, shares.view(), progress, |parts| {
            let log_capture = parts[0].pick(log_capture);
            Ok(ByGene::new(&parts[0].data, *model, from_ref(nodes), &log_capture, progress)?
                .log_likelihood(points))
        });
        let term =
            |cell: usize| shares[(cell, 0)] * planted.cell_sum(cell, points, log_capture[cell]);
        assert_near(found.unwrap(), (0..150).map(term).sum(), 1e-9);
    });
}
