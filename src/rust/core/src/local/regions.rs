//! The cells that the corrections are summed over, and their order.

use std::ops::Range;

use ndarray::{ArrayView2, Axis};

use super::groups::Design;
use crate::neighbors::Regions;
use crate::random::{Key, Purpose};
use crate::{Progress, Result};

/// Non-zero counts are kept for the shapes and the search for programs, from a sample of the cells if
/// there are more than this. That bounds the cost of the search.
pub const MOST_SEARCHED: f64 = 3e7;

/// Counted cells that lie close together.
#[derive(Default)]
pub struct Region {
    pub cells: Vec<usize>,
    /// Its first cells are searched, and have these numbers among all that are.
    pub searched: Range<usize>,
}

fn draw(cell: usize) -> f64 {
    Key::new(1, Purpose::Local).at(cell).uniform()
}

/// All cells, or a sample of one to two times `most`, in which small groups are whole.
pub fn counted_cells(design: Option<&Design>, n_cells: usize, most: usize) -> Vec<usize> {
    let (strata, count) = design.map_or_else(|| (vec![0; n_cells], 1), Design::strata);
    let mut sizes = vec![0; count];
    strata.iter().for_each(|&stratum| sizes[stratum as usize] += 1);
    let among = |cell: usize| n_cells.min(count * sizes[strata[cell] as usize]);
    (0..n_cells).filter(|&cell| draw(cell) * (among(cell) as f64) < most as f64).collect()
}

/// `entries` is the number of non-zero counts in all cells.
pub fn regions(
    embedding: ArrayView2<'_, f64>,
    counted: &[usize],
    entries: f64,
    progress: Progress<'_>,
) -> Result<Vec<Region>> {
    let found = Regions::new(embedding.select(Axis(0), counted).view(), progress)?;
    let mut regions: Vec<Region> = (0..found.count()).map(|_| Region::default()).collect();
    for (&cell, &region) in counted.iter().zip(&found.region_of) {
        regions[region as usize].cells.push(cell);
    }
    regions.retain(|region| !region.cells.is_empty());
    let (is_searched, mut end) = (|&cell: &usize| draw(cell) * entries < MOST_SEARCHED, 0);
    for region in &mut regions {
        region.cells.sort_by_key(|cell| !is_searched(cell));
        region.searched = end..end + region.cells.partition_point(is_searched);
        end = region.searched.end;
    }
    Ok(regions)
}
