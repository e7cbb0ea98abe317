//! First guesses at a mixture's components: k-means on the principal components of log-normalised counts.

use ndarray::{Array2, ArrayView1, Axis};
use rayon::prelude::*;

use crate::counts::{Counts, Packed};
use crate::pca::pca;
use crate::posterior::choose;
use crate::random::Key;
use crate::{Progress, Result};

const PCS: usize = 16;
/// A start can leave two centres in one group and none in another. The tightest of several is kept.
const STARTS: usize = 10;
const MAX_ROUNDS: usize = 50;

/// Each cell's cluster, from `genes`, which must rise. `totals` are the cells' counts.
pub fn cluster(
    counts: &dyn Counts,
    genes: &[usize],
    totals: &[f64],
    clusters: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Vec<usize>> {
    let typical = totals.iter().sum::<f64>() / totals.len() as f64;
    let logged = |_, cell: usize, count: f64| (count * typical / totals[cell].max(1.0)).ln_1p();
    let packed = Packed::new(counts, genes, logged, progress.part(0.1))?;
    let scores = pca(&packed, PCS.max(clusters), progress.part(0.9))?.scores;
    let tries =
        (0..STARTS).into_par_iter().map(|i| k_means(&scores, clusters, key.at(i), progress));
    let tries = tries.collect::<Result<Vec<_>>>()?;
    Ok(tries.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a start").0)
}

fn squared_distance(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

/// Lloyd's algorithm from the seeds of k-means++: the rows' clusters, and the sum of squares.
fn k_means(
    points: &Array2<f64>,
    clusters: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<(Vec<usize>, f64)> {
    let mut centres = Array2::zeros((clusters, points.ncols()));
    let mut gaps = vec![1.0; points.nrows()];
    for (cluster, mut centre) in centres.rows_mut().into_iter().enumerate() {
        centre.assign(&points.row(choose(key.at(cluster), &gaps)));
        for (gap, point) in gaps.iter_mut().zip(points.rows()) {
            let distance = squared_distance(point, centre.view());
            *gap = if cluster == 0 { distance } else { distance.min(*gap) };
        }
    }

    let mut members = Vec::new();
    for _ in 0..MAX_ROUNDS {
        progress.check()?;
        let nearest = |point: ArrayView1<'_, f64>| {
            let distances = centres.rows().into_iter().map(|to| squared_distance(point, to));
            distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a centre")
        };
        let found: Vec<usize>;
        (found, gaps) = points.rows().into_iter().map(nearest).unzip();
        if found == std::mem::replace(&mut members, found.clone()) {
            break;
        }
        for (cluster, mut centre) in centres.rows_mut().into_iter().enumerate() {
            let rows: Vec<usize> = (0..found.len()).filter(|&row| found[row] == cluster).collect();
            if let Some(mean) = points.select(Axis(0), &rows).mean_axis(Axis(0)) {
                centre.assign(&mean);
            }
        }
    }
    Ok((members, gaps.iter().sum()))
}
