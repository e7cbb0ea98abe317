//! Passes over the counts that belong to no one method.

use extendr_api::prelude::*;
use limpid_core::counts::{Csc, Rewrite, Tally, gene_totals, rewrite, survey, survey_need};
use limpid_core::memory::Need;

use crate::allocate::Buffer;
use crate::failure::{Failure, Outcome};
use crate::fields::{Fields, Named, fields};
use crate::reply::reply;
use crate::source::Source;

fields! {
    struct SurveyCall<'a> {
        counts: Source<'a>,
    }

    struct RewriteCall<'a> {
        counts: Csc<'a>,
        // How many entries `counts` has, and how many cells of the whole matrix come before it.
        stored: usize,
        cells_before: usize,
        #[flat] rule: Rewrite<'a>,
    }
}

impl<'a> Fields<'a> for Rewrite<'a> {
    fn take(list: &mut Named<'a>) -> Outcome<Self> {
        Ok(match list.field("rule")? {
            "round" => Self::Round { seed: list.field("seed")? },
            "thin" => Self::Thin {
                share: list.field("share")?,
                seed: list.field("seed")?,
                molecules: list.field("molecules")?,
            },
            "freemanTukey" => Self::FreemanTukey { factors: list.field("factors")? },
            _ => return Err(Failure::unfit("rule")),
        })
    }
}

fn tally(Tally { count, first }: Tally) -> List {
    let (gene, cell) = first.map_or((0, 0), |(gene, cell)| (gene as i32 + 1, cell as i32 + 1));
    list!(count = count as f64, gene = gene, cell = cell)
}

#[extendr]
fn native_survey(call: Robj) -> List {
    reply(&call, |SurveyCall { counts }, session| {
        let (found, gene_totals) = session.run(survey_need(&counts), |progress| {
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
    reply(&call, |RewriteCall { counts, stored, cells_before, rule }, session| {
        let mut rewritten = Buffer::reals(stored)?;
        let values = rewritten.as_reals();
        session.fill(Need::default(), stored, |progress| {
            rewrite(&counts, cells_before, rule, values, progress)
        })?;
        Ok(rewritten.into_vector())
    })
}

extendr_module! {
    mod counts;
    fn native_survey;
    fn native_rewrite;
}
