//! Counts in a scratch file, which lives as long as R holds its handle.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use extendr_api::prelude::*;
use limpid_core::counts::{Block, Counts, Csc, Store, gather};
use limpid_core::{Error, Result};

use crate::allocate::Buffer;
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

/// Counts, however R holds them.
pub enum Source<'a> {
    Borrowed(Csc<'a>),
    Stored(Arc<Store>),
}

/// A handle that was saved and read back points nowhere.
fn with_store<T>(handle: Robj, work: impl FnOnce(&mut Arc<Store>) -> T) -> Result<T> {
    let mut handle =
        ExternalPtr::<Arc<Store>>::try_from(handle).map_err(|_| Error::Invalid("handle"))?;
    handle.try_addr_mut().map(work).map_err(|_| Error::Invalid("handle"))
}

impl Source<'_> {
    pub fn stored(handle: Robj) -> Result<Self> {
        with_store(handle, |store| Self::Stored(Arc::clone(store)))
    }

    fn inner(&self) -> &dyn Counts {
        match self {
            Self::Borrowed(counts) => counts,
            Self::Stored(counts) => &**counts,
        }
    }
}

impl Counts for Source<'_> {
    fn n_genes(&self) -> usize {
        self.inner().n_genes()
    }

    fn n_cells(&self) -> usize {
        self.inner().n_cells()
    }

    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>> {
        self.inner().read(cells, genes)
    }
}

#[extendr]
fn native_new_store(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let store = Store::create(Path::new(call.text("path")?), call.size("nGenes")?)?;
        Ok(ExternalPtr::new(Arc::new(store)).into())
    })
}

#[extendr]
fn native_append(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, handle) =
            (call.sparse("counts")?, call.find("handle").cloned().unwrap_or_default());
        with_store(handle, |store| {
            let store = Arc::get_mut(store).ok_or(Error::Invalid("handle"))?;
            run(&call, |progress| store.append(&counts, progress)).map(Robj::from)
        })?
    })
}

#[extendr]
fn native_gather(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, genes, cells) =
            (call.counts("counts")?, call.indices("genes")?, call.indices("cells")?);
        let pieces = run(&call, |progress| gather(&counts, &genes, &cells, progress))?;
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
