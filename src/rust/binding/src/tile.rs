//! The one route from a recipe to dense values, for every method and every destination.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::mock::Truth;
use limpid_core::output::{Denoiser, GeneSelection, Scale, write_tile};
use limpid_core::{Error, Result};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;
use crate::{mock, posterior};

fn denoiser<'a>(
    recipe: &'a Fields,
    counts: &'a dyn Counts,
    selection: &'a GeneSelection,
) -> Result<Box<dyn Denoiser + 'a>> {
    Ok(match recipe.text("method")? {
        "posterior" => Box::new(posterior::denoiser(recipe, counts, selection)?),
        "truth" => {
            Box::new(Truth { expression: mock::read_expression(recipe)?, genes: selection.genes() })
        }
        _ => return Err(Error::Invalid("method")),
    })
}

#[extendr]
fn native_tile(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (recipe, counts, cells) =
            (call.nested("recipe")?, call.counts("counts")?, call.indices("cells")?);
        Error::unless(cells.iter().all(|&cell| cell < counts.n_cells()), "cells")?;
        let selection = GeneSelection::new(call.indices("genes")?, counts.n_genes())?;
        let denoiser = denoiser(&recipe, &counts, &selection)?;
        let scale = match recipe.optional("logBase", Fields::number)? {
            Some(base) => Scale::Log { base, size_factors: recipe.reals("sizeFactors")? },
            None => Scale::Linear,
        };
        let mut tile = Buffer::reals(selection.genes().len() * cells.len())?;
        let (denoiser, values) = (&*denoiser, tile.as_reals());
        run(&call, |progress| write_tile(denoiser, scale, &cells, values, progress))?;
        tile.into_matrix(selection.genes().len(), cells.len(), call.find("dimnames"))
    })
}

extendr_module! {
    mod tile;
    fn native_tile;
}
