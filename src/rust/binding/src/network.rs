//! Decipher and the VAE. A network is passed as list(method, its sizes, weights).

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::decipher::{Decipher, DecipherShape};
use limpid_core::nn::{
    Cells, DecoderShape, Imputer, Network, Source, Split, Training, embed, log_moments, log_scales,
    train,
};
use limpid_core::vae::Vae;
use limpid_core::{Error, Result};

use crate::allocate::columns_of;
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run;

fn sizes(network: &Fields, name: &'static str) -> Result<Vec<usize>> {
    Ok(network.codes(name)?.iter().map(|&size| size as usize).collect())
}

fn decoder_shape(network: &Fields) -> Result<DecoderShape> {
    Ok(DecoderShape {
        n_genes: network.size("nGenes")?,
        dim_z: network.size("dimZ")?,
        n_labels: network.size("nBatches")?,
        hidden: sizes(network, "layersZ")?,
    })
}

pub fn build_decipher(network: &Fields, source: &mut Source<'_>) -> Result<Decipher> {
    let shape = DecipherShape {
        decoder: decoder_shape(network)?,
        dim_v: network.size("dimV")?,
        prior_hidden: sizes(network, "layersV")?,
        beta: network.number("beta")? as f32,
    };
    Decipher::new(source, shape)
}

fn build(network: &Fields, source: &mut Source<'_>) -> Result<Box<dyn Network>> {
    Ok(match network.text("method")? {
        "decipher" => Box::new(build_decipher(network, source)?),
        "vae" => Box::new(Vae::new(source, decoder_shape(network)?)?),
        _ => return Err(Error::Invalid("method")),
    })
}

/// Builds `call$network` from its stored weights.
pub fn load<T>(call: &Fields, build: fn(&Fields, &mut Source<'_>) -> Result<T>) -> Result<T> {
    let network = call.nested("network")?;
    let weights = network.nested("weights")?;
    build(&network, &mut Source::Stored(&|name| weights.find(name)?.as_real_slice()))
}

fn read_cells<'a>(call: &'a Fields, counts: &'a dyn Counts) -> Result<Cells<'a>> {
    Cells::new(counts, &call.indices("rows")?, call.optional("batch", Fields::codes)?)
}

#[extendr]
fn native_train_network(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, seed) = (call.counts("counts")?, call.seed("seed")?);
        let (cells, gene_totals) = (read_cells(&call, &counts)?, call.reals("geneTotals")?);
        let split = match call.optional("heldCells", Fields::indices)? {
            Some(held) => Split::holding_out(held, counts.n_cells())?,
            None => Split::random(call.size("nHeld")?, counts.n_cells(), seed)?,
        };
        let training = Training {
            most_epochs: call.size("epochs")?,
            batch_cells: call.size("batchSize")?,
            rate: call.number("learningRate")? as f32,
            patience: call.size("patience")?,
            seed,
        };
        let mut network = build(&call.nested("network")?, &mut Source::fresh(seed))?;
        let history = run(&call, |progress| {
            train(network.as_mut(), &cells, &split, gene_totals, training, progress)
        })?;
        let weights = network
            .parameters()
            .into_iter()
            .map(|parameter| Ok((parameter.name().to_owned(), columns_of(&parameter.to_array())?)));
        Ok(list!(
            weights = List::from_pairs(weights.collect::<Outcome<Vec<_>>>()?),
            losses = history.losses,
            keptEpoch = history.kept as i32 + 1,
            stoppedEarly = history.stopped_early,
            validation = split.validation.iter().map(|&cell| cell as i32 + 1).collect::<Vec<_>>()
        )
        .into())
    })
}

#[extendr]
fn native_embed(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, network) = (call.counts("counts")?, load(&call, build)?);
        let cells = read_cells(&call, &counts)?;
        let parts = run(&call, |progress| embed(network.as_ref(), &cells, progress))?;
        Ok(List::from_values(parts.iter().map(columns_of).collect::<Outcome<Vec<_>>>()?).into())
    })
}

#[extendr]
fn native_log_scales(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, network) = (call.counts("counts")?, load(&call, build)?);
        let (cells, z) = (read_cells(&call, &counts)?, call.table("z")?);
        Ok(run(&call, |progress| log_scales(network.decoder(), &cells, z, progress))?.into())
    })
}

#[extendr]
fn native_log_moments(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (counts, size_factors) = (call.counts("counts")?, call.reals("sizeFactors")?);
        let moments = run(&call, |progress| log_moments(&counts, size_factors, progress))?;
        let (means, variances): (Vec<f64>, Vec<f64>) = moments.into_iter().unzip();
        Ok(list!(mean = means, variance = variances).into())
    })
}

pub fn denoiser<'a>(recipe: &'a Fields, counts: &'a dyn Counts) -> Result<Imputer<'a>> {
    let (z, log_scales) = (recipe.table("z")?, recipe.reals("logScales")?);
    Imputer::new(load(recipe, build)?, read_cells(recipe, counts)?, z, log_scales)
}

extendr_module! {
    mod network;
    fn native_train_network;
    fn native_embed;
    fn native_log_scales;
    fn native_log_moments;
}
