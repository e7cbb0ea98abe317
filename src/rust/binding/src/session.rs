//! Runs core work on a pool of its own while R's thread stays responsive.

use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::memory::{Need, Size};
use limpid_core::{Error, Monitor, Progress};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::borrow::Value;
use crate::failure::{Failure, Outcome};
use crate::fields::{Named, fields};
use crate::memory;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

fields! {
    /// What any call may carry. Without it the work is exact, on one thread, and cannot be stopped.
    pub struct Session {
        threads: Option<usize>,
        exact_cells: Option<usize>,
        // Takes the place of the free memory.
        max_memory: Option<f64>,
        // Takes the share that is done, shows progress, and returns `FALSE` to stop.
        poll: Option<Function>,
    }
}

impl Session {
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or(1).max(1)
    }

    /// With more cells, searches and PCAs may be approximate.
    pub fn exact_cells(&self) -> usize {
        self.exact_cells.unwrap_or(usize::MAX)
    }

    pub fn size(&self, counts: &dyn Counts) -> Outcome<Size> {
        Ok(Size::of(counts, self.threads())?)
    }

    /// Refuses work that could end R for lack of memory. `filling` are the values of a result that is
    /// allocated but yet to be written.
    pub fn admit(&self, need: Need, filling: usize) -> Outcome<()> {
        let shortfall = match self.max_memory {
            Some(limit) => (need.bytes > limit).then_some([need.bytes, limit]),
            None => memory::shortfall(need, self.threads(), 8.0 * filling as f64),
        };
        shortfall.map_or(Ok(()), |bytes| Err(Failure::Working(bytes)))
    }

    pub fn run<T: Send>(
        &self,
        need: Need,
        work: impl FnOnce(Progress<'_>) -> limpid_core::Result<T> + Send,
    ) -> Outcome<T> {
        self.fill(need, 0, work)
    }

    /// The pool ends with the call: a global one would hang in a forked child of R.
    pub fn fill<T: Send>(
        &self,
        need: Need,
        filling: usize,
        work: impl FnOnce(Progress<'_>) -> limpid_core::Result<T> + Send,
    ) -> Outcome<T> {
        self.admit(need, filling)?;
        let monitor = &Monitor::default();
        let (sender, receiver) = channel();
        let wait = move || loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(result) => return result,
                // The work panicked, and the scope is about to pass that on.
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                Err(RecvTimeoutError::Timeout) if self.goes_on(monitor.done()) => {}
                Err(RecvTimeoutError::Timeout) => {
                    monitor.stop();
                    return Err(Error::Interrupted);
                }
            }
        };
        let builder = ThreadPoolBuilder::new().num_threads(self.threads());
        let result = builder.build_scoped(ThreadBuilder::run, |pool| {
            pool.in_place_scope(|scope| {
                scope.spawn(move |_| drop(sender.send(work(monitor.progress()))));
                wait()
            })
        });
        Ok(result.map_err(|error| Failure::Threads(error.to_string()))??)
    }

    /// extendr evaluates at R's top level, so no condition can jump across this frame.
    fn goes_on(&self, done: f64) -> bool {
        let answer = |poll: &Function| poll.call(pairlist!(done)).ok()?.as_bool();
        self.poll.as_ref().is_none_or(|poll| answer(poll) == Some(true))
    }
}

// The cores that this process may use, given its affinity and its cgroup.
//
// Every routine takes an argument. extendr allocates on meeting its first R value, before it protects
// that value, so the first must be one that R protects already.
#[extendr]
fn native_cores(call: Robj) -> i32 {
    drop(call);
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as i32)
}

// The bytes that are free for this process. Tests pass a `root` that stands in for Linux's files.
#[extendr]
fn native_memory(call: Robj) -> f64 {
    let root = Named::new(Value::new(&call)).and_then(|mut list| list.field("root"));
    memory::free(Path::new(root.unwrap_or("/")))
}

extendr_module! {
    mod session;
    fn native_cores;
    fn native_memory;
}
