//! The one training loop.

use rayon::prelude::*;

use super::likelihood::Tallies;
use super::{
    Adam, BLOCK_CELLS, Batch, Cells, Matrix, Mode, Network, Parameter, Pass, Scratch, normal_noise,
};
use crate::random::{Key, Purpose};
use crate::{Error, Progress, Result};

/// The weight that the average of the weights keeps at each epoch.
const AVERAGE_MEMORY: f32 = 0.8;
/// A fall in the validation loss counts as progress once it adds up to this share.
const LEAST_GAIN: f64 = 1e-4;
/// Epochs of a few cells are too short to judge by at first.
const LEAST_STEPS: usize = 400;
/// A quicker warm-up switches off dimensions of z before they have found a use.
const WARM_UP_EPOCHS: usize = 25;
const MOST_WARM_UP_STEPS: usize = 2000;

/// What the user chooses.
#[derive(Debug, Clone, Copy)]
pub struct Training {
    pub most_epochs: usize,
    /// The last, partial batch of an epoch is dropped.
    pub batch_cells: usize,
    pub rate: f32,
    /// Epochs without a better validation loss, after which training stops.
    pub patience: usize,
    pub seed: u64,
}

/// What the model chooses.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    /// Acts on the sum of a batch's losses.
    pub adam: Adam,
    /// Epochs in which hidden layers normalise by the batch's own statistics.
    pub live_epochs: usize,
    pub dropout: f32,
    pub prior_weight: f32,
    /// The prior's weight rises from zero over the first epochs, and at most a quarter of the run.
    pub warms_up: bool,
}

/// Without validation cells, training runs for all its epochs and keeps the last weights.
#[derive(Debug, Clone)]
pub struct Split {
    pub training: Vec<usize>,
    pub validation: Vec<usize>,
}

impl Split {
    pub fn holding_out(validation: Vec<usize>, n_cells: usize) -> Result<Self> {
        let mut is_held = vec![false; n_cells];
        for &cell in &validation {
            *is_held.get_mut(cell).ok_or(Error::Invalid("validation"))? = true;
        }
        let training: Vec<usize> = (0..n_cells).filter(|&cell| !is_held[cell]).collect();
        Error::unless(training.len() >= 2, "validation").map(|()| Self { training, validation })
    }

    pub fn random(n_held: usize, n_cells: usize, seed: u64) -> Result<Self> {
        let mut validation = Key::new(seed, Purpose::Network).at(1).permutation(n_cells);
        validation.truncate(n_held);
        validation.sort_unstable();
        Self::holding_out(validation, n_cells)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct History {
    /// After each epoch, minus the ELBO of a watched cell. If one is not finite, it is the last.
    pub losses: Vec<f64>,
    /// The epoch whose weights the network holds.
    pub kept: usize,
    pub stopped_early: bool,
}

/// The cells whose loss is followed, always with the same noise.
struct Watch<'a> {
    cells: &'a Cells<'a>,
    watched: Vec<usize>,
    tallies: Tallies,
    key: Key,
}

impl<'a> Watch<'a> {
    fn new(cells: &'a Cells<'a>, split: &Split, key: Key) -> Result<Self> {
        let watched = if split.validation.is_empty() {
            split.training.iter().copied().step_by(10).collect()
        } else {
            split.validation.clone()
        };
        let (mut tallies, mut batch) = (Tallies::new(cells.n_genes()), Batch::default());
        for block in watched.chunks(BLOCK_CELLS) {
            cells.read(block, &mut batch)?;
            tallies.add(&batch);
        }
        Ok(Self { cells, watched, tallies, key })
    }

    fn loss(&self, network: &dyn Network, progress: Progress<'_>) -> Result<f64> {
        let of_block = |(batch, scratch): &mut (Batch, Scratch), block: &[usize]| {
            self.cells.read(block, batch)?;
            let noise = normal_noise(self.key, network.n_draws(), block);
            let pass = Pass { noise, mode: Mode::FROZEN, prior_weight: 1.0 };
            progress.check().map(|()| network.loss(batch, &pass, scratch))
        };
        let blocks = self.watched.par_chunks(BLOCK_CELLS / 2).map_init(Default::default, of_block);
        let total: f64 = blocks.collect::<Result<Vec<_>>>()?.iter().sum();
        Ok((total + self.tallies.loss(&network.decoder().counts)) / self.watched.len() as f64)
    }
}

fn swap_weights(network: &mut dyn Network, others: &mut [Matrix]) {
    for (parameter, other) in network.parameters().into_iter().zip(others) {
        std::mem::swap(&mut parameter.values, other);
    }
}

/// Also tells whether all weights are finite, since ReLU and clipping hide a NaN from the loss.
fn add_to_average(network: &mut dyn Network, averages: &mut [Matrix], epoch: usize) -> bool {
    // Early on the weights move fast, so the memory is shorter.
    let memory = AVERAGE_MEMORY.min(epoch as f32 / (epoch + 4) as f32);
    let add = |(parameter, averages): (&mut Parameter, &mut Matrix)| {
        let pairs = averages.values_mut().iter_mut().zip(parameter.values.values());
        pairs.fold(true, |is_finite, (average, weight)| {
            *average = memory * *average + (1.0 - memory) * weight;
            is_finite & weight.is_finite()
        })
    };
    network.parameters().into_par_iter().zip(averages).all(add)
}

struct Trainer<'a> {
    cells: &'a Cells<'a>,
    schedule: Schedule,
    batch_cells: usize,
    warm_up_steps: usize,
    key: Key,
    steps: usize,
    batches: [Batch; 2],
    scratch: Scratch,
}

impl Trainer<'_> {
    fn run_epoch(
        &mut self,
        network: &mut dyn Network,
        epoch: usize,
        training: &[usize],
        progress: Progress<'_>,
    ) -> Result<()> {
        let (schedule, key) = (self.schedule, self.key.at(epoch));
        let order = key.at(0).permutation(training.len());
        let order: Vec<usize> = order.into_iter().map(|at| training[at]).collect();
        let mut blocks = order.chunks_exact(self.batch_cells).peekable();
        let share = (blocks.len() as f64).recip();
        let [batch, next] = &mut self.batches;
        blocks.peek().map_or(Ok(()), |block| self.cells.read(block, batch))?;
        while let Some(block) = blocks.next() {
            self.steps += 1;
            let warmth = (self.steps as f32 / self.warm_up_steps as f32).min(1.0);
            let dropout = (schedule.dropout, key.at(1).at(self.steps));
            let pass = Pass {
                noise: normal_noise(key.at(2), network.n_draws(), block),
                mode: Mode {
                    live: epoch < schedule.live_epochs,
                    dropout: (schedule.dropout > 0.0).then_some(dropout),
                },
                prior_weight: schedule.prior_weight * warmth,
            };
            let ((), read) = rayon::join(
                || network.learn(batch, &pass, schedule.adam.step(self.steps), &mut self.scratch),
                || blocks.peek().map_or(Ok(()), |block| self.cells.read(block, next)),
            );
            read?;
            std::mem::swap(batch, next);
            progress.advance(share)?;
        }
        Ok(())
    }
}

/// Trains until the validation loss stops falling, and leaves the network with its best weights.
///
/// What is scored and kept is a running average of the weights over epochs. At a constant rate Adam
/// circles the optimum, and the average lies nearer to it than any one step.
pub fn train(
    network: &mut dyn Network,
    cells: &Cells<'_>,
    split: &Split,
    gene_totals: &[f64],
    training: Training,
    progress: Progress<'_>,
) -> Result<History> {
    Error::unless(cells.n_genes() == network.decoder().shape().n_genes, "genes")?;
    Error::unless(gene_totals.len() == cells.n_genes(), "geneTotals")?;
    Error::unless(training.batch_cells >= 2, "batchSize")?;
    network.decoder_mut().counts.start_at(gene_totals);
    let (schedule, key) = (network.schedule(&training), Key::new(training.seed, Purpose::Network));
    let watch = Watch::new(cells, split, key.at(2))?;
    let batch_cells = training.batch_cells.min(split.training.len());
    let epoch_steps = split.training.len() / batch_cells;
    let warm_up = (WARM_UP_EPOCHS * epoch_steps).clamp(LEAST_STEPS, MOST_WARM_UP_STEPS);
    let warm_up = warm_up.min(training.most_epochs * epoch_steps / 4);
    let mut trainer = Trainer {
        cells,
        schedule,
        batch_cells,
        warm_up_steps: if schedule.warms_up { warm_up.max(1) } else { 1 },
        key: key.at(3),
        steps: 0,
        batches: Default::default(),
        scratch: Scratch::default(),
    };
    let mut history = History { losses: Vec::new(), kept: 0, stopped_early: false };
    let mut average: Vec<_> = network.parameters().iter().map(|one| one.values.clone()).collect();
    let (mut best, mut last_gain, mut left) = (average.clone(), 0, 1.0);
    for epoch in 0..training.most_epochs {
        // The end is not known, so each epoch counts for a fixed part of what is left.
        let share = left / (training.most_epochs - epoch).min(30) as f64;
        left -= share;
        trainer.run_epoch(network, epoch, &split.training, progress.part(share))?;
        let is_finite = add_to_average(network, &mut average, epoch);
        swap_weights(network, &mut average);
        let loss = if is_finite { watch.loss(network, progress)? } else { f64::NAN };
        swap_weights(network, &mut average);
        history.losses.push(loss);
        if !loss.is_finite() {
            break;
        }
        if split.validation.is_empty() || loss <= history.losses[history.kept] {
            history.kept = epoch;
            best.clone_from(&average);
        }
        let is_early = trainer.steps < LEAST_STEPS.max(trainer.warm_up_steps);
        let must_go_on = split.validation.is_empty() || is_early;
        if must_go_on || loss < history.losses[last_gain] * (1.0 - LEAST_GAIN) {
            last_gain = epoch;
        } else if epoch - last_gain >= training.patience {
            history.stopped_early = true;
            break;
        }
    }
    swap_weights(network, &mut best);
    Ok(history)
}
