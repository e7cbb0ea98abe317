//! The estimates of a cell's expected counts that do not use its own counts, for a slab of genes.

use std::ops::Range;

use ndarray::ArrayView1;
use rayon::prelude::*;

use super::pool::{MIDDLING_MEAN, POOL_GENES, Pool, STRIP, STRONG_MEAN, Sums};
use super::{ESTIMATES, GRAPHS, Neighborhoods, REGRESSIONS};
use crate::graph::{Neighborhood, Sources, mark_neighbors};
use crate::output::GeneSelection;
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Progress, Result};

/// The most genes of a slab. A fold's sums then stay in the first-level cache.
pub const SLAB_GENES: usize = POOL_GENES - STRIP;
/// Cells are pooled in runs, since they share neighbours. The rest is done for a strand of panels at a
/// time, whose parameters then stay in the cache for the whole run.
const RUN_CELLS: usize = 16;
const STRAND_PANELS: usize = 12;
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
pub struct Slab {
    /// For each row of the selection: its panel times sixteen, plus its lane.
    pub places: Vec<usize>,
    /// For each fold.
    pub panels_of: Vec<Range<usize>>,
    sources: Vec<Pool>,
    /// For each panel, a row for each term.
    slopes: Vec<Row>,
}

impl Slab {
    /// Prepares the estimates of `cells`.
    pub fn new(
        of: &Neighborhoods<'_>,
        selection: &GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (genes, terms) = (selection.genes(), of.slopes.ncols());
        Error::unless(genes.len() <= SLAB_GENES, "genes")?;
        // Each fold's strong genes come first, and fill whole strips. Then come the middling ones.
        let class = |gene: usize| {
            let mean = of.slopes[[gene, 0]] / of.shares.len() as f64;
            usize::from(mean <= STRONG_MEAN) + usize::from(mean <= MIDDLING_MEAN)
        };
        let (mut sizes, mut in_fold) = (vec![0usize; of.folds.len()], vec![(0, 0); genes.len()]);
        let [strong, middling, sizes] = [(0, STRIP), (1, 1), (2, 1)].map(|(wanted, multiple)| {
            for (row, &gene) in genes.iter().enumerate().filter(|&(_, &gene)| class(gene) == wanted)
            {
                let fold = of.fold_of[gene] as usize;
                in_fold[row] = (fold, sizes[fold] as u16);
                sizes[fold] += 1;
            }
            sizes.iter_mut().for_each(|size| *size = size.next_multiple_of(multiple));
            sizes.clone()
        });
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
        let sources = (sources, strong, middling)
            .into_par_iter()
            .map(|(all, strong, end)| Pool::new(&all, (strong, end - strong), marks.len()))
            .collect();
        Ok(Self { places, panels_of, sources, slopes })
    }

    pub fn n_panels(&self) -> usize {
        self.panels_of.last().map_or(0, |panels| panels.end)
    }

    /// Calls `visit(position in cells, first panel, panels)` for each strand of the fold in each cell. A
    /// strand meets the cells in their order.
    pub fn visit_fold(
        &self,
        of: &Neighborhoods<'_>,
        fold: usize,
        cells: &[usize],
        mut visit: impl FnMut(usize, usize, &[Panel]),
    ) -> Result<()> {
        let (span, around) = (&self.panels_of[fold], &of.folds[fold]);
        let slopes = &self.slopes[span.start * of.slopes.ncols()..];
        if span.is_empty() {
            return Ok(());
        }
        let (mut sums, mut panels) = (Sums::default(), [Panel::default(); STRAND_PANELS]);
        let mut pooled = vec![vec![Pooled::default(); span.len()]; RUN_CELLS.min(cells.len())];
        for (first, run) in (0..).step_by(RUN_CELLS).zip(cells.chunks(RUN_CELLS)) {
            for (&cell, pooled) in run.iter().zip(&mut pooled) {
                let neighbors = (around.near.of(cell)?, around.wide_of(cell)?);
                average(&self.sources[fold], of.shares, cell, neighbors, &mut sums, pooled);
            }
            let terms = |&cell: &usize| Terms::new(around.basis.row(cell), of.shares[cell]);
            let terms: Vec<_> = run.iter().map(terms).collect();
            for start in (0..span.len()).step_by(STRAND_PANELS) {
                let panels = &mut panels[..STRAND_PANELS.min(span.len() - start)];
                for ((position, terms), pooled) in (first..).zip(&terms).zip(&pooled) {
                    estimate(
                        &slopes[start * terms.values.len()..],
                        terms,
                        &pooled[start..],
                        panels,
                    );
                    visit(position, span.start + start, panels);
                }
            }
        }
        Ok(())
    }
}

/// A panel's own counts, and its estimates from each graph.
type Pooled = [Row; 1 + GRAPHS];

/// A cell's side of the regressions.
struct Terms {
    values: Vec<f32>,
    /// For each regression, its number of terms and the cell's leverage.
    regressions: [(usize, f32); REGRESSIONS.len()],
}

impl Terms {
    fn new(basis: ArrayView1<'_, f64>, share: f64) -> Self {
        let regressions = REGRESSIONS.map(|components| {
            let end = basis.len().min(components.saturating_add(1));
            let leverage: f64 = basis.iter().take(end).map(|term| term * term).sum();
            (end, leverage.min(MOST_LEVERAGE) as f32)
        });
        let root = share.sqrt();
        Self { values: basis.iter().map(|term| (term * root) as f32).collect(), regressions }
    }
}

/// The cell's own counts, and its neighbours' pooled counts over their pooled depth.
#[pulp::with_simd(average = arch())]
#[inline(always)]
fn average_with<S: Simd>(
    simd: S,
    sources: &Pool,
    shares: &[f64],
    cell: usize,
    (near, wide): (Neighborhood<'_>, &[u32]),
    sums: &mut Sums,
    panels: &mut [Pooled],
) {
    sources.add_weighted(simd, std::iter::once((cell, 1.0)), sums);
    take(simd, sums, 1.0, panels.iter_mut().map(|panel| &mut panel[0]));

    let weights = near.indices().iter().zip(near.data());
    sources.add_weighted(
        simd,
        weights.map(|(&other, &weight)| (other as usize, weight as f32)),
        sums,
    );
    let pooled: f64 = near.iter().map(|(other, weight)| weight * shares[other]).sum();
    take(simd, sums, shares[cell] / pooled, panels.iter_mut().map(|panel| &mut panel[1]));

    sources.add_each(simd, wide, sums);
    let pooled: f64 = wide.iter().map(|&other| shares[other as usize]).sum();
    take(simd, sums, shares[cell] / pooled, panels.iter_mut().map(|panel| &mut panel[2]));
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

/// Adds the gene's mean, and regressions on the embedding with the cell left out.
#[pulp::with_simd(estimate = arch())]
#[inline(always)]
fn estimate_with<S: Simd>(
    simd: S,
    slopes: &[Row],
    terms: &Terms,
    pooled: &[Pooled],
    panels: &mut [Panel],
) {
    for (panel, pooled) in panels.iter_mut().zip(pooled) {
        [panel.counts, panel.estimates[1], panel.estimates[2]] = *pooled;
    }
    let (terms, regressions) = (&terms.values, terms.regressions);
    // Two panels at a time hide the latency of an addition.
    let (pairs, last) = panels.as_chunks_mut::<2>();
    let (slopes, last_slopes) = slopes.split_at(2 * pairs.len() * terms.len());
    for (pair, slopes) in pairs.iter_mut().zip(slopes.chunks(2 * terms.len())) {
        regress_panels(simd, slopes, terms, regressions, pair);
    }
    if let Some(last) = last.first_chunk_mut::<1>() {
        regress_panels(simd, last_slopes, terms, regressions, last);
    }
}

#[inline(always)]
fn regress_panels<S: Simd, const N: usize>(
    simd: S,
    slopes: &[Row],
    terms: &[f32],
    regressions: [(usize, f32); REGRESSIONS.len()],
    panels: &mut [Panel; N],
) {
    let slopes: [&[Row]; N] = std::array::from_fn(|at| &slopes[at * terms.len()..][..terms.len()]);
    let [.., (_, full)] = regressions;
    for (panel, slopes) in panels.iter_mut().zip(slopes) {
        panel.estimates[0] = Row::default();
        panel.estimates[0].add_scaled(simd, &slopes[0], terms[0]);
        panel.noise = full / (1.0 - full);
    }
    // Each regression continues the last, in two chains.
    let (mut chains, mut next) = ([[Row::default(); 2]; N], 0);
    for (regression, (end, leverage)) in regressions.into_iter().enumerate() {
        let end = end.min(terms.len());
        while next + 1 < end {
            for (chains, slopes) in chains.iter_mut().zip(slopes) {
                chains[0].add_scaled(simd, &slopes[next], terms[next]);
                chains[1].add_scaled(simd, &slopes[next + 1], terms[next + 1]);
            }
            next += 2;
        }
        if next < end {
            for (chains, slopes) in chains.iter_mut().zip(slopes) {
                chains[0].add_scaled(simd, &slopes[next], terms[next]);
            }
            next += 1;
        }
        let per_rest = (1.0 - leverage).recip();
        for (panel, [mut fitted, odd]) in panels.iter_mut().zip(chains) {
            fitted.add_scaled(simd, &odd, 1.0);
            for at in Lanes::<S, f32>::strides(Row::LEN) {
                let left_out = fitted.lanes(simd, at) - panel.counts.lanes(simd, at) * leverage;
                (left_out * per_rest)
                    .larger(panel.estimates[0].lanes(simd, at) * LEAST_SHARE)
                    .store(&mut panel.estimates[1 + GRAPHS + regression].0, at);
            }
        }
    }
}
