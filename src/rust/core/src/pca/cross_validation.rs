//! Molecular cross-validation of the number of components (Batson, Royer and Webber 2019).

use super::pca;
use crate::counts::Packed;
use crate::{Progress, Result};

/// For ranks 0 to `components`, the summed squared difference between `test` and the reconstruction
/// of `train` at that rank. Both hold the same cells and genes.
pub fn cross_validation_losses(
    train: &Packed,
    test: &Packed,
    components: usize,
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    let found = pca(train, components, progress)?;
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
        losses.push(losses[losses.len() - 1] + scores.dot(&scores) - 2.0 * scores.dot(&projected));
    }
    Ok(losses)
}
