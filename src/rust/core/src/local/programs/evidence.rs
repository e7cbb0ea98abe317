//! What each entry says for a raised mean, in a form that is linear in the non-zero counts.
//!
//! A zero speaks against it, by about its cell's depth times a cost that is kept for each gene and region.
//! So an entry's evidence is a sparse gain less that product, and the gain makes it exact at non-zeros.

use rayon::prelude::*;

use super::members::{Members, Priors};
use crate::local::refit::Sightings;
use crate::local::regions::Region;
use crate::simd::{Lanes, Simd, arch};

/// The rise that is searched for.
pub const FOLD: f32 = 4.0;
/// No one count says more than this, and no gene is taken as closer to Poisson than this shape.
const MOST_EVIDENCE: f32 = 4.0;
const MOST_SHAPE: f32 = 20.0;
/// A gene that is seen in fewer of the cells can say little, and counts as part of one for the priors.
const TELLING_SHARE: f32 = 0.05;
/// Rows per task of a transpose.
const TASK_ROWS: usize = 512;

/// For each entry, the negative binomial's log likelihood ratio of its mean times `folds` against its mean.
#[pulp::with_simd(log_ratios = arch())]
#[inline(always)]
pub fn log_ratios_with<S: Simd>(
    simd: S,
    counts: &[f32],
    means: &[f32],
    shapes: &[f32],
    folds: &[f32],
) -> Vec<f32> {
    let mut ratios = vec![0.0; counts.len()];
    for at in Lanes::<S, f32>::strides(counts.len()) {
        let (count, mean) = (Lanes::load(simd, counts, at), Lanes::load(simd, means, at));
        let shape = Lanes::load(simd, shapes, at).min(MOST_SHAPE).max(1e-3);
        let fold = Lanes::load(simd, folds, at).max(1e-3);
        let spread = (fold.mul_add(mean, shape) / (shape + mean)).ln();
        (count * fold.ln() - (count + shape) * spread).min(MOST_EVIDENCE).store(&mut ratios, at);
    }
    ratios
}

/// The searched cells, region after region.
pub struct Searched {
    /// Of the depth.
    pub shares: Vec<f32>,
    region_of: Vec<u32>,
    /// For each region, its cells and their share of the depth.
    sizes: Vec<(f32, f32)>,
}

impl Searched {
    pub fn new(regions: &[Region], shares: &[f64]) -> Self {
        let mut all = Self { shares: Vec::new(), region_of: Vec::new(), sizes: Vec::new() };
        for (index, Region { cells, searched }) in (0..).zip(regions) {
            let shares = cells.iter().map(|&cell| shares[cell] as f32);
            all.sizes.push((cells.len() as f32, shares.clone().sum()));
            all.shares.extend(shares.take(searched.len()));
            all.region_of.resize(searched.end, index);
        }
        all
    }

    /// The share of the depth that all counted cells have.
    pub fn counted_share(&self) -> f32 {
        self.sizes.iter().map(|size| size.1).sum()
    }
}

pub struct GeneEvidence {
    /// (cell, gain), rising.
    gains: Vec<(u32, f32)>,
    /// For each region.
    costs: Vec<f32>,
}

impl GeneEvidence {
    pub fn new(seen: Sightings, shape: f64, searched: &Searched) -> Self {
        let len = seen.counts.len().max(searched.sizes.len());
        let (shapes, folds) = (vec![shape as f32; len], vec![FOLD; len]);
        let typical: Vec<f32> = seen
            .by_region
            .iter()
            .zip(&searched.sizes)
            .map(|(total, size)| total / size.0)
            .collect();
        let mut costs = log_ratios(&vec![0.0; typical.len()], &typical, &shapes, &folds);
        costs.iter_mut().zip(&searched.sizes).for_each(|(cost, size)| *cost *= -size.0 / size.1);
        let gain = |(&cell, ratio): (&u32, f32)| {
            let region = searched.region_of[cell as usize] as usize;
            (cell, ratio + searched.shares[cell as usize] * costs[region])
        };
        let ratios = log_ratios(&seen.counts, &seen.means, &shapes, &folds);
        Self { gains: seen.cells.iter().zip(ratios).map(gain).collect(), costs }
    }
}

pub struct Evidence<'a> {
    searched: &'a Searched,
    by_gene: Vec<Vec<(u32, f32)>>,
    by_cell: Vec<Vec<(u32, f32)>>,
    /// For each region and each gene.
    costs: Vec<Vec<f32>>,
    pub priors: Priors,
}

impl<'a> Evidence<'a> {
    pub fn new(genes: Vec<GeneEvidence>, searched: &'a Searched) -> Self {
        let of_region = |region: usize| genes.iter().map(|gene| gene.costs[region]).collect();
        let costs = (0..searched.sizes.len()).into_par_iter().map(of_region).collect();
        let by_gene: Vec<_> = genes.into_iter().map(|gene| gene.gains).collect();
        let by_cell = transpose(&by_gene, searched.shares.len());
        let worth =
            |gains: &Vec<_>| (gains.len() as f32 / by_cell.len() as f32 / TELLING_SHARE).min(1.0);
        let priors = Priors::new(by_cell.len() as f32, by_gene.iter().map(worth).sum());
        Self { searched, by_gene, by_cell, costs, priors }
    }

    /// The numbers of genes and of cells.
    pub fn size(&self) -> (usize, usize) {
        (self.by_gene.len(), self.by_cell.len())
    }

    fn costs_of(&self, cell: usize) -> &[f32] {
        &self.costs[self.searched.region_of[cell] as usize]
    }

    /// The (gene, evidence) of a cell's non-zero counts that is above `least`.
    pub fn strong_in(&self, cell: usize, least: f32) -> impl Iterator<Item = (u32, f32)> {
        let (share, costs) = (self.searched.shares[cell], self.costs_of(cell));
        let gains = self.by_cell[cell].iter().filter(move |&&(_, gain)| gain > least);
        let net = gains.map(move |&(gene, gain)| (gene, gain - share * costs[gene as usize]));
        net.filter(move |&(_, evidence)| evidence > least)
    }

    /// For each gene, its evidence summed over `cells`.
    pub fn of_genes(&self, cells: &Members) -> Vec<f32> {
        let (mut sums, Searched { shares, region_of, .. }) =
            (vec![0.0; self.by_gene.len()], self.searched);
        for cells in cells.0.chunk_by(|a, b| region_of[a.index] == region_of[b.index]) {
            let depth: f32 = cells.iter().map(|cell| cell.share * shares[cell.index]).sum();
            let costs = self.costs_of(cells[0].index);
            sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum -= depth * cost);
        }
        add_gains(&mut sums, &self.by_cell, cells);
        sums
    }

    /// For each cell, its evidence summed over `genes`.
    pub fn of_cells(&self, genes: &Members) -> Vec<f32> {
        let cost =
            |costs: &Vec<f32>| genes.0.iter().map(|gene| gene.share * costs[gene.index]).sum();
        let costs: Vec<f32> = self.costs.iter().map(cost).collect();
        let cells = self.searched.shares.iter().zip(&self.searched.region_of);
        let mut sums: Vec<f32> =
            cells.map(|(share, &region)| -share * costs[region as usize]).collect();
        add_gains(&mut sums, &self.by_gene, genes);
        sums
    }
}

/// Of sparse rows whose (column, value) pairs rise, and lie within `width`.
pub fn transpose(rows: &[Vec<(u32, f32)>], width: usize) -> Vec<Vec<(u32, f32)>> {
    let mut turned = vec![Vec::new(); width];
    turned.par_chunks_mut(TASK_ROWS).enumerate().for_each(|(task, turned)| {
        let first = task * TASK_ROWS;
        for (row, entries) in (0..).zip(rows) {
            let start = entries.partition_point(|&(column, _)| (column as usize) < first);
            for &(column, value) in &entries[start..] {
                let Some(turned) = turned.get_mut(column as usize - first) else { break };
                turned.push((row, value));
            }
        }
        turned.iter_mut().for_each(Vec::shrink_to_fit);
    });
    turned
}

fn add_gains(sums: &mut [f32], gains: &[Vec<(u32, f32)>], members: &Members) {
    for member in &members.0 {
        for &(other, gain) in &gains[member.index] {
            sums[other as usize] += member.share * gain;
        }
    }
}
