//! The GPU's own clock.

use std::{fmt, time::Duration};

use super::Context;
use crate::{
    error::{Result, ensure},
    plan::ticks::Clock,
    raw::Query,
};

/// A moment in a context's work, by the GPU's clock.
#[derive(Clone)]
pub struct Timestamp {
    query: Query,
    clock: Clock,
    batch: u64,
    /// Counts the timestamps of the process, to tell which of two came first.
    serial: u64,
    context: Context,
}

impl Context {
    /// Marks the moment at which all earlier work is done, and no later work has started.
    ///
    /// # Errors
    /// If the queue has no timestamps, or this is a capture.
    #[doc(alias = "cudaEventRecord")]
    pub fn timestamp(&self) -> Result<Timestamp> {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        self.forbid_capture("take a timestamp")?;
        let main = &mut self.core.lock()?.main;
        let (query, clock) = main.timestamp()?;
        let (batch, serial) = (main.open_value(), SERIAL.fetch_add(1, Relaxed));
        Ok(Timestamp { query, clock, batch, serial, context: self.clone() })
    }
}

impl Timestamp {
    /// Waits for this moment, and gives the GPU's time since an earlier one.
    ///
    /// # Errors
    /// If `start` is later or from another context, or the device is lost.
    #[doc(alias = "cudaEventElapsedTime")]
    pub fn since(&self, start: &Self) -> Result<Duration> {
        ensure!(
            start.context == self.context && start.serial <= self.serial,
            InvalidArgument,
            "the start must be an earlier timestamp of the same context"
        );
        let done = self.context.core.lock_now()?.main.flush_to(self.batch)?;
        done.wait()?;
        let time = self.clock.between(start.query.ticks()?, self.query.ticks()?);
        self.context.adapter().deliver_messages().map(|()| time)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timestamp").field("context", &self.context).finish_non_exhaustive()
    }
}
