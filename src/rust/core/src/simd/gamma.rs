//! The log-gamma function, by Stirling's series.

use super::{Lanes, Simd};

/// The corrections to Stirling's formula for ln Γ, digamma and trigamma, as series in 1 / x^2.
pub const LN_GAMMA: [f64; 4] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0];
pub const DIGAMMA: [f64; 4] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0];
pub const TRIGAMMA: [f64; 4] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0];

/// From here on Stirling's series is good to 1e-11.
const STIRLING_FROM: f64 = 8.0;

/// ln Γ(x + n) - ln Γ(x) and its derivative in x, for x >= `least` > 0. Nothing cancels when x is far
/// above n.
#[inline(always)]
pub fn rising<S: Simd>(mut x: Lanes<S>, n: Lanes<S>, least: f64) -> (Lanes<S>, Lanes<S>) {
    let (mut value, mut slope) = (x.constant(0.0), x.constant(0.0));
    if least < STIRLING_FROM {
        let mut excess = value;
        for _ in 0..(STIRLING_FROM - least).ceil() as usize {
            let ratio = n / x;
            excess += ratio.mul_add(excess, ratio);
            slope += ratio / (x + n);
            x = x + 1.0;
        }
        value = -excess.ln_1p();
    }
    let end = x + n;
    let (near, far) = (1.0 / x, 1.0 / end);
    let (near_square, far_square) = (near * near, far * far);
    let growth = (n * near).ln_1p();
    value += (x - 0.5) * growth + n * (end.ln() - 1.0) + far * far_square.polynomial(&LN_GAMMA)
        - near * near_square.polynomial(&LN_GAMMA);
    slope += growth + n * near * far * 0.5 + near_square * near_square.polynomial(&DIGAMMA)
        - far_square * far_square.polynomial(&DIGAMMA);
    (value, slope)
}
