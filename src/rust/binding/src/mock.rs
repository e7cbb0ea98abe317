//! The simulation behind `mockCells()`.

use extendr_api::prelude::*;
use limpid_core::mock::{Expression, MockOptions, draw_population};
use limpid_core::{Error, Result};

use crate::allocate::{Buffer, columns_of};
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

pub fn read_expression(population: &Fields) -> Result<Expression<'_>> {
    Ok(Expression {
        profiles: population.table("profiles")?,
        batch: population.table("batch")?,
        cell_type: population.codes("cellType")?,
        position: population.reals("position")?,
        sample: population.codes("sample")?,
        depth: population.reals("depth")?,
        seed: population.seed("seed")?,
    })
}

#[extendr]
fn native_mock_population(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let options = MockOptions {
            n_genes: call.size("nGenes")?,
            n_cells: call.size("nCells")?,
            n_samples: call.size("nSamples")?,
            depth: call.number("depth")?,
            n_disrupted: call.size("nDisrupted")?,
            seed: call.seed("seed")?,
        };
        let population = run(&call, |_| Ok(draw_population(&options)))?;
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
    reply(|| {
        let call = Fields::new(&call);
        let population = call.nested("population")?;
        let expression = read_expression(&population)?;
        let seen = run(&call, |progress| expression.genes_seen(progress.part(0.45)))?;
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
        run(&call, |progress| {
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
