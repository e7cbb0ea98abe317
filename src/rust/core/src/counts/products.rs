//! Products of the sparse counts with narrow dense tables.
//!
//! A table has one row for each cell or gene, and a width that is a multiple of [`MAX_LANES`].

use ndarray::Array2;

use super::{Counts, Entries, scan};
use crate::simd::{Lanes, MAX_LANES, Simd, arch};
use crate::{Progress, Result};

/// What an entry of the counts stands for in a product.
#[derive(Debug, Clone, Copy)]
pub enum Weight {
    Value,
    /// One wherever the value is not zero.
    Presence,
}

impl Weight {
    #[inline(always)]
    fn of(self, value: f64) -> f64 {
        match self {
            Self::Value => value,
            Self::Presence => f64::from(value != 0.0),
        }
    }
}

/// For each gene, the weighted sum of its cells' rows.
pub fn sum_over_cells(
    counts: &dyn Counts,
    weight: Weight,
    by_cell: &Array2<f64>,
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let (table, width) = flatten(by_cell);
    let mut sums = vec![0.0; counts.n_genes() * width];
    scan::by_gene(counts, &mut sums, progress, |cell, entries, first_gene, rows| {
        scatter(entries, weight, &table[cell * width..][..width], first_gene, rows);
    })?;
    Ok(fold(sums, width))
}

/// For each cell, the weighted sum of its genes' rows.
pub fn sum_over_genes(
    counts: &dyn Counts,
    weight: Weight,
    by_gene: &Array2<f64>,
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let (table, width) = flatten(by_gene);
    let mut sums = vec![0.0; counts.n_cells() * width];
    scan::by_cell(counts, &mut sums, progress, |_, entries, row| {
        gather(entries, weight, table, row)
    })?;
    Ok(fold(sums, width))
}

fn flatten(table: &Array2<f64>) -> (&[f64], usize) {
    assert!(table.ncols().is_multiple_of(MAX_LANES));
    (table.as_slice().expect("tables are stored row by row"), table.ncols())
}

fn fold(values: Vec<f64>, width: usize) -> Array2<f64> {
    Array2::from_shape_vec((values.len() / width, width), values).expect("whole rows")
}

/// Runs `$panel::<S, N>(..., first_register)` over a row, `N` registers at a time, so that the dense
/// side of the product stays in registers while the entries go by.
macro_rules! in_panels {
    ($registers:expr, $panel:ident($($argument:expr),*)) => {
        let mut first = 0;
        while first < $registers {
            first += match $registers - first {
                1 => $panel::<S, 1>($($argument,)* first),
                2 | 3 => $panel::<S, 2>($($argument,)* first),
                6 => $panel::<S, 6>($($argument,)* first),
                4..8 => $panel::<S, 4>($($argument,)* first),
                _ => $panel::<S, 8>($($argument,)* first),
            };
        }
    };
}

#[pulp::with_simd(scatter = arch())]
#[inline(always)]
fn scatter_with<S: Simd>(
    simd: S,
    entries: Entries<'_>,
    weight: Weight,
    row: &[f64],
    first_gene: usize,
    sums: &mut [f64],
) {
    in_panels!(
        row.len() / S::F64_LANES,
        scatter_panel(simd, entries, weight, row, first_gene, sums)
    );
}

#[inline(always)]
fn scatter_panel<S: Simd, const N: usize>(
    simd: S,
    entries: Entries<'_>,
    weight: Weight,
    row: &[f64],
    first_gene: usize,
    sums: &mut [f64],
    first: usize,
) -> usize {
    let (lanes, start) = (S::F64_LANES, first * S::F64_LANES);
    let mut panel = [Lanes::splat(simd, 0.0); N];
    for (k, register) in panel.iter_mut().enumerate() {
        *register = Lanes::load(simd, row, start + k * lanes);
    }
    for (gene, value) in entries.iter() {
        let weight = Lanes::splat(simd, weight.of(value));
        let sums = &mut sums[(gene - first_gene) * row.len() + start..][..N * lanes];
        for (k, register) in panel.iter().enumerate() {
            register.mul_add(weight, Lanes::load(simd, sums, k * lanes)).store(sums, k * lanes);
        }
    }
    N
}

#[pulp::with_simd(gather = arch())]
#[inline(always)]
fn gather_with<S: Simd>(
    simd: S,
    entries: Entries<'_>,
    weight: Weight,
    table: &[f64],
    sums: &mut [f64],
) {
    in_panels!(sums.len() / S::F64_LANES, gather_panel(simd, entries, weight, table, sums));
}

#[inline(always)]
fn gather_panel<S: Simd, const N: usize>(
    simd: S,
    entries: Entries<'_>,
    weight: Weight,
    table: &[f64],
    sums: &mut [f64],
    first: usize,
) -> usize {
    let (lanes, start) = (S::F64_LANES, first * S::F64_LANES);
    let mut panel = [Lanes::splat(simd, 0.0); N];
    for (gene, value) in entries.iter() {
        let weight = Lanes::splat(simd, weight.of(value));
        let row = &table[gene * sums.len() + start..][..N * lanes];
        for (k, register) in panel.iter_mut().enumerate() {
            *register = Lanes::load(simd, row, k * lanes).mul_add(weight, *register);
        }
    }
    for (k, register) in panel.iter().enumerate() {
        register.store(sums, start + k * lanes);
    }
    N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::testing::Matrix;

    #[test]
    fn products_equal_dense_ones_at_every_width() {
        let (matrix, monitor) = (Matrix::random(37, 300, 2), Monitor::default());
        // Small whole numbers, so that the order of a sum cannot matter.
        let table = |rows, width| {
            Array2::from_shape_fn((rows, width), |(i, j)| ((i * 7 + j * 3) % 11) as f64)
        };
        for width in (1..=9).map(|k| k * MAX_LANES) {
            for weight in [Weight::Value, Weight::Presence] {
                let dense = Array2::from_shape_fn((37, 300), |(g, c)| weight.of(matrix.get(g, c)));
                let (by_cell, by_gene) = (table(300, width), table(37, width));
                let counts = matrix.counts();
                let genes = sum_over_cells(&counts, weight, &by_cell, monitor.progress());
                let cells = sum_over_genes(&counts, weight, &by_gene, monitor.progress());
                assert_eq!(genes.unwrap(), dense.dot(&by_cell));
                assert_eq!(cells.unwrap(), dense.t().dot(&by_gene));
            }
        }
    }
}
