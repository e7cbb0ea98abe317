//! Differential abundance.
