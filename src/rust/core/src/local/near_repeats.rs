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
const GENES: (usize, usize) = (50, SLAB_GENES / 8);
const CLIP: f32 = 3.0;
const LEAST_COSINE: f32 = 0.5;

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
        let (own, others) = (&cells[0], &cells[1..]);
        others.iter().any(|other| {
            dot(own, other) > LEAST_COSINE * (dot(own, own) * dot(other, other)).sqrt()
        })
    };
    Ok(residuals.chunks(NEAREST + 1).filter(has_copy).count() as f64 / judged as f64)
}
