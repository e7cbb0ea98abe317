//! Differential abundance. Embeddings and results are R matrices with cells in rows.

use extendr_api::prelude::*;
use limpid_core::Result;
use limpid_core::abundance::memory::{densities_need, estimates_need, shared_variance_need};
use limpid_core::abundance::{
    Cells, Design, Estimate, Mixtures, Neighborhoods, Queries, Reach, Subsample, estimate,
    group_log_ratios, log_densities, shared_variance,
};
use limpid_core::memory::Need;
use limpid_core::neighbors::Search;
use ndarray::{ArrayViewMut2, ShapeBuilder};

use crate::allocate::Buffer;
use crate::borrow::Value;
use crate::fields::{Positions, Table, fields, required};
use crate::reply::reply;
use crate::session::Session;

fields! {
    struct VarianceCall<'a> {
        points: Table<'a>,
    }

    struct Embedded<'a> {
        points: Table<'a>,
        sample: Positions,
    }

    struct DensityCall<'a> {
        #[flat] cells: Embedded<'a>,
        variance: Table<'a>,
        dof: f64,
        max_cells: Option<usize>,
        seed: Option<u64>,
        // The densities are wanted at these cells, or else at these coordinates.
        at: Option<Positions>,
        leave_out: bool,
        coordinates: Option<Table<'a>>,
        dimnames: Option<Value<'a>>,
    }

    struct RatiosCall<'a> {
        densities: Table<'a>,
        shifts: &'a [f64],
        numerator: Positions,
        reference: Positions,
    }

    struct EstimatesCall<'a> {
        #[flat] cells: Embedded<'a>,
        at: Positions,
        design: Table<'a>,
        totals: &'a [f64],
        k: Option<usize>,
    }
}

impl Embedded<'_> {
    fn cells(&self) -> Result<Cells<'_>> {
        Cells::new(self.points.t(), &self.sample)
    }
}

/// An embedding has few dimensions, so exact routes stay quick for longer than elsewhere.
fn exact_cells(session: &Session) -> usize {
    session.exact_cells().saturating_mul(2)
}

#[extendr]
fn native_shared_variance(call: Robj) -> List {
    reply(&call, |VarianceCall { points }, session| {
        let need = shared_variance_need(points.t().dim(), session.threads());
        Ok(session.run(need, |progress| shared_variance(points.t(), progress))?.into())
    })
}

#[extendr]
fn native_sample_density(call: Robj) -> List {
    reply(&call, |call: DensityCall, session| {
        let (cells, exact_cells) = (call.cells.cells()?, exact_cells(session));
        let subsample = match call.max_cells {
            Some(most) => Some(Subsample { most, seed: required(call.seed, "seed")? }),
            None => None,
        };
        let queries = match &call.at {
            Some(cells) => Queries::Cells { cells, leave_out: call.leave_out },
            None => Queries::Points(required(call.coordinates, "coordinates")?.reversed_axes()),
        };
        let shape = (queries.count(), cells.n_samples());
        let need = densities_need(cells, shape.0, exact_cells, session.threads());
        let mut result = Buffer::reals(shape.0 * shape.1)?;
        let densities = ArrayViewMut2::from_shape(shape.f(), result.as_reals()).expect("its size");
        session.fill(need, shape.0 * shape.1, |progress| {
            let variances = call.variance.t();
            let mixtures = Mixtures::new(cells, &variances, call.dof, subsample)?;
            log_densities(&mixtures, queries, exact_cells, densities, progress)
        })?;
        result.as_reals().iter_mut().for_each(mark_missing);
        result.into_matrix(shape.0, shape.1, call.dimnames)
    })
}

/// The core's NaN becomes R's `NA`.
fn mark_missing(value: &mut f64) {
    if value.is_nan() {
        *value = f64::na();
    }
}

#[extendr]
fn native_log_ratios(call: Robj) -> List {
    reply(&call, |RatiosCall { densities, shifts, numerator, reference }, session| {
        let mut ratios = session.run(Need::plain(16.0 * densities.ncols() as f64), |_| {
            group_log_ratios(densities.t(), shifts, [&numerator, &reference])
        })?;
        ratios.iter_mut().for_each(mark_missing);
        Ok(ratios.into())
    })
}

#[extendr]
fn native_abundance_estimates(call: Robj) -> List {
    reply(&call, |EstimatesCall { cells, at, design, totals, k }, session| {
        let (cells, reach) = (cells.cells()?, k.map_or(Reach::Walk, Reach::Nearest));
        let search = Search::Auto { exact_cells: exact_cells(session) };
        let need = estimates_need(cells, at.len(), reach, search, session.threads());
        let (found, estimates) = session.run(need, |progress| {
            let found = Neighborhoods::find(cells, &at, reach, search, progress.part(0.95))?;
            let estimates =
                estimate(&found, totals, &Design::new(design.t())?, progress.part(0.05))?;
            Ok((found, estimates))
        })?;
        let column = |field: fn(&Estimate) -> f64| estimates.iter().map(field).collect::<Vec<_>>();
        Ok(list!(
            effect = column(|estimate| estimate.effect),
            unscaledVariance = column(|estimate| estimate.unscaled_variance),
            residualSquares = column(|estimate| estimate.residual_squares),
            steps = found.steps.map(|steps| steps as i32),
            sharedVariance = found.variance.map_or(Robj::from(()), Robj::from)
        )
        .into())
    })
}

extendr_module! {
    mod abundance;
    fn native_shared_variance;
    fn native_sample_density;
    fn native_log_ratios;
    fn native_abundance_estimates;
}
