//! A transformed working copy of the counts, for algorithms that multiply by them hundreds of times.
//!
//! An entry takes 6 bytes, half of a dgCMatrix's. Genes are cut into tiles, so that the dense side of
//! a product stays in the second-level cache.

use std::ops::Range;

use rayon::prelude::*;

use super::Counts;
use crate::memory::Size;
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// 256 kB of [`Row`]s.
pub const TILE_GENES: usize = 4096;
/// Cells per task.
const BLOCK_CELLS: usize = 256;

/// Cells x chosen genes.
pub struct Packed {
    n_cells: usize,
    tiles: Vec<Tile>,
    /// Of each gene.
    pub means: Vec<f64>,
    pub sum_of_squares: f64,
}

pub struct Tile {
    /// Its columns of the packed matrix.
    pub columns: Range<usize>,
    offsets: Vec<usize>,
    genes: Vec<u16>,
    values: Vec<f32>,
}

impl Tile {
    /// A cell's entries: positions within the tile, and values.
    #[inline(always)]
    pub fn cell(&self, cell: usize) -> (&[u16], &[f32]) {
        let span = self.offsets[cell]..self.offsets[cell + 1];
        (&self.genes[span.clone()], &self.values[span])
    }

    /// Also gives the sum of each gene, and the sum of all squares.
    fn read(
        counts: &dyn Counts,
        genes: &[usize],
        columns: Range<usize>,
        transform: impl Fn(usize, usize, f64) -> f64,
        progress: Progress<'_>,
    ) -> Result<(Self, Vec<f64>, f64)> {
        let genes = &genes[columns.clone()];
        let range = genes[0]..genes[genes.len() - 1] + 1;
        let mut position = vec![u16::MAX; range.len()];
        (0..).zip(genes).for_each(|(at, gene)| position[gene - range.start] = at);
        let mut tile = Self { columns, offsets: vec![0], genes: Vec::new(), values: Vec::new() };
        let (mut sums, mut squares) = (vec![0.0; genes.len()], 0.0);
        let all_cells: Vec<usize> = (0..counts.n_cells()).collect();
        for cells in all_cells.chunks(BLOCK_CELLS) {
            for (&cell, entries) in cells.iter().zip(counts.read(cells, range.clone())?.cells()) {
                for (gene, value) in entries.iter() {
                    let at = position[gene - range.start];
                    if let Some(sum) = sums.get_mut(usize::from(at)).filter(|_| value != 0.0) {
                        let value = transform(gene, cell, value) as f32;
                        tile.genes.push(at);
                        tile.values.push(value);
                        *sum += f64::from(value);
                        squares += f64::from(value).powi(2);
                    }
                }
                tile.offsets.push(tile.genes.len());
            }
            progress.advance(cells.len() as f64 / all_cells.len() as f64)?;
        }
        tile.genes.shrink_to_fit();
        tile.values.shrink_to_fit();
        Ok((tile, sums, squares))
    }
}

impl Packed {
    /// Packs `genes`, which must rise. `transform(gene, cell, value)` is applied to the non-zeros.
    pub fn new(
        counts: &dyn Counts,
        genes: &[usize],
        transform: impl Fn(usize, usize, f64) -> f64 + Sync,
        progress: Progress<'_>,
    ) -> Result<Self> {
        // An even number of even tiles shares out well.
        let width = genes
            .len()
            .div_ceil(genes.len().div_ceil(TILE_GENES).next_multiple_of(2).max(1))
            .max(1);
        let starts: Vec<usize> = (0..genes.len()).step_by(width).collect();
        let progress = progress.part(1.0 / starts.len().max(1) as f64);
        let read = |&start: &usize| {
            Tile::read(counts, genes, start..genes.len().min(start + width), &transform, progress)
        };
        let mut packed = Self {
            n_cells: counts.n_cells(),
            tiles: Vec::new(),
            means: Vec::new(),
            sum_of_squares: 0.0,
        };
        for (tile, sums, squares) in starts.par_iter().map(read).collect::<Result<Vec<_>>>()? {
            packed.tiles.push(tile);
            packed.means.extend(sums.iter().map(|sum| sum / counts.n_cells() as f64));
            packed.sum_of_squares += squares;
        }
        Ok(packed)
    }

    /// What is kept, and what is needed beside it: first room to grow, and later partial sums.
    pub(crate) fn bytes(size: &Size) -> (f64, f64) {
        let tiles = (size.genes as usize).div_ceil(TILE_GENES).next_multiple_of(2).max(2);
        let kept = 6.0 * size.entries() + 16.0 * size.cells * tiles as f64 + 8.0 * size.genes;
        let growing = 0.7 * kept * (size.threads / tiles as f64).min(1.0);
        let groups = (size.entries() / (64.0 * size.genes)).clamp(1.0, 32.0);
        let sums = groups
            * (size.at_once(tiles) + tiles / 8) as f64
            * size_of::<[Row; TILE_GENES]>() as f64;
        (kept, sums.max(growing + size.reading(BLOCK_CELLS as f64)))
    }

    pub fn n_cells(&self) -> usize {
        self.n_cells
    }

    pub fn n_genes(&self) -> usize {
        self.means.len()
    }

    pub fn n_entries(&self) -> usize {
        self.tiles.iter().map(|tile| tile.values.len()).sum()
    }

    pub fn tiles(&self) -> &[Tile] {
        &self.tiles
    }

    /// (X - 1 centre') V for the given cells, where V has a row for each gene.
    pub fn times(
        &self,
        cells: Range<usize>,
        centre: &[f64],
        by_gene: &[Row],
        progress: Progress<'_>,
    ) -> Result<Vec<Row>> {
        let mut product = vec![Row::default(); cells.len()];
        let offset = Row::weighted_sums(by_gene, centre.iter().copied());
        product.par_chunks_mut(BLOCK_CELLS).enumerate().try_for_each(|(block, rows)| {
            for tile in &self.tiles {
                gather(
                    tile,
                    cells.start + block * BLOCK_CELLS,
                    &by_gene[tile.columns.clone()],
                    rows,
                );
            }
            Row::subtract_outer(rows, std::iter::repeat(1.0), offset);
            progress.check()
        })?;
        Ok(product)
    }

    /// (X - 1 means')' U, where U has a row for each cell.
    pub fn transposed_times(&self, by_cell: &[Row], progress: Progress<'_>) -> Result<Vec<Row>> {
        // Each group of cells has partial sums of its own, which must cost little beside its entries.
        let groups = (self.n_entries() / (64 * self.n_genes()).max(1)).clamp(1, 32);
        let group_cells = self.n_cells.div_ceil(groups);
        let of_tile = |tile: &Tile| -> Result<Vec<Row>> {
            let partial = by_cell.par_chunks(group_cells).enumerate().map(|(group, rows)| {
                let mut sums = vec![Row::default(); TILE_GENES];
                scatter(
                    tile,
                    group * group_cells,
                    rows,
                    (&mut sums[..]).try_into().expect("a whole tile"),
                );
                sums.truncate(tile.columns.len());
                progress.check().map(|()| sums)
            });
            let total =
                partial.collect::<Result<Vec<_>>>()?.into_iter().reduce(|mut total, sums| {
                    let terms: &[f32] = bytemuck::cast_slice(&sums);
                    bytemuck::cast_slice_mut::<_, f32>(&mut total)
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(sum, term)| *sum += term);
                    total
                });
            Ok(total.unwrap_or_default())
        };
        let mut product = self.tiles.par_iter().map(of_tile).collect::<Result<Vec<_>>>()?.concat();
        Row::subtract_outer(
            &mut product,
            self.means.iter().copied(),
            Row::weighted_sums(by_cell, std::iter::repeat(1.0)),
        );
        Ok(product)
    }
}

#[pulp::with_simd(gather = arch())]
#[inline(always)]
fn gather_with<S: Simd>(
    simd: S,
    tile: &Tile,
    first_cell: usize,
    by_gene: &[Row],
    sums: &mut [Row],
) {
    for (cell, sum) in (first_cell..).zip(sums) {
        let (genes, values) = tile.cell(cell);
        let values = &values[..genes.len()];
        sum.add_scaled(
            simd,
            &Row::combine(simd, genes.len(), |at| (&by_gene[usize::from(genes[at])], values[at])),
            1.0,
        );
    }
}

#[pulp::with_simd(scatter = arch())]
#[inline(always)]
fn scatter_with<S: Simd>(
    simd: S,
    tile: &Tile,
    first_cell: usize,
    by_cell: &[Row],
    sums: &mut [Row; TILE_GENES],
) {
    for (cell, row) in (first_cell..).zip(by_cell) {
        add_cell(simd, tile, cell, *row, sums);
    }
}

/// Adds the outer product of a cell's entries and `weights` to the tile's `sums`.
#[inline(always)]
pub fn add_cell<S: Simd>(
    simd: S,
    tile: &Tile,
    cell: usize,
    weights: Row,
    sums: &mut [Row; TILE_GENES],
) {
    let (genes, values) = tile.cell(cell);
    for (&gene, &value) in genes.iter().zip(values) {
        // The remainder only spares the bounds check.
        sums[usize::from(gene) % TILE_GENES].add_scaled(simd, &weights, value);
    }
}
