//! Large results, allocated once by R and filled in place.

use std::ffi::{c_uint, c_void};

use extendr_api::SEXP;
use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::graph::Graph;
use ndarray::Array2;

use crate::borrow::{Value, kind};
use crate::failure::{Failure, Outcome};

#[expect(improper_ctypes, reason = "a SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_allocVector(kind: c_uint, len: isize) -> SEXP;
    fn R_tryCatchError(
        body: unsafe extern "C" fn(*mut c_void) -> SEXP,
        body_data: *mut c_void,
        handler: unsafe extern "C" fn(SEXP, *mut c_void) -> SEXP,
        handler_data: *mut c_void,
    ) -> SEXP;
}

/// An R vector whose contents are arbitrary until they are written. Unlike extendr's constructors it
/// does not touch the memory first, and running out of it is an error value.
pub struct Buffer(Robj);

impl Buffer {
    pub fn reals(len: usize) -> Outcome<Self> {
        let mut buffer = Self::new(kind::REAL, len, size_of::<f64>())?;
        prefer_huge_pages(buffer.as_reals());
        Ok(buffer)
    }

    pub fn integers(len: usize) -> Outcome<Self> {
        let mut buffer = Self::new(kind::INTEGER, len, size_of::<i32>())?;
        prefer_huge_pages(buffer.as_codes());
        Ok(buffer)
    }

    pub fn of_reals(values: &[f64]) -> Outcome<Self> {
        let mut buffer = Self::reals(values.len())?;
        buffer.as_reals().copy_from_slice(values);
        Ok(buffer)
    }

    pub fn of_codes(codes: &[u32]) -> Outcome<Self> {
        let mut buffer = Self::integers(codes.len())?;
        buffer.as_codes().copy_from_slice(codes);
        Ok(buffer)
    }

    pub fn bytes(len: usize) -> Outcome<Self> {
        let mut buffer = Self::new(kind::RAW, len, 1)?;
        prefer_huge_pages(buffer.as_bytes());
        Ok(buffer)
    }

    fn new(kind: c_uint, len: usize, width: usize) -> Outcome<Self> {
        unsafe extern "C" fn body(request: *mut c_void) -> SEXP {
            // SAFETY: `request` is the pair below. R may jump out of this frame, which owns nothing.
            unsafe {
                let (kind, len) = *request.cast::<(c_uint, isize)>();
                Rf_allocVector(kind, len)
            }
        }
        unsafe extern "C" fn handler(condition: SEXP, _: *mut c_void) -> SEXP {
            condition
        }
        let mut request = (kind, len as isize);
        // SAFETY: this is R's thread, and the result is protected before anything else is allocated.
        let result = unsafe {
            Robj::from_sexp(R_tryCatchError(
                body,
                (&raw mut request).cast(),
                handler,
                std::ptr::null_mut(),
            ))
        };
        if result.is_list() {
            Err(Failure::Memory(len.saturating_mul(width)))
        } else {
            Ok(Self(result))
        }
    }

    pub fn as_reals(&mut self) -> &mut [f64] {
        self.0.as_real_slice_mut().expect("made by `reals`")
    }

    pub fn as_codes(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(self.0.as_integer_slice_mut().expect("made by `integers`"))
    }

    pub fn as_bytes(&mut self) -> &mut [u8] {
        self.0.as_raw_slice_mut().expect("made by `bytes`")
    }

    pub fn into_vector(self) -> Robj {
        self.0
    }

    /// Attributes are set here because R would copy the values to set them later.
    pub fn into_matrix(
        mut self,
        rows: usize,
        columns: usize,
        dimnames: Option<Value<'_>>,
    ) -> Outcome<Robj> {
        let dimnames = dimnames.map(Value::robj);
        // An error within R's own check would abort the process.
        let margins = dimnames.as_ref().and_then(Robj::as_list).unwrap_or_default();
        let fits = |(names, len): (Robj, usize)| names.is_empty() || names.len() == len;
        Error::unless(margins.values().zip([rows, columns]).all(fits), "dimnames")?;
        let invalid = |_| Error::Invalid("dimnames");
        self.0.set_attrib("dim", [rows as i32, columns as i32]).map_err(invalid)?;
        if let Some(dimnames) = dimnames {
            self.0.set_attrib("dimnames", dimnames).map_err(invalid)?;
        }
        Ok(self.0)
    }
}

/// An R matrix whose columns are the table's rows.
pub fn columns_of(table: &Array2<f64>) -> Outcome<Robj> {
    let mut buffer = Buffer::reals(table.len())?;
    buffer.as_reals().iter_mut().zip(table).for_each(|(slot, &value)| *slot = value);
    buffer.into_matrix(table.ncols(), table.nrows(), None)
}

/// The slots of a dgCMatrix whose columns are the graph's rows.
pub fn slots_of(graph: &Graph) -> Outcome<List> {
    Error::unless(i32::try_from(graph.nnz()).is_ok(), "k")?;
    let (cells, weights) = (Buffer::of_codes(graph.indices())?, Buffer::of_reals(graph.data())?);
    let starts: Vec<i32> = graph.proper_indptr().iter().map(|&start| start as i32).collect();
    Ok(list!(i = cells.into_vector(), p = starts, x = weights.into_vector()))
}

/// Page faults cost more than the arithmetic of a dense result, and huge pages make them rare.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `values`, and this advice never changes its contents.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_values: &mut [T]) {}
