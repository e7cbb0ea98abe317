//! Failures as R values. extendr would hand a message to R as a printf format and jump across Rust's
//! frames, so nothing is raised here: `.native()` in R does that.

use std::panic::{AssertUnwindSafe, catch_unwind};

use extendr_api::prelude::*;
use limpid_core::Error;

pub enum Failure {
    Core(Error),
    /// R could not allocate this many bytes.
    Memory(usize),
    /// The system would not start the threads.
    Threads(String),
}

pub type Outcome<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}

/// `list(value)` or `list(failure, detail)`. A panic is a bug, and is reported as one.
pub fn reply(work: impl FnOnce() -> Outcome<Robj>) -> List {
    let (failure, detail): (&str, Robj) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return list!(value = value),
        Ok(Err(Failure::Core(Error::Interrupted))) => ("interrupted", ().into()),
        Ok(Err(Failure::Core(Error::Malformed { cell }))) => {
            ("malformed", cell.map(|cell| cell as f64 + 1.0).into())
        }
        Ok(Err(Failure::Core(Error::Scratch(reason)))) => ("scratch", reason.into()),
        Ok(Err(Failure::Core(error))) => ("invalid", error.to_string().into()),
        Ok(Err(Failure::Memory(bytes))) => ("memory", (bytes as f64).into()),
        Ok(Err(Failure::Threads(reason))) => ("threads", reason.into()),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            ("bug", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default().into())
        }
    };
    list!(failure = failure, detail = detail)
}
