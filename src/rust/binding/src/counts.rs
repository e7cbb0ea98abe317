//! The input check's passes over the counts.

use extendr_api::prelude::*;
use limpid_core::counts::{Tally, gene_totals, round_unbiased, survey};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

fn tally(Tally { count, first }: Tally) -> List {
    let (gene, cell) = first.map_or((0, 0), |(gene, cell)| (gene as i32 + 1, cell as i32 + 1));
    list!(count = count as f64, gene = gene, cell = cell)
}

#[extendr]
fn native_survey(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let counts = call.counts("counts")?;
        let (found, gene_totals) = run(&call, |progress| {
            Ok((survey(&counts, progress.part(0.6))?, gene_totals(&counts, progress.part(0.4))?))
        })?;
        Ok(list!(
            cellTotals = found.cell_totals,
            geneTotals = gene_totals,
            checksum = format!("{:016x}", found.checksum),
            nonZeros = found.non_zeros as f64,
            largest = found.largest,
            notFinite = tally(found.not_finite),
            negative = tally(found.negative),
            fractional = tally(found.fractional),
            nearlyWhole = tally(found.nearly_whole)
        )
        .into())
    })
}

#[extendr]
fn native_round(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, seed) = (call.counts("counts")?, call.seed("seed")?);
        let mut rounded = Buffer::reals(call.size("stored")?)?;
        let values = rounded.as_reals();
        run(&call, |progress| round_unbiased(&counts, seed, values, progress))?;
        Ok(rounded.into_vector())
    })
}

extendr_module! {
    mod counts;
    fn native_survey;
    fn native_round;
}
