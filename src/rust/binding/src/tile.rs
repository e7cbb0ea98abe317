//! The one route from a recipe to dense values, for every method and every destination.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::heldout::{Prediction, Score, score};
use limpid_core::output::{Denoiser, Scale, write_tile};
use limpid_core::{Error, Result};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run;
use crate::{dewakss, local, mock, network, posterior};

/// Runs `work` on the denoiser that `call$recipe` and `call$counts` stand for.
fn with_denoiser(
    call: &Fields,
    work: impl FnOnce(&Fields, &dyn Counts, &dyn Denoiser) -> Outcome<Robj>,
) -> Outcome<Robj> {
    let (recipe, counts) = (call.nested("recipe")?, call.counts("counts")?);
    let write = |denoiser: &dyn Denoiser| work(&recipe, &counts, denoiser);
    match recipe.text("method")? {
        "local" => local::with_denoiser(&recipe, &counts, write),
        "posterior" => write(&posterior::denoiser(&recipe, &counts)?),
        "dewakss" => write(&dewakss::denoiser(&recipe, &counts, &recipe.counts("graph")?)?),
        "decipher" | "vae" => write(&network::denoiser(&recipe, &counts)?),
        "truth" => write(&mock::read_expression(&recipe)?),
        _ => Err(Error::Invalid("method").into()),
    }
}

#[extendr]
fn native_tile(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        with_denoiser(&call, |recipe, counts, denoiser| tile(&call, recipe, counts, denoiser))
    })
}

#[extendr]
fn native_score(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (held_out, expected) = (call.counts("heldOut")?, call.reals("expected")?);
        let judge = |prediction: Prediction<'_>| {
            let scores = run(&call, |progress| score(&prediction, &held_out, expected, progress))?;
            let each = |get: fn(&Score) -> f64| scores.iter().map(get).collect::<Vec<_>>();
            let (loss, squares) = (each(|cell| cell.loss), each(|cell| cell.squared_log_error));
            Ok(list!(loss = loss, squaredLogError = squares).into())
        };
        if let Some(values) = call.optional("profile", Fields::reals)? {
            judge(Prediction::Profile(values))
        } else if let Some(values) = call.optional("dense", Fields::table)? {
            judge(Prediction::Dense(values))
        } else if let Some(values) = call.optional("sparse", Fields::counts)? {
            judge(Prediction::Sparse(&values))
        } else {
            with_denoiser(&call, |_, _, denoiser| judge(Prediction::Denoiser(denoiser)))
        }
    })
}

fn tile(
    call: &Fields,
    recipe: &Fields,
    counts: &dyn Counts,
    denoiser: &dyn Denoiser,
) -> Outcome<Robj> {
    let within = |name: &'static str, len: usize| -> Result<Vec<usize>> {
        let indices = call.indices(name)?;
        Error::unless(indices.iter().all(|&index| index < len), name).map(|()| indices)
    };
    let (genes, cells) = (within("genes", counts.n_genes())?, within("cells", counts.n_cells())?);
    let scale = match recipe.optional("logBase", Fields::number)? {
        Some(base) => Scale::Log { base, size_factors: recipe.reals("sizeFactors")? },
        None => Scale::Linear,
    };
    let mut tile = Buffer::reals(genes.len() * cells.len())?;
    let values = tile.as_reals();
    run(call, |progress| write_tile(denoiser, scale, &genes, &cells, values, progress))?;
    tile.into_matrix(genes.len(), cells.len(), call.find("dimnames"))
}

extendr_module! {
    mod tile;
    fn native_tile;
    fn native_score;
}
