//! The likelihood as a function of each cell's log capture, at fixed gene parameters.

use ndarray::{Array1, Array2, Zip};
use rayon::prelude::*;

use super::{Chebyshev, Data, GATE, Model, ODDS, Point, SHAPE, nodes_around};
use crate::counts::products::{Weight, sum_over_genes};
use crate::newton::Bend;
use crate::simd::{Arch, Lanes, Simd, strides};
use crate::{Progress, Result};

/// One polynomial for each cell, valid on [`ByCell::range`].
pub struct ByCell {
    chebyshev: Chebyshev,
    /// Cells x degrees.
    coefficients: Array2<f64>,
}

impl ByCell {
    pub fn new(
        data: &Data<'_>,
        model: Model,
        points: &[Point],
        log_capture: &[f64],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let chebyshev = nodes_around(log_capture, model)?;
        let nodes = chebyshev.nodes();
        let capture: Vec<f64> = nodes.iter().map(|z| z.exp()).collect();

        // Fitted genes x nodes: h, and the gate's term for a zero.
        let mut lost = vec![0.0; points.len() * nodes.len()];
        let mut gated = vec![0.0; if model.gated { lost.len() } else { 0 }];
        lost.par_chunks_mut(nodes.len())
            .zip(points)
            .for_each(|(lost, point)| ln_1p_of(&capture, point[ODDS].exp(), lost));
        gated.par_chunks_mut(nodes.len()).zip(lost.par_chunks(nodes.len())).zip(points).for_each(
            |((gated, lost), point)| gate_terms(lost, point[SHAPE].exp(), point[GATE], gated),
        );

        // The cell as if all its counts were zero; the products then add what its counts change.
        let mut empty_cell = Array1::<f64>::zeros(nodes.len());
        for (lost, point) in lost.chunks(nodes.len()).zip(points) {
            empty_cell.scaled_add(-point[SHAPE].exp(), &ndarray::aview1(lost));
        }
        gated.chunks(nodes.len()).for_each(|gated| empty_cell += &ndarray::aview1(gated));
        let mut per_molecule = Array1::from(nodes.to_vec());
        let mut values = Array2::zeros((log_capture.len(), nodes.len()));
        let product = |weight, rows: &[f64]| {
            let mut table = Array2::zeros((data.n_genes(), nodes.len()));
            for (histogram, row) in data.histograms.iter().zip(rows.chunks(nodes.len())) {
                table.row_mut(histogram.gene).assign(&ndarray::aview1(row));
            }
            sum_over_genes(data.counts, weight, &table, progress.part(0.5))
        };
        match lost.get(..nodes.len()) {
            Some(lost) if model.shared_odds => per_molecule -= &ndarray::aview1(lost),
            _ => values -= &product(Weight::Value, &lost)?,
        }
        if model.gated {
            values -= &product(Weight::Presence, &gated)?;
        }
        values += &empty_cell;
        Zip::from(values.rows_mut())
            .and(&data.cell_totals)
            .for_each(|mut row, &total| row.scaled_add(total, &per_molecule));
        Ok(Self { coefficients: chebyshev.coefficients(&values), chebyshev })
    }

    pub fn range(&self) -> (f64, f64) {
        self.chebyshev.range()
    }

    pub fn bend(&self, cell: usize, log_capture: f64) -> Bend {
        let coefficients = self.coefficients.row(cell).to_slice().expect("stored row by row");
        self.chebyshev.bend(coefficients, log_capture)
    }
}

#[pulp::with_simd(ln_1p_of = Arch::new())]
#[inline(always)]
fn ln_1p_of_with<S: Simd>(simd: S, capture: &[f64], odds: f64, lost: &mut [f64]) {
    for at in strides::<S>(capture.len()) {
        (Lanes::load(simd, capture, at) * odds).ln_1p().store(lost, at);
    }
}

#[pulp::with_simd(gate_terms = Arch::new())]
#[inline(always)]
fn gate_terms_with<S: Simd>(simd: S, lost: &[f64], shape: f64, logit_gate: f64, terms: &mut [f64]) {
    for at in strides::<S>(lost.len()) {
        (Lanes::load(simd, lost, at) * shape + logit_gate)
            .softplus_and_logistic()
            .0
            .store(terms, at);
    }
}
