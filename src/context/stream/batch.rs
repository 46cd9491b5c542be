//! One submission, and all that it keeps alive.

use std::sync::Arc;

use super::{
    recording::{EagerRun, Recording},
    tally::Tally,
};
use crate::{
    debug::JournalGuard,
    error::Result,
    raw::{Pipeline, Point, Query, Queue, Recorder, Resource},
};

/// Batches are recycled, lists and all, so that recording allocates nothing in the steady state.
pub(super) struct Batch {
    /// Dropped before the command buffers that they describe.
    pub journal_guards: Vec<JournalGuard>,
    pub recorder: Recorder,
    /// The value that it signals.
    pub value: u64,
    pub waits: Vec<Point>,
    /// Signals besides its own stream's.
    pub signals: Vec<Point>,
    pub resources: Vec<Arc<Resource>>,
    /// Whether it has completed, and `resources` has been emptied.
    pub is_released: bool,
    pub queries: Vec<Query>,
    /// Every kernel that it runs, with the workgroups that were dispatched one by one.
    pub kernels: Tally<Pipeline>,
    /// Every recording that it replays, and how often.
    pub recordings: Tally<Recording>,
    /// The eager runs of which it holds commands, and how many.
    pub eager_runs: Tally<EagerRun>,
    /// Timestamps around the work that the three tallies count.
    pub started: Option<Query>,
    pub ended: Option<Query>,
    /// Whether it has written memory that the host can read, since its last barrier to the host.
    pub needs_host_barrier: bool,
}

impl Batch {
    pub(super) fn new(queue: &Queue) -> Result<Self> {
        Ok(Self {
            journal_guards: Vec::new(),
            recorder: Recorder::new(queue)?,
            value: 1,
            waits: Vec::new(),
            signals: Vec::new(),
            resources: Vec::new(),
            is_released: false,
            recordings: Tally::default(),
            eager_runs: Tally::default(),
            queries: Vec::new(),
            kernels: Tally::default(),
            started: None,
            ended: None,
            needs_host_barrier: false,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.recorder.is_empty()
            && self.waits.is_empty()
            && self.signals.is_empty()
            && self.resources.is_empty()
    }

    /// Empties the batch for reuse. After a failure it is fit only to be dropped.
    ///
    /// # Safety
    ///
    /// The device must be done with it.
    pub(super) unsafe fn reset(&mut self) -> Result<()> {
        self.journal_guards.clear();
        // SAFETY: the caller's promise.
        unsafe { self.recorder.reset() }?;
        self.waits.clear();
        self.signals.clear();
        self.resources.clear();
        self.is_released = false;
        self.recordings.0.clear();
        self.eager_runs.0.clear();
        self.queries.clear();
        self.kernels.0.clear();
        (self.started, self.ended) = (None, None);
        Ok(())
    }
}
