//! Correlations between the true expression of genes, from the moments of each entry's posterior.
//!
//! With m the posterior mean over the depth, and v the variance of m, a gene's total variance is
//! T = var(m) + mean(v). Entries are independent given the fit, so two genes covary as their m do.

use faer::MatRef;
use rayon::prelude::*;

use crate::gram::add_products;
use crate::memory::Need;
use crate::output::{Denoiser, Scale, tile_need, write_tile};
use crate::{Error, Progress, Result};

/// Tiles are large, since preparing one may read all the counts.
const TILE_VALUES: usize = 1 << 24;

/// The posterior of each expected count.
pub struct Moments<'a> {
    pub means: &'a dyn Denoiser,
    pub variances: &'a dyn Denoiser,
    /// Of every cell of the counts.
    pub depth: &'a [f64],
}

fn tile_cells(genes: usize, cells: usize) -> usize {
    TILE_VALUES.div_ceil(genes.max(1)).min(cells)
}

/// Of [`Moments::correlate`], apart from the matrix.
pub fn correlations_need(
    moments: &Moments<'_>,
    genes: &[usize],
    cells: usize,
    threads: usize,
) -> Result<Need> {
    let width = tile_cells(genes.len(), cells);
    let own = 8 * genes.len() * (width + 8) + 8 * cells + 16 * moments.depth.len();
    Ok(Need::with_products(own as f64) + tile_need(moments.variances, genes, width, threads)?)
}

impl Moments<'_> {
    /// Fills `matrix` (`genes` x `genes`), and returns each gene's coefficient of variation. A gene
    /// that does not vary correlates with no other.
    pub fn correlate(
        &self,
        genes: &[usize],
        cells: &[usize],
        matrix: &mut [f64],
        progress: Progress<'_>,
    ) -> Result<Vec<f64>> {
        self.correlate_by(tile_cells(genes.len(), cells.len()), genes, cells, matrix, progress)
    }

    fn correlate_by(
        &self,
        tile_cells: usize,
        genes: &[usize],
        cells: &[usize],
        matrix: &mut [f64],
        progress: Progress<'_>,
    ) -> Result<Vec<f64>> {
        let (n_genes, n_cells) = (genes.len(), cells.len() as f64);
        Error::unless(n_genes > 0 && matrix.len() == n_genes * n_genes, "genes")?;
        Error::unless(!cells.is_empty(), "cells")?;
        let has_depth = |&cell: &usize| self.depth.get(cell).is_some_and(|&depth| depth > 0.0);
        Error::unless(cells.iter().all(has_depth), "depth")?;

        matrix.par_chunks_mut(n_genes).for_each(|column| column.fill(0.0));
        let mut buffer = vec![0.0; n_genes * tile_cells];
        let (mut sums, mut noise) = (vec![0.0; n_genes], vec![0.0; n_genes]);
        // Products are taken about the first tile's means, so that little cancels at the end.
        let mut origin: Option<Vec<f64>> = None;
        for cells in self.in_quick_order(cells)?.chunks(tile_cells) {
            let tile = &mut buffer[..n_genes * cells.len()];
            let progress = progress.part(cells.len() as f64 / n_cells);
            write_tile(self.variances, Scale::Linear, genes, cells, tile, progress.part(0.25))?;
            self.add_up(tile, cells, -2, &mut noise);
            write_tile(self.means, Scale::Linear, genes, cells, tile, progress.part(0.25))?;
            self.add_up(tile, cells, -1, &mut sums);
            let origin = &*origin
                .get_or_insert_with(|| sums.iter().map(|sum| sum / cells.len() as f64).collect());
            tile.par_chunks_mut(n_genes).zip(cells).for_each(|(column, &cell)| {
                let per_depth = self.depth[cell].recip();
                for (value, origin) in column.iter_mut().zip(origin) {
                    *value = *value * per_depth - origin;
                }
            });
            let rates = MatRef::from_row_major_slice(tile, cells.len(), n_genes);
            add_products(rates, matrix, progress.part(0.5))?;
        }

        let means: Vec<f64> = sums.iter().map(|sum| sum / n_cells).collect();
        let shifts: Vec<f64> =
            means.iter().zip(origin.unwrap_or_default()).map(|(mean, at)| mean - at).collect();
        let covariance =
            |product: f64, a: usize, b: usize| product / n_cells - shifts[a] * shifts[b];
        let spread = |row: usize| {
            (covariance(matrix[row * (n_genes + 1)], row, row).max(0.0) + noise[row] / n_cells)
                .sqrt()
        };
        let spreads: Vec<f64> = (0..n_genes).map(spread).collect();
        if !spreads.iter().all(|spread| spread.is_finite()) {
            return Err(Error::Numerical("a gene's variance is not finite"));
        }
        fill_symmetric(matrix, n_genes, |product, a, b| match spreads[a] * spreads[b] {
            _ if genes[a] == genes[b] => 1.0,
            0.0 => 0.0,
            both => (covariance(product, a, b) / both).clamp(-1.0, 1.0),
        });
        Ok(spreads.iter().zip(means).map(|(spread, mean)| spread / mean).collect())
    }

    /// One order for the same cells, however they were given.
    fn in_quick_order(&self, cells: &[usize]) -> Result<Vec<usize>> {
        let mut repeats = vec![0; self.depth.len()];
        cells.iter().for_each(|&cell| repeats[cell] += 1);
        let order = self.means.order()?.unwrap_or_else(|| (0..repeats.len()).collect());
        Ok(order.into_iter().flat_map(|cell| std::iter::repeat_n(cell, repeats[cell])).collect())
    }

    /// Adds each column of `tile`, times a `power` of its depth.
    fn add_up(&self, tile: &[f64], cells: &[usize], power: i32, sums: &mut [f64]) {
        for (column, &cell) in tile.chunks(sums.len()).zip(cells) {
            let weight = self.depth[cell].powi(power);
            sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * weight);
        }
    }
}

/// Sets both triangles to `value(entry of the lower triangle, row, column)`.
fn fill_symmetric(matrix: &mut [f64], size: usize, value: impl Fn(f64, usize, usize) -> f64) {
    /// A band of columns is mirrored at once, so that writes fill their cache lines.
    const BAND: usize = 16;
    for first in (0..size).step_by(BAND) {
        for row in first..size {
            for column in first..(first + BAND).min(row + 1) {
                let entry = value(matrix[column * size + row], row, column);
                (matrix[column * size + row], matrix[row * size + column]) = (entry, entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::output::{Filler, GeneSelection};
    use crate::testing::{Matrix, assert_near, on_threads};

    struct Given(Matrix);

    impl Denoiser for Given {
        fn prepare<'s>(
            &'s self,
            genes: &'s GeneSelection,
            _: &[usize],
            _: Progress<'_>,
        ) -> Result<Filler<'s>> {
            Ok(Box::new(|cells, columns| genes.densify(&self.0.counts(), cells, columns)))
        }
    }

    #[test]
    fn tiles_of_any_width_give_the_closed_form() {
        let given = |seed| {
            let values = Matrix::random(150, 90, seed);
            Given(Matrix::from_fn(151, 90, |gene, cell| values.get(gene, cell)))
        };
        let (means, variances) = (given(1), given(2));
        let depth: Vec<f64> = (0..90).map(|cell| f64::from(100 + 7 * cell)).collect();
        let moments = Moments { means: &means, variances: &variances, depth: &depth };
        // The first gene has no counts, and the last is a repeat.
        let genes: Vec<usize> = (0..151).rev().chain([149]).collect();
        let cells: Vec<usize> = (10..90).rev().chain([11]).collect();
        let run = |tile_cells, threads| {
            let (mut matrix, monitor) = (vec![f64::NAN; 152 * 152], Monitor::default());
            let variation = on_threads(threads, || {
                moments.correlate_by(tile_cells, &genes, &cells, &mut matrix, monitor.progress())
            });
            (matrix, variation.unwrap())
        };

        let over_cells =
            |of: &dyn Fn(usize) -> f64| cells.iter().map(|&c| of(c)).sum::<f64>() / 81.0;
        let rate = |gene, cell| means.0.get(gene, cell) / depth[cell];
        let mean = |gene| over_cells(&|cell| rate(gene, cell));
        let covariance =
            |a, b| over_cells(&|cell| rate(a, cell) * rate(b, cell)) - mean(a) * mean(b);
        let noise = |gene| over_cells(&|cell| variances.0.get(gene, cell) / depth[cell].powi(2));
        let spread = |gene| (covariance(gene, gene) + noise(gene)).sqrt();
        for tile_cells in [1, 32, 81] {
            let (matrix, variation) = run(tile_cells, 1);
            for (row, column) in [(1, 2), (2, 1), (140, 3), (3, 140), (135, 150), (17, 16)] {
                let (a, b) = (genes[row], genes[column]);
                let expected = covariance(a, b) / (spread(a) * spread(b));
                assert_near(matrix[column * 152 + row], expected, 1e-12);
                assert_near(variation[row], spread(a) / mean(a), 1e-12);
            }
            assert_eq!([matrix[0], matrix[5], matrix[152 + 151]], [1.0, 0.0, 1.0]);
            assert_eq!(matrix, run(tile_cells, 3).0);
        }
    }
}
