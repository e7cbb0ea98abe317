//! Decipher (Nazaret et al. 2024): a two-level autoencoder, and what is read from it after training.

mod basis;
mod network;
mod patterns;
#[cfg(test)]
mod tests;
mod time;

pub use basis::{Decomposition, Disruption, decompose, decompose_need};
pub use network::{Decipher, DecipherShape};
pub use patterns::{Bands, Path, means_of_z, pattern_bands, pattern_means};
pub use time::decipher_time;
