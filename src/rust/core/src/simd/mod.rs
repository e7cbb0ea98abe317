//! Vector arithmetic that reads like scalar arithmetic, over pulp's run-time dispatch.
//!
//! A kernel is generic over [`Simd`] and is entered through `#[pulp::with_simd]`. Whatever it calls
//! must be `#[inline(always)]`, or that code is compiled without the wide instructions. A value's
//! result never depends on its lane, so a kernel gives the same bits for any cut of its input.

pub mod gamma;
mod lanes;
mod math;
mod real;
mod row;

use std::sync::LazyLock;

use pulp::Arch;

pub use lanes::{Lanes, strides};
pub use pulp::Simd;
pub use real::Real;
pub use row::Row;

/// The most `f64` lanes of any instruction set. Rows padded to a multiple need no partial loads.
pub const MAX_LANES: usize = 8;

/// The widest instruction set of this CPU, unless `LIMPID_SIMD` asks for `scalar` or `avx2`.
#[inline]
pub fn arch() -> Arch {
    static CHOSEN: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("LIMPID_SIMD").as_deref() {
            Ok("scalar") => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        });
    *CHOSEN
}
