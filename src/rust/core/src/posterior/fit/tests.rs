use rand::RngExt;

use super::*;
use crate::Monitor;
use crate::logistic::{logistic, softplus};
use crate::posterior::likelihood::{GATE, ODDS, Point, SHAPE, TAIL};
use crate::posterior::testing::{MODELS, Planted, all_models, derivative, nudged, options, run};
use crate::testing::{Matrix, assert_near, negative_binomial, on_threads, stream};

fn points_of(component: &Component) -> Vec<Point> {
    (0..component.genes.shape.len()).map(|gene| component.genes.point(gene)).collect()
}

fn typical(errors: &mut dyn Iterator<Item = f64>) -> f64 {
    let errors: Vec<f64> = errors.map(f64::abs).collect();
    errors.iter().sum::<f64>() / errors.len() as f64
}

/// The priors are written out again here, as densities of logit ν, so that nothing is shared.
#[test]
fn the_fit_is_a_stationary_point_of_the_naive_posterior() {
    for (seed, model) in (0..).zip(all_models()) {
        let planted = Planted::new(model, 30, 80, seed);
        let anchors = planted.capture();
        for prior in [CapturePrior::Flat, CapturePrior::Anchor(&anchors)] {
            let fit = run(&planted.matrix, model, Capture::Learned(prior));
            assert!(fit.converged);
            let points = points_of(&fit.parameters.components[0]);
            let log_capture: Vec<f64> =
                fit.parameters.capture.iter().map(|capture| capture.ln()).collect();
            let slope = |gene: usize, i: usize| {
                derivative(|step| {
                    let point = nudged(points[gene], i, step);
                    let gate_prior = -softplus(-point[GATE]) - 9.0 * softplus(point[GATE]);
                    planted.gene_sum(gene, point, &log_capture) - point[SHAPE].powi(2) / 2.0
                        + if model.gated { gate_prior } else { 0.0 }
                })
            };
            for (gene, point) in points.iter().enumerate() {
                assert_near(slope(gene, SHAPE), 0.0, 1e-3);
                assert_near(slope(gene, GATE), 0.0, 1e-3);
                if model.tailed {
                    let Normal { centre, variance } = fit.priors[0].tail;
                    assert_near(slope(gene, TAIL), (point[TAIL] - centre) / variance, 1e-3);
                }
            }

            // The likelihood's pull on each ln θ balances one Normal prior, whose centre is in balance too.
            let pulls: Vec<f64> = (0..points.len()).map(|gene| slope(gene, ODDS)).collect();
            let variance = (points[0][ODDS] - points[1][ODDS]) / (pulls[0] - pulls[1]);
            let centre = points[0][ODDS] - variance * pulls[0];
            if !model.shared_odds {
                points.iter().zip(&pulls).for_each(|(point, pull)| {
                    assert_near(centre + variance * pull, point[ODDS], 1e-3)
                });
            }
            assert_near(pulls.iter().sum::<f64>() + 1.0 - 2.0 * logistic(centre), 0.0, 1e-2);

            for (cell, capture) in fit.parameters.capture.iter().enumerate() {
                let by_logit = derivative(|step| {
                    let logit = (capture / (1.0 - capture)).ln() + step;
                    let z = -softplus(-logit);
                    let prior = match prior {
                        CapturePrior::Flat => z,
                        CapturePrior::Anchor(anchors) => -(z - anchors[cell].ln()).powi(2) / 0.18,
                    };
                    planted.cell_sum(cell, &points, z) + prior - softplus(logit)
                });
                assert_near(by_logit, 0.0, 1e-3);
            }
        }
    }
}

#[test]
fn planted_parameters_are_recovered() {
    for (seed, model) in (10..).zip(MODELS) {
        let planted = Planted::new(model, 400, 3000, seed);
        // Anchors that are right on average and 30% off for each cell, as depths would be.
        let mut stream = stream(seed);
        let anchors: Vec<f64> = planted
            .log_capture
            .iter()
            .map(|z| (z + stream.random_range(-0.5..0.5)).exp())
            .collect();
        let fit = run(&planted.matrix, model, Capture::Learned(CapturePrior::Anchor(&anchors)));
        let points = points_of(&fit.parameters.components[0]);
        let pairs = || points.iter().zip(&planted.points);
        // About twice the sampling error at 3,000 cells and 400 genes.
        assert!(typical(&mut pairs().map(|(a, b)| a[SHAPE] - b[SHAPE])) < 0.12, "{model:?}");
        assert!(typical(&mut pairs().map(|(a, b)| a[ODDS] - b[ODDS])) < 0.12, "{model:?}");
        assert!(
            typical(
                &mut fit
                    .parameters
                    .capture
                    .iter()
                    .zip(&planted.log_capture)
                    .map(|(a, b)| a.ln() - b)
            ) < 0.08
        );
        assert!(
            !model.gated
                || typical(&mut pairs().map(|(a, b)| logistic(a[GATE]) - logistic(b[GATE]))) < 0.04
        );
    }
}

#[test]
fn threads_do_not_change_a_bit() {
    for model in all_models() {
        let planted = Planted::new(model, 150, 700, 5);
        let on = |threads| {
            on_threads(threads, || {
                run(&planted.matrix, model, Capture::Learned(CapturePrior::Flat))
            })
        };
        assert_eq!(on(1), on(3));
    }
}

#[test]
fn the_fitted_cells_get_their_own_capture_back() {
    for model in all_models() {
        let planted = Planted::new(model, 60, 100, 6);
        let anchors = planted.capture();
        let prior = CapturePrior::Anchor(&anchors);
        let fit = run(&planted.matrix, model, Capture::Learned(prior));
        let again = estimate_capture(
            &planted.matrix.counts(),
            &fit.parameters.components,
            prior,
            Monitor::default().progress(),
        );
        again
            .unwrap()
            .iter()
            .zip(&fit.parameters.capture)
            .for_each(|(a, b)| assert_near(a / b, 1.0, 1e-5));
    }
}

#[test]
fn odd_matrices_converge_to_finite_parameters() {
    for seed in 0..150 {
        let mut stream = stream(seed);
        let (n_genes, n_cells) = (stream.random_range(1..25), stream.random_range(2..40));
        let mut log_uniform = |low: f64, high: f64| stream.random_range(low..high).exp();
        let (shape, odds, molecules) =
            (log_uniform(-4.0, 5.0), log_uniform(-3.0, 10.0), log_uniform(3.0, 14.0));
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| match seed % 10 {
            0 => (gene + 1) as f64,
            _ => negative_binomial(&mut stream, shape, odds) + f64::from(gene == cell % n_genes),
        });
        let anchors: Vec<f64> = (0..n_cells)
            .map(|cell| (0..n_genes).map(|gene| matrix.get(gene, cell)).sum::<f64>() / molecules)
            .collect();
        let ones = vec![1.0; n_cells];
        let captures = [
            Capture::Known(&ones),
            Capture::Learned(CapturePrior::Flat),
            Capture::Learned(CapturePrior::Anchor(&anchors)),
        ];
        for (model, capture) in all_models()
            .take(if seed < 40 { 8 } else { 4 })
            .flat_map(|model| captures.map(|capture| (model, capture)))
        {
            let fit = run(&matrix, model, capture);
            let case = format!(
                "seed {seed}, {n_genes} x {n_cells}, {shape} {odds} {molecules} {model:?}, {} sweeps",
                fit.sweeps
            );
            assert!(fit.converged && fit.log_likelihood.is_finite(), "{case}");
            let genes = &fit.parameters.components[0].genes;
            assert!(genes.shape.iter().chain(&genes.odds).all(|x| x.is_finite()), "{case}");
            assert!(
                fit.parameters.capture.iter().all(|&capture| capture > 0.0 && capture <= 1.0),
                "{case}"
            );
        }
    }
}

#[test]
fn a_stopped_fit_returns_an_error() {
    let (planted, monitor) = (Planted::new(MODELS[1], 20, 20, 1), Monitor::default());
    let capture = Capture::Learned(CapturePrior::Flat);
    let options = options(planted.model, capture);
    fit(&planted.matrix.counts(), &options, monitor.progress()).unwrap();
    assert_near(monitor.done(), 1.0, 1e-6);
    monitor.stop();
    assert_eq!(
        fit(&planted.matrix.counts(), &options, monitor.progress()),
        Err(Error::Interrupted)
    );
}

/// Two planted populations with the same captures, their cells alternating.
fn two_kinds(model: Model) -> ([Planted; 2], Matrix, Vec<f64>) {
    let kinds = [20, 21].map(|seed| Planted::new(model, 60, 500, seed));
    let matrix = Matrix::from_fn(60, 1000, |gene, cell| kinds[cell % 2].matrix.get(gene, cell / 2));
    let anchors = (0..1000).map(|cell| kinds[cell % 2].log_capture[cell / 2].exp()).collect();
    (kinds, matrix, anchors)
}

#[test]
fn planted_components_are_recovered_from_the_data_or_from_a_few_labels() {
    let labels: Vec<u32> =
        (0..1000).map(|cell| if cell < 60 { cell % 2 } else { u32::MAX }).collect();
    for model in [MODELS[0], MODELS[1], MODELS[3], Model { tailed: true, ..MODELS[1] }] {
        let (kinds, matrix, anchors) = two_kinds(model);
        let options = options(model, Capture::Learned(CapturePrior::Anchor(&anchors)));
        for start in [
            Start::Clusters { seed: 1, exact_cells: 500 },
            Start::Labels { labels: &labels, confidence: 3.0 },
        ] {
            let on = |threads| {
                on_threads(threads, || {
                    fit_mixture(&matrix.counts(), &options, 2, start, Monitor::default().progress())
                        .unwrap()
                })
            };
            let fit = on(1);
            assert!(fit.converged && fit == on(3), "{model:?}");
            let first =
                usize::from(fit.responsibilities.column(1).iter().step_by(2).sum::<f64>() > 250.0);
            let right =
                (0..1000).filter(|&cell| fit.responsibilities[(cell, (cell + first) % 2)] > 0.5);
            assert!(right.count() > 970, "{model:?}");
            for (kind, planted) in kinds.iter().enumerate() {
                let component = &fit.parameters.components[(kind + first) % 2];
                assert_near(component.weight, 0.5, 0.02);
                let log_mean = |point: &Point| point[SHAPE] + point[ODDS];
                let points = points_of(component);
                let mut errors =
                    points.iter().zip(&planted.points).map(|(a, b)| log_mean(a) - log_mean(b));
                // About twice the sampling error at 500 cells; a gate trades against the mean.
                assert!(typical(&mut errors) < if model.gated { 0.15 } else { 0.1 }, "{model:?}");
            }
        }
    }
}
