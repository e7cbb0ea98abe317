//! The beta negative binomial: u ~ NB(r, odds), where the odds are BetaPrime(α, κ).
//!
//! With κ = 2 + (r + 1) / ω and α = θν (κ - 1), it has the mean of NB(r, θν) and 1 + ω times the
//! variance. Writing R(x, n) for ln Γ(x + n) - ln Γ(x),
//!
//! ```text
//! ln P(u) = R(r, u) - ln u!  +  R(κ, r) - R(α + κ, r)  +  R(α, u) - R(α + κ + r, u)
//! ```
//!
//! This is not linear in u, so the cells are summed for each level of a gene's histogram.

use super::histogram::{Histogram, SMALL};
use super::{GATE, ODDS, Point, SHAPE, TAIL};
use crate::logistic::{logistic, softplus};
use crate::simd::gamma::rising;
use crate::simd::{Lanes, Simd};

/// κ, the second shape of the latent odds.
#[inline(always)]
pub fn concentration(shape: f64, tail: f64) -> f64 {
    2.0 + (shape + 1.0) / tail
}

/// One level's log-probability, without R(r, u) - ln u! and ln(1 - π), and its partial derivatives.
#[derive(Clone, Copy)]
pub struct Terms<S: Simd> {
    pub value: Lanes<S>,
    pub by_log_alpha: Lanes<S>,
    pub by_concentration: Lanes<S>,
    pub by_shape: Lanes<S>,
    pub by_gate: Lanes<S>,
}

impl<S: Simd> Terms<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        Self {
            value: zero,
            by_log_alpha: zero,
            by_concentration: zero,
            by_shape: zero,
            by_gate: zero,
        }
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, other: Self, weight: Lanes<S>) {
        self.value += other.value * weight;
        self.by_log_alpha += other.by_log_alpha * weight;
        self.by_concentration += other.by_concentration * weight;
        self.by_shape += other.by_shape * weight;
        self.by_gate += other.by_gate * weight;
    }

    /// Adds a function of α and one of α + κ + r, each given with its slope.
    #[inline(always)]
    fn add_parts(&mut self, value: Lanes<S>, alpha: Lanes<S>, own: Lanes<S>, of_sum: Lanes<S>) {
        self.value += value;
        self.by_log_alpha += alpha * (own + of_sum);
        self.by_concentration += of_sum;
        self.by_shape += of_sum;
    }
}

/// One gene.
pub struct Tailed<S: Simd> {
    point: Point,
    gated: bool,
    shape: f64,
    tail: f64,
    concentration: f64,
    /// α over ν.
    alpha: f64,
    /// R(κ, r) and its slope.
    common: (Lanes<S>, Lanes<S>),
}

impl<S: Simd> Tailed<S> {
    #[inline(always)]
    pub fn new(simd: S, point: Point, gated: bool) -> Self {
        let (shape, tail) = (point[SHAPE].exp(), softplus(point[TAIL]));
        let concentration = concentration(shape, tail);
        let common =
            rising(Lanes::splat(simd, concentration), Lanes::splat(simd, shape), concentration);
        let alpha = point[ODDS].exp() * (concentration - 1.0);
        Self { point, gated, shape, tail, concentration, alpha, common }
    }

    /// Calls `visit(level, terms)` for each level of the histogram, at these captures.
    #[inline(always)]
    pub fn for_each_level(
        &self,
        histogram: &Histogram,
        capture: Lanes<S>,
        mut visit: impl FnMut(usize, Terms<S>),
    ) {
        let Self { shape, concentration, .. } = *self;
        let (alpha, none) = (capture * self.alpha, capture.constant(0.0));
        let (lost, lost_slope) =
            rising(alpha + concentration, alpha.constant(shape), concentration);
        let mut terms = Terms {
            value: self.common.0 - lost,
            by_log_alpha: -(alpha * lost_slope),
            by_concentration: self.common.1 - lost_slope,
            by_shape: -rising(alpha.constant(concentration + shape), alpha, concentration + shape)
                .1,
            by_gate: none,
        };
        let mut at_zero = terms;
        if self.gated {
            let (gain, dropout) = (self.point[GATE] - terms.value).softplus_and_logistic();
            at_zero.add_scaled(terms, -dropout);
            (at_zero.value, at_zero.by_gate) = (terms.value + gain, dropout);
        }
        visit(0, at_zero);

        let (sum, small) = (alpha + (concentration + shape), histogram.small_levels());
        for step in 0..small {
            let (above, inverse) = (alpha + step as f64, 1.0 / (sum + step as f64));
            terms.add_parts((above * inverse).ln(), alpha, 1.0 / above, -inverse);
            visit(step + 1, terms);
        }
        for (level, count) in (small + 1..).zip(histogram.large_counts()) {
            let (from, mut beyond) = (SMALL as f64, terms);
            let rest = alpha.constant(count - from);
            let (own, of_sum) = (rising(alpha + from, rest, from), rising(sum + from, rest, from));
            beyond.add_parts(own.0 - of_sum.0, alpha, own.1, -of_sum.1);
            visit(level, beyond);
        }
    }

    /// The gradient of `sums` in the coordinates of a [`Point`].
    #[inline(always)]
    pub fn gradient(&self, sums: Terms<S>) -> Point {
        let by_odds = sums.by_log_alpha.sum();
        let by_concentration = sums.by_concentration.sum() + by_odds / (self.concentration - 1.0);
        [
            self.shape * (sums.by_shape.sum() + by_concentration / self.tail),
            by_odds,
            sums.by_gate.sum(),
            -by_concentration * (self.concentration - 2.0) * logistic(self.point[TAIL]) / self.tail,
        ]
    }
}
