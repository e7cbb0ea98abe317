//! The local method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::Result;
use limpid_core::counts::{CellSubset, Counts};
use limpid_core::graph::GraphView;
use limpid_core::local::{Embedding, Fold, Local, Neighborhoods, Options, Prior, fit, fit_need};
use limpid_core::output::{Denoiser, Quantity};

use crate::allocate::{Buffer, columns_of, slots_of};
use crate::failure::Outcome;
use crate::fields::{Positions, Table, Unused, fields, required};
use crate::reply::reply;
use crate::request::Asked;
use crate::source::BlockOfCells;

fields! {
    struct FitCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        depth: &'a [f64],
        // The numbers of near and of wide neighbours.
        others: Vec<usize>,
        // Takes the place of the three after it.
        embedding: Option<Table<'a>>,
        folds: usize,
        pcs: usize,
        embedded: Option<Vec<bool>>,
    }

    pub struct Recipe<'a> {
        blocks: Vec<StoredBlock<'a>>,
        // Given if molecules are wanted, and not counts.
        capture: Option<&'a [f64]>,
        #[flat] asked: Asked,
    }

    pub struct StoredBlock<'a> {
        cells: Positions,
        shares: &'a [f64],
        folds: Vec<StoredFold<'a>>,
        fold_of: &'a [u32],
        slopes: Table<'a>,
        coefficients: Table<'a>,
        shape: &'a [f64],
        _others: Unused<'a>,
    }

    pub struct StoredFold<'a> {
        near: GraphView<'a>,
        wide: &'a [u32],
        basis: Table<'a>,
    }
}

#[extendr]
fn native_fit_local(call: Robj) -> List {
    reply(&call, |FitCall { block, depth, others, embedding, folds, pcs, embedded }, session| {
        let embedding = match embedding {
            Some(points) => Embedding::Given(points.reversed_axes()),
            None => Embedding::Residuals { folds, pcs, genes: embedded.as_deref() },
        };
        let neighbors: [usize; 2] = required(others.try_into().ok(), "others")?;
        let options = Options { depth, embedding, neighbors, exact_cells: session.exact_cells() };
        let counts = block.counts()?;
        let fit = session.run(fit_need(&session.size(&counts)?, &options), |progress| {
            fit(&counts, &options, progress)
        })?;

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

impl StoredBlock<'_> {
    fn prior<'a>(&'a self, counts: &'a dyn Counts) -> Prior<'a> {
        let folds = self.folds.iter().map(|fold| Fold {
            near: fold.near,
            wide: fold.wide,
            basis: fold.basis.view(),
        });
        let neighborhoods = Neighborhoods {
            counts,
            shares: self.shares,
            folds: folds.collect(),
            fold_of: self.fold_of,
            slopes: self.slopes.view(),
        };
        Prior {
            cells: &self.cells,
            neighborhoods,
            coefficients: self.coefficients.view(),
            shapes: self.shape,
        }
    }
}

impl Recipe<'_> {
    pub fn with_denoiser(
        &self,
        counts: &dyn Counts,
        work: impl FnOnce(&dyn Denoiser) -> Outcome<Robj>,
    ) -> Outcome<Robj> {
        let subsets = self.blocks.iter().map(|block| CellSubset::new(counts, &block.cells));
        let subsets = subsets.collect::<Result<Vec<_>>>()?;
        let priors = self.blocks.iter().zip(&subsets).map(|(block, counts)| block.prior(counts));
        let capture = self.capture.unwrap_or_default();
        let quantity = if capture.is_empty() { Quantity::Counts } else { Quantity::Molecules };
        let request = self.asked.request(quantity, self.asked.summary);
        work(&Local::new(counts, priors.collect(), capture, request)?)
    }
}

extendr_module! {
    mod local;
    fn native_fit_local;
}
