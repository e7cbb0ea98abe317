//! The posterior of each true count, at fixed parameters.
//!
//! The molecules that were missed follow NB(r + u, b), with b = θ(1 - ν) / (1 + θν). A zero under a
//! gate is a dropout with probability w = π / (π + (1 - π)(1 + θν)^-r), and then follows the prior.

mod gated_mode;
mod summaries;
#[cfg(test)]
mod tests;

use summaries::{Cell, Scratch};

use super::Genes;
use crate::counts::Counts;
use crate::output::{Denoiser, Filler, GeneSelection};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    Mean,
    Variance,
    /// Only for [`Quantity::Molecules`].
    Mode,
    Sample,
}

/// What the posterior is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    /// The true count m.
    Molecules,
    /// The Poisson rate behind the observed count: expected counts at the cell's own depth.
    Counts,
}

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub quantity: Quantity,
    pub summary: Summary,
    /// Used in place of `summary` at the zeros of gated models.
    pub zero_summary: Summary,
    pub seed: u64,
    /// Numbers the independent data sets that one seed gives.
    pub draw: usize,
}

pub struct Posterior<'a> {
    pub counts: &'a dyn Counts,
    pub blocks: Vec<Genes>,
    /// Each cell's place in `blocks`; without it, all cells take the first.
    pub block_of: Option<&'a [u32]>,
    pub capture: &'a [f64],
    pub request: Request,
}

impl Denoiser for Posterior<'_> {
    fn prepare<'s>(
        &'s self,
        selection: &'s GeneSelection,
        _: &[usize],
        _: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let Self { counts, block_of, capture, request, .. } = *self;
        Error::unless(capture.len() == counts.n_cells(), "capture")?;
        Error::unless(block_of.is_none_or(|blocks| blocks.len() == counts.n_cells()), "block")?;
        let has_mode = [request.summary, request.zero_summary].contains(&Summary::Mode);
        Error::unless(request.quantity == Quantity::Molecules || !has_mode, "summary")?;
        let pick = |genes: &Genes| {
            genes.check(counts.n_genes())?;
            let gate = genes.gate.as_ref().map(|gate| selection.pick(gate));
            Ok(Genes {
                shape: selection.pick(&genes.shape),
                odds: selection.pick(&genes.odds),
                gate,
            })
        };
        let blocks: Vec<Genes> = self.blocks.iter().map(pick).collect::<Result<_>>()?;
        Ok(Box::new(move |cells, columns| self.fill(selection, &blocks, cells, columns)))
    }
}

impl Posterior<'_> {
    fn fill(
        &self,
        selection: &GeneSelection,
        blocks: &[Genes],
        cells: &[usize],
        columns: &mut [&mut [f64]],
    ) -> Result<()> {
        selection.densify(self.counts, cells, columns)?;
        let Request { quantity, summary, zero_summary, seed, draw } = self.request;
        let mut scratch = Scratch::default();
        let mut at_zeros = Vec::new();
        for (&index, column) in cells.iter().zip(columns) {
            let block = self.block_of.map_or(0, |blocks| blocks[index] as usize);
            let cell = Cell {
                genes: blocks.get(block).ok_or(Error::Invalid("block"))?,
                gene_numbers: selection.genes(),
                capture: self.capture[index],
                quantity,
                draw_key: Key::new(seed, Purpose::Posterior).at(draw).at(index),
                gate_key: Key::new(seed, Purpose::Gate).at(draw).at(index),
            };
            if cell.genes.gate.is_none() || zero_summary == summary {
                cell.summarize(summary, column, &mut scratch);
                continue;
            }
            let observed = column.to_vec();
            at_zeros.clone_from(&observed);
            cell.summarize(summary, column, &mut scratch);
            cell.summarize(zero_summary, &mut at_zeros, &mut scratch);
            for ((value, &at_zero), observed) in column.iter_mut().zip(&at_zeros).zip(observed) {
                *value = if observed == 0.0 { at_zero } else { *value };
            }
        }
        Ok(())
    }
}
