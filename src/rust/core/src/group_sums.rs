//! Sums over groups of cells of the counts and of a denoised result, for judging what it changed.

use std::f64::consts::FRAC_1_SQRT_2;

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::counts::Counts;
use crate::memory::{Need, Size};
use crate::output::GeneSelection;
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Error, Progress, Result};

/// With u a count and m its denoised value, the sums are of u, m, u², um and m².
pub const SUMS: usize = 5;

/// What was done to an expected count, after a factor for its cell.
#[derive(Debug, Clone, Copy)]
pub enum Transform {
    None,
    /// log(1 + x).
    Log {
        base: f64,
    },
    /// An average of Freeman-Tukey values.
    FreemanTukey,
}

/// A part of a result, beside its counts.
pub struct Tile<'a> {
    /// Cells x genes, stored cell after cell.
    pub values: ArrayView2<'a, f64>,
    pub transform: Transform,
    pub counts: &'a dyn Counts,
    /// Where its genes and cells are in `counts`.
    pub genes: &'a [usize],
    pub cells: &'a [usize],
    /// For each cell: its group, and what takes its counts and its untransformed values to molecules seen.
    pub groups: &'a [usize],
    pub count_factors: &'a [f64],
    pub value_factors: &'a [f64],
}

/// Of [`add_group_sums`], apart from the sums.
pub fn group_sums_need(counts: &Size, tile: &Tile<'_>, n_groups: usize) -> Need {
    let columns = 8.0 * counts.threads * tile.genes.len() as f64;
    let indices = 16 * (tile.cells.len() + tile.genes.len()) + 56 * n_groups;
    Need::plain(columns + indices as f64 + 8.0 * counts.genes + counts.reading(1.0))
}

/// Adds to `sums`, which are genes x [`SUMS`] x groups. Each goes through its cells in order, so it has
/// the same bits however the result is cut into tiles.
pub fn add_group_sums(tile: &Tile<'_>, sums: &mut [f64], progress: Progress<'_>) -> Result<()> {
    let (n_genes, n_cells) = (tile.genes.len(), tile.cells.len());
    let values = tile.values.to_slice().filter(|_| tile.values.dim() == (n_cells, n_genes));
    let values = values.ok_or(Error::Invalid("values"))?;
    Error::unless(n_genes > 0 && sums.len().is_multiple_of(SUMS * n_genes), "sums")?;
    Error::unless(tile.genes.iter().all(|&gene| gene < tile.counts.n_genes()), "genes")?;
    Error::unless(tile.cells.iter().all(|&cell| cell < tile.counts.n_cells()), "cells")?;
    let lengths = [tile.groups.len(), tile.count_factors.len(), tile.value_factors.len()];
    Error::unless(lengths == [n_cells; 3], "cells")?;
    let mut members = vec![Vec::new(); sums.len() / (SUMS * n_genes)];
    for (at, &group) in tile.groups.iter().enumerate() {
        members.get_mut(group).ok_or(Error::Invalid("groups"))?.push(at);
    }
    let selection = GeneSelection::new(tile.genes);
    sums.par_chunks_mut(SUMS * n_genes).zip(members).try_for_each(|(sums, members)| {
        let mut counts = vec![0.0; n_genes];
        for &at in &members {
            selection.densify(tile.counts, &tile.cells[at..=at], &mut [&mut counts])?;
            let factors = [tile.count_factors[at], tile.value_factors[at]];
            add_cell(&counts, &values[at * n_genes..][..n_genes], tile.transform, factors, sums);
        }
        progress.advance(members.len() as f64 / n_cells as f64)
    })
}

#[pulp::with_simd(add_cell = arch())]
#[inline(always)]
fn add_cell_with<S: Simd>(
    simd: S,
    counts: &[f64],
    values: &[f64],
    transform: Transform,
    factors: [f64; 2],
    sums: &mut [f64],
) {
    let nats = if let Transform::Log { base } = transform { base.ln() } else { 1.0 };
    for at in strides::<S>(counts.len()) {
        let value = Lanes::load(simd, values, at);
        let linear = match transform {
            Transform::None => value,
            Transform::Log { .. } => (value * nats).exp() - 1.0,
            Transform::FreemanTukey => rate_of_freeman_tukey(value),
        };
        // Anything that is not finite must reach the sums, which exp() would prevent.
        let (u, m) =
            (Lanes::load(simd, counts, at) * factors[0], linear * factors[1] + value * 0.0);
        let terms = [u, m, u * u, u * m, m * m];
        for (sum, term) in terms.into_iter().enumerate() {
            let sums = &mut sums[sum * counts.len()..][..counts.len()];
            (Lanes::load(simd, sums, at) + term).store(sums, at);
        }
    }
}

/// The Poisson rate whose Freeman-Tukey values have this mean, within 1%. The plain inverse would lose most
/// of a weak gene. The mean tends to sqrt(4 rate + 1) - 1 at high rates, and to sqrt(2) rate at low ones.
#[inline(always)]
fn rate_of_freeman_tukey<S: Simd>(mean: Lanes<S>) -> Lanes<S> {
    /// How fast one limit gives way to the other.
    const FADING: f64 = 0.78;
    mean * ((mean + 2.0) * 0.25 + (mean * -FADING).exp() * (FRAC_1_SQRT_2 - 0.5))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Discrete, Poisson};

    use super::*;
    use crate::Monitor;
    use crate::counts::freeman_tukey;
    use crate::testing::{Matrix, assert_near};

    #[test]
    fn sums_are_those_of_each_group_however_the_cells_are_cut() {
        let (matrix, denoised) = (Matrix::random(20, 30, 1), Matrix::random(20, 30, 2));
        let (genes, cells) = ([19, 3, 4, 3, 0, 8, 9], Vec::from_iter((0..30).rev()));
        let groups: Vec<usize> = cells.iter().map(|cell| cell % 3).collect();
        let factors: Vec<f64> = cells.iter().map(|&cell| 1.0 + cell as f64).collect();
        let logs = ndarray::Array2::from_shape_fn((30, 7), |(at, row)| {
            (1.0 + denoised.get(genes[row], cells[at]) / factors[at]).log2()
        });
        let sums_by = |width: usize| {
            let mut sums = vec![0.0; 7 * SUMS * 4];
            for run in (0..30).step_by(width).map(|first| first..first + width) {
                let tile = Tile {
                    values: logs.slice(ndarray::s![run.clone(), ..]),
                    transform: Transform::Log { base: 2.0 },
                    counts: &matrix.counts(),
                    genes: &genes,
                    cells: &cells[run.clone()],
                    groups: &groups[run.clone()],
                    count_factors: &[0.5; 30][run.clone()],
                    value_factors: &factors[run],
                };
                add_group_sums(&tile, &mut sums, Monitor::default().progress()).unwrap();
            }
            sums
        };
        let sums = sums_by(30);
        assert_eq!(sums, sums_by(5));
        for (at, &found) in sums.iter().enumerate() {
            let (gene, sum, group) = (genes[at % 7], at / 7 % SUMS, at / (7 * SUMS));
            let term = |cell| {
                let (u, m) = (matrix.get(gene, cell) / 2.0, denoised.get(gene, cell));
                [u, m, u * u, u * m, m * m][sum]
            };
            assert_near(found, (0..30).filter(|cell| cell % 3 == group).map(term).sum(), 1e-12);
        }
    }

    #[test]
    fn a_mean_of_freeman_tukey_values_gives_its_rate() {
        for rate in [0.001, 0.1, 0.3, 0.6, 1.0, 2.0, 3.0, 5.0, 10.0, 100.0] {
            let law = Poisson::new(rate).unwrap();
            let mean = (0..300).map(|count| law.pmf(count) * freeman_tukey(count as f64)).sum();
            let mut sums = [0.0; SUMS];
            add_cell(&[0.0], &[mean], Transform::FreemanTukey, [1.0; 2], &mut sums);
            assert_near(sums[1] / rate, 1.0, 0.01);
        }
    }
}
