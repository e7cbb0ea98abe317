//! What each sample contributes to the surroundings of each cell.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::{Cells, evenly, median};
use crate::graph::{Edges, Graph, Kernel, Mode, Walk, Weights};
use crate::neighbors::{Metric, Neighbor, Search, find_neighbors, summarize_neighbors};
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// Neighbours of each cell in the graph. The distance to the last of them sets the bandwidth.
pub const LINKS: usize = 15;
/// Cells behind the bandwidth: a median of this many is known to a fraction of a percent.
const BANDWIDTH_CELLS: usize = 20_000;
/// A neighbourhood stands for this many cells of each sample, in the count that damps its logs.
const CELLS_PER_SAMPLE: usize = 20;
/// Walks spread over at least this many cells. Narrower ones see mostly what is peculiar to one
/// sample; much wider ones blur neighbouring cell types. Chosen on the donors of Kang et al. (2018).
const LEAST_SPREAD: usize = 500;
/// A neighbourhood holds at most one in this many of the cells.
const PARTS: usize = 15;
/// Ends a walk that cannot spread, as along a thin curve or among small islands.
const MOST_STEPS: usize = 100;
/// Cells whose walks are followed to see how far they spread.
const PROBES: usize = 2 * Row::LEN;
/// Cells behind the estimate of the variation between samples.
const PILOT_CELLS: usize = 500;
/// Cells per task.
const TASK_CELLS: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// This many nearest other cells.
    Nearest(usize),
    /// Where a short random walk on the neighbour graph ends. It follows the shape of the data, so
    /// it grows wide without crossing a gap, and leaves a rare cell type a neighbourhood of its own.
    Walk,
}

pub struct Neighborhoods {
    /// Tested cells x samples: cells from each sample. A row sums to `size`.
    pub counts: Array2<f32>,
    pub size: usize,
    /// For each tested cell, the sample that has one cell fewer to give; empty for walks.
    pub(super) own_samples: Vec<usize>,
    /// The counts of some cells from all densities; empty unless the samples are to be weighted.
    pub(super) pilot: Array2<f32>,
    /// For walks, the variance that chance alone gives a count, over its mean.
    pub(super) granularity: Option<f64>,
    /// The length of the walks.
    pub steps: Option<usize>,
    /// What [`shared_variance`] would give, if the search came across it.
    pub variance: Option<f64>,
}

impl Neighborhoods {
    pub fn find(
        cells: Cells<'_>,
        tested: &[usize],
        reach: Reach,
        search: Search,
        progress: Progress<'_>,
    ) -> Result<Self> {
        cells.check_indices(tested)?;
        match reach {
            Reach::Nearest(size) => Self::of_nearest(cells, tested, size, search, progress),
            Reach::Walk => Self::of_walks(cells, tested, search, progress),
        }
    }

    fn of_nearest(
        cells: Cells<'_>,
        tested: &[usize],
        size: usize,
        search: Search,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let count = |nearest: &[Neighbor], counts: &mut [f32]| {
            nearest.iter().for_each(|other| counts[cells.samples[other.cell as usize]] += 1.0);
        };
        let width = cells.n_samples;
        let counts =
            summarize_neighbors(cells.points, tested, size, search, width, count, progress)?;
        Ok(Self {
            counts: Array2::from_shape_vec((tested.len(), width), counts).expect("whole rows"),
            size,
            own_samples: tested.iter().map(|&cell| cells.samples[cell]).collect(),
            pilot: Array2::zeros((0, width)),
            granularity: None,
            steps: None,
            variance: None,
        })
    }

    fn of_walks(
        cells: Cells<'_>,
        tested: &[usize],
        search: Search,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (graph, radii) = link(cells.points, search, progress.part(0.9))?;
        // Cells are picked by their radius, so that nothing depends on their order.
        let mut by_radius: Vec<usize> = (0..cells.len()).collect();
        by_radius.sort_by(|&a, &b| radii[a].total_cmp(&radii[b]));
        let pick =
            |count| evenly(count, cells.len()).map(|rank| by_radius[rank]).collect::<Vec<_>>();

        let most = (cells.len() / PARTS).max(1);
        let size = (CELLS_PER_SAMPLE * cells.n_samples).min(most);
        let (steps, spreads) =
            steps_to_spread(&graph, &pick(PROBES), size.max(LEAST_SPREAD).min(most), progress)?;

        let pilots = pick(PILOT_CELLS);
        let mut counts = Array2::zeros((tested.len(), cells.n_samples));
        let mut pilot = Array2::zeros((pilots.len(), cells.n_samples));
        for first in (0..cells.n_samples).step_by(Row::LEN) {
            let width = Row::LEN.min(cells.n_samples - first);
            let share = 0.1 * width as f64 / cells.n_samples as f64;
            let ends = end_chances(&graph, cells.samples, first, steps, progress.part(share))?;
            for (table, listed) in [(&mut counts, tested), (&mut pilot, &pilots[..])] {
                for (mut row, &cell) in table.rows_mut().into_iter().zip(listed) {
                    (0..width)
                        .for_each(|lane| row[first + lane] = size as f32 * ends[cell].0[lane]);
                }
            }
        }
        let radii = evenly(BANDWIDTH_CELLS, cells.len()).map(|cell| radii[cell]);
        let variance = Some(variance_of(radii, cells.points.ncols()));
        let squared_chances =
            spreads.iter().map(|cells| cells.recip()).sum::<f64>() / spreads.len() as f64;
        let granularity = Some(size as f64 * squared_chances);
        Ok(Self {
            counts,
            size,
            own_samples: Vec::new(),
            pilot,
            granularity,
            steps: Some(steps),
            variance,
        })
    }
}

/// The variance to give every cell of an embedding that has none: the median squared distance to
/// the 15th nearest other cell, over the dimensions.
pub fn shared_variance(points: ArrayView2<'_, f64>, progress: Progress<'_>) -> Result<f64> {
    let cells: Vec<usize> = evenly(BANDWIDTH_CELLS, points.nrows()).collect();
    let links = links_among(points);
    let last = |nearest: &[Neighbor], radius: &mut [f32]| radius[0] = nearest[links - 1].distance;
    let radii = summarize_neighbors(points, &cells, links, Search::Exact, 1, last, progress)?;
    Ok(variance_of(radii.into_iter(), points.ncols()))
}

/// Clumps of identical cells have no radius, and are passed over.
fn variance_of(radii: impl Iterator<Item = f32>, dimensions: usize) -> f64 {
    let squares = radii.filter(|&radius| radius > 0.0).map(|radius| f64::from(radius).powi(2));
    let square = median(squares.collect());
    if square.is_nan() { 1.0 } else { (square / dimensions as f64).clamp(1e-30, 1e30) }
}

fn links_among(points: ArrayView2<'_, f64>) -> usize {
    LINKS.min(points.nrows().saturating_sub(1))
}

/// The symmetric neighbour graph, and each cell's distance to its last neighbour.
fn link(
    points: ArrayView2<'_, f64>,
    search: Search,
    progress: Progress<'_>,
) -> Result<(Graph, Vec<f32>)> {
    let others = links_among(points);
    let neighbors = find_neighbors(points, others, Metric::Euclidean, search, progress)?;
    let radii = (0..points.nrows()).map(|cell| neighbors.of(cell)[others - 1].distance).collect();
    let edges = Edges::new(&neighbors)?;
    drop(neighbors);
    let kernel = Kernel { others, mode: Mode::Unweighted, decay: 1.0, symmetrize: true };
    let weights = Weights::new(&edges, kernel, progress.uncounted())?;
    Ok((weights.graph(&edges, progress.uncounted())?, radii))
}

/// The first step at which the median probe has spread over `wanted` cells, and each probe's spread
/// then: one over the sum of its squared chances.
fn steps_to_spread(
    graph: &Graph,
    probes: &[usize],
    wanted: usize,
    progress: Progress<'_>,
) -> Result<(usize, Vec<f64>)> {
    let mut walks: Vec<_> =
        probes.chunks(Row::LEN).map(|starts| Walk::new(graph, starts)).collect();
    let advance = |walk: &mut Walk<'_>| {
        walk.step();
        let add = |sums: [f64; Row::LEN], row: &[f64; Row::LEN]| {
            std::array::from_fn(|lane| sums[lane] + row[lane] * row[lane])
        };
        walk.rows.iter().fold([0.0; Row::LEN], add).map(f64::recip)
    };
    let mut steps = 0;
    loop {
        progress.check()?;
        steps += 1;
        let mut spreads: Vec<f64> = walks.par_iter_mut().flat_map_iter(advance).collect();
        spreads.truncate(probes.len());
        if steps == MOST_STEPS || median(spreads.clone()) >= wanted as f64 {
            return Ok((steps, spreads));
        }
    }
}

/// For each cell, the chance that its walk ends in each of the samples from `first` on.
fn end_chances(
    graph: &Graph,
    samples: &[usize],
    first: usize,
    steps: usize,
    progress: Progress<'_>,
) -> Result<Vec<Row>> {
    let own = |&sample: &usize| Row(std::array::from_fn(|lane| f32::from(first + lane == sample)));
    let mut chances: Vec<Row> = samples.iter().map(own).collect();
    let mut next = chances.clone();
    for _ in 0..steps {
        let tasks = next.par_chunks_mut(TASK_CELLS).enumerate();
        tasks.for_each(|(task, next)| average(graph, &chances, task * TASK_CELLS, next));
        std::mem::swap(&mut chances, &mut next);
        progress.advance(1.0 / steps as f64)?;
    }
    Ok(chances)
}

#[pulp::with_simd(average = arch())]
#[inline(always)]
fn average_with<S: Simd>(simd: S, graph: &Graph, rows: &[Row], first: usize, means: &mut [Row]) {
    for (cell, mean) in (first..).zip(means) {
        let edges = graph.indptr().outer_inds_sz(cell);
        let (others, weights) = (&graph.indices()[edges.clone()], &graph.data()[edges]);
        let term = |edge: usize| (&rows[others[edge] as usize], weights[edge] as f32);
        *mean = Row::combine(simd, others.len(), term);
    }
}
