//! A graph applied to the counts, as tiles.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::{GraphView, Neighborhood, Sources, mark_neighbors, tour};
use crate::counts::{Counts, freeman_tukey};
use crate::memory::Size;
use crate::output::{Denoiser, Filler, GeneSelection};
use crate::simd::{Simd, arch};
use crate::{Error, Progress, Result};

/// Genes per slab. One step adds sparse rows into a column that stays in the first-level cache; more
/// steps need the slab dense for all cells.
const SPARSE_SLAB: usize = 2048;
const DENSE_SLAB: usize = 32;
const BLOCK_CELLS: usize = 256;

/// What is averaged: each cell's values times its factor, then perhaps transformed.
#[derive(Debug, Clone, Copy)]
pub struct Normalization<'a> {
    pub factors: &'a [f64],
    pub freeman_tukey: bool,
}

impl Normalization<'_> {
    #[inline(always)]
    pub(crate) fn apply(self, cell: usize, value: f64) -> f64 {
        let scaled = value * self.factors[cell];
        if self.freeman_tukey { freeman_tukey(scaled) } else { scaled }
    }
}

pub struct Smoother<'a> {
    pub counts: &'a dyn Counts,
    pub normalization: Normalization<'a>,
    /// The transition matrix.
    pub graph: GraphView<'a>,
    /// From [`super::power_coefficients`], if there is more than one step.
    pub powers: Option<ArrayView2<'a, f64>>,
    /// Multiplies each cell's result.
    pub rescale: &'a [f64],
}

impl Smoother<'_> {
    fn one_step<'s>(
        &'s self,
        genes: &'s GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let n_cells = self.counts.n_cells();
        let mut marks = vec![false; n_cells];
        mark_neighbors(self.graph, cells, &mut marks)?;
        let place = |cell, row, value| (0, row as u16, self.normalization.apply(cell, value));
        let sources = Sources::read(self.counts, genes, &marks, 1, place, progress)?.remove(0);

        Ok(Box::new(move |cells, columns| {
            let mut sums = [0.0; SPARSE_SLAB];
            for (&cell, column) in cells.iter().zip(columns) {
                for (other, weight) in self.graph.of(cell)?.iter() {
                    // The remainder only spares the bounds check.
                    sources
                        .of(other)
                        .for_each(|(row, value)| sums[row % SPARSE_SLAB] += weight * value);
                }
                column
                    .iter_mut()
                    .zip(&mut sums)
                    .for_each(|(value, sum)| *value = std::mem::take(sum) * self.rescale[cell]);
                genes.copy_repeats(column);
            }
            Ok(())
        }))
    }

    fn many_steps<'s>(
        &'s self,
        genes: &GeneSelection,
        powers: ArrayView2<'_, f64>,
        progress: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let cells: Vec<usize> = (0..self.counts.n_cells()).collect();
        let width = genes.genes().len();
        let mut power = vec![0.0; cells.len() * width];
        power.par_chunks_mut(BLOCK_CELLS * width).zip(cells.par_chunks(BLOCK_CELLS)).try_for_each(
            |(rows, cells)| {
                let mut rows: Vec<&mut [f64]> = rows.chunks_mut(width).collect();
                genes.densify(self.counts, cells, &mut rows)?;
                for (row, &cell) in rows.into_iter().zip(cells) {
                    row.iter_mut()
                        .filter(|value| **value != 0.0)
                        .for_each(|value| *value = self.normalization.apply(cell, *value));
                }
                Ok(())
            },
        )?;
        // Returns are subtracted, and rounding must not carry a value outside its gene's range.
        let range = |gene: usize| {
            power[gene..]
                .iter()
                .step_by(width)
                .fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)))
        };
        let ranges: Vec<(f64, f64)> = (0..width).into_par_iter().map(range).collect();

        let neighborhoods =
            cells.par_iter().map(|&cell| self.graph.of(cell)).collect::<Result<Vec<_>>>()?;
        let (mut total, mut next) = (vec![0.0; power.len()], vec![0.0; power.len()]);
        for (step, coefficients) in powers.columns().into_iter().enumerate() {
            if step > 0 {
                next.par_chunks_mut(BLOCK_CELLS * width)
                    .zip(neighborhoods.par_chunks(BLOCK_CELLS))
                    .try_for_each(|(rows, around)| {
                        average(around, &power, width, rows);
                        progress.check()
                    })?;
                std::mem::swap(&mut power, &mut next);
            }
            for ((sums, row), coefficient) in
                total.chunks_mut(width).zip(power.chunks(width)).zip(coefficients)
            {
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += coefficient * value);
            }
        }
        Ok(Box::new(move |cells, columns| {
            for (&cell, column) in cells.iter().zip(columns) {
                for ((value, sum), &(low, high)) in
                    column.iter_mut().zip(&total[cell * width..]).zip(&ranges)
                {
                    *value = sum.clamp(low, high) * self.rescale[cell];
                }
            }
            Ok(())
        }))
    }
}

#[pulp::with_simd(average = arch())]
#[inline(always)]
fn average_with<S: Simd>(
    _simd: S,
    neighborhoods: &[Neighborhood<'_>],
    values: &[f64],
    width: usize,
    rows: &mut [f64],
) {
    for (around, row) in neighborhoods.iter().zip(rows.chunks_mut(width)) {
        let mut sums = [0.0; DENSE_SLAB];
        // A full slab has a width that the compiler knows, and its sums stay in registers.
        if width == DENSE_SLAB {
            add_rows(around, values, &mut sums);
        } else {
            add_rows(around, values, &mut sums[..width]);
        }
        row.copy_from_slice(&sums[..width]);
    }
}

#[inline(always)]
fn add_rows(around: &Neighborhood<'_>, values: &[f64], sums: &mut [f64]) {
    for (other, weight) in around.iter() {
        let row = &values[other * sums.len()..][..sums.len()];
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum += weight * value;
        }
    }
}

impl Denoiser for Smoother<'_> {
    fn slab_genes(&self) -> usize {
        if self.powers.is_some() { DENSE_SLAB } else { SPARSE_SLAB }
    }

    fn order(&self) -> Result<Option<Vec<usize>>> {
        Error::unless(self.graph.n_cells() == self.counts.n_cells(), "graph")?;
        tour(self.graph).map(Some)
    }

    fn bytes(&self, genes: &[usize], cells: usize) -> Result<f64> {
        let n_cells = self.counts.n_cells() as f64;
        if self.powers.is_some() {
            return Ok(n_cells * (24 * DENSE_SLAB.min(genes.len()) + 80) as f64);
        }
        let (size, degree) = (Size::of(self.counts, 1)?, self.graph.n_edges() as f64 / n_cells);
        let reached = size.with_cells(n_cells.min(cells as f64 * (1.0 + degree)));
        let entries =
            genes.chunks(SPARSE_SLAB).map(|slab| reached.of_genes(slab.iter().copied()).entries());
        // An entry takes 10 bytes, in pieces that are two thirds full and again when they are joined.
        Ok(25.0 * entries.fold(0.0, f64::max) + 64.0 * n_cells)
    }

    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let n_cells = self.counts.n_cells();
        let lengths = [self.graph.n_cells(), self.normalization.factors.len(), self.rescale.len()];
        Error::unless(
            lengths == [n_cells; 3] && self.powers.is_none_or(|powers| powers.nrows() == n_cells),
            "graph",
        )?;
        match self.powers {
            Some(powers) => self.many_steps(genes, powers, progress),
            None => self.one_step(genes, cells, progress),
        }
    }
}
