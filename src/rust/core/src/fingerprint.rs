//! Hashes by which a result is recognised from its content. They guard against accidents, not forgery.
//!
//! They are saved with results, so they must never change. All arithmetic is on integers, so no
//! platform, instruction set or number of threads changes them. A *key* is a hash of 53 bits, which a
//! double holds exactly.

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::random::{GOLDEN, mix};
use crate::simd::{Simd, arch};
use crate::{Error, Progress, Result};

/// Values for each task: enough to hide its cost, few enough to stop promptly.
const TASK_VALUES: usize = 1 << 17;

/// The bits of a value, with one pattern for both zeros and one for every NaN.
#[inline(always)]
pub(crate) fn canonical(value: f64) -> u64 {
    if value.is_nan() { 0x7ff8 << 48 } else { (value + 0.0).to_bits() }
}

pub(crate) fn key(hash: u64) -> f64 {
    (mix(hash) >> 11) as f64
}

/// The offset is there because `mix` leaves zero as it is.
#[inline(always)]
fn hash(value: f64) -> u64 {
    mix(canonical(value).wrapping_add(GOLDEN))
}

/// A hash of a sequence of vectors. Each is taken with its length, so the cuts between them count.
#[derive(Debug, Default)]
pub struct Digest(u64);

impl Digest {
    pub fn word(&mut self, word: u64) {
        self.0 = mix(self.0.wrapping_add(GOLDEN) ^ word);
    }

    pub fn reals(&mut self, values: &[f64]) {
        self.vector(values, |[value]| canonical(value));
    }

    pub fn integers(&mut self, values: &[u32]) {
        self.vector(values, |[low, high]| u64::from(low) | u64::from(high) << 32);
    }

    pub fn bytes(&mut self, values: &[u8]) {
        self.vector(values, u64::from_le_bytes);
    }

    pub fn finish(self) -> u64 {
        self.0
    }

    fn vector<T: Copy + Default, const N: usize>(
        &mut self,
        values: &[T],
        pack: impl Fn([T; N]) -> u64,
    ) {
        let (words, rest) = values.as_chunks();
        let mut last = [T::default(); N];
        last[..rest.len()].copy_from_slice(rest);
        self.word(values.len() as u64);
        self.word(pack(last));
        self.word(sum_by_position(words, pack));
    }
}

/// A sum of salted hashes, unlike a chain, lets the compiler use vectors.
#[pulp::with_simd(sum_by_position = arch())]
#[inline(always)]
fn sum_by_position_with<S: Simd, T: Copy, F: Fn(T) -> u64>(simd: S, words: &[T], pack: F) -> u64 {
    let _ = simd;
    let (mut sum, mut salt) = (0u64, 0u64);
    for &word in words {
        salt = salt.wrapping_add(GOLDEN);
        sum = sum.wrapping_add(mix(pack(word) ^ salt));
    }
    sum
}

/// A key for each column of `table`, which depends on its values and on their order.
pub fn column_keys(table: ArrayView2<'_, f64>) -> Vec<f64> {
    let mut hashes = vec![0u64; table.ncols()];
    for row in table.rows() {
        hashes
            .iter_mut()
            .zip(row)
            .for_each(|(so_far, &value)| *so_far = mix(*so_far) ^ hash(value));
    }
    hashes.into_iter().map(key).collect()
}

/// Writes one hash bit of each of `values` (cells x genes), and returns a key for each cell that does not
/// depend on the order of its genes. Each cell starts a new byte, and fills it from the lowest bit.
pub fn sign(
    values: ArrayView2<'_, f64>,
    bits: &mut [u8],
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    let ((n_cells, n_genes), width) = (values.dim(), values.ncols().div_ceil(8));
    let values = values.to_slice().ok_or(Error::Invalid("values"))?;
    Error::unless(bits.len() == n_cells * width, "bits")?;
    let mut keys = vec![key(0); n_cells];
    if n_genes > 0 {
        let cells = TASK_VALUES.div_ceil(n_genes);
        (
            values.par_chunks(cells * n_genes),
            bits.par_chunks_mut(cells * width),
            keys.par_chunks_mut(cells),
        )
            .into_par_iter()
            .try_for_each(|(values, bits, keys)| {
                for ((values, bits), slot) in
                    values.chunks(n_genes).zip(bits.chunks_mut(width)).zip(&mut *keys)
                {
                    *slot = key(sign_cell(values, bits));
                }
                progress.advance(keys.len() as f64 / n_cells as f64)
            })?;
    }
    Ok(keys)
}

#[pulp::with_simd(sign_cell = arch())]
#[inline(always)]
fn sign_cell_with<S: Simd>(simd: S, values: &[f64], bits: &mut [u8]) -> u64 {
    let _ = simd;
    let mut total = 0u64;
    for (values, bits) in values.chunks(64).zip(bits.chunks_mut(8)) {
        let (mut sum, mut word) = (0u64, 0u64);
        for (place, &value) in values.iter().enumerate() {
            let hash = hash(value);
            sum = sum.wrapping_add(hash);
            word |= hash >> 63 << place;
        }
        total = total.wrapping_add(sum);
        match bits.first_chunk_mut() {
            Some(whole) => *whole = word.to_le_bytes(),
            None => bits.copy_from_slice(&word.to_le_bytes()[..bits.len()]),
        }
    }
    total
}

/// For each cell of `values` (cells x genes), whether all its values have the bits that [`sign`] wrote.
///
/// `bits` has a row for each signed cell. `genes` and `cells` give the positions there, or `None` to skip.
pub fn agrees(
    values: ArrayView2<'_, f64>,
    genes: &[Option<usize>],
    cells: &[Option<usize>],
    bits: ArrayView2<'_, u8>,
    progress: Progress<'_>,
) -> Result<Vec<bool>> {
    let within = |positions: &[Option<usize>], len| positions.iter().flatten().all(|&at| at < len);
    Error::unless(values.dim() == (cells.len(), genes.len()), "values")?;
    Error::unless(within(genes, 8 * bits.ncols()) && within(cells, bits.nrows()), "bits")?;
    let in_place = genes.iter().enumerate().all(|(row, &gene)| gene == Some(row));
    // Whole bytes are compared where the genes have not moved, and single bits elsewhere.
    let whole_bytes = if in_place { genes.len() / 8 } else { 0 };
    let singles: Vec<(usize, usize)> =
        (8 * whole_bytes..genes.len()).filter_map(|row| Some((row, genes[row]?))).collect();
    let bit = |bytes: &[u8], at: usize| bytes[at / 8] >> (at % 8);
    let each = cells.par_iter().enumerate().with_min_len(TASK_VALUES.div_ceil(genes.len().max(1)));
    each.map_init(
        || vec![0; genes.len().div_ceil(8)],
        |found, (column, &cell)| {
            progress.advance(1.0 / cells.len() as f64)?;
            let Some(cell) = cell else { return Ok(true) };
            let rows = values.row(column).to_slice().zip(bits.row(cell).to_slice());
            let (values, recorded) = rows.ok_or(Error::Invalid("values"))?;
            sign_cell(values, found);
            let differs = singles
                .iter()
                .fold(0, |any, &(row, gene)| any | (bit(found, row) ^ bit(recorded, gene)));
            Ok(differs & 1 == 0 && found[..whole_bytes] == recorded[..whole_bytes])
        },
    )
    .collect()
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, array};

    use super::*;
    use crate::Monitor;

    fn digest(fill: impl FnOnce(&mut Digest)) -> u64 {
        let mut digest = Digest::default();
        fill(&mut digest);
        digest.finish()
    }

    fn signed(values: &Array2<f64>) -> (Vec<f64>, Array2<u8>) {
        let mut bits = Array2::from_elem((values.nrows(), values.ncols().div_ceil(8)), 0xff);
        let keys = sign(values.view(), bits.as_slice_mut().unwrap(), Monitor::default().progress());
        (keys.unwrap(), bits)
    }

    fn ramp(cells: usize, genes: usize) -> Array2<f64> {
        Array2::from_shape_fn((cells, genes), |(cell, gene)| (cell * genes + gene) as f64)
    }

    #[test]
    fn a_digest_sees_every_bit_the_order_and_the_cuts() {
        let bytes: Vec<u8> = (0..203).collect();
        let mut all = vec![
            digest(|digest| digest.bytes(&bytes)),
            digest(|digest| bytes.chunks(104).for_each(|part| digest.bytes(part))),
            digest(|digest| digest.integers(&[0])),
            digest(|digest| digest.integers(&[0, 0])),
            digest(|digest| digest.integers(&[0, 0, 1])),
            digest(|digest| digest.reals(&[1.0, 2.0, 3.0])),
            digest(|digest| digest.reals(&[2.0, 1.0, 3.0])),
        ];
        for bit in 0..8 * bytes.len() {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            all.push(digest(|digest| digest.bytes(&changed)));
        }
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
    }

    #[test]
    fn zeros_are_one_value_and_so_are_nans() {
        let (plain, odd) = ([0.0, f64::NAN], [-0.0, f64::from_bits(0xfff0_0000_0000_07a2)]);
        let [plain, odd] =
            [plain, odd].map(|pair| Array2::from_shape_fn((2, 99), |(_, at)| pair[at % 2]));
        assert_eq!(signed(&plain), signed(&odd));
        assert_eq!(column_keys(plain.view()), column_keys(odd.view()));
        let of = |table: &Array2<f64>| digest(|digest| digest.reals(table.as_slice().unwrap()));
        assert_eq!(of(&plain), of(&odd));
    }

    #[test]
    fn column_keys_follow_values_and_their_order() {
        let keys = column_keys(array![[1.0, 2.0, 1.0, 0.0], [2.0, 1.0, 2.0, 0.0]].view());
        assert!(keys[0] == keys[2] && keys[0] != keys[1] && keys[0] != keys[3]);
    }

    #[test]
    fn a_signature_matches_its_definition_at_any_width() {
        for n_genes in [0, 1, 8, 63, 64, 65, 1003] {
            let values = ramp(300, n_genes);
            let (keys, bits) = signed(&values);
            for (cell, row) in values.rows().into_iter().enumerate() {
                let mut expected = vec![0; bits.ncols()];
                (0..n_genes)
                    .for_each(|at| expected[at / 8] |= ((hash(row[at]) >> 63) as u8) << (at % 8));
                assert_eq!(bits.row(cell).to_vec(), expected);
                assert_eq!(
                    keys[cell],
                    key(row.fold(0, |sum, &value| hash(value).wrapping_add(sum)))
                );
            }
        }
    }

    #[test]
    fn bits_are_balanced_for_values_with_short_mantissas() {
        let whole = ramp(100, 1000);
        for values in [whole.mapv(|value| f64::from((value as f32).sqrt())), whole] {
            let ones: u32 = signed(&values).1.iter().map(|byte| byte.count_ones()).sum();
            // Five standard deviations.
            assert!(ones.abs_diff(50_000) < 800, "{ones}");
        }
    }

    #[test]
    fn moved_values_agree_and_changed_ones_do_not() {
        let all = ramp(4, 75);
        let (bits, monitor) = (signed(&all).1, Monitor::default());
        for genes in [(0..75).collect(), (0..21).collect(), vec![74, 3, 3, 40]] {
            let mut values = all
                .select(Axis(1), &genes)
                .select(Axis(0), &[3, 0, 1, 2])
                .as_standard_layout()
                .into_owned();
            let last = genes.len() - 1;
            for at in [(1, 0), (2, last), (3, 0)] {
                let before = hash(values[at]) >> 63;
                values[at] =
                    (0..).map(f64::from).find(|&other| hash(other) >> 63 != before).unwrap();
            }
            let mut genes: Vec<_> = genes.into_iter().map(Some).collect();
            let ask = |genes: &[_]| {
                agrees(
                    values.view(),
                    genes,
                    &[Some(3), Some(0), Some(1), None],
                    bits.view(),
                    monitor.progress(),
                )
            };
            assert_eq!(ask(&genes).unwrap(), [true, false, false, true]);
            genes[0] = None;
            assert_eq!(ask(&genes).unwrap(), [true, true, false, true]);
            genes[0] = Some(80);
            assert!(ask(&genes).is_err());
        }
    }
}
