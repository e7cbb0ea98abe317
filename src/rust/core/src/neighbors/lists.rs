//! Approximate neighbours by inverted lists.
//!
//! k-means cuts the cells into lists, and a cell is compared with those in the lists of its nearest
//! centres, by matrix products. How many lists that takes is measured on the data: on a sample of
//! cells, they must hold nearly all the true neighbours. Nothing depends on the order of the threads.

use rayon::prelude::*;

use super::k_means::{Regions, assign, shuffled};
use super::targets::{Targets, key_of, score_of};
use super::{Neighbor, Points, exact, search_exactly};
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// The share of the sample's true neighbours that must be found. The promise is 0.98.
const RECALL: f64 = 0.987;
pub const SAMPLE: usize = 1000;
/// Queries per task: enough that many share each list.
pub const TASK_QUERIES: usize = 2048;
/// Cells per product, whose scores then stay in the cache.
const PRODUCT_CELLS: usize = 512;

struct Index<'a> {
    points: &'a Points,
    centres: Targets,
    list_of: Vec<u32>,
    /// The cells, list by list, and where each list starts.
    members: Vec<u32>,
    starts: Vec<usize>,
    targets: Targets,
}

/// A query's best candidates so far.
struct Best {
    keys: Vec<u64>,
    /// No worse score can be among the best.
    bound: f32,
}

impl Best {
    fn trim(&mut self, len: usize) {
        if self.keys.len() >= len {
            self.bound = score_of(*self.keys.select_nth_unstable(len - 1).1);
            self.keys.truncate(len);
        }
    }
}

#[pulp::with_simd(offer = arch())]
#[inline(always)]
fn offer_with<S: Simd>(_simd: S, best: &mut Best, scores: &[Row], cells: &[u32], len: usize) {
    for (scores, cells) in scores.iter().zip(cells.chunks(Row::LEN)) {
        for lane in Row(scores.0.map(|score| -score)).lanes_above(-best.bound) {
            best.keys.push(key_of(scores.0[lane], cells[lane]));
        }
    }
    if best.keys.len() >= 2 * len {
        best.trim(len);
    }
}

impl<'a> Index<'a> {
    fn new(points: &'a Points, progress: Progress<'_>) -> Result<Self> {
        let Regions { region_of: list_of, centres } = Regions::of(points, progress)?;
        let centres = centres.targets();
        let mut members: Vec<u32> = (0..points.len() as u32).collect();
        members.par_sort_by_key(|&cell| list_of[cell as usize]);
        let start = |list: u32| members.partition_point(|&cell| list_of[cell as usize] < list);
        let starts = (0..=centres.len() as u32).map(start).collect();
        let targets =
            Targets::new(members.iter().map(|&cell| points.get(cell as usize)), points.dimensions);
        Ok(Self { points, centres, list_of, members, starts, targets })
    }

    /// How many lists must be searched.
    fn probes_needed(
        &self,
        sample: &[usize],
        per_cell: usize,
        progress: Progress<'_>,
    ) -> Result<usize> {
        let (count, mut homes) = (self.centres.len(), vec![0; sample.len() * per_cell]);
        let keep = |nearest: &[Neighbor], homes: &mut [u32]| {
            homes
                .iter_mut()
                .zip(nearest)
                .for_each(|(home, other)| *home = self.list_of[other.cell as usize]);
        };
        exact::search(self.points, sample, per_cell, &mut homes, keep, progress)?;
        let orders = self.centres.nearest(self.points, sample, count, count);
        let mut rank_of = vec![0; count];
        for (order, homes) in orders.chunks(count).zip(homes.chunks_mut(per_cell)) {
            (0..).zip(order).for_each(|(rank, &list)| rank_of[list as usize] = rank);
            homes.iter_mut().for_each(|home| *home = rank_of[*home as usize]);
        }
        let quantile = (RECALL * homes.len() as f64) as usize;
        Ok(*homes.select_nth_unstable(quantile).1 as usize + 1)
    }

    /// At least `len` candidates for each query.
    fn candidates(
        &self,
        queries: &[usize],
        probes: usize,
        len: usize,
        progress: Progress<'_>,
    ) -> Result<Vec<Best>> {
        // The nearest lists go first, and leave a bound that few of the later scores pass.
        let first = probes.div_ceil(16);
        let lists = self.centres.nearest(self.points, queries, probes, first);
        let mut best: Vec<Best> =
            queries.iter().map(|_| Best { keys: Vec::new(), bound: f32::INFINITY }).collect();
        let (mut askers, mut buffer) = (vec![Vec::new(); self.centres.len()], Vec::new());
        for ranks in [0..first, first..probes] {
            for (at, lists) in lists.chunks(probes).enumerate() {
                lists[ranks.clone()].iter().for_each(|&list| askers[list as usize].push(at));
            }
            for (list, askers) in
                askers.iter_mut().enumerate().filter(|(_, askers)| !askers.is_empty())
            {
                let cells: Vec<usize> = askers.iter().map(|&at| queries[at]).collect();
                for start in (self.starts[list]..self.starts[list + 1]).step_by(PRODUCT_CELLS) {
                    let span = start..self.starts[list + 1].min(start + PRODUCT_CELLS);
                    self.targets.score(
                        span.clone(),
                        (self.points, &cells),
                        &mut buffer,
                        |at, scores| {
                            offer(&mut best[askers[at]], scores, &self.members[span.clone()], len);
                        },
                    );
                }
                askers.clear();
                progress.check()?;
            }
            best.iter_mut().for_each(|best| best.trim(len));
        }
        // An outlier's lists may hold too few cells.
        for (best, &query) in best.iter_mut().zip(queries).filter(|(best, _)| best.keys.len() < len)
        {
            *best = self
                .candidates(&[query], self.centres.len().min(4 * probes), len, progress)?
                .remove(0);
        }
        Ok(best)
    }
}

/// Like [`exact::search`], which it falls back on if that would be about as fast.
pub fn search<T: Send>(
    points: &Points,
    wanted: &[usize],
    per_cell: usize,
    rows: &mut [T],
    keep: impl Fn(&[Neighbor], &mut [T]) + Sync,
    progress: Progress<'_>,
) -> Result<()> {
    let index = Index::new(points, progress.uncounted())?;
    let probes = index.probes_needed(
        shuffled(points).rchunks(SAMPLE).next().unwrap_or_default(),
        per_cell,
        progress.part(0.05),
    )?;
    if 2 * probes > index.centres.len() {
        return search_exactly(points, wanted, per_cell, rows, keep, progress.part(0.95));
    }
    // Queries of one region ask for the same lists. Regions are the first centres, which are random ones.
    let regions = (wanted.len() / TASK_QUERIES).clamp(1, index.centres.len());
    let region_of = assign(&index.centres.first(regions), points, wanted, progress.uncounted())?;
    let width = rows.len() / wanted.len();
    let mut jobs: Vec<_> =
        region_of.into_iter().zip(wanted.iter().copied().zip(rows.chunks_mut(width))).collect();
    jobs.sort_by_key(|&(region, (cell, _))| (region, index.list_of[cell]));
    jobs.par_chunks_mut(TASK_QUERIES).try_for_each(|jobs| {
        let queries: Vec<usize> = jobs.iter().map(|&(_, (cell, _))| cell).collect();
        let found = index.candidates(&queries, probes, per_cell + 1, progress)?;
        let (mut keys, mut nearest) = (Vec::new(), vec![Neighbor::default(); per_cell]);
        for ((_, (cell, row)), best) in jobs.iter_mut().zip(found) {
            let candidates: Vec<u32> = best.keys.iter().map(|&key| key as u32).collect();
            points.keep_nearest(*cell, &candidates, &mut keys, &mut nearest);
            keep(&nearest, row);
        }
        progress.advance(0.95 * jobs.len() as f64 / wanted.len() as f64)
    })
}
