//! Sums each gene's molecules by sample and state, and fits the levels to those sums.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::halves::halves;
use super::strength::{factor, fit_spreads, scales};
use super::{Design, Groups, Level};
use crate::local::bins::{Pass, Passes};
use crate::local::prior::{Mean, Prior, Strand};
use crate::local::tasks::{BLOCK_CELLS, add_rows, in_order};
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Progress, Result};

/// A gene with fewer molecules can show no difference.
const LEAST_MOLECULES: f64 = 10.0;
/// The finest level is left out if its sets would hold fewer cells than this on average.
const LEAST_SET_CELLS: usize = 10;
/// A gene is left out of a level that changes it by less than this in every set.
const LEAST_CHANGE: f64 = 0.02;

/// Counts may vary this many times more than their law says before their sums count for less.
const USUAL_EXCESS: f64 = 1.5;

/// The counted cells that have one sample and, in one fold, one state.
struct Cohort {
    sample: u32,
    state: u32,
    cells: Vec<usize>,
    depth: f64,
}

struct GeneSums {
    gene: usize,
    fold: usize,
    /// The observed and the expected molecules of each cohort of the fold.
    sums: Vec<[f32; 2]>,
    /// How many of those molecules are worth one Poisson count. Without it, one cell with a high count would
    /// pass for a difference between groups.
    excess: f64,
}

/// Of weighted counts u and means m: the sums of u, m, u u and u m.
type Moments<T> = [T; 4];

/// See [`GeneSums::excess`]. A large cohort is judged around its own level.
fn excess(moments: &[Moments<f32>], cohorts: &[Cohort]) -> f64 {
    let (mut squares, mut molecules) = (0.0, 0.0);
    for (moments, cohort) in moments.iter().zip(cohorts) {
        let [observed, expected, own, shared] = moments.map(f64::from);
        let is_large = cohort.cells.len() >= LEAST_SET_CELLS;
        squares += own - shared * if is_large { observed / expected.max(1e-30) } else { 1.0 };
        molecules += observed;
    }
    (squares / (USUAL_EXCESS * molecules).max(1e-30)).max(1.0)
}

/// At the peak of [`fit_groups`], apart from its slabs, if every gene were in every level.
pub fn tables_bytes(design: &Design, genes: f64, cells: f64) -> f64 {
    let finest = (design.n_samples * design.n_states) as f64;
    let stored = if finest * LEAST_SET_CELLS as f64 > cells { 0.0 } else { finest };
    genes * (24.0 * finest.min(cells) + 24.0 * design.n_samples as f64 + 16.0 * stored + 500.0)
}

/// `states` are those of each cell, fold after fold, and `counted` the cells that are summed, with
/// neighbours together.
pub fn fit_groups(
    prior: &Prior<'_, '_>,
    passes: &Passes,
    (design, states): (Design, Vec<u32>),
    counted: &[usize],
    progress: Progress<'_>,
) -> Result<Groups<'static>> {
    let (shares, Design { samples, n_samples, n_states, .. }) =
        (prior.neighborhoods.shares, &design);
    let total: f64 = counted.iter().map(|&cell| shares[cell]).sum();
    let cohorts_of = |states: &[u32]| {
        let mut found: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        counted
            .iter()
            .for_each(|&cell| found.entry((samples[cell], states[cell])).or_default().push(cell));
        let cohort = |((sample, state), cells): (_, Vec<usize>)| {
            let depth = cells.iter().map(|&cell| shares[cell]).sum::<f64>() / total;
            Cohort { sample, state, cells, depth }
        };
        found.into_iter().map(cohort).collect()
    };
    let cohorts: Vec<Vec<Cohort>> = states.chunks(shares.len()).map(cohorts_of).collect();
    let sum = |pass: &Pass, progress: Progress<'_>| {
        sum_by_cohort(prior, pass, &cohorts, counted, progress)
    };
    let mut genes = passes.run(progress.part(0.8), sum)?;
    genes.retain(|gene| prior.neighborhoods.slopes[[gene.gene, 0]] > LEAST_MOLECULES);
    genes.sort_by_key(|gene| gene.gene);

    let level = |classes: Vec<u32>, states| Level::empty(classes, states, &cohorts);
    let by_sample = |states| level((0..*n_samples as u32).collect(), states);
    let mut levels = Vec::new();
    if design.types.is_some() {
        levels.push(level(vec![0; *n_samples], *n_states).fit(&mut genes, &cohorts, progress)?);
    }
    let halves = if design.conditions.is_none() && *n_samples > 2 {
        let level = by_sample(1);
        halves((genes.len(), *n_samples), |at| level.sums_of(&genes[at], &cohorts), progress)?
    } else {
        design.conditions.clone()
    };
    let by_half = |states| halves.clone().map(|halves| level(halves, states));
    let has_room = *n_samples == 2 || n_samples * n_states * LEAST_SET_CELLS <= counted.len();
    let rest = [
        by_half(1),
        Some(by_sample(1)),
        by_half(*n_states),
        has_room.then(|| by_sample(*n_states)),
    ];
    for level in rest.into_iter().flatten() {
        levels.push(level.fit(&mut genes, &cohorts, progress)?);
    }
    progress.advance(0.2)?;
    Ok(Groups { samples: design.samples.into(), states: states.into(), levels })
}

fn sum_by_cohort(
    prior: &Prior<'_, '_>,
    pass: &Pass,
    cohorts: &[Vec<Cohort>],
    counted: &[usize],
    progress: Progress<'_>,
) -> Result<Vec<GeneSums>> {
    // The first gene is the strongest.
    if prior.neighborhoods.slopes[[pass.genes[0], 0]] <= LEAST_MOLECULES {
        return progress.advance(1.0).map(|()| Vec::new());
    }
    let prepared =
        prior.prepare_on(pass.slab(prior.neighborhoods, counted, progress)?, &pass.genes);
    let panels_of = &prepared.slab.panels_of;
    let zeros = |fold: usize| vec![Moments::<Row>::default(); panels_of[fold].len()];
    let (mut tasks, mut tables) = (Vec::new(), Vec::new());
    for (fold, cohorts) in cohorts.iter().enumerate() {
        tables.push(vec![zeros(fold); cohorts.len()]);
        for (index, cohort) in cohorts.iter().enumerate() {
            tasks.extend(cohort.cells.chunks(4 * BLOCK_CELLS).map(|cells| (fold, index, cells)));
        }
    }
    let sum = |&(fold, _, cells): &(usize, usize, &[usize])| {
        let mut sums = zeros(fold);
        prepared.visit_fold(fold, cells, |_, strand, means| {
            add(strand, means, &mut sums[strand.first - panels_of[fold].start..])
        })?;
        Ok(sums)
    };
    in_order(&tasks, progress, sum, |&(fold, index, _), sums| {
        add_rows(&mut tables[fold][index], &sums)
    })?;
    let of_gene = |(&gene, &place): (&usize, &usize)| {
        let fold = prior.neighborhoods.fold_of[gene] as usize;
        let (panel, lane) = (place / Row::LEN - panels_of[fold].start, place % Row::LEN);
        let moments: Vec<_> =
            tables[fold].iter().map(|sums| sums[panel].map(|row| row.0[lane])).collect();
        let sums = moments.iter().map(|&[observed, expected, ..]| [observed, expected]).collect();
        GeneSums { gene, fold, sums, excess: excess(&moments, &cohorts[fold]) }
    };
    Ok(pass.genes.iter().zip(&prepared.slab.places).map(of_gene).collect())
}

#[pulp::with_simd(add = arch())]
#[inline(always)]
fn add_with<S: Simd>(simd: S, strand: Strand<'_>, means: &[Mean], sums: &mut [Moments<Row>]) {
    for (panel, (means, sums)) in means.iter().zip(sums).enumerate() {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let [count, mean] = strand.weighted(simd, (panel, at), means.mixed.lanes(simd, at));
            for (sum, term) in sums.iter_mut().zip([count, mean, count * count, count * mean]) {
                sum.add_at(simd, at, term);
            }
        }
    }
}

impl Level<'static> {
    /// Without genes.
    fn empty(classes: Vec<u32>, states: usize, cohorts: &[Vec<Cohort>]) -> Self {
        let mut level = Self { classes: classes.into(), states, ..Self::default() };
        let mut depths = vec![0.0; cohorts.len() * level.n_sets()];
        for (depths, cohorts) in depths.chunks_mut(level.n_sets()).zip(cohorts) {
            for cohort in cohorts {
                depths[level.set_of(cohort.sample, cohort.state)] += cohort.depth;
            }
        }
        level.depths = depths.into();
        level
    }

    /// For each set, in Poisson counts.
    fn sums_of(&self, gene: &GeneSums, cohorts: &[Vec<Cohort>]) -> Vec<[f64; 2]> {
        let mut sums = vec![[0.0; 2]; self.depths.len() / cohorts.len()];
        for (cohort, own) in cohorts[gene.fold].iter().zip(&gene.sums) {
            let sums = &mut sums[self.set_of(cohort.sample, cohort.state)];
            *sums = [0, 1].map(|side| sums[side] + f64::from(own[side]) / gene.excess);
        }
        sums
    }

    /// Takes in the genes that it moves, and moves their expected molecules for the next level.
    fn fit(
        mut self,
        genes: &mut [GeneSums],
        cohorts: &[Vec<Cohort>],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let sets_of = |gene: &GeneSums| -> Vec<([f64; 2], f64)> {
            let sums = self.sums_of(gene, cohorts);
            let depths = &self.depths[gene.fold * sums.len()..];
            sums.iter().copied().zip(scales(&sums, depths)).collect()
        };
        let spreads = fit_spreads(genes.len(), |at| sets_of(&genes[at]), progress)?;
        let moved = genes.par_iter_mut().zip(spreads).filter_map(|(gene, spread)| {
            let (sets, strength) = (sets_of(gene), spread.strength());
            let factor = |set: usize| factor(sets[set].0, sets[set].1 * strength);
            (0..sets.len()).find(|&set| (factor(set) - 1.0).abs() > LEAST_CHANGE)?;
            for (cohort, own) in cohorts[gene.fold].iter().zip(&mut gene.sums) {
                own[1] *= factor(self.set_of(cohort.sample, cohort.state)) as f32;
            }
            let sums: Vec<f64> =
                sets.into_iter().flat_map(|(sums, _)| sums.map(|sum| sum * gene.excess)).collect();
            Some((gene.gene as u32, (strength * gene.excess, sums)))
        });
        let (moved, (strengths, sums)): (Vec<_>, (Vec<_>, Vec<_>)) = moved.collect();
        (self.genes, self.strengths, self.sums) =
            (moved.into(), strengths.into(), sums.concat().into());
        Ok(self)
    }
}
