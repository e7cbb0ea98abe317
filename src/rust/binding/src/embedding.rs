//! PCA, neighbours and spectra, apart from any method.

use extendr_api::prelude::*;
use limpid_core::counts::{Counts, Packed, genes_seen};
use limpid_core::neighbors::{Metric, Neighbor, Neighbors, Search, find_neighbors};
use limpid_core::pca::{cross_validation_losses, pca, standardized_gram, symmetric_eigenvalues};
use limpid_core::{Error, Progress, Result};

use crate::allocate::{Buffer, columns_of};
use crate::read::Fields;
use crate::reply::reply;
use crate::session::run;

pub fn read_search(call: &Fields) -> Result<(Metric, Search)> {
    let metric = match call.text("metric")? {
        "euclidean" => Metric::Euclidean,
        "cosine" => Metric::Cosine,
        "correlation" => Metric::Correlation,
        "manhattan" => Metric::Manhattan,
        _ => return Err(Error::Invalid("metric")),
    };
    let search = match call.text("search")? {
        "hnsw" => Search::Hnsw,
        "exact" => Search::Exact,
        _ => Search::Auto { exact_cells: call.size("exactCells")? },
    };
    Ok((metric, search))
}

/// From `index` (counting from one) and `distance`, each neighbours x cells.
pub fn read_neighbors(lists: &Fields) -> Result<Neighbors> {
    let (index, distance) = (lists.indices("index")?, lists.table("distance")?);
    let all = index
        .iter()
        .zip(distance)
        .map(|(&cell, &distance)| Neighbor { cell: cell as u32, distance: distance as f32 });
    Neighbors::new(all.collect(), distance.nrows())
}

fn pack(values: &dyn Counts, genes: &[usize], progress: Progress<'_>) -> Result<Packed> {
    Packed::new(values, genes, |_, _, value| value, progress.part(0.05))
}

#[extendr]
fn native_pca(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (values, pcs) = (call.counts("values")?, call.size("pcs")?);
        let found = run(&call, |progress| {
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
    reply(|| {
        let call = Fields::new(&call);
        let (train, test) = (call.counts("train")?, call.counts("test")?);
        let (genes, pcs) = (call.indices("genes")?, call.size("pcs")?);
        let losses = run(&call, |progress| {
            let (train, test) = (pack(&train, &genes, progress)?, pack(&test, &genes, progress)?);
            cross_validation_losses(&train, &test, pcs, progress.part(0.9))
        })?;
        Ok(losses.into())
    })
}

#[extendr]
fn native_neighbors(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (points, others) = (call.table("embedding")?.reversed_axes(), call.size("others")?);
        let (metric, search) = read_search(&call)?;
        let found =
            run(&call, |progress| find_neighbors(points, others, metric, search, progress))?;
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
    reply(|| {
        let call = Fields::new(&call);
        let (values, of_cells) = (call.table("values")?, call.flag("ofCells")?);
        let mut gram =
            Buffer::reals(if of_cells { values.nrows() } else { values.ncols() }.pow(2))?;
        let slots = gram.as_reals();
        let varying = run(&call, |progress| standardized_gram(values, of_cells, slots, progress))?;
        Ok(list!(gram = gram.into_vector(), varying = varying as f64).into())
    })
}

#[extendr]
fn native_eigenvalues(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let gram = call.reals("gram")?;
        Ok(run(&call, |_| symmetric_eigenvalues(gram))?.into())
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
