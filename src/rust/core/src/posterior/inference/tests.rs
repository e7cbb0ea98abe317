use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;
use rand::RngExt;
use statrs::distribution::{Beta, Continuous, ContinuousCDF, Normal};

use super::guide::normals;
use super::*;
use crate::Monitor;
use crate::logistic::{logistic, logit};
use crate::posterior::likelihood::{GATE, Model, ODDS, SHAPE, TAIL};
use crate::posterior::testing::{MODELS, Planted, all_models, derivative, options, run};
use crate::posterior::{Capture, Fit, FitOptions, Start, fit, fit_mixture};
use crate::random::Purpose;
use crate::testing::{Matrix, assert_near, negative_binomial, on_threads, stream};

fn key(seed: u64) -> Key {
    Key::new(seed, Purpose::Inference)
}

fn with_problem<T>(
    fit: &Fit,
    model: Model,
    capture: Capture<'_>,
    work: impl FnOnce(Problem<'_>, Progress<'_>) -> Result<T>,
) -> T {
    let (learned, capture_prior) = match capture {
        Capture::Learned(prior) => (true, prior),
        Capture::Known(_) => (false, CapturePrior::Flat),
    };
    let layout = &Layout::new(fit.parameters.clone(), model.shared_odds, learned).unwrap();
    let (priors, responsibilities) = (&fit.priors[..], fit.responsibilities.view());
    work(Problem { layout, priors, responsibilities, capture_prior }, Monitor::default().progress())
        .unwrap()
}

/// Entry by entry, with the priors from statrs.
fn naive(planted: &Planted, problem: Problem<'_>, learned: bool, position: &[f64]) -> f64 {
    let normal = |centre, variance: f64, x| Normal::new(centre, variance.sqrt()).unwrap().ln_pdf(x);
    let of_logit = |b, p: f64| Beta::new(1.0, b).unwrap().ln_pdf(p) + (p * (1.0 - p)).ln();
    let (parameters, model) = (problem.layout.parameters(position).unwrap(), planted.model);
    let mut total = 0.0;
    for (k, (component, priors)) in parameters.components.iter().zip(problem.priors).enumerate() {
        let points: Vec<_> = (0..planted.points.len()).map(|g| component.genes.point(g)).collect();
        for (cell, capture) in parameters.capture.iter().enumerate() {
            let share = problem.responsibilities[(cell, k)];
            total +=
                f64::from(share > 1e-6) * share * planted.cell_sum(cell, &points, capture.ln());
        }
        total += f64::from(model.shared_odds) * of_logit(1.0, logistic(points[0][ODDS]));
        for point in points {
            let GenePriors { odds, tail } = priors;
            total += normal(0.0, 1.0, point[SHAPE])
                + f64::from(!model.shared_odds) * normal(odds.centre, odds.variance, point[ODDS])
                + f64::from(model.gated) * of_logit(9.0, logistic(point[GATE]))
                + f64::from(model.tailed) * normal(tail.centre, tail.variance, point[TAIL]);
        }
    }
    let of_cell = |(cell, &capture): (usize, &f64)| match problem.capture_prior {
        CapturePrior::Flat => of_logit(1.0, capture),
        CapturePrior::Anchor(anchors) => {
            let law = Normal::new(anchors[cell].ln(), 0.3).unwrap();
            law.ln_pdf(capture.ln()) - law.cdf(0.0).ln() + (1.0 - capture).ln()
        }
    };
    total + f64::from(learned) * parameters.capture.iter().enumerate().map(of_cell).sum::<f64>()
}

#[test]
fn the_log_posterior_and_its_gradient_are_the_naive_ones() {
    // The larger size has its nodes in pieces.
    let cases = all_models().flat_map(|model| [(model, 6, 24), (model, 3, 450)]);
    for (seed, (model, n_genes, n_cells)) in (0..).zip(cases) {
        let planted = Planted::new(model, n_genes, n_cells, seed);
        let (counts, anchors) = (planted.matrix.counts(), planted.capture());
        let anchored = Capture::Learned(CapturePrior::Anchor(&anchors));
        let flat = Capture::Learned(CapturePrior::Flat);
        for (capture, components) in [(Capture::Known(&anchors), 1), (flat, 1), (anchored, 2)] {
            let (start, monitor) =
                (Start::Clusters { seed, exact_cells: usize::MAX }, Monitor::default());
            let fit = fit_mixture(
                &counts,
                &options(model, capture),
                components,
                start,
                monitor.progress(),
            );
            with_problem(&fit.unwrap(), model, capture, |problem, progress| {
                let mut position = problem.layout.origin();
                let noise = normals(key(seed), position.len());
                position.iter_mut().zip(noise).for_each(|(x, noise)| *x += 0.2 * noise);
                let mut gradient = vec![0.0; position.len()];
                let value = problem.with_joint(&counts, progress, |joint| {
                    joint.log_posterior_and_gradient(&position, &mut gradient, progress)
                })?;
                let learned = matches!(capture, Capture::Learned(_));
                // The nodes are chosen for 1e-6 of the value, and for less in the cells' slopes.
                assert_near(value, naive(&planted, problem, learned, &position), 1e-6);
                for (i, &found) in
                    gradient.iter().enumerate().filter(|(i, _)| *i < 30 || i % 16 == 0)
                {
                    let slope = derivative(|step| {
                        let mut moved = position.clone();
                        moved[i] += step;
                        naive(&planted, problem, learned, &moved)
                    });
                    assert_near(found, slope, 1e-3);
                }
                Ok(())
            });
        }
    }
}

#[test]
fn frame_and_coupling_invert_the_dense_hessian() {
    for (seed, model) in (0..).zip(MODELS) {
        let planted = Planted::new(model, 40, 150, seed);
        let (counts, anchors) = (planted.matrix.counts(), planted.capture());
        let capture = Capture::Learned(CapturePrior::Anchor(&anchors));
        with_problem(&run(&planted.matrix, model, capture), model, capture, |problem, progress| {
            let (mode, size) = (problem.layout.origin(), problem.layout.size());
            let mut hessian = Mat::<f64>::zeros(size, size);
            problem.with_joint(&counts, progress, |joint| {
                for (i, step) in (0..size).flat_map(|i| [(i, 1e-4), (i, -1e-4)]) {
                    let (mut moved, mut gradient) = (mode.clone(), vec![0.0; size]);
                    moved[i] += step;
                    joint.log_posterior_and_gradient(&moved, &mut gradient, progress)?;
                    (0..size).for_each(|j| hessian[(i, j)] -= gradient[j] / (2.0 * step));
                }
                Ok(())
            })?;
            let (covariance, guide) =
                (hessian.partial_piv_lu().inverse(), laplace(&counts, problem, progress)?);
            for i in 0..size {
                let mut row: Vec<f64> = (0..size).map(|j| f64::from(i == j)).collect();
                guide.frame.transposed_times(&mut row);
                guide.couple(&mut row);
                // The directions that are left out hold a few percent of a variance.
                assert_near(
                    (row.iter().map(|x| x * x).sum::<f64>() / covariance[(i, i)]).sqrt(),
                    1.0,
                    0.04,
                );
            }
            Ok(())
        });
    }
}

/// One gene at known captures and a shared θ has two parameters, so a grid gives its evidence.
#[test]
fn the_bound_lies_just_below_the_evidence() {
    let (planted, model) = (Planted::new(MODELS[0], 1, 200, 3), MODELS[0]);
    let (counts, known) = (planted.matrix.counts(), planted.capture());
    let capture = Capture::Known(&known);
    with_problem(&run(&planted.matrix, model, capture), model, capture, |problem, progress| {
        let mode = problem.layout.origin();
        let peak = naive(&planted, problem, false, &mode);
        let grid =
            (-50..50).flat_map(|i| (-50..50).map(move |j| [i, j].map(|k| 0.03 * f64::from(k))));
        let mass = |[a, t]: [f64; 2]| {
            (naive(&planted, problem, false, &[mode[0] + a, mode[1] + t]) - peak).exp()
        };
        let evidence = peak + (grid.map(mass).sum::<f64>() * 0.03 * 0.03).ln();
        let gap = |rank| {
            svi(&counts, problem, rank, 2000, key(1), progress).map(|found| evidence - found.elbo.0)
        };
        assert!(gap(2)?.abs() < 0.05 && gap(0)? > 0.5, "{:?} {:?}", gap(2), gap(0));
        Ok(())
    });
}

#[test]
fn threads_do_not_change_a_bit() {
    for model in [MODELS[0], Model { tailed: true, ..MODELS[3] }] {
        let planted = Planted::new(
            model,
            if model.tailed { 5 } else { 600 },
            if model.tailed { 400 } else { 30 },
            5,
        );
        let (counts, capture) = (planted.matrix.counts(), Capture::Learned(CapturePrior::Flat));
        let fit = run(&planted.matrix, model, capture);
        let all = || {
            with_problem(&fit, model, capture, |problem, progress| {
                let chains = Chains { count: 2, warmup: 20, samples: 5, acceptance: 0.8 };
                let mut samples = vec![0.0; 10 * problem.layout.size()];
                let diagnostics = nuts(&counts, problem, chains, key(1), &mut samples, progress)?;
                Ok((svi(&counts, problem, 2, 20, key(1), progress)?.guide, diagnostics, samples))
            })
        };
        assert!(on_threads(1, all) == on_threads(3, all));
    }
}

#[test]
fn a_chain_that_is_stopped_reports_the_interrupt() {
    let (planted, capture) =
        (Planted::new(MODELS[1], 10, 20, 1), Capture::Learned(CapturePrior::Flat));
    let (fit, monitor) = (run(&planted.matrix, planted.model, capture), Monitor::default());
    let outcome = with_problem(&fit, planted.model, capture, |problem, _| {
        let chains = Chains { count: 1, warmup: 100_000, samples: 4, acceptance: 0.8 };
        let mut samples = vec![0.0; 4 * problem.layout.size()];
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while monitor.done() < 0.0101 {
                    std::thread::yield_now();
                }
                monitor.stop();
            });
            Ok(nuts(
                &planted.matrix.counts(),
                problem,
                chains,
                key(1),
                &mut samples,
                monitor.progress(),
            ))
        })
    });
    assert_eq!(outcome, Err(Error::Interrupted));
}

/// Simulation-based calibration (Talts et al. 2018): a parameter drawn from the prior has a uniform
/// rank among the posterior's samples for the counts that it gave.
#[test]
fn nuts_is_calibrated() {
    // Problems this small spend longer waking a pool than working in it.
    on_threads(1, check_calibration);
}

fn check_calibration() {
    const SETS: usize = 300;
    const KEPT: usize = 19;
    const THINNING: usize = 5;
    let (n_genes, n_cells, model) = (3, 8, MODELS[2]);
    let capture = Capture::Learned(CapturePrior::Flat);
    // ln r and the gate of a gene, ln θ, and a capture.
    let mut ranks = [[0.0f64; 10]; 4];
    for seed in 0..SETS as u64 {
        let mut stream = stream(seed);
        let shape: Vec<f64> = normals(key(seed).at(9), n_genes).into_iter().map(f64::exp).collect();
        let mut uniforms = |n: usize| (0..n).map(|_| stream.random()).collect::<Vec<f64>>();
        let gate: Vec<f64> = uniforms(n_genes).iter().map(|u| 1.0 - u.powf(1.0 / 9.0)).collect();
        let (odds, captures) = (logit(uniforms(1)[0]).exp(), uniforms(n_cells));
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| {
            let count = negative_binomial(&mut stream, shape[gene], odds * captures[cell]);
            if stream.random_bool(gate[gene]) { 0.0 } else { count }
        });
        let options = FitOptions { keep_empty: true, ..options(model, capture) };
        let fit = fit(&matrix.counts(), &options, Monitor::default().progress()).unwrap();
        let found = with_problem(&fit, model, capture, |problem, progress| {
            let chains = Chains { count: 1, warmup: 80, samples: KEPT * THINNING, acceptance: 0.9 };
            let mut samples = vec![0.0; chains.samples * problem.layout.size()];
            nuts(&matrix.counts(), problem, chains, key(seed), &mut samples, progress)?;
            let thinned = samples.chunks(problem.layout.size()).step_by(THINNING);
            thinned.map(|position| problem.layout.parameters(position)).collect::<Result<Vec<_>>>()
        });
        let mut below = [0; 4];
        for draw in found {
            let genes = &draw.components[0].genes;
            let drawn =
                [genes.shape[0], genes.gate.as_ref().unwrap()[0], genes.odds[0], draw.capture[0]];
            let truth = [shape[0], gate[0], odds, captures[0]];
            (0..4).for_each(|i| below[i] += usize::from(drawn[i] < truth[i]));
        }
        (0..4).for_each(|i| ranks[i][below[i] / 2] += 1.0);
    }
    for bins in ranks {
        let expected = SETS as f64 / 10.0;
        // The 99.9% point of chi-squared on 9 degrees of freedom.
        assert!(
            bins.iter().map(|n| (n - expected).powi(2) / expected).sum::<f64>() < 27.9,
            "{bins:?}"
        );
    }
}
