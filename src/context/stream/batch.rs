//! One submission, and all that it keeps alive.

use std::sync::Arc;

use super::Recording;
use crate::{
    debug::Page,
    error::Result,
    raw::{Pipeline, Point, Query, Queue, Recorder, Resource},
};

/// The kernels of some work, each with the groups that it runs.
#[derive(Default)]
pub(in crate::context) struct Workload(pub Vec<(Arc<Pipeline>, u64)>);

impl Workload {
    #[inline]
    pub(in crate::context) fn add(&mut self, pipeline: &Arc<Pipeline>, groups: u64) {
        match self.0.iter_mut().rfind(|(known, _)| Arc::ptr_eq(known, pipeline)) {
            Some((_, total)) => *total = total.saturating_add(groups),
            None => self.0.push((pipeline.clone(), groups)),
        }
    }
}

/// Batches are recycled, lists and all, so that recording allocates nothing in the steady state.
pub(super) struct Batch {
    /// Dropped before the command buffers that they describe.
    pub pages: Vec<Page>,
    pub recorder: Recorder,
    /// The value that it signals.
    pub value: u64,
    pub waits: Vec<Point>,
    /// Signals besides its own stream's.
    pub signals: Vec<Point>,
    pub resources: Vec<Arc<Resource>>,
    pub recordings: Vec<Arc<Recording>>,
    pub queries: Vec<Query>,
    pub workload: Workload,
    /// Timestamps around the work that `workload` counts.
    pub started: Option<Query>,
    pub ended: Option<Query>,
    /// Whether it has written memory that the host can read, since its last barrier to the host.
    pub owes_host_barrier: bool,
}

impl Batch {
    pub(super) fn new(queue: &Queue) -> Result<Self> {
        Ok(Self {
            pages: Vec::new(),
            recorder: Recorder::new(queue)?,
            value: 1,
            waits: Vec::new(),
            signals: Vec::new(),
            resources: Vec::new(),
            recordings: Vec::new(),
            queries: Vec::new(),
            workload: Workload::default(),
            started: None,
            ended: None,
            owes_host_barrier: false,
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
        self.pages.clear();
        // SAFETY: the caller's promise.
        unsafe { self.recorder.reset() }?;
        self.waits.clear();
        self.signals.clear();
        self.resources.clear();
        self.recordings.clear();
        self.queries.clear();
        self.workload.0.clear();
        (self.started, self.ended) = (None, None);
        Ok(())
    }
}
