//! The statistics by which variable genes are chosen.

use crate::counts::{Counts, scan};
use crate::{Error, Progress, Result};

/// Each gene's mean and variance of ln(1 + count / size factor).
pub fn log_moments(
    counts: &dyn Counts,
    size_factors: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<(f64, f64)>> {
    Error::unless(size_factors.len() == counts.n_cells(), "sizeFactors")?;
    let mut sums = vec![(0.0, 0.0); counts.n_genes()];
    scan::by_gene(counts, &mut sums, progress, |cell, entries, first_gene, sums| {
        let log_of = |count: f64| (count / size_factors[cell]).ln_1p();
        let of_one = log_of(1.0);
        for (gene, count) in entries.iter() {
            let log = if count == 1.0 { of_one } else { log_of(count) };
            let (sum, squares) = &mut sums[gene - first_gene];
            (*sum, *squares) = (*sum + log, *squares + log * log);
        }
    })?;
    let n = counts.n_cells() as f64;
    Ok(sums.iter().map(|(sum, squares)| (sum / n, (squares - sum * sum / n) / (n - 1.0))).collect())
}
