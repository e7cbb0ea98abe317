//! Grows the seeds into candidates.

use rayon::prelude::*;

use super::evidence::Evidence;
use super::members::{Candidate, Members, best_distinct};
use super::seeds::seeds;
use super::{LEAST_SCORE, MOST_GENES, MOST_PROGRAMS};
use crate::{Progress, Result};

const ROUNDS: usize = 7;
/// From the second round on the better half goes on, down to this many.
const LEAST_KEPT: usize = 40;
/// So many cells are enough to tell a program's genes.
const MOST_CELLS: usize = 100;

/// The best first. Their genes are positions in the evidence.
pub fn search(evidence: &Evidence<'_>, progress: Progress<'_>) -> Result<Vec<Candidate>> {
    let start = |cells| Candidate { cells, ..Candidate::default() };
    let mut candidates: Vec<_> = seeds(evidence, progress)?.into_iter().map(start).collect();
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

fn improve(evidence: &Evidence<'_>, candidate: Candidate) -> Candidate {
    let (priors, sums) =
        (evidence.priors, evidence.of_genes(&candidate.cells.likeliest(MOST_CELLS)));
    let genes = Members::of(sums.into_iter().map(|sum| sum + priors.gene)).likeliest(MOST_GENES);
    let cells = Members::of(evidence.of_cells(&genes).into_iter().map(|sum| sum + priors.cell));
    Candidate::new(cells, genes, priors)
}
