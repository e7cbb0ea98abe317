//! Differential abundance. Embeddings and results are R matrices with cells in rows.

use extendr_api::prelude::*;
use limpid_core::Result;
use limpid_core::abundance::{
    Cells, Design, Estimate, Mixtures, Neighborhoods, Queries, Reach, Subsample, estimate,
    group_log_ratios, log_densities, shared_variance,
};
use limpid_core::neighbors::Search;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

/// An R matrix as R sees it.
fn matrix<'a>(call: &'a Fields, name: &'static str) -> Result<ArrayView2<'a, f64>> {
    call.table(name).map(ArrayView2::reversed_axes)
}

/// An embedding has few dimensions, so exact routes stay quick for longer than elsewhere.
fn exact_cells(call: &Fields) -> Result<usize> {
    Ok(call.size("exactCells")?.saturating_mul(2))
}

#[extendr]
fn native_shared_variance(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let points = matrix(&call, "points")?;
        Ok(run(&call, |progress| shared_variance(points, progress))?.into())
    })
}

#[extendr]
fn native_sample_density(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (samples, at_cells) = (call.indices("sample")?, call.optional("at", Fields::indices)?);
        let cells = Cells::new(matrix(&call, "points")?, &samples)?;
        let (variances, dof) = (matrix(&call, "variance")?, call.number("dof")?);
        let subsample = match call.optional("maxCells", Fields::size)? {
            Some(most) => Some(Subsample { most, seed: call.seed("seed")? }),
            None => None,
        };
        let queries = match &at_cells {
            Some(cells) => Queries::Cells { cells, leave_out: call.flag("leaveOut")? },
            None => Queries::Points(matrix(&call, "coordinates")?),
        };
        let (shape, exact_cells) = ((queries.count(), cells.n_samples()), exact_cells(&call)?);
        let mut result = Buffer::reals(shape.0 * shape.1)?;
        let densities = ArrayViewMut2::from_shape(shape.f(), result.as_reals()).expect("its size");
        run(&call, |progress| {
            log_densities(
                &Mixtures::new(cells, &variances, dof, subsample)?,
                queries,
                exact_cells,
                densities,
                progress,
            )
        })?;
        result.as_reals().iter_mut().for_each(mark_missing);
        result.into_matrix(shape.0, shape.1, call.find("dimnames"))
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
    reply(|| {
        let call = Fields::new(&call);
        let (densities, shifts) = (matrix(&call, "densities")?, call.reals("shifts")?);
        let (numerator, reference) = (call.indices("numerator")?, call.indices("reference")?);
        let mut ratios =
            run(&call, |_| group_log_ratios(densities, shifts, [&numerator, &reference]))?;
        ratios.iter_mut().for_each(mark_missing);
        Ok(ratios.into())
    })
}

#[extendr]
fn native_abundance_estimates(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (samples, tested) = (call.indices("sample")?, call.indices("at")?);
        let cells = Cells::new(matrix(&call, "points")?, &samples)?;
        let (design, totals) = (matrix(&call, "design")?, call.reals("totals")?);
        let reach = call.optional("k", Fields::size)?.map_or(Reach::Walk, Reach::Nearest);
        let search = Search::Auto { exact_cells: exact_cells(&call)? };
        let (found, estimates) = run(&call, |progress| {
            let found = Neighborhoods::find(cells, &tested, reach, search, progress.part(0.95))?;
            let estimates = estimate(&found, totals, &Design::new(design)?, progress.part(0.05))?;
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
