//! Weights: where they come from, and how Adam moves them.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::matrix::{BLOCK_VALUES, Block, Layout, Matrix};
use crate::random::{Key, Purpose, Stream};
use crate::simd::{Lanes, Simd, arch};
use crate::{Error, Result};

/// The law of a fresh weight.
#[derive(Debug, Clone, Copy)]
pub enum Start {
    /// Uniform within one over the root of this many inputs, as in PyTorch.
    FanIn(usize),
    Normal {
        sd: f32,
    },
    Constant(f32),
}

pub enum Source<'a> {
    Fresh(Stream),
    /// Gives the values of a parameter by its name, row after row.
    Stored(&'a dyn Fn(&str) -> Option<&'a [f64]>),
}

impl Source<'_> {
    pub fn fresh(seed: u64) -> Self {
        Self::Fresh(Key::new(seed, Purpose::Network).at(0).stream())
    }

    pub(crate) fn matrix(
        &mut self,
        name: String,
        (n_rows, n_columns): (usize, usize),
        start: Start,
    ) -> Result<Parameter> {
        self.take(name, (n_rows, n_columns), Layout::Narrow, start)
    }

    pub(crate) fn vector(&mut self, name: String, len: usize, start: Start) -> Result<Parameter> {
        self.take(name, (1, len), Layout::Wide, start)
    }

    pub(super) fn take(
        &mut self,
        name: String,
        (n_rows, n_columns): (usize, usize),
        layout: Layout,
        start: Start,
    ) -> Result<Parameter> {
        let fill = |value: &mut dyn FnMut(usize) -> f32| {
            let mut values = Matrix::laid_out(n_rows, n_columns, layout);
            for (row, column) in ndarray::indices((n_rows, n_columns)) {
                values[(row, column)] = value(row * n_columns + column);
            }
            values
        };
        let values = match self {
            Self::Fresh(stream) => fill(&mut |_| match start {
                // From 64 bits the conversion branches, ahead of the match, which valgrind reports.
                Start::FanIn(inputs) => {
                    stream.random_range(-1.0..1.0) / (inputs as u32 as f32).sqrt()
                }
                Start::Normal { sd } => sd * stream.sample::<f32, _>(StandardNormal),
                Start::Constant(value) => value,
            }),
            Self::Stored(find) => {
                let stored = find(&name).ok_or(Error::Invalid("weights"))?;
                let is_whole = n_rows.checked_mul(n_columns) == Some(stored.len());
                Error::unless(is_whole && !stored.is_empty(), "weights")?;
                fill(&mut |at| stored[at] as f32)
            }
        };
        Ok(Parameter { name, values, moments: Vec::new() })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Adam {
    pub rate: f32,
    /// Added to the root of the second moment, before that is corrected for its start at zero.
    pub epsilon: f32,
    /// The limit on each element of the gradient.
    pub clip: f32,
    /// This much of each weight is added to its clipped gradient.
    pub decay: f32,
}

const FIRST_MEMORY: f32 = 0.9;
const SECOND_MEMORY: f32 = 0.999;

/// One step of [`Adam`].
#[derive(Debug, Clone, Copy)]
pub struct Update(Adam);

impl Adam {
    /// Steps count from one.
    pub fn step(self, step: usize) -> Update {
        let filled = |memory: f32| 1.0 - f64::from(memory).powf(step as f64);
        let correction = filled(SECOND_MEMORY).sqrt() / filled(FIRST_MEMORY);
        Update(Self { rate: self.rate * correction as f32, ..self })
    }
}

impl Update {
    pub(crate) fn faster(self, factor: f32) -> Self {
        Self(Adam { rate: self.0.rate * factor, ..self.0 })
    }

    /// A normal prior of this precision is a decay.
    pub(crate) fn with_decay(self, decay: f32) -> Self {
        Self(Adam { decay, ..self.0 })
    }
}

/// A gradient that is worked out block by block, in registers, just as Adam needs it.
pub(super) trait Gradient: Sync {
    fn block<S: Simd>(&self, simd: S, panel: usize, block: usize) -> Block;
}

impl Gradient for Matrix {
    #[inline(always)]
    fn block<S: Simd>(&self, _: S, panel: usize, block: usize) -> Block {
        self.blocks()[panel * self.height() + block]
    }
}

impl Gradient for &[f32] {
    #[inline(always)]
    fn block<S: Simd>(&self, _: S, panel: usize, _: usize) -> Block {
        let (mut block, rest) = (Block::zeroed(), &self[panel * BLOCK_VALUES..]);
        let len = rest.len().min(BLOCK_VALUES);
        cast_slice_mut(&mut block)[..len].copy_from_slice(&rest[..len]);
        block
    }
}

#[derive(Debug, Clone)]
pub struct Parameter {
    name: String,
    pub(crate) values: Matrix,
    /// Adam's two, from the first step on.
    moments: Vec<[Block; 2]>,
}

impl From<Matrix> for Parameter {
    fn from(values: Matrix) -> Self {
        Self { name: String::new(), values, moments: Vec::new() }
    }
}

impl Parameter {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn to_array(&self) -> Array2<f64> {
        let shape = (self.values.n_rows(), self.values.n_columns());
        Array2::from_shape_fn(shape, |at| self.values[at].into())
    }

    /// Of a vector.
    pub(crate) fn as_slice(&self) -> &[f32] {
        &self.values.values()[..self.values.n_columns()]
    }

    pub(crate) fn learn_vector(&mut self, gradient: &[f32], update: Update) {
        self.learn(&gradient, update);
    }

    pub(crate) fn learn_matrix(&mut self, gradient: &Matrix, update: Update) {
        self.learn(gradient, update);
    }

    pub(super) fn learn(&mut self, gradient: &impl Gradient, update: Update) {
        /// Some tens of microseconds of work.
        const TASK_BLOCKS: usize = 256;
        let height = self.values.height();
        let values = self.values.blocks_mut();
        self.moments.resize(values.len(), Zeroable::zeroed());
        let tasks =
            values.par_chunks_mut(TASK_BLOCKS).zip(self.moments.par_chunks_mut(TASK_BLOCKS));
        tasks.enumerate().for_each(|(task, (values, moments))| {
            descend(gradient, update, (task * TASK_BLOCKS, height), values, moments);
        });
    }

    /// After one step without clipping or decay, the gradient of that step.
    #[cfg(test)]
    pub(crate) fn first_gradient(&self) -> Option<Array2<f64>> {
        let mut moment = self.clone();
        for (slot, [first, _]) in moment.values.blocks_mut().iter_mut().zip(&self.moments) {
            *slot = *first;
        }
        (!self.moments.is_empty()).then(|| moment.to_array() / f64::from(1.0 - FIRST_MEMORY))
    }
}

#[pulp::with_simd(descend = arch())]
#[inline(always)]
fn descend_with<S: Simd, G: Gradient>(
    simd: S,
    gradient: &G,
    update: Update,
    place: (usize, usize),
    values: &mut [Block],
    moments: &mut [[Block; 2]],
) {
    /// Added to the moments, so that those of an idle weight never decay into slow subnormals.
    const FLOORS: (f32, f32) = (1e-20, 1e-30);
    let (Update(adam), (first_block, height)) = (update, place);
    let (mut panel, mut block) = (first_block / height, first_block % height);
    for (values, [firsts, seconds]) in values.iter_mut().zip(moments) {
        let gradients = gradient.block(simd, panel, block);
        let (values, gradients) = (cast_slice_mut(values), cast_slice(&gradients));
        let (firsts, seconds) = (cast_slice_mut(firsts), cast_slice_mut(seconds));
        for at in Lanes::<S, f32>::strides(BLOCK_VALUES) {
            let value = Lanes::<S, f32>::load(simd, values, at);
            let gradient = Lanes::load(simd, gradients, at).max(-adam.clip).min(adam.clip);
            let gradient = value.mul_add(value.constant(adam.decay), gradient);
            let first = Lanes::load(simd, firsts, at)
                .mul_add(value.constant(FIRST_MEMORY), value.constant(FLOORS.0));
            let first = gradient.mul_add(value.constant(1.0 - FIRST_MEMORY), first);
            let second = Lanes::load(simd, seconds, at)
                .mul_add(value.constant(SECOND_MEMORY), value.constant(FLOORS.1));
            let second = gradient.mul_add(gradient * (1.0 - SECOND_MEMORY), second);
            first.store(firsts, at);
            second.store(seconds, at);
            let direction = first / (second.sqrt() + adam.epsilon);
            direction.mul_add(value.constant(-adam.rate), value).store(values, at);
        }
        (panel, block) = if block + 1 < height { (panel, block + 1) } else { (panel + 1, 0) };
    }
}
