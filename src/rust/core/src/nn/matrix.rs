//! Matrices cut into panels of columns, and the two products that every layer is made of.
//!
//! A general GEMM would repack the weights at every step, and could give a cell other bits among
//! other cells. Here the storage is the packed form, and each entry is one sum in one order.

use std::ops::{Index, IndexMut, Range};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use crate::simd::{Row, Simd, arch};

/// The sums that a kernel keeps in registers: four rows of a narrow panel, or one of a wide panel.
pub type Block = [Row; 4];
pub(super) const BLOCK_ROWS: usize = 4;
pub(super) const BLOCK_VALUES: usize = BLOCK_ROWS * Row::LEN;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Layout {
    /// Panels of 16 columns, with the rows padded to whole blocks.
    #[default]
    Narrow,
    /// Panels of 64 columns. A matrix of one row is then a plain vector.
    Wide,
}

/// Panel after panel, and row after row within each.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Matrix {
    n_rows: usize,
    n_columns: usize,
    layout: Layout,
    /// Blocks in a panel.
    height: usize,
    blocks: Vec<Block>,
}

impl Matrix {
    pub fn zeros(n_rows: usize, n_columns: usize) -> Self {
        Self::laid_out(n_rows, n_columns, Layout::Narrow)
    }

    pub(super) fn laid_out(n_rows: usize, n_columns: usize, layout: Layout) -> Self {
        let (height, panels) = match layout {
            Layout::Narrow => (n_rows.div_ceil(BLOCK_ROWS), n_columns.div_ceil(Row::LEN)),
            Layout::Wide => (n_rows, n_columns.div_ceil(BLOCK_VALUES)),
        };
        let height = height.max(1);
        Self { n_rows, n_columns, layout, height, blocks: vec![Block::zeroed(); height * panels] }
    }

    /// The padding is zero.
    pub fn from_fn(
        n_rows: usize,
        n_columns: usize,
        mut value: impl FnMut(usize, usize) -> f32,
    ) -> Self {
        let mut matrix = Self::zeros(n_rows, n_columns);
        for (first, panel) in (0..).step_by(Row::LEN).zip(matrix.panels_mut()) {
            for (row, values) in panel[..n_rows].iter_mut().enumerate() {
                let columns = values.0.iter_mut().zip(first..n_columns);
                columns.for_each(|(slot, column)| *slot = value(row, column));
            }
        }
        matrix
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    pub(super) fn height(&self) -> usize {
        self.height
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(crate) fn blocks_mut(&mut self) -> &mut [Block] {
        &mut self.blocks
    }

    /// All values in the order of storage, padding included.
    pub(crate) fn values(&self) -> &[f32] {
        cast_slice(&self.blocks)
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        cast_slice_mut(&mut self.blocks)
    }

    #[inline(always)]
    pub(crate) fn panel(&self, panel: usize) -> &[Row] {
        self.blocks[panel * self.height..][..self.height].as_flattened()
    }

    pub(crate) fn panels(&self) -> impl Iterator<Item = &[Row]> {
        self.blocks.chunks(self.height).map(<[Block]>::as_flattened)
    }

    pub(crate) fn panels_mut(&mut self) -> impl Iterator<Item = &mut [Row]> {
        self.blocks.chunks_mut(self.height).map(<[Block]>::as_flattened_mut)
    }

    /// Which [`Row`] holds the `group`th sixteen columns of the first row, and the step to the next.
    #[inline(always)]
    fn locate(&self, group: usize) -> (usize, usize) {
        let panel_rows = self.height * BLOCK_ROWS;
        match self.layout {
            Layout::Narrow => (group * panel_rows, 1),
            Layout::Wide => (group / BLOCK_ROWS * panel_rows + group % BLOCK_ROWS, BLOCK_ROWS),
        }
    }

    pub(crate) fn transposed(&self) -> Self {
        self.transposed_as(Layout::Narrow)
    }

    pub(super) fn transposed_as(&self, layout: Layout) -> Self {
        let mut result = Self::laid_out(self.n_columns, self.n_rows, layout);
        for top in (0..self.n_rows).step_by(Row::LEN) {
            let (to, to_step) = result.locate(top / Row::LEN);
            for left in (0..self.n_columns).step_by(Row::LEN) {
                let (from, from_step) = self.locate(left / Row::LEN);
                let mut square = [Row::default(); Row::LEN];
                for (row, values) in (top..self.n_rows).zip(&mut square) {
                    *values = self.blocks.as_flattened()[from + row * from_step];
                }
                for (lane, column) in (0..Row::LEN).zip(left..self.n_columns) {
                    result.blocks.as_flattened_mut()[to + column * to_step] =
                        Row(std::array::from_fn(|row| square[row].0[lane]));
                }
            }
        }
        result
    }

    /// Some rows of a narrow matrix.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let mut result = Self::zeros(rows.len(), self.n_columns);
        for (to, from) in result.panels_mut().zip(self.panels()) {
            to[..rows.len()].copy_from_slice(&from[rows.clone()]);
        }
        result
    }

    /// Replaces each value of a narrow matrix by `change(row, value, the value in other)`.
    #[inline(always)]
    pub(crate) fn combine(&mut self, other: &Self, change: impl Fn(usize, f32, f32) -> f32) {
        let n_rows = self.n_rows;
        for (ours, theirs) in self.panels_mut().zip(other.panels()) {
            for (row, (ours, theirs)) in ours[..n_rows].iter_mut().zip(theirs).enumerate() {
                ours.0 = std::array::from_fn(|lane| change(row, ours.0[lane], theirs.0[lane]));
            }
        }
    }

    /// Replaces each value of a narrow matrix by `change(row, value)`.
    #[inline(always)]
    pub(crate) fn change(&mut self, change: impl Fn(usize, f32) -> f32) {
        let n_rows = self.n_rows;
        for panel in self.panels_mut() {
            for (row, values) in panel[..n_rows].iter_mut().enumerate() {
                values.0 = std::array::from_fn(|lane| change(row, values.0[lane]));
            }
        }
    }

    /// For each row of a narrow matrix, the sum of `term(row, value, the value in other)`.
    #[inline(always)]
    pub(crate) fn row_sums_with(
        &self,
        other: &Self,
        term: impl Fn(usize, f32, f32) -> f32,
    ) -> Vec<f32> {
        let (whole, rest) = (self.n_columns / Row::LEN, self.n_columns % Row::LEN);
        let sum_row = |row: usize| {
            let terms = |panel: usize| {
                let (ours, theirs) = (self.panel(panel)[row].0, other.panel(panel)[row].0);
                std::array::from_fn::<_, { Row::LEN }, _>(|at| term(row, ours[at], theirs[at]))
            };
            let mut sums = [0.0; Row::LEN];
            for terms in (0..whole).map(terms) {
                sums = std::array::from_fn(|lane| sums[lane] + terms[lane]);
            }
            let [a, b, c, d] = std::array::from_fn(|lane| {
                (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12])
            });
            (a + c) + (b + d) + if rest > 0 { terms(whole)[..rest].iter().sum() } else { 0.0 }
        };
        (0..self.n_rows).map(sum_row).collect()
    }

    pub(crate) fn row_sums(&self) -> Vec<f32> {
        self.row_sums_with(self, |_, value, _| value)
    }

    /// Adds the `block`th four rows of `self` times `right`, which has a row for each column.
    #[inline(always)]
    pub(crate) fn add_block_product<S: Simd>(
        &self,
        simd: S,
        block: usize,
        right: &[Row],
        mut sums: Block,
    ) -> Block {
        for (panel, right) in right[..self.n_columns].chunks(Row::LEN).enumerate() {
            let left = &self.blocks[panel * self.height + block];
            for (lane, right) in (0..Row::LEN).zip(right) {
                for (sum, left) in sums.iter_mut().zip(left) {
                    sum.add_scaled(simd, right, left.0[lane]);
                }
            }
        }
        sums
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f32;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &f32 {
        let (first, step) = self.locate(column / Row::LEN);
        &self.blocks.as_flattened()[first + row * step].0[column % Row::LEN]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f32 {
        let (first, step) = self.locate(column / Row::LEN);
        &mut self.blocks.as_flattened_mut()[first + row * step].0[column % Row::LEN]
    }
}

/// Adds `left * right` to `sums`; those two are panels.
#[pulp::with_simd(add_product = arch())]
#[inline(always)]
pub fn add_product_with<S: Simd>(simd: S, left: &Matrix, right: &[Row], sums: &mut [Row]) {
    for (block, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
        *sums = left.add_block_product(simd, block, right, *sums);
    }
}

/// Adds `left' * right` to `sums`; those two are panels.
#[pulp::with_simd(add_transposed_product = arch())]
#[inline(always)]
pub fn add_transposed_product_with<S: Simd>(
    simd: S,
    left: &Matrix,
    right: &[Row],
    sums: &mut [Row],
) {
    /// This many rows of both factors stay in the first-level cache.
    const STRETCH: usize = 128;
    for (stretch, right) in right[..left.n_rows].chunks(STRETCH).enumerate() {
        for (block, slot) in sums.as_chunks_mut::<BLOCK_ROWS>().0.iter_mut().enumerate() {
            let left = &left.panel(block / BLOCK_ROWS)[stretch * STRETCH..];
            let mut sums = *slot;
            for (left, right) in left.iter().zip(right) {
                let factors = left.0.as_chunks::<BLOCK_ROWS>().0[block % BLOCK_ROWS];
                for (sum, factor) in sums.iter_mut().zip(factors) {
                    sum.add_scaled(simd, right, factor);
                }
            }
            *slot = sums;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers, so that every sum is exact.
    fn numbered(n_rows: usize, n_columns: usize) -> Matrix {
        Matrix::from_fn(n_rows, n_columns, |row, column| ((row * 7 + column * 3) % 11) as f32 - 5.0)
    }

    #[test]
    fn products_and_sums_follow_their_definitions_at_ragged_sizes() {
        for (m, k, n) in [(1, 1, 1), (5, 17, 3), (130, 10, 37), (7, 300, 16)] {
            let (left, right) = (numbered(m, k), numbered(k, n));
            let expected =
                Matrix::from_fn(m, n, |i, j| (0..k).map(|at| left[(i, at)] * right[(at, j)]).sum());
            let (mut plain, mut transposed) = (Matrix::zeros(m, n), Matrix::zeros(m, n));
            for ((plain, transposed), right) in
                plain.panels_mut().zip(transposed.panels_mut()).zip(right.panels())
            {
                add_product(&left, right, plain);
                add_transposed_product(&left.transposed(), right, transposed);
            }
            assert_eq!(plain, expected);
            assert_eq!(transposed, expected);
            assert_eq!(left.transposed_as(Layout::Wide).transposed(), left);
            let sums: Vec<f32> = (0..m).map(|i| (0..k).map(|j| left[(i, j)] + 1.0).sum()).collect();
            assert_eq!(left.row_sums_with(&left, |_, value, _| value + 1.0), sums);
        }
    }
}
