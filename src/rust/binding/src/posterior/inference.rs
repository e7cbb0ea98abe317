//! The uncertainty of a posterior fit's parameters, and draws from it.

use extendr_api::prelude::*;
use limpid_core::memory::Need;
use limpid_core::posterior::memory::{draws_need, laplace_need, nuts_need, svi_need};
use limpid_core::posterior::{
    Chains, GenePriors, Guide, Layout, Normal, Parameters, Problem, Triangles, laplace, nuts, svi,
};
use limpid_core::random::{Key, Purpose};
use limpid_core::{Error, Result};
use rayon::prelude::*;

use super::parameters::{Mixture, capture_prior, write_parameters};
use crate::allocate::{Buffer, columns_of};
use crate::borrow::Value;
use crate::failure::{Failure, Outcome};
use crate::fields::{Fields, Named, Positions, Read, Table, fields, fit};
use crate::reply::reply;
use crate::source::BlockOfCells;

enum Inference {
    Laplace,
    Svi { rank: usize, steps: usize },
    Mcmc(Chains),
}

impl Fields<'_> for Inference {
    fn take(list: &mut Named<'_>) -> Outcome<Self> {
        Ok(match list.field("inference")? {
            "laplace" => Self::Laplace,
            "svi" => Self::Svi { rank: list.field("rank")?, steps: list.field("steps")? },
            "mcmc" => Self::Mcmc(Chains {
                count: list.field("chains")?,
                warmup: list.field("warmup")?,
                samples: list.field("samples")?,
                acceptance: list.field("acceptance")?,
            }),
            _ => return Err(Failure::unfit("inference")),
        })
    }
}

impl Read<'_> for Normal {
    fn read(value: Value<'_>) -> Outcome<Self> {
        fit(match value.reals() {
            Some(&[centre, variance]) if variance > 0.0 => Some(Self { centre, variance }),
            _ => None,
        })
    }
}

fields! {
    /// The fit of one block at its mode.
    struct Mode<'a> {
        #[flat] mixture: Mixture<'a>,
        #[stored] capture: &'a [f64],
        #[stored] shared_p: bool,
        #[stored] learns_capture: bool,
        block: usize,
        #[stored] seed: u64,
    }

    struct StoredPriors {
        odds: Normal,
        tail: Normal,
    }

    struct InferCall<'a> {
        #[flat] cells: BlockOfCells<'a>,
        #[flat] mode: Mode<'a>,
        #[flat] inference: Inference,
        #[stored] priors: Vec<StoredPriors>,
        #[stored] responsibilities: Table<'a>,
        anchors: Option<&'a [f64]>,
    }

    struct StoredGuide<'a> {
        mean: &'a [f64],
        width: usize,
        genes: usize,
        frame: &'a [f64],
        directions: Table<'a>,
        stretch: &'a [f64],
        local: &'a [f64],
        skew: &'a [f64],
    }

    struct DrawCall<'a> {
        #[flat] mode: Mode<'a>,
        // One or the other.
        #[stored] guide: Option<StoredGuide<'a>>,
        #[stored] samples: Option<Table<'a>>,
        draws: Positions,
    }
}

impl Mode<'_> {
    fn layout(&self) -> Result<Layout> {
        let reference =
            Parameters { components: self.mixture.components()?, capture: self.capture.to_vec() };
        Layout::new(reference, self.shared_p, self.learns_capture)
    }

    /// Blocks have keys of their own, or their draws would be correlated.
    fn key(&self) -> Key {
        Key::new(self.seed, Purpose::Inference).at(self.block)
    }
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

fn read_guide(stored: StoredGuide<'_>) -> Result<Guide> {
    let triangles = |entries: &[f64]| Triangles {
        width: stored.width,
        n_blocks: stored.genes,
        entries: entries.to_vec(),
    };
    let guide = Guide {
        mean: stored.mean.to_vec(),
        frame: triangles(stored.frame),
        directions: stored.directions.to_owned(),
        stretch: stored.stretch.to_vec(),
        local: triangles(stored.local),
        skew: stored.skew.to_vec(),
    };
    guide.check().map(|()| guide)
}

// The stored form of the uncertainty, and for SVI and NUTS the parameters at its mean.
#[extendr]
fn native_infer(call: Robj) -> List {
    reply(&call, |call: InferCall, session| {
        let (counts, layout, key) = (call.cells.counts()?, call.mode.layout()?, call.mode.key());
        let priors: Vec<_> = call
            .priors
            .iter()
            .map(|&StoredPriors { odds, tail }| GenePriors { odds, tail })
            .collect();
        let problem = Problem {
            layout: &layout,
            priors: &priors,
            responsibilities: call.responsibilities.view(),
            capture_prior: capture_prior(call.anchors),
        };
        let size = session.size(&counts)?;
        let centre = |mean: &[f64]| layout.parameters(mean).map(write_parameters);
        let found = match call.inference {
            Inference::Laplace => {
                list!(
                    guide =
                        write_guide(session.run(laplace_need(&size, &layout), |progress| {
                            laplace(&counts, problem, progress)
                        })?)?
                )
            }
            Inference::Svi { rank, steps } => {
                let found = session.run(svi_need(&size, &layout, rank), |progress| {
                    svi(&counts, problem, rank, steps, key.at(0), progress)
                })?;
                list!(
                    centre = centre(&found.guide.mean)?,
                    guide = write_guide(found.guide)?,
                    elbo = found.elbo.0,
                    elboError = found.elbo.1,
                    converged = found.converged
                )
            }
            Inference::Mcmc(chains) => {
                let kept = chains.count * chains.samples;
                let mut buffer = Buffer::reals(layout.size() * kept)?;
                let samples = buffer.as_reals();
                let found =
                    session.fill(nuts_need(&size, &layout, chains), samples.len(), |progress| {
                        nuts(&counts, problem, chains, key.at(1), samples, progress)
                    })?;
                list!(
                    centre = centre(&found.mean)?,
                    samples = buffer.into_matrix(layout.size(), kept, None)?,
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
    reply(&call, |DrawCall { mode, guide, samples, draws }, session| {
        let (layout, key) = (mode.layout()?, mode.key().at(2));
        let need = draws_need(&layout, draws.len(), session.threads());
        // The guide is copied first.
        let copied =
            guide.as_ref().map_or(0, |guide| guide.directions.len() + 4 * guide.frame.len());
        session.admit(Need::plain(8.0 * copied as f64), 0)?;
        let guide = guide.map(read_guide).transpose()?;
        let order = key.permutation(samples.map_or(0, |samples| samples.nrows()));
        let position = |draw: usize| match (&guide, samples) {
            (Some(guide), _) => Ok(guide.draw(key.at(draw))),
            (_, Some(samples)) if !order.is_empty() => {
                Ok(samples.row(order[draw % order.len()]).to_vec())
            }
            _ => Err(Error::Invalid("samples")),
        };
        let found: Vec<Parameters> = session.run(need, |progress| {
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
