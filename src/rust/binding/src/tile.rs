//! The one route from a recipe to dense values, for every method and every destination.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::counts::Counts;
use limpid_core::heldout::{Prediction, Score, score, score_need};
use limpid_core::memory::Need;
use limpid_core::output::{Adjusted, CellFactors, Denoiser, Scale, tile_need, write_tile};

use crate::allocate::Buffer;
use crate::borrow::Value;
use crate::failure::{Failure, Outcome};
use crate::fields::{Fields, Named, Positions, Table, fields, required};
use crate::reply::reply;
use crate::session::Session;
use crate::source::Source;
use crate::{dewakss, local, mock, network, posterior};

fields! {
    /// Lazy assays are saved with their recipes, so no field of one may change, at any depth,
    /// and a new one must be optional.
    pub struct Recipe<'a> {
        #[flat] method: Method<'a>,
        // Applied before the log. They take molecules back to reads.
        cell_factors: Option<&'a [f64]>,
        log_base: Option<f64>,
        size_factors: Option<&'a [f64]>,
    }

    struct TileCall<'a> {
        #[stored] recipe: Recipe<'a>,
        #[stored] counts: Source<'a>,
        #[stored] genes: Positions,
        cells: Positions,
        dimnames: Option<Value<'a>>,
    }

    struct ScoreCall<'a> {
        held_out: Source<'a>,
        expected: &'a [f64],
        // The prediction is one of these three, or a recipe with its counts.
        profile: Option<&'a [f64]>,
        dense: Option<Table<'a>>,
        sparse: Option<Source<'a>>,
        recipe: Option<Recipe<'a>>,
        counts: Option<Source<'a>>,
    }
}

pub enum Method<'a> {
    Local(local::Recipe<'a>),
    Posterior(posterior::Recipe<'a>),
    Dewakss(dewakss::Recipe<'a>),
    Network(network::Recipe<'a>),
    Truth(mock::Recipe<'a>),
}

impl<'a> Fields<'a> for Method<'a> {
    fn take(list: &mut Named<'a>) -> Outcome<Self> {
        match list.field("method")? {
            "local" => Fields::take(list).map(Self::Local),
            "posterior" => Fields::take(list).map(Self::Posterior),
            "dewakss" => Fields::take(list).map(Self::Dewakss),
            "decipher" | "vae" => Fields::take(list).map(Self::Network),
            "truth" => Fields::take(list).map(Self::Truth),
            _ => Err(Failure::unfit("method")),
        }
    }
}

impl Recipe<'_> {
    pub fn with_denoiser(
        &self,
        counts: &dyn Counts,
        session: &Session,
        work: impl FnOnce(&dyn Denoiser) -> Outcome<Robj>,
    ) -> Outcome<Robj> {
        // Denoisers index their cells and genes as they are made.
        session.admit(Need::plain((48 * counts.n_cells() + 8 * counts.n_genes()) as f64), 0)?;
        let work = |denoiser: &dyn Denoiser| {
            work(&Adjusted { denoiser, adjustment: self.cell_factors.map(CellFactors) })
        };
        match &self.method {
            Method::Local(recipe) => recipe.with_denoiser(counts, work),
            Method::Posterior(recipe) => work(&recipe.denoiser(counts)),
            Method::Dewakss(recipe) => recipe.with_denoiser(counts, work),
            Method::Network(recipe) => work(&recipe.denoiser(counts, session)?),
            Method::Truth(recipe) => work(&recipe.expression()),
        }
    }
}

#[extendr]
fn native_tile(call: Robj) -> List {
    reply(&call, |TileCall { recipe, counts, genes, cells, dimnames }, session| {
        Error::unless(genes.iter().all(|&gene| gene < counts.n_genes()), "genes")?;
        Error::unless(cells.iter().all(|&cell| cell < counts.n_cells()), "cells")?;
        let scale = match (recipe.log_base, recipe.size_factors) {
            (Some(base), Some(size_factors)) => Scale::Log { base, size_factors },
            (None, None) => Scale::Linear,
            _ => return Err(Error::Invalid("sizeFactors").into()),
        };
        recipe.with_denoiser(&counts, session, |denoiser| {
            let need = tile_need(denoiser, &genes, cells.len(), session.threads())?;
            let mut tile = Buffer::reals(genes.len() * cells.len())?;
            let values = tile.as_reals();
            session.fill(need, values.len(), |progress| {
                write_tile(denoiser, scale, &genes, &cells, values, progress)
            })?;
            tile.into_matrix(genes.len(), cells.len(), dimnames)
        })
    })
}

#[extendr]
fn native_score(call: Robj) -> List {
    reply(&call, |call: ScoreCall, session| {
        let judge = |prediction: Prediction<'_>| {
            let need = score_need(&prediction, &session.size(&call.held_out)?)?;
            let scores = session.run(need, |progress| {
                score(&prediction, &call.held_out, call.expected, progress)
            })?;
            let each = |get: fn(&Score) -> f64| scores.iter().map(get).collect::<Vec<_>>();
            let (loss, squares) = (each(|cell| cell.loss), each(|cell| cell.squared_log_error));
            Ok(list!(loss = loss, squaredLogError = squares).into())
        };
        match (call.profile, call.dense, &call.sparse, &call.recipe) {
            (Some(values), None, None, None) => judge(Prediction::Profile(values)),
            (None, Some(values), None, None) => judge(Prediction::Dense(values)),
            (None, None, Some(values), None) => judge(Prediction::Sparse(values)),
            (None, None, None, Some(recipe)) => {
                let counts = required(call.counts.as_ref(), "counts")?;
                recipe.with_denoiser(counts, session, |denoiser| {
                    judge(Prediction::Denoiser(denoiser))
                })
            }
            _ => Err(Failure::unfit("recipe")),
        }
    })
}

extendr_module! {
    mod tile;
    fn native_tile;
    fn native_score;
}
