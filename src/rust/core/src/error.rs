//! What can go wrong in the core. Errors carry indices; the caller knows the names.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The caller asked the work to stop.
    Interrupted,
    /// The sparse structure is broken, at `cell` if the fault lies in one.
    Malformed { cell: Option<usize> },
    /// The named input is missing, or does not agree with the others. Only the caller knows whether
    /// it was damaged in storage or wrong from the start.
    Invalid(&'static str),
    /// The inputs were sound but the arithmetic broke down, as this clause says to the user.
    Numerical(&'static str),
    /// The scratch file could not be written or read, for this reason.
    Scratch(String),
}

impl Error {
    pub fn scratch(error: std::io::Error) -> Self {
        Self::Scratch(error.to_string())
    }

    /// Passes if all `values` are finite; otherwise says `what` went wrong.
    pub fn unless_finite(values: &[f64], what: &'static str) -> Result<()> {
        if values.iter().all(|value| value.is_finite()) {
            Ok(())
        } else {
            Err(Self::Numerical(what))
        }
    }

    /// Passes if `holds`; otherwise blames the input called `what`.
    pub fn unless(holds: bool, what: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::Invalid(what)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interrupted => f.write_str("interrupted"),
            Self::Malformed { .. } => f.write_str("the sparse matrix is malformed"),
            Self::Scratch(reason) => f.write_str(reason),
            Self::Numerical(what) => f.write_str(what),
            Self::Invalid(what) => write!(f, "`{what}` is missing or has the wrong type or size"),
        }
    }
}

impl std::error::Error for Error {}
