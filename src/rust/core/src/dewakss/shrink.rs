//! Smoothed counts, drawn towards their gene's mean where the neighbours hold few molecules.
//!
//! An average over a few shallow cells is often zero, which the next molecule refutes. So it is
//! taken as a Poisson count under a gamma prior, which is as wide as the gene varies between cells.

use crate::counts::{Counts, scan};
use crate::graph::GraphView;
use crate::output::{Adjustment, ColumnChange, GeneSelection};
use crate::simd::{Simd, arch};
use crate::{Error, Progress, Result};

/// Of a gene's counts times their cells' factors.
#[derive(Debug, Clone, Copy)]
pub struct GeneSpread {
    pub mean: f64,
    /// The squared coefficient of variation beyond Poisson noise. Chance can make it negative.
    pub variation: f64,
}

/// By the method of moments, in which deeper cells weigh more.
pub fn gene_spreads(
    counts: &dyn Counts,
    factors: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<GeneSpread>> {
    Error::unless(factors.len() == counts.n_cells(), "factors")?;
    let mut sums = vec![[0.0; 3]; counts.n_genes()];
    scan::by_gene(counts, &mut sums, progress, |cell, entries, first_gene, sums| {
        let depth = factors[cell].recip();
        for (gene, count) in entries.iter() {
            let [total, squares, products] = &mut sums[gene - first_gene];
            *total += count;
            *squares += count * count;
            *products += count * depth;
        }
    })?;
    let moment = |power| factors.iter().map(|factor| factor.powi(power)).sum::<f64>();
    let (depths, squared_depths) = (moment(-1), moment(-2));
    let spread = |[total, squares, products]: [f64; 3]| {
        let mean = total / depths;
        let expected = mean * mean * squared_depths;
        let excess = squares - 2.0 * mean * products + expected - total;
        GeneSpread { mean, variation: if expected > 0.0 { excess / expected } else { 0.0 } }
    };
    Ok(sums.into_iter().map(spread).collect())
}

/// The gamma prior of every gene, in one block of cells.
#[derive(Debug, Clone, Copy)]
pub struct Prior<'a> {
    pub means: &'a [f64],
    pub shapes: &'a [f64],
}

/// For the columns of a [`crate::graph::Smoother`] that are back at each cell's own depth.
pub struct Shrinkage<'a> {
    pub graph: GraphView<'a>,
    pub factors: &'a [f64],
    pub priors: Vec<Prior<'a>>,
    /// Each cell's prior, if there are several.
    pub block_of: Option<&'a [u32]>,
}

impl Adjustment for Shrinkage<'_> {
    fn prepare(&self, genes: &GeneSelection) -> Result<ColumnChange<'_>> {
        let n_cells = self.factors.len();
        let is_of_cells = self.block_of.is_none_or(|blocks| blocks.len() == n_cells);
        Error::unless(self.graph.n_cells() == n_cells && is_of_cells, "blockOf")?;
        let needed = genes.genes().iter().max().map_or(0, |last| last + 1);
        let pick = |Prior { means, shapes }: &Prior<'_>| {
            Error::unless(means.len().min(shapes.len()) >= needed, "priors")?;
            Ok((genes.pick(means), genes.pick(shapes)))
        };
        let priors = self.priors.iter().map(pick).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |cell, column| {
            let block = self.block_of.map_or(0, |blocks| blocks[cell] as usize);
            let (means, shapes) = priors.get(block).ok_or(Error::Invalid("blockOf"))?;
            let neighbors = self.graph.of(cell)?;
            let noise =
                neighbors.iter().map(|(other, weight)| weight * weight * self.factors[other]);
            shrink(column, Prior { means, shapes }, noise.sum(), self.factors[cell]);
            Ok(())
        }))
    }
}

/// The average's Poisson variance is `noise` times its mean.
#[pulp::with_simd(shrink = arch())]
#[inline(always)]
fn shrink_with<S: Simd>(_simd: S, column: &mut [f64], prior: Prior<'_>, noise: f64, factor: f64) {
    let depth = factor.recip();
    for ((value, mean), shape) in column.iter_mut().zip(prior.means).zip(prior.shapes) {
        let weight = shape * noise;
        *value = mean * (weight * depth + *value) / (weight + mean);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::testing::{Matrix, negative_binomial, stream};

    #[test]
    fn planted_means_and_variations_are_found_at_unequal_depths() {
        let (shapes, mut stream) = ([0.5, 4.0], stream(1));
        let factors: Vec<f64> = (0..40_000).map(|cell| [0.5, 1.0, 3.0][cell % 3]).collect();
        let matrix = Matrix::from_fn(3, factors.len(), |gene, cell| {
            let draw = |&shape| negative_binomial(&mut stream, shape, 2.0 / shape / factors[cell]);
            shapes.get(gene).map_or(0.0, draw)
        });
        let found =
            gene_spreads(&matrix.counts(), &factors, Monitor::default().progress()).unwrap();
        // Four standard errors, or more.
        for (spread, shape) in found.iter().zip(shapes) {
            assert!((spread.mean - 2.0).abs() < 0.08, "{spread:?}");
            assert!((spread.variation * shape - 1.0).abs() < 0.12, "{spread:?}");
        }
        assert_eq!((found[2].mean, found[2].variation), (0.0, 0.0));
    }
}
