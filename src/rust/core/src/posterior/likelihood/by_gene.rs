//! The likelihood as a function of each gene's parameters, at fixed captures.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rayon::prelude::*;

use super::{Data, GATE, Model, ODDS, Point, SHAPE, nodes_around};
use crate::counts::products::{Weight, sum_over_cells};
use crate::posterior::{logistic, softplus};
use crate::simd::{Arch, Lanes, Simd, strides};
use crate::{Progress, Result};

/// A function of one gene's [`Point`], to second order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Expansion {
    pub value: f64,
    pub gradient: [f64; 3],
    /// Minus the Hessian.
    pub curvature: [[f64; 3]; 3],
}

/// Sums over cells, as weights on the nodes.
pub struct ByGene<'a> {
    data: &'a Data<'a>,
    /// ν at each node.
    capture: Vec<f64>,
    /// All cells.
    cells: Vec<f64>,
    molecules: Molecules,
    /// For each gene, the cells in which it is seen. Only gates need it.
    seen: Option<Array2<f64>>,
    /// The sum of u z, which no gene's parameters change.
    offset: f64,
}

/// Cells weighted by their counts.
enum Molecules {
    /// For each gene.
    Own(Array2<f64>),
    /// For one molecule of any gene. With one θ the genes' sum depends on nothing finer.
    Pooled(Array1<f64>),
}

impl<'a> ByGene<'a> {
    pub fn new(
        data: &'a Data<'a>,
        model: Model,
        log_capture: &[f64],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let chebyshev = nodes_around(log_capture, model)?;
        let weights = chebyshev.weights(log_capture);
        let product = |weight| sum_over_cells(data.counts, weight, &weights, progress.part(0.5));
        let totals = ArrayView1::from(&data.cell_totals);
        Ok(Self {
            data,
            capture: chebyshev.nodes().iter().map(|z| z.exp()).collect(),
            cells: weights.sum_axis(Axis(0)).to_vec(),
            molecules: if model.shared_odds {
                Molecules::Pooled(totals.dot(&weights) / totals.sum().max(1.0))
            } else {
                Molecules::Own(product(Weight::Value)?)
            },
            seen: model.gated.then(|| product(Weight::Presence)).transpose()?,
            offset: totals.dot(&ArrayView1::from(log_capture)),
        })
    }

    /// The terms of the `index`th gene of the data that depend on its parameters.
    pub fn expand(&self, index: usize, point: Point) -> Expansion {
        expand(self, index, point)
    }

    pub fn log_likelihood(&self, points: &[Point]) -> f64 {
        let term = |(index, &point): (usize, &Point)| {
            self.expand(index, point).value - self.data.histograms[index].ln_factorials
        };
        let terms: Vec<f64> = points.par_iter().enumerate().map(term).collect();
        terms.iter().sum::<f64>() + self.offset
    }
}

fn row(table: &Array2<f64>, gene: usize) -> &[f64] {
    table.row(gene).to_slice().expect("tables are stored row by row")
}

#[pulp::with_simd(expand = Arch::new())]
#[inline(always)]
fn expand_with<S: Simd>(simd: S, sums: &ByGene<'_>, index: usize, point: Point) -> Expansion {
    let histogram = &sums.data.histograms[index];
    let (shape, odds) = (point[SHAPE].exp(), point[ODDS].exp());
    let (molecules, per_weight) = match &sums.molecules {
        Molecules::Own(table) => (row(table, histogram.gene), 1.0),
        Molecules::Pooled(pooled) => (pooled.as_slice().expect("a fresh vector"), histogram.total),
    };
    let seen = sums.seen.as_ref().map(|table| row(table, histogram.gene));

    // Sums over the nodes. Suffixes name derivatives: a for ln r, t for ln θ, g for logit π.
    let zero = Lanes::splat(simd, 0.0);
    let [mut value, mut d_a, mut d_t, mut d_at, mut d_tt] = [zero; 5];
    let [mut d_g, mut d_aa, mut d_ag, mut d_tg, mut d_gg] = [zero; 5];
    for at in strides::<S>(sums.capture.len()) {
        let s = Lanes::load(simd, &sums.capture, at) * odds;
        let (h, miss) = (s.ln_1p(), 1.0 / (s + 1.0));
        let (rh, q) = (h * shape, s * miss);
        let rq = q * shape;
        let (mut cells, molecules) =
            (Lanes::load(simd, &sums.cells, at), Lanes::load(simd, molecules, at) * per_weight);
        value += -(molecules * h + cells * rh);
        if let Some(seen) = seen {
            let zeros = cells - Lanes::load(simd, seen, at);
            let (softplus, dropout) = (rh + point[GATE]).softplus_and_logistic();
            let (dropped, spread) = (zeros * dropout, zeros * dropout * (1.0 - dropout));
            value += zeros * softplus;
            d_g += dropped;
            d_gg += spread;
            d_ag += spread * rh;
            d_tg += spread * rq;
            d_aa += spread * rh * rh;
            d_at += spread * rh * rq;
            d_tt += spread * rq * rq;
            // A zero that the gate made says nothing about r and θ.
            cells = cells - dropped;
        }
        let pull = molecules * q + cells * rq;
        d_a += -(cells * rh);
        d_t += -pull;
        d_at += -(cells * rq);
        d_tt += -(pull * miss);
    }

    let [gammas, by_shape, by_shape_twice] = histogram.rising_factorials(simd, shape);
    let d_a = d_a.sum() + shape * by_shape;
    let mut value = value.sum() + gammas + histogram.total * point[ODDS];
    let mut d_aa_total = d_a + shape * shape * by_shape_twice;
    let (mut by_gate, mut gate_row) = (0.0, [0.0; 3]);
    if seen.is_some() {
        let (n_cells, gate) = (sums.data.cell_totals.len() as f64, logistic(point[GATE]));
        value -= n_cells * softplus(point[GATE]);
        d_aa_total += d_aa.sum();
        by_gate = d_g.sum() - n_cells * gate;
        gate_row = [-d_ag.sum(), -d_tg.sum(), n_cells * gate * (1.0 - gate) - d_gg.sum()];
    }
    let d_at = d_at.sum();
    Expansion {
        value,
        gradient: [d_a, d_t.sum() + histogram.total, by_gate],
        curvature: [
            [-d_aa_total, -d_at, gate_row[SHAPE]],
            [-d_at, -d_tt.sum(), gate_row[ODDS]],
            gate_row,
        ],
    }
}
