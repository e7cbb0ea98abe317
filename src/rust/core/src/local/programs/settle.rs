//! Judges the candidates again, on exact evidence from all cells, and raises the entries of those that hold.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::evidence::{FOLD, log_ratios};
use super::members::{Candidate, Members, Priors, best_distinct};
use super::{Found, LEAST_SCORE, MOST_GENES, MOST_PROGRAMS, Program, Raises};
use crate::graph::tour;
use crate::local::bins::{MOST_POOLED, pooled_entries};
use crate::local::estimates::SLAB_GENES;
use crate::local::prior::Prior;
use crate::local::tasks::{BLOCK_CELLS, in_order};
use crate::output::GeneSelection;
use crate::simd::Row;
use crate::{Progress, Result};

const _: () = assert!(MOST_PROGRAMS * MOST_GENES <= SLAB_GENES);

/// A cell with less evidence for a program cannot become a member.
const LEAST_EVIDENCE: f32 = 2.0;
const ROUNDS: usize = 3;
/// The program's fold counts for this many of a gene's own molecules.
const POOLED_MOLECULES: f32 = 4.0;
/// With fewer cells, each could be raised only by one other.
const LEAST_CELLS: usize = 3;

/// A cell that may be a member, at the candidate's genes.
struct Suspect {
    cell: usize,
    counts: Vec<f32>,
    means: Vec<f32>,
}

struct Settled {
    candidate: Candidate,
    fold: f32,
    /// (gene, observed, expected) over the members.
    totals: Vec<(usize, f32, f32)>,
    /// (cell, gene, probability, fold), neither of which rests on the entry.
    entries: Vec<(usize, usize, f32, f32)>,
}

pub fn settle(
    prior: &Prior<'_, '_>,
    mut candidates: &[Candidate],
    priors: Priors,
    progress: Progress<'_>,
) -> Result<Found> {
    let (around, total) = (&prior.neighborhoods, candidates.len() as f64);
    let load = |candidate: &Candidate| -> f64 {
        let totals = candidate.genes.0.iter().map(|gene| around.slopes[[gene.index, 0]]);
        totals.map(|total| pooled_entries(total, around.shares.len() as f64)).sum()
    };
    let mut settled = Vec::new();
    while !candidates.is_empty() {
        let mut pooled = 0.0;
        let fit = candidates.iter().take_while(|&candidate| {
            pooled += load(candidate);
            pooled < MOST_POOLED
        });
        let some = candidates.split_off(..fit.count().max(1)).expect("within the length");
        let suspects = suspects(prior, some, progress.part(some.len() as f64 / total))?;
        let refined = some
            .par_iter()
            .zip(suspects)
            .filter_map(|(candidate, suspects)| refine(prior, &candidate.genes, &suspects, priors));
        settled.par_extend(refined);
    }
    Ok(found(prior, best_distinct(settled, MOST_PROGRAMS, |settled| &settled.candidate)))
}

/// For each candidate, by rising cell.
fn suspects(
    prior: &Prior<'_, '_>,
    candidates: &[Candidate],
    progress: Progress<'_>,
) -> Result<Vec<Vec<Suspect>>> {
    let mut genes: Vec<usize> =
        candidates.iter().flat_map(|one| &one.genes.0).map(|gene| gene.index).collect();
    genes.sort_unstable();
    genes.dedup();
    let cells = tour(prior.neighborhoods.folds[0].near)?;
    let prepared = prior.prepare(&GeneSelection::new(&genes), &cells, progress.uncounted())?;
    let (places, width) = (&prepared.slab.places, prepared.slab.n_panels() * Row::LEN);
    let (mut shapes, folds) = (vec![1.0; width], vec![FOLD; width]);
    genes.iter().zip(places).for_each(|(&gene, &place)| shapes[place] = prior.shapes[gene] as f32);
    let placed = |candidate: &Candidate| -> Vec<(usize, f32)> {
        let place = |gene: usize| places[genes.binary_search(&gene).expect("listed above")];
        candidate.genes.0.iter().map(|gene| (place(gene.index), gene.share)).collect()
    };
    let placed: Vec<_> = candidates.iter().map(placed).collect();

    let of_block = |block: &&[usize]| {
        let (mut rows, mut found) =
            (vec![[vec![0.0; width], vec![0.0; width]]; block.len()], Vec::new());
        prepared.visit(block, |position, strand, means| {
            for ((index, panel), means) in (strand.first..).zip(strand.panels).zip(means) {
                for (row, values) in rows[position].iter_mut().zip([panel.counts, means.corrected])
                {
                    row.as_chunks_mut().0[index] = values.0;
                }
            }
        })?;
        for (&cell, [counts, means]) in block.iter().zip(&rows) {
            let ratios = log_ratios(counts, means, &shapes, &folds);
            for (index, genes) in placed.iter().enumerate() {
                if genes.iter().map(|&(place, share)| share * ratios[place]).sum::<f32>()
                    > LEAST_EVIDENCE
                {
                    let pick = |row: &[f32]| genes.iter().map(|&(place, _)| row[place]).collect();
                    found.push((index, Suspect { cell, counts: pick(counts), means: pick(means) }));
                }
            }
        }
        Ok(found)
    };
    let mut all: Vec<Vec<Suspect>> = candidates.iter().map(|_| Vec::new()).collect();
    let blocks: Vec<_> = cells.chunks(BLOCK_CELLS).collect();
    in_order(&blocks, progress, of_block, |_, found| {
        found.into_iter().for_each(|(index, suspect)| all[index].push(suspect));
    })?;
    all.iter_mut().for_each(|suspects| suspects.sort_by_key(|suspect| suspect.cell));
    Ok(all)
}

/// Until its end, members are positions among the `suspects` and the `proposed` genes.
fn refine(
    prior: &Prior<'_, '_>,
    proposed: &Members,
    suspects: &[Suspect],
    priors: Priors,
) -> Option<Settled> {
    let shapes: Vec<f32> = proposed.0.iter().map(|gene| prior.shapes[gene.index] as f32).collect();
    let ratios_at = |folds: &[f32]| -> Vec<Vec<f32>> {
        suspects.iter().map(|one| log_ratios(&one.counts, &one.means, &shapes, folds)).collect()
    };
    let cells_of = |ratios: &[Vec<f32>], genes: &Members| {
        let sum =
            |row: &Vec<f32>| genes.0.iter().map(|gene| gene.share * row[gene.index]).sum::<f32>();
        Members::of(ratios.iter().map(|row| sum(row) + priors.cell))
    };
    let sum_over = |cells: &Members, value: &dyn Fn(usize) -> f32| -> f32 {
        cells.0.iter().map(|cell| cell.share * value(cell.index)).sum()
    };
    let searched = ratios_at(&vec![FOLD; shapes.len()]);
    let mut genes = Members::of(proposed.0.iter().map(|gene| gene.odds));
    for _ in 0..ROUNDS {
        let cells = cells_of(&searched, &genes);
        let odds = |gene: usize| sum_over(&cells, &|cell| searched[cell][gene]) + priors.gene;
        genes = Members::of((0..shapes.len()).map(odds));
    }
    let judged = Candidate::new(cells_of(&searched, &genes), genes, priors);
    let (score, Candidate { mut cells, mut genes, .. }) = (judged.net_score(), judged);

    // A cell's zeros say more against a larger rise, so the cells are judged again at each gene's own.
    let totals_of = |cells: &Members| {
        let total = |gene: usize| {
            [
                sum_over(cells, &|cell| suspects[cell].counts[gene]),
                sum_over(cells, &|cell| suspects[cell].means[gene]),
            ]
        };
        let totals: Vec<[f32; 2]> = (0..shapes.len()).map(total).collect();
        let fold = sum_over(&genes, &|gene| totals[gene][0])
            / sum_over(&genes, &|gene| totals[gene][1]).max(1e-6);
        (totals, fold.max(1.0))
    };
    let fold_of = |[observed, expected]: [f32; 2], fold: f32| {
        (observed.max(0.0) + POOLED_MOLECULES) / (expected.max(0.0) + POOLED_MOLECULES / fold)
    };
    let (totals, fold) = totals_of(&cells);
    let fitted = ratios_at(&totals.into_iter().map(|sums| fold_of(sums, fold)).collect::<Vec<_>>());
    cells = cells_of(&fitted, &genes);
    if score <= LEAST_SCORE || cells.listed().len() < LEAST_CELLS || genes.listed().is_empty() {
        return None;
    }
    let (totals, fold) = totals_of(&cells);

    let mut entries = Vec::new();
    for (cell, gene) in cells.0.iter().flat_map(|cell| genes.0.iter().map(move |gene| (cell, gene)))
    {
        let (suspect, at, [observed, expected]) =
            (&suspects[cell.index], gene.index, totals[gene.index]);
        let probability = cell.without(gene.share * fitted[cell.index][at])
            * gene.without(cell.share * searched[cell.index][at]);
        if probability > 0.0 {
            let others = [
                observed - cell.share * suspect.counts[at],
                expected - cell.share * suspect.means[at],
            ];
            entries.push((suspect.cell, proposed.0[at].index, probability, fold_of(others, fold)));
        }
    }
    let totals = genes.0.iter().map(|gene| {
        let [observed, expected] = totals[gene.index].map(|sum| gene.share * sum);
        (proposed.0[gene.index].index, observed, expected)
    });
    let totals = totals.collect();
    cells.0.iter_mut().for_each(|cell| cell.index = suspects[cell.index].cell);
    genes.0.iter_mut().for_each(|gene| gene.index = proposed.0[gene.index].index);
    Some(Settled { candidate: Candidate { cells, genes, score }, fold, totals, entries })
}

fn found(prior: &Prior<'_, '_>, settled: Vec<Settled>) -> Found {
    // The cells outside a program share what is left of a gene's molecules.
    let mut factors: BTreeMap<usize, f64> = BTreeMap::new();
    for &(gene, observed, expected) in settled.iter().flat_map(|one| &one.totals) {
        let rest = |within: f32| {
            (prior.neighborhoods.slopes[[gene, 0]] - f64::from(within)).max(0.0)
                + f64::from(POOLED_MOLECULES)
        };
        let factor = factors.entry(gene).or_insert(1.0);
        *factor = factor.min(rest(observed) / rest(expected));
    }
    let mut raises: BTreeMap<(u32, u32), f64> = BTreeMap::new();
    for &(cell, gene, probability, fold) in settled.iter().flat_map(|one| &one.entries) {
        let raise = 1.0 + f64::from(probability) * (f64::from(fold) / factors[&gene] - 1.0);
        raises
            .entry((cell as u32, gene as u32))
            .and_modify(|most| *most = most.max(raise))
            .or_insert(raise);
    }
    let ((cells, genes), raises): ((Vec<_>, Vec<_>), Vec<_>) = raises.into_iter().collect();
    let program = |Settled { candidate, fold, .. }| Program {
        score: candidate.score.into(),
        fold: fold.into(),
        cells: candidate.cells.listed(),
        genes: candidate.genes.listed(),
    };
    Found {
        programs: settled.into_iter().map(program).collect(),
        raises: Raises { cells: cells.into(), genes: genes.into(), factors: raises.into() },
        factors: factors.into_iter().collect(),
    }
}
