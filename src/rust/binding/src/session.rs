//! Runs core work on a pool of its own while R's thread stays responsive.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use extendr_api::prelude::*;
use limpid_core::counts::{CellSubset, Counts};
use limpid_core::{Error, Monitor, Progress};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::read::Fields;
use crate::reply::{Failure, Outcome};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work` on `call$threads` threads. Meanwhile it calls `call$poll(share done)`, which shows
/// progress and returns `FALSE` to stop.
///
/// The pool ends with the call: a global one would hang in a forked child of R.
pub fn run<T: Send>(
    call: &Fields,
    work: impl FnOnce(Progress<'_>) -> limpid_core::Result<T> + Send,
) -> Outcome<T> {
    let (poll, monitor) = (call.function("poll")?, &Monitor::default());
    let (sender, receiver) = channel();
    let wait = move || loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(result) => return result,
            // The work panicked, and the scope is about to pass that on.
            Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
            // extendr evaluates at R's top level, so no condition can jump across this frame.
            Err(RecvTimeoutError::Timeout) => {
                if poll.call(pairlist!(monitor.done())).ok().and_then(|go_on| go_on.as_bool())
                    != Some(true)
                {
                    monitor.stop();
                    return Err(Error::Interrupted);
                }
            }
        }
    };
    let builder = ThreadPoolBuilder::new().num_threads(call.size("threads")?);
    let result = builder.build_scoped(ThreadBuilder::run, |pool| {
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work(monitor.progress()))));
            wait()
        })
    });
    Ok(result.map_err(|error| Failure::Threads(error.to_string()))??)
}

/// Like [`run`], on the `cells` of `call$counts`: those of one block.
pub fn run_on_block<T: Send>(
    call: &Fields,
    work: impl FnOnce(&dyn Counts, Progress<'_>) -> limpid_core::Result<T> + Send,
) -> Outcome<T> {
    let (counts, cells) = (call.counts("counts")?, call.indices("cells")?);
    run(call, |progress| work(&CellSubset::new(&counts, &cells)?, progress))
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
