//! Keeps the differences between labelled groups of cells, which neighbours would blur.
//!
//! Each cell has a sample, and in each fold a state: a cluster of the fold's embedding, or a given type.
//! A level deals the cells into sets by those, and scales a gene's prior mean in each set by the observed
//! over the expected molecules, shrunk toward one. Levels go from coarse to fine.

mod fit;
mod halves;
mod labels;
mod strength;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(super) use fit::{fit_groups, tables_bytes};
pub(super) use labels::Design;

use super::prior::{Mean, Strand};
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Result};

const MOST_LEVELS: usize = 5;

#[derive(PartialEq)]
pub struct Groups<'a> {
    /// Of each cell.
    pub samples: Cow<'a, [u32]>,
    /// Of each cell, fold after fold.
    pub states: Cow<'a, [u32]>,
    pub levels: Vec<Level<'a>>,
}

#[derive(Default, PartialEq)]
pub struct Level<'a> {
    /// Of each sample. Samples of one class share their sets.
    pub classes: Cow<'a, [u32]>,
    /// How many sets a class has: one for each state, or just one.
    pub states: usize,
    /// Each set's share of the depth, fold after fold.
    pub depths: Cow<'a, [f64]>,
    /// The genes that this level moves, rising.
    pub genes: Cow<'a, [u32]>,
    /// For each of those, the molecules that a factor of one counts for.
    pub strengths: Cow<'a, [f64]>,
    /// For each of those and each set, the observed and the expected molecules.
    pub sums: Cow<'a, [f64]>,
}

impl Level<'_> {
    fn n_classes(&self) -> usize {
        self.classes.iter().max().map_or(0, |&last| last as usize + 1)
    }

    fn n_sets(&self) -> usize {
        self.n_classes().saturating_mul(self.states)
    }

    fn set_of(&self, sample: u32, state: u32) -> usize {
        let state = if self.states > 1 { state as usize } else { 0 };
        self.classes[sample as usize] as usize * self.states + state
    }

    /// Whether each of its sets lies within one of an `earlier` level's. Classes are always nested.
    fn subdivides(&self, earlier: &Self) -> bool {
        self.n_classes() >= earlier.n_classes() && self.states >= earlier.states
    }
}

/// The sums of one set, for a panel's genes.
#[derive(Clone, Copy)]
struct SetSums {
    observed: Row,
    expected: Row,
    strength: Row,
    /// The set's factor, and one over it.
    factor: [Row; 2],
}

/// A level, laid out for the genes of a slab.
struct Table {
    /// For each set and each panel that has one of the level's genes.
    sums: Vec<SetSums>,
    /// Each panel's position among those.
    slots: Vec<Option<usize>>,
    width: usize,
    subdivides: [bool; MOST_LEVELS],
}

pub(super) struct Tables<'s> {
    groups: &'s Groups<'s>,
    tables: Vec<Table>,
}

impl Groups<'_> {
    pub(super) fn check(&self, n_cells: usize, folds: usize) -> Result<()> {
        let count = |codes: &[u32]| codes.iter().max().map_or(0, |&last| last as usize + 1);
        let (samples, states) = (count(&self.samples), count(&self.states));
        let fits = |level: &Level<'_>| {
            level.classes.len() >= samples
                && (level.states == 1 || level.states >= states)
                && level.depths.len() == level.n_sets().saturating_mul(folds)
                && level.strengths.len() == level.genes.len()
                && level.sums.len() == 2 * level.n_sets() * level.genes.len()
        };
        let has_cells = self.samples.len() == n_cells && self.states.len() == n_cells * folds;
        let has_levels = self.levels.len() <= MOST_LEVELS && self.levels.iter().all(fits);
        Error::unless(has_cells && has_levels, "groups")
    }

    /// Of [`Self::tables`].
    pub(super) fn bytes(&self, genes: usize) -> f64 {
        let of_level = |level: &Level<'_>| {
            level.n_sets() * level.genes.len().min(genes / Row::LEN + 64).min(genes)
        };
        (self.levels.iter().map(of_level).sum::<usize>() * size_of::<SetSums>()) as f64
    }

    /// `placed` are genes with their places.
    pub(super) fn tables(
        &self,
        placed: &[(usize, usize)],
        fold_of: &[u32],
        panels: usize,
    ) -> Tables<'_> {
        let lay_out = |level: &Level<'_>| {
            let find = |&(gene, place): &(usize, usize)| {
                Some((gene, place, level.genes.binary_search(&(gene as u32)).ok()?))
            };
            let mut found: Vec<_> = placed.iter().filter_map(find).collect();
            found.sort_by_key(|&(_, place, _)| place);
            let (mut slots, mut width, sets) = (vec![None; panels], 0, level.n_sets());
            for panel in found.chunk_by(|a, b| a.1 / Row::LEN == b.1 / Row::LEN) {
                slots[panel[0].1 / Row::LEN] = Some(width);
                width += 1;
            }
            let (zero, one) = (Row::default(), Row([1.0; Row::LEN]));
            let mut sums =
                vec![
                    SetSums { observed: zero, expected: zero, strength: one, factor: [one; 2] };
                    sets * width
                ];
            for (gene, place, index) in found {
                let own = &level.sums.as_chunks().0[index * sets..][..sets];
                let depths = &level.depths[fold_of[gene] as usize * sets..][..sets];
                let (slot, lane) = (slots[place / Row::LEN].expect("just given"), place % Row::LEN);
                for (set, (own, scale)) in own.iter().zip(strength::scales(own, depths)).enumerate()
                {
                    let sums = &mut sums[set * width + slot];
                    [sums.observed.0[lane], sums.expected.0[lane]] = own.map(|sum| sum as f32);
                    let strength = scale * level.strengths[index];
                    let factor = strength::factor(*own, strength);
                    sums.strength.0[lane] = strength as f32;
                    [sums.factor[0].0[lane], sums.factor[1].0[lane]] =
                        [factor as f32, factor.recip() as f32];
                }
            }
            let subdivides =
                |at: usize| self.levels.get(at).is_some_and(|other| level.subdivides(other));
            Table { sums, slots, width, subdivides: std::array::from_fn(subdivides) }
        };
        Tables { groups: self, tables: self.levels.iter().map(lay_out).collect() }
    }
}

impl Tables<'_> {
    pub fn apply(&self, fold: usize, cell: usize, strand: Strand<'_>, means: &mut [Mean]) {
        let Groups { samples, states, levels } = self.groups;
        let (sample, state) = (samples[cell], states[fold * samples.len() + cell]);
        let sets =
            std::array::from_fn(|at| levels.get(at).map_or(0, |level| level.set_of(sample, state)));
        apply(&self.tables, sets, strand, means);
    }
}

/// Each level's factor, with the entry left out of it and of the coarser ones that it was fitted after.
#[pulp::with_simd(apply = arch())]
#[inline(always)]
fn apply_with<S: Simd>(
    simd: S,
    tables: &[Table],
    sets: [usize; MOST_LEVELS],
    strand: Strand<'_>,
    means: &mut [Mean],
) {
    for (panel, means) in means.iter_mut().enumerate() {
        let mut found = [None; MOST_LEVELS];
        for ((found, table), set) in found.iter_mut().zip(tables).zip(sets) {
            *found = table.slots[strand.first + panel]
                .map(|slot| (&table.sums[set * table.width + slot], &table.subdivides));
        }
        if found.iter().all(Option::is_none) {
            continue;
        }
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let mut mean = means.mixed.lanes(simd, at);
            let [own, mut own_mean] = strand.weighted(simd, (panel, at), mean);
            // Each level's factor without the entry, over that with it.
            let mut changes = [mean.constant(1.0); MOST_LEVELS];
            for (level, found) in found.iter().enumerate() {
                let Some((sums, subdivides)) = found else { continue };
                let observed = sums.observed.lanes(simd, at);
                let expected = sums.expected.lanes(simd, at);
                let strength = sums.strength.lanes(simd, at);
                let mut rest = (expected - own_mean).max(0.0);
                for earlier in (0..level).filter(|&earlier| subdivides[earlier]) {
                    rest = rest * changes[earlier];
                }
                let without = ((observed - own).max(0.0) + strength) / (rest + strength);
                changes[level] = without * sums.factor[1].lanes(simd, at);
                (own_mean, mean) = (own_mean * sums.factor[0].lanes(simd, at), mean * without);
            }
            mean.store(&mut means.corrected.0, at);
        }
    }
}
