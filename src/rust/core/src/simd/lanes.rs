//! One SIMD register of `f64`, with operators.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use pulp::Simd;

#[derive(Clone, Copy)]
pub struct Lanes<S: Simd> {
    pub(super) simd: S,
    pub(super) raw: S::f64s,
}

/// The offsets at which registers start, in a slice of `len` values.
#[inline(always)]
pub fn strides<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::F64_LANES)).map(|register| register * S::F64_LANES)
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self { simd, raw: simd.splat_f64s(value) }
    }

    /// The values from `offset` on. Lanes past the end of the slice are zero.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64], offset: usize) -> Self {
        let raw = match values.get(offset..offset + S::F64_LANES) {
            Some(full) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(full)),
            None => simd.partial_load_f64s(&values[offset..]),
        };
        Self { simd, raw }
    }

    /// Writes from `offset` on. Lanes past the end of the slice are dropped.
    #[inline(always)]
    pub fn store(self, values: &mut [f64], offset: usize) {
        match values.get_mut(offset..offset + S::F64_LANES) {
            Some(full) => full.copy_from_slice(bytemuck::cast_slice(&[self.raw])),
            None => self.simd.partial_store_f64s(&mut values[offset..], self.raw),
        }
    }

    #[inline(always)]
    pub(super) fn with(self, raw: S::f64s) -> Self {
        Self { raw, ..self }
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    /// `self * factor + term`, fused where the CPU can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self.with(self.simd.mul_add_e_f64s(self.raw, factor.raw, term.raw))
    }

    /// `below` in the lanes where `self < limit`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn if_below(self, limit: f64, below: Self, otherwise: Self) -> Self {
        let mask = self.simd.less_than_f64s(self.raw, self.simd.splat_f64s(limit));
        self.with(self.simd.select_f64s(mask, below.raw, otherwise.raw))
    }

    #[inline(always)]
    pub fn max(self, limit: f64) -> Self {
        self.with(self.simd.max_f64s(self.raw, self.simd.splat_f64s(limit)))
    }

    #[inline(always)]
    pub fn min(self, limit: f64) -> Self {
        self.with(self.simd.min_f64s(self.raw, self.simd.splat_f64s(limit)))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.simd.abs_f64s(self.raw))
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.simd.reduce_sum_f64s(self.raw)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $trait for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$instruction(self.raw, other.raw))
            }
        }

        impl<S: Simd> $trait<f64> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }

        impl<S: Simd> $trait<Lanes<S>> for f64 {
            type Output = Lanes<S>;
            #[inline(always)]
            fn $method(self, other: Lanes<S>) -> Lanes<S> {
                other.constant(self).$method(other)
            }
        }
    };
}

operator!(Add, add, add_f64s);
operator!(Sub, sub, sub_f64s);
operator!(Mul, mul, mul_f64s);
operator!(Div, div, div_f64s);

impl<S: Simd> AddAssign for Lanes<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Neg for Lanes<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.simd.neg_f64s(self.raw))
    }
}
