//! Fits the corrections of a prior, each on the means that the last one left.

use super::bins::Passes;
use super::calibration::{CURVE, FACTOR, flat_curve};
use super::groups::{Design, fit_groups};
use super::programs::{Searched, find_programs};
use super::refit::refit;
use super::regions::Region;
use super::{Corrections, Prior, Program};
use crate::{Progress, Result};

/// Also gives the final shapes. `ranked` are the genes of the `passes`, and `labels` hold each fold's states.
pub fn correct(
    mixed: Prior<'_, '_>,
    (passes, ranked): (Passes, &[usize]),
    labels: Option<(Design, Vec<u32>)>,
    regions: &[Region],
    progress: Progress<'_>,
) -> Result<(Corrections<'static>, Vec<f64>, Vec<Program>)> {
    let (shares, mut shapes) = (mixed.neighborhoods.shares, mixed.shapes.to_vec());
    let counted: Vec<usize> = regions.iter().flat_map(|region| &region.cells).copied().collect();
    let mut corrections = Corrections { shapes: shapes.clone().into(), ..Corrections::default() };
    if counted.len() < shares.len() {
        let marks = corrections.is_counted.to_mut();
        marks.resize(shares.len(), 0);
        counted.iter().for_each(|&cell| marks[cell] = 1);
    }
    if let Some(labels) = labels {
        corrections.groups =
            Some(fit_groups(&mixed, &passes, labels, &counted, progress.part(0.3))?);
    }

    let searched = Searched::new(regions, shares);
    let grouped = Prior { corrections: Some(&corrections), ..mixed };
    let refitted = passes.run(progress.part(0.5), |pass, progress| {
        refit(&grouped, pass, (regions, &counted, &searched), progress)
    })?;
    drop(passes);
    let (mut curves, mut evidence) = (vec![flat_curve(); shapes.len()], Vec::new());
    for (&gene, refitted) in ranked.iter().zip(refitted) {
        (curves[gene], shapes[gene]) = (refitted.curve, refitted.shape);
        evidence.push(refitted.evidence);
    }
    corrections.curves = curves.into_flattened().into();

    let calibrated = Prior { shapes: &shapes, corrections: Some(&corrections), ..mixed };
    let found = find_programs(&calibrated, (ranked, evidence), &searched, progress.part(0.2))?;
    for (gene, factor) in found.factors {
        corrections.curves.to_mut()[gene * CURVE + FACTOR] = factor;
    }
    corrections.raises = found.raises;
    Ok((corrections, shapes, found.programs))
}
