//! The parameters of the posterior, as R keeps them.

use extendr_api::prelude::*;
use limpid_core::posterior::{CapturePrior, Component, Genes, Parameters};
use limpid_core::{Error, Result};

use crate::fields::fields;

fields! {
    /// Those of the genes, in one component of one block. They are not copied, since a lazy assay passes
    /// every draw of them on each read.
    pub struct Group<'a> {
        shape: &'a [f64],
        odds: &'a [f64],
        gate: Option<&'a [f64]>,
        tail: Option<&'a [f64]>,
    }

    /// The components of one block.
    pub struct Mixture<'a> {
        #[stored] blocks: Vec<Group<'a>>,
        #[stored] weights: &'a [f64],
    }
}

impl<'a> Group<'a> {
    pub fn genes(&self) -> Genes<&'a [f64]> {
        let Self { shape, odds, gate, tail } = *self;
        Genes { shape, odds, gate, tail }
    }
}

impl Mixture<'_> {
    pub fn components(&self) -> Result<Vec<Component>> {
        Error::unless(self.blocks.len() == self.weights.len(), "weights")?;
        let own = |(group, &weight): (&Group<'_>, _)| Component {
            genes: group.genes().map(<[f64]>::to_vec),
            weight,
        };
        Ok(self.blocks.iter().zip(self.weights).map(own).collect())
    }
}

pub fn capture_prior(anchors: Option<&[f64]>) -> CapturePrior<'_> {
    anchors.map_or(CapturePrior::Flat, CapturePrior::Anchor)
}

pub fn write_parameters(Parameters { components, capture }: Parameters) -> List {
    let optional = |values: Option<Vec<f64>>| values.map_or_else(|| ().into(), Robj::from);
    let weights: Vec<f64> = components.iter().map(|component| component.weight).collect();
    let blocks = components.into_iter().map(|Component { genes, .. }| {
        let Genes { shape, odds, gate, tail } = genes;
        list!(shape = shape, odds = odds, gate = optional(gate), tail = optional(tail))
    });
    list!(blocks = List::from_values(blocks), weights = weights, capture = capture)
}
