//! The last pass over all genes: their curves, their shapes after those, and what is left unexplained.

use rayon::prelude::*;

use super::bins::Pass;
use super::calibration::{CURVE, Curve, Tally, calibrate, fit_curves, tally};
use super::estimates::Panel;
use super::prior::{Mean, Parameters, Prior, Strand};
use super::programs::{GeneEvidence, Searched};
use super::regions::Region;
use super::shape::{fit_shapes, likelihoods};
use super::tasks::{add_rows, in_order};
use crate::simd::Row;
use crate::{Progress, Result};

pub struct Refitted {
    pub curve: [f64; CURVE],
    pub shape: f64,
    pub evidence: GeneEvidence,
}

/// A gene's non-zero counts in the searched cells.
#[derive(Default)]
pub struct Sightings {
    /// By their numbers among the searched cells, rising.
    pub cells: Vec<u32>,
    pub counts: Vec<f32>,
    pub means: Vec<f32>,
    /// The sum of the prior means in each region, zeros included.
    pub by_region: Vec<f32>,
}

/// For each gene of the pass. `prior` has no curves yet.
pub fn refit(
    prior: &Prior<'_, '_>,
    pass: &Pass,
    (regions, counted, searched): (&[Region], &[usize], &Searched),
    progress: Progress<'_>,
) -> Result<Vec<Refitted>> {
    let prepared =
        prior.prepare_on(pass.slab(prior.neighborhoods, counted, progress)?, &pass.genes);
    let zeros = || vec![Tally::default(); prepared.slab.n_panels()];
    let of_region = |region: &Region| {
        let (mut tallies, mut entries) = (zeros(), Vec::new());
        prepared.visit(&region.cells, |position, strand, means| {
            tally(strand, means, &mut tallies[strand.first..]);
            let Some(cell) = region.searched.clone().nth(position) else { return };
            for ((index, panel), means) in (strand.first..).zip(strand.panels).zip(means) {
                entries.extend(panel.counts.lanes_above(0.0).map(|lane| {
                    let place = index * Row::LEN + lane;
                    (place as u32, cell as u32, panel.counts.0[lane], means.corrected.0[lane])
                }));
            }
        })?;
        Ok((tallies, entries))
    };
    let (mut tallies, mut by_place) = (zeros(), Vec::new());
    by_place.resize_with(tallies.len() * Row::LEN, Sightings::default);
    in_order(regions, progress.part(0.8), of_region, |_, (own, entries)| {
        add_rows(&mut tallies, &own);
        for (gene, total) in by_place.iter_mut().zip(own.iter().flat_map(|tally| tally.means.0)) {
            gene.by_region.push(total);
        }
        for (place, cell, count, mean) in entries {
            let gene = &mut by_place[place as usize];
            gene.cells.push(cell);
            gene.counts.push(count);
            gene.means.push(mean);
        }
    })?;
    let places = prepared.slab.places.clone();
    drop(prepared);

    let mut fitted = Vec::new();
    for bin in pass.bins() {
        let (genes, places) = (&pass.genes[bin.clone()], &places[bin]);
        let mut seen: Vec<_> =
            places.iter().map(|&place| std::mem::take(&mut by_place[place])).collect();
        let advantages: Vec<f64> = seen.par_iter().map(|seen| seen.advantage(searched)).collect();
        let curves = fit_curves(&tallies, places, &advantages);
        let of_gene = |((seen, &gene), curve): ((&mut Sightings, &usize), _)| {
            seen.calibrate(prior, gene, curve, searched);
            let pairs = seen.counts.iter().copied().zip(seen.means.iter().copied());
            progress.check().map(|()| likelihoods(pairs))
        };
        let spreads = seen.par_iter_mut().zip(genes).zip(&curves).map(of_gene);
        let shapes = fit_shapes(&spreads.collect::<Result<Vec<_>>>()?);
        fitted.par_extend((seen, curves, shapes).into_par_iter().map(|(seen, curve, shape)| {
            Refitted { curve, shape, evidence: GeneEvidence::new(seen, shape, searched) }
        }));
    }
    progress.advance(0.2).map(|()| fitted)
}

impl Sightings {
    /// The Poisson log likelihood of the means less that of the gene's mean, at the same total.
    fn advantage(&self, searched: &Searched) -> f64 {
        let flat = self.by_region.iter().sum::<f32>() / searched.counted_share();
        let entries = self.cells.iter().zip(&self.counts).zip(&self.means);
        let term = |((&cell, count), mean): ((&u32, &f32), &f32)| {
            f64::from(count * (mean / (flat * searched.shares[cell as usize])).max(1e-10).ln())
        };
        entries.map(term).sum()
    }
    /// Here the lanes of a panel are cells.
    fn calibrate(
        &mut self,
        prior: &Prior<'_, '_>,
        gene: usize,
        curve: &[f64; CURVE],
        searched: &Searched,
    ) {
        let (curve, total) = ([Curve::splat(curve)], prior.neighborhoods.slopes[[gene, 0]] as f32);
        let mixed_dispersion = Row([prior.shapes[gene].recip() as f32; Row::LEN]);
        let genes = [Parameters { mixed_dispersion, ..Parameters::default() }];
        let (mut panel, mut mean) = ([Panel::default()], [Mean::default()]);
        let chunks = self.cells.chunks(Row::LEN).zip(self.counts.chunks(Row::LEN));
        for ((cells, counts), means) in chunks.zip(self.means.chunks_mut(Row::LEN)) {
            panel[0].counts.0[..counts.len()].copy_from_slice(counts);
            mean[0].corrected.0[..means.len()].copy_from_slice(means);
            for (flat, &cell) in panel[0].estimates[0].0.iter_mut().zip(cells) {
                *flat = total * searched.shares[cell as usize];
            }
            calibrate(
                Strand { first: 0, panels: &panel, genes: &genes, counted: 1.0 },
                &curve,
                &mut mean,
            );
            means.copy_from_slice(&mean[0].corrected.0[..means.len()]);
        }
    }
}
