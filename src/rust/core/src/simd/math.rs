//! Logarithms and exponentials of finite values, to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use bytemuck::cast;
use pulp::Simd;

use super::Lanes;

const EXPONENT_BITS: u64 = 0x7ff << 52;
const MANTISSA_BITS: u64 = (1 << 52) - 1;

/// pulp shifts only 32-bit lanes. Adding 2^12 to a whole number leaves it in bits 40 to 51, in the
/// same half of the double as the exponent and 12 places below it.
const PARKING: f64 = 4096.0;
const PARKING_SHIFT: u32 = 12;
const EXPONENT_BIAS: f64 = 1023.0;

/// What `LN_2` lacks of ln 2.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
/// `LN_2` cut to 32 bits, so that its product with an exponent is exact even without fusing.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !((1 << 21) - 1));
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + LN_2_REST;

/// The series of 2 atanh(s) / s in s^2; ten terms reach double precision for |s| < 0.172.
const ATANH_SERIES: [f64; 10] = {
    let mut terms = [0.0; 10];
    let mut k = 0;
    while k < terms.len() {
        terms[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// The series of exp(x); fourteen terms reach double precision for |x| < ln(2) / 2.
const EXP_SERIES: [f64; 14] = {
    let mut terms = [1.0; 14];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

#[inline(always)]
fn to_parking<S: Simd>(simd: S, bits: S::u64s) -> S::u64s {
    if S::U64_LANES == 1 {
        return cast(cast::<_, u64>(bits) >> PARKING_SHIFT);
    }
    cast(simd.wrapping_dyn_shr_u32s(cast(bits), simd.splat_u32s(PARKING_SHIFT)))
}

#[inline(always)]
fn from_parking<S: Simd>(simd: S, bits: S::u64s) -> S::u64s {
    if S::U64_LANES == 1 {
        return cast(cast::<_, u64>(bits) << PARKING_SHIFT);
    }
    cast(simd.wrapping_dyn_shl_u32s(cast(bits), simd.splat_u32s(PARKING_SHIFT)))
}

impl<S: Simd> Lanes<S> {
    /// The polynomial with these coefficients, lowest power first. `N` is even: the even and odd
    /// powers form two chains that the CPU runs side by side.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        const { assert!(N.is_multiple_of(2)) };
        let square = self * self;
        let mut even = self.constant(coefficients[N - 2]);
        let mut odd = self.constant(coefficients[N - 1]);
        for pair in (0..N / 2 - 1).rev() {
            even = even.mul_add(square, self.constant(coefficients[2 * pair]));
            odd = odd.mul_add(square, self.constant(coefficients[2 * pair + 1]));
        }
        odd.mul_add(self, even)
    }

    /// Splits a positive normal number as `mantissa * 2^exponent`, the mantissa in [√½, √2).
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let simd = self.simd;
        let lowest = FRAC_1_SQRT_2.to_bits();
        let bits = simd.add_u64s(cast(self.raw), simd.splat_u64s(1f64.to_bits() - lowest));
        let mantissa = simd.and_u64s(bits, simd.splat_u64s(MANTISSA_BITS));
        let mantissa = simd.add_u64s(mantissa, simd.splat_u64s(lowest));
        let exponent = simd.and_u64s(bits, simd.splat_u64s(EXPONENT_BITS));
        let exponent = simd.or_u64s(to_parking(simd, exponent), simd.splat_u64s(PARKING.to_bits()));
        (self.with(cast(mantissa)), self.with(cast(exponent)) - (PARKING + EXPONENT_BIAS))
    }

    /// ln((1 + excess) * 2^exponent), for a small excess.
    #[inline(always)]
    fn ln_of_parts(excess: Self, exponent: Self) -> Self {
        let s = excess / (excess + 2.0);
        s.mul_add((s * s).polynomial(&ATANH_SERIES), exponent * LN_2)
    }

    /// For positive normal numbers.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (mantissa, exponent) = self.split();
        Self::ln_of_parts(mantissa - 1.0, exponent)
    }

    /// ln(1 + x) for x >= 0, accurate for tiny x too.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let (mantissa, exponent) = (self + 1.0).split();
        Self::ln_of_parts(exponent.if_below(0.5, self, mantissa - 1.0), exponent)
    }

    /// Saturates near the ends of the normal range, so the result is never zero or infinite.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let x = self.max(-708.0).min(709.0);
        let exponent = (x * LOG2_E).round();
        let rest = exponent.mul_add(x.constant(-LN_2_HIGH), x);
        let rest = exponent.mul_add(x.constant(-LN_2_LOW), rest);
        let parked = exponent + (PARKING + EXPONENT_BIAS);
        rest.polynomial(&EXP_SERIES) * self.with(cast(from_parking(self.simd, cast(parked.raw))))
    }

    /// To the nearest whole number, for |x| < 2^51.
    #[inline(always)]
    fn round(self) -> Self {
        const NO_FRACTION: f64 = (3u64 << 51) as f64;
        (self + NO_FRACTION) - NO_FRACTION
    }

    /// ln(1 + e^x) and its derivative, the logistic function.
    #[inline(always)]
    pub fn softplus_and_logistic(self) -> (Self, Self) {
        let small = (-self.abs()).exp();
        let numerator = self.if_below(0.0, small, self.constant(1.0));
        (self.max(0.0) + small.ln_1p(), numerator / (small + 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Purpose};
    use crate::simd::{Arch, strides};

    #[pulp::with_simd(dispatched = Arch::new())]
    #[inline(always)]
    fn evaluate<S: Simd>(simd: S, logs: &[f64]) -> [Vec<f64>; 5] {
        let values: Vec<f64> = logs.iter().map(|x| x.exp()).collect();
        let mut results = [(); 5].map(|()| vec![0.0; logs.len()]);
        for at in strides::<S>(logs.len()) {
            let (log, value) = (Lanes::load(simd, logs, at), Lanes::load(simd, &values, at));
            let (softplus, logistic) = log.softplus_and_logistic();
            let all = [log.exp(), value.ln(), value.ln_1p(), softplus, logistic];
            for (result, lanes) in results.iter_mut().zip(all) {
                lanes.store(result, at);
            }
        }
        results
    }

    #[test]
    fn scalar_and_widest_paths_agree_with_the_standard_library() {
        let key = Key::new(1, Purpose::Mock);
        // An odd length leaves a partial register; the widths cover both tails and the joins near 0.
        let logs: Vec<f64> =
            (0..30_001).map(|i| (key.at(i).uniform() - 0.5) * [2.0, 40.0, 1400.0][i % 3]).collect();
        for results in [evaluate(pulp::Scalar::new(), &logs), dispatched(&logs)] {
            for (i, log) in logs.iter().enumerate() {
                let x = log.exp();
                let truth = [x, x.ln(), x.ln_1p(), x.ln_1p(), x / (1.0 + x)];
                for (result, expected) in results.iter().zip(truth) {
                    let error = (result[i] - expected).abs();
                    assert!(error <= 4.0 * f64::EPSILON * expected.abs(), "at {log}: {error}");
                }
            }
        }
    }
}
