//! Expected counts at the posterior mean of z, as tiles.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::{BLOCK_CELLS, Batch, Cells, Decoder, Matrix, Network};
use crate::output::{Denoiser, Filler, GeneSelection};
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Progress, Result};

/// What the logits of `block` are linear in. `z` is dimensions x cells.
fn features(
    decoder: &Decoder,
    cells: &Cells<'_>,
    z: ArrayView2<'_, f64>,
    block: &[usize],
) -> Matrix {
    let z = Matrix::from_fn(z.nrows(), block.len(), |row, at| z[(row, block[at])] as f32);
    decoder.features(&z, &cells.labels_of(block), false).output().clone()
}

fn check(decoder: &Decoder, cells: &Cells<'_>, z: ArrayView2<'_, f64>) -> Result<()> {
    Error::unless(cells.n_genes() == decoder.shape().n_genes, "genes")?;
    Error::unless(z.dim() == (decoder.shape().dim_z, cells.len()), "z")
}

/// For each cell, what turns a logit into the log of an expected count. With these, a tile of a few
/// genes needs no softmax over the others.
pub fn log_scales(
    decoder: &Decoder,
    cells: &Cells<'_>,
    z: ArrayView2<'_, f64>,
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    check(decoder, cells, z)?;
    let all: Vec<usize> = (0..cells.len()).collect();
    let of_block = |batch: &mut Batch, block: &[usize]| {
        cells.read(block, batch)?;
        let normalizers = decoder.counts.log_normalizers(&features(decoder, cells, z, block));
        progress.advance(block.len() as f64 / all.len() as f64)?;
        let scale = |(depth, normalizer): (&f32, f32)| f64::from(depth.ln() - normalizer);
        Ok(batch.depths.iter().zip(normalizers).map(scale).collect())
    };
    let blocks = all.par_chunks(BLOCK_CELLS).map_init(Batch::default, of_block);
    Ok(blocks.collect::<Result<Vec<Vec<f64>>>>()?.concat())
}

/// Genes that the network lacks keep their counts.
pub struct Imputer<'a> {
    network: Box<dyn Network>,
    cells: Cells<'a>,
    z: ArrayView2<'a, f64>,
    log_scales: &'a [f64],
}

impl<'a> Imputer<'a> {
    pub fn new(
        network: Box<dyn Network>,
        cells: Cells<'a>,
        z: ArrayView2<'a, f64>,
        log_scales: &'a [f64],
    ) -> Result<Self> {
        check(network.decoder(), &cells, z)?;
        Error::unless(log_scales.len() == cells.len(), "logScales")?;
        Ok(Self { network, cells, z, log_scales })
    }
}

impl Denoiser for Imputer<'_> {
    /// Wider tiles would come in pieces of less than a panel of cells.
    fn slab_genes(&self) -> usize {
        2048
    }

    fn prepare<'s>(
        &'s self,
        genes: &'s GeneSelection,
        _: &[usize],
        _: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let modelled = genes.genes().iter().enumerate();
        let (rows, numbers): (Vec<usize>, Vec<usize>) =
            modelled.filter_map(|(row, &gene)| Some((row, self.cells.number_of(gene)?))).unzip();
        let layer = self.network.decoder().counts.logits.select(&numbers);
        Ok(Box::new(move |cells, columns| {
            if rows.len() < genes.genes().len() {
                genes.densify(self.cells.counts(), cells, columns)?;
            }
            let mut values = layer.empty_panel();
            for (block, columns) in cells.chunks(Row::LEN).zip(columns.chunks_mut(Row::LEN)) {
                let features = features(self.network.decoder(), &self.cells, self.z, block);
                layer.write_panel(features.panel(0), &mut values);
                let scales =
                    Matrix::from_fn(1, block.len(), |_, at| self.log_scales[block[at]] as f32);
                scaled_exponentials(&mut values, &scales.panel(0)[0]);
                for (lane, column) in (0..Row::LEN).zip(columns) {
                    for (&row, values) in rows.iter().zip(&values) {
                        column[row] = values.0[lane].into();
                    }
                }
            }
            Ok(())
        }))
    }
}

#[pulp::with_simd(scaled_exponentials = arch())]
#[inline(always)]
fn scaled_exponentials_with<S: Simd>(simd: S, logits: &mut [Row], log_scales: &Row) {
    for row in logits {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let log = Lanes::load(simd, &row.0, at) + Lanes::load(simd, &log_scales.0, at);
            log.exp().store(&mut row.0, at);
        }
    }
}
