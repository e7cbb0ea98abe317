//! Runs core work on a pool of its own while R's thread stays responsive.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use extendr_api::prelude::*;
use limpid_core::{Error, Monitor, Progress};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::failure::{Failure, Outcome};
use crate::fields::fields;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

fields! {
    /// What any call may carry. Without it the work is exact, on one thread, and cannot be stopped.
    pub struct Session {
        threads: Option<usize>,
        exact_cells: Option<usize>,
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

    /// The pool ends with the call: a global one would hang in a forked child of R.
    pub fn run<T: Send>(
        &self,
        work: impl FnOnce(Progress<'_>) -> limpid_core::Result<T> + Send,
    ) -> Outcome<T> {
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

// The bytes that this process could hold at most: the machine's, or a lower cap on the process.
#[extendr]
fn native_memory(call: Robj) -> f64 {
    drop(call);
    memory_limit()
}

#[cfg(unix)]
fn memory_limit() -> f64 {
    let cap = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: this only writes to `limit`, and leaves it as it is on failure.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        limit.rlim_cur as f64
    };
    // SAFETY: these only read. Each gives -1 if it does not know.
    let (pages, size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let machine = if pages.min(size) > 0 { pages as f64 * size as f64 } else { f64::INFINITY };
    machine.min(cap(libc::RLIMIT_AS)).min(cap(libc::RLIMIT_DATA))
}

#[cfg(not(unix))]
fn memory_limit() -> f64 {
    f64::INFINITY
}

extendr_module! {
    mod session;
    fn native_cores;
    fn native_memory;
}
