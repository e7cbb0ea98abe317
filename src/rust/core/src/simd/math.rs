//! Logarithms and exponentials of finite values, to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use pulp::Simd;

use super::Lanes;
use super::real::{Pair, Real};

/// What `LN_2` lacks of ln 2.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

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

impl<S: Simd, T: Real> Lanes<S, T> {
    const PARKING: f64 = (1u32 << T::PARKING) as f64;
    /// `LN_2` cut short, so that its product with an exponent is exact even without fusing.
    const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0 << (52 - T::MANTISSA_BITS * 3 / 5));
    const LN_2_LOW: f64 = (LN_2 - Self::LN_2_HIGH) + LN_2_REST;

    #[inline(always)]
    fn number(self, value: f64) -> Self {
        self.constant(T::of(value))
    }

    #[inline(always)]
    fn with_bits(self, operation: Pair, bits: u64) -> Self {
        self.pair(operation, self.constant(T::from_bits(bits)))
    }

    /// The polynomial with an even number of coefficients, lowest power first. The even and odd
    /// powers form two chains that the CPU runs side by side.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        debug_assert!(coefficients.len().is_multiple_of(2));
        let (square, len) = (self * self, coefficients.len());
        let mut even = self.number(coefficients[len - 2]);
        let mut odd = self.number(coefficients[len - 1]);
        for pair in (0..len / 2 - 1).rev() {
            even = even.mul_add(square, self.number(coefficients[2 * pair]));
            odd = odd.mul_add(square, self.number(coefficients[2 * pair + 1]));
        }
        odd.mul_add(self, even)
    }

    /// Splits a positive normal number as `mantissa * 2^exponent`, the mantissa in [√½, √2).
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let (lowest, mantissa_mask) = (T::of(FRAC_1_SQRT_2).bits(), (1 << T::MANTISSA_BITS) - 1);
        let bits = self.with_bits(Pair::AddBits, T::of(1.0).bits() - lowest);
        let mantissa = bits.with_bits(Pair::And, mantissa_mask).with_bits(Pair::AddBits, lowest);
        let exponent = bits.with_bits(Pair::And, T::of(f64::INFINITY).bits());
        let parked = self.with(T::to_parking(self.simd, exponent.raw));
        let parked = parked.pair(Pair::Or, self.number(Self::PARKING));
        (mantissa, parked - T::of(Self::PARKING + T::EXPONENT_BIAS))
    }

    /// ln((1 + excess) * 2^exponent), for a small excess.
    #[inline(always)]
    fn ln_of_parts(excess: Self, exponent: Self) -> Self {
        let s = excess / (excess + T::of(2.0));
        s.mul_add((s * s).polynomial(&ATANH_SERIES[..T::LN_TERMS]), exponent * T::of(LN_2))
    }

    /// For positive normal numbers.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (mantissa, exponent) = self.split();
        Self::ln_of_parts(mantissa - T::of(1.0), exponent)
    }

    /// ln(1 + x) for x >= 0, accurate for tiny x too.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let (mantissa, exponent) = (self + T::of(1.0)).split();
        Self::ln_of_parts(exponent.if_below(T::of(0.5), self, mantissa - T::of(1.0)), exponent)
    }

    /// Saturates near the ends of the normal range, so the result is never zero or infinite.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let limit = const { (T::EXPONENT_BIAS * LN_2) as u32 as f64 };
        let x = self.max(T::of(1.0 - limit)).min(T::of(limit));
        let exponent = (x * T::of(LOG2_E)).round();
        let rest = exponent.mul_add(x.number(-Self::LN_2_HIGH), x);
        let rest = exponent.mul_add(x.number(-Self::LN_2_LOW), rest);
        let parked = exponent + T::of(Self::PARKING + T::EXPONENT_BIAS);
        let power = self.with(T::from_parking(self.simd, parked.raw));
        rest.polynomial(&EXP_SERIES[..T::EXP_TERMS]) * power
    }

    /// To the nearest whole number, for numbers that have a fraction to spare.
    #[inline(always)]
    fn round(self) -> Self {
        let no_fraction = T::of((3u64 << (T::MANTISSA_BITS - 1)) as f64);
        (self + no_fraction) - no_fraction
    }

    /// ln(1 + e^x) and its derivative, the logistic function.
    #[inline(always)]
    pub fn softplus_and_logistic(self) -> (Self, Self) {
        let (small, zero) = ((-self.abs()).exp(), T::of(0.0));
        let numerator = self.if_below(zero, small, self.number(1.0));
        (self.max(zero) + small.ln_1p(), numerator / (small + T::of(1.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Purpose};
    use crate::simd::arch;

    #[pulp::with_simd(dispatched = arch())]
    #[inline(always)]
    fn evaluate<S: Simd, T: Real>(simd: S, logs: &[T], values: &[T]) -> [Vec<T>; 5] {
        let mut results = [(); 5].map(|()| logs.to_vec());
        for at in Lanes::<S, T>::strides(logs.len()) {
            let (log, value) = (Lanes::load(simd, logs, at), Lanes::load(simd, values, at));
            let (softplus, logistic) = log.softplus_and_logistic();
            let all = [log.exp(), value.ln(), value.ln_1p(), softplus, logistic];
            for (result, lanes) in results.iter_mut().zip(all) {
                lanes.store(result, at);
            }
        }
        results
    }

    fn agree<T: Real + Into<f64>>(widest: f64, epsilon: f64) {
        let key = Key::new(1, Purpose::Mock);
        // An odd length leaves a partial register; the widths cover both tails and the joins near 0.
        let log = |i: usize| T::of((key.at(i).uniform() - 0.5) * [2.0, 40.0, widest][i % 3]);
        let logs: Vec<T> = (0..30_001).map(log).collect();
        let values: Vec<T> = logs.iter().map(|&log| T::of(log.into().exp())).collect();
        for results in [evaluate(pulp::Scalar::new(), &logs, &values), dispatched(&logs, &values)] {
            for (i, &log) in logs.iter().enumerate() {
                let (x, value) = (log.into().exp(), values[i].into());
                let truth = [x, value.ln(), value.ln_1p(), x.ln_1p(), x / (1.0 + x)];
                for (result, expected) in results.iter().zip(truth) {
                    let error = (result[i].into() - expected).abs();
                    assert!(error <= 4.0 * epsilon * expected.abs(), "at {x}: {error}");
                }
            }
        }
    }

    #[test]
    fn scalar_and_widest_paths_agree_with_the_standard_library() {
        agree::<f64>(1400.0, f64::EPSILON);
        agree::<f32>(170.0, f32::EPSILON.into());
    }
}
