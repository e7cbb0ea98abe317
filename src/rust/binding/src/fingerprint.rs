//! Hashes of R values, by which results are recognised.

use extendr_api::prelude::*;
use limpid_core::fingerprint::{Digest, agrees, column_keys, sign};

use crate::allocate::Buffer;
use crate::borrow::{elements, strings, type_code};
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

/// Walks with a stack of its own, so that no depth of nesting overflows R's.
fn digest(value: Robj) -> u64 {
    let (mut digest, mut pending) = (Digest::default(), vec![value]);
    while let Some(value) = pending.pop() {
        digest.word(type_code(&value));
        if let Some(values) = elements(&value) {
            digest.reals(values);
        } else if let Some(values) = elements(&value) {
            digest.integers(values);
        } else if let Some(values) = elements(&value) {
            digest.bytes(values);
        } else if value.is_string() {
            digest.word(value.len() as u64);
            strings(&value).for_each(|text| match text {
                Some(bytes) => digest.bytes(bytes),
                None => digest.word(u64::MAX),
            });
        } else if let Some(list) = value.as_list().filter(|_| value.rtype() == Rtype::List) {
            digest.word(list.len() as u64);
            pending.extend(list.values());
        }
    }
    digest.finish()
}

#[extendr]
fn native_digest(call: Robj) -> List {
    reply(|| {
        let value = Fields::new(&call).find("value").cloned().unwrap_or_default();
        Ok(format!("{:016x}", digest(value)).into())
    })
}

#[extendr]
fn native_row_keys(call: Robj) -> List {
    reply(|| Ok(column_keys(Fields::new(&call).table("values")?).into()))
}

#[extendr]
fn native_sign(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let values = call.table("values")?;
        let (n_cells, width) = (values.nrows(), values.ncols().div_ceil(8));
        let mut bits = Buffer::bytes(n_cells * width)?;
        let bytes = bits.as_bytes();
        let sums = run(&call, |progress| sign(values, bytes, progress))?;
        Ok(list!(sums = sums, bits = bits.into_matrix(width, n_cells, None)?).into())
    })
}

#[extendr]
fn native_agrees(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let positions = |name| -> limpid_core::Result<Vec<_>> {
            let position = |&at: &u32| (at as i32 != i32::MIN).then(|| at.wrapping_sub(1) as usize);
            Ok(call.codes(name)?.iter().map(position).collect())
        };
        let (genes, cells) = (positions("genes")?, positions("cells")?);
        let (values, bits) = (call.table("values")?, call.matrix("bits")?);
        Ok(run(&call, |progress| agrees(values, &genes, &cells, bits, progress))?.into())
    })
}

extendr_module! {
    mod fingerprint;
    fn native_digest;
    fn native_row_keys;
    fn native_sign;
    fn native_agrees;
}
