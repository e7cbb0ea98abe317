//! One fold's counts, laid out for summing over neighbours: dense bytes for the strong genes, and
//! sparse entries for the weak ones and for counts that a byte cannot hold.

use bytemuck::cast;

use crate::graph::{Neighborhood, Sources};
use crate::simd::{Row, Simd};

/// The most genes of a pool. Their sums stay in the first-level cache.
pub const POOL_GENES: usize = 4096;
/// Dense genes that are summed together: a cache line of counts, and eight registers of sums.
pub const STRIP: usize = 64;
/// Sparse entries that are added without a branch.
const BUNCH: usize = 8;
/// Bunches that are listed without a branch, and the most that are listed before they are added.
const LISTED: (usize, usize) = (4, 512);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([u8; STRIP]);

#[derive(Clone, Copy)]
struct Bunch {
    positions: [u16; BUNCH],
    counts: [f32; BUNCH],
}

pub struct Pool {
    /// For each cell, its strips.
    dense: Vec<Strip>,
    strips: usize,
    /// A cell's last bunch is filled up with zero counts.
    bunches: Vec<Bunch>,
    starts: Vec<usize>,
}

/// What a pool adds to.
pub struct Sums {
    pub values: [f32; POOL_GENES],
    /// Bunches and their weights.
    list: [(usize, f32); LISTED.0 + LISTED.1],
}

impl Default for Sums {
    fn default() -> Self {
        Self { values: [0.0; POOL_GENES], list: [(0, 0.0); LISTED.0 + LISTED.1] }
    }
}

impl Pool {
    /// The strong genes are those within the first `strips`.
    pub fn new(sources: &Sources<f32>, strips: usize, n_cells: usize) -> Self {
        let mut dense = vec![Strip([0; STRIP]); n_cells * strips];
        let (mut bunches, mut starts) = (Vec::new(), vec![0]);
        for cell in 0..n_cells {
            // Were the zeros of all cells added at one place, each would wait for the last.
            let positions = std::array::from_fn(|lane| ((cell * BUNCH + lane) % STRIP) as u16);
            let mut len = 0;
            for (position, count) in sources.of(cell) {
                if position < strips * STRIP && f32::from(count as u8) == count {
                    dense[cell * strips + position / STRIP].0[position % STRIP] = count as u8;
                    continue;
                }
                if len % BUNCH == 0 {
                    bunches.push(Bunch { positions, counts: [0.0; BUNCH] });
                }
                let Bunch { positions, counts } = &mut bunches[starts[cell] + len / BUNCH];
                (positions[len % BUNCH], counts[len % BUNCH]) = (position as u16, count);
                len += 1;
            }
            starts.push(bunches.len());
        }
        bunches.shrink_to_fit();
        Self { dense, strips, bunches, starts }
    }

    /// Fills `sums`, which must be zero, with the weighted sum of some cells.
    #[inline(always)]
    pub fn add_weighted<S: Simd>(&self, simd: S, weights: Neighborhood<'_>, sums: &mut Sums) {
        for (strip, sums) in sums.values.as_chunks_mut().0[..self.strips].iter_mut().enumerate() {
            let mut totals = [Row::default(); STRIP / Row::LEN];
            for (cell, &weight) in weights.iter() {
                let counts = self.dense[cell * self.strips + strip].0.as_chunks().0;
                for (total, counts) in totals.iter_mut().zip(counts) {
                    let counts: &[u8; Row::LEN] = counts;
                    let mut row = Row::default();
                    row.0.iter_mut().zip(counts).for_each(|(slot, &count)| *slot = count.into());
                    total.add_scaled(simd, &row, weight as f32);
                }
            }
            *sums = cast::<_, [f32; STRIP]>(totals);
        }
        self.add_sparse(weights.iter().map(|(cell, &weight)| (cell, weight as f32)), sums);
    }

    /// The same without weights, which whole numbers do several times faster.
    #[inline(always)]
    pub fn add_each(&self, cells: &[u32], sums: &mut Sums) {
        /// The bytes of this many cells cannot overflow their sum.
        const MOST_CELLS: usize = (u16::MAX / u8::MAX as u16) as usize;
        let strips = sums.values.as_chunks_mut::<STRIP>().0[..self.strips].iter_mut();
        for (strip, sums) in strips.enumerate() {
            for cells in cells.chunks(MOST_CELLS) {
                let mut totals = [0u16; STRIP];
                for &cell in cells {
                    let counts = &self.dense[cell as usize * self.strips + strip].0;
                    for (total, &count) in totals.iter_mut().zip(counts) {
                        *total += u16::from(count);
                    }
                }
                sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += f32::from(total));
            }
        }
        self.add_sparse(cells.iter().map(|&cell| (cell as usize, 1.0)), sums);
    }

    /// A cell has so few entries that the end of a loop over them, which cannot be predicted, would
    /// cost more than they do. So the bunches of all cells are listed, and then added in one loop.
    #[inline(always)]
    fn add_sparse(&self, weights: impl Iterator<Item = (usize, f32)>, sums: &mut Sums) {
        let mut len = 0;
        for (cell, weight) in weights {
            let (mut first, end) = (self.starts[cell], self.starts[cell + 1]);
            loop {
                for (slot, bunch) in sums.list[len..][..LISTED.0].iter_mut().zip(first..) {
                    *slot = (bunch, weight);
                }
                let listed = LISTED.0.min(end - first);
                (len, first) = (len + listed, first + listed);
                if len > LISTED.1 {
                    self.add_listed(std::mem::take(&mut len), sums);
                }
                if first == end {
                    break;
                }
            }
        }
        self.add_listed(len, sums);
    }

    #[inline(always)]
    fn add_listed(&self, len: usize, Sums { values, list }: &mut Sums) {
        for &(bunch, weight) in &list[..len] {
            let Bunch { positions, counts } = &self.bunches[bunch];
            for (&position, count) in positions.iter().zip(counts) {
                // The remainder only spares the bounds check.
                values[usize::from(position) % POOL_GENES] += weight * count;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::output::GeneSelection;
    use crate::testing::Matrix;

    #[test]
    fn sums_are_exact_past_the_size_of_a_byte_a_bunch_and_a_list() {
        let (n_genes, n_cells) = (150, 300);
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| match (gene, cell % 7) {
            (0, _) => 255.0,
            (_, 0) => 0.0,
            _ => [0.0, 1.0, 0.0, 300.0, 2.0][(gene * cell + gene / 3) % 5],
        });
        let (genes, monitor) =
            (GeneSelection::new(&Vec::from_iter(0..n_genes)), Monitor::default());
        let place = |_, row: usize, count: f64| (0, row as u16, count as f32);
        let marks = vec![true; n_cells];
        let sources = Sources::read(&matrix.counts(), &genes, &marks, 1, place, monitor.progress());
        let pool = Pool::new(&sources.unwrap()[0], 1, n_cells);
        let cells: Vec<u32> = (0..n_cells as u32).collect();
        let (mut plain, mut weighted) = (Sums::default(), Sums::default());
        pool.add_each(&cells, &mut plain);
        let halves = vec![0.5; n_cells];
        let halves = Neighborhood::new(n_cells, &cells, &halves);
        pool.add_weighted(pulp::Scalar::new(), halves, &mut weighted);
        for gene in 0..n_genes {
            let total = (0..n_cells).map(|cell| matrix.get(gene, cell)).sum::<f64>() as f32;
            assert_eq!([plain.values[gene], 2.0 * weighted.values[gene]], [total; 2]);
        }
    }
}
