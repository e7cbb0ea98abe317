//! Where the search starts: small sets of cells that share unusual counts.
//!
//! Few counts say much for a program, so every cell can look for partners through those alone.

use rayon::prelude::*;

use super::evidence::{Evidence, transpose};
use super::members::{Member, Members};
use crate::{Progress, Result};

const SEEDS: usize = 240;
/// The evidence of an unusual count, which no single molecule has. Pairs of them grow with the square of
/// the cells, so beyond a few it takes more.
const STRONG: (f32, f32) = (1.5, 1.8);
const FEW_CELLS: usize = 5000;
/// The chance that a member's strong count is one of its program's.
const IN_PROGRAM: f32 = 0.2;
/// A cell and its partners.
const SET_CELLS: usize = 12;
/// A gene speaks for a set as far as the log likelihood ratio of its strong counts is above this.
const LEAST_SURPRISE: f32 = 3.0;
/// A cell that is in this many seeds starts no other, so that no one program takes them all.
const MOST_USES: u8 = 2;

struct Strong {
    /// (gene, weight)
    by_cell: Vec<Vec<(u32, f32)>>,
    by_gene: Vec<Vec<(u32, f32)>>,
    /// Each cell's share of all weight, and each gene's weight.
    loads: (Vec<f32>, Vec<f32>),
}

/// The likeliest first.
pub fn seeds(evidence: &Evidence<'_>, progress: Progress<'_>) -> Result<Vec<Members>> {
    let (n_genes, n_cells) = evidence.size();
    let weigh = |(gene, evidence): (u32, f32)| (gene, (IN_PROGRAM * evidence.exp_m1()).ln_1p());
    let least = if n_cells <= FEW_CELLS { STRONG.0 } else { STRONG.1 };
    let of_cell = |cell| evidence.strong_in(cell, least).map(weigh).collect();
    let by_cell: Vec<Vec<_>> = (0..n_cells).into_par_iter().map(of_cell).collect();
    let by_gene = transpose(&by_cell, n_genes);
    let sums = |rows: &[Vec<(u32, f32)>]| -> Vec<f32> {
        rows.iter().map(|row| row.iter().map(|entry| entry.1).sum()).collect()
    };
    let (mut of_cells, of_genes) = (sums(&by_cell), sums(&by_gene));
    let total: f32 = of_genes.iter().sum();
    of_cells.iter_mut().for_each(|load| *load /= total.max(1.0));
    let strong = Strong { by_cell, by_gene, loads: (of_cells, of_genes) };

    let start = |shared: &mut Vec<f32>, cell: usize| {
        let set = strong.partners(cell, shared);
        progress.check().map(|()| (strong.surprise(&set), cell, set))
    };
    let sets = (0..n_cells).into_par_iter().map_init(|| vec![0.0; n_cells], start);
    let mut sets = sets.collect::<Result<Vec<_>>>()?;
    sets.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut uses = vec![0u8; n_cells];
    let fresh = sets.into_iter().filter_map(|(_, cell, set)| {
        (uses[cell] < MOST_USES).then(|| {
            set.0.iter().for_each(|cell| uses[cell.index] = uses[cell.index].saturating_add(1));
            set
        })
    });
    Ok(fresh.take(SEEDS).collect())
}

impl Strong {
    /// The cells that share most with this one beyond chance, itself among them. `shared` must be zeros,
    /// and is left so.
    fn partners(&self, cell: usize, shared: &mut [f32]) -> Members {
        let mut reach = 0.0;
        for &(gene, _) in &self.by_cell[cell] {
            reach += self.loads.1[gene as usize];
            for &(other, weight) in &self.by_gene[gene as usize] {
                shared[other as usize] += weight;
            }
        }
        let mut found = Vec::new();
        for (index, (shared, load)) in shared.iter_mut().zip(&self.loads.0).enumerate() {
            let (shared, expected) = (std::mem::take(shared), reach * load);
            // Most cells fall short of this, which is about two counts beyond chance.
            if shared > expected + 2.0 {
                found.push(Member {
                    index,
                    odds: (shared - expected) / (expected + 1.0).sqrt(),
                    share: 1.0,
                });
            }
        }
        Members(found).likeliest(SET_CELLS)
    }

    /// How far the set's strong counts gather in a few genes.
    fn surprise(&self, set: &Members) -> f32 {
        let load: f32 = set.0.iter().map(|cell| self.loads.0[cell.index]).sum();
        let entries = set.0.iter().flat_map(|cell| &self.by_cell[cell.index]);
        let mut genes: Vec<u32> = entries.map(|entry| entry.0).collect();
        genes.sort_unstable();
        let of_gene = |hits: &[u32]| {
            let (found, expected) =
                (hits.len() as f32, load * self.by_gene[hits[0] as usize].len() as f32);
            (found * (found / expected).ln() - found + expected - LEAST_SURPRISE).max(0.0)
        };
        genes.chunk_by(|a, b| a == b).filter(|hits| hits.len() > 2).map(of_gene).sum()
    }
}
