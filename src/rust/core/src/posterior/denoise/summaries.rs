//! Turns one cell's observed counts into means, variances, modes or draws, in place.

use super::Target;
use super::latent::Entry;
use crate::output::Summary;
use crate::output::mixture_mode::{Component, mixture_mode};
use crate::posterior::{Genes, LIGHTEST_TAIL};
use crate::random::{Key, NegativeBinomials, Purpose};
use crate::simd::gamma::rising;
use crate::simd::{Lanes, Simd, arch, strides};

/// Genes per batch of modes or draws, so that the scratch space stays in the cache.
const BATCH: usize = 2048;

pub struct Cell<'a> {
    pub genes: Genes<&'a [f64]>,
    /// Each gene's row in the input, which keys its draws.
    pub gene_numbers: &'a [usize],
    pub capture: f64,
    pub target: Target,
    pub integral: bool,
    /// The seed, the data set, and the cell's column in the input.
    pub keys: (u64, usize, usize),
}

/// Grows on first use: means and variances in closed form need none.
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
    /// Under heavy tails both odds are uncertain: those above are their means, and these their variances.
    spread: T,
    prior_spread: T,
}

impl Cell<'_> {
    pub fn summarize(&self, summary: Summary, column: &mut [f64], scratch: &mut Scratch) {
        if matches!(summary, Summary::Mean | Summary::Variance) {
            return moments(self, self.integrated(column, scratch), summary, column);
        }
        for (first, values) in (0..).step_by(BATCH).zip(column.chunks_mut(BATCH)) {
            self.tabulate(first, values, false, &mut scratch.laws);
            match summary {
                Summary::Mode if self.genes.tail.is_some() => {
                    for (i, value) in values.iter_mut().enumerate() {
                        *value += self.entry(first + i, *value).mode(scratch.laws.dropout[i]);
                    }
                }
                Summary::Mode => modes(values, &scratch.laws),
                _ => self.draw(first, values, scratch),
            }
        }
    }

    fn needs_integral(&self) -> bool {
        self.genes.tail.is_some() && self.integral
    }

    /// The laws, if they are not in closed form.
    fn integrated<'s>(
        &self,
        observed: &[f64],
        scratch: &'s mut Scratch,
    ) -> Option<&'s Laws<Vec<f64>>> {
        self.needs_integral().then(|| {
            self.tabulate(0, observed, true, &mut scratch.laws);
            &scratch.laws
        })
    }

    /// Without `moments`, the odds under heavy tails are left to the caller.
    fn tabulate(&self, first: usize, observed: &[f64], moments: bool, laws: &mut Laws<Vec<f64>>) {
        tabulate(self, first, observed, laws);
        if !self.needs_integral() {
            return;
        }
        for (i, &count) in observed.iter().enumerate().filter(|&(i, _)| laws.shape[i] > 0.0) {
            let gate = self.genes.gate.filter(|_| count == 0.0).map(|all| all[first + i]);
            if moments || gate.is_some() {
                let found = self.entry(first + i, count).integrate(gate);
                (laws.odds[i], laws.spread[i]) = (found.odds, found.spread);
                (laws.dropout[i], laws.prior_spread[i]) = (found.dropout, found.prior_spread);
            }
        }
    }

    /// For heavy tails.
    fn entry(&self, row: usize, observed: f64) -> Entry {
        let Genes { shape, odds, tail, .. } = self.genes;
        let tail = tail.map_or(0.0, |tail| tail[row]).max(LIGHTEST_TAIL);
        Entry::new(
            observed,
            [shape[row], odds[row], tail],
            self.capture,
            self.target,
            self.integral,
        )
    }

    fn draw(&self, first: usize, values: &mut [f64], Scratch { laws, sampler }: &mut Scratch) {
        let (target, (seed, draw, index)) = (self.target, self.keys);
        let genes = &self.gene_numbers[first..][..values.len()];
        let other = |use_of_it: usize| Key::new(seed, Purpose::Prediction).at(use_of_it);
        let [draw_key, gate_key, tail_key] = match target {
            Target::Replicate => [other(0), other(1), other(2)],
            _ => [Key::new(seed, Purpose::Posterior), Key::new(seed, Purpose::Gate), other(3)],
        }
        .map(|key| key.at(draw).at(index));

        if self.genes.tail.is_some() {
            for (i, &gene) in genes.iter().enumerate().filter(|&(i, _)| laws.shape[i] > 0.0) {
                let from_prior = gate_key.at(gene).uniform() < laws.dropout[i];
                laws.odds[i] = match target {
                    Target::Replicate if !from_prior => 0.0,
                    _ => self.entry(first + i, values[i]).draw_odds(from_prior, tail_key.at(gene)),
                };
            }
        } else if self.genes.gate.is_some() || target == Target::Replicate {
            for (((odds, &prior_odds), &dropout), &gene) in
                laws.odds.iter_mut().zip(&laws.prior_odds).zip(&laws.dropout).zip(genes)
            {
                *odds = std::hint::select_unpredictable(
                    gate_key.at(gene).uniform() < dropout,
                    prior_odds,
                    *odds,
                );
            }
        }
        if target != Target::Counts {
            let sampler = sampler.get_or_insert_default();
            return sampler.add_to(values, &laws.shape, &laws.odds, draw_key, genes);
        }
        for (i, (value, &gene)) in values.iter_mut().zip(genes).enumerate() {
            *value = draw_key.at(gene).stream().gamma(laws.shape[i], laws.odds[i]);
        }
    }

    #[inline(always)]
    fn laws<S: Simd>(&self, simd: S, at: usize, observed: Lanes<S>) -> Laws<Lanes<S>> {
        let (shape, odds) =
            (Lanes::load(simd, self.genes.shape, at), Lanes::load(simd, self.genes.odds, at));
        let (seen_odds, none) = (odds * self.capture, observed.constant(0.0));
        let (open_odds, prior_odds) = match self.target {
            Target::Molecules => (odds * (1.0 - self.capture), odds),
            Target::Counts => (seen_odds, seen_odds),
            Target::Replicate => (none, seen_odds),
        };
        let mut laws = Laws {
            shape: shape + observed,
            odds: open_odds / (seen_odds + 1.0),
            dropout: none,
            prior_odds,
            spread: none,
            prior_spread: none,
        };
        let mut latent = None;
        if let Some(tail) = self.genes.tail {
            // θν / (1 + θν) is Beta(α + u, κ + r); the odds are a multiple of it.
            let excess = (shape + 1.0) / Lanes::load(simd, tail, at).max(LIGHTEST_TAIL);
            let (alpha, concentration) = (seen_odds * (excess + 1.0), excess + 2.0);
            let inverse = 1.0 / (alpha + concentration + laws.shape);
            let (open, whole) = self.target.factors(self.capture);
            laws.odds = (alpha + observed) * inverse * open;
            laws.spread =
                laws.odds * (concentration + shape) * inverse * inverse * open / (inverse + 1.0);
            laws.prior_spread = prior_odds * (prior_odds + whole) / excess;
            latent = Some((alpha, concentration));
        }
        match (self.genes.gate, self.target) {
            // A new count follows the prior unless the gate takes it, and then it is zero.
            (None, Target::Replicate) => laws.dropout = none + 1.0,
            (Some(gate), Target::Replicate) => laws.dropout = 1.0 - Lanes::load(simd, gate, at),
            (Some(gate), _) => {
                let ln_true_zero = match latent {
                    Some((alpha, concentration)) => {
                        rising(concentration, shape, 2.0).0
                            - rising(alpha + concentration, shape, 2.0).0
                    }
                    None => -shape * seen_odds.ln_1p(),
                };
                let gate = Lanes::load(simd, gate, at);
                let dropout = gate / (1.0 - gate).mul_add(ln_true_zero.exp(), gate);
                laws.dropout = observed.if_below(0.5, dropout, none);
            }
            (None, _) => {}
        }
        laws
    }

    /// The mean, and the variance if that is `summary`.
    #[inline(always)]
    fn moments<S: Simd>(
        &self,
        simd: S,
        table: Option<&Laws<Vec<f64>>>,
        summary: Summary,
        at: usize,
        observed: Lanes<S>,
    ) -> (Lanes<S>, Lanes<S>) {
        let Laws { shape, odds, dropout, prior_odds, spread, prior_spread } = match table {
            Some(table) => Laws {
                shape: Lanes::load(simd, &table.shape, at),
                odds: Lanes::load(simd, &table.odds, at),
                dropout: Lanes::load(simd, &table.dropout, at),
                prior_odds: Lanes::load(simd, &table.prior_odds, at),
                spread: Lanes::load(simd, &table.spread, at),
                prior_spread: Lanes::load(simd, &table.prior_spread, at),
            },
            None => self.laws(simd, at, observed),
        };
        // Molecules include those seen, and carry Poisson noise on top of the rate's.
        let whole = f64::from(self.target != Target::Counts);
        let gap = prior_odds - odds;
        let mean = shape.mul_add(dropout.mul_add(gap, odds), observed * whole);
        if summary == Summary::Mean {
            return (mean, mean);
        }
        let within = (1.0 - dropout) * (odds * (odds + whole) + (shape + 1.0) * spread)
            + dropout * (prior_odds * (prior_odds + whole) + (shape + 1.0) * prior_spread);
        (mean, shape * (within + dropout * (1.0 - dropout) * shape * gap * gap))
    }
}

#[pulp::with_simd(moments = arch())]
#[inline(always)]
fn moments_with<S: Simd>(
    simd: S,
    cell: &Cell<'_>,
    table: Option<&Laws<Vec<f64>>>,
    summary: Summary,
    column: &mut [f64],
) {
    for at in strides::<S>(column.len()) {
        cell.moments(simd, table, summary, at, Lanes::load(simd, column, at)).1.store(column, at);
    }
}

/// The mean or the variance of a mixture of posteriors, taken one at a time (West's weighted update).
pub struct Average {
    summary: Summary,
    observed: Vec<f64>,
    weight: f64,
    mean: Vec<f64>,
    /// The weighted sum of the variances and of the squared distances of the means from `mean`.
    squares: Vec<f64>,
}

impl Average {
    pub fn new(summary: Summary, observed: &[f64]) -> Self {
        let zeros = vec![0.0; observed.len()];
        Self {
            summary,
            observed: observed.to_vec(),
            weight: 0.0,
            mean: zeros.clone(),
            squares: zeros,
        }
    }

    pub fn add(&mut self, cell: &Cell<'_>, weight: f64, scratch: &mut Scratch) {
        self.weight += weight;
        accumulate(cell, cell.integrated(&self.observed, scratch), weight, self);
    }

    pub fn write(self, column: &mut [f64]) {
        if self.summary == Summary::Mean {
            return column.copy_from_slice(&self.mean);
        }
        column.iter_mut().zip(self.squares).for_each(|(value, sum)| *value = sum / self.weight);
    }
}

#[pulp::with_simd(accumulate = arch())]
#[inline(always)]
fn accumulate_with<S: Simd>(
    simd: S,
    cell: &Cell<'_>,
    table: Option<&Laws<Vec<f64>>>,
    weight: f64,
    average: &mut Average,
) {
    let Average { summary, observed, mean: means, squares, .. } = average;
    let share = weight / average.weight;
    for at in strides::<S>(observed.len()) {
        let (mean, variance) =
            cell.moments(simd, table, *summary, at, Lanes::load(simd, observed, at));
        let before = Lanes::load(simd, means, at);
        let gap = mean - before;
        (before + gap * share).store(means, at);
        if *summary == Summary::Variance {
            let added = (variance + gap * gap * (1.0 - share)) * weight;
            (Lanes::load(simd, squares, at) + added).store(squares, at);
        }
    }
}

#[pulp::with_simd(tabulate = arch())]
#[inline(always)]
fn tabulate_with<S: Simd>(
    simd: S,
    cell: &Cell<'_>,
    first: usize,
    observed: &[f64],
    table: &mut Laws<Vec<f64>>,
) {
    let Laws { shape, odds, dropout, prior_odds, spread, prior_spread } = table;
    for column in [&mut *shape, odds, dropout, prior_odds, spread, prior_spread] {
        column.resize(observed.len(), 0.0);
    }
    for at in strides::<S>(observed.len()) {
        let laws = cell.laws(simd, first + at, Lanes::load(simd, observed, at));
        laws.shape.store(shape, at);
        laws.odds.store(odds, at);
        laws.dropout.store(dropout, at);
        laws.prior_odds.store(prior_odds, at);
    }
}

/// Dispatched so that `floor` is one instruction.
#[pulp::with_simd(modes = arch())]
#[inline(always)]
fn modes_with<S: Simd>(_simd: S, values: &mut [f64], laws: &Laws<Vec<f64>>) {
    for (i, value) in values.iter_mut().enumerate() {
        let (shape, odds) = (laws.shape[i], laws.odds[i]);
        *value += if laws.dropout[i] > 0.0 && shape > 1.0 {
            let dropped = Component { weight: laws.dropout[i], shape, odds: laws.prior_odds[i] };
            mixture_mode(Component { weight: 1.0 - dropped.weight, shape, odds }, dropped)
        } else {
            ((shape - 1.0).max(0.0) * odds).floor()
        };
    }
}
