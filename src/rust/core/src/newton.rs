//! Newton's method in one variable, kept safe by a bracket.

use crate::Result;

/// The first two derivatives of an objective at a point.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bend {
    pub slope: f64,
    /// Minus the second derivative: positive near a maximum.
    pub curvature: f64,
}

impl std::ops::Add for Bend {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { slope: self.slope + other.slope, curvature: self.curvature + other.curvature }
    }
}

impl std::iter::Sum for Bend {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), std::ops::Add::add)
    }
}

/// Variables are logarithms, so a step of 2 is a factor of 7.
pub const LONGEST_STEP: f64 = 2.0;
/// Enough for bisection alone to exhaust a double.
const MAX_STEPS: usize = 100;

/// Climbs from `start` to a maximum in the open interval `(low, high)`, or to the end that the slope
/// points at. Stops after a step under `tolerance`, measured in standard deviations where those are
/// below 1, and does not evaluate the point that it returns.
pub fn maximize(
    start: f64,
    (mut low, mut high): (f64, f64),
    tolerance: f64,
    mut bend_at: impl FnMut(f64) -> Result<Bend>,
) -> Result<f64> {
    let mut x = start;
    for _ in 0..MAX_STEPS {
        let Bend { slope, curvature } = bend_at(x)?;
        let step = slope / curvature.max(slope.abs() / LONGEST_STEP).max(f64::MIN_POSITIVE);
        if slope > 0.0 {
            low = x;
        } else {
            high = x;
        }
        let inside = low < x + step && x + step < high;
        if step.abs() * curvature.max(1.0).sqrt() < tolerance || high - low < 1e-12 {
            return Ok(if inside { x + step } else { x });
        }
        x = if inside { x + step } else { low.midpoint(high) };
    }
    Ok(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn climb(start: f64, bounds: (f64, f64), f: impl Fn(f64) -> (f64, f64)) -> f64 {
        let bend = |(slope, curvature)| Ok(Bend { slope, curvature });
        maximize(start, bounds, 1e-8, |x| bend(f(x))).unwrap()
    }

    #[test]
    fn finds_maxima_that_defeat_plain_newton() {
        let everywhere = (f64::NEG_INFINITY, f64::INFINITY);
        // A Gaussian bump, from its convex tail.
        let bump = |x: f64| (-x * (-x * x / 2.0).exp(), (1.0 - x * x) * (-x * x / 2.0).exp());
        assert!(climb(3.0, everywhere, bump).abs() < 1e-9);
        // 1e6 x + ln(-x) peaks just inside its barrier.
        let barrier = |x: f64| (1e6 + 1.0 / x, 1.0 / (x * x));
        assert!((climb(-5.0, (-9.0, 0.0), barrier) + 1e-6).abs() < 1e-12);
        assert!((climb(0.0, (-1.0, 1.0), |_| (1.0, 0.0)) - 1.0).abs() < 1e-9);
    }
}
