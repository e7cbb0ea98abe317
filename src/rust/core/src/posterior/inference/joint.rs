//! The one log posterior and its gradient, put together from the likelihood by gene and by cell.

use rayon::prelude::*;

use super::Layout;
use crate::logistic::logistic;
use crate::newton::Bend;
use crate::posterior::fit::{centre_prior, check_capture};
use crate::posterior::likelihood::{
    ByCell, ByGene, COORDINATES, Chebyshev, Expansion, GATE, ODDS, Order, Part, SHAPE, pieces_over,
    share_out,
};
use crate::posterior::{Capture, CapturePrior, GenePriors};
use crate::{Progress, Result};

/// Coordinates are logarithms. Beyond this the density counts as zero, and nothing can overflow.
const LIMIT: f64 = 60.0;
/// Genes per task. Sums run over these in order, whatever the threads.
const TASK_GENES: usize = 512;

pub struct Joint<'a> {
    pub layout: &'a Layout,
    parts: &'a [Part<'a>],
    priors: &'a [GenePriors],
    capture_prior: CapturePrior<'a>,
    /// With fixed captures, each component's sums over the cells never change.
    fixed: Vec<ByGene<'a>>,
    /// What makes the priors integrate to 1.
    constant: f64,
}

impl<'a> Joint<'a> {
    pub fn new(
        layout: &'a Layout,
        parts: &'a [Part<'a>],
        priors: &'a [GenePriors],
        capture_prior: CapturePrior<'a>,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let of_gene: f64 = priors.iter().map(|priors| priors.constant(layout.model)).sum();
        let constant = of_gene * layout.genes.len() as f64;
        let mut joint = Self { layout, parts, priors, capture_prior, fixed: Vec::new(), constant };
        if layout.cells().is_empty() {
            joint.fixed = joint.by_gene(&joint.place(&[])?, progress)?;
        } else {
            check_capture(Capture::Learned(capture_prior), layout.cells().len())?;
            joint.constant += capture_prior.constant();
        }
        Ok(joint)
    }

    /// ln P(counts, position). Where that is not finite, `gradient` has no meaning.
    pub fn log_posterior_and_gradient(
        &self,
        position: &[f64],
        gradient: &mut [f64],
        progress: Progress<'_>,
    ) -> Result<f64> {
        progress.check()?;
        if !position.iter().all(|x| x.abs() < LIMIT) {
            return Ok(f64::NEG_INFINITY);
        }
        let (of_genes, of_cells) = gradient.split_at_mut(self.layout.cells().start);
        if of_cells.is_empty() {
            return Ok(self.constant + self.sum_genes(&self.fixed, position, of_genes));
        }
        let place = self.place(position)?;
        let (genes, cells) = rayon::join(
            || Ok(self.sum_genes(&self.by_gene(&place, progress)?, position, of_genes)),
            || {
                let bends = self.cell_bends(position, &place, progress)?;
                of_cells.iter_mut().zip(bends).for_each(|(slope, bend)| *slope = bend.slope);
                let priors = place.log_capture.iter().enumerate();
                Ok(priors.map(|(cell, &z)| self.capture_prior.value(cell, z)).sum::<f64>())
            },
        );
        Ok(self.constant + genes? + cells?)
    }

    pub fn place(&self, position: &[f64]) -> Result<Place> {
        let log_capture = self.layout.log_capture(position);
        Ok(Place { pieces: pieces_over(&log_capture, self.layout.model)?, log_capture })
    }

    /// One for each component.
    pub fn by_gene(&self, place: &Place, progress: Progress<'_>) -> Result<Vec<ByGene<'a>>> {
        let of_part = |part: &'a Part<'a>| {
            let log_capture = part.pick(&place.log_capture);
            ByGene::new(&part.data, self.layout.model, &place.pieces, &log_capture, progress)
        };
        self.parts.par_iter().map(of_part).collect()
    }

    /// A function from a gene's index and its part of a position to its terms of the log posterior.
    /// The derivatives are in the layout's coordinates, at their places in a `Point`.
    pub fn gene_density(
        &self,
        likelihood: &ByGene<'_>,
        position: &[f64],
        component: usize,
        order: Order,
    ) -> impl Fn(usize, &[f64]) -> Expansion + Sync {
        let (layout, priors) = (self.layout, self.priors[component]);
        let shared = layout.shared_log_odds(position, component);
        let expand = likelihood.expander(shared, order);
        move |index, own| {
            let point = layout.point(own, shared);
            let mut sum = expand(index, point);
            priors.add_to(&mut sum, point, layout.model);
            if layout.model.gated {
                // ln r rises with logit π at this rate. The term that vanishes at the mode is left out.
                let gate = logistic(point[GATE]);
                sum.gradient[GATE] += gate * sum.gradient[SHAPE];
                sum.curvature.iter_mut().for_each(|row| row[GATE] += gate * row[SHAPE]);
                (0..COORDINATES)
                    .for_each(|i| sum.curvature[GATE][i] += gate * sum.curvature[SHAPE][i]);
            }
            sum
        }
    }

    /// The likelihood and all priors but the cells', with their gradient in all but the cells.
    fn sum_genes(&self, likelihoods: &[ByGene<'_>], position: &[f64], gradient: &mut [f64]) -> f64 {
        let (layout, width) = (self.layout, self.layout.free.len());
        let mut total = 0.0;
        for (component, likelihood) in likelihoods.iter().enumerate() {
            let density = self.gene_density(likelihood, position, component, Order::First);
            let range = layout.genes_of(component);
            let tasks = (position[range.clone()].par_chunks(TASK_GENES * width))
                .zip(gradient[range].par_chunks_mut(TASK_GENES * width));
            let sums = tasks.enumerate().map(|(task, (position, gradient))| {
                let (mut value, mut by_odds) = (0.0, 0.0);
                let genes = position.chunks(width).zip(gradient.chunks_mut(width));
                for (index, (own, slopes)) in (task * TASK_GENES..).zip(genes) {
                    let terms = density(index, own);
                    value += terms.value;
                    by_odds += terms.gradient[ODDS];
                    slopes
                        .iter_mut()
                        .zip(&layout.free)
                        .for_each(|(to, &i)| *to = terms.gradient[i]);
                }
                (value, by_odds)
            });
            let (values, by_odds): (Vec<f64>, Vec<f64>) = sums.unzip();
            total += values.iter().sum::<f64>() + likelihood.constant;
            if let Some(slope) = gradient[layout.shared_odds()].get_mut(component) {
                let (value, prior) = centre_prior(layout.shared_log_odds(position, component));
                *slope = by_odds.iter().sum::<f64>() + prior.slope;
                total += value;
            }
        }
        total
    }

    /// The log posterior's derivatives in each logit ν. The curvature lacks the term that vanishes at
    /// the mode.
    pub fn cell_bends(
        &self,
        position: &[f64],
        Place { log_capture, pieces }: &Place,
        progress: Progress<'_>,
    ) -> Result<Vec<Bend>> {
        let priors =
            log_capture.iter().enumerate().map(|(cell, &z)| self.capture_prior.bend(cell, z));
        let mut bends: Vec<Bend> = priors.collect();
        for (component, part @ Part { data, cells }) in self.parts.iter().enumerate() {
            let (points, own) = (self.layout.points(position, component), part.pick(log_capture));
            let of_piece = |(nodes, members): (&Chebyshev, Vec<usize>)| {
                let model = self.layout.model;
                let likelihood = ByCell::of_cells(data, &members, model, nodes, &points, progress)?;
                let bend = |(i, member): (usize, usize)| (member, likelihood.bend(i, own[member]));
                Ok(members.into_iter().enumerate().map(bend).collect::<Vec<_>>())
            };
            let found = share_out(pieces, &own).into_par_iter().map(of_piece);
            for (member, bend) in found.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                bends[cells[member]].slope += data.weights[member] * bend.slope;
                bends[cells[member]].curvature += data.weights[member] * bend.curvature;
            }
        }
        for (bend, z) in bends.iter_mut().zip(log_capture) {
            let missed = -z.exp_m1();
            *bend =
                Bend { slope: bend.slope * missed, curvature: bend.curvature * missed * missed };
        }
        Ok(bends)
    }
}

/// The captures of a position, and the nodes that cover them.
pub struct Place {
    log_capture: Vec<f64>,
    pieces: Vec<Chebyshev>,
}
