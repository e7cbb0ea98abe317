//! Writes counts to a scratch file, and reads any counts back as the slots of a dgCMatrix.

use std::path::Path;
use std::sync::Arc;

use extendr_api::prelude::*;
use limpid_core::counts::{CellSubset, Csc, Store, gather, gather_need};
use limpid_core::memory::Need;

use crate::allocate::Buffer;
use crate::fields::{Positions, fields, required};
use crate::reply::reply;
use crate::source::{Handle, Source};

fields! {
    struct NewStoreCall<'a> {
        path: &'a str,
        n_genes: usize,
    }

    struct AppendCall<'a> {
        handle: Handle,
        counts: Csc<'a>,
    }

    struct GatherCall<'a> {
        counts: Source<'a>,
        genes: Positions,
        cells: Positions,
    }
}

#[extendr]
fn native_new_store(call: Robj) -> List {
    reply(&call, |NewStoreCall { path, n_genes }, _| {
        Ok(Handle::new(Arc::new(Store::create(Path::new(path), n_genes)?)).into())
    })
}

#[extendr]
fn native_append(call: Robj) -> List {
    reply(&call, |AppendCall { mut handle, counts }, session| {
        let store = required(Arc::get_mut(&mut handle), "handle")?;
        session.run(Need::default(), |progress| store.append(&counts, progress)).map(Robj::from)
    })
}

#[extendr]
fn native_gather(call: Robj) -> List {
    reply(&call, |GatherCall { counts, genes, cells }, session| {
        let need = gather_need(&session.size(&CellSubset::new(&counts, &cells)?)?, &genes);
        let pieces = session.run(need, |progress| gather(&counts, &genes, &cells, progress))?;
        let len = pieces.iter().map(|piece| piece.rows.len()).sum();
        let (mut rows, mut values, mut lengths) =
            (Buffer::integers(len)?, Buffer::reals(len)?, Vec::new());
        let mut start = 0;
        for piece in pieces {
            let span = start..start + piece.rows.len();
            rows.as_codes()[span.clone()].copy_from_slice(&piece.rows);
            values.as_reals()[span.clone()].copy_from_slice(&piece.values);
            lengths.extend(piece.lengths.into_iter().map(f64::from));
            start = span.end;
        }
        Ok(list!(i = rows.into_vector(), x = values.into_vector(), lengths = lengths).into())
    })
}

extendr_module! {
    mod store;
    fn native_new_store;
    fn native_append;
    fn native_gather;
}
