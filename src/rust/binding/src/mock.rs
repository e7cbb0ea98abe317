//! The simulation behind `mockCells()`.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::memory::Need;
use limpid_core::mock::{Expression, MockOptions, draw_population};

use crate::allocate::{Buffer, columns_of};
use crate::fields::{Table, Unused, fields};
use crate::reply::reply;

fields! {
    struct PopulationCall {
        n_genes: usize,
        n_cells: usize,
        n_samples: usize,
        depth: f64,
        n_disrupted: usize,
        seed: u64,
    }

    pub struct Recipe<'a> {
        profiles: Table<'a>,
        batch: Table<'a>,
        cell_type: &'a [u32],
        position: &'a [f64],
        sample: &'a [u32],
        depth: &'a [f64],
        seed: u64,
        _disrupted: Unused<'a>,
        _method: Unused<'a>,
    }

    struct CountsCall<'a> {
        population: Recipe<'a>,
    }
}

impl<'a> Recipe<'a> {
    pub fn expression(&self) -> Expression<'a> {
        let Self { profiles, batch, cell_type, position, sample, depth, seed, .. } = *self;
        Expression { profiles, batch, cell_type, position, sample, depth, seed }
    }
}

#[extendr]
fn native_mock_population(call: Robj) -> List {
    reply(&call, |call: PopulationCall, session| {
        let PopulationCall { n_genes, n_cells, n_samples, depth, n_disrupted, seed } = call;
        let options = MockOptions { n_genes, n_cells, n_samples, depth, n_disrupted, seed };
        let population = session.run(options.need(), |_| Ok(draw_population(&options)))?;
        let codes = |codes: &[u32]| Robj::from(bytemuck::cast_slice::<u32, i32>(codes));
        Ok(list!(
            profiles = columns_of(&population.profiles)?,
            disrupted =
                population.disrupted.iter().map(|&gene| gene as i32 + 1).collect::<Vec<_>>(),
            batch = columns_of(&population.batch)?,
            cellType = codes(&population.cell_type),
            position = population.position,
            sample = codes(&population.sample),
            depth = population.depth
        )
        .into())
    })
}

#[extendr]
fn native_mock_counts(call: Robj) -> List {
    reply(&call, |CountsCall { population }, session| {
        let expression = population.expression();
        let seen = session.run(Need::plain(16.0 * expression.depth.len() as f64), |progress| {
            expression.genes_seen(progress.part(0.45))
        })?;
        let mut offsets = vec![0i32];
        for &len in &seen {
            offsets.push(
                offsets[offsets.len() - 1]
                    .checked_add(len as i32)
                    .ok_or(Error::Invalid("nCells"))?,
            );
        }
        let total = offsets[seen.len()] as usize;
        let (mut genes, mut values) = (Buffer::integers(total)?, Buffer::reals(total)?);
        let slots = (genes.as_codes(), values.as_reals());
        session.fill(Need::plain(48.0 * seen.len() as f64), total + total / 2, |progress| {
            progress.advance(0.45)?;
            expression.write_counts(&seen, slots.0, slots.1, progress.part(0.55))
        })?;
        Ok(list!(p = offsets, i = genes.into_vector(), x = values.into_vector()).into())
    })
}

extendr_module! {
    mod mock;
    fn native_mock_population;
    fn native_mock_counts;
}
