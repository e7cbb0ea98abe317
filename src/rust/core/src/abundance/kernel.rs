//! The one density kernel: a log-sum-exp over a sample's components, for a block of queries.
//!
//! Each query has a lane, and components pass by in tiles. A tile's costs are kept so that its least
//! is known before any is exponentiated, and so that a query's own component can be struck out.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::simd::{Lanes, MAX_LANES, Real, Simd, arch};

/// Registers of queries for each component: enough to hide the latency of the running product.
const REGISTERS: usize = 8;
/// Components per tile, whose costs stay in the first-level cache.
const TILE: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Normal,
    Student {
        power: f64,
    },
    /// With three degrees of freedom a density is one over the square of the product, which then
    /// stands for the cost: no logarithm or exponential is needed for a pair.
    StudentThree,
}

pub trait Precision: Real + Into<f64> {
    /// The cost of a component that is left out or has overflowed.
    const HUGE: f64;
    /// Factors that are multiplied before their logarithm is taken.
    const FACTORS: usize;
}

impl Precision for f32 {
    const HUGE: f64 = 1e37;
    /// Overflow is rare, and the caller detects where it could matter.
    const FACTORS: usize = usize::MAX;
}

impl Precision for f64 {
    const HUGE: f64 = 1e300;
    /// For coordinates to 1e15 and variances from 1e-30 to 1e30, a factor lies within 1e-65 to 1e65.
    const FACTORS: usize = 4;
}

pub struct Table<T> {
    form: Form,
    offsets: Vec<T>,
    /// Component after component: the mean and the shape on each axis.
    axes: Vec<[T; 2]>,
}

impl<T: Real> Table<T> {
    pub fn with_capacity(form: Form, components: usize, dimensions: usize) -> Self {
        let axes = Vec::with_capacity(components * dimensions);
        Self { form, offsets: Vec::with_capacity(components), axes }
    }

    pub fn push(&mut self, offset: f64, axes: &[[f64; 2]]) {
        self.offsets.push(T::of(if self.form == Form::StudentThree {
            offset.exp()
        } else {
            offset
        }));
        self.axes.extend(axes.iter().map(|axis| axis.map(T::of)));
    }
}

impl<T: Precision> Table<T> {
    /// The components at these slots, each counted so many times.
    pub fn select(&self, picks: &[(usize, usize)]) -> Self {
        let dimensions = self.axes.len() / self.offsets.len();
        let mut table = Self::with_capacity(self.form, picks.len(), dimensions);
        for &(slot, times) in picks {
            let (offset, times): (f64, f64) = (self.offsets[slot].into(), times as f64);
            table.offsets.push(T::of(match self.form {
                Form::Normal => offset - times.ln(),
                Form::Student { power } => offset - times.ln() / power,
                Form::StudentThree => offset / times.sqrt(),
            }));
            table.axes.extend_from_slice(&self.axes[slot * dimensions..][..dimensions]);
        }
        table
    }
}

/// Points on the scaled axes, and the component that each leaves out.
pub struct Block<'a> {
    pub points: ArrayView2<'a, f64>,
    pub skipped: &'a [Option<usize>],
}

type Registers<S, T> = [Lanes<S, T>; REGISTERS];

/// Writes the log of the sum of exp(-cost), for each query and each span of components.
#[pulp::with_simd(log_sums = arch())]
#[inline(always)]
pub fn log_sums_with<S: Simd, T: Precision>(
    simd: S,
    table: &Table<T>,
    spans: &[Range<usize>],
    block: &Block<'_>,
    sums: &mut ArrayViewMut2<'_, f64>,
) {
    let width = REGISTERS * Lanes::<S, T>::LEN;
    let (mut values, mut more) = (vec![T::zeroed(); width], vec![T::zeroed(); width]);
    for (part, skipped) in block.skipped.chunks(width).enumerate() {
        let queries = part * width..part * width + skipped.len();
        let mut points = Vec::new();
        for axis in block.points.columns() {
            values.iter_mut().zip(queries.clone()).for_each(|(x, query)| *x = T::of(axis[query]));
            points.push(load(simd, &values));
        }
        for (sample, span) in spans.iter().enumerate() {
            // Each arm is compiled with its form as a constant.
            let (least, total) = match table.form {
                Form::Normal => sum_over(simd, table, Form::Normal, span, &points, skipped),
                Form::StudentThree => {
                    sum_over(simd, table, Form::StudentThree, span, &points, skipped)
                }
                form @ Form::Student { .. } => sum_over(simd, table, form, span, &points, skipped),
            };
            store(&least, &mut values);
            store(&total, &mut more);
            for (query, (&least, &total)) in queries.clone().zip(values.iter().zip(&more)) {
                let (least, total): (f64, f64) = (least.into(), total.into());
                sums[[query, sample]] = match table.form {
                    Form::StudentThree => (total / (least * least)).ln(),
                    _ => total.ln() - least,
                };
            }
        }
    }
}

/// The least cost, and the sum of the densities relative to that component's.
#[inline(always)]
fn sum_over<S: Simd, T: Precision>(
    simd: S,
    table: &Table<T>,
    form: Form,
    span: &Range<usize>,
    points: &[Registers<S, T>],
    skipped: &[Option<usize>],
) -> (Registers<S, T>, Registers<S, T>) {
    let zero = Lanes::splat(simd, T::zeroed());
    let mut least = [zero.constant(T::of(T::HUGE)); REGISTERS];
    let mut total = [zero; REGISTERS];
    let mut tile = [total; TILE];
    for first in span.clone().step_by(TILE) {
        let tile = &mut tile[..TILE.min(span.end - first)];
        let components = table.axes[first * points.len()..].chunks_exact(points.len());
        for ((costs, &offset), axes) in tile.iter_mut().zip(&table.offsets[first..]).zip(components)
        {
            *costs = costs_of(form, zero.constant(offset), axes, points);
        }
        for (query, &slot) in skipped.iter().enumerate() {
            if let Some(costs) = slot.and_then(|slot| tile.get_mut(slot.checked_sub(first)?)) {
                strike_out(simd, costs, query);
            }
        }

        let mut lower = least;
        for costs in &*tile {
            for at in 0..REGISTERS {
                lower[at] = lower[at].smaller(costs[at]);
            }
        }
        // A tile is summed apart, so that a large total does not swallow its small terms.
        let mut sums = [zero; REGISTERS];
        for costs in &*tile {
            for at in 0..REGISTERS {
                sums[at] = add_density(form, sums[at], costs[at], lower[at]);
            }
        }
        for at in 0..REGISTERS {
            let earlier = add_density(form, zero, least[at], lower[at]);
            total[at] = total[at].mul_add(earlier, sums[at]);
        }
        least = lower;
    }
    (least, total)
}

/// One component's cost at each query.
#[inline(always)]
fn costs_of<S: Simd, T: Precision>(
    form: Form,
    offset: Lanes<S, T>,
    axes: &[[T; 2]],
    points: &[Registers<S, T>],
) -> Registers<S, T> {
    let mut costs = [offset; REGISTERS];
    let Form::Student { power } = form else {
        return fold_axes(form, costs, axes, points);
    };
    for (axes, points) in axes.chunks(T::FACTORS).zip(points.chunks(T::FACTORS)) {
        let products = fold_axes(form, [offset.constant(T::of(1.0)); REGISTERS], axes, points);
        for at in 0..REGISTERS {
            costs[at] += products[at].min(T::of(T::HUGE)).ln();
        }
    }
    for cost in &mut costs {
        *cost = *cost * T::of(power);
    }
    costs
}

/// Continues the sum of squares or, for Student's t, the product.
#[inline(always)]
fn fold_axes<S: Simd, T: Real>(
    form: Form,
    mut folded: Registers<S, T>,
    axes: &[[T; 2]],
    points: &[Registers<S, T>],
) -> Registers<S, T> {
    for (&[mean, shape], points) in axes.iter().zip(points) {
        let (mean, shape) = (folded[0].constant(mean), folded[0].constant(shape));
        for at in 0..REGISTERS {
            let gap = mean - points[at];
            folded[at] = match form {
                Form::Normal => (gap * shape).mul_add(gap * shape, folded[at]),
                _ => folded[at] * gap.mul_add(gap, shape),
            };
        }
    }
    folded
}

/// Adds the density at `cost`, relative to that at `least`.
#[inline(always)]
fn add_density<S: Simd, T: Real>(
    form: Form,
    sum: Lanes<S, T>,
    cost: Lanes<S, T>,
    least: Lanes<S, T>,
) -> Lanes<S, T> {
    match form {
        Form::StudentThree => (least / cost).mul_add(least / cost, sum),
        _ => sum + (least - cost).exp(),
    }
}

/// Skipping a term keeps every digit of the rest, which subtracting it afterwards would not.
#[inline(always)]
fn strike_out<S: Simd, T: Precision>(simd: S, costs: &mut Registers<S, T>, query: usize) {
    let len = Lanes::<S, T>::LEN;
    let (register, mut lanes) = (&mut costs[query / len], [T::zeroed(); 2 * MAX_LANES]);
    register.store(&mut lanes, 0);
    lanes[query % len] = T::of(T::HUGE);
    *register = Lanes::load(simd, &lanes, 0);
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T]) -> Registers<S, T> {
    let mut registers = [Lanes::splat(simd, T::zeroed()); REGISTERS];
    for (register, at) in registers.iter_mut().zip(Lanes::<S, T>::strides(values.len())) {
        *register = Lanes::load(simd, values, at);
    }
    registers
}

#[inline(always)]
fn store<S: Simd, T: Real>(registers: &Registers<S, T>, values: &mut [T]) {
    for (register, at) in registers.iter().zip(Lanes::<S, T>::strides(values.len())) {
        register.store(values, at);
    }
}
