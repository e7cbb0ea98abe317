//! Passes over the counts that belong to no one method.

use extendr_api::prelude::*;
use limpid_core::counts::{Rewrite, Tally, gene_totals, rewrite, survey};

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
            cellKeys = found.cell_keys,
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
fn native_rewrite(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let rule = match call.text("rule")? {
            "round" => Rewrite::Round { seed: call.seed("seed")? },
            "thin" => Rewrite::Thin {
                share: call.number("share")?,
                seed: call.seed("seed")?,
                molecules: call.size("molecules")?,
            },
            _ => Rewrite::FreemanTukey { factors: call.reals("factors")? },
        };
        let (counts, mut rewritten) =
            (call.sparse("counts")?, Buffer::reals(call.size("stored")?)?);
        let (values, first_cell) = (rewritten.as_reals(), call.size("cellsBefore")?);
        run(&call, |progress| rewrite(&counts, first_cell, rule, values, progress))?;
        Ok(rewritten.into_vector())
    })
}

extendr_module! {
    mod counts;
    fn native_survey;
    fn native_rewrite;
}
