//! A cell's error, |x - sum of w x|^2 over its neighbours, without the smoothed matrix.
//!
//! Sixteen sets of weights on the same cells are scored at once: the graphs of one neighbour search,
//! or the walks of sixteen cells.

use rayon::prelude::*;

use crate::counts::{Block, Counts, Packed, TILE_GENES, add_cell};
use crate::graph::Normalization;
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// Their inner products take 128 MB.
const MAX_GRAM_CELLS: usize = 8000;

/// Weights on some cells, by rising cell. Those of each lane sum to zero.
#[derive(Default)]
pub struct Combination {
    pub cells: Vec<u32>,
    pub weights: Vec<Row>,
    /// How many lanes are in use.
    pub lanes: usize,
}

pub enum Scorer<'a> {
    /// The lower triangle of the centred cells' inner products. A score then costs nothing per gene.
    Gram(Vec<Vec<f32>>),
    /// Adds up the cells' sparse rows.
    Direct(&'a Packed),
    /// The same from the counts themselves: slower for each cell, but it needs no copy.
    Streamed(&'a dyn Counts, Normalization<'a>),
}

impl<'a> Scorer<'a> {
    /// Takes the cheaper route for work that would add up about `rows_to_add` cells.
    pub fn new(matrix: &'a Packed, rows_to_add: f64, progress: Progress<'_>) -> Result<Self> {
        if Self::prefers_gram(matrix.n_cells(), rows_to_add) {
            Self::gram(matrix, progress)
        } else {
            Ok(Self::Direct(matrix))
        }
    }

    pub fn prefers_gram(n_cells: usize, rows_to_add: f64) -> bool {
        let rows_for_gram = (n_cells as f64).powi(2) / (2 * Row::LEN) as f64;
        n_cells <= MAX_GRAM_CELLS && rows_for_gram < rows_to_add
    }

    pub fn gram(matrix: &Packed, progress: Progress<'_>) -> Result<Self> {
        let n_cells = matrix.n_cells();
        let panel = |first: usize| -> Result<Vec<Vec<f32>>> {
            let cells = first..n_cells.min(first + Row::LEN);
            let mut centred: Vec<Row> =
                matrix.means.iter().map(|&mean| Row([-mean as f32; Row::LEN])).collect();
            for (tile, (lane, cell)) in matrix
                .tiles()
                .iter()
                .flat_map(|tile| cells.clone().enumerate().map(move |cell| (tile, cell)))
            {
                let (genes, values) = tile.cell(cell);
                genes.iter().zip(values).for_each(|(&gene, value)| {
                    centred[tile.columns.start + usize::from(gene)].0[lane] += value
                });
            }
            let products = matrix.times(0..cells.end, &matrix.means, &centred, progress)?;
            Ok(cells
                .enumerate()
                .map(|(lane, cell)| products[..=cell].iter().map(|row| row.0[lane]).collect())
                .collect())
        };
        let panels =
            (0..n_cells.div_ceil(Row::LEN)).into_par_iter().map(|index| panel(index * Row::LEN));
        Ok(Self::Gram(panels.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()))
    }

    /// The squared length of each lane's combination. `scratch` must be empty, or from an earlier call.
    pub fn squared_lengths(
        &self,
        combination: &Combination,
        scratch: &mut Vec<Row>,
    ) -> Result<[f64; Row::LEN]> {
        Ok(match *self {
            Self::Gram(ref gram) => by_gram(gram, combination),
            Self::Direct(matrix) if combination.lanes == 1 => {
                [directly_for_one(matrix, combination); Row::LEN]
            }
            Self::Direct(matrix) => {
                scratch.resize(TILE_GENES, Row::default());
                directly(matrix, combination, (&mut scratch[..]).try_into().expect("a whole tile"))
            }
            Self::Streamed(counts, normalization) => {
                let cells: Vec<usize> =
                    combination.cells.iter().map(|&cell| cell as usize).collect();
                scratch.resize(counts.n_genes(), Row::default());
                streamed(
                    &counts.read(&cells, 0..counts.n_genes())?,
                    normalization,
                    combination,
                    scratch,
                )
            }
        })
    }
}

#[pulp::with_simd(by_gram = arch())]
#[inline(always)]
fn by_gram_with<S: Simd>(simd: S, gram: &[Vec<f32>], combination: &Combination) -> [f64; Row::LEN] {
    let (cells, weights) =
        (&combination.cells[..], &combination.weights[..combination.cells.len()]);
    let mut totals = [0.0; Row::LEN];
    for (at, (&cell, own)) in cells.iter().zip(weights).enumerate() {
        let products = &gram[cell as usize][..];
        let mut sums = Row::combine(simd, at, |earlier| {
            (&weights[earlier], products[cells[earlier] as usize])
        });
        sums.add_scaled(simd, own, 0.5 * products[cell as usize]);
        for ((total, own), sum) in totals.iter_mut().zip(own.0).zip(sums.0) {
            *total += 2.0 * f64::from(own) * f64::from(sum);
        }
    }
    totals.map(|total| total.max(0.0))
}

#[pulp::with_simd(directly = arch())]
#[inline(always)]
fn directly_with<S: Simd>(
    simd: S,
    matrix: &Packed,
    combination: &Combination,
    sums: &mut [Row; TILE_GENES],
) -> [f64; Row::LEN] {
    let mut totals = [0.0; Row::LEN];
    for tile in matrix.tiles() {
        for (&cell, &weights) in combination.cells.iter().zip(&combination.weights) {
            add_cell(simd, tile, cell as usize, weights, sums);
        }
        take_squares(&mut sums[..tile.columns.len()], &mut totals);
    }
    totals
}

#[pulp::with_simd(streamed = arch())]
#[inline(always)]
fn streamed_with<S: Simd>(
    simd: S,
    block: &Block<'_>,
    normalization: Normalization<'_>,
    combination: &Combination,
    sums: &mut [Row],
) -> [f64; Row::LEN] {
    for ((entries, &cell), weights) in
        block.cells().zip(&combination.cells).zip(&combination.weights)
    {
        for (gene, value) in entries.iter() {
            sums[gene].add_scaled(simd, weights, normalization.apply(cell as usize, value) as f32);
        }
    }
    let mut totals = [0.0; Row::LEN];
    take_squares(sums, &mut totals);
    totals
}

/// Adds the squares of `sums` to `totals`, and leaves zeros.
#[inline(always)]
fn take_squares(sums: &mut [Row], totals: &mut [f64; Row::LEN]) {
    for sums in sums {
        for (total, sum) in totals.iter_mut().zip(std::mem::take(sums).0) {
            *total += f64::from(sum) * f64::from(sum);
        }
    }
}

/// One lane's sums fit the first-level cache. The winner is scored this way on most cells.
fn directly_for_one(matrix: &Packed, combination: &Combination) -> f64 {
    let mut total = 0.0;
    for tile in matrix.tiles() {
        let mut sums = [0.0; TILE_GENES];
        for (&cell, weights) in combination.cells.iter().zip(&combination.weights) {
            let (genes, values) = tile.cell(cell as usize);
            genes.iter().zip(values).for_each(|(&gene, value)| {
                sums[usize::from(gene) % TILE_GENES] += weights.0[0] * value
            });
        }
        total += sums
            .chunks(Row::LEN)
            .map(|sums| f64::from(sums.iter().map(|sum| sum * sum).sum::<f32>()))
            .sum::<f64>();
    }
    total
}
