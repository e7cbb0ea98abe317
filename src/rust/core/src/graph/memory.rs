//! The memory of graphs, in bytes for each cell that lists some `others`.

/// Edges for each listed neighbour. Two would mean that no cell lists one that lists it.
const BOTH_WAYS: f64 = 1.8;

/// Of a [`super::Walk`].
pub const WALK: f64 = 256.0;
/// Of [`super::Weights`]; twice as much while they are found.
pub const WEIGHTS: f64 = 24.0;

pub fn lists(others: usize) -> f64 {
    8.0 * others as f64
}

pub fn edges(others: usize) -> f64 {
    12.0 * BOTH_WAYS * others as f64 + 48.0
}

/// With the lists that they are made from.
pub fn making_edges(others: usize) -> f64 {
    edges(others) + 1.5 * lists(others) + 16.0
}

pub fn graph(others: usize) -> f64 {
    12.0 * BOTH_WAYS * others as f64 + 16.0
}

/// With the edges that it is made from, and room to grow.
pub fn making_graph(others: usize) -> f64 {
    edges(others) + 2.0 * WEIGHTS + 1.7 * graph(others)
}
