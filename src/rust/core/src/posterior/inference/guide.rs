//! The one family of approximate posteriors, which Laplace's method and SVI both return.
//!
//! A draw is `mean + frame · coupling · local · warp(noise)`, for standard normal noise. The frame
//! undoes the curvature within each gene and cell at the mode. The coupling stretches a few directions
//! that run across them all, such as the ridge between θ and the captures. The rest corrects each
//! gene's spread and skew: a gate that the counts do not ask for has a long tail towards zero.

use ndarray::{Array2, ArrayViewMut1, aview1};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::Triangles;
use crate::random::Key;
use crate::{Error, Result};

/// At this value the skewness is 2.3 in size.
pub const MOST_SKEW: f64 = 0.6;

#[derive(Debug, Clone, PartialEq)]
pub struct Guide {
    pub mean: Vec<f64>,
    pub frame: Triangles,
    /// Orthonormal rows, and the factor by which each is stretched.
    pub directions: Array2<f64>,
    pub stretch: Vec<f64>,
    pub local: Triangles,
    /// For each coordinate, the `skew` of [`warp`].
    pub skew: Vec<f64>,
}

/// A shifted log-normal with mean zero, and its slope in `noise`. A positive `skew` lengthens the
/// lower tail; at zero it is the noise itself.
#[inline]
pub fn warp(noise: f64, skew: f64) -> (f64, f64) {
    if skew == 0.0 {
        return (noise, 1.0);
    }
    let excess = ln_slope(noise, skew).exp_m1();
    (-excess / skew, excess + 1.0)
}

#[inline]
pub fn ln_slope(noise: f64, skew: f64) -> f64 {
    -skew * (noise + skew / 2.0)
}

pub fn normals(key: Key, len: usize) -> Vec<f64> {
    let mut stream = key.stream();
    (0..len).map(|_| stream.sample(StandardNormal)).collect()
}

/// Multiplies `vector` by `factors` along the orthonormal rows of `directions`.
pub fn stretch_along(directions: &Array2<f64>, factors: &[f64], vector: &mut [f64]) {
    let mut vector = ArrayViewMut1::from(vector);
    for (direction, factor) in directions.rows().into_iter().zip(factors) {
        let along = direction.dot(&vector);
        vector.scaled_add((factor - 1.0) * along, &direction);
    }
}

impl Guide {
    /// For a guide that was stored.
    pub fn check(&self) -> Result<()> {
        let size = self.mean.len();
        let sound = self.frame.has_size(size)
            && self.local.has_size(size)
            && self.skew.len() == size
            && self.directions.dim() == (self.stretch.len(), size);
        Error::unless(sound, "guide")
    }

    pub fn draw(&self, key: Key) -> Vec<f64> {
        let mut vector = normals(key, self.mean.len());
        vector.iter_mut().zip(&self.skew).for_each(|(value, &skew)| *value = warp(*value, skew).0);
        self.place(&mut vector);
        vector
    }

    /// Turns warped noise into a position.
    pub(super) fn place(&self, vector: &mut [f64]) {
        self.local.times(vector);
        self.couple(vector);
        self.frame.times(vector);
        ArrayViewMut1::from(vector).scaled_add(1.0, &aview1(&self.mean));
    }

    /// Turns a gradient in the position into one in the warped noise.
    pub(super) fn pull_back(&self, gradient: &mut [f64]) {
        self.frame.transposed_times(gradient);
        self.couple(gradient);
        self.local.transposed_times(gradient);
    }

    pub(super) fn couple(&self, vector: &mut [f64]) {
        stretch_along(&self.directions, &self.stretch, vector);
    }
}
