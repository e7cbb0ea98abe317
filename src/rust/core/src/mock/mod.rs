//! Simulated cells whose true expression is known.
//!
//! Each cell lies between two of six expression profiles: on a trajectory that forks, or at one of two
//! types off it. Its sample adds a batch effect, each entry gets its own Gamma noise, and the counts
//! are Poisson around the result.

mod population;
mod truth;

pub use population::{MockOptions, Population, draw_population};
pub use truth::Expression;
