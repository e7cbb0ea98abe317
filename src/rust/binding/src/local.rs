//! The local method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::counts::{CellSubset, Counts};
use limpid_core::local::{Embedding, Fold, GRAPHS, Local, Neighborhoods, Options, Prior, fit};
use limpid_core::output::Denoiser;
use limpid_core::posterior::{Quantity, Request, Summary};
use limpid_core::{Error, Result};

use crate::allocate::{columns_of, slots_of};
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run_on_block;

const GRAPH_NAMES: [&str; GRAPHS] = ["near", "wide"];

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
        let sizes: [u32; GRAPHS] =
            call.codes("others")?.try_into().map_err(|_| Error::Invalid("others"))?;
        let neighbors = sizes.map(|others| others as usize);
        let options = Options { depth: call.reals("depth")?, embedding, neighbors };
        let fit = run_on_block(&call, |counts, progress| fit(counts, &options, progress))?;

        let folds = fit.folds.into_iter().map(|(graphs, basis)| {
            let graphs = graphs.into_iter().map(|graph| slots_of(&graph));
            let graphs = graphs.collect::<Outcome<Vec<List>>>()?;
            let graphs =
                List::from_pairs(GRAPH_NAMES.into_iter().zip(graphs.into_iter().map(Robj::from)));
            Ok(list!(graphs = graphs, basis = columns_of(&basis)?))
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
    /// Each fold, and its graphs.
    folds: Vec<(Fields, Fields)>,
}

impl Block {
    fn new(fields: Fields) -> Result<Self> {
        let with_graphs = |fold: Fields| fold.nested("graphs").map(|graphs| (fold, graphs));
        let folds = fields.nested("folds")?.each().map(with_graphs).collect::<Result<_>>()?;
        Ok(Self { cells: fields.indices("cells")?, folds, fields })
    }

    fn prior<'a>(&'a self, counts: &'a dyn Counts) -> Result<Prior<'a>> {
        let folds = self.folds.iter().map(|(fold, graphs)| {
            let graphs = GRAPH_NAMES.iter().map(|name| graphs.counts(name));
            let graphs = graphs.collect::<Result<Vec<_>>>()?.try_into().expect("one for each name");
            Ok(Fold { graphs, basis: fold.table("basis")? })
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
    let summary = match recipe.text("summary")? {
        "mean" => Summary::Mean,
        "variance" => Summary::Variance,
        "mode" => Summary::Mode,
        _ => Summary::Sample,
    };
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
