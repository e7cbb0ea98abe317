//! Laplace's approximation, without ever forming the Hessian.
//!
//! Each gene's and each cell's own curvature gives the frame. In that frame the Hessian is the identity
//! but for a few directions, which Lanczos' method finds from differences of the gradient. A gene's
//! posterior is often too skewed for its curvature at the mode to give its spread, so its mean, spread
//! and skew along each axis of the frame come from quadrature.

use faer::{Mat, Side};
use ndarray::{Array1, Array2, ArrayView1, Axis};
use rayon::prelude::*;

use super::guide::{MOST_SKEW, normals};
use super::{Guide, Joint, Triangles};
use crate::posterior::factors::Factors;
use crate::posterior::fit::centre_prior;
use crate::posterior::likelihood::{COORDINATES, ODDS, Order, Point};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// A direction whose variance is within this share of the frame's is left out.
const NEGLIGIBLE: f64 = 0.05;
/// The curvature of a cell or a shared θ is at least this, should the fit have stopped short of the mode.
const LEAST_CURVATURE: f64 = 1e-2;

/// Keeps the directions that matter, and at least `rank`, the most stretched or squeezed first.
pub fn approximate(joint: &Joint<'_>, rank: usize, progress: Progress<'_>) -> Result<Guide> {
    let mode = joint.layout.origin();
    let (frame, marginals) = frame_at(joint, &mode, progress.uncounted())?;
    let (directions, stretch) = couplings(joint, &mode, &frame, rank, progress)?;

    let column = |of: fn(&Marginal) -> f64| marginals.iter().map(of).collect::<Vec<f64>>();
    let mut mean = column(|marginal| marginal.shift);
    frame.times(&mut mean);
    mean.iter_mut().zip(mode).for_each(|(mean, mode)| *mean += mode);
    let local = frame.with_diagonal(&column(|marginal| marginal.scale));
    Ok(Guide { mean, frame, directions, stretch, local, skew: column(|marginal| marginal.skew) })
}

/// A density along one axis, as `shift + scale · warp(noise, skew)`.
#[derive(Clone, Copy)]
struct Marginal {
    shift: f64,
    scale: f64,
    skew: f64,
}

impl Marginal {
    const NORMAL: Self = Self { shift: 0.0, scale: 1.0, skew: 0.0 };

    /// Matches three moments of a density that peaks near 0 with a curvature near 1.
    fn matching(log_density: impl Fn(f64) -> f64) -> Self {
        const SPACING: f64 = 0.75;
        const MOST_STEPS: i32 = 24;
        const LEAST_MASS: f64 = 1e-4;
        let peak = log_density(0.0);
        let mut sums = [1.0, 0.0, 0.0, 0.0];
        for side in [-SPACING, SPACING] {
            let points = (1..=MOST_STEPS).map(|step| side * f64::from(step));
            let masses = points.map(|x| (x, (log_density(x) - peak).exp()));
            for (x, mass) in masses.take_while(|&(_, mass)| mass > LEAST_MASS && mass.is_finite()) {
                (0..).zip(&mut sums).for_each(|(power, sum)| *sum += mass * x.powi(power));
            }
        }
        let [_, mean, square, cube] = sums.map(|sum| sum / sums[0]);
        // A density that falls between the points is at most this narrow.
        let variance = (square - mean * mean).max(SPACING * SPACING / 12.0);
        let skewness = (cube - 3.0 * mean * square + 2.0 * mean.powi(3)) / variance.powf(1.5);
        // A log-normal whose coefficient of variation is v has the skewness v^3 + 3v.
        let variation = 2.0 * ((skewness / 2.0).asinh() / 3.0).sinh();
        let size = variation.powi(2).ln_1p().sqrt().clamp(1e-6, MOST_SKEW);
        let scale = size * (variance / (size * size).exp_m1()).sqrt();
        Self { shift: mean, scale, skew: -size.copysign(skewness) }
    }
}

fn frame_at(
    joint: &Joint<'_>,
    mode: &[f64],
    progress: Progress<'_>,
) -> Result<(Triangles, Vec<Marginal>)> {
    let (layout, place) = (joint.layout, joint.place(mode)?);
    let (free, width) = (&layout.free, layout.free.len());
    let (mut entries, mut marginals, mut curvatures) = (Vec::new(), Vec::new(), Vec::new());
    for (component, likelihood) in joint.by_gene(&place, progress)?.iter().enumerate() {
        let expand = joint.gene_density(likelihood, mode, component, Order::Second);
        let density = joint.gene_density(likelihood, mode, component, Order::First);
        let of_gene = |(index, own): (usize, &[f64])| {
            progress.check()?;
            let curvature = expand(index, own).curvature;
            let factors = Factors::new(curvature, layout.model.free());
            let axes: Vec<Point> = free.iter().map(|&i| factors.axis(i)).collect();
            let along = |axis: &Point| {
                Marginal::matching(|x| {
                    let mut moved = [0.0; COORDINATES];
                    (0..width).for_each(|i| moved[i] = own[i] + x * axis[free[i]]);
                    density(index, &moved[..width]).value
                })
            };
            Ok((axes.iter().map(along).collect::<Vec<_>>(), axes, curvature[ODDS][ODDS]))
        };
        let genes = mode[layout.genes_of(component)].par_chunks(width).enumerate().map(of_gene);
        let mut of_odds = centre_prior(layout.shared_log_odds(mode, component)).1.curvature;
        for (own, axes, curvature) in genes.collect::<Result<Vec<_>>>()? {
            entries.extend(free.iter().flat_map(|&row| axes.iter().map(move |axis| axis[row])));
            marginals.extend(own);
            of_odds += curvature;
        }
        curvatures.extend(layout.model.shared_odds.then_some(of_odds));
    }
    if !layout.cells().is_empty() {
        let bends = joint.cell_bends(mode, &place, progress)?;
        curvatures.extend(bends.iter().map(|bend| bend.curvature));
    }
    let n_blocks = marginals.len() / width;
    entries.extend(curvatures.iter().map(|&curvature| curvature.max(LEAST_CURVATURE).powf(-0.5)));
    marginals.resize(mode.len(), Marginal::NORMAL);
    Ok((Triangles { width, n_blocks, entries }, marginals))
}

/// The eigenvectors of the Hessian in the frame, and the standard deviation along each.
fn couplings(
    joint: &Joint<'_>,
    mode: &[f64],
    frame: &Triangles,
    rank: usize,
    progress: Progress<'_>,
) -> Result<(Array2<f64>, Vec<f64>)> {
    /// In standard deviations: the error of the difference and its rounding are both near 1e-6.
    const STEP: f64 = 2e-5;
    /// Each component has two ridges, and each ridge has a stiff direction for a partner.
    const PER_COMPONENT: usize = 4;
    const SPARE: usize = 12;
    let layout = joint.layout;
    let wanted = rank.max(PER_COMPONENT * layout.n_components() + SPARE);
    let are_apart = layout.shared_odds().start == layout.size();
    let steps = if are_apart { 0 } else { (2 * wanted + SPARE).min(mode.len()) };

    let gradient_at = |position: &[f64]| {
        let mut gradient = vec![0.0; position.len()];
        let value =
            joint.log_posterior_and_gradient(position, &mut gradient, progress.uncounted())?;
        Error::unless_finite(&[value], "the posterior is not finite around the fitted parameters")?;
        frame.transposed_times(&mut gradient);
        Ok(Array1::from(gradient))
    };
    let at_mode = gradient_at(mode)?;
    let curvature_times = |direction: ArrayView1<'_, f64>| {
        let mut position = (&direction * STEP).to_vec();
        frame.times(&mut position);
        position.iter_mut().zip(mode).for_each(|(position, mode)| *position += mode);
        Ok((&at_mode - gradient_at(&position)?) / STEP)
    };

    let mut basis = Array2::zeros((0, mode.len()));
    let mut projected = Mat::zeros(steps, steps);
    let mut next = Array1::zeros(mode.len());
    for step in 0..steps {
        // A space that the Hessian maps into itself is left by starting afresh.
        if next.dot(&next) < 1e-8 {
            next = Array1::from(normals(Key::new(0, Purpose::Lanczos).at(step), mode.len()));
        }
        remove_span(&basis, &mut next);
        next /= next.dot(&next).sqrt();
        basis.push_row(next.view()).expect("rows are equally long");
        next = curvature_times(next.view())?;
        for (earlier, &product) in remove_span(&basis, &mut next).iter().enumerate() {
            projected[(step, earlier)] = product;
        }
        progress.advance(1.0 / steps as f64)?;
    }
    if steps == 0 {
        return Ok((basis, Vec::new()));
    }

    let eigen = projected
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::Numerical("the curvature of the posterior could not be found"))?;
    let values: Vec<f64> = (0..steps).map(|pair| eigen.S()[pair].abs().max(1e-8)).collect();
    let mut kept: Vec<usize> = (0..steps).collect();
    kept.sort_by(|&a, &b| values[b].ln().abs().total_cmp(&values[a].ln().abs()));
    let matter = kept.iter().filter(|&&pair| values[pair].ln().abs() > NEGLIGIBLE).count();
    kept.truncate(matter.clamp(rank, wanted));
    let rotation = Array2::from_shape_fn((steps, steps), |(pair, row)| eigen.U()[(row, pair)]);
    let stretch = kept.iter().map(|&pair| values[pair].powf(-0.5)).collect();
    Ok((rotation.select(Axis(0), &kept).dot(&basis), stretch))
}

/// Makes `vector` orthogonal to the rows of `basis`, and returns its products with them.
fn remove_span(basis: &Array2<f64>, vector: &mut Array1<f64>) -> Vec<f64> {
    let remove = |row: ArrayView1<'_, f64>| {
        let product = row.dot(vector);
        vector.scaled_add(-product, &row);
        product
    };
    basis.rows().into_iter().map(remove).collect()
}
