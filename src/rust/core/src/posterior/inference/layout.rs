//! All free parameters as one vector, a *position*.
//!
//! It holds the free coordinates of each expressed gene, component after component; then each
//! component's ln θ, if that is shared; then each cell's logit ν, if that is learned. Under a gate the
//! first coordinate is ln(r (1 - π)), which straightens the ridge on which the observed mean is constant.

use std::ops::Range;

use crate::logistic::{logistic, logit, softplus};
use crate::posterior::likelihood::{COORDINATES, GATE, Model, ODDS, Point, SHAPE};
use crate::posterior::{Parameters, expressed_genes};
use crate::{Error, Result};

pub struct Layout {
    /// Supplies whatever is not free.
    pub(super) reference: Parameters,
    pub(in crate::posterior) model: Model,
    pub(super) genes: Vec<usize>,
    /// The coordinates of a [`Point`] that each gene contributes.
    pub(super) free: Vec<usize>,
    learns_capture: bool,
}

impl Layout {
    pub fn new(reference: Parameters, shared_odds: bool, learns_capture: bool) -> Result<Self> {
        let n_genes = reference.components.first().map_or(0, |first| first.genes.shape.len());
        let genes = expressed_genes(&reference.components, n_genes)?;
        Error::unless(!genes.is_empty(), "shape")?;
        let model = reference.components[0].genes.model(shared_odds);
        let free = (0..COORDINATES).filter(|&i| model.free()[i]).collect();
        Ok(Self { reference, model, genes, free, learns_capture })
    }

    /// The length of a position.
    pub fn size(&self) -> usize {
        self.cells().end
    }

    pub(in crate::posterior) fn reference(&self) -> &Parameters {
        &self.reference
    }

    pub(super) fn dim(&self) -> (usize, usize) {
        (self.reference.components[0].genes.shape.len(), self.reference.capture.len())
    }

    pub(super) fn n_components(&self) -> usize {
        self.reference.components.len()
    }

    pub(super) fn genes_of(&self, component: usize) -> Range<usize> {
        let len = self.genes.len() * self.free.len();
        component * len..(component + 1) * len
    }

    pub(super) fn shared_odds(&self) -> Range<usize> {
        let start = self.genes_of(self.n_components()).start;
        start..start + usize::from(self.model.shared_odds) * self.n_components()
    }

    pub(super) fn cells(&self) -> Range<usize> {
        let start = self.shared_odds().end;
        start..start + usize::from(self.learns_capture) * self.reference.capture.len()
    }

    /// A component's ln θ, or 0 if its genes have their own.
    pub(super) fn shared_log_odds(&self, position: &[f64], component: usize) -> f64 {
        position[self.shared_odds()].get(component).copied().unwrap_or_default()
    }

    /// From one gene's part of a position.
    #[inline]
    pub(super) fn point(&self, own: &[f64], shared_log_odds: f64) -> Point {
        let mut point = [0.0, shared_log_odds, 0.0, 0.0];
        self.free.iter().zip(own).for_each(|(&i, &value)| point[i] = value);
        if self.model.gated {
            point[SHAPE] += softplus(point[GATE]);
        }
        point
    }

    pub(super) fn points(&self, position: &[f64], component: usize) -> Vec<Point> {
        let shared = self.shared_log_odds(position, component);
        let genes = position[self.genes_of(component)].chunks(self.free.len());
        genes.map(|own| self.point(own, shared)).collect()
    }

    pub(super) fn log_capture(&self, position: &[f64]) -> Vec<f64> {
        if self.learns_capture {
            position[self.cells()].iter().map(|logit| -softplus(-logit)).collect()
        } else {
            self.reference.capture.iter().map(|capture| capture.ln()).collect()
        }
    }

    /// The position of the parameters that the layout was made from.
    pub(super) fn origin(&self) -> Vec<f64> {
        let Parameters { components, capture } = &self.reference;
        let mut position = Vec::with_capacity(self.size());
        for component in components {
            for &gene in &self.genes {
                let mut point = component.genes.point(gene);
                if self.model.gated {
                    point[SHAPE] -= softplus(point[GATE]);
                }
                position.extend(self.free.iter().map(|&i| point[i]));
            }
        }
        if self.model.shared_odds {
            position.extend(components.iter().map(|each| each.genes.point(self.genes[0])[ODDS]));
        }
        if self.learns_capture {
            position.extend(capture.iter().map(|&capture| logit(capture)));
        }
        position
    }

    pub fn parameters(&self, position: &[f64]) -> Result<Parameters> {
        Error::unless(position.len() == self.size(), "position")?;
        Error::unless_finite(position, "a draw of the parameters is not finite")?;
        let mut parameters = self.reference.clone();
        for (index, component) in parameters.components.iter_mut().enumerate() {
            if self.model.shared_odds {
                component.genes.odds.fill(self.shared_log_odds(position, index).exp());
            }
            for (&gene, point) in self.genes.iter().zip(self.points(position, index)) {
                component.genes.set(gene, point);
            }
        }
        for (capture, &logit) in parameters.capture.iter_mut().zip(&position[self.cells()]) {
            *capture = logistic(logit);
        }
        Ok(parameters)
    }
}
