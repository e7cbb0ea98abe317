//! Keyed randomness: a draw is a pure function of (seed, purpose, indices), so it does not depend on
//! threads, on tile shapes, or on what else was drawn.
//!
//! Saved lazy assays redraw their values on each read, so the mapping from keys to draws is part of
//! the stored format.

mod negative_binomial;

use std::convert::Infallible;

use rand::seq::SliceRandom;
use rand::{TryRng, rand_core::utils::fill_bytes_via_next_word};
use rand_distr::{Distribution, Gamma, Poisson};

pub use negative_binomial::NegativeBinomials;

/// Keeps the uses of one seed independent. Never renumber these.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Rounding = 1,
    Posterior = 2,
    Gate = 3,
    Mock = 4,
    Thinning = 5,
    Lanczos = 6,
    Race = 7,
    Insertion = 8,
    Local = 9,
    Network = 10,
    Patterns = 11,
    Abundance = 12,
    Inference = 13,
    Prediction = 14,
    Components = 15,
}

/// 2^64 over the golden ratio: the increment of SplitMix64 (Steele, Lea and Flood 2014).
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function: every input bit affects every output bit.
#[inline(always)]
pub(crate) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// A node in a tree of independent random values.
#[derive(Debug, Clone, Copy)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(mix(seed)).at(purpose as usize)
    }

    /// The child for one draw, cell or gene.
    #[inline(always)]
    #[must_use]
    pub fn at(self, index: usize) -> Self {
        Self(mix(self.0.wrapping_add((index as u64 + 1).wrapping_mul(GOLDEN))))
    }

    /// In [0, 1), from the top 52 bits.
    #[inline(always)]
    pub fn uniform(self) -> f64 {
        f64::from_bits(1f64.to_bits() | (self.0 >> 12)) - 1.0
    }

    /// A second draw, from the 12 bits that [`Key::uniform`] leaves unused.
    #[inline(always)]
    pub fn spare_bits(self) -> usize {
        (self.0 & 0xfff) as usize
    }

    /// A position, with probability proportional to its weight; the first if all are zero.
    pub fn choose(self, weights: &[f64]) -> usize {
        let mut left = self.uniform() * weights.iter().sum::<f64>();
        let passed = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        passed.or(weights.iter().rposition(|&weight| weight > 0.0)).unwrap_or(0)
    }

    /// `0..len` in a random order.
    pub fn permutation(self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        order.shuffle(&mut self.stream());
        order
    }

    /// The key's children in order, for samplers that need several values.
    pub fn stream(self) -> Stream {
        Stream { key: self, next: 0 }
    }
}

#[derive(Debug, Clone)]
pub struct Stream {
    key: Key,
    next: usize,
}

impl Stream {
    /// A Gamma draw; zero if the shape or the scale is.
    pub fn gamma(&mut self, shape: f64, scale: f64) -> f64 {
        Gamma::new(shape, scale).map_or(0.0, |gamma| gamma.sample(self))
    }

    /// A Poisson draw. At a rate of zero, or one too large for its noise to show, the rate itself.
    pub fn poisson(&mut self, rate: f64) -> f64 {
        Poisson::new(rate).map_or(rate, |poisson| poisson.sample(self))
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| (bits >> 32) as u32)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.next += 1;
        Ok(self.key.at(self.next - 1).0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_keys_are_uniform_and_uncorrelated() {
        let draw = |seed, purpose, cell, gene| Key::new(seed, purpose).at(cell).at(gene).uniform();
        let mut sums = [0.0; 6];
        for (cell, gene) in (0..500).flat_map(|cell| (0..500).map(move |gene| (cell, gene))) {
            let centred = draw(7, Purpose::Gate, cell, gene) - 0.5;
            let others = [
                1.0,
                draw(8, Purpose::Gate, cell, gene),
                draw(7, Purpose::Mock, cell, gene),
                draw(7, Purpose::Gate, cell + 1, gene),
                draw(7, Purpose::Gate, cell, gene + 1),
                draw(7, Purpose::Gate, gene + 500, cell),
            ];
            for (sum, other) in sums.iter_mut().zip(others) {
                *sum += centred * (other - 0.5);
            }
        }
        // Each term's sd is at most 0.145, so 4 standard errors of a sum of 500^2 terms are 290.
        assert!(sums.iter().all(|sum| sum.abs() < 290.0), "{sums:?}");
    }
}
