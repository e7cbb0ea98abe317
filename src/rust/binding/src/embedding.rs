//! PCA, neighbours and spectra, apart from any method.

use extendr_api::prelude::*;
use limpid_core::counts::{Counts, Packed, genes_seen};
use limpid_core::neighbors::{Metric, Neighbor, Neighbors, Search, find_neighbors, neighbors_need};
use limpid_core::pca::{
    CrossValidation, cross_validation_need, pca, pca_need, spectrum_need, standardized_gram,
    symmetric_eigenvalues,
};
use limpid_core::{Progress, Result};

use crate::allocate::{Buffer, columns_of};
use crate::fields::{Positions, Table, fields, words};
use crate::reply::reply;
use crate::session::Session;
use crate::source::Source;

#[derive(Clone, Copy)]
pub enum Route {
    Auto,
    Exact,
    Hnsw,
}

words!(Route {
    "auto" => Self::Auto,
    "exact" => Self::Exact,
    "hnsw" => Self::Hnsw,
});

words!(Metric {
    "euclidean" => Self::Euclidean,
    "cosine" => Self::Cosine,
    "correlation" => Self::Correlation,
    "manhattan" => Self::Manhattan,
});

fields! {
    /// Each is neighbours x cells.
    pub struct NeighborLists<'a> {
        index: Positions,
        distance: Table<'a>,
    }

    struct PcaCall<'a> {
        values: Source<'a>,
        pcs: usize,
    }

    struct CrossValidateCall<'a> {
        train: Source<'a>,
        test: Source<'a>,
        genes: Positions,
        // Doubled while the last is the best, up to `most_pcs`.
        pcs: usize,
        most_pcs: usize,
    }

    struct NeighborsCall<'a> {
        embedding: Table<'a>,
        others: usize,
        metric: Metric,
        search: Route,
    }

    struct GramCall<'a> {
        values: Table<'a>,
        of_cells: bool,
    }

    struct EigenvaluesCall<'a> {
        gram: &'a [f64],
    }
}

impl Route {
    pub fn search(self, session: &Session) -> Search {
        match self {
            Self::Auto => Search::Auto { exact_cells: session.exact_cells() },
            Self::Exact => Search::Exact,
            Self::Hnsw => Search::Hnsw,
        }
    }
}

impl NeighborLists<'_> {
    pub fn neighbors(&self) -> Result<Neighbors> {
        let all = self.index.iter().zip(self.distance);
        let all =
            all.map(|(&cell, &distance)| Neighbor { cell: cell as u32, distance: distance as f32 });
        Neighbors::new(all.collect(), self.distance.nrows())
    }
}

fn pack(values: &dyn Counts, genes: &[usize], progress: Progress<'_>) -> Result<Packed> {
    Packed::new(values, genes, |_, _, value| value, progress.part(0.05))
}

#[extendr]
fn native_pca(call: Robj) -> List {
    reply(&call, |PcaCall { values, pcs }, session| {
        let found = session.run(pca_need(&session.size(&values)?, pcs), |progress| {
            pca(
                &pack(&values, &genes_seen(&values, progress.uncounted())?, progress)?,
                pcs,
                progress.part(0.95),
            )
        })?;
        Ok(list!(scores = columns_of(&found.scores.reversed_axes())?, variances = found.variances)
            .into())
    })
}

#[extendr]
fn native_cross_validate(call: Robj) -> List {
    reply(&call, |CrossValidateCall { train, test, genes, mut pcs, most_pcs }, session| {
        let sizes = (session.size(&train)?, session.size(&test)?);
        let need = |pcs| cross_validation_need(&sizes.0, &sizes.1, &genes, pcs);
        let (mut halves, mut losses) = session.run(need(pcs), |progress| {
            let mut halves = CrossValidation::new(
                pack(&train, &genes, progress)?,
                pack(&test, &genes, progress)?,
            );
            let losses = halves.losses(pcs, progress.part(0.9))?;
            Ok((halves, losses))
        })?;
        while pcs < most_pcs && (1..pcs).all(|fewer| losses[pcs] < losses[fewer]) {
            pcs = most_pcs.min(2 * pcs);
            losses = session.run(need(pcs), |progress| halves.losses(pcs, progress))?;
        }
        Ok(losses.into())
    })
}

#[extendr]
fn native_neighbors(call: Robj) -> List {
    reply(&call, |NeighborsCall { embedding, others, metric, search }, session| {
        let (points, search) = (embedding.t(), search.search(session));
        let need = neighbors_need(points.dim(), others, (metric, search), session.threads());
        let found = session
            .run(need, |progress| find_neighbors(points, others, metric, search, progress))?;
        let (mut index, mut distance) =
            (Buffer::integers(points.nrows() * others)?, Buffer::reals(points.nrows() * others)?);
        let slots = index.as_codes().iter_mut().zip(distance.as_reals());
        for ((index, distance), neighbor) in
            slots.zip((0..points.nrows()).flat_map(|cell| found.of(cell)))
        {
            (*index, *distance) = (neighbor.cell + 1, neighbor.distance.into());
        }
        let shaped = |buffer: Buffer| buffer.into_matrix(others, points.nrows(), None);
        Ok(list!(index = shaped(index)?, distance = shaped(distance)?).into())
    })
}

#[extendr]
fn native_standardized_gram(call: Robj) -> List {
    reply(&call, |GramCall { values, of_cells }, session| {
        let mut gram =
            Buffer::reals(if of_cells { values.nrows() } else { values.ncols() }.pow(2))?;
        let slots = gram.as_reals();
        let varying = session.fill(spectrum_need(values.len()), slots.len(), |progress| {
            standardized_gram(values, of_cells, slots, progress)
        })?;
        Ok(list!(gram = gram.into_vector(), varying = varying as f64).into())
    })
}

#[extendr]
fn native_eigenvalues(call: Robj) -> List {
    reply(&call, |EigenvaluesCall { gram }, session| {
        Ok(session.run(spectrum_need(gram.len()), |_| symmetric_eigenvalues(gram))?.into())
    })
}

extendr_module! {
    mod embedding;
    fn native_pca;
    fn native_cross_validate;
    fn native_neighbors;
    fn native_standardized_gram;
    fn native_eigenvalues;
}
