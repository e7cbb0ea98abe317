//! Interpolation of smooth functions of the log capture, from their values at Chebyshev nodes.

use std::f64::consts::PI;

use ndarray::{Array2, Zip};

use crate::newton::Bend;
use crate::simd::MAX_LANES;

#[derive(Debug, Clone)]
pub struct Chebyshev {
    centre: f64,
    half_width: f64,
    nodes: Vec<f64>,
    /// Nodes x degrees: takes values at the nodes to the coefficients of their polynomial.
    transform: Array2<f64>,
}

impl Chebyshev {
    /// Nodes on `(low, high)` for functions whose singularities lie at least `clearance` from the
    /// real line, enough for an `error` relative to the function's size. Their number is a multiple
    /// of [`MAX_LANES`].
    pub fn new((low, high): (f64, f64), clearance: f64, error: f64) -> Self {
        let (centre, half_width) = (low.midpoint(high), (high - low) / 2.0);
        // The error shrinks by e^asinh(clearance / half width) with each node (Bernstein's ellipse).
        let needed = -error.ln() / (clearance / half_width).asinh();
        let n = (needed.ceil() as usize).max(1).next_multiple_of(MAX_LANES);
        let angle = |node: usize| PI * (node as f64 + 0.5) / n as f64;
        let nodes = (0..n).map(|node| centre + half_width * angle(node).cos()).collect();
        let transform = Array2::from_shape_fn((n, n), |(node, degree)| {
            (degree as f64 * angle(node)).cos() * if degree == 0 { 1.0 } else { 2.0 } / n as f64
        });
        Self { centre, half_width, nodes, transform }
    }

    /// The same range and error, from equal pieces with [`MAX_LANES`] nodes each.
    pub fn in_pieces((low, high): (f64, f64), clearance: f64, error: f64) -> Vec<Self> {
        let widest = 2.0 * clearance / (-error.ln() / MAX_LANES as f64).sinh();
        let n = ((high - low) / widest).floor() + 1.0;
        let edge = |piece: usize| low + (high - low) * piece as f64 / n;
        (0..n as usize).map(|i| Self::new((edge(i), edge(i + 1)), clearance, error)).collect()
    }

    pub fn nodes(&self) -> &[f64] {
        &self.nodes
    }

    pub fn range(&self) -> (f64, f64) {
        (self.centre - self.half_width, self.centre + self.half_width)
    }

    /// Points x nodes: the weight of each node's value in the interpolant at each point.
    pub fn weights(&self, points: &[f64]) -> Array2<f64> {
        let mut polynomials = Array2::zeros((points.len(), self.nodes.len()));
        Zip::from(polynomials.rows_mut()).and(points).for_each(|row, point| {
            let x = (point - self.centre) / self.half_width;
            let (mut this, mut next) = (1.0, x);
            for value in row {
                *value = this;
                (this, next) = (next, 2.0 * x * next - this);
            }
        });
        polynomials.dot(&self.transform.t())
    }

    /// Turns each row of values at the nodes into the coefficients that [`Self::evaluate`] takes.
    pub fn coefficients(&self, values: &Array2<f64>) -> Array2<f64> {
        values.dot(&self.transform)
    }

    /// A polynomial's value and derivatives at `point`, by Clenshaw's recurrence.
    pub fn evaluate(&self, coefficients: &[f64], point: f64) -> (f64, Bend) {
        let x = (point - self.centre) / self.half_width;
        // Each holds the recurrence's value and its first two derivatives in x.
        let (mut near, mut far) = ([0.0; 3], [0.0; 3]);
        for coefficient in coefficients[1..].iter().rev() {
            let next = [
                2.0 * x * near[0] + (coefficient - far[0]),
                2.0 * x * near[1] + (2.0 * near[0] - far[1]),
                2.0 * x * near[2] + (4.0 * near[1] - far[2]),
            ];
            (near, far) = (next, near);
        }
        let bend = Bend {
            slope: (x * near[1] + near[0] - far[1]) / self.half_width,
            curvature: -(x * near[2] + 2.0 * near[1] - far[2]) / self.half_width.powi(2),
        };
        (x * near[0] + (coefficients[0] - far[0]), bend)
    }
}

/// Each of `pieces` that holds any of `points`, with their positions.
pub fn share_out<'a>(pieces: &'a [Chebyshev], points: &[f64]) -> Vec<(&'a Chebyshev, Vec<usize>)> {
    let mut shares: Vec<_> = pieces.iter().map(|piece| (piece, Vec::new())).collect();
    for (position, &point) in points.iter().enumerate() {
        let piece = pieces[1..].partition_point(|piece| piece.range().0 <= point);
        shares[piece].1.push(position);
    }
    shares.retain(|(_, members)| !members.is_empty());
    shares
}
