//! The estimates of a cell's expected counts that do not use its own counts, for a slab of genes.

use std::ops::Range;

use rayon::prelude::*;

use super::pool::{Forms, POOL_GENES, Pool, STRIP, Sums};
use super::{ESTIMATES, GRAPHS, Neighborhoods, REGRESSIONS};
use crate::graph::{Neighborhood, Sources, mark_neighbors};
use crate::output::GeneSelection;
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Progress, Result};

/// The most genes of a slab. A fold's sums then stay in the first-level cache.
pub const SLAB_GENES: usize = POOL_GENES - STRIP;
/// Above this mean count a gene is quicker to pool as a dense column.
pub const STRONG_MEAN: f64 = 0.03;
/// A regression never predicts less than this share of the gene's mean.
const LEAST_SHARE: f32 = 0.05;
/// A cell that has a component to itself cannot be left out of it.
const MOST_LEVERAGE: f64 = 0.99;

/// Sixteen genes of one fold, in one cell.
#[derive(Clone, Copy, Default)]
pub struct Panel {
    pub counts: Row,
    pub estimates: [Row; ESTIMATES],
    /// The sampling variance of the full regression, over that of a count.
    pub noise: f32,
}

/// The genes are sorted by fold, and each fold fills whole panels.
pub struct Slab<'s, 'a> {
    of: &'s Neighborhoods<'a>,
    /// For each row of the selection: its panel times sixteen, plus its lane.
    pub places: Vec<usize>,
    /// For each fold.
    pub panels_of: Vec<Range<usize>>,
    sources: Vec<Pool>,
    /// For each panel, a row for each term.
    slopes: Vec<Row>,
}

impl<'s, 'a> Slab<'s, 'a> {
    /// Prepares the estimates of `cells`.
    pub fn new(
        of: &'s Neighborhoods<'a>,
        selection: &GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (genes, terms) = (selection.genes(), of.slopes.ncols());
        Error::unless(genes.len() <= SLAB_GENES, "genes")?;
        let mean = |row: usize| of.slopes[[genes[row], 0]] / of.shares.len() as f64;
        let mut rows: Vec<usize> = (0..genes.len()).collect();
        rows.sort_by(|&a, &b| mean(b).total_cmp(&mean(a)));
        // Each fold's strong genes come first, and fill whole strips.
        let is_strong =
            |&row: &usize| of.slopes[[genes[row], 0]] > STRONG_MEAN * of.shares.len() as f64;
        let (strong, weak): (Vec<usize>, Vec<usize>) = rows.into_iter().partition(is_strong);
        let (mut means, mut in_fold) =
            (vec![Vec::new(); of.folds.len()], vec![(0, 0); genes.len()]);
        let mut deal = |rows: Vec<usize>, multiple: usize| -> Vec<usize> {
            for row in rows {
                let fold = of.fold_of[genes[row]] as usize;
                in_fold[row] = (fold, means[fold].len() as u16);
                means[fold].push(mean(row));
            }
            means
                .iter_mut()
                .for_each(|means| means.resize(means.len().next_multiple_of(multiple), 0.0));
            means.iter().map(Vec::len).collect()
        };
        let (strong, sizes) = (deal(strong, STRIP), deal(weak, 1));
        let mut end = 0;
        let panels = |size: &usize| {
            let start = end;
            end += size.div_ceil(Row::LEN);
            start..end
        };
        let panels_of: Vec<Range<usize>> = sizes.iter().map(panels).collect();
        let place = |&(fold, at): &(usize, u16)| panels_of[fold].start * Row::LEN + usize::from(at);
        let places: Vec<usize> = in_fold.iter().map(place).collect();

        let mut slopes = vec![Row::default(); end * terms];
        for (&gene, place) in genes.iter().zip(&places) {
            for (row, &slope) in
                slopes[place / Row::LEN * terms..].iter_mut().zip(of.slopes.row(gene))
            {
                row.0[place % Row::LEN] = slope as f32;
            }
        }
        let mut marks = vec![false; of.counts.n_cells()];
        for (fold, _) in of.folds.iter().zip(&sizes).filter(|&(_, &size)| size > 0) {
            mark_neighbors(fold.near, cells, &mut marks)?;
            if cells.len() < marks.len() {
                for &cell in cells {
                    fold.wide_of(cell)?.iter().for_each(|&other| marks[other as usize] = true);
                }
            }
        }
        let deal = |_, row: usize, count: f64| (in_fold[row].0, in_fold[row].1, count as f32);
        let sources = Sources::read(of.counts, selection, &marks, sizes.len(), deal, progress)?;
        let sources = (sources, means, strong).into_par_iter();
        let sources = sources
            .map(|(all, means, strong)| Pool::new(&all, Forms::new(&means, strong), marks.len()))
            .collect();
        Ok(Self { of, places, panels_of, sources, slopes })
    }

    pub fn n_panels(&self) -> usize {
        self.panels_of.last().map_or(0, |panels| panels.end)
    }

    /// Calls `visit(position in cells, first panel, panels)` for each cell, if the fold has genes.
    pub fn visit_fold(
        &self,
        fold: usize,
        cells: &[usize],
        mut visit: impl FnMut(usize, usize, &[Panel]),
    ) -> Result<()> {
        let (span, around) = (&self.panels_of[fold], &self.of.folds[fold]);
        if span.is_empty() {
            return Ok(());
        }
        let (mut sums, mut terms) = (Sums::default(), Vec::new());
        let mut panels = vec![Panel::default(); span.len()];
        for (position, &cell) in cells.iter().enumerate() {
            let neighbors = (around.near.of(cell)?, around.wide_of(cell)?);
            average(self, fold, cell, neighbors, &mut sums, &mut panels);
            regress(self, fold, cell, &mut terms, &mut panels);
            visit(position, span.start, &panels);
        }
        Ok(())
    }
}

/// The cell's own counts, and its neighbours' pooled counts over their pooled depth.
#[pulp::with_simd(average = arch())]
#[inline(always)]
fn average_with<S: Simd>(
    simd: S,
    slab: &Slab<'_, '_>,
    fold: usize,
    cell: usize,
    neighbors: (Neighborhood<'_>, &[u32]),
    sums: &mut Sums,
    panels: &mut [Panel],
) {
    let (sources, shares, (near, wide)) = (&slab.sources[fold], slab.of.shares, neighbors);
    sources.add_weighted(simd, std::iter::once((cell, 1.0)), sums);
    take(simd, sums, 1.0, panels.iter_mut().map(|panel| &mut panel.counts));

    let weights = near.indices().iter().zip(near.data());
    sources.add_weighted(
        simd,
        weights.map(|(&other, &weight)| (other as usize, weight as f32)),
        sums,
    );
    let pooled: f64 = near.iter().map(|(other, weight)| weight * shares[other]).sum();
    take(simd, sums, shares[cell] / pooled, panels.iter_mut().map(|panel| &mut panel.estimates[1]));

    sources.add_each(simd, wide, sums);
    let pooled: f64 = wide.iter().map(|&other| shares[other as usize]).sum();
    take(simd, sums, shares[cell] / pooled, panels.iter_mut().map(|panel| &mut panel.estimates[2]));
}

/// Moves the sums to `rows`, times `factor`, and leaves zeros.
#[inline(always)]
fn take<'a, S: Simd>(
    simd: S,
    sums: &mut Sums,
    factor: f64,
    rows: impl Iterator<Item = &'a mut Row>,
) {
    for (row, sums) in rows.zip(sums.values.as_chunks_mut::<{ Row::LEN }>().0) {
        *row = Row::default();
        row.add_scaled(simd, &Row(std::mem::take(sums)), factor as f32);
    }
}

/// The gene's mean, and regressions on the embedding with the cell left out.
#[pulp::with_simd(regress = arch())]
#[inline(always)]
fn regress_with<S: Simd>(
    simd: S,
    slab: &Slab<'_, '_>,
    fold: usize,
    cell: usize,
    terms: &mut Vec<f32>,
    panels: &mut [Panel],
) {
    let (basis, share) = (slab.of.folds[fold].basis.row(cell), slab.of.shares[cell]);
    terms.clear();
    terms.extend(basis.iter().map(|term| (term * share.sqrt()) as f32));
    let end = |k: usize| terms.len().min(REGRESSIONS[k].saturating_add(1));
    let spans: [_; REGRESSIONS.len()] =
        std::array::from_fn(|k| k.checked_sub(1).map_or(0, end)..end(k));
    let leverages = spans.clone().map(|span| {
        basis.iter().take(span.end).map(|term| term * term).sum::<f64>().min(MOST_LEVERAGE) as f32
    });
    let [.., full] = leverages;
    let (noise, per_rests) =
        (full / (1.0 - full), leverages.map(|leverage| (1.0 - leverage).recip()));
    let slopes = slab.slopes[slab.panels_of[fold].start * terms.len()..].chunks(terms.len());
    for (panel, slopes) in panels.iter_mut().zip(slopes) {
        panel.estimates[0] = Row::default();
        panel.estimates[0].add_scaled(simd, &slopes[0], terms[0]);
        panel.noise = noise;
        // Each regression continues the last, in two chains that hide the latency of an addition.
        let [mut even, mut odd] = [Row::default(); 2];
        for (regression, (span, leverage)) in spans.iter().zip(leverages).enumerate() {
            let (slopes, last_slope) = slopes[span.clone()].as_chunks::<2>();
            let (terms, last_term) = terms[span.clone()].as_chunks::<2>();
            for (slopes, terms) in slopes.iter().zip(terms) {
                even.add_scaled(simd, &slopes[0], terms[0]);
                odd.add_scaled(simd, &slopes[1], terms[1]);
            }
            if let ([slope], &[term]) = (last_slope, last_term) {
                even.add_scaled(simd, slope, term);
            }
            let mut fitted = even;
            fitted.add_scaled(simd, &odd, 1.0);
            for at in Lanes::<S, f32>::strides(Row::LEN) {
                let left_out = fitted.lanes(simd, at) - panel.counts.lanes(simd, at) * leverage;
                (left_out * per_rests[regression])
                    .larger(panel.estimates[0].lanes(simd, at) * LEAST_SHARE)
                    .store(&mut panel.estimates[1 + GRAPHS + regression].0, at);
            }
        }
    }
}
