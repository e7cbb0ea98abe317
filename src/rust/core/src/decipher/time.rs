//! A cell's place along a trajectory.

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::{Error, Progress, Result};

const NEAREST_POINTS: usize = 10;

/// For each cell, the mean time of the nearest points. Both tables are dimensions x their number.
pub fn decipher_time(
    cells: ArrayView2<'_, f64>,
    points: ArrayView2<'_, f64>,
    times: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    let agree = cells.nrows() == points.nrows() && points.ncols() == times.len();
    Error::unless(agree && !times.is_empty(), "points")?;
    let time_of = |(squares, nearest): &mut (Vec<f64>, Vec<(f64, f64)>), cell| {
        squares.clear();
        squares.resize(times.len(), 0.0);
        for (at, axis) in cells.column(cell).iter().zip(points.rows()) {
            squares.iter_mut().zip(axis).for_each(|(sum, point)| *sum += (point - at).powi(2));
        }
        // Any run of points bounds the distance of the nearest ones, and that around the closest
        // point bounds it well.
        let len = NEAREST_POINTS.min(times.len());
        let closest = (0..times.len()).min_by(|&a, &b| squares[a].total_cmp(&squares[b]));
        let first = closest.unwrap_or(0).saturating_sub(len / 2).min(times.len() - len);
        let bound = squares[first..][..len].iter().copied().fold(0.0, f64::max);
        nearest.clear();
        nearest
            .extend(squares.iter().copied().zip(times.iter().copied()).filter(|at| at.0 <= bound));
        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
        progress.check()?;
        Ok(nearest.iter().take(len).map(|point| point.1).sum::<f64>() / len as f64)
    };
    (0..cells.ncols()).into_par_iter().map_init(Default::default, time_of).collect()
}
