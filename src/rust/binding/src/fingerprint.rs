//! Hashes of R values, by which results are recognised.

use extendr_api::prelude::*;
use limpid_core::fingerprint::{Digest, agrees, column_keys, sign};
use limpid_core::memory::Need;

use crate::allocate::Buffer;
use crate::borrow::Value;
use crate::fields::{Matches, Table, fields};
use crate::reply::reply;

fields! {
    struct DigestCall<'a> {
        value: Value<'a>,
    }

    struct ValuesCall<'a> {
        values: Table<'a>,
    }

    struct AgreesCall<'a> {
        values: Table<'a>,
        // Where each row and column of `values` was in the signed matrix.
        genes: Matches,
        cells: Matches,
        #[stored] bits: Table<'a, u8>,
    }
}

/// Walks with a stack of its own, so that no depth of nesting overflows R's.
fn digest(value: Value<'_>) -> u64 {
    let (mut digest, mut pending) = (Digest::default(), vec![value]);
    while let Some(value) = pending.pop() {
        digest.word(value.kind().into());
        if let Some(values) = value.reals() {
            digest.reals(values);
        } else if let Some(values) = value.integers().or(value.logicals()) {
            digest.integers(values);
        } else if let Some(values) = value.bytes() {
            digest.bytes(values);
        } else if let Some(strings) = value.strings() {
            digest.word(strings.len() as u64);
            strings.for_each(|text| match text {
                Some(bytes) => digest.bytes(bytes),
                None => digest.word(u64::MAX),
            });
        } else if let Some(items) = value.items() {
            digest.word(items.len() as u64);
            pending.extend(items);
        }
    }
    digest.finish()
}

#[extendr]
fn native_digest(call: Robj) -> List {
    reply(&call, |DigestCall { value }, _| Ok(format!("{:016x}", digest(value)).into()))
}

#[extendr]
fn native_row_keys(call: Robj) -> List {
    reply(&call, |ValuesCall { values }, _| Ok(column_keys(values).into()))
}

#[extendr]
fn native_sign(call: Robj) -> List {
    reply(&call, |ValuesCall { values }, session| {
        let (n_cells, width) = (values.nrows(), values.ncols().div_ceil(8));
        let mut bits = Buffer::bytes(n_cells * width)?;
        let bytes = bits.as_bytes();
        let sums = session.run(Need::default(), |progress| sign(values, bytes, progress))?;
        Ok(list!(sums = sums, bits = bits.into_matrix(width, n_cells, None)?).into())
    })
}

#[extendr]
fn native_agrees(call: Robj) -> List {
    reply(&call, |AgreesCall { values, genes, cells, bits }, session| {
        Ok(session
            .run(Need::default(), |progress| agrees(values, &genes.0, &cells.0, bits, progress))?
            .into())
    })
}

extendr_module! {
    mod fingerprint;
    fn native_digest;
    fn native_row_keys;
    fn native_sign;
    fn native_agrees;
}
