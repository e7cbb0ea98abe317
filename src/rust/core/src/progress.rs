//! How long work tells its caller how far it is, and learns that it should stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::{Error, Result};

/// Progress is counted in integer ticks, so that threads can add to it.
const TICKS: f64 = (1u64 << 48) as f64;

/// The caller's end: read from one thread while the work runs on others.
#[derive(Debug, Default)]
pub struct Monitor {
    stopped: AtomicBool,
    ticks: AtomicU64,
}

impl Monitor {
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// The share of the work that is done, from 0 to 1.
    pub fn done(&self) -> f64 {
        (self.ticks.load(Relaxed) as f64 / TICKS).min(1.0)
    }

    pub fn progress(&self) -> Progress<'_> {
        Progress { monitor: self, weight: 1.0 }
    }
}

/// The work's end: stands for one part of the whole job.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    monitor: &'a Monitor,
    weight: f64,
}

impl Progress<'_> {
    /// A step that makes up `share` of this part.
    #[must_use]
    pub fn part(self, share: f64) -> Self {
        Self { weight: self.weight * share, ..self }
    }

    /// A step that can be stopped but is not counted, for loops of unknown length.
    #[must_use]
    pub fn uncounted(self) -> Self {
        self.part(0.0)
    }

    /// Marks a further `share` of this part as done, and fails if the work should stop.
    pub fn advance(self, share: f64) -> Result<()> {
        self.monitor.ticks.fetch_add((self.weight * share * TICKS) as u64, Relaxed);
        self.check()
    }

    /// Fails if the work should stop.
    pub fn check(self) -> Result<()> {
        if self.monitor.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}
