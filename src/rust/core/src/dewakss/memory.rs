//! The working memory of a search.

use std::collections::BTreeSet;

use super::{
    LAST_SAMPLE, Options, Scorer, Start, holds_one_search, is_sampled, most_others, rows_to_add,
};
use crate::counts::Packed;
use crate::graph::memory as per_cell;
use crate::memory::{Need, Size};
use crate::neighbors::search_bytes;
use crate::pca::{Effort, pca_bytes};

pub fn fit_need(size: &Size, options: &Options<'_>) -> Need {
    let (cells, n_cells) = (size.cells, size.cells as usize);
    let pcs = options.settings.iter().map(|setting| setting.pcs).max().unwrap_or(0);
    let (packed, packing) =
        if is_sampled(options, n_cells) { (0.0, 0.0) } else { Packed::bytes(size) };
    let components = match options.start {
        Start::Values(marks) => {
            pca_bytes(&size.of_marked(marks), (pcs, Effort::Converged), options.exact_cells)
        }
        _ => 0.0,
    };
    let embedding = 4.0 * pcs as f64 * cells;
    let preparing = components.max(packed + packing + 3.0 * embedding);
    Need::with_products(
        preparing.max(packed + embedding + race_bytes(size, options, pcs)) + size.reading(256.0),
    )
}

fn race_bytes(size: &Size, options: &Options<'_>, pcs: usize) -> f64 {
    let (cells, n_cells, others) = (size.cells, size.cells as usize, most_others(options));
    let searches =
        options.settings.iter().map(|setting| setting.pcs).collect::<BTreeSet<_>>().len().max(1);
    let earlier = if holds_one_search(options, n_cells) { 0.0 } else { searches as f64 - 1.0 };
    // The losers of each search are gone before the next, but for a few.
    let settings = options.settings.len() as f64;
    let alive = settings.min(settings / searches as f64 * (1.5 + 0.5 * earlier));

    let search =
        search_bytes((n_cells, pcs), others, (options.metric, options.search), size.threads);
    let searching =
        (cells * per_cell::lists(others) + search).max(cells * per_cell::making_edges(others));
    let steps = options.steps.map_or(1, |steps| steps.iter().copied().max().unwrap_or(1));
    let walks = !is_sampled(options, n_cells) && options.steps.is_none_or(|_| steps > 1);
    // A walk is scored as a combination of all cells.
    let walking =
        if walks { size.threads * (per_cell::WALK + 400.0) + 16.0 * steps as f64 } else { 0.0 };
    let graphs = match options.start {
        Start::Graph(graph) => 24.0 * graph.nnz() as f64 + cells * walking,
        _ => searching.max(cells * (per_cell::making_graph(others) + walking)),
    };

    let scored = if is_sampled(options, n_cells) { cells.min(LAST_SAMPLE as f64) } else { cells };
    let trials = options.steps.map_or(1, <[usize]>::len) as f64
        * if options.exhaustive { settings } else { alive };
    let has_gram = !is_sampled(options, n_cells)
        && Scorer::prefers_gram(n_cells, rows_to_add(options, n_cells));
    let gram = if has_gram { 2.0 * cells * cells } else { 0.0 };
    let scoring = gram + scored * (8.0 * trials + 400.0) + size.threads * 128.0 * size.genes;
    graphs
        + scoring
        + cells * (earlier * per_cell::edges(others) + alive * per_cell::WEIGHTS + 32.0)
}
