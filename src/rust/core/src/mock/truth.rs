//! The true expression of a simulation, as tiles, and the counts drawn around it.

use std::sync::LazyLock;

use ndarray::ArrayView2;
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Gamma};

use super::population::stretch;
use crate::output::{Denoiser, Filler, GeneSelection};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// The shape of each entry's own noise, whose coefficient of variation is then 0.35.
const NOISE_SHAPE: f64 = 8.0;
const NOISE_LEVELS: usize = 256;

/// Evenly spaced quantiles of the noise: a look-up is far cheaper than a draw.
static NOISE: LazyLock<[f64; NOISE_LEVELS]> = LazyLock::new(|| {
    let gamma = Gamma::new(NOISE_SHAPE, NOISE_SHAPE).expect("positive constants");
    std::array::from_fn(|level| gamma.inverse_cdf((level as f64 + 0.5) / NOISE_LEVELS as f64))
});

/// A borrowed [`super::Population`], with the seed of its noise.
#[derive(Debug, Clone, Copy)]
pub struct Expression<'a> {
    pub profiles: ArrayView2<'a, f64>,
    pub batch: ArrayView2<'a, f64>,
    pub cell_type: &'a [u32],
    pub position: &'a [f64],
    pub sample: &'a [u32],
    pub depth: &'a [f64],
    pub seed: u64,
}

struct Cell<'a> {
    from: &'a [f64],
    to: &'a [f64],
    batch: &'a [f64],
    weights: (f64, f64),
    noise: &'a [f64; NOISE_LEVELS],
    key: Key,
}

impl Cell<'_> {
    /// The gene's expected count, and the key of the entry, whose uniform value is still unused.
    #[inline(always)]
    fn rate(&self, gene: usize) -> (f64, Key) {
        let key = self.key.at(gene);
        let smooth =
            (self.weights.0 * self.from[gene] + self.weights.1 * self.to[gene]) * self.batch[gene];
        (smooth * self.noise[key.spare_bits() % NOISE_LEVELS], key)
    }

    /// Calls `found(gene, rate, key)` for each gene whose count is not zero.
    fn for_each_seen(&self, mut found: impl FnMut(usize, f64, Key)) {
        // A count is seen with probability 1 - e^-rate <= rate, which rules out most genes cheaply.
        let mut candidates = [0; 256];
        for first in (0..self.from.len()).step_by(candidates.len()) {
            let mut len = 0;
            for gene in first..self.from.len().min(first + candidates.len()) {
                let (rate, key) = self.rate(gene);
                candidates[len % candidates.len()] = gene;
                len += usize::from(key.uniform() < rate);
            }
            for &gene in &candidates[..len] {
                let (rate, key) = self.rate(gene);
                let uniform = key.uniform();
                if uniform * (1.0 + rate) < rate || uniform < -(-rate).exp_m1() {
                    found(gene, rate, key);
                }
            }
        }
    }
}

/// A Poisson draw, given that it is not zero: the first event, then those in the time that is left.
fn seen_count(rate: f64, key: Key) -> f64 {
    1.0 + key.stream().poisson((rate + (-key.uniform()).ln_1p()).max(0.0))
}

impl<'a> Expression<'a> {
    fn cell(&self, cell: usize) -> Result<Cell<'a>> {
        let row = |table: ArrayView2<'a, f64>, row: usize| {
            table.to_slice()?.get(row * table.ncols()..)?.get(..self.profiles.ncols())
        };
        let assemble = || {
            let sample = *self.sample.get(cell)?;
            let (from, to) = stretch(*self.cell_type.get(cell)?, sample, self.profiles.nrows())?;
            let (position, depth) = (self.position.get(cell)?, self.depth.get(cell)?);
            Some(Cell {
                from: row(self.profiles, from)?,
                to: row(self.profiles, to)?,
                batch: row(self.batch, sample as usize)?,
                weights: (depth * (1.0 - position), depth * position),
                noise: &NOISE,
                key: Key::new(self.seed, Purpose::Mock).at(3).at(cell),
            })
        };
        assemble().ok_or(Error::Invalid("population"))
    }

    /// How many genes each cell shows. Knowing this first lets the counts be written in place.
    pub fn genes_seen(&self, progress: Progress<'_>) -> Result<Vec<usize>> {
        let count = |cell| {
            let mut seen = 0;
            self.cell(cell)?.for_each_seen(|_, _, _| seen += 1);
            progress.advance(1.0 / self.depth.len() as f64).map(|()| seen)
        };
        (0..self.depth.len()).into_par_iter().map(count).collect()
    }

    /// Writes the non-zero counts cell after cell, in the numbers that [`Self::genes_seen`] gave.
    pub fn write_counts(
        &self,
        seen: &[usize],
        mut genes: &mut [u32],
        mut values: &mut [f64],
        progress: Progress<'_>,
    ) -> Result<()> {
        let columns =
            seen.iter().map(|&len| genes.split_off_mut(..len).zip(values.split_off_mut(..len)));
        let columns: Vec<_> = columns.collect::<Option<_>>().ok_or(Error::Invalid("counts"))?;
        columns.into_par_iter().enumerate().try_for_each(|(cell, (genes, values))| {
            let mut next = 0;
            self.cell(cell)?.for_each_seen(|gene, rate, key| {
                (genes[next], values[next]) = (gene as u32, seen_count(rate, key));
                next += 1;
            });
            progress.advance(1.0 / seen.len() as f64)
        })
    }
}

/// The perfect denoiser: it gives the expected counts.
impl Denoiser for Expression<'_> {
    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        _: &[usize],
        _: Progress<'_>,
    ) -> Result<Filler<'s>> {
        Ok(Box::new(|cells, columns| {
            for (&cell, column) in cells.iter().zip(columns) {
                let cell = self.cell(cell)?;
                column
                    .iter_mut()
                    .zip(genes.genes())
                    .for_each(|(value, &gene)| *value = cell.rate(gene).0);
            }
            Ok(())
        }))
    }
}
