//! Sums of a stored result and of its counts over groups of cells, a tile at a time.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::group_sums::{SUMS, Tile, Transform, add_group_sums, group_sums_need};

use crate::allocate::Buffer;
use crate::failure::{Failure, Outcome};
use crate::fields::{Fields, Named, Positions, Table, fields};
use crate::reply::reply;
use crate::source::Source;

fields! {
    struct SumsCall<'a> {
        values: Table<'a>,
        #[flat] transform: Transform,
        counts: Source<'a>,
        genes: Positions,
        cells: Positions,
        groups: Positions,
        n_groups: usize,
        count_factors: &'a [f64],
        value_factors: &'a [f64],
        // Those of the earlier cells.
        sums: Option<&'a [f64]>,
    }
}

impl Fields<'_> for Transform {
    fn take(list: &mut Named<'_>) -> Outcome<Self> {
        Ok(match list.field("transform")? {
            "none" => Self::None,
            "log" => Self::Log { base: list.field("logBase")? },
            "freemanTukey" => Self::FreemanTukey,
            _ => return Err(Failure::unfit("transform")),
        })
    }
}

#[extendr]
fn native_group_sums(call: Robj) -> List {
    reply(&call, |call: SumsCall, session| {
        let tile = Tile {
            values: call.values.view(),
            transform: call.transform,
            counts: &call.counts,
            genes: &call.genes,
            cells: &call.cells,
            groups: &call.groups,
            count_factors: call.count_factors,
            value_factors: call.value_factors,
        };
        let len = (tile.genes.len() * SUMS).saturating_mul(call.n_groups);
        Error::unless(call.sums.is_none_or(|earlier| earlier.len() == len), "sums")?;
        let need = group_sums_need(&session.size(&call.counts)?, &tile, call.n_groups);
        let mut buffer = Buffer::reals(len)?;
        let (sums, earlier) = (buffer.as_reals(), call.sums);
        session.fill(need, len, |progress| {
            match earlier {
                Some(earlier) => sums.copy_from_slice(earlier),
                None => sums.fill(0.0),
            }
            add_group_sums(&tile, sums, progress)
        })?;
        Ok(buffer.into_vector())
    })
}

extendr_module! {
    mod group_sums;
    fn native_group_sums;
}
