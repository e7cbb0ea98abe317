//! The working memory of a fit, and of a slab of genes.

use super::bins::{FEW_MOLECULES, Passes};
use super::calibration::CURVE;
use super::groups::{Design, tables_bytes};
use super::pool::{LINE, MIDDLING_MEAN, STRIP, STRONG_MEAN};
use super::regions::MOST_SEARCHED;
use super::{Embedding, Options};
use crate::graph::memory as per_cell;
use crate::memory::{Need, Size};
use crate::neighbors::{Metric, Search, search_bytes};
use crate::pca::{Effort, pca_bytes};

pub fn fit_need(size: &Size, options: &Options<'_>) -> Need {
    let (cells, [near, wide]) = (size.cells, options.neighbors);
    let (folds, pcs, components) = match options.embedding {
        Embedding::Given(points) => (1, points.ncols(), 0.0),
        Embedding::Residuals { folds, pcs, genes } => {
            // Genes are dealt in turn, so every fold's PCA has a like share of them.
            let marked = size.of_marked(genes);
            let informing = marked
                .of_genes((0..marked.by_gene.len()).filter(|gene| folds <= 1 || gene % folds > 0));
            (folds.max(1), pcs, pca_bytes(&informing, (pcs, Effort::Rough), options.exact_cells))
        }
    };
    let (embedding, listed) = (8.0 * cells * (pcs + 1) as f64, 4.0 * cells * wide as f64);
    let kept = cells * per_cell::graph(near) + listed + embedding;
    let route = (Metric::Euclidean, Search::Auto { exact_cells: options.exact_cells });
    let search = search_bytes((cells as usize, pcs), wide, route, size.threads);
    let graphs =
        cells * per_cell::lists(wide) + search.max(listed + cells * per_cell::making_graph(near));
    let arranging = components.max(embedding + graphs).max(kept + 2.0 * embedding);

    let totals: Vec<f64> = size.by_gene.iter().map(|&(mean, _)| cells * f64::from(mean)).collect();
    // The sample may put the total on the wrong side.
    let are_few = totals.iter().sum::<f64>() <= 1.15 * FEW_MOLECULES;
    let at_once = |tasks| if are_few { size.at_once(tasks) } else { 1 };
    let mut ranked: Vec<usize> = (0..totals.len()).filter(|&gene| totals[gene] > 0.0).collect();
    ranked.sort_by(|&a, &b| totals[b].total_cmp(&totals[a]));
    let passes = Passes::new(&ranked, &totals, cells as usize).all;
    let (mut passes, slabs): (Vec<f64>, Vec<f64>) =
        passes.iter().map(|pass| pass.bytes(size, folds)).collect();
    passes.sort_by(|a, b| b.total_cmp(a));
    // Threads start far apart in the list, so the largest passes seldom meet, even with waiting threads.
    let weighing: f64 = passes.iter().take(at_once(passes.len()).min(size.threads as usize)).sum();
    let weighing = weighing + if are_few { slabs.iter().sum() } else { 0.0 };

    let counted = cells.min(2.0 * options.exact_cells as f64);
    let design = Design::new(options.groups, cells as usize).ok().flatten();
    let tables = design.map_or(0.0, |design| tables_bytes(&design, size.genes, counted));
    // A searched entry takes 12 bytes in lists that double, and later 8 by gene and 8 by cell.
    let searched = size.with_cells(counted).entries().min(MOST_SEARCHED);
    let costs = 3.0 * 4.0 * size.genes * 2.5 * counted.sqrt();
    let weighing = tables + costs + (weighing + 12.0 * searched).max(20.0 * searched);

    let side_by_side = at_once(folds) as f64;
    // The caller copies one fold at a time.
    let peak = (side_by_side * (arranging - kept)).max(weighing).max(kept) + folds as f64 * kept;
    Need::with_products(
        peak + size.genes * (16.0 * (pcs + CURVE) as f64 + 500.0)
            + 64.0 * cells
            + size.reading(256.0),
    )
}

/// At the peak of making a slab, and afterwards. Each gene is its mean and the share of cells that have
/// it. The slab draws on `reached` of the `cells`.
pub(super) fn slab_bytes(
    genes: impl Iterator<Item = (f32, f32)>,
    cells: f64,
    reached: f64,
    folds: usize,
) -> (f64, f64) {
    let (mut strong, mut middling, mut all, mut weak) = (0.0, 0.0, 0.0, 0.0);
    for (mean, seen) in genes {
        let (is_strong, entries) = (f64::from(mean) > STRONG_MEAN, reached * f64::from(seen));
        strong += f64::from(is_strong);
        middling += f64::from((MIDDLING_MEAN..STRONG_MEAN).contains(&mean.into()));
        all += entries;
        weak += if is_strong { 0.0 } else { entries };
    }
    let folds = folds as f64;
    let lines = (middling + folds * middling.min(LINE as f64)) / 4.0;
    let dense = cells * (strong + folds * strong.min(STRIP as f64) + lines);
    // A cell's last bunch is half empty, and a few counts are in both lists of bunches.
    let bunches = 7.0 * weak + (36.0 * folds * reached).min(60.0 * weak);
    let (sources, starts) = (6.0 * all, 32.0 * folds * cells);
    // Sources are first read in pieces that are two thirds full.
    let making = (2.5 * sources).max(sources + dense + bunches) + 2.0 * starts;
    (making, dense + bunches + starts)
}
