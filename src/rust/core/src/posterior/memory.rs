//! The working memory of the posterior's fit and of its uncertainty. Most of it is tables with a row for
//! each gene or cell, and a column for each node in the range of the captures.

use super::fit::clusters::PCS;
use super::likelihood::nodes_around;
use super::{Capture, CapturePrior, Chains, Component, FitOptions, Layout, Model, Start};
use crate::memory::{Need, Size};
use crate::pca::{Effort, pca_bytes};

fn nodes(model: Model, capture: Capture<'_>) -> f64 {
    /// In logs: how far learned captures stray from their anchors, and their range without any.
    const STRAY: f64 = 0.5;
    const UNANCHORED: f64 = 8.0;
    let range = |values: &[f64]| {
        let (low, high) =
            values.iter().fold((f64::MAX, 0.0), |(low, high), &x| (x.min(low), x.max(high)));
        // Any wider range comes from captures that the work itself refuses.
        (high / low).ln().clamp(0.0, 100.0)
    };
    let range = match capture {
        Capture::Known(values) => range(values),
        Capture::Learned(CapturePrior::Anchor(anchors)) => range(anchors) + 2.0 * STRAY,
        Capture::Learned(CapturePrior::Flat) => UNANCHORED,
    };
    nodes_around(&[0.0, range], model).map_or(0, |nodes| nodes.nodes().len()) as f64
}

/// The distinct counts of all genes, which heavy tails tabulate.
fn levels(size: &Size) -> f64 {
    let of_gene = |&(mean, seen): &(f32, f32)| {
        (3.0 + 20.0 * f64::from(mean)).min(3.0 + f64::from(seen) * size.cells)
    };
    size.by_gene.iter().map(of_gene).sum()
}

/// Of the likelihood, when the gene tables of `held` of the components exist together.
fn likelihood_bytes(size: &Size, model: Model, nodes: f64, components: f64, held: f64) -> f64 {
    let rows =
        if model.tailed { levels(size) } else { size.genes * (1.0 + f64::from(model.gated)) };
    let by_gene = 8.0 * nodes * rows * (held + 1.0)
        + size.genes * (300.0 + 400.0 * components)
        + 32.0 * levels(size);
    let by_cell = size.cells * (8.0 * nodes * (components + 2.0) + 100.0 + 80.0 * components);
    by_gene + by_cell + size.reading(128.0)
}

pub fn fit_need(
    size: &Size,
    options: &FitOptions<'_>,
    components: usize,
    start: Start<'_>,
) -> Need {
    let nodes = nodes(options.model, options.capture);
    let sweeps = likelihood_bytes(size, options.model, nodes, components as f64, 1.0);
    match start {
        Start::Clusters { exact_cells, .. } if components > 1 => {
            let wanted = (PCS.max(components), Effort::Converged);
            let clusters = pca_bytes(&size.of_marked(options.capture_genes), wanted, exact_cells);
            Need::with_products(sweeps.max(clusters + 400.0 * size.genes + 200.0 * size.cells))
        }
        _ => Need::plain(sweeps),
    }
}

/// Of [`super::assign`], or of [`super::estimate_capture`] if the captures are to be learned.
pub fn membership_need(size: &Size, components: &[Component], capture: Capture<'_>) -> Need {
    let Some(model) = components.first().map(|first| first.genes.model(false)) else {
        return Need::default();
    };
    Need::plain(likelihood_bytes(size, model, nodes(model, capture), components.len() as f64, 0.0))
}

/// With this many vectors of the layout's size, and the log posterior at this many positions at once.
fn inference_need(size: &Size, layout: &Layout, vectors: usize, positions: usize) -> Need {
    let parameters = layout.reference();
    let components = parameters.components.len() as f64;
    let nodes = 1.25 * nodes(layout.model, Capture::Known(&parameters.capture));
    let likelihood = likelihood_bytes(size, layout.model, nodes, components, components);
    Need::with_products(positions as f64 * likelihood + 8.0 * vectors as f64 * layout.size() as f64)
}

/// The basis of the couplings, which doubles as it grows, and the directions that are kept.
fn laplace_vectors(layout: &Layout, rank: usize) -> usize {
    let directions = rank.max(4 * layout.reference().components.len() + 12);
    2 * (2 * directions + 12) + directions + 20
}

pub fn laplace_need(size: &Size, layout: &Layout) -> Need {
    inference_need(size, layout, laplace_vectors(layout, 0), 1)
}

pub fn svi_need(size: &Size, layout: &Layout, rank: usize) -> Need {
    inference_need(size, layout, laplace_vectors(layout, rank), 1)
}

/// Apart from the samples.
pub fn nuts_need(size: &Size, layout: &Layout, chains: Chains) -> Need {
    /// Measured: the states of a tree of full depth, and what adapts the metric.
    const CHAIN_VECTORS: usize = 150;
    let running = size.at_once(chains.count);
    inference_need(
        size,
        layout,
        laplace_vectors(layout, 0).max(40 + running * CHAIN_VECTORS),
        running,
    )
}

/// Of this many draws of all parameters.
pub fn draws_need(layout: &Layout, draws: usize, threads: usize) -> Need {
    let parameters = layout.reference();
    let columns = 2 + usize::from(layout.model.gated) + usize::from(layout.model.tailed);
    let genes: usize =
        parameters.components.iter().map(|each| columns * each.genes.shape.len()).sum();
    let draw = 8 * (genes + parameters.capture.len()) + 1000;
    Need::plain(2.0 * draws as f64 * draw as f64 + (32 * threads.min(draws) * layout.size()) as f64)
}
