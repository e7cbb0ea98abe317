//! Molecular cross-validation of the number of components (Batson, Royer and Webber 2019).

use super::{Effort, Lanczos, pca_with};
use crate::counts::Packed;
use crate::{Progress, Result};

/// Two halves of the same cells and genes. Asking for more components goes on from those found.
pub struct CrossValidation {
    train: Packed,
    test: Packed,
    kept: Option<Lanczos>,
}

impl CrossValidation {
    pub fn new(train: Packed, test: Packed) -> Self {
        Self { train, test, kept: None }
    }

    /// For ranks 0 to `components`, the summed squared difference between `test` and the
    /// reconstruction of `train` at that rank.
    pub fn losses(&mut self, components: usize, progress: Progress<'_>) -> Result<Vec<f64>> {
        let Self { train, test, kept } = self;
        let found = pca_with(train, components, Effort::Converged, kept, progress)?;
        let projected = found.project(test, &train.means, progress)?;
        let of_means: f64 = train
            .means
            .iter()
            .zip(&test.means)
            .map(|(ours, theirs)| ours * (ours - 2.0 * theirs))
            .sum();
        let mut losses = vec![test.sum_of_squares + train.n_cells() as f64 * of_means];
        // Loadings are orthonormal, so each component changes the loss by itself.
        for (scores, projected) in found.scores.columns().into_iter().zip(projected.columns()) {
            losses.push(
                losses[losses.len() - 1] + scores.dot(&scores) - 2.0 * scores.dot(&projected),
            );
        }
        Ok(losses)
    }
}
