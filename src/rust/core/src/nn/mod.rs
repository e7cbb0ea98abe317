//! The network library of Decipher and the VAE.
