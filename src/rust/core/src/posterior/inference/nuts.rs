//! The No-U-Turn sampler of nuts-rs, in the coordinates in which Laplace's approximation is round.

use std::collections::HashMap;

use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use rayon::prelude::*;

use super::diagnostics::{Diagnostics, Effort, diagnose};
use super::guide::normals;
use super::{Guide, Joint};
use crate::random::Key;
use crate::{Error, Progress, Result};

#[derive(Debug, Clone, Copy)]
pub struct Chains {
    pub count: usize,
    pub warmup: usize,
    /// Kept from each chain.
    pub samples: usize,
    /// The mean acceptance probability that the step size is tuned to.
    pub acceptance: f64,
}

pub fn sample(
    joint: &Joint<'_>,
    metric: &Guide,
    chains: Chains,
    key: Key,
    samples: &mut [f64],
    progress: Progress<'_>,
) -> Result<Diagnostics> {
    let size = metric.mean.len();
    Error::unless(chains.count > 0 && chains.samples >= 4, "samples")?;
    Error::unless(samples.len() == chains.count * chains.samples * size, "samples")?;
    let progress = progress.part(1.0 / chains.count as f64);
    let efforts =
        samples.par_chunks_mut(chains.samples * size).enumerate().map(|(chain, samples)| {
            let target = Target { joint, metric, progress: progress.uncounted() };
            run_chain(target, chains, key.at(chain), samples, progress)
        });
    let efforts = efforts.collect::<Result<Vec<Effort>>>()?;
    diagnose(samples, size, &efforts, progress)
}

fn run_chain(
    target: Target<'_>,
    Chains { warmup, samples: kept, acceptance, .. }: Chains,
    key: Key,
    samples: &mut [f64],
    progress: Progress<'_>,
) -> Result<Effort> {
    let (metric, size) = (target.metric, target.dim());
    // The library wraps our errors in its own. An interrupt is still on record in `progress`.
    let lost = Error::Numerical(
        "a Markov chain could not start or go on, since the posterior is not finite there",
    );
    let failure = |_| progress.check().err().unwrap_or(lost.clone());
    let mut settings =
        DiagNutsSettings { num_tune: warmup as u64, num_draws: kept as u64, ..Default::default() };
    settings.adapt_options.step_size_settings.target_accept = acceptance;
    let mut chain =
        settings.new_chain(0, CpuMath::new(target), &mut key.at(0).stream()).map_err(failure)?;
    // The first metric is taken from the gradient at the start, which is of size 1 at these corners.
    let start: Vec<f64> = normals(key.at(1), size).into_iter().map(f64::signum).collect();
    chain.set_position(&start).map_err(failure)?;

    let mut effort = Effort::default();
    for iteration in 0..warmup + kept {
        let (position, info) = chain.draw().map_err(failure)?;
        effort.gradients += info.num_gradients;
        if let Some(index) = iteration.checked_sub(warmup) {
            let sample = &mut samples[index * size..][..size];
            sample.copy_from_slice(&position);
            metric.place(sample);
            effort.divergences += usize::from(info.diverging);
        }
        progress.advance(1.0 / (warmup + kept) as f64)?;
    }
    Ok(effort)
}

struct Target<'a> {
    joint: &'a Joint<'a>,
    metric: &'a Guide,
    progress: Progress<'a>,
}

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        *self == OUT_OF_BOUNDS
    }
}

/// Ends a trajectory as a divergence.
const OUT_OF_BOUNDS: Error = Error::Numerical("the posterior is not finite");

impl HasDims for Target<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Target<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = ();

    fn dim(&self) -> usize {
        self.metric.mean.len()
    }

    fn logp(&mut self, noise: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let mut position = noise.to_vec();
        self.metric.place(&mut position);
        let value = self.joint.log_posterior_and_gradient(&position, gradient, self.progress)?;
        self.metric.pull_back(gradient);
        if value.is_finite() { Ok(value) } else { Err(OUT_OF_BOUNDS) }
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<(), CpuMathError> {
        Ok(())
    }
}
