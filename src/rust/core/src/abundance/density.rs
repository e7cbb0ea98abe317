//! Each sample's log density at any points, and the log ratio of two groups of samples.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, concatenate};
use rayon::prelude::*;

use super::Mixtures;
use super::kernel::{Block, Precision, Table, log_sums};
use super::thinning::{Thinned, Thinning};
use crate::neighbors::Regions;
use crate::{Error, Progress, Result};

/// Queries per task: a whole number of the kernel's blocks on every instruction set.
const TASK_QUERIES: usize = 128;

#[derive(Debug, Clone, Copy)]
pub enum Queries<'a> {
    /// With `leave_out`, a cell does not count towards its own sample.
    Cells { cells: &'a [usize], leave_out: bool },
    /// Points x dimensions.
    Points(ArrayView2<'a, f64>),
}

impl Queries<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Cells { cells, .. } => cells.len(),
            Self::Points(points) => points.nrows(),
        }
    }
}

/// A query's number, and its row of the result.
type Job<'a> = (usize, ArrayViewMut1<'a, f64>);

/// Fills queries x samples with natural logs; NaN where a sample has no other cell. Every pair is
/// summed, unless both the queries and the components are more than `exact_cells`.
pub fn log_densities(
    mixtures: &Mixtures<'_>,
    queries: Queries<'_>,
    exact_cells: usize,
    mut densities: ArrayViewMut2<'_, f64>,
    progress: Progress<'_>,
) -> Result<()> {
    let embedding = mixtures.cells.points;
    match queries {
        Queries::Cells { cells, .. } => mixtures.cells.check_indices(cells)?,
        Queries::Points(points) => Error::unless(points.ncols() == embedding.ncols(), "at")?,
    }
    Error::unless(densities.dim() == (queries.count(), mixtures.spans.len()), "densities")?;
    let mut jobs: Vec<Job<'_>> = densities.rows_mut().into_iter().enumerate().collect();
    let fill = |sum: &Sum<'_, '_>, jobs: &mut [Job<'_>]| {
        jobs.par_chunks_mut(TASK_QUERIES).try_for_each(|jobs| {
            sum.fill(queries, jobs);
            progress.advance(jobs.len() as f64 / queries.count() as f64)
        })
    };
    if queries.count().min(mixtures.members.len()) <= exact_cells {
        return fill(&Sum::new(mixtures, None), &mut jobs);
    }

    let regions = match queries {
        Queries::Cells { .. } => Regions::new(embedding, progress.uncounted())?,
        Queries::Points(points) => {
            Regions::new(concatenate![Axis(0), embedding, points].view(), progress.uncounted())?
        }
    };
    let region_of = |&(query, _): &Job<'_>| match queries {
        Queries::Cells { cells, .. } => regions.region_of[cells[query]] as usize,
        Queries::Points(_) => regions.region_of[embedding.nrows() + query] as usize,
    };
    let thinning = Thinning::new(mixtures, &regions, exact_cells / 2);
    jobs.par_sort_by_key(region_of);
    jobs.par_chunk_by_mut(|a, b| region_of(a) == region_of(b)).try_for_each(|jobs| {
        fill(&Sum::new(mixtures, Some(thinning.around(region_of(&jobs[0])))), jobs)
    })
}

/// The components that some queries are summed over: all of them, or those of `thinned`.
struct Sum<'a, 'b> {
    mixtures: &'a Mixtures<'b>,
    thinned: Option<Thinned>,
    single: OnceLock<Table<f32>>,
    double: OnceLock<Table<f64>>,
}

impl<'a, 'b> Sum<'a, 'b> {
    fn new(mixtures: &'a Mixtures<'b>, thinned: Option<Thinned>) -> Self {
        Self { mixtures, thinned, single: OnceLock::new(), double: OnceLock::new() }
    }

    fn fill(&self, queries: Queries<'_>, jobs: &mut [Job<'_>]) {
        let mixtures = self.mixtures;
        let (embedding, constant) = (mixtures.cells.points, mixtures.constant());
        let mut points = Array2::zeros((jobs.len(), embedding.ncols()));
        let mut own_slots = Vec::new();
        for (&(query, _), scaled) in jobs.iter().zip(points.rows_mut()) {
            let (point, own) = match &queries {
                Queries::Cells { cells, leave_out } => (
                    embedding.row(cells[query]),
                    mixtures.slots[cells[query]].filter(|_| *leave_out),
                ),
                Queries::Points(points) => (points.row(query), None),
            };
            scaled.into_iter().zip(mixtures.scale(point)).for_each(|(slot, x)| *slot = x);
            own_slots.push(own);
        }
        let position = |own: &Option<usize>| match (&self.thinned, own) {
            (Some(Thinned { picks, .. }), Some(own)) => {
                picks.binary_search_by_key(own, |&(slot, _)| slot).ok()
            }
            _ => *own,
        };
        let skipped: Vec<_> = own_slots.iter().map(position).collect();
        let sums = self.sum_safely(&Block { points: points.view(), skipped: &skipped });
        for (((_, row), sums), own) in jobs.iter_mut().zip(sums.rows()).zip(own_slots) {
            for ((density, sum), span) in row.iter_mut().zip(sums).zip(&mixtures.spans) {
                let is_own = own.is_some_and(|slot| span.contains(&slot));
                *density = match span.len() - usize::from(is_own) {
                    0 => f64::NAN,
                    components => sum + constant - (components as f64).ln(),
                };
            }
        }
    }

    fn sum_in<T: Precision>(
        &self,
        (whole, selected): (&Table<T>, &OnceLock<Table<T>>),
        block: &Block<'_>,
    ) -> Array2<f64> {
        let (table, spans) = match &self.thinned {
            Some(Thinned { picks, spans }) => (selected.get_or_init(|| whole.select(picks)), spans),
            None => (whole, &self.mixtures.spans),
        };
        let mut sums = Array2::zeros((block.skipped.len(), spans.len()));
        log_sums(table, spans, block, &mut sums.view_mut());
        sums
    }

    /// In single precision, and again in double for the queries that were too far for it.
    fn sum_safely(&self, block: &Block<'_>) -> Array2<f64> {
        let in_double =
            |block: &Block<'_>| self.sum_in((self.mixtures.double(), &self.double), block);
        let Some(single) = &self.mixtures.single else {
            return in_double(block);
        };
        let mut sums = self.sum_in((&single.table, &self.single), block);
        let is_far = |&query: &usize| !sums.row(query).iter().all(|&sum| sum >= single.trusted);
        let far: Vec<usize> = (0..sums.nrows()).filter(is_far).collect();
        if !far.is_empty() {
            let points = block.points.select(Axis(0), &far);
            let skipped: Vec<_> = far.iter().map(|&query| block.skipped[query]).collect();
            let again = in_double(&Block { points: points.view(), skipped: &skipped });
            far.iter().zip(again.rows()).for_each(|(&query, row)| sums.row_mut(query).assign(&row));
        }
        sums
    }
}

/// For each row of `densities`, the log of the first group's mean density over the second's. Each
/// sample's log density is first raised by its `shift`. One that is NaN is left out of its group.
pub fn group_log_ratios(
    densities: ArrayView2<'_, f64>,
    shifts: &[f64],
    groups: [&[usize]; 2],
) -> Result<Vec<f64>> {
    let are_samples = groups.concat().iter().all(|&sample| sample < shifts.len());
    Error::unless(are_samples && shifts.len() == densities.ncols(), "groups")?;
    let log_mean = |row: ArrayView1<'_, f64>, group: &[usize]| {
        let logs = || group.iter().map(|&s| row[s] + shifts[s]).filter(|log| !log.is_nan());
        let most = logs().fold(f64::NAN, f64::max);
        most + (logs().map(|log| (log - most).exp()).sum::<f64>() / logs().count() as f64).ln()
    };
    let ratio = |row| log_mean(row, groups[0]) - log_mean(row, groups[1]);
    Ok((0..densities.nrows()).into_par_iter().map(|query| ratio(densities.row(query))).collect())
}
