//! What one or two labels of the cells stand for.

use std::collections::HashMap;

use crate::{Error, Result};

/// The clusters of a fold's embedding that stand in for cell types.
const STATES: usize = 8;

/// All codes count from zero, and skip none.
pub struct Design {
    /// Of each cell.
    pub samples: Vec<u32>,
    pub n_samples: usize,
    /// Of each sample.
    pub conditions: Option<Vec<u32>>,
    /// Of each cell.
    pub types: Option<Vec<u32>>,
    /// The number of types, or else [`STATES`].
    pub n_states: usize,
}

impl Design {
    /// `None` if no label varies. Of two labels, one that is constant within the other is the condition;
    /// if they cross, the second is the type.
    pub fn new(labels: &[Vec<u32>], n_cells: usize) -> Result<Option<Self>> {
        let fits = labels.len() <= 2 && labels.iter().all(|label| label.len() == n_cells);
        Error::unless(fits, "groups")?;
        let mut varying = labels.iter().map(|label| renumber(label)).filter(|label| label.1 > 1);
        let Some(first) = varying.next() else { return Ok(None) };
        let alone = |(samples, n_samples)| Self {
            samples,
            n_samples,
            conditions: None,
            types: None,
            n_states: STATES.min(n_cells),
        };
        let Some(second) = varying.next() else { return Ok(Some(alone(first))) };
        Ok(Some(match (constant_within(&second.0, &first), constant_within(&first.0, &second)) {
            (Some(_), Some(_)) => alone(first),
            (conditions @ Some(_), None) => Self { conditions, ..alone(first) },
            (None, conditions @ Some(_)) => Self { conditions, ..alone(second) },
            (None, None) => Self { types: Some(second.0), n_states: second.1, ..alone(first) },
        }))
    }

    /// For each cell, its combination of the labels; and the number of those.
    pub fn strata(&self) -> (Vec<u32>, usize) {
        let of_cell = |(cell, &sample)| (sample, self.types.as_ref().map(|types| types[cell]));
        renumber(&self.samples.iter().enumerate().map(of_cell).collect::<Vec<(u32, Option<u32>)>>())
    }
}

/// Codes in the order in which values first appear, and their number.
fn renumber<T: Copy + Eq + std::hash::Hash>(values: &[T]) -> (Vec<u32>, usize) {
    let mut codes = HashMap::new();
    let code = |&value: &T| {
        let next = codes.len() as u32;
        *codes.entry(value).or_insert(next)
    };
    (values.iter().map(code).collect(), codes.len())
}

/// The value of `label` in each of the other's groups, if it has just one.
fn constant_within(label: &[u32], (groups, count): &(Vec<u32>, usize)) -> Option<Vec<u32>> {
    let mut values = vec![0; *count];
    groups.iter().zip(label).for_each(|(&group, &value)| values[group as usize] = value);
    groups
        .iter()
        .zip(label)
        .all(|(&group, &value)| values[group as usize] == value)
        .then_some(values)
}
