//! All singular values of a dense matrix with standardised genes, for the check on oversmoothing.

use faer::{Mat, MatRef, Side};
use ndarray::ArrayView2;

use crate::gram::add_products;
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
    gram.fill(0.0);
    add_products(vectors, gram, progress)?;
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
