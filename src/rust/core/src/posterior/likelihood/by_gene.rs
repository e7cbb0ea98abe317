//! The likelihood as a function of each gene's parameters, at fixed captures.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rayon::prelude::*;

use super::tails::{Tailed, Terms};
use super::{COORDINATES, Chebyshev, Data, GATE, Model, ODDS, Point, SHAPE, TAIL};
use crate::counts::products::{Weight, sum_over_cells};
use crate::counts::{Entries, scan};
use crate::posterior::{logistic, softplus};
use crate::simd::{Arch, Lanes, Simd, strides};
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

/// Sums over cells, as weights on the nodes.
pub struct ByGene<'a> {
    data: &'a Data<'a>,
    model: Model,
    /// ν at each node.
    capture: Vec<f64>,
    /// All cells, and their number.
    cells: Vec<f64>,
    n_cells: f64,
    sums: Sums,
    /// The sum of u z, which no gene's parameters change. Heavy tails have no such term.
    offset: f64,
}

enum Sums {
    /// `seen` holds, for each gene, the cells in which it is seen. Only gates need it.
    Linear { molecules: Molecules, seen: Option<Array2<f64>> },
    /// For each gene, the cells at each level of its histogram: levels x nodes.
    Levels(Vec<Vec<f64>>),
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
        chebyshev: &Chebyshev,
        log_capture: &[f64],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let cell_weights = ArrayView1::from(&data.weights);
        let weights = chebyshev.weights(log_capture) * cell_weights.insert_axis(Axis(1));
        let cells = weights.sum_axis(Axis(0)).to_vec();
        let product = |weight| sum_over_cells(data.counts, weight, &weights, progress.part(0.5));
        let totals = &ArrayView1::from(&data.cell_totals) * &cell_weights;
        let (sums, offset) = if model.tailed {
            (Sums::Levels(cells_by_level(data, &weights, &cells, progress)?), 0.0)
        } else {
            let molecules = if model.shared_odds {
                let pooled = ArrayView1::from(&data.cell_totals).dot(&weights);
                Molecules::Pooled(pooled / totals.sum().max(f64::MIN_POSITIVE))
            } else {
                Molecules::Own(product(Weight::Value)?)
            };
            let seen = model.gated.then(|| product(Weight::Presence)).transpose()?;
            (Sums::Linear { molecules, seen }, totals.dot(&ArrayView1::from(log_capture)))
        };
        let capture = chebyshev.nodes().iter().map(|z| z.exp()).collect();
        Ok(Self { data, model, capture, cells, n_cells: cell_weights.sum(), sums, offset })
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
        let units = match &self.sums {
            Sums::Linear { molecules: Molecules::Pooled(pooled), seen: None } => {
                let pooled = pooled.as_slice().expect("a fresh vector");
                let point = [0.0, shared_log_odds, 0.0, 0.0];
                let unit = |shape, total| over_nodes(self, (pooled, total), None, shape, point);
                Some([unit(1.0, 0.0), unit(0.0, 1.0)])
            }
            _ => None,
        };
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

    /// The terms that no gene's parameters change.
    pub fn constant(&self) -> f64 {
        self.offset - self.data.histograms.iter().map(|gene| gene.ln_factorials).sum::<f64>()
    }

    pub fn log_likelihood(&self, points: &[Point]) -> f64 {
        let expand = self.expander(points.first().map_or(0.0, |point| point[ODDS]), Order::First);
        let terms = points.par_iter().enumerate().map(|(index, &point)| expand(index, point).value);
        terms.collect::<Vec<f64>>().iter().sum::<f64>() + self.constant()
    }
}

fn row(table: &Array2<f64>, index: usize) -> &[f64] {
    table.row(index).to_slice().expect("tables are stored row by row")
}

fn cells_by_level(
    data: &Data<'_>,
    weights: &Array2<f64>,
    all_cells: &[f64],
    progress: Progress<'_>,
) -> Result<Vec<Vec<f64>>> {
    let mut tables = vec![Vec::new(); data.n_genes()];
    for histogram in &data.histograms {
        tables[histogram.gene] = vec![0.0; histogram.levels() * all_cells.len()];
    }
    scan::by_gene(data.counts, &mut tables, progress, |cell, entries, first_gene, tables| {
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

#[pulp::with_simd(add_to_levels = Arch::new())]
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

#[pulp::with_simd(expand = Arch::new())]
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
    let mut sum = match (&likelihood.sums, units) {
        (_, Some([per_shape, per_molecule])) => {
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
        (Sums::Linear { molecules, seen }, None) => {
            let molecules = match molecules {
                Molecules::Own(table) => (row(table, histogram.gene), 1.0),
                Molecules::Pooled(pooled) => (pooled.as_slice().expect("a fresh vector"), total),
            };
            let seen = seen.as_ref().map(|table| row(table, histogram.gene));
            over_nodes_with(simd, likelihood, molecules, seen, shape, point)
        }
        (Sums::Levels(tables), None) => {
            let (gene, capture) =
                (Tailed::new(simd, point, likelihood.model.gated), &likelihood.capture);
            let (table, mut sums) = (&tables[histogram.gene], Terms::zero(simd));
            for at in strides::<S>(capture.len()) {
                gene.for_each_level(
                    histogram,
                    Lanes::load(simd, capture, at),
                    #[inline(always)]
                    |level, terms| {
                        sums.add_scaled(
                            terms,
                            Lanes::load(simd, table, level * capture.len() + at),
                        );
                    },
                );
            }
            let (value, gradient) = (sums.value.sum(), gene.gradient(sums));
            Expansion { value, gradient, ..Expansion::default() }
        }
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

/// The negative binomial's terms that are smooth in z. The molecules come with a factor.
#[pulp::with_simd(over_nodes = Arch::new())]
#[inline(always)]
fn over_nodes_with<S: Simd>(
    simd: S,
    sums: &ByGene<'_>,
    molecules: (&[f64], f64),
    seen: Option<&[f64]>,
    shape: f64,
    point: Point,
) -> Expansion {
    let ((molecules, per_weight), odds) = (molecules, point[ODDS].exp());
    // Suffixes name derivatives: a for ln r, t for ln θ, g for logit π.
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

    let [value, d_a, d_t, d_at, d_tt] = [value.sum(), d_a.sum(), d_t.sum(), d_at.sum(), d_tt.sum()];
    let [d_g, d_aa, d_ag, d_tg, d_gg] = match seen {
        Some(_) => [d_g.sum(), d_aa.sum(), d_ag.sum(), d_tg.sum(), d_gg.sum()],
        None => [0.0; 5],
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
