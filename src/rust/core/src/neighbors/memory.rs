//! The working memory of a neighbour search.

use super::{GROUP, Metric, Search, exact, lists, pruning_pays};
use crate::memory::Need;

/// Of searching for every cell of an embedding of this shape, apart from the lists that are returned.
pub(crate) fn search_bytes(
    (n_cells, dimensions): (usize, usize),
    per_cell: usize,
    (metric, search): (Metric, Search),
    threads: f64,
) -> f64 {
    let (cells, others) = (n_cells as f64, per_cell as f64);
    let points = 4.0 * cells * (dimensions + 1).next_multiple_of(GROUP) as f64;
    // Each thread scores a block of queries against all cells.
    let brute_force = |queries: usize| {
        let blocks = threads.min(queries.div_ceil(exact::QUERIES) as f64);
        points + blocks * exact::QUERIES as f64 * (4.0 * cells + 20.0 * others)
    };
    let is_euclidean = metric != Metric::Manhattan;
    let exactly = if is_euclidean && pruning_pays(n_cells, dimensions, per_cell) {
        2.0 * points + 40.0 * cells + threads * 1024.0 * others
    } else {
        brute_force(n_cells)
    };
    let route = match search {
        // Measured: hnsw_rs allocates each link by itself.
        Search::Hnsw => 6000.0 * cells,
        Search::Auto { exact_cells } if n_cells > exact_cells && is_euclidean => {
            let regions = 2.5 * cells.sqrt();
            let tasks =
                threads * lists::TASK_QUERIES as f64 * (32.0 * others + 4.0 * regions + 6000.0);
            points + 48.0 * cells + brute_force(lists::SAMPLE).max(tasks).max(exactly)
        }
        _ => exactly,
    };
    points + 8.0 * cells + route
}

pub fn neighbors_need(
    shape: (usize, usize),
    per_cell: usize,
    route: (Metric, Search),
    threads: usize,
) -> Need {
    let listed = shape.0 as f64 * per_cell as f64;
    Need::with_products(
        8.0 * listed + search_bytes(shape, per_cell, route, threads as f64).max(12.0 * listed),
    )
}
