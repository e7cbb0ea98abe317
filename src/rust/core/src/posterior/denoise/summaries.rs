//! Turns one cell's observed counts into means, variances, modes or draws, in place.

use super::gated_mode::gated_mode;
use super::{Quantity, Summary};
use crate::posterior::Genes;
use crate::random::{Key, NegativeBinomials};
use crate::simd::{Arch, Lanes, Simd, strides};

/// Genes per batch of modes or draws, so that the scratch space stays in the cache.
const BATCH: usize = 2048;

pub struct Cell<'a> {
    pub genes: &'a Genes,
    /// Each gene's row in the input, which keys its draws.
    pub gene_numbers: &'a [usize],
    pub capture: f64,
    pub quantity: Quantity,
    pub draw_key: Key,
    pub gate_key: Key,
}

/// Grows on first use: means and variances need none.
#[derive(Default)]
pub struct Scratch {
    laws: Laws<Vec<f64>>,
    sampler: Option<Box<NegativeBinomials>>,
}

/// The posterior of some entries. What is added to the molecules seen is NB(shape, odds), and the
/// rate behind the counts is Gamma(shape, scale = odds).
#[derive(Default)]
struct Laws<T> {
    shape: T,
    odds: T,
    /// The probability of a dropout; zero where a count was seen.
    dropout: T,
    /// The odds after a dropout.
    prior_odds: T,
}

impl Cell<'_> {
    pub fn summarize(&self, summary: Summary, column: &mut [f64], scratch: &mut Scratch) {
        if matches!(summary, Summary::Mean | Summary::Variance) {
            return moments(self, summary, column);
        }
        for (first, values) in (0..).step_by(BATCH).zip(column.chunks_mut(BATCH)) {
            tabulate(self, first, values, &mut scratch.laws);
            if summary == Summary::Mode {
                modes(values, &scratch.laws);
            } else {
                self.draw(&self.gene_numbers[first..][..values.len()], values, scratch);
            }
        }
    }

    fn draw(&self, genes: &[usize], values: &mut [f64], Scratch { laws, sampler }: &mut Scratch) {
        if self.genes.gate.is_some() {
            for (((odds, &prior_odds), &dropout), &gene) in
                laws.odds.iter_mut().zip(&laws.prior_odds).zip(&laws.dropout).zip(genes)
            {
                *odds = std::hint::select_unpredictable(
                    self.gate_key.at(gene).uniform() < dropout,
                    prior_odds,
                    *odds,
                );
            }
        }
        if self.quantity == Quantity::Molecules {
            return sampler.get_or_insert_default().add_to(
                values,
                &laws.shape,
                &laws.odds,
                self.draw_key,
                genes,
            );
        }
        for (i, (value, &gene)) in values.iter_mut().zip(genes).enumerate() {
            *value = self.draw_key.at(gene).stream().gamma(laws.shape[i], laws.odds[i]);
        }
    }

    #[inline(always)]
    fn laws<S: Simd>(&self, simd: S, at: usize, observed: Lanes<S>) -> Laws<Lanes<S>> {
        let (shape, odds) =
            (Lanes::load(simd, &self.genes.shape, at), Lanes::load(simd, &self.genes.odds, at));
        let (seen_odds, none) = (odds * self.capture, observed.constant(0.0));
        let (open_odds, prior_odds) = match self.quantity {
            Quantity::Molecules => (odds * (1.0 - self.capture), odds),
            Quantity::Counts => (seen_odds, seen_odds),
        };
        let dropout = match &self.genes.gate {
            Some(gate) => {
                let (gate, true_zero) =
                    (Lanes::load(simd, gate, at), (-shape * seen_odds.ln_1p()).exp());
                observed.if_below(0.5, gate / (1.0 - gate).mul_add(true_zero, gate), none)
            }
            None => none,
        };
        Laws { shape: shape + observed, odds: open_odds / (seen_odds + 1.0), dropout, prior_odds }
    }
}

#[pulp::with_simd(moments = Arch::new())]
#[inline(always)]
fn moments_with<S: Simd>(simd: S, cell: &Cell<'_>, summary: Summary, column: &mut [f64]) {
    // Molecules include those seen, and carry Poisson noise on top of the rate's.
    let whole = f64::from(cell.quantity == Quantity::Molecules);
    for at in strides::<S>(column.len()) {
        let observed = Lanes::load(simd, column, at);
        let Laws { shape, odds, dropout, prior_odds } = cell.laws(simd, at, observed);
        let gap = prior_odds - odds;
        let value = if summary == Summary::Mean {
            shape.mul_add(dropout.mul_add(gap, odds), observed * whole)
        } else {
            let within = (1.0 - dropout) * odds * (odds + whole)
                + dropout * prior_odds * (prior_odds + whole);
            shape * (within + dropout * (1.0 - dropout) * shape * gap * gap)
        };
        value.store(column, at);
    }
}

#[pulp::with_simd(tabulate = Arch::new())]
#[inline(always)]
fn tabulate_with<S: Simd>(
    simd: S,
    cell: &Cell<'_>,
    first: usize,
    observed: &[f64],
    table: &mut Laws<Vec<f64>>,
) {
    for column in [&mut table.shape, &mut table.odds, &mut table.dropout, &mut table.prior_odds] {
        column.resize(observed.len(), 0.0);
    }
    for at in strides::<S>(observed.len()) {
        let laws = cell.laws(simd, first + at, Lanes::load(simd, observed, at));
        laws.shape.store(&mut table.shape, at);
        laws.odds.store(&mut table.odds, at);
        laws.dropout.store(&mut table.dropout, at);
        laws.prior_odds.store(&mut table.prior_odds, at);
    }
}

/// Dispatched so that `floor` is one instruction.
#[pulp::with_simd(modes = Arch::new())]
#[inline(always)]
fn modes_with<S: Simd>(_simd: S, values: &mut [f64], laws: &Laws<Vec<f64>>) {
    for (i, value) in values.iter_mut().enumerate() {
        let (shape, odds) = (laws.shape[i], laws.odds[i]);
        *value += if laws.dropout[i] > 0.0 && shape > 1.0 {
            gated_mode(shape, odds, laws.prior_odds[i], laws.dropout[i])
        } else {
            ((shape - 1.0).max(0.0) * odds).floor()
        };
    }
}
