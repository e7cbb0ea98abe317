//! The working memory of PCAs and spectra.

use super::Effort;
use crate::counts::Packed;
use crate::memory::{Need, Size};
use crate::simd::Row;

/// Of [`super::pca_of_counts`], with its packed copy and its scores.
pub(crate) fn pca_bytes(
    size: &Size,
    (components, effort): (usize, Effort),
    most_cells: usize,
) -> f64 {
    let sample = size.with_cells(size.cells.min(most_cells as f64));
    let ((packed, beside), shorter) = (Packed::bytes(&sample), sample.cells.min(sample.genes));
    let slowness = if effort == Effort::Rough { 1.0 } else { 1.5 };
    let vectors = shorter.min(slowness * (effort.expected_vectors(components) + Row::LEN) as f64);
    // The basis doubles as it grows, and the projected problem is held five times.
    let lanczos = 8.0 * vectors * shorter + 40.0 * vectors * vectors;
    let components = components as f64;
    let panels = (256.0 + 4.0 * components) * (sample.cells + sample.genes);
    let scores = 8.0 * components * (size.cells + sample.cells) + 16.0 * size.cells;
    packed + beside + lanczos + panels + scores
}

/// Of packing all genes for [`super::pca`].
pub fn pca_need(size: &Size, components: usize) -> Need {
    Need::with_products(pca_bytes(size, (components, Effort::Converged), usize::MAX))
}

/// Of packing both halves for [`super::CrossValidation`].
pub fn cross_validation_need(
    train: &Size,
    test: &Size,
    genes: &[usize],
    components: usize,
) -> Need {
    let [train, test] = [train, test].map(|half| half.of_genes(genes.iter().copied()));
    pca_need(&train, components) + Need::plain(Packed::bytes(&test).0)
}

/// Either step of a spectrum works on a copy of the `values` that it is given.
pub fn spectrum_need(values: usize) -> Need {
    Need::with_products(9.0 * values as f64)
}
