//! The factors of one gene's curvature.

use super::likelihood::{COORDINATES, Point};

/// L D L' on the free coordinates. Pivots are forced positive, so that a solve always points uphill.
pub struct Factors {
    lower: [Point; COORDINATES],
    /// Zero for a fixed coordinate.
    inverse_pivots: Point,
    pub definite: bool,
}

impl Factors {
    pub fn new(mut matrix: [Point; COORDINATES], free: [bool; COORDINATES]) -> Self {
        const SMALLEST_PIVOT: f64 = 1e-3;
        let mut factors =
            Self { lower: Default::default(), inverse_pivots: Point::default(), definite: true };
        for k in (0..COORDINATES).filter(|&k| free[k]) {
            let pivot_row = matrix[k];
            factors.definite &= pivot_row[k] >= SMALLEST_PIVOT;
            factors.inverse_pivots[k] = pivot_row[k].abs().max(SMALLEST_PIVOT).recip();
            for (row, lower) in matrix.iter_mut().zip(&mut factors.lower).skip(k + 1) {
                lower[k] = row[k] * factors.inverse_pivots[k];
                *row = std::array::from_fn(|j| row[j] - lower[k] * pivot_row[j]);
            }
        }
        factors
    }

    pub fn solve(&self, mut vector: Point) -> Point {
        for i in 1..COORDINATES {
            vector[i] -= (0..i).map(|j| self.lower[i][j] * vector[j]).sum::<f64>();
        }
        self.substitute_back(std::array::from_fn(|i| vector[i] * self.inverse_pivots[i]))
    }

    /// One standard deviation of `coordinate`, with the later ones fixed and the earlier ones
    /// following. The axes' outer products add up to the inverse of the curvature.
    pub fn axis(&self, coordinate: usize) -> Point {
        let mut vector = Point::default();
        vector[coordinate] = self.inverse_pivots[coordinate].sqrt();
        self.substitute_back(vector)
    }

    fn substitute_back(&self, mut vector: Point) -> Point {
        for i in (0..COORDINATES - 1).rev() {
            vector[i] -= (i + 1..COORDINATES).map(|j| self.lower[j][i] * vector[j]).sum::<f64>();
        }
        vector
    }
}
