//! The posterior method. Each call that fits or scores concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::posterior::{
    Capture, CapturePrior, FitOptions, Genes, Posterior, Quantity, Request, Summary,
    estimate_capture, fit, log_likelihood,
};
use limpid_core::{Error, Result};

use crate::read::Fields;
use crate::reply::reply;
use crate::session::run_on_block;

fn read_genes(genes: &Fields) -> Result<Genes> {
    Ok(Genes {
        shape: genes.reals("shape")?.to_vec(),
        odds: genes.reals("odds")?.to_vec(),
        gate: genes.optional("gate", Fields::reals)?.map(<[f64]>::to_vec),
    })
}

fn read_prior(call: &Fields) -> Result<CapturePrior<'_>> {
    Ok(call.optional("anchors", Fields::reals)?.map_or(CapturePrior::Flat, CapturePrior::Anchor))
}

#[extendr]
fn native_fit_posterior(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let capture_genes = call.optional("informsCapture", Fields::marks)?;
        let options = FitOptions {
            gated: call.flag("gated")?,
            shared_odds: call.flag("sharedP")?,
            capture: call
                .optional("capture", Fields::reals)?
                .map_or(Capture::Learned(read_prior(&call)?), Capture::Known),
            capture_genes: capture_genes.as_deref(),
            keep_empty: call.flag("keepEmpty")?,
        };
        let fit = run_on_block(&call, |counts, progress| fit(counts, &options, progress))?;
        let gate = fit.genes.gate.map_or_else(|| ().into(), Robj::from);
        Ok(list!(
            genes = list!(shape = fit.genes.shape, odds = fit.genes.odds, gate = gate),
            capture = fit.capture,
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
        let (genes, prior) = (read_genes(&call.nested("genes")?)?, read_prior(&call)?);
        Ok(run_on_block(&call, |counts, progress| {
            estimate_capture(counts, &genes, prior, progress)
        })?
        .into())
    })
}

#[extendr]
fn native_log_likelihood(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (genes, capture) = (read_genes(&call.nested("genes")?)?, call.reals("capture")?);
        Ok(run_on_block(&call, |counts, progress| {
            log_likelihood(counts, &genes, capture, progress)
        })?
        .into())
    })
}

fn read_summary(recipe: &Fields, name: &'static str) -> Result<Summary> {
    match recipe.text(name)? {
        "mean" => Ok(Summary::Mean),
        "variance" => Ok(Summary::Variance),
        "mode" => Ok(Summary::Mode),
        "sample" => Ok(Summary::Sample),
        _ => Err(Error::Invalid(name)),
    }
}

pub fn denoiser<'a>(recipe: &'a Fields, counts: &'a dyn Counts) -> Result<Posterior<'a>> {
    let blocks: Vec<Genes> =
        recipe.nested("blocks")?.each().map(|genes| read_genes(&genes)).collect::<Result<_>>()?;
    let request = Request {
        quantity: if recipe.text("scale")? == "molecules" {
            Quantity::Molecules
        } else {
            Quantity::Counts
        },
        summary: read_summary(recipe, "summary")?,
        zero_summary: read_summary(recipe, "zeroSummary")?,
        seed: recipe.optional("seed", Fields::seed)?.unwrap_or_default(),
        draw: recipe.size("draw")?,
    };
    let block_of = recipe.optional("blockOf", Fields::codes)?;
    Ok(Posterior { counts, blocks, block_of, capture: recipe.reals("capture")?, request })
}

extendr_module! {
    mod posterior;
    fn native_fit_posterior;
    fn native_estimate_capture;
    fn native_log_likelihood;
}
