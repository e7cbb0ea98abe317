//! One fold's counts, laid out for summing over neighbours.
//!
//! A sum costs about the same for each cache line that it reads. So strong genes are dense bytes, and the
//! others sparse. For the wide neighbours, which are many and need no weights, middling genes are also kept
//! at two bits a count. Whatever does not fit its dense form is sparse.

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use crate::graph::Sources;
use crate::simd::{Row, Simd};

/// The most genes of a pool. Their sums stay in the first-level cache.
pub const POOL_GENES: usize = 4096;
/// Dense genes that are summed together: a cache line of counts, and eight registers of sums.
pub const STRIP: usize = 64;
/// The same at two bits a count.
pub const LINE: usize = 4 * STRIP;
/// The mean counts above which a gene is strong, and middling.
pub const STRONG_MEAN: f64 = 0.2;
pub const MIDDLING_MEAN: f64 = 0.002;
/// Sparse entries that are added without a branch: beside the strips, and beside the lines.
const BUNCHES: (usize, usize) = (8, 2);
/// Bunches that are listed without a branch, and the most that are listed before they are added.
const LISTED: (usize, usize) = (4, 512);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([u8; STRIP]);

/// Gene 64 p + 16 b + w is in word w, byte b, and pair of bits p.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; Row::LEN]);

impl Line {
    /// The bits of `mask` in each word, after a shift.
    #[inline(always)]
    fn bits<S: Simd>(&self, simd: S, shift: usize, mask: u32) -> impl Iterator<Item = S::u32s> {
        let (shift, mask) = (simd.splat_u32s(shift as u32), simd.splat_u32s(mask));
        let registers = cast_slice::<_, S::u32s>(&self.0).iter();
        registers.map(
            #[inline(always)]
            move |&words| simd.and_u32s(simd.wrapping_dyn_shr_u32s(words, shift), mask),
        )
    }
}

#[derive(Clone, Copy)]
struct Bunch<const BUNCH: usize> {
    positions: [u16; BUNCH],
    counts: [f32; BUNCH],
}

struct Sparse<const BUNCH: usize> {
    /// A cell's last bunch is filled up with zero counts.
    bunches: Vec<Bunch<BUNCH>>,
    starts: Vec<usize>,
    /// The entries of the cell that is being added.
    len: usize,
}

pub struct Pool {
    /// For each cell, this many strips and this many lines.
    widths: (usize, usize),
    dense: Vec<Strip>,
    lines: Vec<Line>,
    /// What the strips lack, and what both do.
    sparse: (Sparse<{ BUNCHES.0 }>, Sparse<{ BUNCHES.1 }>),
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
    /// The first `strong` genes must fill whole strips, and the `middling` ones follow them.
    pub fn new(sources: &Sources<f32>, (strong, middling): (usize, usize), n_cells: usize) -> Self {
        let widths = (strong / STRIP, (middling + LINE / 2).min(POOL_GENES - strong) / LINE);
        let mut dense = vec![Strip([0; STRIP]); n_cells * widths.0];
        let mut lines = vec![Line::zeroed(); n_cells * widths.1];
        let mut sparse = (Sparse::new(), Sparse::new());
        // Growing would hold the longest list twice over.
        let bunches_of =
            |cell| sources.of(cell).filter(|entry| entry.0 >= strong).count().div_ceil(BUNCHES.0);
        sparse.0.bunches.reserve_exact((0..n_cells).map(bunches_of).sum::<usize>() + n_cells / 8);
        for cell in 0..n_cells {
            for (position, count) in sources.of(cell) {
                let byte = count as u8;
                let is_byte = f32::from(byte) == count;
                if is_byte && position < strong {
                    dense[cell * widths.0 + position / STRIP].0[position % STRIP] = byte;
                    continue;
                }
                sparse.0.push(position, count);
                let at = position.wrapping_sub(strong);
                if is_byte && byte < 4 && at < widths.1 * LINE {
                    let shift = at % LINE / STRIP * 2 + at % STRIP / Row::LEN * 8;
                    lines[cell * widths.1 + at / LINE].0[at % Row::LEN] |= u32::from(byte) << shift;
                } else {
                    sparse.1.push(position, count);
                }
            }
            sparse.0.end_cell();
            sparse.1.end_cell();
        }
        sparse.0.bunches.shrink_to_fit();
        sparse.1.bunches.shrink_to_fit();
        Self { widths, dense, lines, sparse }
    }

    /// Fills `sums`, which must be zero, with the weighted sum of some cells.
    #[inline(always)]
    pub fn add_weighted<S: Simd>(
        &self,
        simd: S,
        weights: impl Iterator<Item = (usize, f32)> + Clone,
        sums: &mut Sums,
    ) {
        let strips = self.widths.0;
        for (strip, sums) in sums.values.as_chunks_mut().0[..strips].iter_mut().enumerate() {
            let mut totals = [Row::default(); STRIP / Row::LEN];
            for (cell, weight) in weights.clone() {
                let counts = self.dense[cell * strips + strip].0.as_chunks().0;
                for (total, counts) in totals.iter_mut().zip(counts) {
                    let counts: &[u8; Row::LEN] = counts;
                    let mut row = Row::default();
                    row.0.iter_mut().zip(counts).for_each(|(slot, &count)| *slot = count.into());
                    total.add_scaled(simd, &row, weight);
                }
            }
            *sums = cast::<_, [f32; STRIP]>(totals);
        }
        self.sparse.0.add(weights, sums);
    }

    /// The same without weights, which whole numbers do several times faster.
    #[inline(always)]
    pub fn add_each<S: Simd>(&self, simd: S, cells: &[u32], sums: &mut Sums) {
        /// The counts of this many cells cannot overflow their sum: in strips, and in lines.
        const MOST_CELLS: (usize, usize) =
            ((u16::MAX / u8::MAX as u16) as usize, u8::MAX as usize / 3);
        let (strips, lines) = self.widths;
        let (of_strips, of_lines) = sums.values.split_at_mut(strips * STRIP);
        for (strip, sums) in of_strips.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
            for cells in cells.chunks(MOST_CELLS.0) {
                let mut totals = [0u16; STRIP];
                for &cell in cells {
                    let counts = &self.dense[cell as usize * strips + strip].0;
                    for (total, &count) in totals.iter_mut().zip(counts) {
                        *total += u16::from(count);
                    }
                }
                sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += f32::from(total));
            }
        }
        for (line, sums) in of_lines.as_chunks_mut::<LINE>().0[..lines].iter_mut().enumerate() {
            for cells in cells.chunks(MOST_CELLS.1) {
                let mut totals = [Line::zeroed(); 4];
                for &cell in cells {
                    let counts = &self.lines[cell as usize * lines + line];
                    for (pair, totals) in totals.iter_mut().enumerate() {
                        let totals: &mut [S::u32s] = cast_slice_mut(&mut totals.0);
                        for (total, counts) in
                            totals.iter_mut().zip(counts.bits(simd, 2 * pair, 0x0303_0303))
                        {
                            *total = simd.add_u32s(*total, counts);
                        }
                    }
                }
                for (at, sums) in sums.as_chunks_mut::<{ Row::LEN }>().0.iter_mut().enumerate() {
                    let mut bytes = Line::zeroed();
                    let slots: &mut [S::u32s] = cast_slice_mut(&mut bytes.0);
                    for (slot, own) in
                        slots.iter_mut().zip(totals[at / 4].bits(simd, at % 4 * 8, 0xff))
                    {
                        *slot = own;
                    }
                    sums.iter_mut().zip(bytes.0).for_each(|(sum, byte)| *sum += byte as i32 as f32);
                }
            }
        }
        self.sparse.1.add(cells.iter().map(|&cell| (cell as usize, 1.0)), sums);
    }
}

impl<const BUNCH: usize> Sparse<BUNCH> {
    fn new() -> Self {
        Self { bunches: Vec::new(), starts: vec![0], len: 0 }
    }
    fn push(&mut self, position: usize, count: f32) {
        if self.len.is_multiple_of(BUNCH) {
            // Were the zeros of all cells added at one place, each would wait for the last.
            let positions =
                std::array::from_fn(|lane| ((self.starts.len() * BUNCH + lane) % STRIP) as u16);
            self.bunches.push(Bunch { positions, counts: [0.0; BUNCH] });
        }
        let Bunch { positions, counts } = self.bunches.last_mut().expect("one was just added");
        (positions[self.len % BUNCH], counts[self.len % BUNCH]) = (position as u16, count);
        self.len += 1;
    }

    fn end_cell(&mut self) {
        self.starts.push(self.bunches.len());
        self.len = 0;
    }

    /// A cell has so few entries that the end of a loop over them, which cannot be predicted, would
    /// cost more than they do. So the bunches of all cells are listed, and then added in one loop.
    #[inline(always)]
    fn add(&self, weights: impl Iterator<Item = (usize, f32)>, sums: &mut Sums) {
        if self.bunches.is_empty() {
            return;
        }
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
        let (n_genes, n_cells) = (700, 300);
        let matrix = Matrix::from_fn(n_genes, n_cells, |gene, cell| match (gene, cell % 7) {
            (0, _) => 255.0,
            (100, _) => 3.0,
            (_, 0) => 0.0,
            _ => [0.0, 1.0, 4.0, 300.0, 2.0][(gene * cell + gene / 3) % 5],
        });
        let (genes, monitor) =
            (GeneSelection::new(&Vec::from_iter(0..n_genes)), Monitor::default());
        let place = |_, row: usize, count: f64| (0, row as u16, count as f32);
        let marks = vec![true; n_cells];
        let sources = Sources::read(&matrix.counts(), &genes, &marks, 1, place, monitor.progress());
        let pool = Pool::new(&sources.unwrap()[0], (STRIP, 2 * LINE), n_cells);
        let cells: Vec<u32> = (0..n_cells as u32).collect();
        let (mut plain, mut weighted) = (Sums::default(), Sums::default());
        pool.add_each(pulp::Scalar::new(), &cells, &mut plain);
        pool.add_weighted(pulp::Scalar::new(), (0..n_cells).map(|cell| (cell, 0.5)), &mut weighted);
        for gene in 0..n_genes {
            let total = (0..n_cells).map(|cell| matrix.get(gene, cell)).sum::<f64>() as f32;
            assert_eq!([plain.values[gene], 2.0 * weighted.values[gene]], [total; 2]);
        }
    }
}
