//! A curve for each gene, from its prior mean to what cells with that mean really hold.
//!
//! Mixing pulls every estimate toward the gene's mean, so a marker is too high where it is off and too
//! low where it is on. The curve is piecewise linear in the prior mean over the gene's mean.

use bytemuck::{Pod, Zeroable};

use super::prior::{Mean, Strand};
use crate::logistic::logistic;
use crate::simd::{Lanes, Row, Simd, arch};

/// The knots are at the ratios 1/32, 1/16, and so on to 8.
const KNOTS: usize = 9;
const LOWEST: f32 = 1.0 / 32.0;
/// At each knot, the ratio of all genes of a bin counts for this many of a gene's own molecules; and a
/// ratio of one for this many of the bin's.
const POOLED_MOLECULES: (f32, f64) = (2.0, 10.0);
/// The log likelihood ratio, of the prior mean against the gene's, at which a curve is half trusted.
const HALF_TRUSTED: f64 = 5.0;

/// The numbers of a gene's curve: observed and expected molecules at each knot, its trust, and a factor.
pub const CURVE: usize = 2 * KNOTS + 2;
pub const FACTOR: usize = CURVE - 1;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Curve {
    knots: [[Row; 2]; KNOTS],
    trust: Row,
    /// Gives back what rare programs add to the gene's total.
    factor: Row,
}

impl Curve {
    /// `placed` are genes with their places.
    pub fn by_panel(curves: &[f64], placed: &[(usize, usize)], panels: usize) -> Vec<Self> {
        let mut all = vec![Self::default(); panels];
        for &(gene, place) in placed {
            let rows: &mut [Row; CURVE] = bytemuck::cast_mut(&mut all[place / Row::LEN]);
            for (row, &value) in rows.iter_mut().zip(&curves[gene * CURVE..]) {
                row.0[place % Row::LEN] = value as f32;
            }
        }
        all
    }

    /// One gene's curve in every lane.
    pub fn splat(curve: &[f64; CURVE]) -> Self {
        bytemuck::cast(curve.map(|value| Row([value as f32; Row::LEN])))
    }
}

/// An entry's share in each knot. At most two neighbours have one. `flat` is the gene's mean in its cell.
#[inline(always)]
fn shares<S: Simd>(mean: Lanes<S, f32>, flat: Lanes<S, f32>) -> [Lanes<S, f32>; KNOTS] {
    let mut ratio = mean / (flat * LOWEST).max(1e-30);
    let mut shares = [mean.constant(1.0); KNOTS];
    for knot in 1..KNOTS {
        shares[knot] = (ratio - 1.0).max(0.0).min(1.0);
        shares[knot - 1] = shares[knot - 1] - shares[knot];
        ratio = ratio * 0.5;
    }
    shares
}

#[pulp::with_simd(calibrate = arch())]
#[inline(always)]
pub fn calibrate_with<S: Simd>(simd: S, strand: Strand<'_>, curves: &[Curve], means: &mut [Mean]) {
    for (panel, (means, curve)) in means.iter_mut().zip(curves).enumerate() {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let mean = means.corrected.lanes(simd, at);
            let flat = strand.panels[panel].estimates[0].lanes(simd, at);
            let [own, own_mean] = strand.weighted(simd, (panel, at), mean);
            // One even knot and one odd have a share, so two sums pick them out.
            let mut picked = [[mean.constant(0.0); 3]; 2];
            for (knot, share) in shares(mean, flat).into_iter().enumerate() {
                let [total, observed, expected] = &mut picked[knot % 2];
                *total += share;
                *observed = share.mul_add(curve.knots[knot][0].lanes(simd, at), *observed);
                *expected = share.mul_add(curve.knots[knot][1].lanes(simd, at), *expected);
            }
            let mut change = mean.constant(-1.0);
            for [share, observed, expected] in picked {
                let square = share * share;
                let least = (share * 0.01).max(1e-30);
                change += share * (observed - square * own).larger(least)
                    / (expected - square * own_mean).larger(least);
            }
            let trusted = change.mul_add(curve.trust.lanes(simd, at), mean.constant(1.0));
            (mean * trusted * curve.factor.lanes(simd, at)).store(&mut means.corrected.0, at);
        }
    }
}

/// Sums over cells, for a panel's genes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    knots: [[Row; 2]; KNOTS],
    pub means: Row,
}

#[pulp::with_simd(tally = arch())]
#[inline(always)]
pub fn tally_with<S: Simd>(simd: S, strand: Strand<'_>, means: &[Mean], tallies: &mut [Tally]) {
    for (panel, (means, tally)) in means.iter().zip(tallies).enumerate() {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let mean = means.corrected.lanes(simd, at);
            let flat = strand.panels[panel].estimates[0].lanes(simd, at);
            let own = strand.weighted(simd, (panel, at), mean);
            for (sums, share) in tally.knots.iter_mut().zip(shares(mean, flat)) {
                for (sum, own) in sums.iter_mut().zip(own) {
                    share.mul_add(own, sum.lanes(simd, at)).store(&mut sum.0, at);
                }
            }
            tally.means.add_at(simd, at, mean);
        }
    }
}

/// The curves of the genes at these `places`, which are about equally strong. A gene's advantage is the log
/// likelihood ratio of its prior means against its own mean.
pub fn fit_curves(tallies: &[Tally], places: &[usize], advantages: &[f64]) -> Vec<[f64; CURVE]> {
    let at_knot = |place: usize, knot: usize| {
        tallies[place / Row::LEN].knots[knot].map(|row| f64::from(row.0[place % Row::LEN]))
    };
    let pooled: [f64; KNOTS] = std::array::from_fn(|knot| {
        let total =
            |side: usize| places.iter().map(|&place| at_knot(place, knot)[side]).sum::<f64>();
        (POOLED_MOLECULES.1 + total(0)) / (POOLED_MOLECULES.1 + total(1))
    });
    let fit = |(&place, advantage): (&usize, &f64)| {
        let (mut curve, added) = ([1.0; CURVE], f64::from(POOLED_MOLECULES.0));
        for (knot, sums) in curve.as_chunks_mut().0[..KNOTS].iter_mut().enumerate() {
            let [observed, expected] = at_knot(place, knot);
            *sums = [observed + added, expected + added / pooled[knot]];
        }
        // Without this, a curve would turn the noise that neighbours share into structure.
        curve[2 * KNOTS] = logistic(advantage - HALF_TRUSTED);
        curve
    };
    places.iter().zip(advantages).map(fit).collect()
}

/// The curve that changes nothing.
pub fn flat_curve() -> [f64; CURVE] {
    std::array::from_fn(|at| f64::from(at != 2 * KNOTS))
}
