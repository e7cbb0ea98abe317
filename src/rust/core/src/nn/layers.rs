//! Dense layers. Gradients are those of the loss, with respect to a layer's outputs or inputs.

use bytemuck::Zeroable;

use super::Mode;
use super::matrix::{BLOCK_ROWS, Block, Layout, Matrix, add_product, add_transposed_product};
use super::parameter::{Gradient, Parameter, Source, Start, Update};
use crate::Result;
use crate::random::Key;
use crate::simd::{Row, Simd};

/// A product without a bias.
pub struct Dense {
    /// Outputs x inputs.
    pub weights: Parameter,
}

impl Dense {
    pub fn new(
        source: &mut Source<'_>,
        name: &str,
        shape: (usize, usize),
        start: Start,
    ) -> Result<Self> {
        Ok(Self { weights: source.matrix(format!("{name}.weights"), shape, start)? })
    }

    pub fn add_to(&self, input: &Matrix, output: &mut Matrix) {
        for (output, input) in output.panels_mut().zip(input.panels()) {
            add_product(&self.weights.values, input, output);
        }
    }

    fn forward(&self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(self.weights.values.n_rows(), input.n_columns());
        self.add_to(input, &mut output);
        output
    }

    /// Gives the gradients of the input.
    pub fn learn(&mut self, input: &Matrix, gradients: &Matrix, update: Update) -> Matrix {
        let mut below = Matrix::zeros(input.n_rows(), input.n_columns());
        for (below, gradients) in below.panels_mut().zip(gradients.panels()) {
            add_transposed_product(&self.weights.values, gradients, below);
        }
        self.learn_weights(input, gradients, update);
        below
    }

    pub(super) fn learn_weights(&mut self, input: &Matrix, gradients: &Matrix, update: Update) {
        self.weights.learn(&Outer { gradients, input: input.transposed() }, update);
    }
}

struct Outer<'a> {
    gradients: &'a Matrix,
    /// Cells x inputs.
    input: Matrix,
}

impl Gradient for Outer<'_> {
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, panel: usize, block: usize) -> Block {
        self.gradients.add_block_product(simd, block, self.input.panel(panel), Block::zeroed())
    }
}

pub struct Linear {
    pub dense: Dense,
    pub bias: Parameter,
}

impl Linear {
    pub fn new(source: &mut Source<'_>, name: &str, shape: (usize, usize)) -> Result<Self> {
        Self::starting(source, name, shape, Start::FanIn(shape.1))
    }

    pub fn starting(
        source: &mut Source<'_>,
        name: &str,
        shape: (usize, usize),
        start: Start,
    ) -> Result<Self> {
        Ok(Self {
            dense: Dense::new(source, name, shape, start)?,
            bias: source.vector(format!("{name}.bias"), shape.0, start)?,
        })
    }

    pub fn parameters(&mut self) -> Vec<&mut Parameter> {
        vec![&mut self.dense.weights, &mut self.bias]
    }

    pub fn n_outputs(&self) -> usize {
        self.dense.weights.values.n_rows()
    }

    /// Only these outputs, with the same bits.
    pub fn select(&self, outputs: &[usize]) -> Self {
        let weights = &self.dense.weights.values;
        let pick = |row: usize, column| weights[(outputs[row], column)];
        let weights = Matrix::from_fn(outputs.len(), weights.n_columns(), pick);
        let bias = Matrix::from_fn(outputs.len(), 1, |row, _| self.bias.as_slice()[outputs[row]]);
        Self {
            dense: Dense { weights: weights.into() },
            bias: bias.transposed_as(Layout::Wide).into(),
        }
    }

    /// Room for one panel of outputs.
    pub fn empty_panel(&self) -> Vec<Row> {
        vec![Row::default(); self.n_outputs().next_multiple_of(BLOCK_ROWS)]
    }

    pub fn write_panel(&self, input: &[Row], output: &mut [Row]) {
        let bias = self.bias.as_slice();
        output[bias.len()..].fill(Row::default());
        output.iter_mut().zip(bias).for_each(|(row, &bias)| *row = Row([bias; Row::LEN]));
        add_product(&self.dense.weights.values, input, output);
    }

    pub fn forward(&self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(self.n_outputs(), input.n_columns());
        output.panels_mut().zip(input.panels()).for_each(|(to, from)| self.write_panel(from, to));
        output
    }

    pub fn learn(&mut self, input: &Matrix, gradients: &Matrix, update: Update) -> Matrix {
        self.bias.learn_vector(&gradients.row_sums(), update);
        self.dense.learn(input, gradients, update)
    }
}

/// The constants of batch normalisation.
#[derive(Debug, Clone, Copy)]
pub struct Normalization {
    /// The weight of a new batch in the running statistics.
    pub momentum: f32,
    pub epsilon: f32,
}

/// All that lies between two products: a bias, batch normalisation, ReLU and dropout.
pub struct Hidden {
    bias: Parameter,
    scale: Parameter,
    shift: Parameter,
    running_mean: Parameter,
    running_variance: Parameter,
    constants: Normalization,
}

/// What [`Hidden::learn`] needs of the way up.
pub struct Activation {
    pub output: Matrix,
    normalized: Matrix,
    /// Of each unit, before its bias is added.
    means: Vec<f32>,
    variances: Vec<f32>,
    mode: Mode,
}

/// What dropout multiplies a unit by.
pub fn dropout_factor((share, key): (f32, Key), unit: usize, cell: usize) -> f32 {
    f32::from(key.at(unit).at(cell).uniform() >= share.into()) / (1.0 - share)
}

impl Hidden {
    pub fn new(
        source: &mut Source<'_>,
        name: &str,
        (len, fan_in): (usize, usize),
        constants: Normalization,
    ) -> Result<Self> {
        let mut vector = |part, start| source.vector(format!("{name}.{part}"), len, start);
        Ok(Self {
            bias: vector("bias", Start::FanIn(fan_in))?,
            scale: vector("scale", Start::Constant(1.0))?,
            shift: vector("shift", Start::Constant(0.0))?,
            running_mean: vector("mean", Start::Constant(0.0))?,
            running_variance: vector("variance", Start::Constant(1.0))?,
            constants,
        })
    }

    pub fn parameters(&mut self) -> Vec<&mut Parameter> {
        let Self { bias, scale, shift, running_mean, running_variance, .. } = self;
        vec![bias, scale, shift, running_mean, running_variance]
    }

    fn inverse_sds(&self, variances: &[f32]) -> Vec<f32> {
        variances
            .iter()
            .map(|variance| (variance + self.constants.epsilon).sqrt().recip())
            .collect()
    }

    pub fn forward(&self, input: Matrix, mode: Mode) -> Activation {
        let average =
            |sums: Vec<f32>| sums.iter().map(|sum| sum / input.n_columns() as f32).collect();
        let (means, variances): (Vec<f32>, Vec<f32>) = if mode.live {
            let means: Vec<f32> = average(input.row_sums());
            let squares = input.row_sums_with(&input, |unit, x, _| (x - means[unit]).powi(2));
            (means, average(squares))
        } else {
            let means = self.running_mean.as_slice().iter().zip(self.bias.as_slice());
            (
                means.map(|(mean, bias)| mean - bias).collect(),
                self.running_variance.as_slice().into(),
            )
        };
        let (mut normalized, inverse_sds) = (input, self.inverse_sds(&variances));
        normalized.change(|unit, x| (x - means[unit]) * inverse_sds[unit]);
        let (mut output, scale, shift) =
            (normalized.clone(), self.scale.as_slice(), self.shift.as_slice());
        output.change(|unit, x| (x * scale[unit] + shift[unit]).max(0.0));
        if let Some(dropout) = mode.dropout {
            let factor = |unit, cell| dropout_factor(dropout, unit, cell);
            let factors = Matrix::from_fn(output.n_rows(), output.n_columns(), factor);
            output.combine(&factors, |_, x, factor| x * factor);
        }
        Activation { output, normalized, means, variances, mode }
    }

    pub fn learn(&mut self, seen: &Activation, mut gradients: Matrix, update: Update) -> Matrix {
        let kept = seen.mode.dropout.map_or(1.0, |(share, _)| (1.0 - share).recip());
        gradients
            .combine(&seen.output, |_, gradient, x| if x > 0.0 { gradient * kept } else { 0.0 });
        let of_shift = gradients.row_sums();
        let of_scale = gradients.row_sums_with(&seen.normalized, |_, gradient, x| gradient * x);
        let mut gains = self.inverse_sds(&seen.variances);
        gains.iter_mut().zip(self.scale.as_slice()).for_each(|(gain, scale)| *gain *= scale);
        let mut of_bias = vec![0.0; gains.len()];
        if seen.mode.live {
            let per_cell = (gradients.n_columns() as f32).recip();
            gradients.combine(&seen.normalized, |unit, gradient, x| {
                gains[unit] * (gradient - (of_shift[unit] + x * of_scale[unit]) * per_cell)
            });
            self.remember(seen);
        } else {
            gradients.change(|unit, gradient| gains[unit] * gradient);
            (0..gains.len()).for_each(|unit| of_bias[unit] = gains[unit] * of_shift[unit]);
        }
        self.bias.learn_vector(&of_bias, update);
        self.scale.learn_vector(&of_scale, update);
        self.shift.learn_vector(&of_shift, update);
        gradients
    }

    fn remember(&mut self, seen: &Activation) {
        let (n_cells, momentum) = (seen.output.n_columns() as f32, self.constants.momentum);
        for (unit, bias) in self.bias.as_slice().iter().enumerate() {
            let mean = &mut self.running_mean.values[(0, unit)];
            *mean += momentum * (seen.means[unit] + bias - *mean);
            let variance = &mut self.running_variance.values[(0, unit)];
            *variance += momentum * (seen.variances[unit] * n_cells / (n_cells - 1.0) - *variance);
        }
    }
}

/// Any number of hidden layers, perhaps none.
pub struct Stack(Vec<(Dense, Hidden)>);

/// The input of a [`Stack`], and what each layer made of it.
pub struct Trace {
    input: Matrix,
    layers: Vec<Activation>,
}

impl Trace {
    fn input_of(&self, layer: usize) -> &Matrix {
        self.layers[..layer].last().map_or(&self.input, |below| &below.output)
    }

    pub fn output(&self) -> &Matrix {
        self.input_of(self.layers.len())
    }
}

impl Stack {
    /// Also gives the number of outputs.
    pub fn new(
        source: &mut Source<'_>,
        name: &str,
        (mut n_inputs, sizes): (usize, &[usize]),
        constants: Normalization,
    ) -> Result<(Self, usize)> {
        let mut layers = Vec::new();
        for (number, &size) in (1..).zip(sizes) {
            let (name, shape) = (format!("{name}.hidden{number}"), (size, n_inputs));
            let dense = Dense::new(source, &name, shape, Start::FanIn(n_inputs))?;
            layers.push((dense, Hidden::new(source, &name, shape, constants)?));
            n_inputs = size;
        }
        Ok((Self(layers), n_inputs))
    }

    pub fn parameters(&mut self) -> Vec<&mut Parameter> {
        let mut all = Vec::new();
        for (dense, hidden) in &mut self.0 {
            all.push(&mut dense.weights);
            all.extend(hidden.parameters());
        }
        all
    }

    pub fn forward(&self, input: Matrix, live: bool) -> Trace {
        let mut trace = Trace { input, layers: Vec::new() };
        for (dense, hidden) in &self.0 {
            let sums = dense.forward(trace.output());
            trace.layers.push(hidden.forward(sums, Mode { live, dropout: None }));
        }
        trace
    }

    pub fn learn(&mut self, trace: &Trace, mut gradients: Matrix, update: Update) -> Matrix {
        for (layer, (dense, hidden)) in self.0.iter_mut().enumerate().rev() {
            let of_sums = hidden.learn(&trace.layers[layer], gradients, update);
            gradients = dense.learn(trace.input_of(layer), &of_sums, update);
        }
        gradients
    }
}
