//! The prior mean of each entry: the mixed estimates, and then their corrections.

use std::borrow::Cow;
use std::sync::Arc;

use super::calibration::{CURVE, Curve, calibrate};
use super::estimates::{Panel, Slab};
use super::groups::{Groups, Tables};
use super::programs::Raises;
use super::{ESTIMATES, Neighborhoods};
use crate::output::GeneSelection;
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Progress, Result};

/// The fitted prior of one block of cells.
#[derive(Clone, Copy)]
pub struct Prior<'s, 'a> {
    pub neighborhoods: &'s Neighborhoods<'a>,
    /// For each gene, one for each estimate.
    pub coefficients: &'s [f64],
    pub shapes: &'s [f64],
    pub corrections: Option<&'s Corrections<'s>>,
}

/// What moves a prior mean away from the mixed estimates, in this order. Each is a ratio of observed to
/// expected molecules, from which an entry's own are taken out.
#[derive(Default, PartialEq)]
pub struct Corrections<'a> {
    /// Those of the mixed estimates. They say how much an entry weighs in a sum.
    pub shapes: Cow<'a, [f64]>,
    /// Not zero for the cells that the sums are over; empty if they are over all.
    pub is_counted: Cow<'a, [u32]>,
    pub groups: Option<Groups<'a>>,
    /// [`CURVE`] numbers for each gene, or none.
    pub curves: Cow<'a, [f64]>,
    pub raises: Raises<'a>,
}

/// The fitted parameters of a panel's genes.
#[derive(Clone, Copy, Default)]
pub struct Parameters {
    pub coefficients: [Row; ESTIMATES],
    /// One over the shape.
    pub dispersion: Row,
    /// The same for [`Corrections::shapes`].
    pub mixed_dispersion: Row,
}

#[derive(Clone, Copy, Default)]
pub struct Mean {
    pub mixed: Row,
    pub corrected: Row,
}

/// Some genes of one fold in one cell, by panel.
#[derive(Clone, Copy)]
pub struct Strand<'v> {
    /// The number of the first panel in the slab.
    pub first: usize,
    pub panels: &'v [Panel],
    pub genes: &'v [Parameters],
    /// One if the cell is counted in the corrections' sums, and otherwise zero.
    pub counted: f32,
}

/// A block's prior for the genes of a slab.
pub struct Prepared<'s, 'a> {
    of: &'s Neighborhoods<'a>,
    pub slab: Arc<Slab>,
    genes: Vec<Parameters>,
    is_counted: &'s [u32],
    tables: Option<Tables<'s>>,
    curves: Vec<Curve>,
    /// (cell, place, factor), in that order.
    raises: Vec<(usize, usize, f32)>,
}

impl<'s, 'a> Prior<'s, 'a> {
    pub(super) fn check(&self) -> Result<()> {
        let Neighborhoods { counts, folds, .. } = &self.neighborhoods;
        let (n_genes, n_cells) = (counts.n_genes(), counts.n_cells());
        self.neighborhoods.check()?;
        Error::unless(self.coefficients.len() == n_genes * ESTIMATES, "weights")?;
        Error::unless(self.shapes.len() == n_genes, "shape")?;
        let Some(all) = self.corrections else { return Ok(()) };
        Error::unless(all.shapes.len() == n_genes, "shape")?;
        Error::unless([0, n_cells].contains(&all.is_counted.len()), "isCounted")?;
        Error::unless(all.curves.len() == n_genes * CURVE, "curves")?;
        all.groups.as_ref().map_or(Ok(()), |groups| groups.check(n_cells, folds.len()))?;
        all.raises.check(n_genes)
    }

    /// Of [`Self::prepare`] for this many genes, apart from their counts.
    pub(super) fn bytes(&self, genes: usize) -> f64 {
        let corrections = self.corrections.map_or(0.0, |all| {
            let tables = all.groups.as_ref().map_or(0.0, |groups| groups.bytes(genes));
            tables + (48 * all.raises.factors.len() + 16 * self.shapes.len()) as f64
        });
        corrections + (genes * (4 * (self.neighborhoods.slopes.ncols() + CURVE) + 96)) as f64
    }

    /// For these `cells`, or some of them.
    pub(super) fn prepare(
        &self,
        selection: &GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Prepared<'s, 'a>> {
        let slab = Slab::new(self.neighborhoods, selection, cells, progress)?;
        Ok(self.prepare_on(Arc::new(slab), selection.genes()))
    }

    /// The same, given the slab of `genes`.
    pub(super) fn prepare_on(&self, slab: Arc<Slab>, genes: &[usize]) -> Prepared<'s, 'a> {
        let placed: Vec<(usize, usize)> =
            genes.iter().copied().zip(slab.places.iter().copied()).collect();
        let mixed_shapes = self.corrections.map_or(self.shapes, |all| &all.shapes);
        let mut genes = vec![Parameters::default(); slab.n_panels()];
        for &(gene, place) in &placed {
            let (panel, lane) = (&mut genes[place / Row::LEN], place % Row::LEN);
            for (row, &value) in
                panel.coefficients.iter_mut().zip(&self.coefficients[gene * ESTIMATES..])
            {
                row.0[lane] = value as f32;
            }
            panel.dispersion.0[lane] = self.shapes[gene].recip() as f32;
            panel.mixed_dispersion.0[lane] = mixed_shapes[gene].recip() as f32;
        }
        let (curves, raises) = (Vec::new(), Vec::new());
        let mut prepared = Prepared {
            of: self.neighborhoods,
            slab,
            genes,
            is_counted: &[],
            tables: None,
            curves,
            raises,
        };
        if let Some(all) = self.corrections {
            let (around, panels) = (&self.neighborhoods, prepared.genes.len());
            prepared.is_counted = &all.is_counted;
            prepared.tables =
                all.groups.as_ref().map(|groups| groups.tables(&placed, around.fold_of, panels));
            if !all.curves.is_empty() {
                prepared.curves = Curve::by_panel(&all.curves, &placed, panels);
            }
            prepared.raises = all.raises.among(&placed, around.counts.n_genes());
        }
        prepared
    }
}

impl Prepared<'_, '_> {
    /// Calls `visit(position in cells, strand, means)` for each strand of each cell.
    pub fn visit(
        &self,
        cells: &[usize],
        mut visit: impl FnMut(usize, Strand<'_>, &[Mean]),
    ) -> Result<()> {
        (0..self.slab.panels_of.len()).try_for_each(|fold| self.visit_fold(fold, cells, &mut visit))
    }

    pub fn visit_fold(
        &self,
        fold: usize,
        cells: &[usize],
        mut visit: impl FnMut(usize, Strand<'_>, &[Mean]),
    ) -> Result<()> {
        let mut means = Vec::new();
        self.slab.visit_fold(self.of, fold, cells, |position, first, panels| {
            let (cell, span) = (cells[position], first..first + panels.len());
            means.resize(means.len().max(span.len()), Mean::default());
            let (genes, means) = (&self.genes[span.clone()], &mut means[..span.len()]);
            let counted = f32::from(self.is_counted.get(cell) != Some(&0));
            let strand = Strand { first, panels, genes, counted };
            mix(strand, means);
            if let Some(tables) = &self.tables {
                tables.apply(fold, cell, strand, means);
            }
            if let Some(curves) = self.curves.get(span.clone()) {
                calibrate(strand, curves, means);
            }
            let start =
                self.raises.partition_point(|raise| (raise.0, raise.1) < (cell, first * Row::LEN));
            for &(own, place, factor) in &self.raises[start..] {
                let Some(mean) =
                    (own == cell).then(|| means.get_mut(place / Row::LEN - first)).flatten()
                else {
                    break;
                };
                mean.corrected.0[place % Row::LEN] *= factor;
            }
            visit(position, strand, means);
        })
    }
}

#[pulp::with_simd(mix = arch())]
#[inline(always)]
fn mix_with<S: Simd>(_simd: S, strand: Strand<'_>, means: &mut [Mean]) {
    for ((panel, genes), mean) in strand.panels.iter().zip(strand.genes).zip(means) {
        let mixed = panel.mix(|k, lane| genes.coefficients[k].0[lane]);
        *mean = Mean { mixed, corrected: mixed };
    }
}

impl Strand<'_> {
    /// An entry's count and `mean` as they enter a sum. Both are weighted by the share of the variance
    /// that is Poisson's, so that the sum is about as noisy as a Poisson count of its size.
    #[inline(always)]
    pub fn weighted<S: Simd>(
        &self,
        simd: S,
        (panel, at): (usize, usize),
        mean: Lanes<S, f32>,
    ) -> [Lanes<S, f32>; 2] {
        let dispersion = self.genes[panel].mixed_dispersion.lanes(simd, at);
        let weight = self.counted / mean.mul_add(dispersion, mean.constant(1.0));
        [self.panels[panel].counts.lanes(simd, at) * weight, mean * weight]
    }
}
