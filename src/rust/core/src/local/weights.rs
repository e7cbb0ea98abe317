//! Each gene's weights on the estimates, by EM on the Poisson likelihood of its non-zero counts.

use rayon::prelude::*;

use super::estimates::{Panel, Slab};
use super::tasks::{BLOCK_CELLS, in_order};
use super::{ESTIMATES, Neighborhoods};
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Progress, Result};

/// Rounds in which a bin's genes pool their weights, and steps of each gene within a round.
const POOLED_ROUNDS: usize = 10;
const OWN_ROUNDS: usize = 5;
/// The bin's weights count for as much as this many of a gene's own molecules.
const POOLED_MOLECULES: f32 = 5.0;
/// Keeps shares clear of the slow numbers near zero.
const LEAST_SHARE: f32 = 1e-9;
/// The log likelihood ratio at which neighbours are half trusted.
const HALF_TRUSTED: f32 = 2.0;

pub type PerEstimate = [f32; ESTIMATES];

/// A gene's non-zero counts with their estimates. Here the lanes of a panel are cells.
#[derive(Default)]
pub struct Evidence {
    panels: Vec<Panel>,
    len: usize,
    /// Of each estimate over all cells, zeros included.
    totals: [f64; ESTIMATES],
}

impl Evidence {
    /// For each gene of the slab.
    pub fn gather(
        of: &Neighborhoods<'_>,
        slab: &Slab,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Vec<Self>> {
        let of_block = |block: &&[usize]| {
            let mut totals = vec![[Row::default(); ESTIMATES]; slab.n_panels()];
            let mut entries = Vec::new();
            for fold in 0..slab.panels_of.len() {
                slab.visit_fold(of, fold, block, |_, first, panels| {
                    note(first, panels, &mut totals[first..], &mut entries)
                })?;
            }
            Ok((totals, entries))
        };
        let mut by_place: Vec<Self> = Vec::new();
        by_place.resize_with(slab.n_panels() * Row::LEN, Self::default);
        let blocks: Vec<_> = cells.chunks(BLOCK_CELLS).collect();
        in_order(&blocks, progress, of_block, |_, (totals, entries)| {
            for (place, gene) in by_place.iter_mut().enumerate() {
                for (total, row) in gene.totals.iter_mut().zip(&totals[place / Row::LEN]) {
                    *total += f64::from(row.0[place % Row::LEN]);
                }
            }
            for (place, count, estimates) in entries {
                by_place[place as usize].push(count, estimates);
            }
        })?;
        Ok(slab.places.iter().map(|&place| std::mem::take(&mut by_place[place])).collect())
    }

    fn push(&mut self, count: f32, estimates: PerEstimate) {
        let (panel, lane) = (self.len / Row::LEN, self.len % Row::LEN);
        if lane == 0 {
            let estimates = [Row([1.0; Row::LEN]); ESTIMATES];
            self.panels.push(Panel { counts: Row::default(), estimates, noise: 0.0 });
        }
        let panel = &mut self.panels[panel];
        panel.counts.0[lane] = count;
        panel.estimates.iter_mut().zip(estimates).for_each(|(row, value)| row.0[lane] = value);
        self.len += 1;
    }

    /// What multiplies each estimate so that it makes up its share of the gene's total.
    fn coefficients(&self, shares: PerEstimate) -> PerEstimate {
        let usable = |k: usize| if self.totals[k] > 0.0 { f64::from(shares[k]) } else { 0.0 };
        let total = self.totals[0] / (0..ESTIMATES).map(usable).sum::<f64>();
        std::array::from_fn(|k| (total * usable(k) / self.totals[k].max(1e-30)) as f32)
    }

    /// The counts, and what `coefficients` make of their estimates.
    pub fn predictions(&self, coefficients: PerEstimate) -> impl Iterator<Item = (f32, f32)> {
        let lanes = move |panel: &Panel| {
            panel.counts.0.into_iter().zip(panel.mix(|k, _| coefficients[k]).0)
        };
        self.panels.iter().flat_map(lanes).take(self.len)
    }
}

impl Panel {
    /// The sum of the estimates times `coefficient(estimate, lane)`.
    #[inline(always)]
    pub fn mix(&self, coefficient: impl Fn(usize, usize) -> f32) -> Row {
        let mut sum = Row::default();
        for (k, estimate) in self.estimates.iter().enumerate() {
            (0..Row::LEN).for_each(|lane| sum.0[lane] += coefficient(k, lane) * estimate.0[lane]);
        }
        sum
    }
}

#[pulp::with_simd(note = arch())]
#[inline(always)]
fn note_with<S: Simd>(
    simd: S,
    first: usize,
    panels: &[Panel],
    totals: &mut [[Row; ESTIMATES]],
    entries: &mut Vec<(u32, f32, PerEstimate)>,
) {
    for ((index, panel), totals) in (first..).zip(panels).zip(totals) {
        for (total, estimate) in totals.iter_mut().zip(&panel.estimates) {
            total.add_scaled(simd, estimate, 1.0);
        }
        for lane in panel.counts.lanes_above(0.0) {
            let estimates = std::array::from_fn(|k| panel.estimates[k].0[lane]);
            entries.push(((index * Row::LEN + lane) as u32, panel.counts.0[lane], estimates));
        }
    }
}

/// The coefficients of genes that are about equally strong, and so can learn from each other.
pub fn fit_weights(genes: &[Evidence], progress: Progress<'_>) -> Result<Vec<PerEstimate>> {
    let mut pooled = normalized([1.0; ESTIMATES]);
    let mut shares = vec![pooled; genes.len()];
    for _ in 0..POOLED_ROUNDS {
        // A gene takes several steps while it is in the cache.
        let improve = |(gene, shares): (&Evidence, &mut PerEstimate)| {
            let mut credit = [0.0; ESTIMATES];
            for _ in 0..OWN_ROUNDS {
                credit = share_out(&gene.panels, gene.coefficients(*shares));
                let next =
                    normalized(std::array::from_fn(|k| credit[k] + POOLED_MOLECULES * pooled[k]));
                // EM creeps, so each step is taken twice over.
                let again = |k: usize| next[k] * (next[k] / shares[k]).min(2.0) + LEAST_SHARE;
                *shares = normalized(std::array::from_fn(again));
            }
            credit
        };
        let credits: Vec<PerEstimate> = genes.par_iter().zip(&mut shares).map(improve).collect();
        let total = |k: usize| credits.iter().map(|credit| credit[k]).sum::<f32>();
        pooled = normalized(std::array::from_fn(|k| total(k) + f32::from(k == 0)));
        progress.advance(1.0 / POOLED_ROUNDS as f64)?;
    }
    Ok(genes.par_iter().zip(shares).map(|(gene, shares)| shrink_to_mean(gene, shares)).collect())
}

/// Falls back on the gene's mean as far as the other estimates fail to beat it. Their noise is shared
/// by neighbouring cells, so in a gene without structure it would show as correlation.
fn shrink_to_mean(gene: &Evidence, shares: PerEstimate) -> PerEstimate {
    let mean: PerEstimate = std::array::from_fn(|k| f32::from(k == 0));
    let coefficients = gene.coefficients(shares);
    let advantage = log_ratio(&gene.panels, coefficients);
    let trust = (1.0 + (HALF_TRUSTED - advantage).exp()).recip();
    std::array::from_fn(|k| trust * coefficients[k] + (1.0 - trust) * mean[k])
}

fn normalized(values: PerEstimate) -> PerEstimate {
    let total: f32 = values.iter().sum();
    values.map(|value| value / total)
}

#[inline(always)]
fn terms<S: Simd>(
    simd: S,
    panel: &Panel,
    at: usize,
    coefficients: PerEstimate,
) -> ([Lanes<S, f32>; ESTIMATES], Lanes<S, f32>) {
    let mut terms = [Lanes::splat(simd, 0.0); ESTIMATES];
    let mut sum = Lanes::splat(simd, 1e-25);
    for (k, term) in terms.iter_mut().enumerate() {
        *term = panel.estimates[k].lanes(simd, at) * coefficients[k];
        sum += *term;
    }
    (terms, sum)
}

/// The molecules that each estimate accounts for.
#[pulp::with_simd(share_out = arch())]
#[inline(always)]
fn share_out_with<S: Simd>(simd: S, panels: &[Panel], coefficients: PerEstimate) -> PerEstimate {
    let mut credit = [Lanes::splat(simd, 0.0); ESTIMATES];
    for panel in panels {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let (terms, sum) = terms(simd, panel, at, coefficients);
            let ratio = panel.counts.lanes(simd, at) / sum;
            for (credit, term) in credit.iter_mut().zip(terms) {
                *credit = term.mul_add(ratio, *credit);
            }
        }
    }
    let mut totals = [0.0; ESTIMATES];
    for (total, credit) in totals.iter_mut().zip(credit) {
        *total = credit.sum();
    }
    totals
}

/// The Poisson log likelihood of the mixture less that of the gene's mean. Both have the same total.
#[pulp::with_simd(log_ratio = arch())]
#[inline(always)]
fn log_ratio_with<S: Simd>(simd: S, panels: &[Panel], coefficients: PerEstimate) -> f32 {
    let mut total = Lanes::splat(simd, 0.0);
    for panel in panels {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let (_, sum) = terms(simd, panel, at, coefficients);
            let ratio = sum / panel.estimates[0].lanes(simd, at);
            total = panel.counts.lanes(simd, at).mul_add(ratio.ln(), total);
        }
    }
    total.sum()
}
