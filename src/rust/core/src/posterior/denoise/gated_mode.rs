//! The exact mode of a zero under a gate: a mixture of two negative binomials of one shape.
//!
//! The mixture rises from k to k + 1 just when k + 1 <= (r - 1) o(k), where o(k) blends the two odds
//! by the components' shares of k. That is a sigmoid in k, so there are at most two peaks, and jumping
//! from k to floor((r - 1) o(k)) never passes one. A few jumps from each end find both, however far
//! apart they are.

use statrs::function::gamma::ln_gamma;

use crate::posterior::{logistic, softplus};

/// Jumps shrink only where two peaks are about to merge, and there the top is flat.
const MAX_JUMPS: usize = 10_000;

/// The most probable value of `(1 - weight) NB(shape, low) + weight NB(shape, high)`, for a shape
/// above 1 and `low <= high`; the smallest on ties.
pub fn gated_mode(shape: f64, low: f64, high: f64, weight: f64) -> f64 {
    let mode = |odds: f64| ((shape - 1.0) * odds).floor();
    let (first, last) = (mode(low), mode(high));
    if first >= last || weight >= 1.0 {
        return last;
    }
    let (low_ratio, high_ratio) = (low / (1.0 + low), high / (1.0 + high));
    // The log odds that k came from the high component. At `low` = 0 they are infinite beyond k = 0.
    let at_zero = (weight / (1.0 - weight)).ln() - shape * ((1.0 + high) / (1.0 + low)).ln();
    let per_step = (high_ratio / low_ratio).ln();
    let log_odds = |k: f64| if k > 0.0 { at_zero + k * per_step } else { at_zero };
    let target = |k: f64| {
        let share = logistic(log_odds(k));
        let rest = (1.0 - share) / (1.0 + low) + share / (1.0 + high);
        mode(((1.0 - share) * low_ratio + share * high_ratio) / rest).clamp(first, last)
    };

    let rising = std::iter::successors(Some(first), |&k| Some(target(k)).filter(|&next| next > k));
    let left = rising.take(MAX_JUMPS).last().unwrap_or(first);
    let falling = std::iter::successors(Some(last), |&k| {
        (k > left).then(|| target(k - 1.0)).filter(|&next| next < k)
    });
    let right = falling.take(MAX_JUMPS).last().unwrap_or(last);
    if right <= left {
        return left;
    }
    let log_mass = |k: f64| {
        ln_gamma(shape + k) - ln_gamma(k + 1.0) + k * high_ratio.ln() + softplus(-log_odds(k))
    };
    if log_mass(right) > log_mass(left) { right } else { left }
}
