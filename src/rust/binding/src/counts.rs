//! Passes over the counts that belong to no one method.

use extendr_api::prelude::*;
use limpid_core::counts::{
    Counts, Csc, Rewrite, Tally, cell_sums, gene_sums, rewrite, survey, survey_need,
};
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

    struct CellSumsCall<'a> {
        counts: Source<'a>,
        genes: Vec<bool>,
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
            "molecules" => Self::Molecules { divisors: list.field("divisors")? },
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
        let (found, by_gene) = session.run(survey_need(&counts), |progress| {
            Ok((survey(&counts, progress.part(0.6))?, gene_sums(&counts, progress.part(0.4))?))
        })?;
        let (gene_totals, gene_non_zeros): (Vec<f64>, Vec<f64>) = by_gene.into_iter().unzip();
        Ok(list!(
            cellTotals = found.cell_totals,
            cellNonZeros = found.cell_non_zeros,
            cellKeys = found.cell_keys,
            geneTotals = gene_totals,
            geneNonZeros = gene_non_zeros,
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
fn native_cell_sums(call: Robj) -> List {
    reply(&call, |CellSumsCall { counts, genes }, session| {
        let need = Need::plain(48.0 * counts.n_cells() as f64);
        let sums = session.run(need, |progress| cell_sums(&counts, &genes, progress))?;
        let (totals, non_zeros): (Vec<f64>, Vec<f64>) = sums.into_iter().unzip();
        Ok(list!(totals = totals, nonZeros = non_zeros).into())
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
    fn native_cell_sums;
    fn native_rewrite;
}
