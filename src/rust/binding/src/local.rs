//! The local method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::Result;
use limpid_core::counts::{CellSubset, Counts};
use limpid_core::graph::GraphView;
use limpid_core::local::{
    Block, Corrections, Embedding, Fold, Groups, Level, Local, Neighborhoods, Options, Prior,
    Program, Raises, fit, fit_need,
};
use limpid_core::output::{Denoiser, Quantity};

use crate::allocate::{Buffer, columns_of, slots_of};
use crate::failure::Outcome;
use crate::fields::{Levels, Positions, Table, Unused, fields, required};
use crate::reply::reply;
use crate::request::Asked;
use crate::source::BlockOfCells;

fields! {
    struct FitCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        depth: &'a [f64],
        // The numbers of near and of wide neighbours.
        others: Vec<usize>,
        group: Option<Levels>,
        second_group: Option<Levels>,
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
        corrections: Option<StoredCorrections<'a>>,
        repeats: Option<Repeats>,
        _others: Unused<'a>,
        _programs: Unused<'a>,
        _near_repeats: Unused<'a>,
    }

    pub struct Repeats {
        cells: Positions,
        // Their positions among the fitted cells.
        originals: Positions,
    }

    pub struct StoredCorrections<'a> {
        shape: &'a [f64],
        is_counted: &'a [u32],
        groups: Option<StoredGroups<'a>>,
        curves: &'a [f64],
        raises: StoredRaises<'a>,
    }

    pub struct StoredGroups<'a> {
        samples: &'a [u32],
        states: &'a [u32],
        levels: Vec<StoredLevel<'a>>,
    }

    pub struct StoredLevel<'a> {
        classes: &'a [u32],
        states: usize,
        depths: &'a [f64],
        genes: &'a [u32],
        strengths: &'a [f64],
        sums: &'a [f64],
    }

    pub struct StoredRaises<'a> {
        cells: &'a [u32],
        genes: &'a [u32],
        factors: &'a [f64],
    }

    pub struct StoredFold<'a> {
        near: GraphView<'a>,
        wide: &'a [u32],
        basis: Table<'a>,
    }
}

#[extendr]
fn native_fit_local(call: Robj) -> List {
    reply(&call, |call: FitCall, session| {
        let FitCall { block, depth, others, embedding, folds, pcs, embedded, .. } = call;
        let groups = [call.group, call.second_group].into_iter().flatten();
        let groups = &groups.map(|labels| labels.0).collect::<Vec<_>>();
        let embedding = match embedding {
            Some(points) => Embedding::Given(points.reversed_axes()),
            None => Embedding::Residuals { folds, pcs, genes: embedded.as_deref() },
        };
        let neighbors: [usize; 2] = required(others.try_into().ok(), "others")?;
        let options =
            Options { depth, embedding, neighbors, groups, exact_cells: session.exact_cells() };
        let counts = block.counts()?;
        let fit = session.run(fit_need(&session.size(&counts)?, &options), |progress| {
            fit(&counts, &options, progress)
        })?;

        let folds = fit.folds.into_iter().map(|fold| {
            let wide = Buffer::of_codes(&fold.wide)?.into_matrix(
                neighbors[1],
                fold.basis.nrows(),
                None,
            )?;
            Ok(list!(near = slots_of(&fold.near)?, wide = wide, basis = columns_of(&fold.basis)?))
        });
        Ok(list!(
            shares = fit.shares,
            folds = List::from_values(folds.collect::<Outcome<Vec<List>>>()?),
            foldOf = codes_of(&fit.fold_of)?,
            slopes = columns_of(&fit.slopes)?,
            coefficients = columns_of(&fit.coefficients)?,
            shape = fit.shapes,
            corrections = list_corrections(&fit.corrections)?,
            programs = List::from_values(fit.programs.iter().map(list_program)),
            nearRepeats = fit.near_repeats
        )
        .into())
    })
}

fn codes_of(codes: &[u32]) -> Outcome<Robj> {
    Ok(Buffer::of_codes(codes)?.into_vector())
}

fn reals_of(values: &[f64]) -> Outcome<Robj> {
    Ok(Buffer::of_reals(values)?.into_vector())
}

fn list_program(Program { score, fold, cells, genes }: &Program) -> List {
    let positions = |all: &[usize]| all.iter().map(|&at| at as i32 + 1).collect::<Vec<_>>();
    list!(score = *score, fold = *fold, cells = positions(cells), genes = positions(genes))
}

fn list_corrections(all: &Corrections<'_>) -> Outcome<List> {
    let list_level = |level: &Level<'_>| {
        Ok(list!(
            classes = codes_of(&level.classes)?,
            states = level.states as i32,
            depths = reals_of(&level.depths)?,
            genes = codes_of(&level.genes)?,
            strengths = reals_of(&level.strengths)?,
            sums = reals_of(&level.sums)?
        ))
    };
    let groups: Robj = match &all.groups {
        None => ().into(),
        Some(Groups { samples, states, levels }) => list!(
            samples = codes_of(samples)?,
            states = codes_of(states)?,
            levels = List::from_values(levels.iter().map(list_level).collect::<Outcome<Vec<_>>>()?)
        )
        .into(),
    };
    let Raises { cells, genes, factors } = &all.raises;
    Ok(list!(
        shape = reals_of(&all.shapes)?,
        isCounted = codes_of(&all.is_counted)?,
        groups = groups,
        curves = reals_of(&all.curves)?,
        raises =
            list!(cells = codes_of(cells)?, genes = codes_of(genes)?, factors = reals_of(factors)?)
    ))
}

impl<'a> StoredCorrections<'a> {
    fn borrow(&self) -> Corrections<'a> {
        let level = |level: &StoredLevel<'a>| Level {
            classes: level.classes.into(),
            states: level.states,
            depths: level.depths.into(),
            genes: level.genes.into(),
            strengths: level.strengths.into(),
            sums: level.sums.into(),
        };
        let groups = self.groups.as_ref().map(|groups| Groups {
            samples: groups.samples.into(),
            states: groups.states.into(),
            levels: groups.levels.iter().map(level).collect(),
        });
        let StoredRaises { cells, genes, factors } = self.raises;
        Corrections {
            shapes: self.shape.into(),
            is_counted: self.is_counted.into(),
            groups,
            curves: self.curves.into(),
            raises: Raises { cells: cells.into(), genes: genes.into(), factors: factors.into() },
        }
    }
}

impl StoredBlock<'_> {
    fn neighborhoods<'a>(&'a self, counts: &'a dyn Counts) -> Neighborhoods<'a> {
        let folds = self.folds.iter().map(|fold| Fold {
            near: fold.near,
            wide: fold.wide,
            basis: fold.basis.view(),
        });
        Neighborhoods {
            counts,
            shares: self.shares,
            folds: folds.collect(),
            fold_of: self.fold_of,
            slopes: self.slopes.view(),
        }
    }

    fn borrow<'s, 'a>(
        &'a self,
        (neighborhoods, corrections): &'s (Neighborhoods<'a>, Option<Corrections<'a>>),
    ) -> Block<'s, 'a> {
        let coefficients = self.coefficients.as_slice().unwrap_or_default();
        let prior = Prior {
            neighborhoods,
            coefficients,
            shapes: self.shape,
            corrections: corrections.as_ref(),
        };
        let repeats = self
            .repeats
            .iter()
            .flat_map(|all| all.cells.iter().copied().zip(all.originals.iter().copied()));
        Block { cells: &self.cells, repeats: repeats.collect(), prior }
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
        let parts = self.blocks.iter().zip(&subsets).map(|(block, counts)| {
            (block.neighborhoods(counts), block.corrections.as_ref().map(StoredCorrections::borrow))
        });
        let parts: Vec<_> = parts.collect();
        let blocks = self.blocks.iter().zip(&parts).map(|(block, parts)| block.borrow(parts));
        let capture = self.capture.unwrap_or_default();
        let quantity = if capture.is_empty() { Quantity::Counts } else { Quantity::Molecules };
        let request = self.asked.request(quantity, self.asked.summary);
        work(&Local::new(counts, blocks.collect(), capture, request)?)
    }
}

extendr_module! {
    mod local;
    fn native_fit_local;
}
