//! New values on the pattern of the counts: rounded, thinned, normalised, or taken from reads to
//! molecules.

use rand::RngExt;
use rand_distr::Binomial;
use rayon::prelude::*;

use super::survey::WHOLE_TOLERANCE;
use super::{Counts, Csc};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// sqrt(x) + sqrt(x + 1) - 1, which evens out Poisson noise and keeps zero at zero.
#[inline(always)]
pub fn freeman_tukey(value: f64) -> f64 {
    value.sqrt() + ((value + 1.0).sqrt() - 1.0)
}

#[derive(Debug, Clone, Copy)]
pub enum Rewrite<'a> {
    /// Rounds up with probability equal to the fraction. Plain rounding would undo much of an ambient
    /// correction; this keeps every expectation.
    Round { seed: u64 },
    /// Keeps each molecule of whole counts with probability `share`.
    /// `molecules`, their number, keys the coins too: a part that is split again must meet new ones.
    Thin { share: f64, seed: u64, molecules: usize },
    /// Multiplies each cell by its factor, then applies [`freeman_tukey`].
    FreemanTukey { factors: &'a [f64] },
    /// Divides each cell's reads by its divisor, and rounds to whole molecules.
    Molecules { divisors: &'a [f64] },
}

/// Molecules are amplified unevenly, so a share of the usual reads still shows one. Less than this
/// share is mostly reads that strayed from other cells.
const LEAST_MOLECULE: f64 = 0.2;

/// Writes a new value for each stored entry of `counts`, in order. Its cells are those from
/// `first_cell` on of a larger matrix, whose numbers the rule goes by.
pub fn rewrite(
    counts: &Csc<'_>,
    first_cell: usize,
    rule: Rewrite<'_>,
    values: &mut [f64],
    progress: Progress<'_>,
) -> Result<()> {
    match rule {
        Rewrite::Round { seed } => {
            let key = Key::new(seed, Purpose::Rounding);
            map(counts, values, progress, |gene, cell, value| {
                let is_whole = (value - value.round()).abs() <= WHOLE_TOLERANCE;
                (value + if is_whole { 0.5 } else { key.at(first_cell + cell).at(gene).uniform() })
                    .floor()
            })
        }
        Rewrite::Thin { share, seed, molecules } => {
            Error::unless((0.0..=1.0).contains(&share), "share")?;
            let key = Key::new(seed, Purpose::Thinning).at(molecules);
            map(counts, values, progress, |gene, cell, value| {
                thin(value.round() as usize, share, key.at(first_cell + cell).at(gene))
            })
        }
        Rewrite::FreemanTukey { factors } => {
            Error::unless(factors.len() >= first_cell + counts.n_cells(), "factors")?;
            map(counts, values, progress, |_, cell, value| {
                freeman_tukey(value * factors[first_cell + cell])
            })
        }
        Rewrite::Molecules { divisors } => {
            Error::unless(divisors.len() >= first_cell + counts.n_cells(), "divisors")?;
            map(counts, values, progress, |_, cell, reads| {
                let molecules = reads / divisors[first_cell + cell];
                if molecules < LEAST_MOLECULE { 0.0 } else { molecules.round().max(1.0) }
            })
        }
    }
}

fn thin(count: usize, share: f64, key: Key) -> f64 {
    /// Up to here a coin for each molecule is cheaper than setting up a sampler.
    const FEW: usize = 24;
    if count <= FEW {
        return (0..count).filter(|&molecule| key.at(molecule).uniform() < share).count() as f64;
    }
    key.stream().sample(Binomial::new(count as u64, share).expect("a checked share")) as f64
}

fn map(
    counts: &Csc<'_>,
    mut values: &mut [f64],
    progress: Progress<'_>,
    rule: impl Fn(usize, usize, f64) -> f64 + Sync,
) -> Result<()> {
    let cells: Vec<usize> = (0..counts.n_cells()).collect();
    let block = counts.read(&cells, 0..counts.n_genes())?;
    let jobs =
        block.cells().map(|entries| Some((entries, values.split_off_mut(..entries.values.len())?)));
    let jobs: Vec<_> = jobs.collect::<Option<_>>().ok_or(Error::Invalid("values"))?;
    jobs.into_par_iter().enumerate().try_for_each(|(cell, (entries, values))| {
        entries.iter().zip(values).for_each(|((gene, old), new)| *new = rule(gene, cell, old));
        progress.advance(1.0 / cells.len() as f64)
    })
}
