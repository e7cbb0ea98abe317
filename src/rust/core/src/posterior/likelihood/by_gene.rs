//! The likelihood as a function of each gene's parameters, at fixed captures.

use ndarray::{Array2, Axis, aview1};
use rayon::prelude::*;

use super::tails::{Tailed, Terms};
use super::{COORDINATES, Chebyshev, Data, GATE, Model, ODDS, Point, SHAPE, TAIL, pick, share_out};
use crate::counts::products::{Weight, sum_over_cells};
use crate::counts::{CellSubset, Counts, Entries, scan};
use crate::logistic::{logistic, softplus};
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Progress, Result};

/// A function of one gene's [`Point`], to second order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Expansion {
    pub value: f64,
    pub gradient: Point,
    /// Minus the Hessian.
    pub curvature: [Point; COORDINATES],
}

/// How much of an [`Expansion`] must be right. Only heavy tails pay for the second order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    First,
    Second,
}

pub struct ByGene<'a> {
    data: &'a Data<'a>,
    model: Model,
    pieces: Vec<Piece>,
    n_cells: f64,
    /// The terms that no gene's parameters change.
    pub constant: f64,
}

/// Sums over the cells in one range of z, as weights on its nodes.
#[derive(Default)]
struct Piece {
    /// ν at each node.
    capture: Vec<f64>,
    /// All cells.
    cells: Vec<f64>,
    /// Cells weighted by their counts, for each gene. With one θ the genes' sum depends on nothing
    /// finer than a single row, for one molecule of any gene.
    molecules: Array2<f64>,
    /// For each gene, the cells in which it is seen. Only gates need it.
    seen: Array2<f64>,
    /// For heavy tails, in place of those two: each gene's cells at each level of its histogram.
    levels: Vec<Vec<f64>>,
}

impl<'a> ByGene<'a> {
    pub fn new(
        data: &'a Data<'a>,
        model: Model,
        pieces: &[Chebyshev],
        log_capture: &[f64],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let totals = &aview1(&data.cell_totals) * &aview1(&data.weights);
        let all_molecules = totals.sum().max(f64::MIN_POSITIVE);
        let sum_up = |(chebyshev, members): (&Chebyshev, Vec<usize>)| {
            let counts = CellSubset::new(data.counts, &members)?;
            let weights = chebyshev.weights(&pick(log_capture, &members))
                * aview1(&pick(&data.weights, &members)).insert_axis(Axis(1));
            let mut piece = Piece {
                capture: chebyshev.nodes().iter().map(|z| z.exp()).collect(),
                cells: weights.sum_axis(Axis(0)).to_vec(),
                ..Piece::default()
            };
            if model.tailed {
                piece.levels = cells_by_level(data, &counts, &weights, &piece.cells, progress)?;
                return Ok(piece);
            }
            let product = |weight| sum_over_cells(&counts, weight, &weights, progress);
            piece.molecules = if model.shared_odds {
                let pooled = aview1(&pick(&data.cell_totals, &members)).dot(&weights);
                (pooled / all_molecules).insert_axis(Axis(0))
            } else {
                product(Weight::Value)?
            };
            if model.gated {
                piece.seen = product(Weight::Presence)?;
            }
            Ok(piece)
        };
        let pieces =
            share_out(pieces, log_capture).into_par_iter().map(sum_up).collect::<Result<_>>()?;
        // The sum of u z. Heavy tails have no such term.
        let offset = if model.tailed { 0.0 } else { totals.dot(&aview1(log_capture)) };
        let constant = offset - data.histograms.iter().map(|gene| gene.ln_factorials).sum::<f64>();
        Ok(Self { data, model, pieces, n_cells: data.weights.iter().sum(), constant })
    }

    /// A function from the `index`th gene of the data and its point to the terms that depend on that
    /// point. Where θ is shared, every point must have `shared_log_odds`.
    pub fn expander(
        &self,
        shared_log_odds: f64,
        order: Order,
    ) -> impl Fn(usize, Point) -> Expansion + Sync {
        // With one θ and no gate, the sums over the nodes are the same for all genes, and linear in r
        // and in the gene's total.
        let is_linear = self.model == Model { gated: false, tailed: false, shared_odds: true };
        let unit =
            |shape, total| over_nodes(self, 0, shape, total, [0.0, shared_log_odds, 0.0, 0.0]);
        let units = is_linear.then(|| [unit(1.0, 0.0), unit(0.0, 1.0)]);
        move |index, point| {
            let mut expansion = expand(self, units.as_ref(), index, point);
            if self.model.tailed && order == Order::Second {
                expansion.curvature = self.differenced_curvature(index, point, expansion.gradient);
            }
            expansion
        }
    }

    /// Only steps and first guesses of spread rest on it, so forward differences are enough.
    fn differenced_curvature(
        &self,
        index: usize,
        point: Point,
        gradient: Point,
    ) -> [Point; COORDINATES] {
        const STEP: f64 = 1e-5;
        let mut curvature = [Point::default(); COORDINATES];
        for i in [SHAPE, ODDS, TAIL].into_iter().chain(self.model.gated.then_some(GATE)) {
            let mut moved = point;
            moved[i] += STEP;
            let there = expand(self, None, index, moved).gradient;
            for j in 0..COORDINATES {
                let half = (gradient[j] - there[j]) / (2.0 * STEP);
                curvature[i][j] += half;
                curvature[j][i] += half;
            }
        }
        curvature
    }

    pub fn log_likelihood(&self, points: &[Point]) -> f64 {
        let expand = self.expander(points.first().map_or(0.0, |point| point[ODDS]), Order::First);
        let terms = points.par_iter().enumerate().map(|(index, &point)| expand(index, point).value);
        terms.collect::<Vec<f64>>().iter().sum::<f64>() + self.constant
    }
}

fn row(table: &Array2<f64>, index: usize) -> &[f64] {
    table.row(index).to_slice().expect("tables are stored row by row")
}

fn cells_by_level(
    data: &Data<'_>,
    counts: &dyn Counts,
    weights: &Array2<f64>,
    all_cells: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<Vec<f64>>> {
    let mut tables = vec![Vec::new(); data.n_genes()];
    for histogram in &data.histograms {
        tables[histogram.gene] = vec![0.0; histogram.levels() * all_cells.len()];
    }
    scan::by_gene(counts, &mut tables, progress, |cell, entries, first_gene, tables| {
        add_to_levels(data, entries, row(weights, cell), first_gene, tables);
    })?;
    for table in tables.iter_mut().filter(|table| !table.is_empty()) {
        let (zeros, others) = table.split_at_mut(all_cells.len());
        zeros.copy_from_slice(all_cells);
        for level in others.chunks(all_cells.len()) {
            zeros.iter_mut().zip(level).for_each(|(zeros, cells)| *zeros -= cells);
        }
    }
    Ok(tables)
}

#[pulp::with_simd(add_to_levels = arch())]
#[inline(always)]
fn add_to_levels_with<S: Simd>(
    simd: S,
    data: &Data<'_>,
    entries: Entries<'_>,
    weights: &[f64],
    first_gene: usize,
    tables: &mut [Vec<f64>],
) {
    for (gene, count) in entries.iter() {
        let Some((_, level)) = data.locate(gene, count) else { continue };
        let sums = &mut tables[gene - first_gene][level * weights.len()..][..weights.len()];
        for at in strides::<S>(weights.len()) {
            (Lanes::load(simd, sums, at) + Lanes::load(simd, weights, at)).store(sums, at);
        }
    }
}

#[pulp::with_simd(expand = arch())]
#[inline(always)]
fn expand_with<S: Simd>(
    simd: S,
    likelihood: &ByGene<'_>,
    units: Option<&[Expansion; 2]>,
    index: usize,
    point: Point,
) -> Expansion {
    let histogram = &likelihood.data.histograms[index];
    let (shape, total) = (point[SHAPE].exp(), histogram.total);
    let mut sum = match units {
        Some([per_shape, per_molecule]) => {
            let blend = |a: f64, b: f64| a * shape + b * total;
            let blend_all = |a: Point, b: Point| std::array::from_fn(|i| blend(a[i], b[i]));
            Expansion {
                value: blend(per_shape.value, per_molecule.value),
                gradient: blend_all(per_shape.gradient, per_molecule.gradient),
                curvature: std::array::from_fn(|i| {
                    blend_all(per_shape.curvature[i], per_molecule.curvature[i])
                }),
            }
        }
        None if likelihood.model.tailed => over_levels(simd, likelihood, index, point),
        None => over_nodes_with(simd, likelihood, histogram.gene, shape, total, point),
    };

    let [gammas, by_shape, by_shape_twice] = histogram.rising_factorials(simd, shape);
    sum.value += gammas;
    sum.gradient[SHAPE] += shape * by_shape;
    sum.curvature[SHAPE][SHAPE] -= shape * (by_shape + shape * by_shape_twice);
    if !likelihood.model.tailed {
        sum.value += total * point[ODDS];
        sum.gradient[ODDS] += total;
    }
    if likelihood.model.gated {
        let (n_cells, gate) = (likelihood.n_cells, logistic(point[GATE]));
        sum.value -= n_cells * softplus(point[GATE]);
        sum.gradient[GATE] -= n_cells * gate;
        sum.curvature[GATE][GATE] += n_cells * gate * (1.0 - gate);
    }
    sum
}

/// The terms of heavy tails that are smooth in z, to first order.
#[inline(always)]
fn over_levels<S: Simd>(simd: S, likelihood: &ByGene<'_>, index: usize, point: Point) -> Expansion {
    let histogram = &likelihood.data.histograms[index];
    let (gene, mut sums) = (Tailed::new(simd, point, likelihood.model.gated), Terms::zero(simd));
    for Piece { capture, levels, .. } in &likelihood.pieces {
        let table = &levels[histogram.gene];
        for at in strides::<S>(capture.len()) {
            gene.for_each_level(
                histogram,
                Lanes::load(simd, capture, at),
                #[inline(always)]
                |level, terms| {
                    sums.add_scaled(terms, Lanes::load(simd, table, level * capture.len() + at));
                },
            );
        }
    }
    Expansion { value: sums.value.sum(), gradient: gene.gradient(sums), ..Expansion::default() }
}

/// The negative binomial's terms that are smooth in z, for a gene with `total` molecules.
#[pulp::with_simd(over_nodes = arch())]
#[inline(always)]
fn over_nodes_with<S: Simd>(
    simd: S,
    likelihood: &ByGene<'_>,
    gene: usize,
    shape: f64,
    total: f64,
    point: Point,
) -> Expansion {
    let (Model { gated, shared_odds, .. }, odds) = (likelihood.model, point[ODDS].exp());
    let (own_row, per_weight) = if shared_odds { (0, total) } else { (gene, 1.0) };
    // Suffixes name derivatives: a for ln r, t for ln θ, g for logit π.
    let zero = Lanes::splat(simd, 0.0);
    let [mut value, mut d_a, mut d_t, mut d_at, mut d_tt] = [zero; 5];
    let [mut d_g, mut d_aa, mut d_ag, mut d_tg, mut d_gg] = [zero; 5];
    for sums in &likelihood.pieces {
        let (molecules, seen) =
            (row(&sums.molecules, own_row), gated.then(|| row(&sums.seen, gene)));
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
    }

    let [value, d_a, d_t, d_at, d_tt] = [value.sum(), d_a.sum(), d_t.sum(), d_at.sum(), d_tt.sum()];
    let [d_g, d_aa, d_ag, d_tg, d_gg] = match gated {
        true => [d_g.sum(), d_aa.sum(), d_ag.sum(), d_tg.sum(), d_gg.sum()],
        false => [0.0; 5],
    };
    Expansion {
        value,
        gradient: [d_a, d_t, d_g, 0.0],
        curvature: [
            [-d_a - d_aa, -d_at, -d_ag, 0.0],
            [-d_at, -d_tt, -d_tg, 0.0],
            [-d_ag, -d_tg, -d_gg, 0.0],
            Point::default(),
        ],
    }
}
