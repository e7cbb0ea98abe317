//! The DEWAKSS method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::dewakss::{Options, Score, Setting, Start, fit};
use limpid_core::graph::{Kernel, Mode, Normalization, Smoother, from_affinities};
use limpid_core::{Error, Result};

use crate::allocate::{columns_of, slots_of};
use crate::embedding::{read_neighbors, read_search};
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run_on_block;

fn read_normalization(fields: &Fields) -> Result<Normalization<'_>> {
    Ok(Normalization {
        factors: fields.reals("factors")?,
        freeman_tukey: fields.flag("freemanTukey")?,
    })
}

fn read_setting(setting: &Fields) -> Result<Setting> {
    let mode = match setting.text("mode")? {
        "distances" => Mode::Distances { global: setting.text("bandwidth")? == "global" },
        "connectivities" => Mode::Connectivities,
        "unweighted" => Mode::Unweighted,
        _ => return Err(Error::Invalid("mode")),
    };
    let (others, decay, symmetrize) =
        (setting.size("others")?, setting.number("decay")?, setting.flag("symmetrize")?);
    Ok(Setting { pcs: setting.size("pcs")?, kernel: Kernel { others, mode, decay, symmetrize } })
}

#[extendr]
fn native_fit_dewakss(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let settings: Vec<Setting> = call
            .nested("grid")?
            .each()
            .map(|setting| read_setting(&setting))
            .collect::<Result<_>>()?;
        let steps: Option<Vec<usize>> = call
            .optional("steps", Fields::codes)?
            .map(|steps| steps.iter().map(|&steps| steps as usize).collect());
        let graph = call
            .optional("affinities", Fields::counts)?
            .map(|affinities| from_affinities(&affinities))
            .transpose()?;
        let neighbors = call
            .optional("neighbors", Fields::nested)?
            .map(|lists| read_neighbors(&lists))
            .transpose()?;
        let embedded = call.optional("embedded", Fields::marks)?;
        let start = match (&graph, &neighbors, call.optional("embedding", Fields::table)?) {
            (Some(graph), ..) => Start::Graph(graph),
            (_, Some(neighbors), _) => Start::Neighbors(neighbors),
            (.., Some(embedding)) => Start::Embedding(embedding.reversed_axes()),
            _ => Start::Values(embedded.as_deref()),
        };
        let (metric, search) = read_search(&call)?;
        let options = Options {
            normalization: read_normalization(&call)?,
            start,
            metric,
            search,
            settings: &settings,
            steps: steps.as_deref(),
            exhaustive: call.flag("exhaustive")?,
            seed: call.seed("seed")?,
            exact_cells: call.size("exactCells")?,
        };
        let fit = run_on_block(&call, |counts, progress| fit(counts, &options, progress))?;

        let whole = |get: fn(&Score) -> usize| {
            fit.scores.iter().map(|score| get(score) as i32).collect::<Vec<_>>()
        };
        let real = |get: fn(&Score) -> f64| fit.scores.iter().map(get).collect::<Vec<_>>();
        let scores = list!(
            setting = whole(|score| score.setting + 1),
            steps = whole(|score| score.steps),
            mse = real(|score| score.mse),
            se = real(|score| score.se),
            cells = whole(|score| score.cells)
        );
        Ok(list!(
            scores = scores,
            best = fit.best as i32 + 1,
            graph = slots_of(&fit.graph)?,
            powers = fit.powers.as_ref().map_or(Ok(().into()), columns_of)?,
            cellErrors = fit.cell_errors,
            variances = fit.variances
        )
        .into())
    })
}

pub fn denoiser<'a>(
    recipe: &'a Fields,
    counts: &'a dyn Counts,
    graph: &'a dyn Counts,
) -> Result<Smoother<'a>> {
    let (powers, rescale) = (recipe.optional("powers", Fields::table)?, recipe.reals("rescale")?);
    Ok(Smoother { counts, normalization: read_normalization(recipe)?, graph, powers, rescale })
}

extendr_module! {
    mod dewakss;
    fn native_fit_dewakss;
}
