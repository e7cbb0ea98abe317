//! One SIMD register of `f64` or `f32`, with operators.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use pulp::Simd;

use super::real::{Pair, Real};

#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, T: Real = f64> {
    pub(super) simd: S,
    pub(super) raw: T::Register<S>,
}

/// The offsets at which registers start, in a slice of `len` doubles.
#[inline(always)]
pub fn strides<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    Lanes::<S>::strides(len)
}

impl<S: Simd, T: Real> Lanes<S, T> {
    pub const LEN: usize = size_of::<T::Register<S>>() / size_of::<T>();

    /// The offsets at which registers start, in a slice of `len` values.
    #[inline(always)]
    pub fn strides(len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(Self::LEN)).map(|register| register * Self::LEN)
    }

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self { simd, raw: T::splat(simd, value) }
    }

    /// The values from `offset` on. Lanes past the end of the slice are zero.
    #[inline(always)]
    pub fn load(simd: S, values: &[T], offset: usize) -> Self {
        let raw = match values.get(offset..offset + Self::LEN) {
            Some(full) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(full)),
            None => T::load_part(simd, &values[offset..]),
        };
        Self { simd, raw }
    }

    /// Writes from `offset` on. Lanes past the end of the slice are dropped.
    #[inline(always)]
    pub fn store(self, values: &mut [T], offset: usize) {
        match values.get_mut(offset..offset + Self::LEN) {
            Some(full) => full.copy_from_slice(bytemuck::cast_slice(&[self.raw])),
            None => T::store_part(self.simd, &mut values[offset..], self.raw),
        }
    }

    #[inline(always)]
    pub(super) fn with(self, raw: T::Register<S>) -> Self {
        Self { raw, ..self }
    }

    #[inline(always)]
    pub(super) fn pair(self, operation: Pair, other: Self) -> Self {
        self.with(T::pair(self.simd, operation, [self.raw, other.raw]))
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn constant(self, value: T) -> Self {
        Self::splat(self.simd, value)
    }

    /// `self * factor + term`, fused where the CPU can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self.with(T::mul_add(self.simd, [self.raw, factor.raw, term.raw]))
    }

    /// `below` in the lanes where `self < limit`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn if_below(self, limit: T, below: Self, otherwise: Self) -> Self {
        let limit = self.constant(limit);
        self.with(T::if_less(self.simd, [self.raw, limit.raw, below.raw, otherwise.raw]))
    }

    #[inline(always)]
    pub fn max(self, limit: T) -> Self {
        self.larger(self.constant(limit))
    }

    #[inline(always)]
    pub fn min(self, limit: T) -> Self {
        self.smaller(self.constant(limit))
    }

    /// Lane by lane.
    #[inline(always)]
    pub fn smaller(self, other: Self) -> Self {
        self.pair(Pair::Min, other)
    }

    /// Lane by lane.
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        self.pair(Pair::Max, other)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(T::abs(self.simd, self.raw))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.with(T::sqrt(self.simd, self.raw))
    }

    #[inline(always)]
    pub fn sum(self) -> T {
        T::sum(self.simd, self.raw)
    }

    /// The largest lane.
    #[inline(always)]
    pub fn greatest(self) -> T {
        T::greatest(self.simd, self.raw)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<S: Simd, T: Real> $trait for Lanes<S, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.pair(Pair::$trait, other)
            }
        }

        impl<S: Simd, T: Real> $trait<T> for Lanes<S, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.pair(Pair::$trait, self.constant(other))
            }
        }

        operator!($trait, $method, f32);
        operator!($trait, $method, f64);
    };
    ($trait:ident, $method:ident, $real:ident) => {
        impl<S: Simd> $trait<Lanes<S, $real>> for $real {
            type Output = Lanes<S, $real>;
            #[inline(always)]
            fn $method(self, other: Self::Output) -> Self::Output {
                other.constant(self).pair(Pair::$trait, other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl<S: Simd, T: Real> AddAssign for Lanes<S, T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd, T: Real> Neg for Lanes<S, T> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.with(T::negate(self.simd, self.raw))
    }
}
