//! What can go wrong in a call.

use limpid_core::Error;

pub enum Failure {
    Core(Error),
    /// A field cannot be read. `path` leads to it, as `recipe$blocks$shape` does in R.
    Field {
        path: String,
        fault: Fault,
    },
    /// R could not allocate this many bytes.
    Memory(usize),
    /// The bytes that the work would need, and those that it may have.
    Working([f64; 2]),
    /// The system would not start the threads.
    Threads(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Missing, or of the wrong type or size.
    Unfit,
    /// The same, in something that the user kept.
    Damaged,
    Unknown,
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn unfit(path: &str) -> Self {
        Self::Field { path: path.to_owned(), fault: Fault::Unfit }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}
