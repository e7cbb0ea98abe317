//! Decipher and the VAE.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::decipher::{Decipher, DecipherShape};
use limpid_core::memory::Need;
use limpid_core::nn::{
    self, Bulk, Cells, DecoderShape, Imputer, Network, Split, Training, embed, log_moments,
    log_scales, train,
};
use limpid_core::vae::Vae;
use limpid_core::{Error, Result};

use crate::allocate::columns_of;
use crate::borrow::Value;
use crate::failure::Outcome;
use crate::fields::{Levels, Named, Positions, Read, Table, fields, required, words};
use crate::reply::reply;
use crate::session::Session;
use crate::source::Source;

pub enum Method {
    Decipher,
    Vae,
}

words!(Method {
    "decipher" => Self::Decipher,
    "vae" => Self::Vae,
});

/// By the names of the parameters.
pub struct Weights<'a>(Vec<(&'a [u8], Value<'a>)>);

impl<'a> Read<'a> for Weights<'a> {
    fn read(value: Value<'a>) -> Outcome<Self> {
        Ok(Self(Named::new(value)?.into_pairs()))
    }
}

fields! {
    pub struct Architecture {
        method: Method,
        n_genes: usize,
        n_batches: usize,
        dim_z: usize,
        layers_z: Vec<usize>,
        // Decipher's alone.
        dim_v: Option<usize>,
        layers_v: Option<Vec<usize>>,
        beta: Option<f64>,
    }

    pub struct Trained<'a> {
        #[flat] architecture: Architecture,
        weights: Weights<'a>,
    }

    struct Input<'a> {
        counts: Source<'a>,
        // The rows of `counts` that hold the network's genes.
        rows: Positions,
        batch: Option<Levels>,
    }

    struct TrainCall<'a> {
        network: Architecture,
        #[flat] input: Input<'a>,
        gene_totals: &'a [f64],
        // The cells that are held out, or else how many.
        held_cells: Option<Positions>,
        n_held: Option<usize>,
        epochs: usize,
        batch_size: usize,
        learning_rate: f64,
        patience: usize,
        seed: u64,
    }

    struct EmbedCall<'a> {
        #[stored] network: Trained<'a>,
        #[flat] input: Input<'a>,
    }

    struct LogScalesCall<'a> {
        #[stored] network: Trained<'a>,
        #[flat] input: Input<'a>,
        z: Table<'a>,
    }

    struct LogMomentsCall<'a> {
        counts: Source<'a>,
        size_factors: &'a [f64],
    }

    pub struct Recipe<'a> {
        network: Trained<'a>,
        rows: Positions,
        batch: Option<&'a [u32]>,
        z: Table<'a>,
        log_scales: &'a [f64],
    }
}

impl Architecture {
    fn decoder(&self) -> DecoderShape {
        let Self { n_genes, dim_z, n_batches: n_labels, .. } = *self;
        DecoderShape { n_genes, dim_z, n_labels, hidden: self.layers_z.clone() }
    }

    pub fn bulk(&self) -> Bulk {
        Bulk::new(&self.decoder(), self.layers_v.as_deref())
    }

    pub fn decipher(&self, source: &mut nn::Source<'_>) -> Result<Decipher> {
        let shape = DecipherShape {
            decoder: self.decoder(),
            dim_v: self.dim_v.ok_or(Error::Invalid("dimV"))?,
            prior_hidden: self.layers_v.clone().ok_or(Error::Invalid("layersV"))?,
            beta: self.beta.ok_or(Error::Invalid("beta"))? as f32,
        };
        Decipher::new(source, shape)
    }

    fn build(&self, source: &mut nn::Source<'_>) -> Result<Box<dyn Network>> {
        Ok(match self.method {
            Method::Decipher => Box::new(self.decipher(source)?),
            Method::Vae => Box::new(Vae::new(source, self.decoder())?),
        })
    }
}

impl Trained<'_> {
    pub fn load<T>(
        &self,
        build: fn(&Architecture, &mut nn::Source<'_>) -> Result<T>,
        session: &Session,
    ) -> Outcome<T> {
        // What is stored bounds this, even if the sizes are damaged.
        let stored: usize =
            self.weights.0.iter().filter_map(|(_, values)| values.reals()).map(<[f64]>::len).sum();
        session.admit(Need::plain(5.0 * stored as f64), 0)?;
        let find =
            |name: &str| self.weights.0.iter().find(|(key, _)| *key == name.as_bytes())?.1.reals();
        Ok(build(&self.architecture, &mut nn::Source::Stored(&find))?)
    }
}

impl Input<'_> {
    fn cells(&self) -> Result<Cells<'_>> {
        Cells::new(&self.counts, &self.rows, self.batch.as_ref().map(|levels| &levels.0[..]))
    }
}

#[extendr]
fn native_train_network(call: Robj) -> List {
    reply(&call, |call: TrainCall, session| {
        let TrainCall { gene_totals, patience, seed, .. } = call;
        let cells = call.input.cells()?;
        let n_cells = call.input.counts.n_cells();
        let split = match call.held_cells {
            Some(held) => Split::holding_out(held.0, n_cells)?,
            None => Split::random(required(call.n_held, "nHeld")?, n_cells, seed)?,
        };
        let training = Training {
            most_epochs: call.epochs,
            batch_cells: call.batch_size,
            rate: call.learning_rate as f32,
            patience,
            seed,
        };
        let (size, architecture) = (session.size(&call.input.counts)?, &call.network);
        let need = architecture.bulk().training_need(&size, &call.input.rows, training.batch_cells);
        let (mut network, history) = session.run(need, |progress| {
            let mut network = architecture.build(&mut nn::Source::fresh(seed))?;
            let history = train(network.as_mut(), &cells, &split, gene_totals, training, progress)?;
            Ok((network, history))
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
    reply(&call, |EmbedCall { network, input }, session| {
        let need =
            network.architecture.bulk().pass_need(&session.size(&input.counts)?, &input.rows, true);
        let (network, cells) = (network.load(Architecture::build, session)?, input.cells()?);
        let parts = session.run(need, |progress| embed(network.as_ref(), &cells, progress))?;
        Ok(List::from_values(parts.iter().map(columns_of).collect::<Outcome<Vec<_>>>()?).into())
    })
}

#[extendr]
fn native_log_scales(call: Robj) -> List {
    reply(&call, |LogScalesCall { network, input, z }, session| {
        let need = network.architecture.bulk().pass_need(
            &session.size(&input.counts)?,
            &input.rows,
            false,
        );
        let (network, cells) = (network.load(Architecture::build, session)?, input.cells()?);
        Ok(session.run(need, |progress| log_scales(network.decoder(), &cells, z, progress))?.into())
    })
}

#[extendr]
fn native_log_moments(call: Robj) -> List {
    reply(&call, |LogMomentsCall { counts, size_factors }, session| {
        let moments = session.run(Need::plain(64.0 * counts.n_genes() as f64), |progress| {
            log_moments(&counts, size_factors, progress)
        })?;
        let (means, variances): (Vec<f64>, Vec<f64>) = moments.into_iter().unzip();
        Ok(list!(mean = means, variance = variances).into())
    })
}

impl Recipe<'_> {
    pub fn denoiser<'a>(
        &'a self,
        counts: &'a dyn Counts,
        session: &Session,
    ) -> Outcome<Imputer<'a>> {
        let cells = Cells::new(counts, &self.rows, self.batch)?;
        let network = self.network.load(Architecture::build, session)?;
        Ok(Imputer::new(network, cells, self.z.view(), self.log_scales)?)
    }
}

extendr_module! {
    mod network;
    fn native_train_network;
    fn native_embed;
    fn native_log_scales;
    fn native_log_moments;
}
