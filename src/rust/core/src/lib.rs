//! The algorithms of limpid. Nothing here knows R, prints, or keeps global state.
//!
//! Matrices are genes x cells, stored cell after cell, and indices count from zero. Parallel work
//! runs on the current rayon pool, and no result depends on the size of that pool.
//!
//! ```
//! use limpid_core::Monitor;
//! use limpid_core::counts::{Csc, survey};
//!
//! // Three genes in two cells: where each cell starts, then its genes and their counts.
//! let counts = Csc::new(3, &[0, 2, 3], &[0, 2, 1], &[4.0, 1.0, 7.0])?;
//! // Another thread could watch the work through the monitor, or stop it.
//! let monitor = Monitor::default();
//! assert_eq!(survey(&counts, monitor.progress())?.cell_totals, [5.0, 7.0]);
//! # Ok::<(), limpid_core::Error>(())
//! ```

pub mod abundance;
pub mod correlations;
pub mod counts;
pub mod decipher;
pub mod dewakss;
mod error;
pub mod fingerprint;
mod gram;
pub mod graph;
pub mod group_sums;
pub mod heldout;
pub mod local;
mod logistic;
pub mod memory;
pub mod mock;
pub mod neighbors;
mod newton;
pub mod nn;
pub mod output;
pub mod pca;
pub mod posterior;
mod progress;
pub mod random;
mod simd;
#[cfg(test)]
mod testing;
pub mod vae;

pub use error::{Error, Result};
pub use progress::{Monitor, Progress};
