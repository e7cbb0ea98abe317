//! The posterior method. Each call that fits, scores or draws concerns the cells of one block.

mod inference;
mod parameters;

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::output::{Quantity, Summary};
use limpid_core::posterior::memory::{fit_need, membership_need};
use limpid_core::posterior::{
    Capture, FitOptions, GenePriors, Model, Posterior, Reading, Setting, Start, assign,
    estimate_capture, fit, fit_mixture,
};
use parameters::{Group, Mixture, capture_prior, write_parameters};

use crate::allocate::columns_of;
use crate::fields::{Levels, Table, Unused, fields, required, words};
use crate::reply::reply;
use crate::request::Asked;
use crate::source::BlockOfCells;

#[derive(Clone, Copy)]
pub enum Scale {
    Counts,
    Molecules,
    Replicate,
}

// The logarithm is taken later, of counts.
words!(Scale {
    "log" => Self::Counts,
    "counts" => Self::Counts,
    "molecules" => Self::Molecules,
    "replicate" => Self::Replicate,
});

fields! {
    struct FitCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        gated: bool,
        tailed: bool,
        shared_p: bool,
        keep_empty: bool,
        // Given if it is known, and otherwise learned with the two after it.
        capture: Option<&'a [f64]>,
        anchors: Option<&'a [f64]>,
        informs_capture: Option<Vec<bool>>,
        components: usize,
        // A mixture starts from labels, or else from seeded clusters.
        labels: Option<Levels>,
        confidence: Option<f64>,
        seed: Option<u64>,
    }

    struct CaptureCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        #[flat] mixture: Mixture<'a>,
        anchors: Option<&'a [f64]>,
    }

    struct AssignCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        #[flat] mixture: Mixture<'a>,
        #[stored] capture: &'a [f64],
    }

    pub struct Recipe<'a> {
        // The point estimate, or draws to average over.
        parameters: Vec<StoredSetting<'a>>,
        block_of: Option<&'a [u32]>,
        responsibilities: Option<Table<'a>>,
        integral: bool,
        scale: Scale,
        #[flat] asked: Asked,
        zero_summary: Summary,
        _parameter_source: Unused<'a>,
    }

    pub struct StoredSetting<'a> {
        blocks: Vec<Group<'a>>,
        capture: &'a [f64],
    }
}

#[extendr]
fn native_fit_posterior(call: Robj) -> List {
    reply(&call, |call: FitCall, session| {
        let options = FitOptions {
            model: Model { gated: call.gated, tailed: call.tailed, shared_odds: call.shared_p },
            capture: call
                .capture
                .map_or(Capture::Learned(capture_prior(call.anchors)), Capture::Known),
            capture_genes: call.informs_capture.as_deref(),
            keep_empty: call.keep_empty,
        };
        let start = match &call.labels {
            Some(Levels(labels)) => {
                Start::Labels { labels, confidence: required(call.confidence, "confidence")? }
            }
            None => Start::Clusters {
                seed: call.seed.unwrap_or_default(),
                exact_cells: session.exact_cells(),
            },
        };
        let (counts, components) = (call.block.counts()?, call.components);
        let need = fit_need(&session.size(&counts)?, &options, components, start);
        let fit = session.run(need, |progress| match components {
            1 => fit(&counts, &options, progress),
            _ => fit_mixture(&counts, &options, components, start, progress),
        })?;
        let priors = fit.priors.iter().map(|GenePriors { odds, tail }| {
            list!(odds = [odds.centre, odds.variance], tail = [tail.centre, tail.variance])
        });
        Ok(list!(
            parameters = write_parameters(fit.parameters),
            priors = List::from_values(priors),
            responsibilities = columns_of(&fit.responsibilities)?,
            logLik = fit.log_likelihood,
            sweeps = fit.sweeps as i32,
            converged = fit.converged
        )
        .into())
    })
}

#[extendr]
fn native_estimate_capture(call: Robj) -> List {
    reply(&call, |CaptureCall { block, mixture, anchors }, session| {
        let (counts, components, prior) =
            (block.counts()?, mixture.components()?, capture_prior(anchors));
        let need = membership_need(&session.size(&counts)?, &components, Capture::Learned(prior));
        Ok(session
            .run(need, |progress| estimate_capture(&counts, &components, prior, progress))?
            .into())
    })
}

#[extendr]
fn native_assign(call: Robj) -> List {
    reply(&call, |AssignCall { block, mixture, capture }, session| {
        let (counts, components) = (block.counts()?, mixture.components()?);
        let need = membership_need(&session.size(&counts)?, &components, Capture::Known(capture));
        let (responsibilities, log_likelihood) =
            session.run(need, |progress| assign(&counts, &components, capture, progress))?;
        Ok(list!(responsibilities = columns_of(&responsibilities)?, logLik = log_likelihood).into())
    })
}

impl Recipe<'_> {
    pub fn denoiser<'a>(&'a self, counts: &'a dyn Counts) -> Posterior<'a> {
        let settings = self.parameters.iter().map(|StoredSetting { blocks, capture }| Setting {
            groups: blocks.iter().map(Group::genes).collect(),
            capture,
        });
        let reading = if self.integral { Reading::Integral } else { Reading::Fitted };
        let (quantity, reading) = match self.scale {
            Scale::Counts => (Quantity::Counts, reading),
            Scale::Molecules => (Quantity::Molecules, reading),
            Scale::Replicate => (Quantity::Counts, Reading::Replicate),
        };
        Posterior {
            counts,
            settings: settings.collect(),
            block_of: self.block_of,
            responsibilities: self.responsibilities.map(Table::reborrow),
            request: self.asked.request(quantity, self.zero_summary),
            reading,
        }
    }
}

extendr_module! {
    mod posterior;
    use inference;
    fn native_fit_posterior;
    fn native_estimate_capture;
    fn native_assign;
}
