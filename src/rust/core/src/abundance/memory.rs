//! The working memory of densities and of the test of abundance.

use super::neighborhoods::LINKS;
use super::{Cells, Reach};
use crate::graph::memory as per_cell;
use crate::memory::Need;
use crate::neighbors::{Metric, Search, search_bytes};

/// For an embedding of this shape.
pub fn shared_variance_need(shape: (usize, usize), threads: usize) -> Need {
    Need::with_products(search_bytes(
        shape,
        LINKS,
        (Metric::Euclidean, Search::Exact),
        threads as f64,
    ))
}

/// Apart from the densities.
pub fn densities_need(
    cells: Cells<'_>,
    queries: usize,
    exact_cells: usize,
    threads: usize,
) -> Need {
    let (n_cells, dimensions) = (cells.len() as f64, cells.points.ncols() as f64);
    let (samples, threads) = (cells.n_samples as f64, threads as f64);
    // A centre and a width on each axis, in single precision and for far queries in double.
    let component = 24.0 * dimensions + 40.0;
    let sums = threads * 128.0 * 24.0 * (samples + dimensions);
    let exact = Need::plain(n_cells * component + 48.0 * queries as f64 + sums);
    if queries.min(cells.len()) <= exact_cells {
        return exact;
    }
    let points = n_cells + queries as f64;
    let regions = points * (12.0 * dimensions + 80.0) + 60.0 * points.sqrt() * samples;
    let thinned =
        (2.0 * threads - 1.0) * n_cells.min(exact_cells as f64 + 2000.0 * samples) * component;
    exact + Need::with_products(regions + thinned)
}

/// Of the neighbourhoods of `tested` cells, and of their estimates.
pub fn estimates_need(
    cells: Cells<'_>,
    tested: usize,
    reach: Reach,
    search: Search,
    threads: usize,
) -> Need {
    let search = |others| {
        search_bytes(cells.points.dim(), others, (Metric::Euclidean, search), threads as f64)
    };
    let (n_cells, samples) = (cells.len() as f64, cells.n_samples as f64);
    let counts = (tested + 500) as f64 * (4.0 * samples + 72.0);
    Need::with_products(match reach {
        Reach::Nearest(others) => counts + search(others),
        Reach::Walk => {
            let graph = (n_cells * per_cell::lists(LINKS) + search(LINKS))
                .max(n_cells * per_cell::making_graph(LINKS));
            let walks =
                (2.0 * per_cell::WALK * n_cells).max(128.0 * n_cells + counts) + 32.0 * n_cells;
            graph.max(n_cells * (per_cell::graph(LINKS) + 16.0) + walks)
        }
    })
}
