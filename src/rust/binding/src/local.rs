//! The local method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::counts::{CellSubset, Counts};
use limpid_core::local::{Embedding, Fold, Local, Neighborhoods, Options, Prior, fit};
use limpid_core::output::Denoiser;
use limpid_core::posterior::{Quantity, Request};
use limpid_core::{Error, Result};

use crate::allocate::{Buffer, columns_of, slots_of};
use crate::posterior::read_summary;
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run_on_block;

#[extendr]
fn native_fit_local(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let genes = call.optional("embedded", Fields::marks)?;
        let embedding = match call.optional("embedding", Fields::table)? {
            Some(points) => Embedding::Given(points.reversed_axes()),
            None => {
                let (folds, pcs) = (call.size("folds")?, call.size("pcs")?);
                Embedding::Residuals { folds, pcs, genes: genes.as_deref() }
            }
        };
        let sizes: [u32; 2] =
            call.codes("others")?.try_into().map_err(|_| Error::Invalid("others"))?;
        let neighbors = sizes.map(|others| others as usize);
        let options = Options {
            depth: call.reals("depth")?,
            embedding,
            neighbors,
            exact_cells: call.size("exactCells")?,
        };
        let fit = run_on_block(&call, |counts, progress| fit(counts, &options, progress))?;

        let folds = fit.folds.into_iter().map(|fold| {
            let mut wide = Buffer::integers(fold.wide.len())?;
            wide.as_codes().copy_from_slice(&fold.wide);
            let wide = wide.into_matrix(neighbors[1], fold.basis.nrows(), None)?;
            Ok(list!(near = slots_of(&fold.near)?, wide = wide, basis = columns_of(&fold.basis)?))
        });
        Ok(list!(
            shares = fit.shares,
            folds = List::from_values(folds.collect::<Outcome<Vec<List>>>()?),
            foldOf = fit.fold_of.iter().map(|&fold| fold as i32).collect::<Vec<_>>(),
            slopes = columns_of(&fit.slopes)?,
            coefficients = columns_of(&fit.coefficients)?,
            shape = fit.shapes
        )
        .into())
    })
}

/// One block's lists, which its prior borrows from.
struct Block {
    fields: Fields,
    cells: Vec<usize>,
    folds: Vec<Fields>,
}

impl Block {
    fn new(fields: Fields) -> Result<Self> {
        let folds = fields.nested("folds")?.each().collect();
        Ok(Self { cells: fields.indices("cells")?, folds, fields })
    }

    fn prior<'a>(&'a self, counts: &'a dyn Counts) -> Result<Prior<'a>> {
        let folds = self.folds.iter().map(|fold| {
            Ok(Fold {
                near: fold.sparse("near")?,
                wide: fold.codes("wide")?,
                basis: fold.table("basis")?,
            })
        });
        let neighborhoods = Neighborhoods {
            counts,
            shares: self.fields.reals("shares")?,
            folds: folds.collect::<Result<_>>()?,
            fold_of: self.fields.codes("foldOf")?,
            slopes: self.fields.table("slopes")?,
        };
        Ok(Prior {
            cells: &self.cells,
            neighborhoods,
            coefficients: self.fields.table("coefficients")?,
            shapes: self.fields.reals("shape")?,
        })
    }
}

pub fn with_denoiser(
    recipe: &Fields,
    counts: &dyn Counts,
    work: impl FnOnce(&dyn Denoiser) -> Outcome<Robj>,
) -> Outcome<Robj> {
    let blocks = recipe.nested("blocks")?.each().map(Block::new).collect::<Result<Vec<_>>>()?;
    let subsets = blocks.iter().map(|block| CellSubset::new(counts, &block.cells));
    let subsets = subsets.collect::<Result<Vec<_>>>()?;
    let priors = blocks.iter().zip(&subsets).map(|(block, counts)| block.prior(counts));
    let capture = recipe.optional("capture", Fields::reals)?.unwrap_or_default();
    let summary = read_summary(recipe, "summary")?;
    let request = Request {
        quantity: if capture.is_empty() { Quantity::Counts } else { Quantity::Molecules },
        summary,
        zero_summary: summary,
        seed: recipe.optional("seed", Fields::seed)?.unwrap_or_default(),
        draw: recipe.size("draw")?,
    };
    work(&Local::new(counts, priors.collect::<Result<_>>()?, capture, request)?)
}

extendr_module! {
    mod local;
    fn native_fit_local;
}
