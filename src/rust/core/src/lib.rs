//! The algorithms of limpid. Nothing here knows R, prints, or keeps global state.
//!
//! Matrices are genes x cells, stored cell after cell, and indices count from zero. Parallel work
//! runs on the current rayon pool, and no result depends on the size of that pool.

pub mod abundance;
pub mod counts;
pub mod decipher;
pub mod dewakss;
mod error;
pub mod fingerprint;
pub mod graph;
pub mod heldout;
pub mod local;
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
