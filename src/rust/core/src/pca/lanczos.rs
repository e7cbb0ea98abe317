//! The largest eigenpairs of a positive semi-definite operator, by block Lanczos.
//!
//! Sixteen vectors go through the operator for little more than the price of one. The whole basis is
//! kept and reorthogonalised against, so nothing is ever restarted.

use bytemuck::{cast_slice, cast_slice_mut};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use crate::random::{Key, Purpose};
use crate::simd::Row;
use crate::{Error, Progress, Result};

/// Every residual of a singular triplet ends below this share of the largest singular value.
const TOLERANCE: f64 = 2e-6;
/// Single precision resolves no eigenvalue or residual below this share of the largest.
pub const RESOLUTION: f64 = 2e-7;
/// Rows or columns of the basis per task. They are fixed, so that no sum depends on the threads.
const TASK_ROWS: usize = 1024;
const TASK_COLUMNS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Converged,
    /// A third of the work: components that stand above the noise, then any directions from within it
    /// that have nearly as much variance as the true components.
    Rough,
}

impl Effort {
    /// Eigenvalues in the noise lie close together, and need about this many vectors to part.
    pub(super) fn expected_vectors(self, wanted: usize) -> usize {
        4 * wanted + if self == Self::Rough { 8 } else { 256 }
    }
}

pub struct Eigenpairs {
    /// Largest first.
    pub values: Vec<f64>,
    /// Sixteen vectors to a panel; the last is padded with zeros.
    pub panels: Vec<Vec<Row>>,
}

pub fn random_panel(len: usize, draw: usize) -> Vec<Row> {
    let key = Key::new(0, Purpose::Lanczos).at(draw);
    (0..len)
        .map(|row| Row(std::array::from_fn(|lane| (key.at(row).at(lane).uniform() - 0.5) as f32)))
        .collect()
}

/// A basis that is grown on demand, so asking for more eigenpairs goes on from the last answer.
pub struct Lanczos {
    basis: Basis,
    /// Column j of the operator in the basis, down to the end of j's own block.
    projected: Vec<Vec<f64>>,
    /// The next block, and what the last projection took out of it.
    panel: Vec<Row>,
    removed: Vec<Row>,
    /// Where the last block begins.
    first: usize,
}

impl Lanczos {
    /// The length of `start` is the operator's size.
    pub fn new(start: Vec<Row>) -> Self {
        let basis = Basis { size: start.len(), vectors: Vec::new() };
        Self { basis, projected: Vec::new(), panel: start, removed: Vec::new(), first: 0 }
    }

    fn step(&mut self, apply: impl Fn(&[Row]) -> Result<Vec<Row>>) -> Result<()> {
        let Self { basis, projected, panel, removed, first } = self;
        *first = basis.len();
        basis.append(panel, std::mem::take(removed));
        *panel = apply(panel)?;
        // In exact arithmetic only the last two blocks overlap the product.
        let near = first.saturating_sub(Row::LEN);
        let large = basis.remove_from(panel, near);
        *removed = basis.remove_from(panel, 0);
        projected.extend((0..basis.len() - *first).map(|lane| {
            let entry = |row: usize| {
                row.checked_sub(near).map_or(0.0, |at| f64::from(large[at].0[lane]))
                    + f64::from(removed[row].0[lane])
            };
            (0..basis.len()).map(entry).collect()
        }));
        Ok(())
    }

    /// `wanted` is from one to the operator's size. `floor` is an eigenvalue that the operator cannot
    /// tell from zero.
    pub fn largest_eigenpairs(
        &mut self,
        apply: impl Fn(&[Row]) -> Result<Vec<Row>>,
        wanted: usize,
        floor: f64,
        effort: Effort,
        progress: Progress<'_>,
    ) -> Result<Eigenpairs> {
        let size = self.basis.size;
        let expected = effort.expected_vectors(wanted).min(size);
        let mut next_check = expected;
        progress.advance(self.basis.len().min(expected) as f64 / expected as f64)?;
        loop {
            while self.basis.len() < next_check {
                self.step(&apply)?;
                let added = self.basis.len().min(expected) - self.first.min(expected);
                progress.advance(added as f64 / expected as f64)?;
            }

            let (basis, first) = (&self.basis, self.first);
            let (values, rotation) = eigenpairs_of(&self.projected, wanted)?;
            let overlaps = overlaps_of(&self.panel);
            let excess = |pair: usize| {
                let tail: Vec<f64> =
                    (first..basis.len()).map(|row| f64::from(rotation[(row, pair)])).collect();
                let square: f64 = tail
                    .iter()
                    .zip(&overlaps)
                    .map(|(y, row)| y * tail.iter().zip(row).map(|(z, x)| z * x).sum::<f64>())
                    .sum();
                let allowed = (TOLERANCE * (values[0] * values[pair]).sqrt())
                    .max(RESOLUTION * values[0])
                    .max(floor);
                square.max(0.0).sqrt() / allowed.max(f64::MIN_POSITIVE)
            };
            let excess = (0..wanted).map(excess).fold(0.0, f64::max);
            if excess <= 1.0 || effort == Effort::Rough || basis.len() == size {
                return Ok(Eigenpairs { panels: basis.rotated(rotation.as_ref()), values });
            }
            // A check costs as much as many steps. Near the end, 6% more vectors gain about a digit.
            let growth = 0.06 * (excess.log10() + 0.5);
            next_check = (basis.len() + ((growth * basis.len() as f64) as usize).max(1)).min(size);
        }
    }
}

/// The top `wanted` eigenvalues, and their vectors as columns.
fn eigenpairs_of(upper: &[Vec<f64>], wanted: usize) -> Result<(Vec<f64>, Mat<f32>)> {
    let size = upper.len();
    let matrix = Mat::from_fn(size, size, |row, column| upper[row.max(column)][row.min(column)]);
    let eigen = matrix
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::Numerical("the principal components did not converge"))?;
    let values = (0..wanted).map(|pair| eigen.S()[size - 1 - pair].max(0.0)).collect();
    Ok((values, Mat::from_fn(size, wanted, |row, pair| eigen.U()[(row, size - 1 - pair)] as f32)))
}

/// The inner products of a panel's columns.
fn overlaps_of(panel: &[Row]) -> [[f64; Row::LEN]; Row::LEN] {
    let wide: Vec<f64> = cast_slice::<_, f32>(panel).iter().copied().map(f64::from).collect();
    let columns = MatRef::from_column_major_slice(&wide, Row::LEN, panel.len());
    let product = columns * columns.transpose();
    std::array::from_fn(|row| std::array::from_fn(|column| product[(row, column)]))
}

fn view(rows: &[Row]) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(cast_slice(rows), rows.len(), Row::LEN)
}

fn view_mut(rows: &mut [Row]) -> MatMut<'_, f32> {
    let len = rows.len();
    MatMut::from_row_major_slice_mut(cast_slice_mut(rows), len, Row::LEN)
}

/// Orthonormal vectors, one after another.
struct Basis {
    size: usize,
    vectors: Vec<f32>,
}

impl Basis {
    fn len(&self) -> usize {
        self.vectors.len() / self.size
    }

    fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.vectors, self.size, self.len())
    }

    /// Adds `factor` times a combination of the vectors from `first` on to `panel`.
    fn add_to(&self, panel: &mut [Row], first: usize, coefficients: &[Row], factor: f32) {
        panel.par_chunks_mut(TASK_ROWS).enumerate().for_each(|(task, rows)| {
            let vectors =
                self.view().submatrix(task * TASK_ROWS, first, rows.len(), coefficients.len());
            matmul(view_mut(rows), Accum::Add, vectors, view(coefficients), factor, Par::Seq);
        });
    }

    /// Projects the vectors from `first` on out of `panel`, and returns how much of each it held.
    fn remove_from(&self, panel: &mut [Row], first: usize) -> Vec<Row> {
        let mut coefficients = vec![Row::default(); self.len() - first];
        coefficients.par_chunks_mut(TASK_COLUMNS).enumerate().for_each(|(task, rows)| {
            let vectors = self.view().subcols(first + task * TASK_COLUMNS, rows.len());
            matmul(view_mut(rows), Accum::Replace, vectors.transpose(), view(panel), 1.0, Par::Seq);
        });
        self.add_to(panel, first, &coefficients, -1.0);
        coefficients
    }

    /// Makes `panel` orthonormal and adds as many of its columns as the space has room for. The
    /// basis must just have been projected out of it, which took away `removed`.
    fn append(&mut self, panel: &mut [Row], mut removed: Vec<Row>) {
        /// Normalising what is left of a column magnifies its rounding errors; beyond this, too much.
        const WELL_CONDITIONED: f64 = 0.05;
        let width = Row::LEN.min(self.size - self.len());
        for attempt in 1.. {
            let spare = || random_panel(self.size, self.len() * 100 + attempt);
            if orthonormalize(panel, &removed, width, spare) > WELL_CONDITIONED || attempt == 8 {
                break;
            }
            self.remove_from(panel, 0);
            removed = self.remove_from(panel, 0);
        }
        self.vectors.extend((0..width).flat_map(|lane| panel.iter().map(move |row| row.0[lane])));
    }

    fn rotated(&self, rotation: MatRef<'_, f32>) -> Vec<Vec<Row>> {
        let panel = |first: usize| {
            let entry = |row: usize, lane: usize| {
                if first + lane < rotation.ncols() { rotation[(row, first + lane)] } else { 0.0 }
            };
            let coefficients: Vec<Row> = (0..self.len())
                .map(|row| Row(std::array::from_fn(|lane| entry(row, lane))))
                .collect();
            let mut panel = vec![Row::default(); self.size];
            self.add_to(&mut panel, 0, &coefficients, 1.0);
            panel
        };
        (0..rotation.ncols()).step_by(Row::LEN).map(panel).collect()
    }
}

/// Cholesky QR of the first `width` columns, in double precision; the others become zero. Returns the
/// smallest share of a column's length that was its own, counting what the last projection
/// `removed`. A column with none is taken from `spare`.
fn orthonormalize(
    panel: &mut [Row],
    removed: &[Row],
    width: usize,
    spare: impl Fn() -> Vec<Row>,
) -> f64 {
    let overlaps = overlaps_of(panel);
    // Row j holds the combination of old columns that makes the new column j.
    let mut recipe = [[0.0; Row::LEN]; Row::LEN];
    let inner = |a: &[f64; Row::LEN], column: usize| {
        a.iter().zip(&overlaps[column]).map(|(x, y)| x * y).sum::<f64>()
    };
    let (mut least_share, mut lost) = (1.0, Vec::new());
    for column in 0..width {
        let (mut own, mut square) = ([0.0; Row::LEN], overlaps[column][column]);
        own[column] = 1.0;
        for earlier in &recipe[..column] {
            let shared = inner(earlier, column);
            own.iter_mut().zip(earlier).for_each(|(own, earlier)| *own -= shared * earlier);
            square -= shared * shared;
        }
        let lost_square: f64 = removed.iter().map(|row| f64::from(row.0[column]).powi(2)).sum();
        let share = (square / (overlaps[column][column] + lost_square)).sqrt();
        if share > 1e-5 && square > 1e-60 {
            least_share = f64::min(least_share, share);
            recipe[column] = own.map(|x| x / square.sqrt());
        } else {
            least_share = 0.0;
            lost.push(column);
        }
    }
    let old = panel.to_vec();
    let recipe = Mat::from_fn(Row::LEN, Row::LEN, |old, new| recipe[new][old] as f32);
    matmul(view_mut(panel), Accum::Replace, view(&old), recipe, 1.0, Par::Seq);
    if !lost.is_empty() {
        for (row, spare) in panel.iter_mut().zip(spare()) {
            lost.iter().for_each(|&column| row.0[column] = spare.0[column]);
        }
    }
    least_share
}
