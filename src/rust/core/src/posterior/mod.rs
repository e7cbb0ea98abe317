//! Bayesian posterior denoising, after SCRIBE (Razo-Mejia and Chure).
//!
//! Gene g has a true count m ~ NB(shape r, odds θ), with mean rθ. Cell c captures each molecule with
//! probability ν, so the observed count is u ~ NB(r, θν). In the gated models u is then set to zero
//! with probability π.

mod denoise;
mod fit;
mod likelihood;
#[cfg(test)]
mod testing;

pub use denoise::{Posterior, Quantity, Request, Summary};
pub use fit::{Capture, CapturePrior, Fit, FitOptions, estimate_capture, fit};
pub use likelihood::log_likelihood;

use crate::{Error, Result};

/// The parameters of each gene. A shape of zero marks a gene that is never expressed.
#[derive(Debug, Clone, PartialEq)]
pub struct Genes {
    pub shape: Vec<f64>,
    pub odds: Vec<f64>,
    pub gate: Option<Vec<f64>>,
}

impl Genes {
    fn check(&self, n_genes: usize) -> Result<()> {
        Error::unless(self.shape.len() == n_genes, "shape")?;
        Error::unless(self.odds.len() == n_genes, "odds")?;
        Error::unless(self.gate.as_ref().is_none_or(|gate| gate.len() == n_genes), "gate")
    }
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
