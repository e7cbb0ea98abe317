//! One fold's counts, laid out for summing over neighbours: dense bytes for the strong genes, and
//! sparse entries for the weak ones and for counts that a byte cannot hold.

use crate::counts::Entries;
use crate::graph::Sources;

/// The most genes of a pool. Their sums stay in the first-level cache.
pub const POOL_GENES: usize = 4096;
/// Dense genes that are summed together: a cache line of counts, and eight registers of sums.
pub const STRIP: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([u8; STRIP]);

pub struct Pool {
    /// For each cell, its strips.
    dense: Vec<Strip>,
    strips: usize,
    sparse: Sources<f32>,
}

impl Pool {
    /// The strong genes are those within the first `strips`.
    pub fn new(mut sparse: Sources<f32>, strips: usize, n_cells: usize) -> Self {
        let mut dense = vec![Strip([0; STRIP]); n_cells * strips];
        sparse.retain(|cell, position, count| {
            let moves = position < strips * STRIP && f32::from(count as u8) == count;
            if moves {
                dense[cell * strips + position / STRIP].0[position % STRIP] = count as u8;
            }
            !moves
        });
        Self { dense, strips, sparse }
    }

    /// Fills `sums`, which must be zero, with the weighted sum of some cells.
    #[inline(always)]
    pub fn add_to(&self, weights: Entries<'_>, sums: &mut [f32; POOL_GENES]) {
        for (strip, sums) in sums.as_chunks_mut::<STRIP>().0[..self.strips].iter_mut().enumerate() {
            let mut totals = [0.0; STRIP];
            for (cell, weight) in weights.iter() {
                let (counts, weight) = (&self.dense[cell * self.strips + strip].0, weight as f32);
                for (total, &count) in totals.iter_mut().zip(counts) {
                    *total += weight * f32::from(count);
                }
            }
            *sums = totals;
        }
        self.sparse.add_to(weights, sums);
    }
}
