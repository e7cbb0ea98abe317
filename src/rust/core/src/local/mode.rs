//! The mode of a mixture of two negative binomials.

use statrs::function::gamma::ln_gamma;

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

    /// Without the k! that both components share.
    fn ln_mass(self, k: f64) -> f64 {
        self.weight.ln() + ln_gamma(self.shape + k) - ln_gamma(self.shape) + k * self.odds.ln()
            - (self.shape + k) * self.odds.ln_1p()
    }
}

/// Every peak lies between the components' own. There one falls and the other rises, so jumping to
/// where the mixture would peak if their shares stayed fixed never passes a peak.
pub fn mixture_mode(a: Component, b: Component) -> f64 {
    let (low, high) = (a.mode().min(b.mode()), a.mode().max(b.mode()));
    if low == high || a.weight == 0.0 || b.weight == 0.0 {
        return if a.weight > 0.0 { a.mode() } else { b.mode() };
    }
    let jump = |k: f64| {
        let share = (1.0 + (b.ln_mass(k) - a.ln_mass(k)).exp()).recip();
        let (of_a, of_b) = (share / (1.0 + a.odds), (1.0 - share) / (1.0 + b.odds));
        let rise = of_a * (a.shape - 1.0) * a.odds + of_b * (b.shape - 1.0) * b.odds;
        (rise / (of_a + of_b)).floor().clamp(low, high)
    };
    let last = |start: f64, step: &dyn Fn(f64) -> Option<f64>| {
        std::iter::successors(Some(start), |&k| step(k)).take(1000).last().unwrap_or(start)
    };
    let first_peak = last(low, &|k| Some(jump(k)).filter(|&next| next > k));
    let last_peak =
        last(high, &|k| (k > first_peak).then(|| jump(k - 1.0)).filter(|&next| next < k));
    if last_peak <= first_peak {
        return first_peak;
    }
    let height = |k: f64| {
        let (a, b) = (a.ln_mass(k), b.ln_mass(k));
        a.max(b) + (-(a - b).abs()).exp().ln_1p() - ln_gamma(k + 1.0)
    };
    if height(last_peak) > height(first_peak) { last_peak } else { first_peak }
}
