//! Finds the best setting while scoring few cells.
//!
//! All trials are scored on the same random cells. Any whose paired difference from the leader is
//! clearly positive is dropped, and the sample doubles, until the leader has been scored on all. An
//! exhaustive search is the same race, begun with every cell.

use std::collections::BTreeMap;

use super::candidates::Candidates;
use super::{Score, Setting};
use crate::{Progress, Result};

/// Enough for a paired difference to be nearly Normal, and a whole number of walks.
pub const FIRST_SAMPLE: usize = 128;
/// How far trials are raced before their neighbours are dropped, where only one search fits in memory.
const DEEP_SAMPLE: usize = 2048;
/// In standard errors.
const CLEARLY: f64 = 3.0;
/// Running to the best ends here, should the error keep falling.
const MAX_STEPS: usize = 50;

pub struct Trial {
    pub setting: usize,
    pub steps: usize,
    /// Of the first cells of the race's order.
    pub errors: Vec<f64>,
    alive: bool,
}

pub struct Race<'a> {
    pub candidates: Candidates<'a>,
    /// All cells, in the order in which they join the sample.
    order: &'a [usize],
    first_sample: usize,
    pub trials: Vec<Trial>,
}

impl<'a> Race<'a> {
    pub fn new(candidates: Candidates<'a>, order: &'a [usize], exhaustive: bool) -> Self {
        let first_sample = if exhaustive { order.len() } else { FIRST_SAMPLE.min(order.len()) };
        Self { candidates, order, first_sample, trials: Vec::new() }
    }

    /// Races every setting at each of `steps`, and returns the winning trial.
    pub fn run(&mut self, steps: &[usize], progress: Progress<'_>) -> Result<usize> {
        let settings = self.candidates.settings;
        let mut by_pcs = BTreeMap::<usize, Vec<usize>>::new();
        settings
            .iter()
            .enumerate()
            .for_each(|(index, setting)| by_pcs.entry(setting.pcs).or_default().push(index));
        // One search at a time, so that the neighbours of early losers are gone before the next.
        for group in by_pcs.values() {
            group
                .iter()
                .for_each(|&setting| steps.iter().for_each(|&steps| self.enter(setting, steps)));
            self.score(self.first_sample, progress.part(0.7 / by_pcs.len() as f64))?;
            let mut sample = self.first_sample;
            self.drop_losers(sample);
            while self.candidates.holds_one_search() && sample < DEEP_SAMPLE.min(self.order.len()) {
                sample = self.order.len().min(2 * sample);
                self.score(sample, progress.uncounted())?;
                self.drop_losers(sample);
            }
        }
        self.finish(progress.part(0.3))
    }

    /// Gives further steps to the likeliest settings, each until its error first rises.
    ///
    /// More steps act like a larger k, only less well. So if a larger k has lost already, just the
    /// winner gets a try. Otherwise all that share its PCs do.
    pub fn run_to_best(&mut self, winner: usize, progress: Progress<'_>) -> Result<usize> {
        let (settings, best) = (self.candidates.settings, self.trials[winner].setting);
        let peers =
            || (0..settings.len()).filter(|&other| settings[other].pcs == settings[best].pcs);
        let larger_lost =
            peers().any(|other| settings[other].kernel.others > settings[best].kernel.others);
        let mut improving: Vec<usize> =
            peers().filter(|&other| other == best || !larger_lost).collect();
        for steps in 2..=MAX_STEPS {
            improving.iter().for_each(|&setting| self.enter(setting, steps));
            self.score(self.first_sample, progress.uncounted())?;
            let total = |setting, steps| {
                let trial = self
                    .trials
                    .iter()
                    .find(|trial| (trial.setting, trial.steps) == (setting, steps));
                trial.map_or(0.0, |trial| trial.errors[..self.first_sample].iter().sum())
            };
            improving.retain(|&setting| total(setting, steps) < total(setting, steps - 1));
        }
        // What rose on the sample may yet win on all cells, and then deserves another step.
        let mut winner = self.finish(progress)?;
        loop {
            let Trial { setting, steps, .. } = self.trials[winner];
            if steps == MAX_STEPS
                || self.trials.iter().any(|trial| trial.setting == setting && trial.steps > steps)
            {
                return Ok(winner);
            }
            self.enter(setting, steps + 1);
            self.score(self.first_sample, progress.uncounted())?;
            winner = self.finish(progress.uncounted())?;
        }
    }

    fn enter(&mut self, setting: usize, steps: usize) {
        self.trials.push(Trial { setting, steps, errors: Vec::new(), alive: true });
    }

    fn finish(&mut self, progress: Progress<'_>) -> Result<usize> {
        let (n_cells, mut sample) = (self.order.len(), self.first_sample);
        loop {
            let leader = self.drop_losers(sample);
            if sample < n_cells {
                let before = sample;
                let is_alone = self.trials.iter().filter(|trial| trial.alive).count() == 1;
                // Each further round would have to search for neighbours again.
                let is_last =
                    is_alone || (self.candidates.holds_one_search() && sample >= DEEP_SAMPLE);
                sample = if is_last { n_cells } else { n_cells.min(2 * sample) };
                self.score(sample, progress.uncounted())?;
                progress.advance((sample - before) as f64 / n_cells as f64)?;
                continue;
            }
            // A trial that lost to an earlier leader may still look better than this one.
            let rivals: Vec<usize> =
                (0..self.trials.len()).filter(|&trial| self.looks_better(trial, leader)).collect();
            if rivals.is_empty() {
                return Ok(leader);
            }
            rivals.into_iter().for_each(|trial| self.trials[trial].alive = true);
            self.score(n_cells, progress.uncounted())?;
        }
    }

    /// Brings every live trial up to `sample` cells.
    fn score(&mut self, sample: usize, progress: Progress<'_>) -> Result<()> {
        // One-step trials share the work of a neighbour search, and longer ones that of a walk.
        let mut batches = BTreeMap::<_, Vec<usize>>::new();
        for (index, trial) in self
            .trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| trial.alive && trial.errors.len() < sample)
        {
            let walked = (trial.steps > 1).then_some(trial.setting);
            batches
                .entry((self.candidates.settings[trial.setting].pcs, walked, trial.errors.len()))
                .or_default()
                .push(index);
        }
        for ((_, walked, scored), mut batch) in batches {
            batch.sort_by_key(|&trial| self.trials[trial].steps);
            let field = |get: fn(&Trial) -> usize| {
                batch.iter().map(|&trial| get(&self.trials[trial])).collect::<Vec<_>>()
            };
            let cells = &self.order[scored..sample];
            let errors = match walked {
                Some(setting) => self.candidates.errors_after_steps(
                    setting,
                    &field(|trial| trial.steps),
                    cells,
                    progress,
                )?,
                None => self.candidates.errors_after_one_step(
                    &field(|trial| trial.setting),
                    cells,
                    progress,
                )?,
            };
            batch
                .iter()
                .zip(errors)
                .for_each(|(&trial, errors)| self.trials[trial].errors.extend(errors));
        }
        Ok(())
    }

    /// Returns the leader. Ties go to fewer steps, then fewer PCs, then fewer neighbours.
    fn drop_losers(&mut self, sample: usize) -> usize {
        let alive: Vec<usize> =
            (0..self.trials.len()).filter(|&trial| self.trials[trial].alive).collect();
        let merit = |&trial: &usize| {
            let Trial { setting, steps, errors, .. } = &self.trials[trial];
            let Setting { pcs, kernel } = self.candidates.settings[*setting];
            // Errors are not negative, so their bits sort as they do.
            (errors[..sample].iter().sum::<f64>().abs().to_bits(), *steps, pcs, kernel.others)
        };
        let leader = alive.iter().copied().min_by_key(merit).expect("the leader is never dropped");
        for &trial in alive.iter().filter(|&&trial| trial != leader) {
            let (gap, standard_error) = self.gap(trial, leader, sample);
            self.trials[trial].alive = gap < CLEARLY * standard_error;
        }
        let kept: Vec<usize> =
            self.trials.iter().filter(|trial| trial.alive).map(|trial| trial.setting).collect();
        self.candidates.keep_only(&kept);
        leader
    }

    /// On the cells that `trial` has seen. Totals are compared as [`Self::drop_losers`] compares them,
    /// so that the two cannot disagree.
    fn looks_better(&self, trial: usize, other: usize) -> bool {
        let errors = &self.trials[trial].errors;
        errors.iter().sum::<f64>() < self.trials[other].errors[..errors.len()].iter().sum()
    }

    /// The mean paired difference over the first `sample` cells, and its standard error.
    fn gap(&self, trial: usize, other: usize, sample: usize) -> (f64, f64) {
        let gaps = || {
            self.trials[trial].errors[..sample]
                .iter()
                .zip(&self.trials[other].errors)
                .map(|(a, b)| a - b)
        };
        let size = sample as f64;
        let mean = gaps().sum::<f64>() / size;
        let variance = gaps().map(|gap| (gap - mean).powi(2)).sum::<f64>() / (size - 1.0);
        (mean, (variance / size * (1.0 - size / self.order.len() as f64)).sqrt())
    }

    /// Each trial's error per entry, as the winner's plus their paired difference. That is exact for
    /// a trial that saw every cell, and far more precise than a sample's own mean for the others.
    pub fn scores(&self, winner: usize, n_genes: usize) -> Vec<Score> {
        let best = self.trials[winner].errors.iter().sum::<f64>() / self.order.len() as f64;
        let score = |(index, trial): (usize, &Trial)| {
            let (gap, standard_error) = self.gap(index, winner, trial.errors.len());
            let (mse, se) = ((best + gap) / n_genes as f64, standard_error / n_genes as f64);
            Score { setting: trial.setting, steps: trial.steps, mse, se, cells: trial.errors.len() }
        };
        self.trials.iter().enumerate().map(score).collect()
    }
}
