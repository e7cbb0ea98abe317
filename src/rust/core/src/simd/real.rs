//! The two precisions, and pulp's instructions for each under common names.

use std::ops::{Add, Neg};

use bytemuck::{Pod, cast};
use pulp::Simd;

/// `f32` or `f64`. Its instructions are for [`super::Lanes`] alone.
pub trait Real: Pod + Add<Output = Self> + Neg<Output = Self> {
    type Register<S: Simd>: Pod;

    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: f64;
    /// pulp shifts only 32-bit lanes. Adding 2^PARKING to a whole number leaves it PARKING places
    /// below the exponent, and in the same 32 bits.
    const PARKING: u32;
    /// Terms of the series for logarithms and for exponentials that reach full precision.
    const LN_TERMS: usize;
    const EXP_TERMS: usize;

    fn of(value: f64) -> Self;
    fn bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Register<S>;
    fn load_part<S: Simd>(simd: S, values: &[Self]) -> Self::Register<S>;
    fn store_part<S: Simd>(simd: S, values: &mut [Self], from: Self::Register<S>);
    fn sum<S: Simd>(simd: S, a: Self::Register<S>) -> Self;
    fn greatest<S: Simd>(simd: S, a: Self::Register<S>) -> Self;
    fn abs<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
    fn negate<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
    fn sqrt<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
    fn pair<S: Simd>(simd: S, operation: Pair, of: [Self::Register<S>; 2]) -> Self::Register<S>;
    fn mul_add<S: Simd>(simd: S, of: [Self::Register<S>; 3]) -> Self::Register<S>;
    /// Of (a, b, c, d): c where a < b, and d elsewhere.
    fn if_less<S: Simd>(simd: S, of: [Self::Register<S>; 4]) -> Self::Register<S>;
    fn to_parking<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
    fn from_parking<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
}

/// An operation on two registers. It is always a constant, so the choice costs nothing.
#[derive(Clone, Copy)]
pub enum Pair {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    And,
    Or,
    AddBits,
}

macro_rules! real {
    (
        $real:ident, $bits:ident, $register:ident, parking $parking:literal,
        terms $ln:literal $exp:literal,
        $splat:ident $load:ident $store:ident $sum:ident $greatest:ident $abs:ident $neg:ident
        $sqrt:ident $mul_add:ident $less:ident $select:ident,
        $($pair:ident $instruction:ident)*
    ) => {
        impl Real for $real {
            type Register<S: Simd> = S::$register;

            const MANTISSA_BITS: u32 = $real::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: f64 = ($real::MAX_EXP - 1) as f64;
            const PARKING: u32 = $parking;
            const LN_TERMS: usize = $ln;
            const EXP_TERMS: usize = $exp;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                cast(bits as $bits)
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$register {
                simd.$splat(value)
            }
            #[inline(always)]
            fn load_part<S: Simd>(simd: S, values: &[Self]) -> S::$register {
                simd.$load(values)
            }
            #[inline(always)]
            fn store_part<S: Simd>(simd: S, values: &mut [Self], from: S::$register) {
                simd.$store(values, from)
            }
            #[inline(always)]
            fn sum<S: Simd>(simd: S, a: S::$register) -> Self {
                simd.$sum(a)
            }
            #[inline(always)]
            fn greatest<S: Simd>(simd: S, a: S::$register) -> Self {
                simd.$greatest(a)
            }
            #[inline(always)]
            fn abs<S: Simd>(simd: S, a: S::$register) -> S::$register {
                simd.$abs(a)
            }
            #[inline(always)]
            fn negate<S: Simd>(simd: S, a: S::$register) -> S::$register {
                simd.$neg(a)
            }
            #[inline(always)]
            fn sqrt<S: Simd>(simd: S, a: S::$register) -> S::$register {
                simd.$sqrt(a)
            }
            #[inline(always)]
            fn pair<S: Simd>(simd: S, operation: Pair, [a, b]: [S::$register; 2]) -> S::$register {
                match operation {
                    $(Pair::$pair => cast(simd.$instruction(cast(a), cast(b))),)*
                }
            }
            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b, c]: [S::$register; 3]) -> S::$register {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn if_less<S: Simd>(simd: S, [a, b, c, d]: [S::$register; 4]) -> S::$register {
                simd.$select(simd.$less(a, b), c, d)
            }
            #[inline(always)]
            fn to_parking<S: Simd>(simd: S, a: S::$register) -> S::$register {
                if size_of_val(&a) == size_of::<Self>() {
                    return cast(cast::<_, $bits>(a) >> $parking);
                }
                cast(simd.wrapping_dyn_shr_u32s(cast(a), simd.splat_u32s($parking)))
            }
            #[inline(always)]
            fn from_parking<S: Simd>(simd: S, a: S::$register) -> S::$register {
                if size_of_val(&a) == size_of::<Self>() {
                    return cast(cast::<_, $bits>(a) << $parking);
                }
                cast(simd.wrapping_dyn_shl_u32s(cast(a), simd.splat_u32s($parking)))
            }
        }
    };
}

real! {
    f64, u64, f64s, parking 12, terms 10 14,
    splat_f64s partial_load_f64s partial_store_f64s reduce_sum_f64s reduce_max_f64s abs_f64s neg_f64s
    sqrt_f64s mul_add_e_f64s less_than_f64s select_f64s,
    Add add_f64s Sub sub_f64s Mul mul_f64s Div div_f64s Max max_f64s Min min_f64s
    And and_u64s Or or_u64s AddBits add_u64s
}

real! {
    f32, u32, f32s, parking 23, terms 4 8,
    splat_f32s partial_load_f32s partial_store_f32s reduce_sum_f32s reduce_max_f32s abs_f32s neg_f32s
    sqrt_f32s mul_add_e_f32s less_than_f32s select_f32s,
    Add add_f32s Sub sub_f32s Mul mul_f32s Div div_f32s Max max_f32s Min min_f32s
    And and_u32s Or or_u32s AddBits add_u32s
}
