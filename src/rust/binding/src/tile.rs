//! The one route from a recipe to dense values, for every method and every destination.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::output::{Denoiser, Scale, write_tile};
use limpid_core::{Error, Result};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run;
use crate::{dewakss, mock, posterior};

#[extendr]
fn native_tile(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (recipe, counts) = (call.nested("recipe")?, call.counts("counts")?);
        let write = |denoiser: &dyn Denoiser| tile(&call, &recipe, &counts, denoiser);
        match recipe.text("method")? {
            "posterior" => write(&posterior::denoiser(&recipe, &counts)?),
            "dewakss" => write(&dewakss::denoiser(&recipe, &counts, &recipe.counts("graph")?)?),
            "truth" => write(&mock::read_expression(&recipe)?),
            _ => Err(Error::Invalid("method").into()),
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
}
