//! The contents of R's vectors, read in place.
//!
//! extendr asks for writable memory, so R first copies a vector that it shares behind a wrapper, as it
//! does after a change of attributes.

use std::ffi::{c_int, c_void};

use extendr_api::SEXP;
use extendr_api::prelude::*;

#[expect(improper_ctypes, reason = "a SEXP is an opaque pointer")]
unsafe extern "C" {
    static R_NaString: SEXP;
    fn DATAPTR_RO(vector: SEXP) -> *const c_void;
    fn STRING_ELT(vector: SEXP, index: isize) -> SEXP;
    fn R_CHAR(text: SEXP) -> *const u8;
    fn LENGTH(text: SEXP) -> c_int;
    fn TYPEOF(value: SEXP) -> c_int;
}

/// What R's vectors hold.
///
/// # Safety
/// `fills` may be true only for a vector whose memory is an array of `Self`.
pub unsafe trait Element: Copy {
    fn fills(vector: &Robj) -> bool;
}

// SAFETY: these are R's own layouts.
unsafe impl Element for f64 {
    fn fills(vector: &Robj) -> bool {
        vector.is_real()
    }
}

/// Negative values and `NA` become indices too large for anything, which the core refuses.
unsafe impl Element for u32 {
    fn fills(vector: &Robj) -> bool {
        matches!(vector.rtype(), Rtype::Integers | Rtype::Logicals)
    }
}

unsafe impl Element for u8 {
    fn fills(vector: &Robj) -> bool {
        vector.is_raw()
    }
}

pub fn elements<T: Element>(vector: &Robj) -> Option<&[T]> {
    T::fills(vector).then(|| match vector.len() {
        // R's pointer for an empty vector is not aligned.
        0 => &[][..],
        // SAFETY: the type was checked, `vector` protects the memory, and R never moves it.
        len => unsafe { std::slice::from_raw_parts(DATAPTR_RO(vector.get()).cast(), len) },
    })
}

/// The bytes of each string, in whatever encoding, and `None` for `NA`. Other types have no strings.
pub fn strings(vector: &Robj) -> impl Iterator<Item = Option<&[u8]>> {
    let len = if vector.is_string() { vector.len() } else { 0 };
    // SAFETY: the type and the index were checked, and `vector` protects its strings.
    (0..len).map(|index| unsafe {
        let text = STRING_ELT(vector.get(), index as isize);
        (text != R_NaString)
            .then(|| std::slice::from_raw_parts(R_CHAR(text), LENGTH(text) as usize))
    })
}

/// R's number for the type, which its saved format fixes.
pub fn type_code(value: &Robj) -> u64 {
    // SAFETY: every R value has a type.
    unsafe { TYPEOF(value.get()) as u64 }
}
