//! The one PCA: truncated, of sparse input, centred without being made dense.

mod cross_validation;
mod lanczos;
mod memory;
mod spectrum;
#[cfg(test)]
mod tests;

use ndarray::{Array2, Axis};

pub use cross_validation::CrossValidation;
pub use lanczos::Effort;
use lanczos::{Lanczos, RESOLUTION, random_panel};
pub(crate) use memory::pca_bytes;
pub use memory::{cross_validation_need, pca_need, spectrum_need};
pub use spectrum::{standardized_gram, symmetric_eigenvalues};

use crate::counts::{CellSubset, Counts, Packed};
use crate::random::{Key, Purpose};
use crate::simd::Row;
use crate::{Error, Progress, Result};

pub struct Pca {
    /// Cells x components. Identical cells have identical scores.
    pub scores: Array2<f64>,
    /// Of the scores, with divisor n - 1. Components beyond the rank of the data are zero.
    pub variances: Vec<f64>,
    /// Genes x components, sixteen components to a panel.
    loadings: Vec<Vec<Row>>,
}

pub fn pca(matrix: &Packed, components: usize, progress: Progress<'_>) -> Result<Pca> {
    pca_with(matrix, components, Effort::Converged, &mut None, progress)
}

/// The PCA of some `genes` of the counts, which must rise, after `transform(gene, cell, value)`.
///
/// With more than `most_cells`, the axes come from that many random cells, and all cells are then
/// projected on them. So the working copy never holds more cells than that.
pub fn pca_of_counts(
    counts: &dyn Counts,
    genes: &[usize],
    transform: impl Fn(usize, usize, f64) -> f64 + Sync,
    (components, effort): (usize, Effort),
    most_cells: usize,
    progress: Progress<'_>,
) -> Result<Pca> {
    let n_cells = counts.n_cells();
    let pack = |cells: &[usize]| {
        let transform = |gene: usize, at: usize, value: f64| transform(gene, cells[at], value);
        let progress = progress.part(0.1 * cells.len() as f64 / n_cells as f64);
        Packed::new(&CellSubset::new(counts, cells)?, genes, transform, progress)
    };
    let mut sample = Key::new(1, Purpose::Lanczos).permutation(n_cells);
    sample.truncate(most_cells);
    sample.sort_unstable();
    let matrix = pack(&sample)?;
    let mut found = pca_with(&matrix, components, effort, &mut None, progress.part(0.9))?;
    if sample.len() < n_cells {
        let (centre, cells): (_, Vec<usize>) = ({ matrix }.means, (0..n_cells).collect());
        let mut scores = Array2::zeros((n_cells, components));
        for (cells, mut scores) in
            cells.chunks(most_cells).zip(scores.axis_chunks_iter_mut(Axis(0), most_cells))
        {
            scores.assign(&found.project(&pack(cells)?, &centre, progress.uncounted())?);
        }
        found.scores = scores;
    }
    Ok(found)
}

/// `kept` is the basis from an earlier call on this matrix, if any.
fn pca_with(
    matrix: &Packed,
    components: usize,
    effort: Effort,
    kept: &mut Option<Lanczos>,
    progress: Progress<'_>,
) -> Result<Pca> {
    let (n_cells, n_genes) = (matrix.n_cells(), matrix.n_genes());
    Error::unless(n_cells > 1, "cells")?;
    let wanted = components.min(n_cells).min(n_genes);
    let mut found = Pca {
        scores: Array2::zeros((n_cells, components)),
        variances: vec![0.0; components],
        loadings: Vec::new(),
    };
    if wanted == 0 {
        return Ok(found);
    }
    let to_cells = |panel: &[Row]| matrix.times(0..n_cells, &matrix.means, panel, progress);
    let to_genes = |panel: &[Row]| matrix.transposed_times(panel, progress);
    // Centring cancels values of this size, and leaves their rounding errors.
    let floor = RESOLUTION.powi(2) * 100.0 * matrix.sum_of_squares;

    // The basis lives on the shorter side. Either way it starts from the genes, so that the order of
    // the cells does not matter.
    let on_genes = n_genes <= n_cells;
    let lanczos = match kept {
        Some(lanczos) => lanczos,
        None => {
            let start = random_panel(n_genes, 0);
            kept.insert(Lanczos::new(if on_genes { start } else { to_cells(&start)? }))
        }
    };
    let apply = |panel: &[Row]| {
        if on_genes { to_genes(&to_cells(panel)?) } else { to_cells(&to_genes(panel)?) }
    };
    let pairs = lanczos.largest_eigenpairs(apply, wanted, floor, effort, progress)?;
    // Rounding alone can raise an eigenvalue to several times the resolution.
    let least = (10.0 * RESOLUTION * pairs.values[0]).max(floor);
    for (values, mut panel) in pairs.values.chunks(Row::LEN).zip(pairs.panels) {
        if !on_genes {
            panel = to_genes(&panel)?;
        }
        let factor = |lane: usize| match values.get(lane).filter(|&&value| value > least) {
            Some(value) if !on_genes => value.sqrt().recip() as f32,
            Some(_) => 1.0,
            None => 0.0,
        };
        let factors: [f32; Row::LEN] = std::array::from_fn(factor);
        panel
            .iter_mut()
            .for_each(|row| row.0 = std::array::from_fn(|lane| row.0[lane] * factors[lane]));
        found.loadings.push(panel);
    }
    found.scores = found.project(matrix, &matrix.means, progress)?;
    // The scores show a component's size more sharply than its eigenvalue does.
    for (mut scores, variance) in found.scores.columns_mut().into_iter().zip(&mut found.variances) {
        let squares = scores.dot(&scores);
        if squares > least {
            *variance = squares / (n_cells - 1) as f64;
        } else {
            scores.fill(0.0);
        }
    }
    Ok(found)
}

impl Pca {
    /// The scores of any cells with the same genes, about `centre`.
    fn project(
        &self,
        matrix: &Packed,
        centre: &[f64],
        progress: Progress<'_>,
    ) -> Result<Array2<f64>> {
        let mut scores = Array2::zeros((matrix.n_cells(), self.variances.len()));
        for (first, panel) in (0..).step_by(Row::LEN).zip(&self.loadings) {
            for (mut scores, row) in scores.rows_mut().into_iter().zip(matrix.times(
                0..matrix.n_cells(),
                centre,
                panel,
                progress,
            )?) {
                scores
                    .iter_mut()
                    .skip(first)
                    .zip(row.0)
                    .for_each(|(score, value)| *score = f64::from(value));
            }
        }
        Ok(scores)
    }
}
