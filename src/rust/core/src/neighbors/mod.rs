//! The one neighbour search.

mod exact;
mod hnsw;
mod k_means;
mod lists;
mod memory;
mod pruned;
mod targets;
#[cfg(test)]
mod tests;

use ndarray::{Array1, ArrayView1, ArrayView2};

pub use k_means::{Regions, clusters, quick_clusters};
pub use memory::neighbors_need;
pub(crate) use memory::search_bytes;
use targets::Targets;

use crate::{Error, Progress, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Euclidean,
    /// Euclidean, between points scaled to unit length.
    Cosine,
    /// Euclidean, between points centred and then scaled to unit length.
    Correlation,
    Manhattan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Exact,
    /// Exact up to this many cells, or for Manhattan distances. Above, inverted lists that find 98% of
    /// the neighbours or more.
    Auto {
        exact_cells: usize,
    },
    /// Approximate, and built on one thread so that it is repeatable.
    Hnsw,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Neighbor {
    pub cell: u32,
    pub distance: f32,
}

/// For each cell, the same number of other cells, nearest first.
#[derive(Debug, Clone, PartialEq)]
pub struct Neighbors {
    per_cell: usize,
    all: Vec<Neighbor>,
}

impl Neighbors {
    /// Checks lists that were found elsewhere.
    pub fn new(all: Vec<Neighbor>, n_cells: usize) -> Result<Self> {
        Error::unless(!all.is_empty() && all.len().is_multiple_of(n_cells), "neighbors")?;
        let found = Self { per_cell: all.len() / n_cells, all };
        let sound = |cell: usize| {
            let is_other =
                |other: &Neighbor| (other.cell as usize) < n_cells && other.cell as usize != cell;
            found.of(cell).iter().all(is_other)
                && found.of(cell).is_sorted_by_key(|other| other.distance)
        };
        Error::unless((0..n_cells).all(sound), "neighbors").map(|()| found)
    }

    pub fn n_cells(&self) -> usize {
        self.all.len() / self.per_cell
    }

    pub fn per_cell(&self) -> usize {
        self.per_cell
    }

    /// Only the first `per_cell` of each list.
    pub fn nearest(&self, per_cell: usize) -> Result<Self> {
        Error::unless((1..=self.per_cell).contains(&per_cell), "k")?;
        let all =
            self.all.chunks(self.per_cell).flat_map(|list| &list[..per_cell]).copied().collect();
        Ok(Self { per_cell, all })
    }

    pub fn of(&self, cell: usize) -> &[Neighbor] {
        &self.all[cell * self.per_cell..][..self.per_cell]
    }
}

/// The `per_cell` nearest other rows of each row of `embedding`. Ties go to the earlier cell.
pub fn find_neighbors<T: Copy + Into<f64>>(
    embedding: ArrayView2<'_, T>,
    per_cell: usize,
    metric: Metric,
    search: Search,
    progress: Progress<'_>,
) -> Result<Neighbors> {
    check_size(embedding, per_cell)?;
    let points = Points::new(embedding, metric);
    let mut all = vec![Neighbor::default(); embedding.nrows() * per_cell];
    if search == Search::Hnsw {
        hnsw::search(&points, &mut all, progress)?;
    } else {
        let cells: Vec<usize> = (0..points.len()).collect();
        let keep = |nearest: &[Neighbor], row: &mut [Neighbor]| row.copy_from_slice(nearest);
        points.search(search, &cells, per_cell, &mut all, keep, progress)?;
    }
    Ok(Neighbors { per_cell, all })
}

/// The Euclidean search for some `cells`, keeping of each list only the `width` values that
/// `summarize` writes.
pub fn summarize_neighbors<T: Clone + Default + Send>(
    embedding: ArrayView2<'_, f64>,
    cells: &[usize],
    per_cell: usize,
    search: Search,
    width: usize,
    summarize: impl Fn(&[Neighbor], &mut [T]) + Sync,
    progress: Progress<'_>,
) -> Result<Vec<T>> {
    check_size(embedding, per_cell)?;
    let is_cell = |&cell: &usize| cell < embedding.nrows();
    Error::unless(width > 0 && !cells.is_empty() && cells.iter().all(is_cell), "cells")?;
    let points = Points::new(embedding, Metric::Euclidean);
    let mut rows = vec![T::default(); cells.len() * width];
    points.search(search, cells, per_cell, &mut rows, summarize, progress).map(|()| rows)
}

/// Both routes find the same lists.
fn search_exactly<T: Send>(
    points: &Points,
    wanted: &[usize],
    per_cell: usize,
    rows: &mut [T],
    keep: impl Fn(&[Neighbor], &mut [T]) + Sync,
    progress: Progress<'_>,
) -> Result<()> {
    let prunes = !points.manhattan && pruning_pays(points.len(), points.dimensions, per_cell);
    let search = if prunes { pruned::search } else { exact::search };
    search(points, wanted, per_cell, rows, keep, progress)
}

/// By measurement: boxes rule out little in many dimensions, or when lists are a large part of all.
fn pruning_pays(n_cells: usize, dimensions: usize, per_cell: usize) -> bool {
    dimensions <= 50 && n_cells >= 150 * per_cell
}

fn check_size<T>(embedding: ArrayView2<'_, T>, per_cell: usize) -> Result<()> {
    Error::unless(0 < per_cell && per_cell < embedding.nrows() && embedding.ncols() > 0, "k")
}

/// Coordinates are padded with zeros to whole groups of this many, which the compiler vectorises.
const GROUP: usize = 8;

/// Points in single precision, centred so that little of it is wasted.
struct Points {
    values: Vec<f32>,
    dimensions: usize,
    manhattan: bool,
}

impl Points {
    fn new<T: Copy + Into<f64>>(embedding: ArrayView2<'_, T>, metric: Metric) -> Self {
        let prepare = |point: ArrayView1<'_, T>| {
            let mut point: Array1<f64> = point.mapv(T::into);
            if matches!(metric, Metric::Cosine | Metric::Correlation) {
                point -=
                    if metric == Metric::Correlation { point.mean().unwrap_or(0.0) } else { 0.0 };
                point /= point.dot(&point).sqrt().max(f64::MIN_POSITIVE);
            }
            point
        };
        let (n_cells, dimensions) = embedding.dim();
        // Medians of some cells: one very far cell would drag a mean, and all precision with it.
        let some: Vec<_> =
            embedding.outer_iter().step_by(n_cells.div_ceil(255)).map(prepare).collect();
        let centre = Array1::from_shape_fn(dimensions, |axis| {
            let mut values: Vec<f64> = some.iter().map(|point| point[axis]).collect();
            *values.select_nth_unstable_by(some.len() / 2, f64::total_cmp).1
        });
        let width = dimensions.next_multiple_of(GROUP);
        let mut values = vec![0.0; n_cells * width];
        for (padded, point) in values.chunks_mut(width).zip(embedding.outer_iter().map(prepare)) {
            padded.iter_mut().zip(point - &centre).for_each(|(value, x)| *value = x as f32);
        }
        Self { values, dimensions, manhattan: metric == Metric::Manhattan }
    }

    fn search<T: Send>(
        &self,
        search: Search,
        wanted: &[usize],
        per_cell: usize,
        rows: &mut [T],
        keep: impl Fn(&[Neighbor], &mut [T]) + Sync,
        progress: Progress<'_>,
    ) -> Result<()> {
        match search {
            // An index pays only if there are many queries.
            Search::Auto { exact_cells } if wanted.len() > exact_cells && !self.manhattan => {
                lists::search(self, wanted, per_cell, rows, keep, progress)
            }
            _ => search_exactly(self, wanted, per_cell, rows, keep, progress),
        }
    }

    fn targets(&self) -> Targets {
        Targets::new(self.values.chunks(self.width()), self.dimensions)
    }

    #[inline(always)]
    fn width(&self) -> usize {
        self.dimensions.next_multiple_of(GROUP)
    }

    fn len(&self) -> usize {
        self.values.len() / self.width()
    }

    #[inline(always)]
    fn get(&self, cell: usize) -> &[f32] {
        &self.values[cell * self.width()..][..self.width()]
    }

    /// Writes the nearest of `candidates` to `nearest`, by distances taken afresh: those of identical
    /// cells are then exactly zero. `keys` is scratch space.
    #[inline(always)]
    fn keep_nearest(
        &self,
        cell: usize,
        candidates: &[u32],
        keys: &mut Vec<u64>,
        nearest: &mut [Neighbor],
    ) {
        keys.clear();
        for &other in candidates.iter().filter(|&&other| other as usize != cell) {
            let distance = distance(self.get(cell), self.get(other as usize), self.manhattan);
            // Non-negative floats sort as their bits do.
            keys.push(u64::from(distance.to_bits()) << 32 | u64::from(other));
        }
        if keys.len() > 2 * nearest.len() {
            keys.select_nth_unstable(nearest.len());
            keys.truncate(nearest.len());
        }
        keys.sort_unstable();
        for (neighbor, &key) in nearest.iter_mut().zip(&*keys) {
            *neighbor = Neighbor { cell: key as u32, distance: f32::from_bits((key >> 32) as u32) };
        }
    }
}

#[inline(always)]
fn distance(a: &[f32], b: &[f32], manhattan: bool) -> f32 {
    let mut sums = [0.0; GROUP];
    for (a, b) in a.as_chunks::<GROUP>().0.iter().zip(b.as_chunks::<GROUP>().0) {
        for lane in 0..GROUP {
            let gap = a[lane] - b[lane];
            sums[lane] += if manhattan { gap.abs() } else { gap * gap };
        }
    }
    let halves: [f32; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    let sum = (halves[0] + halves[2]) + (halves[1] + halves[3]);
    if manhattan { sum } else { sum.sqrt() }
}
