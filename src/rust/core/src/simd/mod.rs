//! Vector arithmetic that reads like scalar arithmetic, over pulp's run-time dispatch.
//!
//! A kernel is generic over [`Simd`] and is entered through `#[pulp::with_simd]`. Whatever it calls
//! must be `#[inline(always)]`, or that code is compiled without the wide instructions. A value's
//! result never depends on its lane, so a kernel gives the same bits for any cut of its input.

mod lanes;
mod math;
mod real;
mod row;

pub use lanes::{Lanes, strides};
pub use pulp::{Arch, Simd};
pub use real::Real;
pub use row::Row;

/// The most `f64` lanes of any instruction set. Rows padded to a multiple need no partial loads.
pub const MAX_LANES: usize = 8;
