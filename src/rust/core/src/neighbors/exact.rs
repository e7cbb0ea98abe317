//! Exact neighbours by brute force.
//!
//! One matrix product scores a block of queries against all cells. A bound from group minima then
//! leaves little more than k candidates for each, without a heap or a branch for every cell.

use rayon::prelude::*;

use super::{Neighbor, Points, Targets};
use crate::simd::{Lanes, Simd, arch};
use crate::{Progress, Result};

/// Queries per product: enough to run it at full speed, few enough to keep the scores in the cache.
pub const QUERIES: usize = 48;
/// Scores per bit mask.
const WORD: usize = 32;

/// Passes the list of each of the `wanted` cells to `keep`, with that cell's row of `rows`.
pub fn search<T: Send>(
    points: &Points,
    wanted: &[usize],
    per_cell: usize,
    rows: &mut [T],
    keep: impl Fn(&[Neighbor], &mut [T]) + Sync,
    progress: Progress<'_>,
) -> Result<()> {
    let (n_cells, width) = (points.len(), rows.len() / wanted.len());
    // With three groups for each neighbour, about 1.2 candidates are left for each.
    let groups = (3 * (per_cell + 1)).next_multiple_of(WORD);
    let stride = n_cells.next_multiple_of(groups);
    let cells = points.targets();

    let blocks = wanted.par_chunks(QUERIES).zip(rows.par_chunks_mut(QUERIES * width));
    blocks.try_for_each_init(
        || vec![f32::INFINITY; QUERIES * stride],
        |scores, (block, rows)| {
            let len = block.len();
            if points.manhattan {
                manhattan_scores(points, &cells, block, stride, scores);
            } else {
                cells.multiply(0..n_cells, (points, block), scores, stride);
            }
            let mut nearest = vec![Neighbor::default(); len * per_cell];
            select(points, block, scores, groups, per_cell, &mut nearest);
            nearest
                .chunks(per_cell)
                .zip(rows.chunks_mut(width))
                .for_each(|(of, row)| keep(of, row));
            progress.advance(len as f64 / wanted.len() as f64)
        },
    )
}

#[pulp::with_simd(manhattan_scores = arch())]
#[inline(always)]
fn manhattan_scores_with<S: Simd>(
    _simd: S,
    points: &Points,
    cells: &Targets,
    queries: &[usize],
    stride: usize,
    scores: &mut [f32],
) {
    /// The coordinates of this many cells stay in the cache while all queries pass.
    const CELLS: usize = 512;
    for first in (0..cells.len()).step_by(CELLS) {
        let span = first..cells.len().min(first + CELLS);
        for (&query, scores) in queries.iter().zip(scores.chunks_mut(stride)) {
            let scores = &mut scores[span.clone()];
            scores.fill(0.0);
            for (axis, own) in points.get(query)[..points.dimensions].iter().enumerate() {
                for (score, other) in scores.iter_mut().zip(&cells.axis(axis)[span.clone()]) {
                    *score += (other - own).abs();
                }
            }
        }
    }
}

#[pulp::with_simd(select = arch())]
#[inline(always)]
fn select_with<S: Simd>(
    simd: S,
    points: &Points,
    queries: &[usize],
    scores: &[f32],
    groups: usize,
    per_cell: usize,
    nearest: &mut [Neighbor],
) {
    let (mut minima, mut candidates, mut keys) = (vec![0.0; groups], Vec::new(), Vec::new());
    for ((&cell, scores), nearest) in
        queries.iter().zip(scores.chunks(scores.len() / QUERIES)).zip(nearest.chunks_mut(per_cell))
    {
        minima.fill(f32::INFINITY);
        for scores in scores.chunks_exact(groups) {
            for at in Lanes::<S, f32>::strides(groups) {
                Lanes::load(simd, scores, at)
                    .smaller(Lanes::load(simd, &minima, at))
                    .store(&mut minima, at);
            }
        }
        // At least per_cell + 1 cells, the query among them, score no more than this.
        let bound = *minima.select_nth_unstable_by(per_cell, f32::total_cmp).1;
        let own: f32 =
            if points.manhattan { 0.0 } else { points.get(cell).iter().map(|x| x * x).sum() };
        // Scores are off by at most a rounding for each term, at the size of the squared lengths.
        let bound = bound
            + (points.dimensions + 8) as f32 * f32::EPSILON * 2.0 * (own + (bound + own).abs());

        candidates.clear();
        for (word, scores) in scores.as_chunks::<WORD>().0.iter().enumerate() {
            let mut within = 0u32;
            for (bit, &score) in scores.iter().enumerate() {
                within |= u32::from(score <= bound) << bit;
            }
            while within != 0 {
                candidates.push((word * WORD) as u32 + within.trailing_zeros());
                within &= within - 1;
            }
        }
        points.keep_nearest(cell, &candidates, &mut keys, nearest);
    }
}
