//! What is read from Decipher after training. Points and cells come in the rows of R matrices.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::decipher::{
    Disruption, Path, decipher_time, decompose, decompose_need, means_of_z, pattern_bands,
    pattern_means,
};
use limpid_core::memory::Need;
use ndarray::{Array2, ArrayView3};

use crate::allocate::columns_of;
use crate::failure::Outcome;
use crate::fields::{Positions, Table, fields, required};
use crate::network::{Architecture, Trained};
use crate::reply::reply;
use crate::session::Session;

fields! {
    struct TimeCall<'a> {
        #[stored] v: Table<'a>,
        points: Table<'a>,
        times: &'a [f64],
    }

    struct PathCall<'a> {
        #[stored] network: Trained<'a>,
        #[stored] points: Table<'a>,
        #[stored] shifts: Option<Table<'a>>,
    }

    struct PatternsCall<'a> {
        #[flat] along: PathCall<'a>,
        genes: Positions,
        // For bands.
        draws: Option<usize>,
        seed: Option<u64>,
    }

    struct DecomposeCall<'a> {
        // Points x genes x trajectories.
        patterns: &'a [f64],
        #[stored] times: &'a [f64],
        n_genes: usize,
        n_trajectories: usize,
        pairs: Positions,
        seed: u64,
    }
}

impl PathCall<'_> {
    fn need(&self, genes: usize, draws: usize, session: &Session) -> Need {
        self.network.architecture.bulk().patterns_need(
            genes,
            self.points.ncols(),
            draws,
            session.threads(),
        )
    }

    fn path(&self) -> Path<'_> {
        Path { v: self.points.view(), shifts: self.shifts.map(Table::reborrow) }
    }
}

#[extendr]
fn native_decipher_time(call: Robj) -> List {
    reply(&call, |TimeCall { v, points, times }, session| {
        Ok(session
            .run(Need::plain(16.0 * v.ncols() as f64), |progress| {
                decipher_time(v, points, times, progress)
            })?
            .into())
    })
}

#[extendr]
fn native_means_of_z(call: Robj) -> List {
    reply(&call, |along: PathCall, session| {
        let (network, path) = (along.network.load(Architecture::decipher, session)?, along.path());
        columns_of(
            &session
                .run(along.need(0, 0, session), |progress| means_of_z(&network, path, progress))?,
        )
    })
}

#[extendr]
fn native_gene_patterns(call: Robj) -> List {
    reply(&call, |PatternsCall { along, genes, draws, seed }, session| {
        let (network, path) = (along.network.load(Architecture::decipher, session)?, along.path());
        let need = along.need(genes.len(), draws.unwrap_or(0), session);
        let draws =
            draws.map(|draws| required(seed, "seed").map(|seed| (draws, seed))).transpose()?;
        let tables = session.run(need, |progress| {
            let mut tables = vec![pattern_means(&network, path, &genes, progress.part(0.02))?];
            if let Some(draws) = draws {
                let bands = pattern_bands(&network, path, &genes, draws, progress.part(0.98))?;
                tables.extend([bands.lower, bands.upper]);
            }
            Ok(tables)
        })?;
        Ok(List::from_values(tables.iter().map(columns_of).collect::<Outcome<Vec<_>>>()?).into())
    })
}

#[extendr]
fn native_decompose(call: Robj) -> List {
    reply(&call, |call: DecomposeCall, session| {
        let DecomposeCall { patterns, times, n_genes, n_trajectories, pairs, seed } = call;
        let shape = (n_trajectories, n_genes, times.len());
        let patterns = required(ArrayView3::from_shape(shape, patterns).ok(), "patterns")?;
        Error::unless(pairs.iter().all(|&trajectory| trajectory < shape.0), "pairs")?;
        let found = session.run(decompose_need(shape, pairs.len() / 2), |progress| {
            decompose(patterns, times, seed, progress)
        })?;
        let pairs = pairs.as_chunks().0;
        let scores = Array2::from_shape_fn((pairs.len(), shape.1), |(pair, gene)| {
            found.disruption(pairs[pair], gene)
        });
        let each = |get: fn(&Disruption) -> f64| scores.iter().map(get).collect::<Vec<_>>();
        Ok(list!(
            scores = list!(
                scale = each(|gene| gene.scale),
                shape = each(|gene| gene.shape),
                combined = each(|gene| gene.combined),
                logRatio = each(|gene| gene.log_ratio)
            ),
            basis = columns_of(&found.curves)?,
            scales = columns_of(&found.scales)?,
            weights = found.mean_weights().into_iter().collect::<Vec<_>>()
        )
        .into())
    })
}

extendr_module! {
    mod trajectory;
    fn native_decipher_time;
    fn native_means_of_z;
    fn native_gene_patterns;
    fn native_decompose;
}
