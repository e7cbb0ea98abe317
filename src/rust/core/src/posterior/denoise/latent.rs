//! One entry under heavy tails, where its odds are a latent variable y ~ BetaPrime(α, κ).
//!
//! The fit takes y to be the odds of the observed count. Its posterior is then a beta prime again, and
//! means and variances have a closed form. SCRIBE's denoiser takes y to be the odds of the true count,
//! which needs an integral. In both, with z = ln y and t the factor that takes y to the observed odds,
//!
//! ```text
//! ln π(z | u) = (u + α) z - (α + κ) softplus(z) - (r + u) softplus(z + ln t)
//! ```

use std::sync::LazyLock;

use statrs::function::gamma::ln_gamma;

use super::Target;
use crate::logistic::{logistic, logit};
use crate::posterior::likelihood::tails::concentration;
use crate::random::Key;
use crate::simd::{Lanes, Simd, arch, strides};

/// Nodes lie at `peak + sd · sinh τ`, for even steps of τ within this reach.
const NODES: usize = 40;
const REACH: f64 = 4.0;
/// Jumps towards a mode shrink only where the top is flat.
const MAX_JUMPS: usize = 10_000;

pub struct Entry {
    observed: f64,
    shape: f64,
    alpha: f64,
    concentration: f64,
    thinning: f64,
    /// What takes t y / (1 + t y) to the odds after a count, and t y to the odds before one.
    factors: (f64, f64),
    integral: bool,
}

/// The mean and variance of the odds after a count, the variance after a dropout, and its probability.
pub struct Integrated {
    pub odds: f64,
    pub spread: f64,
    pub prior_spread: f64,
    pub dropout: f64,
}

/// The odds as a discrete distribution.
struct Nodes {
    odds: [f64; NODES],
    weights: [f64; NODES],
    /// The logarithm of the integral of π.
    ln_total: f64,
}

impl Entry {
    /// `gene` is r, θ and ω.
    pub fn new(
        observed: f64,
        gene: [f64; 3],
        capture: f64,
        target: Target,
        integral: bool,
    ) -> Self {
        let [shape, odds, tail] = gene;
        let concentration = concentration(shape, tail);
        let (mean, thinning) = if integral { (odds, capture) } else { (odds * capture, 1.0) };
        Self {
            observed,
            shape,
            alpha: mean * (concentration - 1.0),
            concentration,
            thinning,
            factors: target.factors(capture),
            integral,
        }
    }

    /// `gate` is given for the zeros of gated models.
    pub fn integrate(&self, gate: Option<f64>) -> Integrated {
        let nodes = nodes(self, true);
        let odds = nodes.expectation(|odds| odds);
        let prior_mean = self.alpha / (self.concentration - 1.0);
        let prior_factor = self.factors.1 * self.thinning;
        Integrated {
            odds,
            spread: nodes.expectation(|each| (each - odds).powi(2)),
            prior_spread: prior_factor.powi(2) * prior_mean * (prior_mean + 1.0)
                / (self.concentration - 2.0),
            dropout: gate.map_or(0.0, |gate| {
                logistic(logit(gate) - (nodes.ln_total - self::nodes(self, false).ln_total))
            }),
        }
    }

    pub fn draw_odds(&self, from_prior: bool, key: Key) -> f64 {
        let mut stream = key.stream();
        if from_prior {
            let latent = stream.gamma(self.alpha, 1.0) / stream.gamma(self.concentration, 1.0);
            return self.factors.1 * self.thinning * latent;
        }
        if self.integral {
            let nodes = nodes(self, true);
            return nodes.odds[key.choose(&nodes.weights)];
        }
        let seen = stream.gamma(self.alpha + self.observed, 1.0);
        self.factors.0 * seen / (seen + stream.gamma(self.concentration + self.shape, 1.0))
    }

    /// The most probable number of missed molecules. It lies at zero, or at the peak nearest to where
    /// the mean odds put it, with or without a dropout.
    pub fn mode(&self, dropout: f64) -> f64 {
        let shape = self.shape + self.observed;
        if shape <= 1.0 {
            return 0.0;
        }
        let mut mixture = Mixture { shape, ..Mixture::default() };
        let mut starts = vec![0.0];
        for (after_count, share) in [(true, 1.0 - dropout), (false, dropout)] {
            if share > 0.0 {
                let nodes = nodes(self, after_count);
                mixture.add(&nodes, share);
                starts.push(((shape - 1.0) * nodes.expectation(|odds| odds)).floor());
            }
        }
        // Zero counts as a start only where it is a peak itself.
        let starts = starts.into_iter().filter(|&k| k > 0.0 || weigh(&mixture, 0.0).1 < 1.0);
        let peaks = starts.map(|start| mixture.climb(start));
        let best = peaks.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.total_cmp(&a.0)));
        best.unwrap_or_else(|| mixture.climb(0.0)).0
    }
}

impl Nodes {
    fn expectation(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.odds.iter().zip(self.weights).map(|(&odds, weight)| weight * of(odds)).sum()
    }
}

/// The posterior after the entry's count, or else the prior.
#[pulp::with_simd(nodes = arch())]
#[inline(always)]
fn nodes_with<S: Simd>(simd: S, entry: &Entry, after_count: bool) -> Nodes {
    let Entry { alpha, concentration, thinning, factors, .. } = *entry;
    let (observed, shape) = if after_count { (entry.observed, entry.shape) } else { (0.0, 0.0) };
    let (rise, fall, seen) = (alpha + observed, alpha + concentration, shape + observed);

    // Below a rise of 1 most of the mass is in a long tail towards y = 0, where no moment has any. The
    // nodes then follow y π, and the total comes from integrating by parts.
    let tilt = f64::from(rise < 1.0);
    let (square, constant) = (thinning * (concentration + shape - tilt), rise + tilt);
    let linear = concentration - observed - tilt + thinning * (shape - alpha - tilt);
    let root = (linear * linear + 4.0 * square * constant).sqrt();
    let peak = if linear > 0.0 {
        2.0 * constant / (linear + root)
    } else {
        (root - linear) / (2.0 * square)
    };
    let bend = |odds: f64| odds / (1.0 + odds).powi(2);
    let sd = (fall * bend(peak) + seen * bend(thinning * peak)).sqrt().recip();

    let powers = [rise, concentration - observed, seen];
    let at_peak = log_density(Lanes::splat(simd, peak), powers, thinning);
    let mut found = Nodes { odds: [0.0; NODES], weights: [0.0; NODES], ln_total: 0.0 };
    let (mut direct, mut by_parts) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
    let (offsets, widths) = &*GRID;
    for at in strides::<S>(NODES) {
        let y = (Lanes::load(simd, offsets, at) * sd).max(-200.0).min(200.0).exp() * peak;
        let weight =
            (log_density(y, powers, thinning) - at_peak).exp() * Lanes::load(simd, widths, at);
        let (thinned, kept) = (y * thinning, y * thinning / (y * thinning + 1.0));
        direct += weight;
        by_parts += weight * (y / (y + 1.0) * fall + kept * seen);
        weight.store(&mut found.weights, at);
        if after_count { kept * factors.0 } else { thinned * factors.1 }.store(&mut found.odds, at);
    }
    let total = if rise < 1.0 { by_parts.sum() / rise } else { direct.sum() };
    found.weights[0] += (total - direct.sum()).max(0.0);
    found.weights.iter_mut().for_each(|weight| *weight /= total);
    found.ln_total = (total * sd).ln() + at_peak.sum() / S::F64_LANES as f64;
    found
}

/// ln π, written so that nothing cancels when α and κ are large. `powers` are u + α, κ - u and r + u.
#[inline(always)]
fn log_density<S: Simd>(y: Lanes<S>, powers: [f64; 3], thinning: f64) -> Lanes<S> {
    -((1.0 / y).ln_1p() * powers[0] + y.ln_1p() * powers[1] + (y * thinning).ln_1p() * powers[2])
}

/// sinh τ, and the width that goes with it.
static GRID: LazyLock<([f64; NODES], [f64; NODES])> = LazyLock::new(|| {
    let step = 2.0 * REACH / (NODES - 1) as f64;
    let steps: [f64; NODES] = std::array::from_fn(|node| node as f64 * step - REACH);
    (steps.map(f64::sinh), steps.map(|at| at.cosh() * step))
});

/// Negative binomials of one shape. As in [`crate::output::mixture_mode`], their mixture rises from k to k + 1
/// just when k + 1 <= (shape - 1) o(k), and o(k) grows with k, so a jump there never passes a peak.
#[derive(Default)]
struct Mixture {
    shape: f64,
    /// For each: ln(weight P(0)), ln(odds / (1 + odds)), and the odds.
    at_zero: Vec<f64>,
    per_step: Vec<f64>,
    odds: Vec<f64>,
}

impl Mixture {
    fn add(&mut self, nodes: &Nodes, share: f64) {
        for (&odds, weight) in nodes.odds.iter().zip(nodes.weights) {
            let odds = odds.max(1e-300);
            self.at_zero.push((share * weight).max(1e-300).ln() - self.shape * odds.ln_1p());
            self.per_step.push(-odds.recip().ln_1p());
            self.odds.push(odds);
        }
    }

    /// The peak that `start` leads to, and its log-probability less a constant.
    fn climb(&self, start: f64) -> (f64, f64) {
        let target = |k: f64| weigh(self, k).1;
        let up = std::iter::successors(Some(start), |&k| Some(target(k)).filter(|&next| next > k));
        let top = up.take(MAX_JUMPS).last().unwrap_or(start);
        let down = std::iter::successors(Some(top), |&k| {
            (k > 0.0).then(|| target(k - 1.0)).filter(|&next| next < k)
        });
        let k = down.take(MAX_JUMPS).last().unwrap_or(top);
        (k, weigh(self, k).0 + ln_gamma(self.shape + k) - ln_gamma(k + 1.0))
    }
}

/// The log-probability of `k` without its gamma functions, and floor((shape - 1) o(k)).
#[pulp::with_simd(weigh = arch())]
#[inline(always)]
fn weigh_with<S: Simd>(simd: S, mixture: &Mixture, k: f64) -> (f64, f64) {
    let Mixture { shape, at_zero, per_step, odds } = mixture;
    let logs = at_zero.iter().zip(per_step).map(|(at_zero, per_step)| at_zero + k * per_step);
    let top = logs.fold(f64::NEG_INFINITY, f64::max);
    let [mut going, mut stopping] = [Lanes::splat(simd, 0.0); 2];
    for at in strides::<S>(odds.len()) {
        let log = Lanes::load(simd, at_zero, at) + Lanes::load(simd, per_step, at) * k;
        let odds = Lanes::load(simd, odds, at);
        let stops = (log - top).exp() / (odds + 1.0);
        going += stops * odds;
        stopping += stops;
    }
    let (going, stopping) = (going.sum(), stopping.sum());
    (top + (going + stopping).ln(), ((shape - 1.0) * going / stopping).floor())
}
