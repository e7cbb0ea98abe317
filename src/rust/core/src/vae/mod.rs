//! The variational autoencoder.
