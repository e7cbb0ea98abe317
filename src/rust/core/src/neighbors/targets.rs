//! Distances from many queries to many points, as one matrix product.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, Par};

use super::Points;
use crate::simd::Row;

/// Queries per product, whose scores then stay in the cache.
const QUERIES: usize = 96;

/// Points as rows of (x, |x|^2). Against (-2 q, 1) they give the score |x - q|^2 - |q|^2.
pub struct Targets(Mat<f32>);

impl Targets {
    pub fn new<'a>(points: impl ExactSizeIterator<Item = &'a [f32]>, dimensions: usize) -> Self {
        let mut rows = Mat::zeros(points.len(), dimensions + 1);
        for (row, point) in points.enumerate() {
            (0..dimensions).for_each(|axis| rows[(row, axis)] = point[axis]);
            rows[(row, dimensions)] = point.iter().map(|x| x * x).sum();
        }
        Self(rows)
    }

    pub fn len(&self) -> usize {
        self.0.nrows()
    }

    pub fn first(&self, count: usize) -> Self {
        Self(self.0.subrows(0, count).to_owned())
    }

    /// All points' coordinates on one axis.
    #[inline(always)]
    pub fn axis(&self, axis: usize) -> &[f32] {
        self.0.col_as_slice(axis)
    }

    /// Writes each query's scores of the points in `span`, `stride` values apart.
    pub fn multiply(
        &self,
        span: Range<usize>,
        (points, queries): (&Points, &[usize]),
        scores: &mut [f32],
        stride: usize,
    ) {
        let dimensions = points.dimensions;
        let factors = Mat::from_fn(dimensions + 1, queries.len(), |axis, query| {
            if axis < dimensions { -2.0 * points.get(queries[query])[axis] } else { 1.0 }
        });
        let (len, targets) = (span.len(), self.0.subrows(span.start, span.len()));
        let scores =
            MatMut::from_column_major_slice_with_stride_mut(scores, len, queries.len(), stride);
        matmul(scores, Accum::Replace, targets, factors, 1.0, Par::Seq);
    }

    /// Calls `found(position in queries, scores)`, with the scores padded to whole rows by infinity.
    pub fn score(
        &self,
        span: Range<usize>,
        (points, queries): (&Points, &[usize]),
        buffer: &mut Vec<Row>,
        mut found: impl FnMut(usize, &[Row]),
    ) {
        let rows = span.len().div_ceil(Row::LEN);
        buffer.resize(buffer.len().max(QUERIES * rows), Row::default());
        for (first, queries) in (0..).step_by(QUERIES).zip(queries.chunks(QUERIES)) {
            let scores = &mut buffer[..queries.len() * rows];
            scores
                .chunks_mut(rows)
                .for_each(|scores| scores[rows - 1] = Row([f32::INFINITY; Row::LEN]));
            let values = bytemuck::cast_slice_mut(scores);
            self.multiply(span.clone(), (points, queries), values, rows * Row::LEN);
            (first..).zip(scores.chunks(rows)).for_each(|(at, scores)| found(at, scores));
        }
    }

    /// For each query its `count` nearest targets. The nearest few of those come first.
    pub fn nearest(
        &self,
        points: &Points,
        queries: &[usize],
        count: usize,
        sorted: usize,
    ) -> Vec<u32> {
        let (mut all, mut keys) = (Vec::with_capacity(queries.len() * count), Vec::new());
        self.score(0..self.len(), (points, queries), &mut Vec::new(), |_, scores| {
            let scores: &[f32] = bytemuck::cast_slice(scores);
            let ranked =
                (0..).zip(&scores[..self.len()]).map(|(target, &score)| key_of(score, target));
            if count == 1 {
                return all.push(ranked.min().unwrap_or_default() as u32);
            }
            keys.clear();
            keys.extend(ranked);
            keys.select_nth_unstable(count - 1);
            keys[..count].select_nth_unstable(sorted - 1).0.sort_unstable();
            all.extend(keys[..count].iter().map(|&key| key as u32));
        });
        all
    }
}

/// Sorts by score, and then by index.
#[inline(always)]
pub fn key_of(score: f32, index: u32) -> u64 {
    let bits = score.to_bits();
    u64::from(bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)) << 32 | u64::from(index)
}

pub fn score_of(key: u64) -> f32 {
    let bits = (key >> 32) as u32;
    f32::from_bits(bits ^ (!(bits as i32 >> 31) as u32 | 1 << 31))
}
