//! Correlations between genes, from the recipes of a fit's means and variances.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::correlations::{Moments, correlations_need};
use limpid_core::counts::Counts;

use crate::allocate::Buffer;
use crate::borrow::Value;
use crate::fields::{Positions, fields};
use crate::reply::reply;
use crate::source::Source;
use crate::tile::Recipe;

fields! {
    struct CorrelationsCall<'a> {
        #[stored] means: Recipe<'a>,
        #[stored] variances: Recipe<'a>,
        counts: Source<'a>,
        depth: &'a [f64],
        genes: Positions,
        cells: Positions,
        dimnames: Option<Value<'a>>,
    }
}

#[extendr]
fn native_correlations(call: Robj) -> List {
    reply(
        &call,
        |CorrelationsCall { means, variances, counts, depth, genes, cells, dimnames }, session| {
            Error::unless(genes.iter().all(|&gene| gene < counts.n_genes()), "genes")?;
            Error::unless(depth.len() == counts.n_cells(), "depth")?;
            means.with_denoiser(&counts, session, |means| {
                variances.with_denoiser(&counts, session, |variances| {
                    let moments = Moments { means, variances, depth };
                    let need = correlations_need(&moments, &genes, cells.len(), session.threads())?;
                    let mut matrix = Buffer::reals(genes.len().pow(2))?;
                    let values = matrix.as_reals();
                    let variation = session.fill(need, values.len(), |progress| {
                        moments.correlate(&genes, &cells, values, progress)
                    })?;
                    let matrix = matrix.into_matrix(genes.len(), genes.len(), dimnames)?;
                    Ok(list!(matrix = matrix, cv = variation).into())
                })
            })
        },
    )
}

extendr_module! {
    mod correlations;
    fn native_correlations;
}
