//! Grows candidates from a fixed number of seeds, so the cost is linear in the cells.

use rayon::prelude::*;

use super::evidence::Evidence;
use super::members::{Candidate, Member, Members, best_distinct};
use super::{LEAST_SCORE, MOST_GENES, MOST_PROGRAMS};
use crate::{Progress, Result};

const SEEDS: usize = 1000;
/// A seed's partners are sought by its best genes with more evidence than this, which no single molecule has.
const STRONG: f32 = 1.5;
const SEED_GENES: usize = 40;
const PARTNERS: usize = 10;
const ROUNDS: usize = 12;
/// From the second round on the better half goes on, down to this many.
const LEAST_KEPT: usize = 60;
/// So many cells are enough to tell a program's genes.
const MOST_CELLS: usize = 100;

/// The best first. Their genes are positions in the evidence.
pub fn search(evidence: &Evidence<'_>, progress: Progress<'_>) -> Result<Vec<Candidate>> {
    let start = |seed: &Member| progress.check().map(|()| partners(evidence, seed.index));
    let mut candidates = seeds(evidence).0.par_iter().map(start).collect::<Result<Vec<_>>>()?;
    let mut most = candidates.len();
    for round in 0..ROUNDS {
        let improve = |candidate| progress.check().map(|()| improve(evidence, candidate));
        candidates = candidates.into_par_iter().map(improve).collect::<Result<_>>()?;
        candidates.retain(|candidate| !candidate.cells.0.is_empty());
        if round > 0 {
            most = LEAST_KEPT.max(most / 2);
            candidates = best_distinct(candidates, most, |candidate| candidate);
        }
        progress.advance(1.0 / ROUNDS as f64)?;
    }
    candidates.retain(|candidate| candidate.net_score() > LEAST_SCORE);
    candidates.truncate(MOST_PROGRAMS);
    Ok(candidates)
}

/// The `most` whose first figure is furthest above its usual share of the second, as for Poisson counts.
fn most_above(pairs: &[(f32, f32)], most: usize) -> Members {
    let (found, expected) =
        pairs.iter().fold((0.0, 1e-30), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let (rate, floor) = (found / expected, 0.3 * expected / pairs.len() as f32);
    let member = |(index, &(found, expected)): (usize, &(f32, f32))| Member {
        index,
        odds: (found - rate * expected) / (expected + floor).sqrt(),
        share: 0.5,
    };
    Members(pairs.iter().enumerate().map(member).collect()).likeliest(most)
}

/// The cells with the most strong evidence for their depth.
fn seeds(evidence: &Evidence<'_>) -> Members {
    let of_cell = |(cell, &share): (usize, &f32)| {
        (evidence.strong_in(cell, STRONG).map(|(_, evidence)| evidence).sum(), share)
    };
    most_above(&evidence.shares().par_iter().enumerate().map(of_cell).collect::<Vec<_>>(), SEEDS)
}

/// The cells that share most of the seed's strong evidence, itself among them.
fn partners(evidence: &Evidence<'_>, seed: usize) -> Candidate {
    let strong = evidence.strong_in(seed, STRONG);
    let genes = strong.map(|(gene, odds)| Member::new(gene, odds + evidence.priors.gene)).collect();
    let pairs: Vec<_> = evidence.of_cells(&Members(genes).likeliest(SEED_GENES)).collect();
    Candidate { cells: most_above(&pairs, PARTNERS), ..Candidate::default() }
}

fn improve(evidence: &Evidence<'_>, candidate: Candidate) -> Candidate {
    let (priors, sums) =
        (evidence.priors, evidence.of_genes(&candidate.cells.likeliest(MOST_CELLS)));
    let genes = Members::of(sums.into_iter().map(|sum| sum + priors.gene)).likeliest(MOST_GENES);
    let odds = evidence.of_cells(&genes).map(|(gain, cost)| gain - cost + priors.cell);
    Candidate::new(Members::of(odds), genes, priors)
}
