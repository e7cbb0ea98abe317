//! From the estimates and a cell's counts to the posterior of sixteen entries at a time.

use super::estimates::Panel;
use super::prior::{Mean, Parameters, Strand};
use super::shape::ln_rising_ratio;
use super::{ESTIMATES, GRAPHS};
use crate::simd::{Lanes, Row, Simd, arch};

/// The prior has a body and a tail. Their shapes are these multiples of the one Gamma that fits best.
const SHAPE_FACTORS: [f32; 2] = [1.5, 0.1];
const TAIL_WEIGHT: f32 = 0.05;

/// A small group of cells shows only in the later components. Weights that suit all cells cannot
/// follow it, so the prior widens where the full regression parts from one on the first components.
const SHORT: usize = 1 + GRAPHS;
const FULL: usize = ESTIMATES - 1;
/// The prior variance for each unit of the squared gap beyond chance, where the full regression is higher and lower.
const WIDENING: [f32; 2] = [2.5, 1.0];
/// The most that is added, over the squared mean.
const MOST_WIDENING: f32 = 3.0;

/// How many sampling variances of the squared gap are put down to chance. More are where there are few
/// cells for each term, since what slips through is then large.
pub fn chance(terms: usize, n_cells: usize) -> f32 {
    2.0 + 30.0 * terms as f32 / n_cells as f32
}

/// A mixture of two Gammas, the body and the tail, for the expected count.
#[derive(Clone, Copy, Default)]
pub struct Law {
    pub shape: [Row; 2],
    pub scale: [Row; 2],
    /// The probability of the tail.
    pub tail: Row,
}

#[pulp::with_simd(update = arch())]
#[inline(always)]
pub fn update_with<S: Simd>(
    simd: S,
    Strand { panels, genes, .. }: Strand<'_>,
    means: &[Mean],
    chance: f32,
    laws: &mut [Law],
) {
    // Short passes let the CPU overlap the long chains of many panels.
    for (((panel, genes), means), law) in panels.iter().zip(genes).zip(means).zip(&mut *laws) {
        set_prior(simd, panel, genes, means, chance, law);
    }
    for (panel, law) in panels.iter().zip(&mut *laws) {
        for lane in panel.counts.lanes_above(1.0) {
            let [count, body, tail] =
                [panel.counts, law.shape[0], law.shape[1]].map(|row| row.0[lane].into());
            law.tail.0[lane] += ln_rising_ratio(count, tail, body) as f32;
        }
    }
    for (part, sign) in [1.0, -1.0].into_iter().enumerate() {
        for (panel, law) in panels.iter().zip(&mut *laws) {
            for at in Lanes::<S, f32>::strides(Row::LEN) {
                let shape = law.shape[part].lanes(simd, at) + panel.counts.lanes(simd, at);
                let scale = law.scale[part].lanes(simd, at);
                (shape * sign)
                    .mul_add(scale.ln_1p(), law.tail.lanes(simd, at))
                    .store(&mut law.tail.0, at);
                shape.store(&mut law.shape[part].0, at);
                (scale / (scale + 1.0)).store(&mut law.scale[part].0, at);
            }
        }
    }
    for law in laws {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let against = (-law.tail.lanes(simd, at)).min(40.0).exp();
            (1.0 / (against + 1.0)).store(&mut law.tail.0, at);
        }
    }
}

/// Leaves log odds in `tail`.
#[inline(always)]
fn set_prior<S: Simd>(
    simd: S,
    panel: &Panel,
    genes: &Parameters,
    means: &Mean,
    chance: f32,
    law: &mut Law,
) {
    law.tail = Row([(TAIL_WEIGHT / (1.0 - TAIL_WEIGHT)).ln(); Row::LEN]);
    for at in Lanes::<S, f32>::strides(Row::LEN) {
        let (mixed, dispersion) =
            (means.mixed.lanes(simd, at), genes.dispersion.lanes(simd, at).max(1e-6));
        let (short, full) =
            (panel.estimates[SHORT].lanes(simd, at), panel.estimates[FULL].lanes(simd, at));
        let (gap, middle) = (full - short, (full + short) * 0.5);
        let chance = (middle * dispersion + 1.0) * middle * (chance * panel.noise);
        let [up, down] = WIDENING;
        let added =
            (gap * gap - chance).max(0.0) * gap.if_below(0.0, gap.constant(down), gap.constant(up));
        let widening = (added / (mixed * mixed).max(1e-30)).min(MOST_WIDENING);
        for (part, factor) in SHAPE_FACTORS.into_iter().enumerate() {
            let dispersion = dispersion * factor.recip() + widening;
            (1.0 / dispersion).store(&mut law.shape[part].0, at);
            (means.corrected.lanes(simd, at) * dispersion).store(&mut law.scale[part].0, at);
        }
    }
}

impl Law {
    #[inline(always)]
    fn means(&self, lane: usize) -> [f32; 2] {
        [0, 1].map(|part| self.shape[part].0[lane] * self.scale[part].0[lane])
    }

    pub fn mean(&self) -> Row {
        Row(std::array::from_fn(|lane| {
            let ([body, tail], share) = (self.means(lane), self.tail.0[lane]);
            (1.0 - share) * body + share * tail
        }))
    }

    pub fn variance(&self) -> Row {
        Row(std::array::from_fn(|lane| {
            let ([body, tail], share) = (self.means(lane), self.tail.0[lane]);
            let of_body = body * self.scale[0].0[lane] + share * (tail - body).powi(2);
            (1.0 - share) * of_body + share * tail * self.scale[1].0[lane]
        }))
    }
}
