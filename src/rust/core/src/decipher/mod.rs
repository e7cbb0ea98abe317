//! Decipher.
