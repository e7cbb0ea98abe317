//! A block-diagonal matrix of small upper triangles: one for each gene, then one number for each of
//! the other coordinates.

use std::ops::Range;

use crate::posterior::likelihood::COORDINATES;

/// `entries` holds the genes' square blocks row by row, and then the single numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct Triangles {
    pub width: usize,
    pub n_blocks: usize,
    pub entries: Vec<f64>,
}

impl Triangles {
    /// A diagonal matrix with blocks like these.
    #[must_use]
    pub fn with_diagonal(&self, diagonal: &[f64]) -> Self {
        let mut entries = vec![0.0; self.entries.len()];
        self.for_each_block(|start, rows| {
            for (i, &value) in diagonal[rows.clone()].iter().enumerate() {
                entries[start + i * rows.len() + i] = value;
            }
        });
        Self { entries, ..*self }
    }

    /// Whether this is a sound matrix of `size` rows.
    pub fn has_size(&self, size: usize) -> bool {
        let wide = self.n_blocks.saturating_mul(self.width);
        (1..=COORDINATES).contains(&self.width)
            && wide <= size
            && self.entries.len() == wide * self.width + (size - wide)
    }

    /// Calls `visit(first entry, rows)`, from loops in which the width is a constant.
    #[inline(always)]
    fn for_each_block(&self, mut visit: impl FnMut(usize, Range<usize>)) {
        let (rows, entries) = (self.n_blocks * self.width, self.n_blocks * self.width.pow(2));
        let wide = |width: usize, i: usize| (i * width * width, i * width..i * width + width);
        let mut visit = |(start, rows)| visit(start, rows);
        let blocks = 0..self.n_blocks;
        match self.width {
            1 => blocks.for_each(|i| visit(wide(1, i))),
            2 => blocks.for_each(|i| visit(wide(2, i))),
            width => blocks.for_each(|i| visit(wide(width, i))),
        }
        (0..self.entries.len() - entries)
            .for_each(|i| visit((entries + i, rows + i..rows + i + 1)));
    }

    pub fn times(&self, vector: &mut [f64]) {
        self.for_each_block(|start, rows| {
            let (n, block, part) = (rows.len(), &self.entries[start..], &mut vector[rows]);
            for i in 0..n {
                part[i] = (i..n).map(|j| block[i * n + j] * part[j]).sum();
            }
        });
    }

    pub fn transposed_times(&self, vector: &mut [f64]) {
        self.for_each_block(|start, rows| {
            let (n, block, part) = (rows.len(), &self.entries[start..], &mut vector[rows]);
            for j in (0..n).rev() {
                part[j] = (0..=j).map(|i| block[i * n + j] * part[i]).sum();
            }
        });
    }

    pub fn transposed_solve(&self, vector: &mut [f64]) {
        self.for_each_block(|start, rows| {
            let (n, block, part) = (rows.len(), &self.entries[start..], &mut vector[rows]);
            for j in 0..n {
                let known: f64 = (0..j).map(|i| block[i * n + j] * part[i]).sum();
                part[j] = (part[j] - known) / block[j * n + j];
            }
        });
    }

    pub fn ln_determinant(&self) -> f64 {
        let mut sum = 0.0;
        self.for_each_block(|start, rows| {
            let n = rows.len();
            sum += (0..n).map(|i| self.entries[start + i * n + i]).product::<f64>().ln();
        });
        sum
    }

    /// Multiplies on the right by the identity plus a triangle, whose entry in rows `i <= j` of the
    /// whole matrix is `change(i, j)`.
    pub fn nudge(&mut self, change: impl Fn(usize, usize) -> f64) {
        let mut entries = self.entries.clone();
        self.for_each_block(|start, rows| {
            let (n, old, new) = (rows.len(), &self.entries[start..], &mut entries[start..]);
            for j in 0..n {
                for k in 0..=j {
                    let change = change(rows.start + k, rows.start + j);
                    (0..=k).for_each(|i| new[i * n + j] += old[i * n + k] * change);
                }
            }
        });
        self.entries = entries;
    }
}
