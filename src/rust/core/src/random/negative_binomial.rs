//! Many negative-binomial draws at once.
//!
//! Most draws in a cell are small, and inverting the distribution function finds those from one
//! uniform value. All of them walk k = 0, 1, 2, ... in lockstep through SIMD registers, and between
//! ever longer rounds the finished ones leave.

use super::Key;
use crate::simd::{Lanes, Simd, arch, strides};

/// Inversion costs a step for each unit of the draw; above this mean a Gamma-Poisson pair is cheaper.
const MAX_INVERTED_MEAN: f64 = 256.0;
/// Above these odds a small mean hides a tail that is too long to walk.
const MAX_INVERTED_ODDS: f64 = 4096.0;
/// Rounding can leave a uniform value unreached. A walk whose probabilities fell to this is over.
const NEGLIGIBLE: f64 = 1e-200;
const FIRST_ROUND: usize = 4;
const LONGEST_ROUND: usize = 64;
/// Walks per batch: their state stays in the first-level cache. At 512 the arrays would be 4 kB
/// apart, and compete for the same places in it.
const BATCH: usize = 504;
/// Uniform values are hashed this many ahead, so that the choice of walks never waits for a hash.
const AHEAD: usize = 64;

/// A sampler and its scratch space.
pub struct NegativeBinomials {
    /// Where each walk's draw goes.
    slot: [usize; BATCH],
    shape: [f64; BATCH],
    /// The odds on entry, then odds / (1 + odds), the limit of P(k + 1) / P(k).
    ratio: [f64; BATCH],
    /// P(k) at the current k.
    mass: [f64; BATCH],
    /// The uniform value less P(0) + ... + P(k - 1). The walk has ended once it is negative.
    left: [f64; BATCH],
    /// The steps taken in this round before the walk ended.
    steps: [f64; BATCH],
}

impl Default for NegativeBinomials {
    fn default() -> Self {
        let zeros = [0.0; BATCH];
        Self {
            slot: [0; BATCH],
            shape: zeros,
            ratio: zeros,
            mass: zeros,
            left: zeros,
            steps: zeros,
        }
    }
}

impl NegativeBinomials {
    /// Adds to `values[i]` a draw with mean `shape[i] * odds[i]`, keyed by `key.at(index[i])`.
    pub fn add_to(
        &mut self,
        values: &mut [f64],
        shape: &[f64],
        odds: &[f64],
        key: Key,
        index: &[usize],
    ) {
        let (mut walks, mut uniforms) = (0, [0.0; AHEAD]);
        for (first, index) in (0..).step_by(AHEAD).zip(index.chunks(AHEAD)) {
            uniforms
                .iter_mut()
                .zip(index)
                .for_each(|(uniform, &index)| *uniform = key.at(index).uniform());
            let laws = shape[first..].iter().zip(&odds[first..]);
            for (at, ((&shape, &odds), &uniform)) in laws.zip(&uniforms[..index.len()]).enumerate()
            {
                let mean = shape * odds;
                if mean <= MAX_INVERTED_MEAN && odds <= MAX_INVERTED_ODDS {
                    (self.slot[walks], self.shape[walks]) = (first + at, shape);
                    (self.ratio[walks], self.left[walks]) = (odds, uniform);
                    // P(0) >= 1 - mean, so many draws are known to be zero without a logarithm.
                    walks += usize::from(uniform >= 1.0 - mean);
                } else {
                    let mut stream = key.at(index[at]).stream();
                    let rate = stream.gamma(shape, odds);
                    values[first + at] += stream.poisson(rate);
                }
            }
            if walks + AHEAD > BATCH {
                walk(self, std::mem::take(&mut walks), values);
            }
        }
        walk(self, walks, values);
    }
}

#[pulp::with_simd(walk = arch())]
#[inline(always)]
fn walk_with<S: Simd>(simd: S, state: &mut NegativeBinomials, walks: usize, values: &mut [f64]) {
    let NegativeBinomials { slot, shape, ratio, mass, left, steps } = state;
    for at in strides::<S>(walks) {
        let odds = Lanes::load(simd, ratio, at);
        (-Lanes::load(simd, shape, at) * odds.ln_1p()).exp().store(mass, at);
        (odds / (odds + 1.0)).store(ratio, at);
    }

    let (mut walks, mut first, mut round) = (walks, 0, FIRST_ROUND);
    let mut reciprocals = [0.0; LONGEST_ROUND];
    while walks > 0 {
        for (step, reciprocal) in reciprocals[..round].iter_mut().enumerate() {
            *reciprocal = 1.0 / (first + step + 1) as f64;
        }
        for at in strides::<S>(walks) {
            let ratio = Lanes::load(simd, ratio, at);
            let mut rise = (Lanes::load(simd, shape, at) + first as f64) * ratio;
            let (mut here, mut rest) = (Lanes::load(simd, mass, at), Lanes::load(simd, left, at));
            let mut taken = Lanes::splat(simd, 0.0);
            for &reciprocal in &reciprocals[..round] {
                rest = rest - here;
                taken += rest.if_below(0.0, rest.constant(0.0), rest.constant(1.0));
                here = here * (rise * reciprocal);
                rise += ratio;
            }
            here.if_below(NEGLIGIBLE, rest.constant(-1.0), rest).store(left, at);
            here.store(mass, at);
            taken.store(steps, at);
        }
        let mut kept = 0;
        for i in 0..walks.min(BATCH) {
            values[slot[i]] += steps[i];
            let unfinished = left[i] >= 0.0;
            (slot[kept], shape[kept], ratio[kept]) = (slot[i], shape[i], ratio[i]);
            (mass[kept], left[kept]) = (mass[i], left[i]);
            kept += usize::from(unfinished);
        }
        (walks, first, round) = (kept, first + round, (2 * round).min(LONGEST_ROUND));
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{DiscreteCDF, NegativeBinomial};

    use super::*;
    use crate::random::Purpose;
    use crate::testing::assert_follows;

    fn draw(shape: &[f64], odds: &[f64], index: &[usize]) -> Vec<f64> {
        let mut values = vec![0.0; index.len()];
        let key = Key::new(3, Purpose::Posterior);
        NegativeBinomials::default().add_to(&mut values, shape, odds, key, index);
        values
    }

    #[test]
    fn draws_follow_the_distribution_on_both_routes() {
        let index: Vec<usize> = (0..100_000).collect();
        let cases =
            [(0.01, 0.5), (0.3, 30.0), (1.0, 250.0), (5000.0, 0.05), (40.0, 20.0), (0.02, 5000.0)];
        for (shape, odds) in cases {
            let values = draw(&vec![shape; index.len()], &vec![odds; index.len()], &index);
            let truth = NegativeBinomial::new(shape, 1.0 / (1.0 + odds)).unwrap();
            assert_follows(values, |k| truth.cdf(k as u64));
        }
    }

    #[test]
    fn a_draw_does_not_depend_on_its_batch() {
        let index: Vec<usize> = (0..2000).collect();
        let shape: Vec<f64> = index.iter().map(|i| (i % 13) as f64 * 0.7).collect();
        let odds: Vec<f64> = index.iter().map(|i| (i % 11) as f64 * 4.0).collect();
        for (i, together) in draw(&shape, &odds, &index).into_iter().enumerate() {
            assert_eq!(draw(&shape[i..=i], &odds[i..=i], &[i]), [together]);
            assert!(shape[i] * odds[i] > 0.0 || together == 0.0);
        }
    }
}
