//! Edge weights: from distances to affinities A, to B = rownorm(A), to the transition matrix.
//!
//! Only a few numbers are kept for each cell. Any row follows from those and the edges, so a search
//! that scores a few cells never builds the rest of its graphs.

use rayon::prelude::*;

use super::edges::{Edge, Edges};
use super::{Graph, Kernel, Mode};
use crate::simd::{Lanes, Simd, arch, strides};
use crate::{Error, Progress, Result};

#[derive(Debug, Clone, Copy, Default)]
struct CellTerms {
    /// One over the bandwidth.
    sharpness: f64,
    /// For distances: the row's smallest exponent, taken out so that an outlier's row cannot underflow.
    least_exponent: f64,
    /// For connectivities: the distance to the nearest distinct cell.
    nearest: f64,
    /// One over the sum of the row's affinities.
    per_total: f64,
}

pub struct Weights {
    kernel: Kernel,
    cells: Vec<CellTerms>,
}

/// One cell's affinities to and from the other end of each of its edges.
#[derive(Default)]
pub struct Scratch {
    forward: Vec<f64>,
    backward: Vec<f64>,
}

/// The exponent of an edge that is not there.
const NO_EDGE: f64 = f64::INFINITY;
/// Exponents are held to this, so that their differences are numbers.
const LARGEST_EXPONENT: f64 = 1e300;
/// Cells per task.
const BLOCK_CELLS: usize = 256;

impl Weights {
    pub fn new(edges: &Edges, kernel: Kernel, progress: Progress<'_>) -> Result<Self> {
        Error::unless(0 < kernel.others && kernel.others <= edges.per_cell(), "k")?;
        let mut weights = Self { kernel, cells: vec![CellTerms::default(); edges.n_cells()] };
        match kernel.mode {
            Mode::Distances { global } => {
                let means = weights.for_cells(edges, progress, |_, edges, _| {
                    kernel.total_distance(edges) / kernel.others as f64
                })?;
                // The mean distances of clumps of identical cells are zero.
                let positive = means.iter().filter(|&&mean| global || mean > 0.0);
                let typical = positive.clone().sum::<f64>() / positive.count().max(1) as f64;
                for (terms, own) in weights.cells.iter_mut().zip(means) {
                    let mean = if global || own == 0.0 { typical } else { own };
                    terms.sharpness = if mean > 0.0 { mean.recip() } else { 0.0 };
                }
            }
            Mode::Connectivities => {
                weights.cells = weights.for_cells(edges, progress, |_, edges, scratch| {
                    kernel.umap_terms(edges, &mut scratch.forward)
                })?;
            }
            Mode::Unweighted => {}
        }
        weights.cells = weights.for_cells(edges, progress, |cell, edges, scratch| {
            weights.normalized(cell, edges, scratch)
        })?;
        Ok(weights)
    }

    fn for_cells<T: Send>(
        &self,
        edges: &Edges,
        progress: Progress<'_>,
        work: impl Fn(usize, &[Edge], &mut Scratch) -> T + Sync,
    ) -> Result<Vec<T>> {
        let of_cell = |scratch: &mut Scratch, cell| {
            progress.check().map(|()| work(cell, edges.of(cell, self.kernel.others), scratch))
        };
        (0..edges.n_cells())
            .into_par_iter()
            .with_min_len(BLOCK_CELLS)
            .map_init(Scratch::default, of_cell)
            .collect()
    }

    fn normalized(&self, cell: usize, edges: &[Edge], scratch: &mut Scratch) -> CellTerms {
        let mut terms = self.cells[cell];
        if matches!(self.kernel.mode, Mode::Distances { .. }) {
            // A's row needs no other cell's least exponent, and none is known yet.
            let exponents = &mut scratch.forward;
            exponents.clear();
            exponents.extend(edges.iter().map(|edge| {
                self.exponent(edge.forward, edge.distance, terms, self.cells[edge.other as usize])
            }));
            terms.least_exponent =
                exponents.iter().fold(NO_EDGE, |least, &x| if x < least { x } else { least });
            terms.per_total = decay(exponents, terms.least_exponent).recip();
        } else {
            self.affinities(cell, edges, scratch);
            terms.per_total = scratch.forward.iter().sum::<f64>().recip();
        }
        terms
    }

    /// Minus the log weight of a directed edge, before the two directions are joined.
    #[inline(always)]
    fn exponent(&self, rank: u16, distance: f32, from: CellTerms, to: CellTerms) -> f64 {
        let distance = f64::from(distance);
        let exponent = match self.kernel.mode {
            // The bandwidth is the neighbour's, as in the release behind the paper.
            Mode::Distances { .. } => {
                self.kernel.raise(distance * to.sharpness).min(LARGEST_EXPONENT)
                    - from.least_exponent
            }
            Mode::Connectivities => (distance - from.nearest).max(0.0) * from.sharpness,
            Mode::Unweighted => 0.0,
        };
        exponent + only_if(usize::from(rank) >= self.kernel.others, NO_EDGE)
    }

    fn affinities(&self, cell: usize, edges: &[Edge], Scratch { forward, backward }: &mut Scratch) {
        let (own, other) = (self.cells[cell], |edge: &Edge| self.cells[edge.other as usize]);
        forward.clear();
        forward.extend(
            edges.iter().map(|edge| self.exponent(edge.forward, edge.distance, own, other(edge))),
        );
        backward.clear();
        backward.extend(
            edges.iter().map(|edge| self.exponent(edge.backward, edge.distance, other(edge), own)),
        );
        decay(forward, 0.0);
        decay(backward, 0.0);
        if self.kernel.mode == Mode::Connectivities
            || (self.kernel.mode == Mode::Unweighted && self.kernel.symmetrize)
        {
            for (forward, backward) in forward.iter_mut().zip(backward) {
                *forward = self.kernel.raise(*forward + *backward - *forward * *backward);
                *backward = *forward;
            }
        }
    }

    /// A cell's row of the transition matrix, on the first of its edges.
    pub fn row<'a>(&self, edges: &Edges, cell: usize, scratch: &'a mut Scratch) -> &'a [f64] {
        let edges = edges.of(cell, self.kernel.others);
        self.affinities(cell, edges, scratch);
        let (own, both) = (self.cells[cell].per_total, f64::from(self.kernel.symmetrize));
        let mut total = 0.0;
        for ((weight, backward), edge) in
            scratch.forward.iter_mut().zip(&scratch.backward).zip(edges)
        {
            *weight = *weight * own + both * backward * self.cells[edge.other as usize].per_total;
            total += *weight;
        }
        scratch.forward.iter_mut().for_each(|weight| *weight /= total);
        &scratch.forward
    }

    pub fn graph(&self, edges: &Edges, progress: Progress<'_>) -> Result<Graph> {
        let row = |scratch: &mut Scratch, cell: usize| {
            let others = edges.of(cell, self.kernel.others).iter().map(|edge| edge.other);
            let weights = others.zip(self.row(edges, cell, scratch).iter().copied());
            let mut row: Vec<(u32, f64)> = weights.filter(|&(_, weight)| weight > 0.0).collect();
            row.sort_unstable_by_key(|&(other, _)| other);
            progress.check().map(|()| row)
        };
        // A few rows at a time, so that the graph is never held twice.
        let cells: Vec<usize> = (0..edges.n_cells()).collect();
        let batch = |cells: &[usize]| {
            cells.par_iter().copied().map_init(Scratch::default, row).collect::<Vec<_>>()
        };
        super::from_rows(cells.chunks(8 * BLOCK_CELLS).flat_map(batch))
    }
}

impl Kernel {
    #[inline(always)]
    fn raise(self, value: f64) -> f64 {
        if self.decay == 1.0 { value } else { value.powf(self.decay) }
    }

    /// To the neighbours on a cell's own list.
    fn total_distance(self, edges: &[Edge]) -> f64 {
        // One chain of additions would wait for each.
        let (groups, rest) = edges.as_chunks::<4>();
        let term =
            |edge: &Edge| only_if(usize::from(edge.forward) < self.others, edge.distance.into());
        let add =
            |sums: [f64; 4], group: &[Edge; 4]| std::array::from_fn(|k| sums[k] + term(&group[k]));
        groups.iter().fold([0.0; 4], add).into_iter().chain(rest.iter().map(term)).sum()
    }

    fn umap_terms(self, edges: &[Edge], distances: &mut Vec<f64>) -> CellTerms {
        distances.clear();
        let own = edges.iter().filter(|edge| usize::from(edge.forward) < self.others);
        distances.extend(own.map(|edge| f64::from(edge.distance)));
        let nearest = distances
            .iter()
            .copied()
            .filter(|&distance| distance > 0.0)
            .reduce(f64::min)
            .unwrap_or(0.0);

        // UMAP's bisection, step for step: its loose tolerance shows in the weights.
        let k = (self.others + 1) as f64;
        let (mut low, mut high, mut width) = (0.0, f64::INFINITY, 1.0);
        let mut exponents = Vec::with_capacity(distances.len());
        for _ in 0..64 {
            exponents.clear();
            exponents
                .extend(distances.iter().map(|distance| (distance - nearest).max(0.0) / width));
            let excess = decay(&mut exponents, 0.0) - k.log2();
            if excess.abs() < 1e-5 {
                break;
            }
            *(if excess > 0.0 { &mut high } else { &mut low }) = width;
            width = if high.is_finite() { low.midpoint(high) } else { 2.0 * width };
        }
        let sharpness = width.max(1e-3 * self.total_distance(edges) / k).recip();
        CellTerms { sharpness, nearest, ..CellTerms::default() }
    }
}

/// `value` or zero. Edges of the two directions come mixed, and a choice between floats would be
/// compiled to a branch that cannot be predicted.
#[inline(always)]
fn only_if(holds: bool, value: f64) -> f64 {
    f64::from_bits(std::hint::select_unpredictable(holds, value.to_bits(), 0))
}

/// Replaces each x by e^(offset - x), or by zero where that is negligible, and returns their sum.
#[pulp::with_simd(decay = arch())]
#[inline(always)]
fn decay_with<S: Simd>(simd: S, exponents: &mut Vec<f64>, offset: f64) -> f64 {
    let (len, zero) = (exponents.len(), Lanes::splat(simd, 0.0));
    exponents.resize(len.next_multiple_of(S::F64_LANES), NO_EDGE);
    let mut total = zero;
    for at in strides::<S>(len) {
        let exponent = Lanes::load(simd, exponents, at) - offset;
        let value = exponent.if_below(600.0, (-exponent).exp(), zero);
        value.store(exponents, at);
        total += value;
    }
    exponents.truncate(len);
    total.sum()
}
