//! Each sample's log density at any points, and the log ratio of two groups of samples.

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::Mixtures;
use super::kernel::{Block, log_sums};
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

/// Fills queries x samples with natural logs; NaN where a sample has no other cell.
pub fn log_densities(
    mixtures: &Mixtures<'_>,
    queries: Queries<'_>,
    mut densities: ArrayViewMut2<'_, f64>,
    progress: Progress<'_>,
) -> Result<()> {
    let (embedding, spans) = (mixtures.cells.points, &mixtures.spans);
    match queries {
        Queries::Cells { cells, .. } => mixtures.cells.check_indices(cells)?,
        Queries::Points(points) => Error::unless(points.ncols() == embedding.ncols(), "at")?,
    }
    Error::unless(densities.dim() == (queries.count(), spans.len()), "densities")?;
    let constant = mixtures.constant();

    let tasks: Vec<_> = densities.axis_chunks_iter_mut(Axis(0), TASK_QUERIES).collect();
    tasks.into_par_iter().enumerate().try_for_each(|(task, mut densities)| {
        let mut points = Array2::zeros((densities.nrows(), embedding.ncols()));
        let mut skipped = Vec::new();
        for (query, scaled) in (task * TASK_QUERIES..).zip(points.rows_mut()) {
            let (point, own) = match &queries {
                Queries::Cells { cells, leave_out } => (
                    embedding.row(cells[query]),
                    mixtures.slots[cells[query]].filter(|_| *leave_out),
                ),
                Queries::Points(points) => (points.row(query), None),
            };
            scaled.into_iter().zip(mixtures.scale(point)).for_each(|(slot, x)| *slot = x);
            skipped.push(own);
        }
        sum_safely(mixtures, &Block { points: points.view(), skipped: &skipped }, &mut densities);
        for ((query, sample), density) in densities.indexed_iter_mut() {
            let is_own = skipped[query].is_some_and(|slot| spans[sample].contains(&slot));
            *density = match spans[sample].len() - usize::from(is_own) {
                0 => f64::NAN,
                components => *density + constant - (components as f64).ln(),
            };
        }
        progress.advance(skipped.len() as f64 / queries.count() as f64)
    })
}

/// In single precision, and again in double for the queries that were too far for it.
fn sum_safely(mixtures: &Mixtures<'_>, block: &Block<'_>, sums: &mut ArrayViewMut2<'_, f64>) {
    let Some(single) = &mixtures.single else {
        return log_sums(mixtures.double(), &mixtures.spans, block, sums);
    };
    log_sums(&single.table, &mixtures.spans, block, sums);
    let is_far = |&query: &usize| !sums.row(query).iter().all(|&sum| sum >= single.trusted);
    let far: Vec<usize> = (0..sums.nrows()).filter(is_far).collect();
    if !far.is_empty() {
        let points = block.points.select(Axis(0), &far);
        let skipped: Vec<_> = far.iter().map(|&query| block.skipped[query]).collect();
        let mut again = Array2::zeros((far.len(), sums.ncols()));
        let block = Block { points: points.view(), skipped: &skipped };
        log_sums(mixtures.double(), &mixtures.spans, &block, &mut again.view_mut());
        far.iter().zip(again.rows()).for_each(|(&query, row)| sums.row_mut(query).assign(&row));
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
