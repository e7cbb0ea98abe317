//! Bayesian posterior denoising, after SCRIBE (Razo-Mejia and Chure).
//!
//! Gene g has a true count m ~ NB(shape r, odds θ), with mean rθ. Cell c captures each molecule with
//! probability ν, so the observed count is u ~ NB(r, θν). In the gated models u is then set to zero
//! with probability π. Heavy tails let the odds of each entry vary, which multiplies the variance by
//! 1 + ω. In a mixture, each cell takes all its genes' parameters from one of several components.

mod denoise;
mod factors;
mod fit;
mod inference;
mod likelihood;
pub mod memory;
#[cfg(test)]
mod testing;

pub use denoise::{Posterior, Reading, Setting};
pub use fit::{
    Capture, CapturePrior, Fit, FitOptions, GenePriors, Normal, Start, assign, estimate_capture,
    fit, fit_mixture,
};
pub use inference::{
    Chains, Diagnostics, Guide, Layout, Problem, Triangles, Variational, laplace, nuts, svi,
};
pub use likelihood::Model;
use likelihood::{GATE, ODDS, Point, SHAPE, TAIL};
use ndarray::Array2;

use crate::logistic::{logistic, logit, softplus};
use crate::{Error, Result};

/// A lighter tail than this is the negative binomial to the precision of the formulas.
const LIGHTEST_TAIL: f64 = 1e-9;

/// The parameters of each gene. A shape of zero marks a gene that is never expressed.
#[derive(Debug, Clone, PartialEq)]
pub struct Genes<T = Vec<f64>> {
    pub shape: T,
    pub odds: T,
    pub gate: Option<T>,
    /// ω, of the beta negative binomial.
    pub tail: Option<T>,
}

/// One component of a mixture; a plain fit has a single one.
#[derive(Debug, Clone, PartialEq)]
pub struct Component {
    pub genes: Genes,
    /// Its share of the cells.
    pub weight: f64,
}

/// A value for every parameter of the model.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameters {
    pub components: Vec<Component>,
    pub capture: Vec<f64>,
}

/// Cells x components: the probability that a cell belongs to each.
pub type Responsibilities = Array2<f64>;

impl<T: AsRef<[f64]>> Genes<T> {
    pub fn map<U>(&self, convert: impl Fn(&[f64]) -> U) -> Genes<U> {
        let convert = |values: &T| convert(values.as_ref());
        Genes {
            shape: convert(&self.shape),
            odds: convert(&self.odds),
            gate: self.gate.as_ref().map(convert),
            tail: self.tail.as_ref().map(convert),
        }
    }

    fn check(&self, n_genes: usize) -> Result<()> {
        let fits = self.map(|values| values.len() == n_genes);
        Error::unless(fits.shape, "shape")?;
        Error::unless(fits.odds, "odds")?;
        Error::unless(fits.gate != Some(false), "gate")?;
        Error::unless(fits.tail != Some(false), "tail")
    }
}

impl Genes {
    fn view(&self) -> Genes<&[f64]> {
        let Self { shape, odds, gate, tail } = self;
        Genes { shape, odds, gate: gate.as_deref(), tail: tail.as_deref() }
    }

    /// `points` for the genes that they name, and no expression for the others of `n_genes`.
    fn from_points(
        points: impl Iterator<Item = (usize, Point)>,
        model: Model,
        n_genes: usize,
        other_odds: f64,
    ) -> Self {
        let zeros = || vec![0.0; n_genes];
        let mut genes = Self {
            shape: zeros(),
            odds: vec![other_odds; n_genes],
            gate: model.gated.then(zeros),
            tail: model.tailed.then(zeros),
        };
        points.for_each(|(gene, point)| genes.set(gene, point));
        genes
    }

    fn set(&mut self, gene: usize, point: Point) {
        self.shape[gene] = point[SHAPE].exp();
        self.odds[gene] = point[ODDS].exp();
        if let Some(gate) = &mut self.gate {
            gate[gene] = logistic(point[GATE]);
        }
        if let Some(tail) = &mut self.tail {
            tail[gene] = softplus(point[TAIL]);
        }
    }

    fn point(&self, gene: usize) -> Point {
        [
            self.shape[gene].ln(),
            self.odds[gene].ln(),
            // Gates of 0 and 1 are allowed. At these limits they are the same to double precision.
            self.gate.as_ref().map_or(0.0, |gate| logit(gate[gene]).clamp(-700.0, 40.0)),
            self.tail.as_ref().map_or(0.0, |tail| {
                let tail = tail[gene].max(LIGHTEST_TAIL);
                tail + (-(-tail).exp_m1()).ln()
            }),
        ]
    }

    fn model(&self, shared_odds: bool) -> Model {
        Model { gated: self.gate.is_some(), tailed: self.tail.is_some(), shared_odds }
    }
}

/// The genes that are expressed, which must be the same in all components, as must the model.
fn expressed_genes(components: &[Component], n_genes: usize) -> Result<Vec<usize>> {
    let first = &components.first().ok_or(Error::Invalid("components"))?.genes;
    components.iter().try_for_each(|component| component.genes.check(n_genes))?;
    let of = |genes: &Genes| (0..n_genes).filter(|&gene| genes.shape[gene] > 0.0).collect();
    let expressed: Vec<usize> = of(first);
    let agrees = |Component { genes, .. }: &Component| {
        of(genes) == expressed && genes.model(false) == first.model(false)
    };
    Error::unless(components[1..].iter().all(agrees), "components")?;
    Ok(expressed)
}
