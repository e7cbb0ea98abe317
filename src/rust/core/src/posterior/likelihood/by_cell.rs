//! The likelihood as a function of each cell's log capture, at fixed gene parameters.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip, aview1};
use rayon::prelude::*;

use super::tails::Tailed;
use super::{Chebyshev, Data, GATE, Histogram, Model, ODDS, Point, SHAPE, pick};
use crate::counts::products::{Weight, sum_over_genes};
use crate::counts::{CellSubset, Counts, Entries, scan};
use crate::logistic::softplus;
use crate::newton::Bend;
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Progress, Result};

/// One polynomial for each cell, valid on [`ByCell::range`]. The cells' weights play no part.
pub struct ByCell {
    chebyshev: Chebyshev,
    /// Cells x degrees.
    coefficients: Array2<f64>,
}

impl ByCell {
    pub fn new(
        data: &Data<'_>,
        model: Model,
        chebyshev: &Chebyshev,
        points: &[Point],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let cells: Vec<usize> = (0..data.cell_totals.len()).collect();
        Self::of_cells(data, &cells, model, chebyshev, points, progress)
    }

    /// For some cells of `data`, which are then numbered by their place in `cells`.
    pub fn of_cells(
        data: &Data<'_>,
        cells: &[usize],
        model: Model,
        chebyshev: &Chebyshev,
        points: &[Point],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (counts, nodes) = (CellSubset::new(data.counts, cells)?, chebyshev.nodes());
        let values = if model.tailed {
            tailed_values(data, &counts, model, nodes, points, progress)?
        } else {
            let totals = pick(&data.cell_totals, cells);
            linear_values(data, &counts, &totals, model, nodes, points, progress)?
        };
        Ok(Self { coefficients: chebyshev.coefficients(&values), chebyshev: chebyshev.clone() })
    }

    /// The average of `components`, which share their nodes, under each cell's responsibilities.
    pub fn blend(components: &[Self], responsibilities: ArrayView2<'_, f64>) -> Self {
        let mut coefficients = Array2::zeros(components[0].coefficients.raw_dim());
        for (component, shares) in components.iter().zip(responsibilities.columns()) {
            coefficients += &(&component.coefficients * &shares.insert_axis(Axis(1)));
        }
        Self { chebyshev: components[0].chebyshev.clone(), coefficients }
    }

    pub fn range(&self) -> (f64, f64) {
        self.chebyshev.range()
    }

    /// The cell's log-likelihood, less its [`constant_terms`], and the derivatives.
    pub fn evaluate(&self, cell: usize, log_capture: f64) -> (f64, Bend) {
        let coefficients = self.coefficients.row(cell).to_slice().expect("stored row by row");
        self.chebyshev.evaluate(coefficients, log_capture)
    }

    pub fn bend(&self, cell: usize, log_capture: f64) -> Bend {
        self.evaluate(cell, log_capture).1
    }
}

/// For each cell, the terms of its log-likelihood that do not depend on its capture.
pub fn constant_terms(
    data: &Data<'_>,
    model: Model,
    points: &[Point],
    progress: Progress<'_>,
) -> Result<Vec<f64>> {
    let tables = data.histograms.par_iter().zip(points).map(|(histogram, point)| {
        histogram.gamma_terms(point[SHAPE].exp(), if model.tailed { 0.0 } else { point[ODDS] })
    });
    let tables: Vec<Vec<f64>> = tables.collect();
    let open_gates: f64 =
        points.iter().filter(|_| model.gated).map(|point| -softplus(point[GATE])).sum();
    let mut sums = vec![open_gates; data.cell_totals.len()];
    scan::by_cell(data.counts, &mut sums, progress, |_, entries, sum| {
        let located = entries.iter().filter_map(|(gene, count)| data.locate(gene, count));
        sum[0] += located.map(|(place, level)| tables[place][level]).sum::<f64>();
    })?;
    Ok(sums)
}

/// Cells x nodes, for the negative binomial.
fn linear_values(
    data: &Data<'_>,
    counts: &dyn Counts,
    totals: &[f64],
    model: Model,
    nodes: &[f64],
    points: &[Point],
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let capture: Vec<f64> = nodes.iter().map(|z| z.exp()).collect();
    // A row for each of all genes, from the point of each that takes part.
    let tabulate = |fill: &(dyn Fn(usize, Point, &mut [f64]) + Sync)| {
        let mut table = Array2::zeros((data.n_genes(), nodes.len()));
        let rows = table.as_slice_mut().expect("a fresh table").par_chunks_mut(nodes.len());
        rows.zip(&data.places).enumerate().with_min_len(256).for_each(|(gene, (row, &place))| {
            if let Some(&point) = points.get(place as usize) {
                fill(gene, point, row);
            }
        });
        table
    };
    let product =
        |weight, table: &Array2<f64>| sum_over_genes(counts, weight, table, progress.part(0.5));

    // The cell as if all its counts were zero; the products then add what its counts change.
    let mut empty_cell = Array1::<f64>::zeros(nodes.len());
    let mut per_molecule = Array1::from(nodes.to_vec());
    let mut values = Array2::zeros((counts.n_cells(), nodes.len()));
    let shapes = points.iter().map(|point| point[SHAPE].exp());
    // h: one row, or one for each gene.
    let lost = match points.first() {
        Some(first) if model.shared_odds => {
            let mut lost = vec![0.0; nodes.len()];
            ln_1p_of(&capture, first[ODDS].exp(), &mut lost);
            per_molecule -= &aview1(&lost);
            empty_cell.scaled_add(-shapes.sum::<f64>(), &aview1(&lost));
            Array1::from(lost).insert_axis(Axis(0))
        }
        _ => {
            let lost = tabulate(&|_, point, row| ln_1p_of(&capture, point[ODDS].exp(), row));
            let mut by_gene = vec![0.0; data.n_genes()];
            data.genes().zip(shapes).for_each(|(gene, shape)| by_gene[gene] = shape);
            empty_cell -= &weighted_sum(&lost, by_gene);
            values -= &product(Weight::Value, &lost)?;
            lost
        }
    };
    if model.gated {
        let gated = tabulate(&|gene, point, row| {
            let lost = lost.row(gene % lost.nrows());
            let lost = lost.to_slice().expect("stored row by row");
            gate_terms(lost, point[SHAPE].exp(), point[GATE], row);
        });
        empty_cell += &weighted_sum(&gated, std::iter::repeat(1.0));
        values -= &product(Weight::Presence, &gated)?;
    }
    values += &empty_cell;
    Zip::from(values.rows_mut())
        .and(totals)
        .for_each(|mut row, &total| row.scaled_add(total, &per_molecule));
    Ok(values)
}

/// Of the rows of `table`. They are too short for ndarray's own loops to pay.
fn weighted_sum(table: &Array2<f64>, weights: impl IntoIterator<Item = f64>) -> Array1<f64> {
    let mut sums = vec![0.0; table.ncols()];
    for (row, weight) in table.as_slice().expect("a fresh table").chunks(sums.len()).zip(weights) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
    }
    Array1::from(sums)
}

/// Cells x nodes, for heavy tails.
fn tailed_values(
    data: &Data<'_>,
    counts: &dyn Counts,
    model: Model,
    nodes: &[f64],
    points: &[Point],
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let capture: Vec<f64> = nodes.iter().map(|z| z.exp()).collect();
    let tables = data.histograms.par_iter().zip(points);
    let tables: Vec<Vec<f64>> =
        tables.map(|(gene, &point)| level_terms(gene, point, model.gated, &capture)).collect();
    let mut empty_cell = Array1::<f64>::zeros(nodes.len());
    tables.iter().for_each(|table| empty_cell += &aview1(&table[..nodes.len()]));
    let mut values = Array2::zeros((counts.n_cells(), nodes.len()));
    let rows = values.as_slice_mut().expect("a fresh table");
    scan::by_cell(counts, rows, progress, |_, entries, row| {
        add_changes(data, entries, &tables, row);
    })?;
    Ok(values + empty_cell)
}

/// Levels x nodes.
#[pulp::with_simd(level_terms = arch())]
#[inline(always)]
fn level_terms_with<S: Simd>(
    simd: S,
    histogram: &Histogram,
    point: Point,
    gated: bool,
    capture: &[f64],
) -> Vec<f64> {
    let gene = Tailed::new(simd, point, gated);
    let mut table = vec![0.0; histogram.levels() * capture.len()];
    for at in strides::<S>(capture.len()) {
        gene.for_each_level(
            histogram,
            Lanes::load(simd, capture, at),
            #[inline(always)]
            |level, terms| terms.value.store(&mut table, level * capture.len() + at),
        );
    }
    table
}

/// Adds how each entry's level differs from a zero.
#[pulp::with_simd(add_changes = arch())]
#[inline(always)]
fn add_changes_with<S: Simd>(
    simd: S,
    data: &Data<'_>,
    entries: Entries<'_>,
    tables: &[Vec<f64>],
    sums: &mut [f64],
) {
    for (gene, count) in entries.iter() {
        let Some((place, level)) = data.locate(gene, count) else { continue };
        let (zero, seen) = (&tables[place], &tables[place][level * sums.len()..]);
        for at in strides::<S>(sums.len()) {
            let change = Lanes::load(simd, seen, at) - Lanes::load(simd, zero, at);
            (Lanes::load(simd, sums, at) + change).store(sums, at);
        }
    }
}

#[pulp::with_simd(ln_1p_of = arch())]
#[inline(always)]
fn ln_1p_of_with<S: Simd>(simd: S, capture: &[f64], odds: f64, lost: &mut [f64]) {
    for at in strides::<S>(capture.len()) {
        (Lanes::load(simd, capture, at) * odds).ln_1p().store(lost, at);
    }
}

#[pulp::with_simd(gate_terms = arch())]
#[inline(always)]
fn gate_terms_with<S: Simd>(simd: S, lost: &[f64], shape: f64, logit_gate: f64, terms: &mut [f64]) {
    for at in strides::<S>(lost.len()) {
        (Lanes::load(simd, lost, at) * shape + logit_gate)
            .softplus_and_logistic()
            .0
            .store(terms, at);
    }
}
