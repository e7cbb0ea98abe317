//! Cells that share molecules with a neighbour, as thinned or twice sequenced copies do. The fit would take
//! what they share for expression.

use super::estimates::{SLAB_GENES, Slab};
use super::{ESTIMATES, Neighborhoods};
use crate::output::GeneSelection;
use crate::simd::Row;
use crate::{Progress, Result};

const JUDGED_CELLS: usize = 100;
const NEAREST: usize = 5;
/// With fewer genes, cells are alike by chance; more than the most add little.
const GENES: (usize, usize) = (100, SLAB_GENES / 8);
const CLIP: f32 = 3.0;
/// A copy's least cosine, and its least lead over the middle neighbour's. What the regression misses of the
/// biology is shared with all neighbours.
const LEAST_COSINE: (f32, f32) = (0.5, 0.4);

/// The share of cells whose residuals from the first fold's regression are much like a near neighbour's.
/// `ranked` are the genes from the strongest down.
pub fn near_repeats(
    of: &Neighborhoods<'_>,
    ranked: &[usize],
    progress: Progress<'_>,
) -> Result<f64> {
    let genes = ranked.iter().copied().filter(|&gene| of.fold_of[gene] == 0);
    let (genes, n_cells): (Vec<_>, _) = (genes.take(GENES.1).collect(), of.shares.len());
    if genes.len() < GENES.0 || of.folds[0].wide_of(0)?.len() < NEAREST {
        return Ok(0.0);
    }
    let (judged, mut cells) = (JUDGED_CELLS.min(n_cells), Vec::new());
    for cell in (0..judged).map(|at| at * n_cells / judged) {
        cells.push(cell);
        cells.extend(of.folds[0].wide_of(cell)?[..NEAREST].iter().map(|&other| other as usize));
    }
    let slab = Slab::new(of, &GeneSelection::new(&genes), &cells, progress)?;
    let mut residuals = vec![Vec::new(); cells.len()];
    slab.visit_fold(of, 0, &cells, |position, _, panels| {
        for (panel, lane) in
            panels.iter().flat_map(|panel| (0..Row::LEN).map(move |lane| (panel, lane)))
        {
            let (count, mean) = (panel.counts.0[lane], panel.estimates[ESTIMATES - 1].0[lane]);
            residuals[position].push(((count - mean) / mean.sqrt().max(1e-15)).clamp(-CLIP, CLIP));
        }
    })?;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let has_copy = |cells: &&[Vec<f32>]| {
        let cosine = |at: usize| {
            let (own, other) = (&cells[0], &cells[at + 1]);
            dot(own, other) / (dot(own, own) * dot(other, other)).sqrt().max(1e-30)
        };
        let mut cosines: [f32; NEAREST] = std::array::from_fn(cosine);
        cosines.sort_by(|a, b| b.total_cmp(a));
        cosines[0] > LEAST_COSINE.0.max(cosines[NEAREST / 2] + LEAST_COSINE.1)
    };
    Ok(residuals.chunks(NEAREST + 1).filter(has_copy).count() as f64 / judged as f64)
}
