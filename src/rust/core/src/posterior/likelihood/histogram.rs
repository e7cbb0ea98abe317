//! How often each gene has each count: all that the likelihood's gamma functions depend on.
//!
//! A gene's *levels* number the counts that it may have: 0, 1, 2, ... up to its largest or to
//! [`SMALL`], and then each larger count that occurs.

use std::collections::BTreeMap;

use statrs::function::factorial::ln_factorial;
use statrs::function::gamma::ln_gamma;

use crate::counts::{Counts, scan};
use crate::simd::gamma::{DIGAMMA, LN_GAMMA, TRIGAMMA};
use crate::simd::{Lanes, MAX_LANES, Simd, strides};
use crate::{Progress, Result};

/// Up to this count Γ(r + u) / Γ(r) is multiplied out. From here on Stirling's series is exact to
/// double precision for any r.
pub const SMALL: usize = 16;

const STEPS: [f64; SMALL] = {
    let mut steps = [0.0; SMALL];
    let mut step = 0;
    while step < SMALL {
        steps[step] = step as f64;
        step += 1;
    }
    steps
};

#[derive(Debug, Clone)]
pub struct Histogram {
    pub gene: usize,
    /// The sum of the gene's counts.
    pub total: f64,
    /// The sum of ln(u!).
    pub ln_factorials: f64,
    /// The number of cells whose count exceeds 0, 1, 2, ..., until there is none or `SMALL` is met.
    exceeding: Vec<f64>,
    /// The distinct counts above `SMALL` and their numbers of cells, then `SMALL` itself with minus
    /// the sum of those, so that one loop gives every ln Γ(r + u) - ln Γ(r + SMALL).
    large: Vec<f64>,
    large_cells: Vec<f64>,
}

/// The histograms of the genes that `wanted(gene, is_empty)` picks. Counts must be whole, and
/// the cells' `weights` positive.
pub fn histograms(
    counts: &dyn Counts,
    weights: &[f64],
    wanted: impl Fn(usize, bool) -> bool,
    progress: Progress<'_>,
) -> Result<Vec<Histogram>> {
    #[derive(Clone, Default)]
    struct Bins {
        small: [f64; SMALL + 1],
        large: BTreeMap<u64, f64>,
    }
    let mut bins = vec![Bins::default(); counts.n_genes()];
    scan::by_gene(counts, &mut bins, progress, |cell, entries, first_gene, bins| {
        let weight = weights[cell];
        for (gene, value) in entries.iter() {
            let bins = &mut bins[gene - first_gene];
            match bins.small.get_mut(value as u32 as usize) {
                Some(cells) => *cells += weight,
                None => *bins.large.entry(value as u64).or_default() += weight,
            }
        }
    })?;
    let is_empty =
        |bins: &Bins| bins.large.is_empty() && bins.small[1..].iter().all(|&cells| cells == 0.0);
    let picked = bins.iter().enumerate().filter(|(gene, bins)| wanted(*gene, is_empty(bins)));
    Ok(picked.map(|(gene, bins)| Histogram::new(gene, &bins.small, &bins.large)).collect())
}

impl Histogram {
    fn new(gene: usize, small: &[f64; SMALL + 1], large: &BTreeMap<u64, f64>) -> Self {
        let (mut total, mut ln_factorials) = (0.0, 0.0);
        let seen =
            (0..).zip(small).skip(1).chain(large.iter().map(|(&count, cells)| (count, cells)));
        for (count, cells) in seen.filter(|&(_, &cells)| cells > 0.0) {
            total += cells * count as f64;
            ln_factorials += if count > 1 { cells * ln_factorial(count) } else { 0.0 };
        }
        let all_large: f64 = large.values().sum();
        let (mut exceeding, mut above) = (Vec::with_capacity(MAX_LANES), all_large);
        for cells in small[1..].iter().rev() {
            above += cells;
            if above > 0.0 {
                exceeding.push(above);
            }
        }
        exceeding.reverse();
        let (mut large, mut large_cells): (Vec<f64>, Vec<f64>) =
            large.iter().map(|(&count, &cells)| (count as f64, cells)).unzip();
        if !large.is_empty() {
            large.push(SMALL as f64);
            large_cells.push(-all_large);
        }
        Self { gene, total, ln_factorials, exceeding, large, large_cells }
    }

    /// The number of levels from 1 to [`SMALL`].
    #[inline(always)]
    pub fn small_levels(&self) -> usize {
        self.exceeding.len()
    }

    /// The counts of the levels after those.
    #[inline(always)]
    pub fn large_counts(&self) -> &[f64] {
        &self.large[..self.large.len().saturating_sub(1)]
    }

    pub fn levels(&self) -> usize {
        1 + self.small_levels() + self.large_counts().len()
    }

    /// For a count that the gene has.
    #[inline(always)]
    pub fn level_of(&self, count: f64) -> usize {
        match count as u32 as usize {
            small @ ..=SMALL => small,
            _ => SMALL + 1 + self.large_counts().partition_point(|&other| other < count),
        }
    }

    /// For each level, ln Γ(r + u) - ln Γ(r) - ln u! + u `per_molecule`.
    pub fn gamma_terms(&self, shape: f64, per_molecule: f64) -> Vec<f64> {
        let mut terms = Vec::with_capacity(self.levels());
        terms.push(0.0);
        for (below, step) in STEPS[..self.small_levels()].iter().enumerate() {
            terms.push(terms[below] + ((shape + step) / (step + 1.0)).ln() + per_molecule);
        }
        terms.extend(self.large_counts().iter().map(|count| {
            ln_gamma(shape + count) - ln_gamma(shape) - ln_gamma(count + 1.0) + count * per_molecule
        }));
        terms
    }

    /// The sum over cells of ln Γ(r + u) - ln Γ(r), and its first two derivatives in r.
    #[inline(always)]
    pub fn rising_factorials<S: Simd>(&self, simd: S, shape: f64) -> [f64; 3] {
        let [mut value, mut first, mut second] = [Lanes::splat(simd, 0.0); 3];
        for at in strides::<S>(self.exceeding.len()) {
            let (cells, x) =
                (Lanes::load(simd, &self.exceeding, at), Lanes::load(simd, &STEPS, at) + shape);
            let inverse = 1.0 / x;
            value += cells * x.ln();
            first += cells * inverse;
            second += -cells * inverse * inverse;
        }
        for at in strides::<S>(self.large.len()) {
            let cells = Lanes::load(simd, &self.large_cells, at);
            let x = Lanes::load(simd, &self.large, at).max(SMALL as f64) + shape;
            let (ln, inverse) = (x.ln(), 1.0 / x);
            let square = inverse * inverse;
            value += cells * ((x - 0.5) * ln - x + inverse * square.polynomial(&LN_GAMMA));
            first += cells * (ln - inverse * 0.5 - square * square.polynomial(&DIGAMMA));
            second += cells * (inverse + square * (inverse * square.polynomial(&TRIGAMMA) + 0.5));
        }
        [value.sum(), first.sum(), second.sum()]
    }
}
