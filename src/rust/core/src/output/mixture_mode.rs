//! The exact mode of a mixture of two negative binomials.

use statrs::function::gamma::ln_gamma;

use crate::logistic::{logistic, softplus};

/// Jumps shrink only where two peaks are about to merge, and there the top is flat.
const MOST_JUMPS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Component {
    pub weight: f64,
    pub shape: f64,
    pub odds: f64,
}

impl Component {
    fn mode(self) -> f64 {
        ((self.shape - 1.0).max(0.0) * self.odds).floor()
    }

    /// Of the weight and the geometric part of the mass.
    fn ln_decay(self, k: f64) -> f64 {
        let steps = if k > 0.0 { k * (self.odds / (1.0 + self.odds)).ln() } else { 0.0 };
        self.weight.ln() - self.shape * self.odds.ln_1p() + steps
    }

    fn ln_rising(self, k: f64) -> f64 {
        ln_gamma(self.shape + k) - ln_gamma(self.shape)
    }
}

/// The most probable value; the smallest on ties.
///
/// Every peak lies between the components' own. There one falls and the other rises, so jumping to
/// where the mixture would peak if their shares stayed fixed never passes a peak. A few jumps from
/// each end find both, however far apart they are.
pub fn mixture_mode(a: Component, b: Component) -> f64 {
    let (low, high) = if a.mode() <= b.mode() { (a, b) } else { (b, a) };
    let (first, last) = (low.mode(), high.mode());
    if first >= last || low.weight <= 0.0 || high.weight <= 0.0 {
        return if high.weight > 0.0 { last } else { first };
    }
    let log_odds_of_high = |k: f64| {
        let shapes = if a.shape == b.shape { 0.0 } else { high.ln_rising(k) - low.ln_rising(k) };
        high.ln_decay(k) - low.ln_decay(k) + shapes
    };
    let jump = |k: f64| {
        let share = logistic(log_odds_of_high(k));
        let (of_low, of_high) = ((1.0 - share) / (1.0 + low.odds), share / (1.0 + high.odds));
        let rise = of_low * (low.shape - 1.0) * low.odds + of_high * (high.shape - 1.0) * high.odds;
        (rise / (of_low + of_high)).floor().clamp(first, last)
    };
    let follow = |start: f64, step: &dyn Fn(f64) -> Option<f64>| {
        std::iter::successors(Some(start), |&k| step(k)).take(MOST_JUMPS).last().unwrap_or(start)
    };
    let left = follow(first, &|k| Some(jump(k)).filter(|&next| next > k));
    let right = follow(last, &|k| (k > left).then(|| jump(k - 1.0)).filter(|&next| next < k));
    let height = |k: f64| {
        high.ln_decay(k) + high.ln_rising(k) - ln_gamma(k + 1.0) + softplus(-log_odds_of_high(k))
    };
    if right > left && height(right) > height(left) { right } else { left }
}
