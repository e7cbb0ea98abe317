//! Sixteen single-precision columns, processed together.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::Lanes;

/// One row of a narrow matrix. It is exactly a cache line, so a sparse product touches one line for
/// each entry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [f32; Row::LEN]);

impl Row {
    pub const LEN: usize = 16;

    /// The register that starts at column `at`.
    #[inline(always)]
    pub fn lanes<S: Simd>(&self, simd: S, at: usize) -> Lanes<S, f32> {
        Lanes::load(simd, &self.0, at)
    }

    /// Adds to the register that starts at column `at`.
    #[inline(always)]
    pub fn add_at<S: Simd>(&mut self, simd: S, at: usize, terms: Lanes<S, f32>) {
        (self.lanes(simd, at) + terms).store(&mut self.0, at);
    }

    /// The columns whose values are above `limit`, without a branch for each of the others.
    #[inline(always)]
    pub fn lanes_above(&self, limit: f32) -> impl Iterator<Item = usize> {
        let mut marks = 0u32;
        (0..Self::LEN).for_each(|lane| marks |= u32::from(self.0[lane] > limit) << lane);
        std::iter::from_fn(move || {
            let lane = (marks != 0).then(|| marks.trailing_zeros() as usize % Self::LEN)?;
            marks &= marks - 1;
            Some(lane)
        })
    }

    #[inline(always)]
    pub fn add_scaled<S: Simd>(&mut self, simd: S, other: &Self, factor: f32) {
        let factor = simd.splat_f32s(factor);
        let sums: &mut [S::f32s] = cast_slice_mut(&mut self.0);
        for (sum, &term) in sums.iter_mut().zip(cast_slice::<_, S::f32s>(&other.0)) {
            *sum = simd.mul_add_e_f32s(term, factor, *sum);
        }
    }

    /// The sum of `rows[i] * factor` over the pairs that `term` gives for `0..len`.
    #[inline(always)]
    pub fn combine<'a, S: Simd>(
        simd: S,
        len: usize,
        term: impl Fn(usize) -> (&'a Self, f32),
    ) -> Self {
        // Four chains hide the latency of each addition.
        let mut sums = [Self::default(); 4];
        for first in (0..len / 4).map(|group| group * 4) {
            for (offset, sum) in sums.iter_mut().enumerate() {
                let (row, factor) = term(first + offset);
                sum.add_scaled(simd, row, factor);
            }
        }
        for (row, factor) in (len / 4 * 4..len).map(&term) {
            sums[0].add_scaled(simd, row, factor);
        }
        let [mut total, rest @ ..] = sums;
        for sum in &rest {
            total.add_scaled(simd, sum, 1.0);
        }
        total
    }

    /// The column sums of `weights[i] * rows[i]`, in double precision.
    pub fn weighted_sums(
        rows: &[Self],
        weights: impl IntoIterator<Item = f64>,
    ) -> [f64; Self::LEN] {
        let mut sums = [0.0; Self::LEN];
        for (row, weight) in rows.iter().zip(weights) {
            sums.iter_mut().zip(row.0).for_each(|(sum, value)| *sum += weight * f64::from(value));
        }
        sums
    }

    /// Takes `weights[i] * amounts` from each `rows[i]`, in double precision.
    pub fn subtract_outer(
        rows: &mut [Self],
        weights: impl IntoIterator<Item = f64>,
        amounts: [f64; Self::LEN],
    ) {
        for (row, weight) in rows.iter_mut().zip(weights) {
            row.0 = std::array::from_fn(|lane| {
                (f64::from(row.0[lane]) - weight * amounts[lane]) as f32
            });
        }
    }
}
