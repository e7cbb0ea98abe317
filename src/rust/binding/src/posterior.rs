//! The posterior method. Each call that fits, scores or draws concerns the cells of one block.

mod inference;

use extendr_api::AsTypedSlice;
use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::posterior::{
    Capture, CapturePrior, Component, FitOptions, GenePriors, Genes, Model, Parameters, Posterior,
    Quantity, Reading, Request, Setting, Start, Summary, assign, estimate_capture, fit,
    fit_mixture,
};
use limpid_core::{Error, Result};

use crate::allocate::columns_of;
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run_on_block;

/// A vector of a list that lies somewhere within `_call`, and so lives as long as that does.
fn borrow<'a>(list: &Fields, name: &'static str, _call: &'a Fields) -> Result<&'a [f64]> {
    list.find(name).and_then(|values| values.as_typed_slice()).ok_or(Error::Invalid(name))
}

/// The parameters are not copied, since a lazy assay passes every draw of them on each read.
fn read_groups<'a>(list: &Fields, call: &'a Fields) -> Result<Vec<Genes<&'a [f64]>>> {
    let read = |genes: Fields| {
        let optional = |name| genes.find(name).map(|_| borrow(&genes, name, call)).transpose();
        Ok(Genes {
            shape: borrow(&genes, "shape", call)?,
            odds: borrow(&genes, "odds", call)?,
            gate: optional("gate")?,
            tail: optional("tail")?,
        })
    };
    list.nested("blocks")?.each().map(read).collect()
}

fn read_components(call: &Fields) -> Result<Vec<Component>> {
    let (groups, weights) = (read_groups(call, call)?, call.reals("weights")?);
    Error::unless(groups.len() == weights.len(), "weights")?;
    let own = |(genes, &weight): (&Genes<&[f64]>, &f64)| Component {
        genes: genes.map(<[f64]>::to_vec),
        weight,
    };
    Ok(groups.iter().zip(weights).map(own).collect())
}

fn read_prior(call: &Fields) -> Result<CapturePrior<'_>> {
    Ok(call.optional("anchors", Fields::reals)?.map_or(CapturePrior::Flat, CapturePrior::Anchor))
}

fn write_parameters(Parameters { components, capture }: Parameters) -> List {
    let optional = |values: Option<Vec<f64>>| values.map_or_else(|| ().into(), Robj::from);
    let weights: Vec<f64> = components.iter().map(|component| component.weight).collect();
    let blocks = components.into_iter().map(|Component { genes, .. }| {
        let Genes { shape, odds, gate, tail } = genes;
        list!(shape = shape, odds = odds, gate = optional(gate), tail = optional(tail))
    });
    list!(blocks = List::from_values(blocks), weights = weights, capture = capture)
}

#[extendr]
fn native_fit_posterior(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let capture_genes = call.optional("informsCapture", Fields::marks)?;
        let options = FitOptions {
            model: Model {
                gated: call.flag("gated")?,
                tailed: call.flag("tailed")?,
                shared_odds: call.flag("sharedP")?,
            },
            capture: call
                .optional("capture", Fields::reals)?
                .map_or(Capture::Learned(read_prior(&call)?), Capture::Known),
            capture_genes: capture_genes.as_deref(),
            keep_empty: call.flag("keepEmpty")?,
        };
        let components = call.size("components")?;
        let start = match call.optional("labels", Fields::codes)? {
            Some(labels) => Start::Labels { labels, confidence: call.number("confidence")? },
            None => {
                Start::Clusters { seed: call.optional("seed", Fields::seed)?.unwrap_or_default() }
            }
        };
        let fit = run_on_block(&call, |counts, progress| match components {
            1 => fit(counts, &options, progress),
            _ => fit_mixture(counts, &options, components, start, progress),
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
    reply(|| {
        let call = Fields::new(&call);
        let (components, prior) = (read_components(&call)?, read_prior(&call)?);
        Ok(run_on_block(&call, |counts, progress| {
            estimate_capture(counts, &components, prior, progress)
        })?
        .into())
    })
}

#[extendr]
fn native_assign(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (components, capture) = (read_components(&call)?, call.reals("capture")?);
        let (responsibilities, log_likelihood) =
            run_on_block(&call, |counts, progress| assign(counts, &components, capture, progress))?;
        Ok(list!(responsibilities = columns_of(&responsibilities)?, logLik = log_likelihood).into())
    })
}

pub fn read_summary(recipe: &Fields, name: &'static str) -> Result<Summary> {
    match recipe.text(name)? {
        "mean" => Ok(Summary::Mean),
        "variance" => Ok(Summary::Variance),
        "mode" => Ok(Summary::Mode),
        "sample" => Ok(Summary::Sample),
        _ => Err(Error::Invalid(name)),
    }
}

pub fn denoiser<'a>(recipe: &'a Fields, counts: &'a dyn Counts) -> Result<Posterior<'a>> {
    let setting = |setting: Fields| {
        let capture = borrow(&setting, "capture", recipe)?;
        Ok(Setting { groups: read_groups(&setting, recipe)?, capture })
    };
    let scale = recipe.text("scale")?;
    let reading = match scale {
        "replicate" => Reading::Replicate,
        _ if recipe.flag("integral")? => Reading::Integral,
        _ => Reading::Fitted,
    };
    let request = Request {
        quantity: if scale == "molecules" { Quantity::Molecules } else { Quantity::Counts },
        summary: read_summary(recipe, "summary")?,
        zero_summary: read_summary(recipe, "zeroSummary")?,
        seed: recipe.optional("seed", Fields::seed)?.unwrap_or_default(),
        draw: recipe.size("draw")?,
    };
    Ok(Posterior {
        counts,
        settings: recipe.nested("parameters")?.each().map(setting).collect::<Result<_>>()?,
        block_of: recipe.optional("blockOf", Fields::codes)?,
        responsibilities: recipe.optional("responsibilities", Fields::table)?,
        request,
        reading,
    })
}

extendr_module! {
    mod posterior;
    use inference;
    fn native_fit_posterior;
    fn native_estimate_capture;
    fn native_assign;
}
