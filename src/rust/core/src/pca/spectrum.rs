//! All singular values of a dense matrix with standardised genes, for the check on oversmoothing.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::{Error, Progress, Result};

/// Standardises each gene of `values` (cells x genes), and writes to the lower triangle of `gram` the
/// inner products of its cells or, unless `of_cells`, of its genes. Returns the genes that vary.
pub fn standardized_gram(
    values: ArrayView2<'_, f64>,
    of_cells: bool,
    gram: &mut [f64],
    progress: Progress<'_>,
) -> Result<usize> {
    /// A gene whose spread is this small beside its mean is constant but for rounding.
    const CONSTANT: f64 = 1e-12;
    const TASK_COLUMNS: usize = 128;
    let means = values.mean_axis(ndarray::Axis(0)).ok_or(Error::Invalid("values"))?;
    let spreads = values.std_axis(ndarray::Axis(0), 0.0);
    let factors: Vec<f64> = means
        .iter()
        .zip(&spreads)
        .map(|(mean, &sd)| if sd > CONSTANT * mean.abs() { sd.recip() } else { 0.0 })
        .collect();
    let standard = Mat::from_fn(values.ncols(), values.nrows(), |gene, cell| {
        (values[[cell, gene]] - means[gene]) * factors[gene]
    });
    let vectors = if of_cells { standard.as_ref() } else { standard.transpose() };

    let size = vectors.ncols();
    Error::unless(gram.len() == size * size && size > 0, "gram")?;
    gram.par_chunks_mut(TASK_COLUMNS * size).enumerate().try_for_each(|(task, columns)| {
        columns.fill(0.0);
        let (first, width) = (task * TASK_COLUMNS, columns.len() / size);
        let below = MatMut::from_column_major_slice_mut(columns, size, width)
            .subrows_mut(first, size - first);
        matmul(
            below,
            Accum::Replace,
            vectors.subcols(first, size - first).transpose(),
            vectors.subcols(first, width),
            1.0,
            Par::Seq,
        );
        progress.advance(width as f64 / size as f64)
    })?;
    Ok(factors.iter().filter(|&&factor| factor > 0.0).count())
}

/// Of a square matrix, read from its lower triangle, column after column. Largest first.
pub fn symmetric_eigenvalues(matrix: &[f64]) -> Result<Vec<f64>> {
    let size = matrix.len().isqrt();
    Error::unless(size * size == matrix.len(), "gram")?;
    let rising =
        MatRef::from_column_major_slice(matrix, size, size).self_adjoint_eigenvalues(Side::Lower);
    Ok(rising
        .map_err(|_| Error::Numerical("the eigenvalues did not converge"))?
        .into_iter()
        .rev()
        .collect())
}
