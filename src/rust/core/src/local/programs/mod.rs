//! Rare programs: a few cells that raise a few genes together, which a PCA cannot tell from noise.
//!
//! Each cell and each gene is in a program or not, and an entry that is in it both ways has a raised mean.
//! Mean-field updates alternate between the two, from many seeds. A program's score is the variational
//! bound on its log Bayes factor, less a constant. The priors expect the same number of members whatever
//! the size of the data, so scores without a program do not grow with it.

mod evidence;
mod members;
mod search;
mod seeds;
mod settle;

use std::borrow::Cow;

pub(super) use evidence::{GeneEvidence, Searched};

use super::prior::Prior;
use crate::{Error, Progress, Result};

/// The best scores in shuffled counts stay below this.
const LEAST_SCORE: f32 = 20.0;
const MOST_PROGRAMS: usize = 30;
/// Of one program. Types with more markers than this show in the PCA.
pub(super) const MOST_GENES: usize = 100;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub score: f64,
    /// The observed over the expected molecules.
    pub fold: f64,
    /// Both are those that are more likely in it than not, the likeliest first.
    pub cells: Vec<usize>,
    pub genes: Vec<usize>,
}

/// What programs multiply the prior means of some entries by.
#[derive(Default, PartialEq)]
pub struct Raises<'a> {
    pub cells: Cow<'a, [u32]>,
    pub genes: Cow<'a, [u32]>,
    pub factors: Cow<'a, [f64]>,
}

impl Raises<'_> {
    pub(super) fn check(&self, n_genes: usize) -> Result<()> {
        let are_alike = [self.cells.len(), self.genes.len()] == [self.factors.len(); 2];
        Error::unless(
            are_alike && self.genes.iter().all(|&gene| (gene as usize) < n_genes),
            "raises",
        )
    }

    /// (cell, place, factor) for the `placed` genes, in order; for the first place of a repeated one.
    pub(super) fn among(
        &self,
        placed: &[(usize, usize)],
        n_genes: usize,
    ) -> Vec<(usize, usize, f32)> {
        let mut place_of = vec![None; n_genes];
        placed.iter().rev().for_each(|&(gene, place)| place_of[gene] = Some(place));
        let entries = self.cells.iter().zip(&*self.genes).zip(&*self.factors);
        let placed = entries.filter_map(|((&cell, &gene), &factor)| {
            Some((cell as usize, place_of[gene as usize]?, factor as f32))
        });
        let mut placed: Vec<_> = placed.collect();
        placed.sort_by_key(|&(cell, place, _)| (cell, place));
        placed
    }
}

pub(super) struct Found {
    /// The best first.
    pub programs: Vec<Program>,
    pub raises: Raises<'static>,
    /// (gene, factor): what keeps the gene's total.
    pub factors: Vec<(usize, f64)>,
}

/// `prior` has no raises yet, and `evidence` is that of each of `genes`.
pub(super) fn find_programs(
    prior: &Prior<'_, '_>,
    (genes, evidence): (&[usize], Vec<GeneEvidence>),
    searched: &Searched,
    progress: Progress<'_>,
) -> Result<Found> {
    let evidence = evidence::Evidence::new(evidence, searched);
    let priors = evidence.priors;
    let mut candidates = search::search(&evidence, progress.part(0.7))?;
    drop(evidence);
    for member in candidates.iter_mut().flat_map(|candidate| &mut candidate.genes.0) {
        member.index = genes[member.index];
    }
    settle::settle(prior, &candidates, priors, progress.part(0.3))
}
