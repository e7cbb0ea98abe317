//! Fits the prior of one block of cells.

use ndarray::{Array2, ArrayView2, aview1};
use rayon::prelude::*;

use super::bins::Passes;
use super::correct::correct;
use super::groups::Design;
use super::near_repeats::near_repeats;
use super::regions::{Region, counted_cells, regions};
use super::{Corrections, ESTIMATES, Fold, GRAPHS, Neighborhoods, Prior, Program, embed};
use crate::counts::{Counts, Entries, gene_totals, scan};
use crate::graph::{Graph, GraphView};
use crate::neighbors::quick_clusters;
use crate::random::{Key, Purpose};
use crate::simd::{Simd, arch};
use crate::{Error, Progress, Result};

pub enum Embedding<'a> {
    /// This many PCs for each fold, of the marked genes or of all.
    Residuals { folds: usize, pcs: usize, genes: Option<&'a [bool]> },
    /// Cells x dimensions.
    Given(ArrayView2<'a, f64>),
}

pub struct Options<'a> {
    pub depth: &'a [f64],
    pub embedding: Embedding<'a>,
    /// The numbers of near and of wide neighbours.
    pub neighbors: [usize; GRAPHS],
    /// Up to two labels for each cell, whose differences are kept.
    pub groups: &'a [Vec<u32>],
    /// With more cells, the PCA and the corrections rest on a sample of this many, and the neighbours
    /// are approximate.
    pub exact_cells: usize,
}

/// The owned parts of a [`Fold`].
#[derive(PartialEq)]
pub struct FittedFold {
    pub near: Graph,
    pub wide: Vec<u32>,
    pub basis: Array2<f64>,
}

/// The owned parts of [`Neighborhoods`] and of [`Prior`].
pub struct Fit {
    pub shares: Vec<f64>,
    pub folds: Vec<FittedFold>,
    pub fold_of: Vec<u32>,
    pub slopes: Array2<f64>,
    pub coefficients: Array2<f64>,
    pub shapes: Vec<f64>,
    pub corrections: Corrections<'static>,
    pub programs: Vec<Program>,
    /// The share of cells that seem to share molecules with another.
    pub near_repeats: f64,
}

pub fn fit(counts: &dyn Counts, options: &Options<'_>, progress: Progress<'_>) -> Result<Fit> {
    let (n_genes, n_cells) = (counts.n_genes(), counts.n_cells());
    Error::unless(options.depth.len() == n_cells, "depth")?;
    let shares = shares_of(options.depth);
    let totals = gene_totals(counts, progress.uncounted())?;
    let mut ranked: Vec<usize> = (0..n_genes).filter(|&gene| totals[gene] > 0.0).collect();
    ranked.sort_by(|&a, &b| totals[b].total_cmp(&totals[a]));

    let (n_folds, marks) = match options.embedding {
        Embedding::Residuals { folds, genes, .. } => (folds, genes),
        Embedding::Given(_) => (1, None),
    };
    Error::unless(n_folds > 0 && marks.is_none_or(|marks| marks.len() == n_genes), "folds")?;
    let is_embedded = |gene: usize| totals[gene] > 0.0 && marks.is_none_or(|marks| marks[gene]);
    let (embedded, others): (Vec<usize>, Vec<_>) =
        ranked.iter().partition(|&&gene| is_embedded(gene));
    let mut fold_of = vec![0; n_genes];
    for (turn, &gene) in embedded.iter().chain(&others).enumerate() {
        fold_of[gene] = (turn % n_folds) as u32;
    }
    let passes = Passes::new(&ranked, &totals, n_cells);
    let design = Design::new(options.groups, n_cells)?;
    let counted = counted_cells(design.as_ref(), n_cells, options.exact_cells);
    let arrange = |fold: usize| {
        let progress = progress.part(0.45 / n_folds as f64);
        let embedding = match options.embedding {
            Embedding::Given(points) => points.to_owned(),
            Embedding::Residuals { pcs, .. } => {
                let informs = |gene: usize| n_folds == 1 || fold_of[gene] as usize != fold;
                let genes: Vec<usize> =
                    (0..n_genes).filter(|&gene| is_embedded(gene) && informs(gene)).collect();
                embed::embed(
                    counts,
                    &shares,
                    &totals,
                    &genes,
                    (pcs, options.exact_cells),
                    progress.part(0.5),
                )?
            }
        };
        Error::unless(embedding.nrows() == n_cells, "embedding")?;
        let (near, wide) = embed::graphs(
            embedding.view(),
            options.neighbors,
            options.exact_cells,
            progress.part(0.5),
        )?;
        let states = match &design {
            None => Vec::new(),
            Some(Design { types: Some(types), .. }) => types.clone(),
            Some(Design { n_states, .. }) => {
                quick_clusters(embedding.view(), *n_states, Key::new(2, Purpose::Local), progress)?
            }
        };
        let entries = passes.all.iter().map(|pass| pass.entries).sum();
        let regions = (fold == 0).then(|| regions(embedding.view(), &counted, entries, progress));
        let basis = embed::basis(embedding.view(), &shares);
        Ok((FittedFold { near, wide, basis }, (states, regions.transpose()?)))
    };
    let arranged = (0..n_folds).into_par_iter().with_min_len(passes.in_turn).map(arrange);
    let (folds, (states, regions)): (Vec<_>, (Vec<_>, Vec<_>)) = arranged.collect::<Result<_>>()?;
    let regions: Vec<Region> = regions.into_iter().flatten().flatten().collect();
    let slopes = project(counts, &shares, &folds, &fold_of, progress.part(0.05))?;

    let borrowed = folds.iter().map(|fold| Fold {
        near: GraphView::from(&fold.near),
        wide: &fold.wide,
        basis: fold.basis.view(),
    });
    let neighborhoods = Neighborhoods {
        counts,
        shares: &shares,
        folds: borrowed.collect(),
        fold_of: &fold_of,
        slopes: slopes.view(),
    };

    let mut coefficients = Array2::zeros((n_genes, ESTIMATES));
    let mut shapes = vec![1.0; n_genes];
    let fitted =
        passes.run(progress.part(0.25), |pass, progress| pass.fit(&neighborhoods, progress))?;
    for (&gene, (weights, shape)) in ranked.iter().zip(fitted) {
        coefficients.row_mut(gene).assign(&aview1(&weights).mapv(f64::from));
        shapes[gene] = shape;
    }

    let mixed = Prior {
        neighborhoods: &neighborhoods,
        coefficients: coefficients.as_slice().expect("stored row by row"),
        shapes: &shapes,
        corrections: None,
    };
    let labels = design.map(|design| (design, states.concat()));
    let (corrections, shapes, programs) =
        correct(mixed, (passes, &ranked), labels, &regions, progress.part(0.25))?;
    let near_repeats = near_repeats(&neighborhoods, &ranked, progress.uncounted())?;
    Ok(Fit {
        shares,
        folds,
        fold_of,
        slopes,
        coefficients,
        shapes,
        corrections,
        programs,
        near_repeats,
    })
}

/// Kept far enough from zero for single precision.
fn shares_of(depth: &[f64]) -> Vec<f64> {
    let largest = depth.iter().copied().fold(0.0, f64::max);
    let relative = depth.iter().map(|depth| (depth / largest).max(1e-12));
    let total: f64 = relative.clone().sum();
    relative.map(|depth| depth / total).collect()
}

/// See [`Neighborhoods::slopes`].
fn project(
    counts: &dyn Counts,
    shares: &[f64],
    folds: &[FittedFold],
    fold_of: &[u32],
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let terms = folds[0].basis.ncols();
    let mut slopes = Array2::zeros((counts.n_genes(), terms));
    let rows = slopes.as_slice_mut().expect("stored row by row");
    scan::by_gene(counts, rows, progress, |cell, entries, first_gene, rows| {
        let bases =
            folds.iter().map(|fold| fold.basis.row(cell).to_slice().expect("stored row by row"));
        add_projections(
            entries,
            (&bases.collect::<Vec<_>>(), shares[cell]),
            fold_of,
            (first_gene, rows),
        );
    })?;
    Ok(slopes)
}

#[pulp::with_simd(add_projections = arch())]
#[inline(always)]
fn add_projections_with<S: Simd>(
    _simd: S,
    entries: Entries<'_>,
    (bases, share): (&[&[f64]], f64),
    fold_of: &[u32],
    (first_gene, rows): (usize, &mut [f64]),
) {
    let per_root = share.sqrt().recip();
    for (gene, count) in entries.iter() {
        let basis = bases[fold_of[gene] as usize];
        for (slope, term) in rows[(gene - first_gene) * basis.len()..].iter_mut().zip(basis) {
            *slope += count * per_root * term;
        }
    }
}
