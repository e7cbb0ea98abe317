//! From counts to one fold's embedding, and from that to its graphs and its regression basis.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::GRAPHS;
use crate::counts::Counts;
use crate::graph::{Edges, Graph, Kernel, Mode, Weights};
use crate::neighbors::{Metric, Search, find_neighbors};
use crate::pca::{Effort, pca_of_counts};
use crate::{Progress, Result};

/// A residual's variance is taken as mean + LEAST_VARIANCE + DISPERSION mean^2, at the median depth.
const LEAST_VARIANCE: f64 = 0.15;
const DISPERSION: f64 = 0.1;
const CLIP: f64 = 8.0;

/// PCA of clipped Pearson residuals of `genes`, which must rise. Unlike a square root these keep the
/// markers of a few cells above the noise.
pub fn embed(
    counts: &dyn Counts,
    shares: &[f64],
    totals: &[f64],
    genes: &[usize],
    (pcs, exact_cells): (usize, usize),
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let typical = *shares.to_vec().select_nth_unstable_by(shares.len() / 2, f64::total_cmp).1;
    let terms = |total: &f64| {
        let mean = total * typical;
        let per_sd = (mean + LEAST_VARIANCE + DISPERSION * mean * mean).sqrt().recip();
        (typical * per_sd, CLIP + mean * per_sd)
    };
    let terms: Vec<(f64, f64)> = totals.iter().map(terms).collect();
    // Less the residual of a zero, which keeps the matrix sparse and which centring would remove.
    let residual = |gene: usize, cell: usize, count: f64| {
        let (factor, most) = terms[gene];
        (count * factor / shares[cell]).min(most)
    };
    Ok(pca_of_counts(counts, genes, residual, (pcs, Effort::Rough), exact_cells, progress)?.scores)
}

/// See [`super::Fold`]. `sizes` are the numbers of near and of wide neighbours.
pub fn graphs(
    embedding: ArrayView2<'_, f64>,
    [near, wide]: [usize; GRAPHS],
    exact_cells: usize,
    progress: Progress<'_>,
) -> Result<(Graph, Vec<u32>)> {
    let neighbors =
        find_neighbors(embedding, wide, Metric::Euclidean, Search::Auto { exact_cells }, progress)?;
    let edges = Edges::new(&neighbors.nearest(near)?)?;
    let mode = Mode::Distances { global: false };
    let kernel = Kernel { others: near, mode, decay: 1.0, symmetrize: true };
    let lists = (0..neighbors.n_cells()).flat_map(|cell| neighbors.of(cell));
    let mut cells = Vec::with_capacity(neighbors.n_cells() * wide);
    cells.extend(lists.map(|neighbor| neighbor.cell));
    Ok((Weights::new(&edges, kernel, progress)?.graph(&edges, progress)?, cells))
}

/// See [`super::Fold::basis`]. A component that the earlier ones explain is left at zero.
pub fn basis(embedding: ArrayView2<'_, f64>, shares: &[f64]) -> Array2<f64> {
    let roots: Array1<f64> = shares.iter().map(|share| share.sqrt()).collect();
    let mut terms = Array2::zeros((embedding.ncols() + 1, shares.len()));
    terms.row_mut(0).assign(&roots);
    for (done, component) in (1..).zip(embedding.columns()) {
        let mut term = (&component - component[0]) * &roots;
        let before = term.dot(&term);
        for earlier in terms.slice(s![..done, ..]).rows() {
            let overlap = term.dot(&earlier);
            term.scaled_add(-overlap, &earlier);
        }
        let left = term.dot(&term);
        if left > 1e-10 * before {
            terms.row_mut(done).assign(&(term / left.sqrt()));
        }
    }
    terms.t().as_standard_layout().into_owned()
}
