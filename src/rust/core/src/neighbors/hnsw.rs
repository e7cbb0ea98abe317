//! Approximate neighbours, by hnsw_rs.

use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;

use super::{Neighbor, Points, distance};
use crate::random::{Key, Purpose};
use crate::{Progress, Result};

/// These reach a recall of 0.98 on PCs of real cells. hnsw_rs ends the process above 256 links.
const LINKS: usize = 32;
const BUILD_BREADTH: usize = 100;
const LAYERS: usize = 16;

struct Metric {
    manhattan: bool,
}

impl Distance<f32> for Metric {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        distance(a, b, self.manhattan)
    }
}

pub fn search(points: &Points, nearest: &mut [Neighbor], progress: Progress<'_>) -> Result<()> {
    let (n_cells, per_cell) = (points.len(), nearest.len() / points.len());
    let progress = progress.part(0.5 / n_cells as f64);
    let mut index =
        Hnsw::new(LINKS, n_cells, LAYERS, BUILD_BREADTH, Metric { manhattan: points.manhattan });
    index.set_keeping_pruned(true);
    // Parallel insertion would give another graph each time, and sorted cells a poor one.
    for cell in Key::new(0, Purpose::Insertion).permutation(n_cells) {
        index.insert_slice((points.get(cell), cell));
        progress.advance(1.0)?;
    }
    index.set_searching_mode(true);

    nearest.par_chunks_mut(per_cell).enumerate().try_for_each_init(
        Vec::new,
        |keys, (cell, nearest)| {
            let found =
                index.search(points.get(cell), per_cell + 1, (2 * per_cell).max(BUILD_BREADTH));
            let mut candidates: Vec<u32> = found.iter().map(|other| other.d_id as u32).collect();
            // hnsw_rs drops long links first, so clusters can become islands. A search that ends on the
            // wrong one does not find even the cell itself.
            if found.len() <= per_cell || found[0].distance > 0.0 {
                candidates = (0..n_cells as u32).collect();
            }
            points.keep_nearest(cell, &candidates, keys, nearest);
            progress.advance(1.0)
        },
    )
}
