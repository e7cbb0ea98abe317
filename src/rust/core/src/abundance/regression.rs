//! For each cell, least squares of its samples' log enrichments on the design.

use faer::Mat;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use rayon::prelude::*;

use super::Neighborhoods;
use crate::{Error, Progress, Result};

/// Added to each count, and to its expectation, before the log.
const PSEUDOCOUNT: f64 = 0.5;
/// The candidates for the variance of a log enrichment beyond its counting noise. The last weighs
/// samples all but equally, and the first all but by their counts.
const DISPERSIONS: [f64; 10] = [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4];
/// A residual sum of squares below this share of the total is rounding error.
const ROUNDING: f64 = 1e-13;
/// Cells per task.
const TASK_CELLS: usize = 256;

/// A model matrix of full rank whose last coefficient is tested.
pub struct Design {
    /// Each sample's non-zero entries, by column.
    rows: Vec<Vec<(usize, f64)>>,
    n_columns: usize,
    /// Orthonormal rows that span all columns but the last.
    nuisance: Array2<f64>,
    /// What those leave of the last column.
    tested: Array1<f64>,
}

impl Design {
    /// `matrix` is samples x coefficients.
    pub fn new(matrix: ArrayView2<'_, f64>) -> Result<Self> {
        let (n_samples, n_columns) = matrix.dim();
        Error::unless(1 < n_columns && n_columns <= n_samples, "design")?;
        // Elimination keeps the zeros of donors' columns if those come before the intercept.
        let mut order: Vec<usize> = (0..n_columns).collect();
        let filled = |column: usize| matrix.column(column).iter().filter(|&&x| x != 0.0).count();
        order[..n_columns - 1].sort_by_key(|&column| filled(column));
        let mut columns = Mat::from_fn(n_samples, n_columns, |s, j| matrix[[s, order[j]]]);

        // Normal equations square the condition number, so each numeric column gives way to its
        // residual on those before it. The last coefficient is the same for any weights.
        let qr = columns.qr();
        let basis = qr.compute_thin_Q();
        for j in 0..n_columns {
            if columns.col(j).iter().any(|&x| x != 0.0 && x != 1.0) {
                (0..n_samples).for_each(|s| columns[(s, j)] = basis[(s, j)] * qr.thin_R()[(j, j)]);
            }
        }
        let last = n_columns - 1;
        let entries = |s: usize| columns.row(s).iter().copied().enumerate();
        Ok(Self {
            rows: (0..n_samples).map(|s| entries(s).filter(|&(_, x)| x != 0.0).collect()).collect(),
            n_columns,
            nuisance: Array2::from_shape_fn((n_columns - 1, n_samples), |(j, s)| basis[(s, j)]),
            tested: (0..n_samples).map(|s| basis[(s, last)] * qr.thin_R()[(last, last)]).collect(),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    /// The tested coefficient, a natural log.
    pub effect: f64,
    /// Its variance, for a residual variance of one.
    pub unscaled_variance: f64,
    /// The weighted sum of the squared residuals.
    pub residual_squares: f64,
}

/// An estimate for each tested cell. `totals` are the cells that each sample's shares refer to.
pub fn estimate(
    neighborhoods: &Neighborhoods,
    totals: &[f64],
    design: &Design,
    progress: Progress<'_>,
) -> Result<Vec<Estimate>> {
    let counts = &neighborhoods.counts;
    Error::unless(totals.len() == counts.ncols() && totals.len() == design.rows.len(), "totals")?;
    let solver = || Solver::new(design, totals, neighborhoods);
    let dispersion = choose_dispersion(neighborhoods.pilot.view(), solver, progress)?;

    let mut estimates = vec![Estimate::default(); counts.nrows()];
    estimates.par_chunks_mut(TASK_CELLS).enumerate().try_for_each(|(task, estimates)| {
        let mut solver = solver();
        for (cell, estimate) in (task * TASK_CELLS..).zip(&mut *estimates) {
            solver.load(counts.row(cell), neighborhoods.own_samples.get(cell).copied());
            *estimate = match dispersion {
                Some(dispersion) => solver.solve_weighted(dispersion),
                None => solver.solve(),
            };
        }
        progress.advance(estimates.len() as f64 / counts.nrows() as f64)
    })?;
    Ok(estimates)
}

/// By restricted likelihood, with a variance of its own for each pilot cell; `None` without any.
fn choose_dispersion<'a>(
    pilot: ArrayView2<'_, f32>,
    solver: impl Fn() -> Solver<'a> + Sync + Send,
    progress: Progress<'_>,
) -> Result<Option<f64>> {
    let of_cell = |solver: &mut Solver<'_>, cell: usize| {
        solver.load(pilot.row(cell), None);
        solver.predict_noise();
        progress.check().map(|()| DISPERSIONS.map(|dispersion| solver.deviance(dispersion)))
    };
    let deviances: Vec<_> =
        (0..pilot.nrows()).into_par_iter().map_init(solver, of_cell).collect::<Result<_>>()?;
    let total = |choice: usize| deviances.iter().map(|of_cell| of_cell[choice]).sum::<f64>();
    let best = (0..DISPERSIONS.len()).min_by(|&a, &b| total(a).total_cmp(&total(b)));
    Ok(best.filter(|_| !deviances.is_empty()).map(|choice| DISPERSIONS[choice]))
}

/// The regression of one cell at a time. Its vectors have a value for each sample.
struct Solver<'a> {
    design: &'a Design,
    totals: &'a [f64],
    size: f64,
    granularity: Option<f64>,
    expected: Array1<f64>,
    enrichments: Array1<f64>,
    /// The variance that counting adds to each enrichment.
    noise: Array1<f64>,
    weights: Array1<f64>,
    /// The upper triangle of [X y]' W [X y], row after row.
    products: Vec<f64>,
}

impl<'a> Solver<'a> {
    fn new(design: &'a Design, totals: &'a [f64], neighborhoods: &Neighborhoods) -> Self {
        let ones = Array1::ones(totals.len());
        Self {
            design,
            totals,
            size: neighborhoods.size as f64,
            granularity: neighborhoods.granularity,
            expected: ones.clone(),
            enrichments: ones.clone(),
            noise: ones.clone(),
            weights: ones,
            products: vec![0.0; (design.n_columns + 1).pow(2)],
        }
    }

    fn load(&mut self, counts: ArrayView1<'_, f32>, own: Option<usize>) {
        let pooled = self.totals.iter().sum::<f64>() - f64::from(own.is_some());
        for (sample, total) in self.totals.iter().enumerate() {
            let others = total - f64::from(own == Some(sample));
            let (count, expected) = (f64::from(counts[sample]), self.size * others / pooled);
            let (pseudocount, lift) = match self.granularity {
                None => (PSEUDOCOUNT, 0.0),
                // In proportion to its size, so that all samples that lack a state look alike. And
                // noise lowers a small count's log more than a large one's: half a grain undoes that.
                Some(grain) => (
                    PSEUDOCOUNT * self.totals.len() as f64 * total / pooled,
                    count * grain / (2.0 * count + grain),
                ),
            };
            self.expected[sample] = expected + pseudocount;
            self.enrichments[sample] = ((count + lift + pseudocount) / self.expected[sample]).ln();
        }
    }

    /// One over the count that the design predicts without its tested column, so that the weights
    /// know nothing of the effect. A donor who lacks a cell state then says little about it.
    fn predict_noise(&mut self) {
        self.noise.fill(0.0);
        for axis in self.design.nuisance.rows() {
            self.noise.scaled_add(axis.dot(&self.enrichments), &axis);
        }
        self.noise.zip_mut_with(&self.expected, |log, expected| *log = (-*log).exp() / expected);
    }

    fn weigh(&mut self, dispersion: f64) {
        self.weights
            .zip_mut_with(&self.noise, |weight, noise| *weight = 1.0 / (dispersion + noise));
    }

    /// The log of a small count strays further down than its weight allows for, so small samples would
    /// often seem depleted. The effect's variance is therefore at least what it is at the counts that
    /// half the effect predicts, which is near to what a likelihood ratio would make of it.
    fn solve_weighted(&mut self, dispersion: f64) -> Estimate {
        self.predict_noise();
        self.weigh(dispersion);
        let found = self.solve();
        let halfway =
            |noise: &mut f64, tested: &f64| *noise *= (-0.5 * found.effect * tested).exp();
        self.noise.zip_mut_with(&self.design.tested, halfway);
        self.weigh(dispersion);
        let unscaled_variance = found.unscaled_variance.max(self.solve().unscaled_variance);
        Estimate { unscaled_variance, ..found }
    }

    /// Minus twice the restricted log likelihood at its best variance, up to a constant.
    fn deviance(&mut self, dispersion: f64) -> f64 {
        self.weigh(dispersion);
        let (squares, n_columns) = (self.solve().residual_squares, self.design.n_columns);
        let pivots = self.products.iter().step_by(n_columns + 2).take(n_columns);
        (self.totals.len() - n_columns) as f64 * (squares + ROUNDING).ln()
            + pivots.map(|pivot| pivot.ln()).sum::<f64>()
            - self.weights.iter().map(|weight| weight.ln()).sum::<f64>()
    }

    /// Eliminating all coefficients but the last leaves a simple regression in the last two rows.
    fn solve(&mut self) -> Estimate {
        let (last, width) = (self.design.n_columns - 1, self.design.n_columns + 1);
        self.products.fill(0.0);
        let mut total = 0.0;
        for ((row, weight), y) in self.design.rows.iter().zip(&self.weights).zip(&self.enrichments)
        {
            for (entry, &(j, x)) in row.iter().enumerate() {
                let products = &mut self.products[j * width..][..width];
                row[entry..].iter().for_each(|&(k, other)| products[k] += weight * x * other);
                products[last + 1] += weight * x * y;
            }
            total += weight * y * y;
        }
        self.products[width * width - 1] = total;
        for j in 0..=last {
            let (done, rest) = self.products.split_at_mut((j + 1) * width);
            let pivot = &done[j * width..];
            for (k, row) in (j + 1..).zip(rest.chunks_exact_mut(width)) {
                if pivot[k] != 0.0 {
                    let factor = pivot[k] / pivot[j];
                    row[k..]
                        .iter_mut()
                        .zip(&pivot[k..])
                        .for_each(|(x, above)| *x -= factor * above);
                }
            }
        }
        let (tested, squares) =
            (&self.products[last * width + last..], self.products[width * width - 1]);
        Estimate {
            effect: tested[1] / tested[0],
            unscaled_variance: tested[0].recip(),
            residual_squares: if squares > ROUNDING * total { squares } else { 0.0 },
        }
    }
}
