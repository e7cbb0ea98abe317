//! Each sample's aggregated posterior, as a table of components that the kernel can stream.
//!
//! Axes are centred, and scaled by their typical width. With `d` the gap between a query and a
//! component's mean on those axes, the component's log density is a shared constant minus its cost:
//!
//! * Normal: `offset + sum (d * shape)^2`;
//! * Student's t, one for each axis: `power * (offset + ln product (d^2 + shape))`, with
//!   `power = (dof + 1) / 2`.
//!
//! Gaps are taken before they are squared, so nothing cancels however narrow a component is.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{ArrayView1, ArrayView2, Axis};
use statrs::function::gamma::ln_gamma;

use super::kernel::{Form, Table};
use super::{Cells, evenly, median};
use crate::random::{Key, Purpose};
use crate::simd::Real;
use crate::{Error, Result};

/// Up to this many of its own widths from the centre, single precision places a component to 1e-4
/// of its width.
const FARTHEST_IN_SINGLE: f64 = 1e3;
/// The power multiplies the rounding error of a logarithm, which above this would pass 1e-4.
const MOST_DOF_IN_SINGLE: f64 = 100.0;
/// The natural log of a number near the largest in single precision.
const LN_OVERFLOW: f64 = 85.0;
/// A running product that strays by more than this, in log, from its result may leave that range.
const MOST_SWING: f64 = 60.0;
/// Terms that sum to e^-14 of a density change its log by under 1e-6.
const NEGLIGIBLE: f64 = 14.0;
/// Cells behind each axis's centre, which only has to lie among the bulk of them.
const CENTRE_CELLS: usize = 255;

/// Cuts each larger sample to `most` cells, drawn without replacement.
#[derive(Debug, Clone, Copy)]
pub struct Subsample {
    pub most: usize,
    pub seed: u64,
}

/// The components in single precision, and the least log sum for which overflow cannot matter.
pub(super) struct Single {
    pub table: Table<f32>,
    pub trusted: f64,
}

pub struct Mixtures<'a> {
    pub(super) cells: Cells<'a>,
    variances: ArrayView2<'a, f64>,
    dof: f64,
    /// The cell of each component, sample after sample.
    pub(super) members: Vec<usize>,
    /// The components of each sample.
    pub(super) spans: Vec<Range<usize>>,
    /// The component of each cell, unless it was cut.
    pub(super) slots: Vec<Option<usize>>,
    centre: Vec<f64>,
    /// For each axis, the geometric mean of the variances.
    typical: Vec<f64>,
    /// For each axis, the unit of the gaps.
    widths: Vec<f64>,
    pub(super) single: Option<Single>,
    double: OnceLock<Table<f64>>,
}

impl<'a> Mixtures<'a> {
    /// `variances` must broadcast to cells x dimensions. An infinite `dof` gives Normal components.
    pub fn new<'b: 'a>(
        cells: Cells<'b>,
        variances: &'a ArrayView2<'_, f64>,
        dof: f64,
        subsample: Option<Subsample>,
    ) -> Result<Self> {
        Error::unless(dof > 0.0, "dof")?;
        if !variances.iter().all(|&variance| variance > 0.0) {
            return Err(Error::Numerical("the bandwidth is not a positive number"));
        }
        let typical = variances.map_axis(Axis(0), |axis| {
            (axis.iter().map(|variance| variance.ln()).sum::<f64>() / axis.len() as f64).exp()
        });
        let typical: Vec<f64> =
            typical.iter().copied().cycle().take(cells.points.ncols()).collect();
        let variances =
            variances.broadcast(cells.points.dim()).ok_or(Error::Invalid("variance"))?;
        let widths = typical.iter().map(|v| (v * if dof.is_finite() { dof } else { 2.0 }).sqrt());
        let centre =
            cells.points.columns().into_iter().map(|axis| {
                median(evenly(CENTRE_CELLS, cells.len()).map(|cell| axis[cell]).collect())
            });

        let (members, spans) = members_by_sample(cells, subsample);
        let mut slots = vec![None; cells.len()];
        members.iter().enumerate().for_each(|(slot, &cell)| slots[cell] = Some(slot));
        let mut mixtures = Self {
            cells: Cells::new(cells.points.reborrow(), cells.samples)?,
            variances,
            dof,
            members,
            spans,
            slots,
            centre: centre.collect(),
            widths: widths.collect(),
            typical,
            single: None,
            double: OnceLock::new(),
        };
        mixtures.single = mixtures.in_single_precision();
        Ok(mixtures)
    }

    /// The log density of a component whose cost is zero.
    pub(super) fn constant(&self) -> f64 {
        let tails = match self.form() {
            Form::Student { power } => ln_gamma(power) - ln_gamma(power - 0.5),
            _ => 0.0,
        };
        self.widths.iter().map(|width| tails - 0.5 * PI.ln() - width.ln()).sum()
    }

    /// A point on the scaled axes.
    pub(super) fn scale(&self, point: ArrayView1<'_, f64>) -> impl Iterator<Item = f64> {
        let axes = self.centre.iter().zip(&self.widths);
        point.into_iter().zip(axes).map(|(x, (centre, width))| (x - centre) / width)
    }

    /// The components in double precision, made when they are first needed.
    pub(super) fn double(&self) -> &Table<f64> {
        self.double.get_or_init(|| self.table(self.form(), |_, _| ()))
    }

    fn form(&self) -> Form {
        if self.dof.is_finite() {
            Form::Student { power: self.dof.midpoint(1.0) }
        } else {
            Form::Normal
        }
    }

    /// `None` if single precision cannot place every component.
    fn in_single_precision(&self) -> Option<Single> {
        let (mut farthest, mut swing) = (0.0f64, 0.0f64);
        let form = if self.dof == 3.0 { Form::StudentThree } else { self.form() };
        let table = self.table(form, |offset, axes| {
            let mut shrinkage = 1.0;
            for &[mean, shape] in axes {
                let per_width = if form == Form::Normal { shape } else { shape.sqrt().recip() };
                farthest = farthest.max(mean.abs() * per_width);
                shrinkage *= shape.min(1.0);
            }
            swing = swing.max(offset.abs() - shrinkage.ln());
        });
        let cost_of_overflow = match self.form() {
            Form::Student { power } if self.dof <= MOST_DOF_IN_SINGLE && swing <= MOST_SWING => {
                power * (LN_OVERFLOW - swing)
            }
            Form::Normal => (LN_OVERFLOW - 1.0).exp(),
            _ => return None,
        };
        let trusted = (self.members.len() as f64).ln() + NEGLIGIBLE - cost_of_overflow;
        (farthest <= FARTHEST_IN_SINGLE).then_some(Single { table, trusted })
    }

    /// `inspect` sees each component's offset, and its mean and shape on each axis.
    fn table<T: Real>(&self, form: Form, mut inspect: impl FnMut(f64, &[[f64; 2]])) -> Table<T> {
        let mut table = Table::with_capacity(form, self.members.len(), self.widths.len());
        let mut axes = Vec::new();
        // A variance's log enters the cost through the height of the peak and, for t, its tails.
        let weight = if form == Form::Normal { 0.5 } else { -self.dof / (self.dof + 1.0) };
        for &cell in &self.members {
            let mut log_volume = 0.0;
            let variances = self.variances.row(cell);
            let relative = variances.iter().zip(&self.typical).map(|(v, typical)| v / typical);
            axes.clear();
            axes.extend(self.scale(self.cells.points.row(cell)).zip(relative).map(|(mean, v)| {
                log_volume += v.ln();
                [mean, if form == Form::Normal { v.sqrt().recip() } else { v }]
            }));
            inspect(weight * log_volume, &axes);
            table.push(weight * log_volume, &axes);
        }
        table
    }
}

fn members_by_sample(
    cells: Cells<'_>,
    subsample: Option<Subsample>,
) -> (Vec<usize>, Vec<Range<usize>>) {
    let mut by_sample = vec![Vec::new(); cells.n_samples];
    cells.samples.iter().enumerate().for_each(|(cell, &sample)| by_sample[sample].push(cell));
    let (mut members, mut spans) = (Vec::new(), Vec::new());
    for (sample, own) in by_sample.into_iter().enumerate() {
        let start = members.len();
        match subsample.filter(|subsample| subsample.most < own.len()) {
            Some(Subsample { most, seed }) => {
                let order = Key::new(seed, Purpose::Abundance).at(sample).permutation(own.len());
                members.extend(order[..most].iter().map(|&position| own[position]));
            }
            None => members.extend(own),
        }
        spans.push(start..members.len());
    }
    (members, spans)
}
