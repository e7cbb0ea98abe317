//! R's values, read in place. Views are taken on R's thread; workers see only the slices.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use extendr_api::SEXP;
use extendr_api::prelude::*;

#[expect(improper_ctypes, reason = "a SEXP is an opaque pointer")]
unsafe extern "C" {
    static R_NaString: SEXP;
    fn TYPEOF(value: SEXP) -> c_int;
    fn XLENGTH(vector: SEXP) -> isize;
    fn DATAPTR_RO(vector: SEXP) -> *const c_void;
    fn VECTOR_ELT(list: SEXP, index: isize) -> SEXP;
    fn STRING_ELT(vector: SEXP, index: isize) -> SEXP;
    fn R_CHAR(text: SEXP) -> *const u8;
}

/// R's numbers for its types, which its saved format fixes.
pub mod kind {
    pub const NULL: u32 = 0;
    pub const LOGICAL: u32 = 10;
    pub const INTEGER: u32 = 13;
    pub const REAL: u32 = 14;
    pub const STRING: u32 = 16;
    pub const LIST: u32 = 19;
    pub const RAW: u32 = 24;
}

/// A value within the argument of a call. R protects it for as long as that, and never moves it.
#[derive(Clone, Copy)]
pub struct Value<'a>(SEXP, PhantomData<&'a Robj>);

impl<'a> Value<'a> {
    pub fn new(argument: &'a Robj) -> Self {
        // SAFETY: the pointer cannot outlive `argument`.
        Self(unsafe { argument.get() }, PhantomData)
    }

    pub fn null() -> Self {
        // SAFETY: `NULL` lives for ever.
        Self(unsafe { Robj::from(()).get() }, PhantomData)
    }

    pub fn robj(self) -> Robj {
        // SAFETY: the value is alive.
        unsafe { Robj::from_sexp(self.0) }
    }

    pub fn kind(self) -> u32 {
        // SAFETY: every value has a type.
        unsafe { TYPEOF(self.0) as u32 }
    }

    /// Only for attributes that R stores as they are, unlike row names.
    pub fn attribute(self, name: &str) -> Option<Self> {
        // SAFETY: the attribute lives as long as its owner.
        self.robj().get_attrib(name).map(|value| Self(unsafe { value.get() }, PhantomData))
    }

    pub fn reals(self) -> Option<&'a [f64]> {
        // SAFETY: here and below, the element is that of R's type.
        unsafe { self.elements(kind::REAL) }
    }

    /// Negative values and `NA` become indices too large for anything, which the core refuses.
    pub fn integers(self) -> Option<&'a [u32]> {
        unsafe { self.elements(kind::INTEGER) }
    }

    pub fn logicals(self) -> Option<&'a [u32]> {
        unsafe { self.elements(kind::LOGICAL) }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        unsafe { self.elements(kind::RAW) }
    }

    pub fn items(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        // SAFETY: the type and the index are checked, and a list protects its items.
        let item = move |index| Self(unsafe { VECTOR_ELT(self.0, index as isize) }, PhantomData);
        Some((0..self.len(kind::LIST)?).map(item))
    }

    /// The bytes of each string, in whatever encoding, and `None` for `NA`.
    pub fn strings(self) -> Option<impl ExactSizeIterator<Item = Option<&'a [u8]>>> {
        // SAFETY: the type and the index are checked, and a vector protects its strings.
        let string = move |index| unsafe {
            let text = STRING_ELT(self.0, index as isize);
            (text != R_NaString)
                .then(|| std::slice::from_raw_parts(R_CHAR(text), XLENGTH(text) as usize))
        };
        Some((0..self.len(kind::STRING)?).map(string))
    }

    fn len(self, kind: u32) -> Option<usize> {
        // SAFETY: only kinds of vector are asked for.
        (self.kind() == kind).then(|| unsafe { XLENGTH(self.0) } as usize)
    }

    /// extendr asks for writable memory, for which R copies a vector that it shares behind a wrapper, as
    /// it does after a change of attributes.
    unsafe fn elements<T>(self, kind: u32) -> Option<&'a [T]> {
        Some(match self.len(kind)? {
            // R's pointer for an empty vector is not aligned.
            0 => &[],
            // SAFETY: the caller vouches that this kind of vector holds `T`.
            len => unsafe { std::slice::from_raw_parts(DATAPTR_RO(self.0).cast(), len) },
        })
    }
}
