//! Differential abundance: how densely each sample fills an embedding, and a test with replicates.
//!
//! Here cells are rows: an embedding is cells x dimensions, and results are cells x samples.

mod density;
mod kernel;
pub mod memory;
mod mixture;
mod neighborhoods;
mod regression;
#[cfg(test)]
mod tests;
mod thinning;

use ndarray::ArrayView2;

pub use density::{Queries, group_log_ratios, log_densities};
pub use mixture::{Mixtures, Subsample};
pub use neighborhoods::{Neighborhoods, Reach, shared_variance};
pub use regression::{Design, Estimate, estimate};

use crate::{Error, Result};

/// Embedded cells, each from one sample.
#[derive(Debug, Clone, Copy)]
pub struct Cells<'a> {
    points: ArrayView2<'a, f64>,
    samples: &'a [usize],
    n_samples: usize,
}

impl<'a> Cells<'a> {
    pub fn new(points: ArrayView2<'a, f64>, samples: &'a [usize]) -> Result<Self> {
        Error::unless(!points.is_empty() && points.nrows() == samples.len(), "points")?;
        let n_samples = samples.iter().max().map_or(0, |last| last + 1);
        Error::unless(n_samples <= samples.len(), "sample")?;
        Ok(Self { points, samples, n_samples })
    }

    pub fn n_samples(&self) -> usize {
        self.n_samples
    }

    fn len(&self) -> usize {
        self.samples.len()
    }

    fn check_indices(&self, cells: &[usize]) -> Result<()> {
        Error::unless(cells.iter().all(|&cell| cell < self.len()), "at")
    }
}

/// `count` positions below `len`, evenly spread; all of them if there are no more.
fn evenly(count: usize, len: usize) -> impl Iterator<Item = usize> {
    let count = count.min(len);
    (0..count).map(move |part| (2 * part + 1) * len / (2 * count))
}

/// NaN if there are no values.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        len => values[(len - 1) / 2].midpoint(values[len / 2]),
    }
}
