//! What is read from Decipher after training. Points and cells come in the rows of R matrices.

use extendr_api::prelude::*;
use limpid_core::Error;
use limpid_core::decipher::{
    Disruption, Path, decipher_time, decompose, means_of_z, pattern_bands, pattern_means,
};
use ndarray::{Array2, ArrayView3};

use crate::allocate::columns_of;
use crate::network::{build_decipher, load};
use crate::read::Fields;
use crate::reply::{Outcome, reply};
use crate::session::run;

#[extendr]
fn native_decipher_time(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (cells, points, times) =
            (call.table("v")?, call.table("points")?, call.reals("times")?);
        Ok(run(&call, |progress| decipher_time(cells, points, times, progress))?.into())
    })
}

fn read_path(call: &Fields) -> limpid_core::Result<Path<'_>> {
    Ok(Path { v: call.table("points")?, shifts: call.optional("shifts", Fields::table)? })
}

#[extendr]
fn native_means_of_z(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let (network, path) = (load(&call, build_decipher)?, read_path(&call)?);
        columns_of(&run(&call, |progress| means_of_z(&network, path, progress))?)
    })
}

#[extendr]
fn native_gene_patterns(call: Robj) -> List {
    reply(|| {
        let call = Fields::new(&call);
        let network = load(&call, build_decipher)?;
        let (path, genes) = (read_path(&call)?, call.indices("genes")?);
        let draws = call.optional("draws", Fields::size)?.zip(call.optional("seed", Fields::seed)?);
        let tables = run(&call, |progress| {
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
    reply(|| {
        let call = Fields::new(&call);
        let (times, seed) = (call.reals("times")?, call.seed("seed")?);
        let shape = (call.size("nTrajectories")?, call.size("nGenes")?, times.len());
        let patterns = ArrayView3::from_shape(shape, call.reals("patterns")?)
            .map_err(|_| Error::Invalid("patterns"))?;
        let pairs = call.indices("pairs")?;
        Error::unless(pairs.iter().all(|&trajectory| trajectory < shape.0), "pairs")?;
        let found = run(&call, |progress| decompose(patterns, times, seed, progress))?;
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
