//! The uncertainty of a posterior fit's parameters, and draws from it.

use extendr_api::prelude::*;
use limpid_core::posterior::{
    Chains, GenePriors, Guide, Layout, Normal, Parameters, Problem, Triangles, laplace, nuts, svi,
};
use limpid_core::random::{Key, Purpose};
use limpid_core::{Error, Result};
use rayon::prelude::*;

use super::{read_components, read_prior, write_parameters};
use crate::allocate::{Buffer, columns_of};
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::{run, run_on_block};

fn read_layout(call: &Fields) -> Result<Layout> {
    let capture = call.reals("capture")?.to_vec();
    let reference = Parameters { components: read_components(call)?, capture };
    Layout::new(reference, call.flag("sharedP")?, call.flag("learnsCapture")?)
}

fn read_priors(call: &Fields) -> Result<Vec<GenePriors>> {
    let normal = |priors: &Fields, name: &'static str| match *priors.reals(name)? {
        [centre, variance] if variance > 0.0 => Ok(Normal { centre, variance }),
        _ => Err(Error::Invalid("priors")),
    };
    let both = |each| Ok(GenePriors { odds: normal(&each, "odds")?, tail: normal(&each, "tail")? });
    call.nested("priors")?.each().map(both).collect()
}

/// Blocks have keys of their own, or their draws would be correlated.
fn read_key(call: &Fields) -> Result<Key> {
    Ok(Key::new(call.seed("seed")?, Purpose::Inference).at(call.size("block")?))
}

fn write_guide(guide: Guide) -> Outcome<List> {
    Ok(list!(
        mean = guide.mean,
        width = guide.frame.width as f64,
        genes = guide.frame.n_blocks as f64,
        frame = guide.frame.entries,
        directions = columns_of(&guide.directions)?,
        stretch = guide.stretch,
        local = guide.local.entries,
        skew = guide.skew
    ))
}

fn read_guide(stored: &Fields) -> Result<Guide> {
    let (width, n_blocks) = (stored.size("width")?, stored.size("genes")?);
    let values = |name: &'static str| stored.reals(name).map(<[f64]>::to_vec);
    let guide = Guide {
        mean: values("mean")?,
        frame: Triangles { width, n_blocks, entries: values("frame")? },
        directions: stored.table("directions")?.to_owned(),
        stretch: values("stretch")?,
        local: Triangles { width, n_blocks, entries: values("local")? },
        skew: values("skew")?,
    };
    guide.check().map(|()| guide)
}

// The stored form of the uncertainty, and for SVI and NUTS the parameters at its mean.
#[extendr]
fn native_infer(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (layout, priors) = (read_layout(&call)?, read_priors(&call)?);
        let problem = Problem {
            layout: &layout,
            priors: &priors,
            responsibilities: call.table("responsibilities")?,
            capture_prior: read_prior(&call)?,
        };
        let centre = |mean: &[f64]| layout.parameters(mean).map(write_parameters);
        let found = match call.text("inference")? {
            "laplace" => {
                let guide =
                    run_on_block(&call, |counts, progress| laplace(counts, problem, progress))?;
                list!(guide = write_guide(guide)?)
            }
            "svi" => {
                let (rank, steps, key) =
                    (call.size("rank")?, call.size("steps")?, read_key(&call)?);
                let found = run_on_block(&call, |counts, progress| {
                    svi(counts, problem, rank, steps, key.at(0), progress)
                })?;
                list!(
                    centre = centre(&found.guide.mean)?,
                    guide = write_guide(found.guide)?,
                    elbo = found.elbo.0,
                    elboError = found.elbo.1,
                    converged = found.converged
                )
            }
            _ => {
                let (count, kept) = (call.size("chains")?, call.size("samples")?);
                let chains = Chains {
                    count,
                    warmup: call.size("warmup")?,
                    samples: kept,
                    acceptance: call.number("acceptance")?,
                };
                let (key, mut buffer) =
                    (read_key(&call)?, Buffer::reals(layout.size() * count * kept)?);
                let samples = buffer.as_reals();
                let found = run_on_block(&call, |counts, progress| {
                    nuts(counts, problem, chains, key.at(1), samples, progress)
                })?;
                list!(
                    centre = centre(&found.mean)?,
                    samples = buffer.into_matrix(layout.size(), count * kept, None)?,
                    divergences = found.divergences as f64,
                    gradients = found.gradients as f64,
                    rHat = found.r_hat,
                    effectiveSize = found.effective_size
                )
            }
        };
        Ok(found.into())
    })
}

// The parameters of the `draws` with these numbers. Those of MCMC come in an order that the seed sets.
#[extendr]
fn native_draw_parameters(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (layout, key, draws) =
            (read_layout(&call)?, read_key(&call)?.at(2), call.indices("draws")?);
        let guide = call.optional("guide", Fields::nested)?.as_ref().map(read_guide).transpose()?;
        let samples = call.optional("samples", Fields::table)?;
        let order = key.permutation(samples.map_or(0, |samples| samples.nrows()));
        let position = |draw: usize| match (&guide, samples) {
            (Some(guide), _) => Ok(guide.draw(key.at(draw))),
            (_, Some(samples)) if !order.is_empty() => {
                Ok(samples.row(order[draw % order.len()]).to_vec())
            }
            _ => Err(Error::Invalid("samples")),
        };
        let found: Vec<Parameters> = run(&call, |progress| {
            let one = |&draw: &usize| {
                progress.advance(1.0 / draws.len() as f64)?;
                layout.parameters(&position(draw)?)
            };
            draws.par_iter().map(one).collect()
        })?;
        Ok(List::from_values(found.into_iter().map(write_parameters)).into())
    })
}

extendr_module! {
    mod inference;
    fn native_infer;
    fn native_draw_parameters;
}
