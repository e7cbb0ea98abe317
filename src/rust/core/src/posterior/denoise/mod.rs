//! The posterior of each true count.
//!
//! The molecules that were missed follow NB(r + u, b), with b = θ(1 - ν) / (1 + θν). A zero under a
//! gate is a dropout with probability w = π / (π + (1 - π)(1 + θν)^-r), and then follows the prior.
//!
//! Means and variances are averaged over a cell's components and over draws of the parameters, by the
//! law of total variance. Nothing is held for each draw but the parameters themselves.

mod latent;
mod summaries;
#[cfg(test)]
mod tests;

use ndarray::ArrayView2;
use summaries::{Average, Cell, Scratch};

use super::Genes;
use crate::counts::Counts;
use crate::output::{Denoiser, Filler, GeneSelection, Quantity, Request, Summary};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// A component with a smaller responsibility adds nothing in double precision.
const NEGLIGIBLE: f64 = 1e-17;
/// Genes x draws whose parameters stay in the second-level cache while the cells go by.
const CACHED_PARAMETERS: usize = 1 << 14;

/// Which law of an entry is summarised.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Its posterior under the model that is fitted.
    Fitted,
    /// The same, but with heavy tails on the true counts, as in SCRIBE's denoiser.
    Integral,
    /// The count that a new cell with this capture would show, whatever the [`Quantity`]. The counts
    /// must be all zero.
    Replicate,
}

/// A [`Quantity`] under a [`Reading`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Target {
    Molecules,
    Counts,
    Replicate,
}

impl Target {
    /// What takes θν / (1 + θν) to the odds after a count, and θν to the odds before one.
    #[inline(always)]
    fn factors(self, capture: f64) -> (f64, f64) {
        match self {
            Self::Molecules => ((1.0 - capture) / capture, 1.0 / capture),
            Self::Counts => (1.0, 1.0),
            Self::Replicate => (0.0, 1.0),
        }
    }
}

/// One value of all parameters.
pub struct Setting<'a, T = &'a [f64]> {
    /// The components of the first block, then those of the next.
    pub groups: Vec<Genes<T>>,
    pub capture: &'a [f64],
}

pub struct Posterior<'a> {
    pub counts: &'a dyn Counts,
    /// Means and variances average over all of these. Modes and draws take the first.
    pub settings: Vec<Setting<'a>>,
    /// Each cell's block; without it, all cells are in the first.
    pub block_of: Option<&'a [u32]>,
    /// Cells x components; without it, a block has one component.
    pub responsibilities: Option<ArrayView2<'a, f64>>,
    pub request: Request,
    pub reading: Reading,
}

impl Denoiser for Posterior<'_> {
    fn slab_genes(&self) -> usize {
        match self.settings.len() {
            ..=1 => usize::MAX,
            draws => (CACHED_PARAMETERS / draws).next_multiple_of(64).max(64),
        }
    }

    fn bytes(&self, genes: &[usize], _: usize) -> Result<f64> {
        let groups: usize = self.settings.iter().map(|setting| setting.groups.len()).sum();
        Ok((groups * (32 * self.slab_genes().min(genes.len()) + 128)) as f64)
    }

    fn prepare<'s>(
        &'s self,
        selection: &'s GeneSelection,
        _: &[usize],
        _: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let Self { counts, block_of, responsibilities, request, .. } = *self;
        let n_cells = counts.n_cells();
        Error::unless(block_of.is_none_or(|blocks| blocks.len() == n_cells), "block")?;
        let sound = |table: ArrayView2<'_, f64>| table.nrows() == n_cells && table.ncols() > 0;
        Error::unless(responsibilities.is_none_or(sound), "responsibilities")?;
        let has_mode = [request.summary, request.zero_summary].contains(&Summary::Mode);
        Error::unless(request.quantity == Quantity::Molecules || !has_mode, "summary")?;
        Error::unless(!self.settings.is_empty(), "settings")?;
        let pick = |Setting { groups, capture }: &'s Setting<'_>| {
            Error::unless(capture.len() == n_cells, "capture")?;
            Error::unless(groups.len() == self.settings[0].groups.len(), "blocks")?;
            groups.iter().try_for_each(|genes| genes.check(counts.n_genes()))?;
            let groups = groups.iter().map(|genes| genes.map(|all| selection.pick(all))).collect();
            Ok(Setting { groups, capture })
        };
        let settings: Vec<_> = self.settings.iter().map(pick).collect::<Result<_>>()?;
        Ok(Box::new(move |cells, columns| self.fill(selection, &settings, cells, columns)))
    }
}

impl Posterior<'_> {
    fn fill(
        &self,
        selection: &GeneSelection,
        settings: &[Setting<'_, Vec<f64>>],
        cells: &[usize],
        columns: &mut [&mut [f64]],
    ) -> Result<()> {
        selection.densify(self.counts, cells, columns)?;
        let Request { quantity, summary, zero_summary, seed, draw } = self.request;
        let target = match (self.reading, quantity) {
            (Reading::Replicate, _) => Target::Replicate,
            (_, Quantity::Molecules) => Target::Molecules,
            (_, Quantity::Counts) => Target::Counts,
        };
        let mut scratch = Scratch::default();
        let mut at_zeros = Vec::new();
        for (&index, column) in cells.iter().zip(columns) {
            let shares = match &self.responsibilities {
                Some(table) => table.row(index).to_slice().expect("stored row by row"),
                None => &[1.0],
            };
            let first = self.block_of.map_or(0, |blocks| blocks[index] as usize) * shares.len();
            Error::unless(first + shares.len() <= settings[0].groups.len(), "block")?;
            let cell = |setting: usize, component: usize| Cell {
                genes: settings[setting].groups[first + component].view(),
                gene_numbers: selection.genes(),
                capture: settings[setting].capture[index],
                target,
                integral: self.reading == Reading::Integral,
                keys: (seed, draw, index),
            };
            let mut summarize = |summary, column: &mut [f64]| {
                self.summarize(summary, index, shares, &cell, column, &mut scratch);
            };
            if cell(0, 0).genes.gate.is_none() || zero_summary == summary {
                summarize(summary, column);
                continue;
            }
            let observed = column.to_vec();
            at_zeros.clone_from(&observed);
            summarize(summary, column);
            summarize(zero_summary, &mut at_zeros);
            for ((value, &at_zero), observed) in column.iter_mut().zip(&at_zeros).zip(observed) {
                *value = if observed == 0.0 { at_zero } else { *value };
            }
        }
        Ok(())
    }

    /// `cell(draw, component)` is the cell at those parameters.
    fn summarize<'c>(
        &self,
        summary: Summary,
        index: usize,
        shares: &[f64],
        cell: &impl Fn(usize, usize) -> Cell<'c>,
        column: &mut [f64],
        scratch: &mut Scratch,
    ) {
        let Request { seed, draw, .. } = self.request;
        let component = match summary {
            Summary::Sample => {
                Key::new(seed, Purpose::Components).at(1).at(draw).at(index).choose(shares)
            }
            Summary::Mode => {
                let last_first = (0..shares.len()).rev();
                last_first.max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or_default()
            }
            _ if shares.len() * self.settings.len() == 1 => 0,
            _ => {
                let mut average = Average::new(summary, column);
                for (component, &share) in shares.iter().enumerate().filter(|x| *x.1 > NEGLIGIBLE) {
                    for draw in 0..self.settings.len() {
                        average.add(&cell(draw, component), share, scratch);
                    }
                }
                return average.write(column);
            }
        };
        cell(0, component).summarize(summary, column, scratch);
    }
}
