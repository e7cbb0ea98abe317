//! The way in and out of every routine. extendr would hand a message to R as a printf format and jump
//! across Rust's frames, so failures are returned as values, and `.native()` in R raises them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use extendr_api::prelude::*;
use limpid_core::Error;

use crate::borrow::Value;
use crate::failure::{Failure, Fault, Outcome};
use crate::fields::{Fields, Named};
use crate::session::Session;

/// Reads `call` as the routine's fields and the session's, and gives `list(value)` or
/// `list(failure, detail)`. A panic is a bug, and is reported as one.
pub fn reply<'a, T: Fields<'a>>(
    call: &'a Robj,
    work: impl FnOnce(T, &Session) -> Outcome<Robj>,
) -> List {
    let mut has_stored = false;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut list = Named::new(Value::new(call))?;
        let (session, fields) = (Session::take(&mut list)?, T::take(&mut list)?);
        list.finish()?;
        has_stored = list.has_stored;
        work(fields, &session)
    }));
    let (failure, detail) = match outcome {
        Ok(Ok(value)) => return list!(value = value),
        Ok(Err(failure)) => describe(failure, has_stored),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            ("bug", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default().into())
        }
    };
    list!(failure = failure, detail = detail)
}

/// R checks whatever a user passes afresh. So inputs that disagree are a bug, unless one was stored.
fn describe(failure: Failure, has_stored: bool) -> (&'static str, Robj) {
    let unfit = |path: &str, is_damaged| {
        let detail = format!("`{path}` is missing or has the wrong type, size or value");
        (if is_damaged { "damaged" } else { "bug" }, detail.into())
    };
    match failure {
        Failure::Core(Error::Interrupted) => ("interrupted", ().into()),
        Failure::Core(Error::Malformed { cell }) => {
            ("malformed", cell.map(|cell| cell as f64 + 1.0).into())
        }
        Failure::Core(Error::Scratch(reason)) => ("scratch", reason.into()),
        Failure::Core(Error::Numerical(what)) => ("numerical", what.into()),
        Failure::Core(Error::Invalid(what)) => unfit(what, has_stored),
        Failure::Field { path, fault: Fault::Unknown } => {
            ("bug", format!("`{path}` is unknown or repeated").into())
        }
        Failure::Field { path, fault } => unfit(&path, fault == Fault::Damaged),
        Failure::Memory(bytes) => ("memory", (bytes as f64).into()),
        Failure::Working(bytes) => ("working", bytes.into()),
        Failure::Threads(reason) => ("threads", reason.into()),
    }
}
