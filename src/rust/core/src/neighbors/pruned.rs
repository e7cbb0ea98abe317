//! Exact Euclidean neighbours in few dimensions, without looking at every cell.
//!
//! Cells are split into leaves as by a k-d tree. A group of nearby queries passes the leaves from
//! near to far, and each query opens only those whose box could hold a nearer cell than it has.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::{Neighbor, Points, distance};
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// Cells in a leaf and queries in a group: the bits of a mask.
const LEAF: usize = 32;

/// A value for each cell of a leaf, or for each query of a group.
type Strip = [Row; LEAF / Row::LEN];

const ZEROS: Strip = [Row([0.0; Row::LEN]); LEAF / Row::LEN];

struct Leaves {
    /// Leaf after leaf; all but the last are full.
    cells: Vec<usize>,
    /// For each leaf and axis: its cells' coordinates, and their least and greatest.
    coordinates: Vec<Strip>,
    boxes: Vec<[f32; 2]>,
}

impl Leaves {
    fn new(points: &Points) -> Self {
        let mut cells: Vec<usize> = (0..points.len()).collect();
        split(points, &mut cells);
        let coordinates: Vec<Strip> =
            cells.chunks(LEAF).flat_map(|leaf| strips(points, leaf)).collect();
        let span = |strip: &Strip| {
            let values = || cast_slice::<_, f32>(strip).iter().copied();
            [values().fold(f32::MAX, f32::min), values().fold(f32::MIN, f32::max)]
        };
        Self { cells, boxes: coordinates.iter().map(span).collect(), coordinates }
    }
}

/// Halves the cells along their widest axis, again and again.
fn split(points: &Points, cells: &mut [usize]) {
    if cells.len() <= LEAF {
        return;
    }
    // A leaf's worth of the cells is enough to find a wide axis.
    let some: Vec<usize> = cells.iter().copied().step_by(cells.len().div_ceil(LEAF)).collect();
    let spread = |strip: Strip| {
        let values = &cast_slice::<_, f32>(&strip)[..some.len()];
        let mean = values.iter().sum::<f32>() / some.len() as f32;
        values.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>()
    };
    let spreads = strips(points, &some).map(spread).enumerate();
    let axis = spreads.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |widest| widest.0);
    let half = cells.len().div_ceil(LEAF) / 2 * LEAF;
    cells
        .select_nth_unstable_by(half, |&a, &b| points.get(a)[axis].total_cmp(&points.get(b)[axis]));
    let (low, high) = cells.split_at_mut(half);
    rayon::join(|| split(points, low), || split(points, high));
}

/// The coordinates of up to a leaf of cells, axis by axis. The last cell fills any gap.
fn strips(points: &Points, cells: &[usize]) -> impl Iterator<Item = Strip> {
    (0..points.dimensions).map(move |axis| {
        let value = |lane: usize| points.get(cells[lane.min(cells.len() - 1)])[axis];
        bytemuck::cast(std::array::from_fn::<f32, LEAF, _>(value))
    })
}

/// As [`super::exact::search`].
pub fn search<T: Send>(
    points: &Points,
    wanted: &[usize],
    per_cell: usize,
    rows: &mut [T],
    keep: impl Fn(&[Neighbor], &mut [T]) + Sync,
    progress: Progress<'_>,
) -> Result<()> {
    let leaves = Leaves::new(points);
    let mut places = vec![0; points.len()];
    leaves.cells.iter().enumerate().for_each(|(place, &cell)| places[cell] = place);
    let width = rows.len() / wanted.len();
    let mut queries: Vec<_> = wanted.iter().copied().zip(rows.chunks_mut(width)).collect();
    queries.sort_unstable_by_key(|&(cell, _)| places[cell]);

    queries.par_chunks_mut(LEAF).try_for_each(|group| {
        let cells: Vec<usize> = group.iter().map(|&(cell, _)| cell).collect();
        let (mut nearest, mut scratch) = (vec![Neighbor::default(); per_cell], Vec::new());
        for ((cell, row), keys) in group.iter_mut().zip(visit(points, &leaves, &cells, per_cell)) {
            let candidates: Vec<u32> = keys.iter().map(|&key| key as u32).collect();
            points.keep_nearest(*cell, &candidates, &mut scratch, &mut nearest);
            keep(&nearest, row);
        }
        progress.advance(cells.len() as f64 / wanted.len() as f64)
    })
}

/// For each query, cells among which are its nearest: a distance in the high bits, the cell in the low.
#[pulp::with_simd(visit = arch())]
#[inline(always)]
fn visit_with<S: Simd>(
    simd: S,
    points: &Points,
    leaves: &Leaves,
    queries: &[usize],
    per_cell: usize,
) -> Vec<Vec<u64>> {
    let dimensions = points.dimensions;
    let group: Vec<Strip> = strips(points, queries).collect();
    // Squares are summed here in another order than in `distance`.
    let slack = 1.0 + (dimensions + 8) as f32 * 2.0 * f32::EPSILON;
    // Squared distances beyond which a query needs no cell; negative in the unused lanes.
    let mut reaches: [f32; LEAF] =
        std::array::from_fn(|lane| if lane < queries.len() { f32::INFINITY } else { -1.0 });
    let mut found: Vec<Vec<u64>> =
        queries.iter().map(|_| Vec::with_capacity(2 * per_cell + LEAF)).collect();

    for key in by_nearness(points, leaves, queries[queries.len() / 2]) {
        let leaf = key as u32 as usize;
        let axes = leaf * dimensions..(leaf + 1) * dimensions;
        let members = &leaves.cells[leaf * LEAF..leaves.cells.len().min((leaf + 1) * LEAF)];
        let gaps = squares_to_box(simd, &group, &leaves.boxes[axes.clone()]);
        for query in SetBits(within(&gaps, |lane| reaches[lane])) {
            let (point, keys) = (points.get(queries[query]), &mut found[query]);
            let squares = squares_to_point(simd, &leaves.coordinates[axes.clone()], point);
            let near = within(&squares, |_| reaches[query]) & (u32::MAX >> (LEAF - members.len()));
            for other in
                SetBits(near).map(|lane| members[lane]).filter(|&other| other != queries[query])
            {
                let distance = distance(point, points.get(other), false);
                keys.push(u64::from(distance.to_bits()) << 32 | other as u64);
            }
            if keys.len() >= 2 * per_cell {
                let last = f32::from_bits((*keys.select_nth_unstable(per_cell - 1).1 >> 32) as u32);
                keys.truncate(per_cell);
                reaches[query] = last * last * slack + f32::MIN_POSITIVE;
            }
        }
    }
    found
}

/// The leaves in the low bits, by the distance of their middles from a cell.
#[inline(always)]
fn by_nearness(points: &Points, leaves: &Leaves, cell: usize) -> Vec<u64> {
    let key = |(leaf, spans): (usize, &[[f32; 2]])| {
        let gaps = spans.iter().zip(points.get(cell)).map(|([low, high], x)| low + high - 2.0 * x);
        u64::from(gaps.map(|gap| gap * gap).sum::<f32>().to_bits()) << 32 | leaf as u64
    };
    let mut keys: Vec<u64> = leaves.boxes.chunks(points.dimensions).enumerate().map(key).collect();
    keys.sort_unstable();
    keys
}

#[inline(always)]
fn squares_to_box<S: Simd>(simd: S, group: &[Strip], spans: &[[f32; 2]]) -> Strip {
    let mut sums = ZEROS;
    for (strip, &[low, high]) in group.iter().zip(spans) {
        let (low, high) = (simd.splat_f32s(low), simd.splat_f32s(high));
        for (sum, &x) in cast_slice_mut::<_, S::f32s>(&mut sums).iter_mut().zip(cast_slice(strip)) {
            let gap = simd.sub_f32s(x, simd.min_f32s(simd.max_f32s(x, low), high));
            *sum = simd.mul_add_e_f32s(gap, gap, *sum);
        }
    }
    sums
}

#[inline(always)]
fn squares_to_point<S: Simd>(simd: S, leaf: &[Strip], point: &[f32]) -> Strip {
    let mut sums = ZEROS;
    for (strip, &own) in leaf.iter().zip(point) {
        let own = simd.splat_f32s(own);
        for (sum, &x) in cast_slice_mut::<_, S::f32s>(&mut sums).iter_mut().zip(cast_slice(strip)) {
            let gap = simd.sub_f32s(own, x);
            *sum = simd.mul_add_e_f32s(gap, gap, *sum);
        }
    }
    sums
}

#[inline(always)]
fn within(squares: &Strip, reach: impl Fn(usize) -> f32) -> u32 {
    let mut mask = 0;
    for (lane, &square) in cast_slice::<_, f32>(squares).iter().enumerate() {
        mask |= u32::from(square <= reach(lane)) << lane;
    }
    mask
}

/// The positions of a mask's set bits.
struct SetBits(u32);

impl Iterator for SetBits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        lane
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::super::{Metric, exact};
    use super::*;
    use crate::Monitor;
    use crate::random::{Key, Purpose};

    #[test]
    fn lists_are_those_of_brute_force_with_ties_and_partial_leaves() {
        let key = Key::new(1, Purpose::Mock);
        // Few levels make many cells identical, and many more equally far.
        let cases = [(2, 1, 1e6, 1), (33, 3, 1e6, 32), (700, 2, 6.0, 20), (900, 11, 1e6, 5)];
        for (n_cells, dimensions, levels, per_cell) in cases {
            let embedding = Array2::from_shape_fn((n_cells, dimensions), |(cell, axis)| {
                (key.at(cell).at(axis).uniform() * levels).floor() + levels * (cell % 3) as f64
            });
            let points = Points::new(embedding.view(), Metric::Euclidean);
            let wanted: Vec<usize> = (0..n_cells).rev().chain([0]).collect();
            let keep = |nearest: &[Neighbor], row: &mut [Neighbor]| row.copy_from_slice(nearest);
            let [found, expected] = [search, exact::search].map(|search| {
                let (mut rows, monitor) =
                    (vec![Neighbor::default(); wanted.len() * per_cell], Monitor::default());
                search(&points, &wanted, per_cell, &mut rows, keep, monitor.progress())
                    .map(|()| rows)
            });
            assert_eq!(found.unwrap(), expected.unwrap());
        }
    }
}
