//! First guesses at a mixture's components: k-means on the principal components of log-normalised counts.

use crate::counts::Counts;
use crate::neighbors::clusters;
use crate::pca::{Effort, pca_of_counts};
use crate::random::Key;
use crate::{Progress, Result};

pub const PCS: usize = 16;

/// Each cell's cluster, from `genes`, which must rise. `totals` are the cells' counts.
pub fn cluster(
    counts: &dyn Counts,
    genes: &[usize],
    totals: &[f64],
    count: usize,
    exact_cells: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Vec<usize>> {
    let typical = totals.iter().sum::<f64>() / totals.len() as f64;
    let logged = |_, cell: usize, count: f64| (count * typical / totals[cell].max(1.0)).ln_1p();
    let wanted = (PCS.max(count), Effort::Converged);
    let scores = pca_of_counts(counts, genes, logged, wanted, exact_cells, progress)?.scores;
    let found = clusters(scores.view(), count, key, progress)?;
    Ok(found.into_iter().map(|cluster| cluster as usize).collect())
}
